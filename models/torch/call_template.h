// models/torch/call_template.h: the arguments of a call that a graph makes as a whole.
//
// Tensors and run-time numbers are holes. All else is guarded, and built into a function of those.
#pragma once

#include "variables/core/model_table.h"
#include "variables/core/trace.h"

namespace vartrack {

// Records `function(*args)` as one node, or as none if it is pure and gives no tensor. FakeTensor
// says what it does, so it must be a function that reads nothing but its arguments.
Result<Var> recordWholeCall(Trace &tx, PyObject *function, CallArgs args);

// Calls a pure function of immutable objects now.
Outcome callNow(Trace &tx, const Call &call);

} // namespace vartrack
