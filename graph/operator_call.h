// graph/operator_call.h: a call of a torch operator, and what it is known to give.
#pragma once

#include "graph/graph.h"

namespace vartrack {

struct OperatorCall {
  // The real callable: a function (torch.add, torch._C._nn.linear, torch.ops.aten.add.Tensor), an
  // entry of TensorBase's dict (a method, or a property such as T) whose receiver is args[0], or
  // a function of the operator module (operator.add, operator.setitem, operator.iadd).
  PyObject *callable;
  // Nodes carry the metadata that their tensors have now.
  llvm::ArrayRef<Argument> args;
  llvm::ArrayRef<KeywordArgument> keywords;
  Modes modes;
};

// An argument whose data or metadata the call changes.
struct Mutation {
  const Node *argument;
  // Differs from the node's after unsqueeze_(), or once the tensor comes to require grad.
  const TensorMeta *after;
  bool changesData = true;
};

// A tensor of the result that is an argument itself, as from x.contiguous() or x.add_(1).
struct Identity {
  const TensorMeta *result;
  const Node *argument;
};

// All of it lives in the arena. A view has the storage id of its base.
struct Inferred {
  Meta meta;
  Purity purity = Purity::Pure;
  llvm::ArrayRef<Mutation> mutations;
  llvm::ArrayRef<StorageId> writes; // The storages of those, for Operation::writes.
  llvm::ArrayRef<Identity> identities;
  // The call draws random numbers, which `purity` does not show if it mutates too.
  bool isRandom = false;
  // It acts on more than its arguments, as a collective does, and so must never run twice.
  bool actsOutside = false;
  // What the answer takes for true of numbers that come from data.
  llvm::ArrayRef<Sym> conditions;
  bool readsData = false; // It takes a size or a number from a tensor, shown or not.
  bool mayFail = false;   // On such numbers, whatever the operator.

  // Copies the lists, and derives the purity from them.
  static Inferred make(Arena &arena, Meta meta, llvm::ArrayRef<Mutation> mutations,
                       llvm::ArrayRef<Identity> identities, bool isRandom);

  // The argument that this tensor of `meta` is, or null if it is a new object.
  const Node *argumentFor(const TensorMeta *result) const {
    for (const Identity &identity : identities)
      if (identity.result == result)
        return identity.argument;
    return nullptr;
  }
};

} // namespace vartrack
