#include "models/torch/leaves.h"

#include "graph/aliases.h"
#include "models/modelling.h"
#include "models/torch/modes.h"
#include "models/torch/operators.h"
#include "models/torch/overrides.h"
#include "models/torch/standalone.h"
#include "models/torch/state.h"
#include "side_effects/rebuilder.h"
#include "torch_abi/private_names.h"
#include "variables/number.h"
#include "variables/tensor.h"
#include "variables/tensor_inputs.h"

namespace vartrack {
namespace {

using enum BreakReason;

class Anchor final : public Rebuildable {
public:
  Anchor(TensorVariable *leaf, Rebuildable *made) : leaf(leaf), made_(made) {}
  Result<ValueId> reconstruct(Rebuilder &out) override { return out.value(made_); }

  TensorVariable *leaf;

private:
  Rebuildable *made_;
};

// For a real tensor, whose flag is set after the graph, it passes the gradients on.
Result<const Node *> newAnchor(Trace &tx, TensorVariable *leaf, TensorMeta meta) {
  PyObject *make = preludeObject(leaf->source() ? "torch_gradients.anchor_for"_helper
                                                : "torch_gradients.new_anchor"_helper);
  llvm::SmallVector<Rebuildable *, 6> args = {leaf};
  llvm::SmallVector<PyObject *, 6> examples = {leaf->real()};
  if (!leaf->source()) {
    examples = {asObject(leaf->pythonType()), dtypeObject(meta.dtype), deviceObject(meta.device)};
    args = {tx.pinned(examples[0]), tx.pinned(examples[1]), tx.pinned(examples[2])};
    for (const Sym size : meta.sizes) {
      const std::optional<std::int64_t> hint = size.hint();
      if (!hint)
        return tx.unsupported(Autograd, "a new leaf whose size is not known");
      args.push_back(numberFrom(tx, size));
      examples.push_back(tx.integer(*hint)->real());
    }
  }
  PyObject *example = make ? tx.arena.keep(callObject(make, examples)) : nullptr;
  if (!example)
    return tx.fatal();
  Graph &graph = graphOf(tx);
  meta.strides.assign(meta.dim(), 0);
  meta.storageOffset = 0;
  meta.storage = graph.newStorage();
  meta.requiresGrad = true;
  meta.isLeaf = !leaf->source();
  auto *origin = tx.arena.make<Anchor>(leaf, callAtReplay(tx.arena, make, args));
  return graph.placeholder({origin, example, nullptr, "anchor"},
                           Meta::ofTensor(graph.keep(std::move(meta))));
}

Status join(Trace &tx, TensorVariable *leaf, LeafParts parts, bool requiresGrad) {
  TensorMeta meta = *parts.data->meta.tensor;
  auto &storages = torchState(tx).leafStorages;
  if (!storages.lookup(meta.storage))
    storages.set(tx.undo, meta.storage, tx.step);
  const Node *node = parts.data;
  if (requiresGrad) {
    meta.requiresGrad = true;
    Graph &graph = graphOf(tx);
    const Argument args[] = {parts.data, parts.anchor};
    const Meta result = Meta::ofTensor(graph.keep(std::move(meta)));
    VT_TRY(admitOperator(tx, {result}));
    node =
        graph.callFunction({preludeObject("torch_gradients.join_leaf"_helper), args, {}, result});
  }
  leaf->becomeLeaf(tx, parts, node);
  return done;
}

// The parts that the tensor has now; `data` is null until it has been taken apart.
Result<LeafParts> partsOf(Trace &tx, TensorVariable *tensor, const char *what) {
  const Node *node = VT_TRY(tensor->use(tx));
  const TensorMeta &meta = *node->meta.tensor;
  const bool isParted = tensor->leafParts().data != nullptr;
  if (graphOf(tx).openSubgraph() || standaloneOf(tx) || meta.isInference ||
      modesOf(tx).now().inference || !isPlainTensorType(tensor->pythonType()) ||
      !VT_TRY(isLeaf(tx, tensor)) || (tensor->source() && !isParted && !tensor->isUnchangedInput()))
    return tx.unsupported(Autograd, "changing {} of this tensor here", what);
  return isParted ? tensor->leafParts() : LeafParts{nullptr, meta.requiresGrad ? node : nullptr};
}

Result<TensorVariable *> withoutHistory(Trace &tx, TensorVariable *tensor, PyObject *function) {
  const Operator op{"Tensor.detach"_torch, Operator::Form::Function, function, true};
  return as<TensorVariable>(VT_TRY(recordOperator(tx, op, {{Var(tensor)}})));
}

bool givesHistory(const Meta &meta) {
  return meta.tensor ? meta.tensor->requiresGrad : llvm::any_of(meta.items, givesHistory);
}

bool mayBeSaved(Trace &tx, const Node *tensor) {
  Leaves &leaves = leavesOf(tx);
  const llvm::ArrayRef<const Node *> nodes = graphOf(tx).nodes();
  for (const Node *node : nodes.drop_front(leaves.nodesSeen))
    if (givesHistory(node->meta) || (!node->writes.empty() && !node->meta.tensor))
      forEachArgument(*node, [&](const Node &argument) { leaves.saved.insert(&argument); });
  tx.undo.assign(leaves.nodesSeen, nodes.size());
  return leaves.saved.contains(tensor);
}

Outcome requireGrad(Trace &tx, const Call &call) {
  Var given = call.find(1, "requires_grad");
  PyObject *wanted = given ? constantValue(given) : Py_True;
  if (call.size() + call.keywords.size() != (given ? 2U : 1U) || !wanted || !PyBool_Check(wanted))
    return refuse(tx, UnmodelledArguments, call.callee);
  VT_TRY(setRequiresGrad(tx, as<TensorVariable>(call[0]), wanted == Py_True));
  return call[0];
}

Outcome legacyVariable(Trace &tx, const Call &call) {
  if (modesOf(tx).hasActiveFunctionMode())
    return refuse(tx, UnmodelledArguments, call.callee);
  return awaitHelper(tx, "torch_gradients.make_variable"_helper, call);
}

} // namespace

Leaves &leavesOf(Trace &tx) { return torchState(tx).leaves.get(tx); }

Status setRequiresGrad(Trace &tx, TensorVariable *tensor, bool wanted) {
  const TensorMeta &meta = *VT_TRY(tensor->meta(tx));
  if (meta.requiresGrad == wanted)
    return done;
  if (!isFloating(meta.dtype) && !isComplex(meta.dtype))
    return tx.unsupported(OperationFails, "only floats can require grad");
  // They would come to require grad as well.
  if (wanted && tensor->mayHaveViews())
    return tx.unsupported(Autograd, "setting requires_grad of a tensor that has views");
  LeafParts parts = VT_TRY(partsOf(tx, tensor, "requires_grad"));
  if (!parts.anchor && tensor->source())
    VT_TRY(inputsOf(tx).gainGrad(meta.storage));
  if (!parts.anchor && !tensor->source())
    leavesOf(tx).made.push(tx.undo, tensor);
  if (!parts.anchor)
    parts.anchor = VT_TRY(newAnchor(tx, tensor, meta));
  // A new leaf that gets this data is another object than the graph's own tensor.
  if (!parts.data)
    parts.data = VT_TRY(VT_TRY(withoutHistory(tx, tensor, nullptr))->node(tx));
  VT_TRY(join(tx, tensor, parts, wanted));
  if (tensor->source())
    tx.effects.record(effect::Invoke{"Tensor.requires_grad_"_torch, {tensor, tx.boolean(wanted)}});
  return done;
}

Status setData(Trace &tx, TensorVariable *tensor, TensorVariable *value) {
  if (tensor == value)
    return done;
  LeafParts parts = VT_TRY(partsOf(tx, tensor, ".data"));
  const Node *before = VT_TRY(tensor->node(tx));
  const TensorMeta &mine = *before->meta.tensor, &theirs = *VT_TRY(value->meta(tx));
  bool fits = mine.dtype == theirs.dtype && mine.device == theirs.device &&
              mine.dim() == theirs.dim() && !theirs.isInference &&
              isPlainTensorType(value->pythonType());
  for (std::size_t dim = 0; fits && dim < mine.dim(); ++dim)
    fits = VT_TRY(expect(mine.sizes[dim].eq(theirs.sizes[dim])));
  if (!fits)
    return tx.unsupported(Autograd, "assigning .data of another kind");
  if (Leaves &leaves = leavesOf(tx); !leaves.changeOfSaved && mayBeSaved(tx, before))
    tx.undo.assign(leaves.changeOfSaved, std::optional(tx.step));
  TensorVariable *data = VT_TRY(withoutHistory(tx, value, torch_private::getDataAttr()));
  parts.data = VT_TRY(data->node(tx));
  VT_TRY(join(tx, tensor, parts, mine.requiresGrad));
  if (!tensor->source())
    return done;
  leavesOf(tx).standIns.push(tx.undo, {VT_TRY(tensor->node(tx)), tx.step});
  tx.effects.record(effect::Invoke{torch_private::setData(), {tensor, data}});
  return done;
}

// Eager code would save the real tensor, whose data may be assigned again before the backward pass.
std::optional<std::uint32_t> visibleChangeOfData(Trace &tx) {
  const Leaves &leaves = leavesOf(tx);
  for (const auto &[node, step] : leaves.standIns)
    if (mayBeSaved(tx, node))
      return std::min(step, leaves.changeOfSaved.value_or(step));
  return leaves.changeOfSaved;
}

Status linkVersionsOfLeaves(Trace &tx, Rebuilder &out, llvm::ArrayRef<const Node *> results) {
  for (TensorVariable *leaf : leavesOf(tx).made) {
    if (!out.isRebuilt(leaf))
      continue;
    llvm::SmallVector<ValueId, 4> args = {VT_TRY(out.value(leaf)),
                                          out.graphOutput(leaf->leafParts().data)};
    for (const Node *result : results)
      args.push_back(out.graphOutput(result));
    out.call(preludeObject("torch_gradients.link_versions"_helper), args);
  }
  return done;
}

Result<const Node *> gradientTarget(Trace &tx, TensorVariable *tensor) {
  const Node *node = VT_TRY(tensor->use(tx));
  return tensor->leafParts().anchor ? tensor->leafParts().anchor : node;
}

TensorVariable *ownerOf(const Node &placeholder) {
  const auto *anchor = dynamic_cast<Anchor *>(placeholder.input->origin);
  return anchor ? anchor->leaf : dynamic_cast<TensorVariable *>(placeholder.input->origin);
}

void addLeafModels(ModelTable &table) {
  table.addMethods(asType(torch_private::tensorBase()),
                   {{"requires_grad_", overridable<requireGrad>, 1, 2, true}});
  table.addFunctions("torch.autograd", {{"Variable", legacyVariable, 0, 2, true}});
}

} // namespace vartrack
