// torch.autograd.Function: traces forward() and the rules that autograd will need.
#include "models/modelling.h"
#include "models/torch/arguments.h"
#include "models/torch/function_node.h"
#include "models/torch/state.h"
#include "support/cpython.h"
#include "torch_abi/private_names.h"
#include "variables/dict.h"
#include "variables/exception.h"
#include "variables/function.h"
#include "variables/tensor.h"
#include "variables/tuple.h"
#include "variables/user_defined_class.h"

namespace vartrack {
namespace {

using Runs = SubgraphTrial::Runs;
using Backwards = llvm::SmallVector<Subgraph *, 1>; // As FunctionParts::backwards.

// One call of Function.apply() that autograd records, or whose tangents a transform follows.
class Application {
public:
  Application(Trace &tx, Var cls, llvm::ArrayRef<Var> args, Var context, bool needsBackward)
      : tx(tx), graph_(graphOf(tx)), transforms_(torchState(tx).transforms), cls_(cls),
        given_(args), context_(context), needsBackward_(needsBackward) {}

  Result<Var> trace();

private:
  // A tensor that forward() returns, however often.
  struct Output {
    TensorVariable *inner;
    const Node *node;
    bool differentiable, dirty;
  };

  // An argument, which its subgraph's parameter stands for while forward() is traced.
  struct Input {
    TensorVariable *tensor;
    const Node *outer, *parameter;
  };

  Status takeInputs(SubgraphTrial &forward);
  Status releaseInputs();
  Status findOutputs();
  Result<bool> isMarked(PyObject *mark, Var tensor);
  Result<Subgraph *> traceBackward(Var function, std::uint32_t missing);
  Status traceBackwards(Var function);
  Status traceJvp();
  Status traceRules();
  Status describeStep();
  bool noteError(std::uint32_t missing, Failure failure);
  Result<const Node *> append(Subgraph *forward);
  Argument indicesOf(bool Output::*flag, bool value);
  Result<Var> results(const Node *node);
  bool isInput(Var value) const;

  Trace &tx;
  Graph &graph_;
  const OpenTransforms transforms_;
  Var cls_;
  llvm::ArrayRef<Var> given_;
  Var context_;
  bool needsBackward_;
  Backwards backwards_;
  Subgraph *jvp_ = nullptr;
  llvm::SmallVector<Input, 4> inputs_;
  llvm::SmallVector<Argument, 4> operands_;
  VarList returned_;
  bool returnsTuple_ = false;
  bool materializes_ = true;
  llvm::SmallVector<Output, 2> outputs_;
  llvm::SmallVector<Argument, 2> errors_;
  BackwardStep *step_ = nullptr;
  Argument details_;
};

Result<bool> keepsItsClassInGraphs(Trace &tx, TensorVariable *tensor) {
  return isPlainTensorType(tensor->pythonType()) || VT_TRY(tensor->meta(tx))->wrapping;
}

// forward() gets the objects themselves, with their classes and attributes.
Status Application::takeInputs(SubgraphTrial &forward) {
  for (Var value : given_) {
    if (!hasBuiltinType(tx, value, asType("Tensor"_torch)))
      continue;
    // A tensor that is given twice is one object, with a gradient for each place.
    auto *tensor = as<TensorVariable>(value);
    const Node *node = VT_TRY(tensor->use(tx));
    operands_.emplace_back(node);
    const Node *parameter = VT_TRY(forward.parameter(*node->meta.tensor)->node(tx));
    if (!isInput(tensor))
      inputs_.push_back({tensor, node, parameter});
  }
  for (const Input &input : inputs_)
    input.tensor->standFor(tx, input.parameter);
  return done;
}

Status Application::releaseInputs() {
  for (const Input &input : inputs_) {
    if (VT_TRY(input.tensor->node(tx)) != input.parameter)
      return tx.unsupported(BreakReason::Subgraph, "forward() changes an argument's metadata");
    input.tensor->standFor(tx, input.outer);
  }
  return done;
}

bool Application::isInput(Var value) const {
  auto *tensor = hasBuiltinType(tx, value, asType("Tensor"_torch)) ? value->realized() : nullptr;
  return llvm::any_of(inputs_, [&](const Input &input) { return input.tensor == tensor; });
}

Result<bool> Application::isMarked(PyObject *mark, Var tensor) {
  return llvm::any_of(VT_TRY(unpack(tx, VT_AWAIT(getAttr(tx, context_, mark)))),
                      [&](Var marked) { return marked->realized() == tensor; });
}

Status Application::findOutputs() {
  for (Var &value : returned_) {
    if (!hasBuiltinType(tx, value, asType("Tensor"_torch)))
      continue;
    auto *tensor = as<TensorVariable>(value);
    value = tensor;
    if (llvm::count(returned_, tensor) > 1 || !VT_TRY(keepsItsClassInGraphs(tx, tensor)))
      return tx.unsupported(BreakReason::Subgraph,
                            "forward() returns a subclass, or one tensor twice");
    const Node *node = VT_TRY(tensor->use(tx));
    const DType dtype = node->meta.tensor->dtype;
    const bool differentiable = (isFloating(dtype) || isComplex(dtype)) &&
                                !VT_TRY(isMarked("non_differentiable"_py, tensor));
    outputs_.push_back(
        {tensor, node, differentiable, VT_TRY(isMarked("dirty_tensors"_py, tensor))});
  }
  const auto dirty = VT_TRY(unpack(tx, VT_AWAIT(getAttr(tx, context_, "dirty_tensors"_py))));
  const auto isDirtyInput = [&](const Output &out) { return out.dirty && isInput(out.inner); };
  if (outputs_.empty() || std::cmp_not_equal(llvm::count_if(outputs_, isDirtyInput), dirty.size()))
    return tx.unsupported(BreakReason::Subgraph,
                          "forward() returns no tensor, or not those marked dirty");
  materializes_ = VT_TRY(truth(tx, VT_AWAIT(getAttr(tx, context_, "materialize_grads"_py))));
  return done;
}

// A backward need not cope with a gradient that is never missing in practice. If it raises a plain
// builtin error without one, the graph raises that error in its place.
bool Application::noteError(std::uint32_t missing, Failure failure) {
  if (materializes_ || !failure.isRaised())
    return false;
  auto *error = as<ExceptionVariable>(failure.exception());
  PyTypeObject *type = error->pythonType();
  const auto args = as<TupleVariable>(error->member(tx, ExceptionVariable::kArgs))->items(tx);
  PyObject *text = args.size() == 1 ? constantValue(args[0]) : nullptr;
  if (!text || !cpython::isImmutableType(type) ||
      asObject(type) != loadedObject("builtins", type->tp_name))
    return false;
  errors_.emplace_back(Sym(missing));
  errors_.push_back(graph_.tuple({arg::Constant{intern(type->tp_name)}, arg::Constant{text}}));
  return true;
}

// Bit i of `missing` says that no gradient arrives for output i.
Result<Subgraph *> Application::traceBackward(Var function, std::uint32_t missing) {
  SubgraphTrial backward(tx, "backward", Runs::Unknown);
  VT_TRY(backward.assumeBackwardPass());
  VarList args = {function, context_};
  std::size_t output = 0;
  for (Var value : returned_) {
    args.push_back(tx.none());
    if (output == outputs_.size() || value != outputs_[output].inner)
      continue;
    TensorVariable *gradient =
        backward.parameter(gradientLike(tx, *outputs_[output].node->meta.tensor), "grad");
    if (materializes_ || (outputs_[output].differentiable && !(missing >> output & 1)))
      args.back() = gradient;
    ++output;
  }
  Result<Var> outcome = tx.await(callHelper(tx, "torch_autograd.run_backward"_helper, {args}));
  if (outcome.failed() && noteError(missing, outcome.failure()))
    outcome = TupleVariable::create(tx, VarList(given_.size(), tx.none()));
  Var returned = VT_TRY(backward.run(outcome));

  const VarList gradients = VT_TRY(unpack(tx, returned));
  llvm::SmallVector<Argument, 4> results;
  for (std::size_t i = 0; i < std::max(gradients.size(), given_.size()); ++i) {
    const bool isTensor = i < given_.size() && isInput(given_[i]);
    auto *gradient = i < gradients.size() ? as<TensorVariable>(gradients[i]) : nullptr;
    if (gradient && isTensor)
      results.emplace_back(VT_TRY(gradient->use(tx)));
    else if (i >= gradients.size() || !isNone(tx, gradients[i]))
      return tx.unsupported(BreakReason::Subgraph,
                            "backward() does not return one gradient for each input");
    else if (isTensor)
      results.emplace_back();
  }
  return backward.close(graph_.tuple(results));
}

Status Application::traceBackwards(Var function) {
  constexpr std::size_t kMostOptionalGradients = 4;
  if (!materializes_ && outputs_.size() > kMostOptionalGradients)
    return tx.unsupported(BreakReason::Subgraph, "too many outputs whose gradients may be None");
  const std::uint32_t variants = materializes_ ? 1 : (1U << outputs_.size()) - 1;
  std::uint32_t alwaysMissing = 0;
  for (std::size_t i = 0; !materializes_ && i < outputs_.size(); ++i)
    alwaysMissing |= static_cast<std::uint32_t>(!outputs_[i].differentiable) << i;
  for (std::uint32_t missing = 0; missing < variants; ++missing)
    backwards_.push_back((missing & alwaysMissing) == alwaysMissing
                             ? VT_TRY(traceBackward(function, missing))
                             : nullptr);
  return done;
}

Status Application::traceJvp() {
  SubgraphTrial jvp(tx, "jvp", Runs::Unknown);
  jvp.assumeAnyStrides();
  VarList args = {cls_, context_};
  for (Var value : given_) {
    const TensorMeta *meta = isInput(value) ? VT_TRY(as<TensorVariable>(value)->meta(tx)) : nullptr;
    args.push_back(meta ? jvp.parameter(gradientLike(tx, *meta), "tangent") : tx.none());
  }
  const VarList tangents =
      VT_TRY(unpack(tx, VT_TRY(jvp.run(callHelper(tx, "torch_autograd.run_jvp"_helper, {args})))));
  if (tangents.size() != returned_.size())
    return tx.unsupported(BreakReason::Subgraph,
                          "jvp() does not return one tangent for each output");
  llvm::SmallVector<Argument, 2> results;
  for (const Output &output : outputs_) {
    Var tangent = tangents[llvm::find(returned_, output.inner) - returned_.begin()];
    results.push_back(VT_TRY(NodeArguments(tx).convert(tangent)));
  }
  jvp_ = VT_TRY(jvp.close(graph_.tuple(results)));
  return done;
}

// Traced inside the forward subgraph, the rules' free values are what must be saved.
Status Application::traceRules() {
  if (transforms_.any() && (!materializes_ || llvm::any_of(outputs_, std::mem_fn(&Output::dirty))))
    return tx.unsupported(BreakReason::Subgraph, "this use of ctx under a transform");
  Var function = VT_TRY(awaitHelper(tx, "torch_autograd.backward_of"_helper, {{cls_}}));
  StepTrial trial(tx, BackwardStep::Kind::Function);
  if (needsBackward_)
    VT_TRY(traceBackwards(function));
  if (transforms_.forwardMode > 0)
    VT_TRY(traceJvp());
  if (trial.asksAboutGrad() && transforms_.any())
    return tx.unsupported(BreakReason::Subgraph, "a rule asks about grad under a transform");
  step_ = trial.end(needsBackward_);
  return step_ ? describeStep() : done;
}

// As torch_backward.Application. What the real ctx needs travels with the backward's free values.
Status Application::describeStep() {
  const auto *traced = llvm::find_if(backwards_, [](auto *backward) { return backward; });
  if (traced == backwards_.end())
    return done;
  const auto placeOf = [&](const Argument &value) {
    return Argument(Sym(placeAmong((*traced)->freeValues, value)));
  };
  llvm::SmallVector<Argument, 4> arguments, results, saved, kept;
  for (Var value : given_)
    arguments.push_back(graph_.constant(isInput(value) ? Py_True : Py_False));
  for (Var value : returned_) {
    const bool isTensor = hasBuiltinType(tx, value, asType("Tensor"_torch));
    results.push_back(graph_.constant(isTensor ? Py_True : Py_False));
  }
  for (Var value : VT_TRY(unpack(tx, VT_AWAIT(getAttr(tx, context_, "to_save"_py))))) {
    auto *tensor = as<TensorVariable>(value);
    if (!tensor && !isNone(tx, value))
      return tx.unsupported(BreakReason::Subgraph, "saving {} for backward", value->describe());
    saved.push_back(tensor ? placeOf(VT_TRY(tensor->use(tx))) : Argument());
  }
  Var code = VT_TRY(awaitHelper(tx, "torch_autograd.node_of"_helper, {{cls_, context_}}));
  for (const Argument &tensor : VT_TRY(setCode(tx, *step_, code)))
    kept.push_back(placeOf(tensor));
  details_ = graph_.tuple({indexOf(tx, *step_), graph_.tuple(arguments), graph_.tuple(results),
                           graph_.tuple(saved), graph_.tuple(kept)});
  return done;
}

Argument Application::indicesOf(bool Output::*flag, bool value) {
  llvm::SmallVector<Argument, 2> indices;
  for (std::size_t i = 0; i < outputs_.size(); ++i)
    if (outputs_[i].*flag == value)
      indices.emplace_back(Sym(i));
  return graph_.sequence(arg::Sequence::Kind::List, indices);
}

Result<const Node *> Application::append(Subgraph *forward) {
  llvm::SmallVector<Meta, 2> metas;
  for (const Output &output : outputs_) {
    TensorMeta meta = *output.node->meta.tensor;
    meta.requiresGrad = output.differentiable && needsBackward_;
    meta.isLeaf = !meta.requiresGrad;
    metas.push_back(Meta::ofTensor(graph_.keep(std::move(meta))));
  }
  return applyFunction(tx,
                       {forward, backwards_, operands_, indicesOf(&Output::differentiable, false),
                        indicesOf(&Output::dirty, true), materializes_, errors_, step_, details_,
                        transforms_.any(), jvp_},
                       tupleMeta(tx, metas));
}

Result<Var> Application::results(const Node *node) {
  for (std::size_t index = 0; index < outputs_.size(); ++index) {
    const Output &output = outputs_[index];
    const Node *item = graph_.getItem(node, index);
    TensorVariable *input = isInput(output.inner) ? output.inner : nullptr;
    TensorVariable *result = output.dirty ? input : TensorVariable::create(tx, item);
    if (output.dirty)
      input->rebind(tx, item);
    else if (input)
      result->setViewOf(input);
    *llvm::find(returned_, output.inner) = result;
  }
  return returnsTuple_ ? TupleVariable::create(tx, returned_) : returned_[0];
}

Result<Var> Application::trace() {
  SubgraphTrial forward(tx, "forward", Runs::Once);
  VT_TRY(forward.assume(gradSetting(), Py_False));
  VT_TRY(takeInputs(forward));
  VarList args = {cls_, context_};
  llvm::append_range(args, given_);
  Var returned = VT_TRY(forward.run(callHelper(tx, "torch_autograd.run_forward"_helper, {args})));
  returnsTuple_ = hasBuiltinType(tx, returned, &PyTuple_Type);
  if (returnsTuple_ && !as<TupleVariable>(returned))
    return tx.unsupported(BreakReason::Subgraph, "forward() returns a named tuple");
  returned_ = returnsTuple_ ? VT_TRY(unpack(tx, returned)) : VarList{returned};
  VT_TRY(findOutputs());
  VT_TRY(traceRules());

  llvm::SmallVector<Argument, 2> outputs;
  for (const Output &output : outputs_)
    outputs.emplace_back(output.node);
  Subgraph *body = VT_TRY(closeForward(tx, forward, outputs, backwards_, jvp_));
  VT_TRY(releaseInputs());
  return results(VT_TRY(append(body)));
}

bool isInRule(Trace &tx) {
  for (const Subgraph *open = graphOf(tx).openSubgraph(); open; open = open->parent)
    if (open->name != kTransformed && open->name != kCheckpointed)
      return true;
  return false;
}

// Inside another function's rule, the tracer cannot tell which levels still differentiate.
Status checkTransforms(Trace &tx, Var cls) {
  const OpenTransforms &open = torchState(tx).transforms;
  if (!open.any())
    return done;
  if (!isInRule(tx) &&
      VT_TRY(truth(tx, VT_TRY(awaitHelper(tx, "torch_autograd.suits_transforms"_helper,
                                          {{cls, tx.boolean(open.batching > 0)}})))))
    return done;
  return tx.unsupported(BreakReason::Subgraph, "the rules of {} under a transform",
                        cls->describe());
}

Outcome apply(Trace &tx, const Call &call) {
  VarList args(call.positional.begin() + 1, call.positional.end());
  if (!call.keywords.empty())
    args = VT_TRY(unpack(tx, VT_TRY(awaitHelper(tx, "torch_autograd.by_position"_helper, call))));
  TorchModes &modes = modesOf(tx);
  const OpenTransforms &transforms = torchState(tx).transforms;
  VarList needsGrad;
  for (Var value : args) {
    const bool isTensor = hasBuiltinType(tx, value, asType("Tensor"_torch));
    const TensorMeta *meta = isTensor ? VT_TRY(as<TensorVariable>(value)->meta(tx)) : nullptr;
    needsGrad.push_back(tx.boolean(
        meta && (meta->requiresGrad || (transforms.mapsOverGrad &&
                                        (isFloating(meta->dtype) || isComplex(meta->dtype))))));
    if (isTensor && !VT_TRY(keepsItsClassInGraphs(tx, as<TensorVariable>(value))))
      return refuse(tx, BreakReason::TensorKind, call.callee);
  }
  // With no constructor it cannot be rebuilt, as is right for a stand-in.
  Var context = tx.make<UserDefinedObjectVariable>(
      tx.classFor(asType(preludeObject("torch_autograd.Context"_helper))));
  context->instanceDict(tx)->storeName(tx, "needs_input_grad"_py,
                                       TupleVariable::create(tx, needsGrad));
  const bool recorded = modes.now().grad && llvm::is_contained(needsGrad, tx.boolean(true));
  VT_TRY(checkTransforms(tx, call[0]));
  if (recorded || transforms.forwardMode > 0)
    return Application(tx, call[0], args, context, recorded).trace();

  VarList operands = {call[0], context};
  llvm::append_range(operands, args);
  return VT_AWAIT(callHelper(tx, "torch_autograd.run_unrecorded"_helper, {operands}));
}

// BackwardHook._apply_on_tensors(self, fn, args) puts a module's hooks on nodes of autograd.
Outcome hookModule(Trace &tx, const Call &call) {
  for (Var value : modesOf(tx).now().grad ? VT_TRY(unpack(tx, call[2])) : VarList())
    if (hasBuiltinType(tx, value, asType("Tensor"_torch)) &&
        VT_TRY(as<TensorVariable>(value)->meta(tx))->requiresGrad)
      return tx.unsupported(BreakReason::Autograd, "a module's backward hook");
  return as<FunctionVariable>(tx.pinned(call.callee))->inlineCall(tx, call);
}

Outcome firstArgument(Trace &, const Call &call) { return call[0]; }

} // namespace

void addAutogradFunctionModels(ModelTable &table) {
  table.addMethods(asType(torch_private::functionBase()), {{"apply", apply, 1, kAnyNumber, true}});
  table.addFunctions("torch.utils.hooks", {{"BackwardHook._apply_on_tensors", hookModule, 3, 3}});
  // Traced tensors are never functorch's wrappers.
  table.addFunctions("torch._C", {{"_functorch.unwrap_if_dead", firstArgument, 1, 1}});
}

} // namespace vartrack
