#include "graph/rules/elementwise.h"

namespace vartrack::rules {

std::optional<TensorMeta> elementwise(Call &call, llvm::ArrayRef<Value> operands, DType common,
                                      DType result) {
  Sizes sizes;
  llvm::SmallVector<const TensorMeta *, 3> tensors;
  llvm::SmallVector<TensorMeta, 3> copies;
  copies.reserve(operands.size());
  for (const Value &operand : operands) {
    if (!operand)
      continue;
    tensors.push_back(operand.tensor);
    if (!operand.tensor)
      continue;
    std::optional<Sizes> wider = broadcast(sizes, operand.tensor->sizes);
    if (!wider)
      return std::nullopt;
    sizes = std::move(*wider);
    // CPU kernels work on converted copies, whose strides are then the ones that count.
    if (call.onCpu() && operand.tensor->dtype != common)
      tensors.back() = &copies.emplace_back(call.like(*operand.tensor, common));
  }
  return call.fresh(sizes, elementwiseStrides(sizes, tensors), result);
}

} // namespace vartrack::rules
