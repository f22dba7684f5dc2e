// models/torch/hooks.cpp: registering and removing hooks on modules and tensors.
#include "models/modelling.h"
#include "models/torch/function_node.h"
#include "models/torch/operators.h"
#include "models/torch/overrides.h"
#include "models/torch/state.h"
#include "support/cpython.h"
#include "variables/function.h"
#include "variables/identity.h"
#include "variables/removable_handle.h"
#include "variables/tensor.h"
#include "variables/tensor_inputs.h"

namespace vartrack {
namespace {

using Hook = RemovableHandleVariable::Hook;

// --- Handles of hooks in dicts.

PyObject *drawHandleId(PyObject *, PyObject *) {
  PyObject *cls = "utils.hooks.RemovableHandle"_torch;
  static PyObject *const one = PyLong_FromLong(1);
  PyRef id = attributeOf(cls, "next_id"_py);
  const PyRef next = PyRef::steal(id ? PyNumber_Add(id.get(), one) : nullptr);
  return next && PyObject_SetAttr(cls, "next_id"_py, next.get()) == 0 ? id.release() : nullptr;
}

// Like the result of id(), the number is a key that differs from all others and has no known value.
Var freshId(Trace &tx, Var handle) {
  static PyMethodDef definition{"draw_handle_id", drawHandleId, METH_NOARGS, nullptr};
  static PyObject *const draw = PyCFunction_New(&definition, nullptr);
  Var id = tx.make<IdentityVariable>(handle);
  tx.effects.record(effect::Invoke{draw, {}, id});
  return id;
}

Outcome newHandle(Trace &tx, const Call &call) {
  Var handle = tx.make<RemovableHandleVariable>(tx, Hook::InDict);
  VarList args = {handle, freshId(tx, handle)};
  llvm::append_range(args, call.positional);
  return VT_AWAIT(callHelper(tx, "torch_protocols.init_handle"_helper, {args, call.keywords}));
}

// --- Hooks on tensors.

Result<Subgraph *> traceHook(Trace &tx, const TensorMeta &tensor, Var hook) {
  SubgraphTrial backward(tx, "hook", SubgraphTrial::Runs::Unknown);
  VT_TRY(backward.assumeBackwardPass());
  TensorVariable *gradient = backward.parameter(gradientLike(tx, tensor), "grad");
  Var returned = VT_TRY(backward.run(call(tx, hook, {{Var(gradient)}})));
  TensorVariable *result = isNone(tx, returned) ? gradient : as<TensorVariable>(returned);
  const Node *node = result ? VT_TRY(result->use(tx)) : nullptr;
  if (!node || node->meta.tensor->sizes != tensor.sizes || node->meta.tensor->dtype != tensor.dtype)
    return tx.unsupported(BreakReason::Subgraph, "a hook returns {}", returned->describe());
  return backward.close(graphOf(tx).tuple({Argument(node)}));
}

// From here on the tensor is a copy of itself, whose backward is the hook.
Outcome hookIntermediate(Trace &tx, TensorVariable *tensor, Var hook) {
  if (tensor->hasUsers()) {
    tensor->keepOutOfGraph();
    return tx.unsupported(BreakReason::Autograd, "a hook on a tensor that has been used already");
  }
  const Node *input = VT_TRY(tensor->node(tx));
  if (!modesOf(tx).now().grad)
    return tx.unsupported(BreakReason::Autograd, "a hook registered while grad is off");
  // A hook belongs to one level, and the function that stands for it would act at all.
  if (const OpenTransforms &open = torchState(tx).transforms;
      open.batching + open.forwardMode > 0 || open.reverseMode > 1 || open.mapsOverGrad)
    return tx.unsupported(BreakReason::Autograd, "a hook registered under this transform");
  Graph &graph = graphOf(tx);
  SubgraphTrial forward(tx, "hooked", SubgraphTrial::Runs::Once);
  VT_TRY(forward.assume(gradSetting(), Py_False));
  Var parameter = forward.parameter(*input->meta.tensor);
  const Operator clone{"Tensor.clone"_torch, Operator::Form::Method, "clone"_py};
  const Node *copy =
      VT_TRY(as<TensorVariable>(VT_TRY(recordOperator(tx, clone, {{parameter}})))->node(tx));
  StepTrial trial(tx, BackwardStep::Kind::Hook);
  Subgraph *backward = VT_TRY(traceHook(tx, *input->meta.tensor, hook));
  BackwardStep *step = trial.end();
  Argument details;
  if (step) {
    step->hooked = tensor;
    details = graph.tuple({indexOf(tx, *step), graph.tuple(VT_TRY(setCode(tx, *step, hook)))});
  }
  const Subgraph *body = VT_TRY(closeForward(tx, forward, {Argument(copy)}, {backward}));

  TensorMeta meta = *copy->meta.tensor;
  meta.requiresGrad = true;
  meta.isLeaf = false;
  const Argument none = graph.sequence(arg::Sequence::Kind::List, {});
  const Node *node = VT_TRY(
      applyFunction(tx, {body, {backward}, {Argument(input)}, none, none, true, {}, step, details},
                    tupleMeta(tx, {Meta::ofTensor(graph.keep(std::move(meta)))})));
  tensor->rebind(tx, graph.getItem(node, 0));
  if (tensor->isKnownView()) {
    // The copy no longer shares memory with the base, which only a write could show.
    inputsOf(tx).freeze(input->meta.tensor->storage);
    inputsOf(tx).freeze(copy->meta.tensor->storage);
    if (inputsOf(tx).ownsStorage(input->meta.tensor->storage))
      tensor->keepOutOfGraph();
  }
  // A second hook must run after this one, which wrapping the tensor again would not do.
  VT_TRY(tensor->use(tx));
  return tx.make<RemovableHandleVariable>(tx, Hook::InGraph);
}

template <bool AfterAccumulation> Outcome registerHook(Trace &tx, const Call &call) {
  auto *tensor = as<TensorVariable>(call[0]);
  Var hook = call.find(1, "hook");
  if (!tensor || !hook || call.size() + call.keywords.size() != 2)
    return refuse(tx, BreakReason::UnmodelledArguments, call.callee);
  noteQuestionAboutGrad(tx);
  if (!VT_TRY(tensor->meta(tx))->requiresGrad || (AfterAccumulation && !VT_TRY(isLeaf(tx, tensor))))
    return refuse(tx, BreakReason::OperationFails, call.callee);
  if (!tensor->source() && tensor->leafParts().data)
    return tx.unsupported(BreakReason::Autograd, "a hook on a new leaf");
  if (!tensor->source())
    return AfterAccumulation ? refuse(tx, BreakReason::Autograd, call.callee)
                             : hookIntermediate(tx, tensor, hook);
  if (!VT_TRY(isLeaf(tx, tensor)))
    inputsOf(tx).freeze(VT_TRY(tensor->meta(tx))->storage);
  tx.undo.assign(torchState(tx).hooksInputs, true);

  Var handle = tx.make<RemovableHandleVariable>(tx, Hook::OnInput);
  tx.effects.record(effect::Invoke{call.callee, {tensor, hook}, handle});
  return handle;
}

Outcome removeHook(Trace &tx, const Call &call) {
  auto *handle = as<RemovableHandleVariable>(call[0]);
  if (!handle || handle->hook() == Hook::InDict)
    return as<FunctionVariable>(tx.pinned(call.callee))->inlineCall(tx, call);
  if (handle->hook() == Hook::InGraph)
    return refuse(tx, BreakReason::Autograd, call.callee);
  tx.effects.record(effect::Invoke{call.callee, {handle}});
  return tx.none();
}

} // namespace

void addHookModels(ModelTable &table) {
  table.addFunctions(
      "torch",
      {{"utils.hooks.RemovableHandle", newHandle, 1, 1, true},
       {"utils.hooks.RemovableHandle.remove", removeHook, 1, 1},
       {"Tensor.register_hook", overridable<registerHook<false>>, 1, 2, true},
       {"Tensor.register_post_accumulate_grad_hook", overridable<registerHook<true>>, 1, 2, true}});
}

} // namespace vartrack
