#include "models/torch/complaints.h"

#include "graph/rules/table.h"
#include "models/modelling.h"
#include "models/stdlib/warnings.h"
#include "models/torch/modes.h"
#include "models/torch/standalone.h"
#include "models/torch/state.h"
#include "torch_abi/names.h"
#include "variables/core/plain_data.h"
#include "variables/lazy.h"
#include "variables/number.h"
#include "variables/sequence.h"
#include "variables/slice.h"
#include "variables/tensor.h"

namespace vartrack {
namespace {

// --- Refusals.

// Describes a call's arguments to torch_refusals.py, with the numbers that vary left open.
class Sketcher {
public:
  explicit Sketcher(Trace &tx) : tx(tx) {}

  // A tuple of the positional arguments and the values of the keywords.
  Result<PyRef> ofCall(CallArgs args) {
    VarList all(args.positional.begin(), args.positional.end());
    for (const Keyword &keyword : args.keywords)
      all.push_back(keyword.value);
    return ofAll(all);
  }

  VarList numbers;
  bool hasDiscreteTensor = false;

private:
  Result<PyRef> of(Var value) {
    value = value->realized();
    if (auto *tensor = as<TensorVariable>(value))
      return ofTensor(tensor);
    if (auto *number = as<NumberVariable>(value); number && number->hint()) {
      numbers.push_back(number);
      return make("torch_refusals.Varying"_helper,
                  {tx.integer(static_cast<std::int64_t>(numbers.size() - 1))->real()});
    }
    PyObject *type = asObject(value->pythonType());
    if (auto *slice = as<SliceVariable>(value))
      return make("torch_refusals.Items"_helper, {type, VT_TRY(ofAll(slice->parts())).get()});
    if (auto *items = as<SequenceVariable>(type == "Size"_torch ? value->payload(tx) : value))
      return make("torch_refusals.Items"_helper, {type, VT_TRY(ofAll(items->items(tx))).get()});
    return reify(tx, value);
  }

  Result<PyRef> ofAll(llvm::ArrayRef<Var> values) {
    llvm::SmallVector<PyRef, 6> items;
    for (Var value : values)
      items.push_back(VT_TRY(of(value)));
    return checked(tupleOfRefs(items));
  }

  Result<PyRef> ofTensor(TensorVariable *tensor) {
    const TensorMeta &meta = *VT_TRY(tensor->meta(tx));
    PyObject *type = asObject(tensor->pythonType());
    if (meta.device.type != DeviceType::Cpu || meta.isConj || meta.isNeg ||
        (type != "Tensor"_torch && type != "nn.Parameter"_torch))
      return tx.unsupported(BreakReason::TensorKind, "a tensor that has no blank twin");
    hasDiscreteTensor |= !isFloating(meta.dtype) && !isComplex(meta.dtype);
    VarList extents;
    for (const Sym extent : llvm::concat<const Sym>(meta.sizes, meta.strides))
      extents.push_back(numberFrom(tx, extent));
    return make("torch_refusals.Blank"_helper,
                {type, dtypeObject(meta.dtype), tx.boolean(meta.requiresGrad)->real(),
                 tx.boolean(meta.isInference)->real(), VT_TRY(ofAll(extents)).get()});
  }

  Result<PyRef> make(const Helper *helper, llvm::ArrayRef<PyObject *> args) {
    PyObject *type = preludeObject(helper);
    return checked(type ? callObject(type, args) : PyRef());
  }
  Result<PyRef> checked(PyRef made) { return made ? Result<PyRef>(std::move(made)) : tx.fatal(); }

  Trace &tx;
};

bool isWorthTrying(Trace &tx, PyObject *callable, Failure failure) {
  if (failure.isFatal() || (failure.isBreak() && failure.reason() != BreakReason::OperationFails &&
                            failure.reason() != BreakReason::TensorOperation))
    return false;
  const auto casts = [](const Modes &modes) {
    return llvm::any_of(modes.autocast, [](Autocast each) { return each.enabled; });
  };
  const bool isTorchs = PyCFunction_Check(callable) || Py_IS_TYPE(callable, &PyMethodDescr_Type);
  return isTorchs && !standaloneOf(tx) && tx.runner->mayCatch() && !casts(modesOf(tx).now()) &&
         !casts(modesOf(tx).atStart());
}

// --- Warnings.

// Those among the operators with native rules that warn of some arguments.
constexpr llvm::StringLiteral kWarning[] = {"new_tensor", "range", "std",     "std_mean",
                                            "tensor",     "var",   "var_mean"};

// A mask of bytes is deprecated, and a cast drops an imaginary part.
bool drawsWarnings(const Argument &argument) {
  if (const arg::Sequence *sequence = argument.sequence())
    return llvm::any_of(sequence->items(), drawsWarnings);
  const TensorMeta *tensor = argument.tensor();
  return tensor && (tensor->dtype == DType::UInt8 || isComplex(tensor->dtype));
}

bool mayWarn(Trace &tx, const OperatorCall &call) {
  PyObject *errorType = nullptr;
  if (!rules::inferNatively(graphOf(tx), call, errorType))
    return true;
  const std::string name = show(call.callable);
  return llvm::is_contained(kWarning, llvm::StringRef(name).drop_front(name.rfind('.') + 1)) ||
         llvm::any_of(call.args, drawsWarnings) ||
         llvm::any_of(call.keywords, [](const KeywordArgument &keyword) {
           return textOf(keyword.name) == "out" || drawsWarnings(keyword.value);
         });
}

} // namespace

Failure imitateRefusal(Trace &tx, PyObject *callable, CallArgs args, Failure failure) {
  if (!isWorthTrying(tx, callable, failure))
    return failure;
  const bool isByRule = torchState(tx).inference.errorType() != nullptr;
  Sketcher sketcher(tx);
  Result<PyRef> sketch = sketcher.ofCall(args);
  if (sketch.failed())
    return sketch.failure().isFatal() ? sketch.failure() : failure;
  // FakeTensor also fails for want of data, and made-up indices, lengths or masks may be refused
  // where the real ones are not.
  if (!isByRule && sketcher.hasDiscreteTensor)
    return failure;
  llvm::SmallVector<PyObject *, 6> names, hints;
  for (const Keyword &keyword : args.keywords)
    names.push_back(keyword.name);
  for (Var number : sketcher.numbers)
    hints.push_back(as<NumberVariable>(number)->hint());
  const Modes modes = modesOf(tx).now();
  PyObject *find = preludeObject("torch_refusals.find"_helper);
  const PyRef refusal =
      find
          ? callObject(find, {callable, (*sketch).get(), tupleOf(names).get(), tupleOf(hints).get(),
                              tx.boolean(modes.grad)->real(), tx.boolean(modes.inference)->real()})
          : PyRef();
  if (!refusal)
    return tx.fatal();
  if (const Status within = tx.limit.check(kCostOfPython); within.failed())
    return within.failure();
  if (refusal.get() == Py_None)
    return failure;
  // The message names sizes, which are guarded only if the program reads it.
  PyRef text = attributeOf(refusal.get(), "message"_py);
  Var message = hints.empty()
                    ? tx.pinned(std::move(text))
                    : LazyVariable::derived(tx, std::move(text), refusal.get(), sketcher.numbers);
  return tx.raiseWith(attributeOf(refusal.get(), "kind"_py).get(), {message});
}

Status checkWarningFilters(Trace &tx, const OperatorCall &call) {
  if (!changedWarningFilters(tx) || tx.options.fullgraph || !mayWarn(tx, call))
    return done;
  return tx.unsupported(BreakReason::SideEffectCall,
                        "{} may warn, under filters that the code has set", show(call.callable));
}

} // namespace vartrack
