// variables/core/tensor_truth.h: the truth of values that come from data. See
// models/torch/data_values.cpp.
#pragma once

#include "variables/core/variable_tracker.h"

namespace vartrack {

// `bool(value)` as a run-time number, for a tensor that has torch's own __bool__. Otherwise null.
Result<Var> truthOfTensor(Trace &tx, Var value);

// For a branch whose other arm only raises: has the graph check that the value's truth is `wanted`.
// False if the value does not come from data, and so is for truth() to decide.
Result<bool> checkTruth(Trace &tx, Var value, bool wanted);

} // namespace vartrack
