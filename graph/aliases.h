// graph/aliases.h: follows the nodes of a graph through their arguments, and back through views.
#pragma once

#include "graph/graph.h"

#include <llvm/ADT/STLExtras.h>

namespace vartrack {

// Calls `visit` for the argument or, at any depth, for the items of a sequence.
void forEachLeaf(const Argument &argument, llvm::function_ref<void(const Argument &)> visit);

// Visits the nodes among a call's arguments, in order, those inside sequences included.
void forEachArgument(const Node &call, llvm::function_ref<void(const Node &)> visit);

// Visits a call, and then all those of the subgraphs that it is given.
void forEachCall(const Node &call, llvm::function_ref<void(const Node &)> visit);

// The first argument that is, or holds, a tensor with this storage; null if there is none.
const Node *argumentWith(const Node &call, StorageId storage);

// Whether this tensor, or one that it is a view of, is given by a call that matches.
bool comesThrough(const Node &tensor, llvm::function_ref<bool(const Node &)> matches);

inline bool requiresGrad(const Node *node) {
  return node->meta.tensor && node->meta.tensor->requiresGrad;
}

// One past the last element, from the start of the storage.
Sym endOf(const TensorMeta &tensor);

// The name of the function or method that a node calls, without an overload's.
llvm::StringRef calleeName(const Node &call);

// Whether it is an integer tensor with no dimensions, which as an index selects a view.
bool isScalarIndex(const Argument &index);

// Whether the call is x[index] or x[index] = value, and the index holds such a tensor.
bool hasScalarIndex(const Node &call);

// The items of the index of such a call, and the dimension of x that one of them indexes.
llvm::ArrayRef<Argument> indexItems(const Node &call);
std::size_t indexedDim(const Node &call, std::size_t item);

} // namespace vartrack
