// guards/overlap.h: whether tensors have memory in common.
//
// Invariant: tensors are only said to lie apart where that is proved.
#pragma once

#include "guards/guard.h"

namespace vartrack {

// One source for each item size: no two of these tensors overlap, if they are of one storage.
std::shared_ptr<const Predicate> lieApart(llvm::ArrayRef<int> itemSizes);

// Whether the storage of one of the first `written` tensors lies over the memory of another
// storage of these, as when both come from one NumPy array.
bool storagesOverlap(llvm::ArrayRef<PyObject *> tensors, std::size_t written);

// One source for each example, of which the first `mutated` are written to: each tensor shares its
// storage with the same ones of those as its example does. Unless the examples' storages overlap,
// these do not.
std::shared_ptr<const Predicate> storageSharedAs(llvm::ArrayRef<PyObject *> examples,
                                                 std::size_t mutated);

} // namespace vartrack
