// graph/rules/layout.h: sizes and strides, as ATen computes them, over symbolic numbers.
//
// Invariant: a question about a backed size is decided, and so guarded. An unbacked size is taken
// to be neither 0 nor 1 where only the layout depends on that, never where a size does.
#pragma once

#include "graph/rules/value.h"

namespace vartrack::rules {

using SizesRef = llvm::ArrayRef<Sym>;

// --- Questions.

// False if the condition is unbacked and cannot be proved.
bool holds(Sym condition);
// Empty if the condition can be neither proved nor guarded.
std::optional<bool> settle(Sym condition);
// For a condition without which the operator raises. One on data is checked at run time, and any
// other that cannot be settled is left to the operator.
inline bool expected(Sym condition) {
  Result<bool> isTrue = require(condition);
  return isTrue.failed() || *isTrue;
}
// An int that gives the number of results, pinned to its value. Empty if it is unbacked.
std::optional<std::int64_t> pinned(Sym number);

inline bool isOne(Sym size) { return size.isStatic() ? size.is(1) : holds(size.eq(1)); }
inline bool isZero(Sym size) { return size.isStatic() ? size.is(0) : holds(size.eq(0)); }
inline bool isEmpty(SizesRef sizes) { return llvm::any_of(sizes, isZero); }
bool expectSameSizes(SizesRef a, SizesRef b);
bool expectValidSizes(SizesRef sizes);
Sym product(SizesRef sizes);

// An index in [0, rank), from one that may be negative. A 0-d tensor counts as having one.
std::optional<std::size_t> wrapDim(Sym dim, std::size_t rank);
// One bit for each of the dimensions. Empty if one is out of range or repeated.
std::optional<std::uint64_t> dimMask(SizesRef dims, std::size_t rank);

// --- Broadcasting.

std::optional<Sizes> broadcast(SizesRef a, SizesRef b);
bool expandsTo(SizesRef sizes, SizesRef target);

// --- Strides.

// The factor by which a dimension spaces out the next. It is the size, save for an unbacked 0.
inline Sym spanOf(Sym size) { return size.hint() ? size : symMax(size, 1); }
bool suitsRank(MemoryFormat format, std::size_t rank);
Sizes stridesIn(MemoryFormat format, SizesRef sizes);
// Packed, with the dimensions in this order from the innermost.
Sizes stridesInOrder(llvm::ArrayRef<std::size_t> order, SizesRef sizes);
// Whether the strides are the very ones of a new contiguous tensor. Assumes nothing.
bool isPlain(const TensorMeta &tensor);
bool isContiguous(const TensorMeta &tensor, MemoryFormat format = MemoryFormat::Contiguous);
bool overlapsItself(const TensorMeta &tensor);
// Tensor::suggest_memory_format().
MemoryFormat suggestedFormat(const TensorMeta &tensor);
// Those of a copy made with torch.preserve_format.
Sizes preservedStrides(const TensorMeta &tensor);
// Those that TensorIterator gives its output. A null operand is a Python number.
Sizes elementwiseStrides(SizesRef sizes, llvm::ArrayRef<const TensorMeta *> operands);

} // namespace vartrack::rules
