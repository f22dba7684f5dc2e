// Activation checkpointing: one node over the subgraph of the function.
#include "graph/fx/export.h"
#include "guards/guard.h"
#include "models/modelling.h"
#include "models/torch/arguments.h"
#include "models/torch/backward_steps.h"
#include "models/torch/operators.h"
#include "models/torch/state.h"
#include "models/torch/subgraph.h"
#include "support/constants.h"
#include "torch_abi/private_names.h"
#include "variables/dict.h"
#include "variables/tensor.h"
#include "variables/tuple.h"

namespace vartrack {
namespace {

TensorVariable *asTensor(Trace &tx, Var value) {
  return hasBuiltinType(tx, value, asType("Tensor"_torch)) ? as<TensorVariable>(value) : nullptr;
}

// Finds the keywords that checkpoint() passes on. Breaks unless its own options leave the results
// as those of a plain call. True for the reentrant kind.
Result<bool> splitCall(Trace &tx, const Call &call, llvm::SmallVectorImpl<Keyword> &passed) {
  PyObject *reentrant = nullptr;
  for (const Keyword &keyword : call.keywords) {
    const std::string_view name = textOf(keyword.name);
    if (name == "use_reentrant")
      reentrant = constantValue(keyword.value);
    else if (name == "debug" ||
             (name == "preserve_rng_state" && constantValue(keyword.value) != Py_True))
      return refuse(tx, BreakReason::UnmodelledArguments, call.callee);
    else if (name != "preserve_rng_state" && name != "determinism_check" && name != "early_stop" &&
             name != "context_fn")
      passed.push_back(keyword);
  }
  if (reentrant == Py_False)
    return false;
  if (keyword(call, "context_fn"))
    return refuse(tx, BreakReason::UnmodelledArguments, call.callee);
  // The reentrant kind gives no gradients at all unless an argument requires them.
  for (Var value : call.positional.drop_front())
    if (TensorVariable *tensor = asTensor(tx, value);
        tensor && reentrant == Py_True && passed.empty() && VT_TRY(tensor->meta(tx))->requiresGrad)
      return true;
  return refuse(tx, BreakReason::UnmodelledArguments, call.callee);
}

bool maySkipEffects(Trace &tx) {
  const Source *source =
      tx.sources.call(tx.sources.pinned(preludeObject("torch_policies.may_skip_effects"_helper)));
  PyObject *answer = tx.arena.keep(evaluate(source, {}));
  if (answer)
    tx.guards.equals(source, answer);
  return answer == Py_True;
}

// Whether two subgraphs apply the same operators to the same values, whatever their modes.
class Comparison {
public:
  bool areSame(const Subgraph &left, const Subgraph &right) {
    const auto isWork = [](const Node *node) { return node->purity != Purity::ModeChange; };
    const auto mine = llvm::make_filter_range(left.nodes, isWork);
    const auto theirs = llvm::make_filter_range(right.nodes, isWork);
    return std::equal(mine.begin(), mine.end(), theirs.begin(), theirs.end(),
                      [&](const Node *a, const Node *b) { return match(*a, *b); }) &&
           match(left.result, right.result);
  }

private:
  bool match(const Node &left, const Node &right) {
    twins_[&left] = &right;
    return left.target == right.target && match(left.args, right.args) &&
           std::equal(left.keywords.begin(), left.keywords.end(), right.keywords.begin(),
                      right.keywords.end(), [&](const auto &a, const auto &b) {
                        return a.name == b.name && match(a.value, b.value);
                      });
  }

  bool match(llvm::ArrayRef<Argument> left, llvm::ArrayRef<Argument> right) {
    return std::equal(left.begin(), left.end(), right.begin(), right.end(),
                      [&](const Argument &a, const Argument &b) { return match(a, b); });
  }

  bool match(const Argument &left, const Argument &right) {
    if (left.node() && right.node())
      return left.node() == right.node() || twins_.lookup(left.node()) == right.node();
    if (left.sym() && right.sym())
      return *left.sym() == *right.sym();
    if (left.constant() && right.constant())
      return sameConstant(left.constant(), right.constant());
    return left.sequence() && right.sequence() && left.sequence()->kind == right.sequence()->kind &&
           match(left.sequence()->items(), right.sequence()->items());
  }

  llvm::DenseMap<const Node *, const Node *> twins_;
};

class Checkpoint {
public:
  Checkpoint(Trace &tx, Var function, CallArgs args, bool reentrant)
      : tx(tx), graph_(graphOf(tx)), function_(function), args_(args), reentrant_(reentrant) {}

  Outcome run();
  Result<Var> trace(Var contexts);

private:
  Result<Argument> decisionsOf(Var contexts, const Subgraph &body);
  Result<VarList> resultsOf(const Body &body);
  Result<Argument> placesOfTensors(const Body &body);
  Status checkSameWithoutGrad(const Body &body);
  Result<Argument> describeStep(BackwardStep &step, const Body &body, Argument places);

  Trace &tx;
  Graph &graph_;
  Var function_;
  CallArgs args_;
  bool reentrant_;
};

Outcome Checkpoint::run() {
  if (!reentrant_)
    return call(tx, function_, args_);
  return callHelper(tx, "torch_autograd.run_reentrant"_helper,
                    {{function_, newTuple(tx, args_.positional)}});
}

Result<VarList> Checkpoint::resultsOf(const Body &body) {
  return as<TupleVariable>(body.result) ? unpack(tx, body.result) : VarList{body.result};
}

// The reentrant kind is a custom function: each tensor that it returns, alone or in a tuple, gets a
// new history and comes to require grad, and any other loses its history.
Result<Argument> Checkpoint::placesOfTensors(const Body &body) {
  const VarList results = VT_TRY(resultsOf(body));
  llvm::SmallVector<Argument, 4> places;
  bool isPlain = llvm::all_of(results, [&](Var result) {
    return !asTensor(tx, result) || llvm::is_contained(body.tensors, result);
  });
  for (const auto &[tensor, meta] : llvm::zip(body.tensors, body.metas)) {
    const DType dtype = meta.tensor->dtype;
    isPlain &= llvm::count(results, tensor) == 1 &&
               meta.tensor->requiresGrad == (isFloating(dtype) || isComplex(dtype));
    places.emplace_back(Sym(llvm::find(results, tensor) - results.begin()));
  }
  if (!isPlain)
    return tx.unsupported(BreakReason::Subgraph,
                          "a reentrant checkpoint gives nested or constant tensors");
  return graph_.tuple(places);
}

// The reentrant kind gives the results of a run without grad, and the gradients of one with it.
Status Checkpoint::checkSameWithoutGrad(const Body &body) {
  TorchModes &modes = modesOf(tx);
  VT_TRY(modes.assume(gradSetting(), Py_False));
  const Body first = VT_TRY(traceBody(tx, "unrecorded", [&] { return run(); }));
  VT_TRY(modes.assume(gradSetting(), Py_True));
  const VarList left = VT_TRY(resultsOf(body)), right = VT_TRY(resultsOf(first));
  const auto areAlike = [&](Var a, Var b) {
    return a == b || (asTensor(tx, a) && asTensor(tx, b)) ||
           (constantValue(a) && sameConstant(constantValue(a), constantValue(b)));
  };
  if (!Comparison().areSame(*body.subgraph, *first.subgraph) ||
      !std::equal(left.begin(), left.end(), right.begin(), right.end(), areAlike))
    return tx.unsupported(BreakReason::Subgraph, "a reentrant checkpoint depends on the grad mode");
  return done;
}

// As torch_backward.Checkpointing.
Result<Argument> Checkpoint::describeStep(BackwardStep &step, const Body &body, Argument places) {
  llvm::SmallVector<Argument, 4> given;
  VarList others;
  for (Var value : args_.positional) {
    TensorVariable *tensor = asTensor(tx, value);
    // The graph does not know the class, so such a tensor is left to the recipe.
    if (tensor && !tensor->source() && !isPlainTensorType(tensor->pythonType()) && !reentrant_)
      tensor = nullptr;
    given.push_back(tensor ? Argument(VT_TRY(tensor->use(tx))) : Argument());
    others.push_back(tensor ? tx.none() : value);
  }
  const auto kept = VT_TRY(setCode(
      tx, step, newTuple(tx, {function_, newTuple(tx, others), newDict(tx, args_.keywords)})));
  step.needs = given;
  llvm::append_range(step.needs, body.subgraph->freeValues);
  return graph_.tuple({indexOf(tx, step), graph_.tuple(given), graph_.tuple(kept), places});
}

// The policy is asked about each of the body's operators now, in a subgraph that is thrown away.
Result<Argument> Checkpoint::decisionsOf(Var contexts, const Subgraph &body) {
  PyObject *module = tx.arena.keep(exportSubgraph(graph_, body, tx.sources));
  if (!module)
    return tx.fatal();
  const Argument args[] = {arg::Constant{module}, graph_.tuple(body.freeValues)};
  const Inferred listed =
      VT_TRY(inferCall(tx, preludeObject("torch_policies.list_operators"_helper), args));
  SubgraphTrial trial(tx, "context_fn", SubgraphTrial::Runs::Unknown);
  Var calls = VT_TRY(trackResult(tx, graph_.parameter(listed.meta), [&](const Node *item) {
    return TensorVariable::create(tx, item);
  }));
  Var decisions =
      VT_TRY(trial.run(callHelper(tx, "torch_policies.decide"_helper, {{contexts, calls}})));
  const Argument converted = VT_TRY(NodeArguments(tx).convert(decisions));
  VT_TRY(trial.close({}));
  return converted;
}

Result<Var> Checkpoint::trace(Var contexts) {
  StepTrial trial(tx, BackwardStep::Kind::Checkpoint);
  using Runs = SubgraphTrial::Runs;
  const Runs runs = !reentrant_ && maySkipEffects(tx) ? Runs::Again : Runs::Unknown;
  const Body body = VT_TRY(traceBody(
      tx, kCheckpointed, [&] { return run(); }, runs));
  const Argument places = reentrant_ ? VT_TRY(placesOfTensors(body)) : Argument();
  if (reentrant_ && trial.asksAboutGrad())
    VT_TRY(checkSameWithoutGrad(body));
  BackwardStep *step = trial.end(!body.changesPythonState);

  const bool mayDraw = llvm::any_of(body.subgraph->nodes, [](const Node *node) {
    return node->purity != Purity::Pure && node->purity != Purity::ModeChange;
  });
  PyObject *target = torch_private::checkpoint();
  llvm::SmallVector<Argument, 8> args = {body.subgraph};
  // torch's operator relies on AOTAutograd to repeat random draws.
  llvm::SmallVector<KeywordArgument, 1> keywords;
  if (contexts)
    keywords.push_back({"policy"_py, VT_TRY(decisionsOf(contexts, *body.subgraph))});
  if (step || mayDraw || contexts) {
    target = preludeObject("torch_backward.checkpoint"_helper);
    args.push_back(step ? VT_TRY(describeStep(*step, body, places)) : Argument());
  }
  llvm::append_range(args, body.subgraph->freeValues);
  const Node *node = VT_TRY(
      callHigherOrder(tx, {target, args, keywords, tupleMeta(tx, body.metas)}, {body.subgraph}));
  if (step) {
    step->node = node;
    step->isReentrant = reentrant_;
  }
  body.bindTo(tx, node);
  return body.result;
}

Outcome checkpoint(Trace &tx, const Call &call) {
  llvm::SmallVector<Keyword, 2> keywords;
  const bool reentrant = VT_TRY(splitCall(tx, call, keywords));
  // A graph runs without the modes, so the outer one's recomputation would save other tensors.
  if (graphOf(tx).openSubgraph() && modesOf(tx).hasActiveFunctionMode())
    return tx.unsupported(BreakReason::Subgraph, "a nested checkpoint under a torch function mode");
  Checkpoint checkpoint(tx, call[0], {call.positional.drop_front(), keywords}, reentrant);
  if (torchState(tx).transforms.any() && (reentrant || modesOf(tx).now().grad))
    return tx.unsupported(BreakReason::Subgraph, "a checkpoint under a transform");
  Var contexts = keyword(call, "context_fn");

  if (modesOf(tx).now().grad)
    return checkpoint.trace(contexts);
  // The contexts are made all the same, but not entered.
  if (contexts)
    VT_TRY(awaitHelper(tx, "torch_policies.decide"_helper, {{contexts, newTuple(tx, {})}}));
  return checkpoint.run();
}

} // namespace

void addCheckpointModels(ModelTable &table) {
  table.addFunctions("torch.utils.checkpoint", {{"checkpoint", checkpoint, 1, kAnyNumber, true}});
}

} // namespace vartrack
