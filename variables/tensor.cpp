#include "variables/tensor.h"

#include "guards/guard.h"
#include "side_effects/rebuilder.h"
#include "torch_abi/private_names.h"
#include "torch_abi/tensor_fields.h"
#include "variables/constant.h"
#include "variables/core/prelude.h"
#include "variables/core/protocols.h"
#include "variables/core/real_objects.h"
#include "variables/core/trace_graph.h"
#include "variables/tensor_inputs.h"
#include "variables/user_defined_class.h"
#include "variables/wrapping.h"

namespace vartrack {
namespace {

// The getter warns about a tensor that is not a leaf, which a guard must never do.
PyObject *gradOfLeaf(PyObject *tensor, PyObject *) {
  const bool leaf = isTensor(tensor) && tensorProperty(tensor, "is_leaf"_py).get() == Py_True;
  return leaf ? tensorProperty(tensor, "grad"_py).release() : nullptr;
}

// What a gradient's dtype must be; None if it may be any.
PyObject *gradDtypeOf(PyObject *tensor, PyObject *) {
  if (!isTensor(tensor))
    return nullptr;
  PyRef own = tensorProperty(tensor, "grad_dtype"_py);
  return own ? own.release() : tensorProperty(tensor, "dtype"_py).release();
}

// Unlike the property, the operator does not renew a view's grad_fn.
PyObject *isStaleView(PyObject *tensor, PyObject *) {
  if (!isTensor(tensor) || !isViewOfGrad(tensor))
    return Py_NewRef(Py_False);
  const TorchFunctionOff noOverrides;
  return callObject("ops.aten.is_leaf.default"_torch, {tensor}).release();
}

const Reader kStaleView = {ReaderId::TensorStaleView, "is_stale_view({0})", isStaleView};
const Reader kGradDtype = {ReaderId::TensorGradDtype, "{0}.grad_dtype", gradDtypeOf};

const Reader kGrad = {ReaderId::TensorGrad, "{0}.grad", gradOfLeaf};

} // namespace

TensorVariable *TensorVariable::create(Trace &tx, const Node *node) {
  const TensorMeta *meta = node->meta.tensor;
  PyObject *cls = meta && meta->wrapping ? fieldOf(tx, *meta, "cls"_py) : "Tensor"_torch;
  return tx.make<TensorVariable>(tx.classFor(asType(cls)), node);
}

Result<const TensorMeta *> metaOfInput(Trace &tx, Var tensor) {
  auto *input = as<TensorVariable>(tensor);
  if (!input->isUnchangedInput())
    return tx.unsupported(BreakReason::TensorKind,
                          "a wrapper of a tensor whose metadata has changed");
  return input->meta(tx);
}

Status TensorVariable::checkAttributes(Trace &tx) { return checkWrapperUnchanged(tx, this); }

// A wrapper that the graph gives has the attributes that its fake had.
Outcome TensorVariable::var_getattr(Trace &tx, PyObject *name) {
  if (source() || !node_ || !node_->meta.tensor->wrapping)
    return UserDefinedObjectVariable::var_getattr(tx, name);
  PyObject *value = PyDict_GetItem(fieldOf(tx, *node_->meta.tensor, "attributes"_py), name);
  return value ? wrappedAttribute(tx, name, value)
               : UserDefinedObjectVariable::var_getattr(tx, name);
}

// `value` is the place of an inner tensor, or a tuple of a constant, or else None.
Outcome TensorVariable::wrappedAttribute(Trace &tx, PyObject *name, PyObject *value) {
  const Node *whole = VT_TRY(use(tx));
  if (PyTuple_Check(value))
    return heldConstant(tx, PyTuple_GET_ITEM(value, 0));
  if (value == Py_None)
    return tx.unsupported(BreakReason::TensorKind, "{} of a {} that the graph gives", textOf(name),
                          pythonType()->tp_name);
  if (Var known = unwrapped_.lookup(name))
    return known;
  static PyObject *const getAttr = importFrom("builtins", "getattr").release();
  Graph &graph = graphOf(tx);
  const TensorMeta &inner = whole->meta.tensor->inner[PyLong_AsSize_t(value)];
  TensorVariable *tensor = create(
      tx, graph.callFunction({getAttr, {whole, graph.constant(name)}, {}, Meta::ofTensor(&inner)}));
  if (!graph.openSubgraph())
    unwrapped_.set(tx.undo, name, tensor);
  return tensor;
}

Result<const Node *> TensorVariable::node(Trace &tx) {
  if (!node_)
    node_ = VT_TRY(inputsOf(tx).admit(this));
  if (root()->viewsGainedGrad_ && !node_->meta.tensor->requiresGrad) {
    TensorMeta after = *node_->meta.tensor;
    after.requiresGrad = isFloating(after.dtype) || isComplex(after.dtype);
    after.isLeaf = !after.requiresGrad;
    if (after.requiresGrad) {
      changeMeta(tx, graphOf(tx).keep(std::move(after)));
      tx.undo.assign(mayBeStale_, base_ != nullptr);
    }
  }
  return node_;
}

Result<const Node *> TensorVariable::use(Trace &tx) {
  const Node *used = VT_TRY(node(tx));
  if (!graphOf(tx).sees(*used))
    return tx.unsupported(BreakReason::Subgraph, "a tensor leaves {}", used->owner->name);
  if (used->meta.tensor->wrapping) {
    VT_TRY(checkAttributes(tx));
    VT_TRY(checkStateUnchanged(tx));
  }
  if (!hasUsers_)
    tx.undo.assign(hasUsers_, true);
  return used;
}

Result<const TensorMeta *> TensorVariable::meta(Trace &tx) { return VT_TRY(node(tx))->meta.tensor; }

void TensorVariable::rebind(Trace &tx, const Node *node) {
  tx.accesses.write(this);
  if (node->meta.tensor->requiresGrad && !node_->meta.tensor->requiresGrad)
    tx.undo.assign(root()->viewsGainedGrad_, true);
  tx.undo.assign(node_, node);
  tx.undo.assign(rebound_, true);
}

void TensorVariable::changeMeta(Trace &tx, const TensorMeta *after) {
  // (x,)[0] is x itself under any backend, and a node of its own to carry the metadata.
  static PyObject *const getItem = importFrom("operator", "getitem").release();
  Graph &graph = graphOf(tx);
  const Argument args[] = {graph.tuple({Argument(node_)}), Sym(0)};
  rebind(tx, graph.callFunction({getItem, args, {}, Meta::ofTensor(after)}));
}

void TensorVariable::becomeLeaf(Trace &tx, LeafParts parts, const Node *node) {
  tx.accesses.write(this);
  tx.undo.assign(parts_, parts);
  tx.undo.assign(node_, node);
  tx.undo.assign(rebound_, true);
  tx.undo.assign(base_, static_cast<TensorVariable *>(nullptr));
}

void TensorVariable::standFor(Trace &tx, const Node *parameter) {
  tx.undo.assign(node_, parameter);
}

bool TensorVariable::redefines(Trace &tx, PyObject *name) {
  if ((!source() && !(node_ && node_->meta.tensor->wrapping)) || isPlainTensorType(pythonType()))
    return false;
  Var found = classOf(tx)->lookup(tx, name);
  return found && found->real() != cpython::typeLookup(asType("Tensor"_torch), name);
}

Status TensorVariable::checkWrite(Trace &tx) {
  bool isStale = mayBeStale_;
  if (isUnchangedInput() && node_->meta.tensor->requiresGrad) {
    const PyRef answer = PyRef::steal(isStaleView(real(), nullptr));
    if (!answer)
      return tx.fatal();
    tx.guards.equals(tx.sources.derived(source(), kStaleView), answer.get());
    isStale = answer.get() == Py_True;
  }
  if (!isStale)
    return done;
  keepOutOfGraph();
  return tx.unsupported(BreakReason::Autograd, "writing to a view whose base came to require grad");
}

void TensorVariable::noteGradAccess(Trace &tx, bool writes) {
  const Py_hash_t key = PyObject_Hash("grad"_py);
  if (writes)
    tx.accesses.write(this, key);
  else
    tx.accesses.read(this, key);
}

Result<Var> TensorVariable::grad(Trace &tx) {
  if (grad_)
    return grad_;
  if (!VT_TRY(isLeaf(tx, this)))
    return tx.unsupported(BreakReason::Autograd, ".grad of a tensor that is not a leaf");
  if (!source())
    return tx.none();
  noteGradAccess(tx, false);
  PyObject *value = tx.arena.keep(tensorProperty(real(), "grad"_py));
  if (!value)
    return tx.unsupported(BreakReason::Autograd, ".grad of this tensor");
  return grad_ = tx.wrap(value, tx.sources.derived(source(), kGrad));
}

Status TensorVariable::setGrad(Trace &tx, Var value) {
  if (!isNone(tx, value)) {
    auto *gradient = as<TensorVariable>(value);
    if (!gradient || gradient == this)
      return tx.unsupported(BreakReason::Autograd, "assigning {} to .grad", value->describe());
    const TensorMeta &mine = *VT_TRY(meta(tx)), &theirs = *VT_TRY(gradient->meta(tx));
    PyObject *dtype = dtypeObject(mine.dtype);
    if (source())
      dtype = readAndGuard(tx, kGradDtype, real(), source());
    bool fits = (dtype == Py_None || dtype == dtypeObject(theirs.dtype)) &&
                mine.device == theirs.device && mine.dim() == theirs.dim();
    for (std::size_t dim = 0; fits && dim < mine.dim(); ++dim)
      fits = VT_TRY(expect(mine.sizes[dim].eq(theirs.sizes[dim])));
    if (!fits)
      return tx.unsupported(BreakReason::OperationFails, "assigning a .grad of another kind");
  }
  noteGradAccess(tx, true);
  if (!isNone(tx, value))
    tx.undo.assign(inputsOf(tx).assignedGrad, true);
  tx.undo.assign(grad_, value);
  tx.effects.record(effect::Invoke{torch_private::setGrad(), {this, value}});
  return done;
}

std::string TensorVariable::describe() const {
  return node_ ? "tensor " + vartrack::describe(*node_->meta.tensor) : "tensor";
}

Result<ValueId> TensorVariable::allocate(Rebuilder &out) {
  if (node_->owner || keptOutOfGraph_)
    return out.cannotRebuild(node_->owner ? "a tensor of a subgraph"
                                          : "a tensor that autograd must see");
  if (!parts_.anchor)
    return rebuildFrom(out, out.graphOutput(node_));
  return rebuildFrom(
      out, out.call(preludeObject("torch_gradients.fill_anchor"_helper),
                    {VT_TRY(out.value(parts_.anchor->input->origin)), out.graphOutput(parts_.data),
                     out.constant(node_->meta.tensor->requiresGrad ? Py_True : Py_False)}));
}

Result<ValueId> TensorVariable::rebuildFrom(Rebuilder &out, ValueId tensor) {
  // An anchor has the leaf's class from the start.
  if (pythonType() != asType("Tensor"_torch) && !node_->meta.tensor->wrapping && !parts_.anchor) {
    const ValueId cls = VT_TRY(out.value(subclass_));
    if (node_->meta.tensor->requiresGrad)
      tensor = out.call(preludeObject("torch_graph.as_subclass_with_grad"_helper), {tensor, cls});
    else if (isKnownView())
      tensor = out.call(torch_private::asSubclass(), {tensor, cls});
    else
      tensor = out.call(torch_private::makeSubclass(), {cls, tensor});
  }
  out.fillLater(this, tensor);
  return tensor;
}

Result<bool> isLeaf(Trace &tx, TensorVariable *tensor) {
  if (tensor->leafParts().data)
    return true;
  if (inputsOf(tx).anyGainedGrad())
    VT_TRY(tensor->meta(tx)); // It may be that input, or a view of it.
  if (tensor->isUnchangedInput())
    return constantValue(VT_TRY(readProperty(tx, tensor, "is_leaf"_py))) == Py_True;
  const TensorMeta *meta = VT_TRY(tensor->meta(tx));
  if (tensor->source() && meta->requiresGrad)
    return tx.unsupported(BreakReason::Autograd, "is_leaf of an input that was changed in place");
  return meta->isLeaf;
}

std::uint64_t TensorVariable::fingerprint() const {
  return fingerprintOf(UserDefinedObjectVariable::fingerprint(), rebound_ ? node_ : nullptr);
}

} // namespace vartrack
