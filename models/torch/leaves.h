// models/torch/leaves.h: leaves that the traced code makes, freezes, or gives other data.
//
// A backend lets gradients out only through a graph's inputs. So such a leaf has an *anchor*, an
// input that takes its gradients, and a node joins that with its data. A new leaf's anchor is made
// empty before the graph runs, and becomes the leaf itself afterwards.
#pragma once

#include "graph/graph.h"
#include "support/undoable.h"
#include "variables/core/trace.h"

#include <llvm/ADT/DenseSet.h>

namespace vartrack {

class TensorVariable;

struct Leaves {

  // The first assignment to the data of a tensor that autograd may have saved.
  std::optional<std::uint32_t> changeOfSaved;
  // The nodes that stand for real tensors with other data, and the steps that gave them that.
  UndoableList<std::pair<const Node *, std::uint32_t>> standIns;
  UndoableList<TensorVariable *> made;
  // Gathered from the graph when needed. It may say too much after a rollback.
  llvm::DenseSet<const Node *> saved;
  std::size_t nodesSeen = 0;
};

Leaves &leavesOf(Trace &tx);

// `tensor.requires_grad_(wanted)`
Status setRequiresGrad(Trace &tx, TensorVariable *tensor, bool wanted);
// `tensor.data = value`
Status setData(Trace &tx, TensorVariable *tensor, TensorVariable *value);

// For a graph whose results keep their history. Gives the step of an assignment to .data that a
// later backward pass could tell from eager's, if there is one.
std::optional<std::uint32_t> visibleChangeOfData(Trace &tx);
// Has a write to a new leaf that outlives the graph spoil the backward pass of those results.
Status linkVersionsOfLeaves(Trace &tx, Rebuilder &out, llvm::ArrayRef<const Node *> results);

// The node at which the tensor's gradients arrive.
Result<const Node *> gradientTarget(Trace &tx, TensorVariable *tensor);
// The tensor whose gradients arrive at this placeholder; null if there is none.
TensorVariable *ownerOf(const Node &placeholder);

} // namespace vartrack
