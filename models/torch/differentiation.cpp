#include "models/torch/differentiation.h"

#include "graph/aliases.h"
#include "graph/encoding.h"
#include "graph/fx/export.h"
#include "graph/liveness.h"
#include "graph/sym_node.h"
#include "models/modelling.h"
#include "models/torch/arguments.h"
#include "models/torch/backward_steps.h"
#include "models/torch/devices.h"
#include "models/torch/leaves.h"
#include "models/torch/operators.h"
#include "models/torch/standalone.h"
#include "models/torch/state.h"
#include "models/torch/subgraph.h"
#include "side_effects/rebuilder.h"
#include "variables/tensor.h"
#include "variables/tensor_inputs.h"

namespace vartrack {

struct Differentiations {
  std::optional<std::uint32_t> firstStep;
  UndoableList<const Node *> freedRoots;
  std::size_t rehearsed = 0; // In nodes.

  // Set when the region ends.
  std::vector<std::size_t> freedOutputs;
  llvm::DenseSet<const Node *> inputsBelowThose;
};

namespace {

using enum BreakReason;
using Nodes = llvm::SmallVector<const Node *, 4>;

// Each rehearsal runs the whole graph, so their number is bounded in all but small graphs.
constexpr std::size_t kFreelyRehearsed = 20'000, kMostRehearsals = 8;

Differentiations &stateOf(Trace &tx) { return torchState(tx).differentiations.get(tx); }

struct Rehearsal {
  llvm::ArrayRef<Meta> answers;
  std::vector<ExportedInput> inputs;

  // For an answer that lists places among the inputs.
  Nodes placeholders(const Meta &places) const {
    Nodes found;
    for (const Meta &place : places.items)
      found.push_back(inputs[PyLong_AsSize_t(place.object)].placeholder);
    return found;
  }
};

// A float that has a say in any metadata is pinned by now. Torch would pin the others too.
Argument rehearsedAs(Graph &graph, Sym number) {
  const PyRef value = number.type() == SymType::Float && valueOf(number).isFloat()
                          ? valueOf(number).toObject()
                          : PyRef();
  return value ? graph.constant(value.get()) : number;
}

// Calls question(inputs, *args), where the nodes among `args` have the values of a run on fakes.
Result<Rehearsal> rehearse(Trace &tx, const Helper *question, llvm::ArrayRef<Argument> args) {
  Graph &graph = graphOf(tx);
  const ChangedModes changed = modesOf(tx).changed();
  if (changed.inference || modesOf(tx).atStart().inference)
    return tx.unsupported(Autograd, "differentiating beside inference mode");
  const std::size_t before = graph.nodes().size();
  ExportedGraph exported = VT_TRY(exportGraph(graph, graph.tuple(args), tx.sources));
  std::vector<Argument> inputs;
  for (const ExportedInput &input : exported.inputs)
    inputs.push_back(input.placeholder ? Argument(input.placeholder)
                                       : rehearsedAs(graph, input.leaf));
  const Argument operands[] = {graph.constant(preludeObject(question)),
                               graph.constant(exported.module.get()), graph.tuple(inputs)};
  Result<Inferred> inferred = torchState(tx).inference.infer(
      {preludeObject("torch_gradients.rehearse"_helper), operands, {}, modesOf(tx).atStart()});
  stateOf(tx).rehearsed += before;
  // A graph puts the settings back only at its end.
  const PyRef pending = PyErr_Occurred() ? fetchError() : PyRef();
  for (const auto &[setting, value] : changed.settings)
    if (!setting.write(value.get()))
      dismissRefusal();
  if (pending)
    restoreError(pending);
  if (!inferred.failed())
    return Rehearsal{(*inferred).meta.items, std::move(exported.inputs)};
  const Failure failure = inferred.failure();
  return failure.isBreak() ? tx.unsupported(Autograd, "{}", failure.detail()) : failure;
}

Status admitDifferentiation(Trace &tx) {
  TorchModes &modes = modesOf(tx);
  VT_TRY(modes.checkCapturable());
  const std::size_t size = graphOf(tx).nodes().size();
  const char *obstacle =
      graphOf(tx).openSubgraph() || standaloneOf(tx) ? "inside a subgraph"
      : modes.hasActiveFunctionMode()                ? "under a torch function mode"
      : leavesOf(tx).changeOfSaved ? "after an assignment to .data of a tensor that was in use"
      : stateOf(tx).rehearsed > std::max(kFreelyRehearsed, kMostRehearsals * size)
          ? "so often in one region"
      : guardedReading(tx, "is_anomaly_enabled") != Py_False ? "in anomaly mode"
                                                             : nullptr;
  if (obstacle)
    return tx.unsupported(Autograd, "differentiating {}", obstacle);
  modes.updateGraph();
  return done;
}

Result<llvm::SmallVector<TensorVariable *, 4>> plainTensorsIn(Trace &tx, Var sequence) {
  llvm::SmallVector<TensorVariable *, 4> tensors;
  for (Var item : VT_TRY(unpack(tx, sequence))) {
    auto *tensor = as<TensorVariable>(item);
    if (!tensor || !isPlainTensorType(tensor->pythonType()) ||
        !VT_TRY(tensor->meta(tx))->requiresGrad)
      return tx.unsupported(Autograd, "differentiating with {}", item->describe());
    tensors.push_back(tensor);
  }
  return tensors;
}

// A real tensor's gradient may also come by way of an input's history, and hooks may watch it.
Status checkUnwatched(Trace &tx, llvm::ArrayRef<TensorVariable *> targets, const Nodes &reached,
                      bool accumulates) {
  if (accumulates || llvm::any_of(targets, [](TensorVariable *each) { return each->source(); }))
    for (const Node *input : reached)
      if (TensorVariable *owner = ownerOf(*input); !owner || !VT_TRY(isLeaf(tx, owner)))
        return tx.unsupported(Autograd, "the gradient flows on into code from before this graph");
  const Helper *question = accumulates ? "torch_gradients.accumulates_unwatched"_helper
                                       : "torch_gradients.is_unwatched"_helper;
  for (TensorVariable *target : targets) {
    if (target->source() &&
        (torchState(tx).hooksInputs || guardedAnswer(tx, question, target) != Py_True))
      return tx.unsupported(Autograd, "a hook may watch the gradient of {}",
                            tx.sources.describe(target->source()));
    if (accumulates && !(VT_TRY(isLeaf(tx, target)) && isPlainTensorType(target->pythonType())))
      return tx.unsupported(Autograd, "accumulating a gradient in {}", target->describe());
  }
  return done;
}

Result<Var> appendGradients(Trace &tx, const Helper *function, llvm::ArrayRef<Argument> args,
                            const Meta &meta) {
  VT_TRY(admitOperator(tx, {meta}));
  const Node *node = graphOf(tx).callFunction({preludeObject(function), args, {}, meta});
  return trackResult(tx, node, [&](const Node *item) { return TensorVariable::create(tx, item); });
}

// traced_gradients(outputs, inputs, seeds, retains, creates, accumulates) of the prelude.
Outcome gradients(Trace &tx, const Call &call) {
  VT_TRY(admitDifferentiation(tx));
  Graph &graph = graphOf(tx);
  const bool retains = constantValue(call[3]) == Py_True,
             accumulates = constantValue(call[5]) == Py_True;
  const bool findsLeaves = isNone(tx, call[1]);
  VT_TRY(admitStepsInGraph(tx, findsLeaves));
  const auto roots = VT_TRY(plainTensorsIn(tx, call[0]));
  llvm::SmallVector<TensorVariable *, 4> targets;
  if (!findsLeaves)
    targets = VT_TRY(plainTensorsIn(tx, call[1]));
  std::vector<Argument> nodes;
  for (TensorVariable *target : targets)
    nodes.emplace_back(VT_TRY(gradientTarget(tx, target)));

  NodeArguments converter(tx);
  Argument args[] = {VT_TRY(converter.convert(call[0])),
                     findsLeaves ? Argument() : graph.tuple(nodes),
                     VT_TRY(converter.convert(call[2])), VT_TRY(converter.convert(call[3])),
                     VT_TRY(converter.convert(call[4]))};
  const Rehearsal rehearsal = VT_TRY(rehearse(tx, "torch_gradients.try_gradients"_helper, args));
  const Nodes reached = rehearsal.placeholders(rehearsal.answers[0]);
  Meta results = rehearsal.answers[1];
  if (findsLeaves) {
    std::vector<Meta> kept;
    for (const auto &[input, result] : llvm::zip(reached, results.items)) {
      // A leaf that has been frozen since its use gets nothing.
      if (TensorVariable *owner = ownerOf(*input); owner && VT_TRY(owner->meta(tx))->requiresGrad) {
        targets.push_back(owner);
        nodes.emplace_back(input);
        kept.push_back(result);
      }
    }
    args[1] = graph.tuple(nodes);
    results = tupleMeta(tx, kept);
  }
  VT_TRY(checkUnwatched(tx, targets, reached, accumulates));
  if (targets.empty())
    return tx.unsupported(Autograd, "a backward pass that reaches no leaf");

  Differentiations &state = stateOf(tx);
  if (!state.firstStep)
    tx.undo.assign(state.firstStep, std::optional(tx.step));
  for (TensorVariable *root : roots)
    if (!retains)
      state.freedRoots.push(tx.undo, VT_TRY(root->node(tx)));
  Var found = VT_TRY(appendGradients(tx, "torch_gradients.gradients"_helper, args, results));
  return newTuple(tx, {newTuple(tx, VarList(targets.begin(), targets.end())), found});
}

// pull_back(token, cotangents) of the prelude.
Outcome pullBack(Trace &tx, const Call &call) {
  VT_TRY(admitDifferentiation(tx));
  NodeArguments args(tx);
  VT_TRY(args.add(call));
  const Rehearsal rehearsal =
      VT_TRY(rehearse(tx, "torch_transforms.try_pull_back"_helper, args.positional()));
  return appendGradients(tx, "torch_transforms.pull_back"_helper, args.positional(),
                         Meta::ofTuple(rehearsal.answers));
}

// These watch the gradient that reaches a tensor, which a backend would not let out of its graph.
Status keepInSight(Trace &tx, Var watched) {
  for (TensorVariable *tensor : VT_TRY(newTensorsIn(tx, watched)))
    if (tensor->hasUsers() && !tensor->leafParts().data)
      tensor->keepOutOfGraph();
  return done;
}

Outcome retainGrad(Trace &tx, const Call &call) {
  VT_TRY(keepInSight(tx, call[0]));
  return refuse(tx, Autograd, call.callee);
}

Outcome differentiate(Trace &tx, const Call &call) {
  const Result<Var> result = awaitHelper(tx, static_cast<const Helper *>(call.data), call);
  if (!result.failed() || !result.failure().isBreak())
    return result;
  if (call.callee == "autograd.grad"_torch)
    VT_TRY(keepInSight(tx, call.find(1, "inputs")));
  return tx.unsupported(Autograd, "{}: {}", show(call.callee), result.failure().detail());
}

// Sorts the results with history into those that keep it and those that have lost it.
Status detachFreed(Trace &tx, Rebuilder &out, llvm::ArrayRef<std::size_t> places) {
  Differentiations &state = stateOf(tx);
  Graph &graph = graphOf(tx);
  std::vector<Argument> results, roots(state.freedRoots.begin(), state.freedRoots.end());
  for (const std::size_t place : places)
    results.emplace_back(out.graphOutputs()[place]);
  const Rehearsal rehearsal = VT_TRY(rehearse(tx, "torch_gradients.find_freed"_helper,
                                              {graph.tuple(results), graph.tuple(roots)}));
  for (const Node *input : rehearsal.placeholders(rehearsal.answers[0]))
    state.inputsBelowThose.insert(input);
  for (const auto &[place, isFreed] : llvm::zip(places, rehearsal.answers[1].items)) {
    if (isFreed.object == Py_True) {
      state.freedOutputs.push_back(place);
      out.replaceGraphOutput(place, detached(graph, out.graphOutputs()[place]));
    }
  }
  return done;
}

} // namespace

Status planDifferentiation(Trace &tx, Rebuilder &out, std::uint32_t &stepToEndAt) {
  if (!modesIfUsed(tx))
    return done;
  const auto endAt = [&](std::uint32_t step, std::string_view why) {
    stepToEndAt = step;
    return tx.unsupported(Autograd, "{}", why);
  };
  const Differentiations &state = stateOf(tx);
  std::vector<std::size_t> places;
  for (const auto &output : llvm::enumerate(out.graphOutputs()))
    if (requiresGrad(output.value()))
      places.push_back(output.index());
  if (!places.empty() && !state.freedRoots.empty()) {
    const Status sorted = detachFreed(tx, out, places);
    if (sorted.failed())
      return sorted.failure().isBreak() ? endAt(*state.firstStep, sorted.failure().detail())
                                        : sorted.failure();
  }
  Nodes live;
  llvm::copy_if(out.graphOutputs(), std::back_inserter(live), requiresGrad);
  for (const Node *output : live) {
    // AOTAutograd makes a view of an input anew, without the edge to the anchor.
    if (const auto step = torchState(tx).leafStorages.lookup(output->meta.tensor->storage))
      return endAt(*step, "a view of a leaf that the code has set outlives the graph");
  }
  if (!live.empty()) {
    VT_TRY(linkVersionsOfLeaves(tx, out, live));
    if (const std::optional<std::uint32_t> step = visibleChangeOfData(tx))
      return endAt(*step, "assigning .data of a tensor that a later backward pass may need");
    if (state.firstStep && hasBackwardSteps(tx))
      return endAt(*state.firstStep,
                   "a custom function, hook or checkpoint may be differentiated again");
  }
  if (state.firstStep)
    dropBackwardSteps(tx);
  return done;
}

Result<PyRef> withFreedHistories(Trace &tx, PyRef compiled, llvm::ArrayRef<ExportedInput> inputs) {
  const Differentiations &state = stateOf(tx);
  if (state.freedOutputs.empty())
    return compiled;
  llvm::SmallVector<PyRef, 4> places;
  for (const std::size_t place : state.freedOutputs)
    places.push_back(PyRef::steal(PyLong_FromSize_t(place)));
  const PyRef args =
      pack(compiled, tupleOfRefs(places), placesOfTensors(inputs, [&](const Node &input) {
             return state.inputsBelowThose.contains(&input);
           }));
  PyRef wrapped = args ? callObject(preludeObject("torch_gradients.with_freed_histories"_helper),
                                    itemsOf(args.get()))
                       : PyRef();
  if (!wrapped)
    return tx.fatal();
  return wrapped;
}

void addDifferentiationModels(ModelTable &table) {
  table.add(preludeObject("torch_gradients.traced_gradients"_helper),
            {"gradients", gradients, 6, 6});
  table.add(preludeObject("torch_transforms.pull_back"_helper), {"pull_back", pullBack, 2, 2});
  table.addFunctions(
      "torch",
      {{"Tensor.retain_grad", retainGrad, 1, 1},
       {"Tensor.backward", differentiate, 0, kAnyNumber, true,
        "torch_gradients.tensor_backward"_helper},
       {"autograd.backward", differentiate, 0, kAnyNumber, true, "torch_gradients.backward"_helper},
       {"autograd.grad", differentiate, 0, kAnyNumber, true, "torch_gradients.grad"_helper}});
}

} // namespace vartrack
