// graph/rules/geometry.h: the edits of sizes, strides and offset from which views are made.
//
// Invariant: dimensions are already wrapped, and a function that gives false has found that eager
// would raise or that it cannot tell; the tensor is then of no further use.
#pragma once

#include "graph/rules/layout.h"

namespace vartrack::rules {

void insertDim(TensorMeta &tensor, std::size_t dim);
void removeDim(TensorMeta &tensor, std::size_t dim);
void narrowDim(TensorMeta &tensor, std::size_t dim, Sym start, Sym length);
void permuteDims(TensorMeta &tensor, llvm::ArrayRef<std::size_t> order);
// The index may be negative.
bool selectDim(TensorMeta &tensor, std::size_t dim, Sym index);
// With Python's clamping of the bounds.
bool sliceDim(TensorMeta &tensor, std::size_t dim, const Value &start, const Value &stop,
              const Value &step);
// A size of -1 keeps the present one.
bool expandTo(TensorMeta &tensor, SizesRef sizes);
// False if the elements would have to be copied. The sizes must multiply to the same number.
bool viewAs(TensorMeta &tensor, const Sizes &sizes);
// Works out a size of -1. Empty unless the sizes then multiply to `count`.
std::optional<Sizes> completeSizes(Sizes sizes, Sym count);

} // namespace vartrack::rules
