// variables/tensor_inputs.h: the real tensors that a region's graph takes.
//
// Invariant: an admitted tensor's metadata is guarded, bar its storage offset and whether it is a
// leaf, which are guarded where they are read.
#pragma once

#include "graph/tensor_meta.h"
#include "variables/core/trace.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>

#include <vector>

namespace vartrack {

struct Helper;
struct Node;

class TensorInputs {
public:
  explicit TensorInputs(Trace &tx) : tx_(tx) {}

  // Guards a tensor that has a source, and makes its placeholder.
  Result<const Node *> admit(Var tensor);
  // For a tensor that `origin` makes before each run, always with the metadata of `example`.
  Result<const Node *> admitComputed(PyObject *example, Rebuildable *origin);

  bool ownsStorage(StorageId storage) const { return inputStorages_.contains(storage); }
  // Guards the storage offsets of the inputs with this storage.
  Status guardOffsets(StorageId storage);
  // For an input whose values a backend has built into its code.
  Status guardContents(const Node &placeholder);
  // Whether one of them lies past the start of this storage in this call.
  bool anyHasOffset(StorageId storage) const;
  // Guards which inputs share a storage with those that the graph writes to, and that these lie
  // apart or else where they lie.
  void guardSharing();
  // After that: the written storages in which inputs may overlap.
  llvm::ArrayRef<StorageId> overlapping() const { return overlapping_; }
  // And those over whose memory another input's storage lies.
  llvm::ArrayRef<StorageId> overlaid() const { return overlaid_; }
  // A new input, of which these placeholders of one such storage are all views: a vector from the
  // start of the storage to the last of them. Null if views of it could not stand for them.
  const Node *admitSpan(llvm::ArrayRef<const Node *> placeholders);
  // Notes that a tensor comes to require grad in place. Other inputs with its storage do so too if
  // they are views, which their metadata does not say; so these are a break, now or later.
  Status gainGrad(StorageId storage);
  // Comes before autograd records a change to a tensor with this storage. It refuses one to a view
  // of a leaf, which metadata does not show and a backend would make; so that is a break.
  Status checkNoLeafIn(StorageId storage);
  bool anyGainedGrad() const { return !gainedGrad_.empty(); }
  // Whether torch might call __torch_function__ for one of them.
  bool anyIsSubclass() const { return anyIsSubclass_; }

  // Takes note of the storages that an operator writes to, or breaks if one is frozen.
  Status admitWrites(llvm::ArrayRef<StorageId> storages);
  llvm::ArrayRef<StorageId> written() const { return written_; }
  // From now on, an operator that writes to this storage is a break.
  void freeze(StorageId storage) { frozen_.push(tx_.undo, storage); }
  // The same for every input.
  void freezeAllFromNow() { tx_.undo.assign(allFrozen_, true); }
  // That, unless one has been written to already.
  Status freezeAll();

  // An assignment to .grad is replayed after the graph, and compares shapes then.
  bool assignedGrad = false;

private:
  struct Admitted {
    Var tensor;
    StorageId storage;
    const TensorMeta *meta;
  };
  StorageId storageFor(PyObject *tensor);
  void guardPlaces(llvm::ArrayRef<Admitted> sharers);

  Trace &tx_;
  std::vector<Admitted> admitted_;
  llvm::DenseMap<const void *, StorageId> storages_;
  llvm::DenseSet<StorageId> inputStorages_;
  UndoableList<StorageId> gainedGrad_, written_, frozen_;
  std::vector<StorageId> overlapping_, overlaid_;
  bool anyIsSubclass_ = false, allFrozen_ = false;
  bool admitsPartOfState_ = false; // While a parameter or buffer that wraps tensors is admitted.
};

inline TensorInputs &inputsOf(Trace &tx) { return tx.components.tensorInputs.get(tx); }

// Whether a real tensor is a view of one that requires grad.
bool isViewOfGrad(PyObject *tensor);
// What a function of the prelude, which changes nothing, says of a real object. It is guarded to
// say so again. Null if it raises.
PyObject *guardedAnswer(Trace &tx, const Helper *question, Var object);
// The value of one of TensorBase's properties or argument-free methods, for a tensor with a source.
Result<Var> readProperty(Trace &tx, Var tensor, PyObject *name);

} // namespace vartrack
