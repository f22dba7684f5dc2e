// models/numpy/example_call.h: makes a call of NumPy's on example arrays, and keeps what replay
// needs to make it on the real ones.
#pragma once

#include "variables/core/variable_tracker.h"

namespace vartrack {

// How many leading arguments may hold any arrays, since their values do not decide the shape of
// the result. The others may hold arrays of constants, to which the function cannot write.
using Operands = std::uint8_t;
constexpr Operands kAllOperands = UINT8_MAX;

// The function lives as long as the trace, and does the same whenever it is called.
Outcome callOnExamples(Trace &tx, PyObject *function, CallArgs args, Operands operands);

// For a method that writes to its receiver, which must be an array that the trace has made.
Status writeToExample(Trace &tx, PyObject *method, CallArgs args, Operands operands);

} // namespace vartrack
