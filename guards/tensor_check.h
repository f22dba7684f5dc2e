// guards/tensor_check.h: facts about a tensor's metadata.
#pragma once

#include "guards/guard.h"
#include "torch_abi/tensor_fields.h"

#include <optional>

namespace vartrack {

// In place of a size: any size of 2 or more. In place of a stride: any stride.
constexpr std::int64_t kAnyExtent = -1;
// In place of a stride: the size times the stride of another dimension.
constexpr std::int64_t strideSpanning(std::size_t dim) {
  return -2 - static_cast<std::int64_t>(dim);
}

// One source: a tensor with these fields, which are those of `example` but for the wildcards.
std::shared_ptr<const Predicate> tensorMatches(PyObject *example, TensorFields expected);

// If the predicate is such a one, with no wildcard, and a view can answer it: what that must show.
std::optional<TensorView> viewFixedBy(const Predicate &predicate);

} // namespace vartrack
