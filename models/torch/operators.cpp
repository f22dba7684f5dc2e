#include "models/torch/operators.h"

#include "graph/hazards.h"
#include "models/torch/arguments.h"
#include "models/torch/complaints.h"
#include "models/torch/data_sizes.h"
#include "models/torch/devices.h"
#include "models/torch/modes.h"
#include "models/torch/standalone.h"
#include "models/torch/state.h"
#include "variables/core/protocols.h"
#include "variables/tensor.h"
#include "variables/tensor_inputs.h"

namespace vartrack {
namespace {

// Exporting and compiling a node costs far more than tracing it.
constexpr std::size_t kMostNodes = 100'000;

// A backend would not keep a new leaf, or report a number that the graph's run could change.
Status checkResult(Trace &tx, const Operator &op, const NodeArguments &args,
                   const Inferred &inferred) {
  const TensorMeta *tensor = inferred.meta.tensor;
  for (const KeywordArgument &keyword : args.keywords())
    if (tensor && tensor->requiresGrad && textOf(keyword.name) == "requires_grad")
      return tx.unsupported(BreakReason::Autograd, "making a leaf that requires grad");

  if (args.hasNumpyScalar() && (op.callable == "tensor"_torch || op.callable == "as_tensor"_torch ||
                                op.callable == "asarray"_torch))
    return tx.unsupported(BreakReason::UnmodelledArguments, "a tensor made of NumPy's scalars");
  PyObject *constant = inferred.meta.kind == Meta::Kind::Constant ? inferred.meta.object : Py_None;
  const bool isMetadata = constant == Py_None || dtypeFrom(constant);
  if (!op.opaque && !op.givesAnyValue && !isMetadata)
    return tx.unsupported(BreakReason::TensorData, "{} gives a Python value", show(op.callable));
  return done;
}

const Node *append(Trace &tx, const Operator &op, const NodeArguments &args,
                   const Inferred &inferred) {
  static PyObject *const getAttr = importFrom("builtins", "getattr").release();
  Graph &graph = graphOf(tx);
  Operation operation{op.target ? op.target : op.callable,
                      args.positional(),
                      args.keywords(),
                      inferred.meta,
                      inferred.purity,
                      inferred.writes};
  if (op.form == Operator::Form::Method)
    return graph.callMethod(operation);
  if (op.form == Operator::Form::Function)
    return graph.callFunction(operation);
  const Argument ownerAndName[] = {args.positional()[0], arg::Constant{op.target}};
  operation.target = getAttr;
  operation.args = ownerAndName;
  return graph.callFunction(operation);
}

void noteRandomness(llvm::SmallVectorImpl<Device> &devices, const Meta &result) {
  for (const Meta &item : result.items)
    noteRandomness(devices, item);
  if (result.tensor && !llvm::is_contained(devices, result.tensor->device))
    devices.push_back(result.tensor->device);
}

void applyMutations(Trace &tx, const Node *node, const NodeArguments &args,
                    const Inferred &inferred) {
  for (const Mutation &mutation : inferred.mutations) {
    if (*mutation.after == *mutation.argument->meta.tensor)
      continue;
    TensorVariable *tensor = args.tensorOf(mutation.argument);
    if (node->meta.tensor && *node->meta.tensor == *mutation.after &&
        inferred.argumentFor(node->meta.tensor) == mutation.argument)
      tensor->rebind(tx, node);
    else
      tensor->changeMeta(tx, mutation.after);
  }
}

// A call's arguments, in which a CUDA device has its index, as the shape rules need it.
class PlacedArguments {
public:
  PlacedArguments(Trace &tx, const Operator &op, CallArgs given) : args_(given) {
    // A standalone graph has no guard on the current device.
    if (standaloneOf(tx) || !(PyCFunction_Check(op.callable) || op.form == Operator::Form::Method))
      return;
    if (op.callable == "Tensor.to"_torch && given.size() > 1) {
      positional_.assign(given.positional.begin(), given.positional.end());
      positional_[1] = withDeviceIndex(tx, given[1]);
      args_.positional = positional_;
    }
    for (const Keyword &keyword : given.keywords)
      keywords_.push_back({keyword.name, textOf(keyword.name) == "device"
                                             ? withDeviceIndex(tx, keyword.value)
                                             : keyword.value});
    args_.keywords = keywords_;
  }

  CallArgs get() const { return args_; }

private:
  CallArgs args_;
  VarList positional_;
  llvm::SmallVector<Keyword, 4> keywords_;
};

// Whether it is torch's default tensor type that says where the call's result lies.
bool takesDefaultDevice(const Operator &op, const NodeArguments &args, const Inferred &inferred) {
  return inferred.meta.tensor && PyCFunction_Check(op.callable) && !args.hasTensor() &&
         llvm::none_of(args.keywords(), [](const KeywordArgument &keyword) {
           return textOf(keyword.name) == "device" && keyword.value.constant() != Py_None;
         });
}

Result<Var> recordOnDevice(Trace &tx, const Operator &op, CallArgs given, Var device) {
  auto keywords = keywordsWithout(given, "device");
  keywords.insert(keywords.begin(), {"device"_py, device});
  return recordOperator(tx, op, {given.positional, keywords});
}

} // namespace

Result<Inferred> inferCall(Trace &tx, PyObject *callable, llvm::ArrayRef<Argument> args,
                           llvm::ArrayRef<KeywordArgument> keywords) {
  Inference &inference = torchState(tx).inference;
  Result<Inferred> inferred = inference.infer({callable, args, keywords, modesOf(tx).now()});
  if (!inferred.failed())
    return inferred;
  // This is eager's class without its message, which will do only where no break is allowed.
  const Failure failure = inferred.failure();
  if (failure.isBreak() && failure.reason() == BreakReason::OperationFails &&
      tx.options.fullgraph && inference.errorType() && tx.runner->mayCatch())
    return tx.raise(inference.errorType(), "{}", failure.detail());
  return failure;
}

Status admitOperator(Trace &tx, const Inferred &inferred, const OperatorCall *call) {
  TensorInputs &inputs = inputsOf(tx);
  for (const Mutation &mutation : inferred.mutations) {
    const TensorMeta &before = *mutation.argument->meta.tensor, &after = *mutation.after;
    if (inputs.assignedGrad && after.sizes != before.sizes)
      return tx.unsupported(BreakReason::Autograd, "a shape changes after an assignment to .grad");
    // The real leaf would not get such a change.
    if ((before != after || (call && call->modes.grad && after.requiresGrad)) &&
        torchState(tx).leafStorages.lookup(before.storage))
      return tx.unsupported(BreakReason::Autograd,
                            "changing the shape or history of a leaf that the code has set");
    if (after.requiresGrad && !before.requiresGrad)
      VT_TRY(inputs.gainGrad(before.storage));
    if (call && call->modes.grad && before.requiresGrad)
      VT_TRY(inputs.checkNoLeafIn(before.storage));
  }
  VT_TRY(inputs.admitWrites(inferred.writes));
  VT_TRY(torchState(tx).errors.admit(inferred, call));
  if (inferred.isRandom || inferred.purity == Purity::Random)
    noteRandomness(torchState(tx).randomDevices, inferred.meta);
  return done;
}

Result<Var> recordOperator(Trace &tx, const Operator &op, CallArgs given) {
  TorchModes &modes = modesOf(tx);
  VT_TRY(modes.checkCapturable());
  NodeArguments args(tx);
  VT_TRY(args.add(PlacedArguments(tx, op, given).get()));
  llvm::SmallVector<KeywordArgument, 2> keywords(args.keywords().begin(), args.keywords().end());
  if (op.readsKeyword)
    keywords[0].value = Sym(1);
  llvm::SmallVector<Argument, 6> positional(args.positional().begin(), args.positional().end());
  static PyObject *const half = PyFloat_FromDouble(0.5);
  if (op.hasAnyRate)
    positional[1] = arg::Constant{half};
  Result<Inferred> answer = inferCall(tx, op.callable, positional, keywords);
  if (answer.failed())
    return op.opaque || op.givesAnyValue ? answer.failure()
                                         : imitateRefusal(tx, op.callable, given, answer.failure());
  Inferred inferred = answer.take();
  if (Var device = takesDefaultDevice(op, args, inferred) ? defaultTensorDevice(tx) : nullptr)
    return recordOnDevice(tx, op, given, device);
  VT_TRY(checkResult(tx, op, args, inferred));
  if (op.opaque)
    inferred.purity = Purity::Opaque;
  VT_TRY(checkConditions(tx, {op.callable, positional, keywords, modes.now()}, inferred));
  if (op.givesAnyValue && inferred.purity == Purity::Pure && !inferred.readsData)
    if (Var known = withoutNode(tx, inferred.meta))
      return known;
  if ((torchState(tx).operations += 1 + inferred.meta.items.size()) > kMostNodes)
    return tx.unsupported(BreakReason::TraceLimit, "more than {} tensor operations in one region",
                          kMostNodes);
  if (modes.now().grad)
    for (const Mutation &mutation : inferred.mutations)
      VT_TRY(args.tensorOf(mutation.argument)->checkWrite(tx));
  if (standaloneOf(tx))
    inferred.meta = onCpu(graphOf(tx), inferred.meta);

  if (torchState(tx).anyStrides && inferred.purity == Purity::Pure)
    inferred.identities = {};
  // x.contiguous() and its like need no node where they give x itself.
  if (const Node *same = inferred.meta.tensor && inferred.purity == Purity::Pure
                             ? inferred.argumentFor(inferred.meta.tensor)
                             : nullptr) {
    // Under another current device, x.cuda() would move x.
    if (same->meta.tensor->device.index >= 0)
      currentDeviceIndex(tx);
    return Var(args.tensorOf(same));
  }

  const OperatorCall call{op.callable, args.positional(), args.keywords(), modes.now()};
  if (!op.opaque && VT_TRY(overlapsItsOperand(call, inferred)))
    return tx.unsupported(BreakReason::OperationFails,
                          "an operand overlaps the tensor that is written");
  VT_TRY(checkWarningFilters(tx, call));
  VT_TRY(admitOperator(tx, inferred, &call));
  modes.updateGraph();
  const Node *node = append(tx, op, args, inferred);
  applyMutations(tx, node, args, inferred);
  return trackResult(tx, node, [&](const Node *result) -> Var {
    if (const Node *same = inferred.argumentFor(result->meta.tensor))
      return args.tensorOf(same);
    TensorVariable *tensor = TensorVariable::create(tx, result);
    TensorVariable *base = args.tensorWith(result->meta.tensor->storage);
    // A wrapper that holds a tensor is no view of it.
    if (base && !op.detaches && !op.givesAnyValue)
      tensor->setViewOf(base);
    return tensor;
  });
}

} // namespace vartrack
