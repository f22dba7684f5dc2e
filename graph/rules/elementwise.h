// graph/rules/elementwise.h: the result of an operator that runs through TensorIterator.
#pragma once

#include "graph/rules/rule.h"

namespace vartrack::rules {

// The operands are tensors, numbers that torch wraps as tensors, and absent values, which are
// skipped. They are converted to `common` first. Empty if they do not broadcast.
std::optional<TensorMeta> elementwise(Call &call, llvm::ArrayRef<Value> operands, DType common,
                                      DType result);

inline Value valueOf(const TensorMeta &tensor) {
  return {.kind = Value::Kind::Tensor, .tensor = &tensor};
}

} // namespace vartrack::rules
