// variables/tensor.h: a tensor, as the node of the graph that gives it.
//
// Invariant: a tensor with a source has neither a placeholder nor a guard on its metadata until
// node() is first asked for. Operators that return an argument give back its tracker.
#pragma once

#include "support/undoable.h"
#include "variables/user_defined_object.h"

namespace vartrack {

struct Node;
struct TensorMeta;

// Of a leaf whose data or requires_grad the traced code has set: see models/torch/leaves.h.
struct LeafParts {
  const Node *data = nullptr;   // It has no history.
  const Node *anchor = nullptr; // The placeholder at which its gradients arrive, if any can.
};

class TensorVariable : public UserDefinedObjectVariable {
public:
  TensorVariable(PyObject *value, const Source *source)
      : UserDefinedObjectVariable(value, source, Kind::Tensor) {}
  TensorVariable(UserDefinedClassVariable *cls, const Node *node)
      : UserDefinedObjectVariable(cls, Kind::Tensor), node_(node), subclass_(cls) {}
  static bool classof(const VariableTracker *v) { return v->kind() == Kind::Tensor; }

  // A torch.Tensor that the graph computes, or the wrapper that its metadata describes.
  static TensorVariable *create(Trace &tx, const Node *node);

  // A node whose metadata is the tensor's now. Breaks on a kind of tensor that graphs do not take.
  virtual Result<const Node *> node(Trace &tx);
  virtual Result<const TensorMeta *> meta(Trace &tx);
  // The node, for an operator that takes the tensor.
  Result<const Node *> use(Trace &tx);
  bool hasUsers() const { return hasUsers_; }
  // For a tensor whose place in the autograd graph must stay visible after a backend has fused
  // the rest: it then cannot be rebuilt, so CPython makes it, and later graphs take it as input.
  void keepOutOfGraph() { keptOutOfGraph_ = true; }
  // Whether the metadata is still that of the real object.
  bool isUnchangedInput() const { return source() && !rebound_; }

  // Follows an in-place change of metadata: `node` gives the same tensor, described anew.
  void rebind(Trace &tx, const Node *node);
  void changeMeta(Trace &tx, const TensorMeta *after);
  // From now on it is a leaf of these parts, which `node` joins.
  void becomeLeaf(Trace &tx, LeafParts parts, const Node *node);
  const LeafParts &leafParts() const { return parts_; }
  // Has `parameter` give the tensor inside its subgraph, and the earlier node again afterwards.
  void standFor(Trace &tx, const Node *parameter);
  // Whether the graph gets it as an instance of a class that has its own attribute of this name.
  bool redefines(Trace &tx, PyObject *name);
  // Views share their base's place in the autograd graph.
  void setViewOf(TensorVariable *tensor) {
    base_ = tensor->root();
    base_->hasViews_ = true;
  }
  bool mayHaveViews() const { return hasViews_; }
  bool isKnownView() const { return base_ != nullptr; }

  // Breaks on a view that has not been used since its base came to require grad: torch takes it
  // for a leaf and refuses the write, which it would not after a backend had looked at the view.
  Status checkWrite(Trace &tx);

  // `tensor.grad`, possibly lazy.
  Result<Var> grad(Trace &tx);
  Status setGrad(Trace &tx, Var value);

  Outcome var_getattr(Trace &tx, PyObject *name) override;
  std::uint64_t fingerprint() const override;
  std::string describe() const override;
  // Gives the graph's plain tensor the class and the attributes of this one.
  Result<ValueId> rebuildFrom(Rebuilder &out, ValueId tensor);

protected:
  Result<ValueId> allocate(Rebuilder &out) override;
  // For a wrapper: breaks if its node would not show what has been done to its attributes.
  virtual Status checkAttributes(Trace &tx);
  const Node *presentNode() const { return node_; }
  bool isRebound() const { return rebound_; }

private:
  Outcome wrappedAttribute(Trace &tx, PyObject *name, PyObject *value);
  TensorVariable *root() { return base_ ? base_ : this; }
  void noteGradAccess(Trace &tx, bool writes);

  const Node *node_ = nullptr;
  UserDefinedClassVariable *subclass_ = nullptr;
  TensorVariable *base_ = nullptr;
  Var grad_ = nullptr;
  LeafParts parts_;
  // Of a wrapper that the graph gives: the tensors that have been taken out, by name.
  UndoableMap<PyObject *, Var> unwrapped_;
  bool hasViews_ = false;
  bool rebound_ = false;
  bool hasUsers_ = false;
  bool keptOutOfGraph_ = false;
  bool mayBeStale_ = false;
  bool viewsGainedGrad_ = false; // Of a base: it or a view came to require grad in place.
};
// Guarded, unlike TensorMeta::isLeaf of an input.
Result<bool> isLeaf(Trace &tx, TensorVariable *tensor);

} // namespace vartrack
