// models/torch/complaints.h: an operator's refusal of its arguments, and its warnings.
#pragma once

#include "graph/operator_call.h"
#include "variables/core/variable_tracker.h"

namespace vartrack {

// For a call that inference has failed on. If the program may catch eager's error, and that does
// not depend on data, raises it in the traced program. Otherwise gives the failure back.
Failure imitateRefusal(Trace &tx, PyObject *callable, CallArgs args, Failure failure);

// A graph runs under the warning filters with which its region began. Breaks at an operator that
// may warn, once the traced code has changed those.
Status checkWarningFilters(Trace &tx, const OperatorCall &call);

} // namespace vartrack
