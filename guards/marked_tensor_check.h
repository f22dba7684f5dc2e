// guards/marked_tensor_check.h: the guard of a tensor with sizes that may be anything, even 0 or 1.
#pragma once

#include "guards/tensor_check.h"

namespace vartrack {

// Whether the strides are those of a new contiguous tensor.
bool hasPackedStrides(const TensorFields &fields);

// One source: a tensor with such strides, and otherwise these fields. kAnyExtent is any size at
// all.
std::shared_ptr<const Predicate> packedTensorMatches(TensorFields expected);

} // namespace vartrack
