// Recognises torch's C operators, and models the operator slots of tensors.
#include "graph/rules/layout.h"
#include "models/modelling.h"
#include "models/torch/arguments.h"
#include "models/torch/generators.h"
#include "models/torch/leaves.h"
#include "models/torch/modes.h"
#include "models/torch/operators.h"
#include "models/torch/overrides.h"
#include "models/torch/standalone.h"
#include "torch_abi/private_names.h"
#include "variables/array.h"
#include "variables/number.h"
#include "variables/tensor.h"
#include "variables/tuple.h"
#include "variables/user_defined_class.h"

#include <llvm/ADT/StringSwitch.h>

namespace vartrack {
namespace {

using enum BreakReason;

bool isTensorMethod(PyObject *callable) {
  return Py_IS_TYPE(callable, &PyMethodDescr_Type) &&
         PyDescr_TYPE(callable) == asType(torch_private::tensorBase());
}

// The name of a method of TensorBase, or of a function in one of the generated namespaces.
llvm::StringRef generatedName(PyObject *callable) {
  if (isTensorMethod(callable))
    return textOf(PyDescr_NAME(callable));
  if (!PyCFunction_Check(callable))
    return {};
  const char *name = reinterpret_cast<PyCFunctionObject *>(callable)->m_ml->ml_name;
  for (PyObject *space : {torch_private::variableFunctions(), torch_private::nnFunctions(),
                          torch_private::linalgFunctions(), torch_private::fftFunctions(),
                          torch_private::specialFunctions()}) {
    const PyRef member = PyRef::steal(space ? PyObject_GetAttrString(space, name) : nullptr);
    dismiss({PyExc_AttributeError});
    if (member.get() == callable)
      return name;
  }
  return {};
}

bool hasSchema(llvm::StringRef name) {
  const PyRef qualified = stringOf("aten::" + name.str());
  const PyRef schemas = callObject(torch_private::jitGetSchemasForOperator(), {qualified.get()});
  const bool found = schemas && PyObject_Length(schemas.get()) > 0;
  dismissRefusal();
  return found;
}

// Operators that are written by hand, and so have no schema under their names.
constexpr llvm::StringLiteral kHandWritten[] = {
    "as_tensor", "asarray", "bfloat16",   "bool",   "byte",   "cdouble", "cfloat",
    "char",      "cpu",     "cuda",       "double", "float",  "half",    "int",
    "long",      "new",     "new_tensor", "short",  "tensor", "type",    "xpu"};

// These have schemas, but act on more than the values of tensors.
constexpr llvm::StringLiteral kImpure[] = {"_print",
                                           "detach_",
                                           "from_file",
                                           "is_pinned",
                                           "is_set_to",
                                           "pin_memory",
                                           "_pin_memory",
                                           "record_stream",
                                           "resize_",
                                           "resize_as_",
                                           "set_",
                                           "_resize_output_",
                                           "_debug_has_internal_overlap"};

bool classifyOperator(PyObject *callable, ModelRow &row) {
  const llvm::StringRef name = generatedName(callable);
  if (name.empty() || llvm::is_contained(kImpure, name) ||
      std::string_view(name).starts_with("_cufft") ||
      !(llvm::is_contained(kHandWritten, name) || hasSchema(name)))
    return false;
  row = {name.data(), torchOperator, 0, kAnyNumber, true};
  return true;
}

// A node holds a range as a list, which torch takes in more places: a range is only data or an
// index.
bool misusesRange(PyObject *callable, CallArgs args) {
  const auto isRange = [](Var value) {
    return value->realized()->kind() == VariableTracker::Kind::Range;
  };
  if (llvm::none_of(args.positional, isRange) &&
      llvm::none_of(args.keywords, [&](const Keyword &keyword) { return isRange(keyword.value); }))
    return false;
  const std::string name = show(callable);
  return !llvm::is_contained<std::initializer_list<llvm::StringRef>>(
      {"tensor", "as_tensor", "asarray", "new_tensor", "new", "getitem", "setitem"},
      llvm::StringRef(name).drop_front(name.rfind('.') + 1));
}

// A standalone graph takes an operator even if nothing is known of its result.
Outcome recordUserOperator(Trace &tx, const Operator &op, CallArgs args) {
  if (misusesRange(op.callable, args))
    return refuse(tx, UnmodelledArguments, op.callable);
  const Result<Var> result = recordOperator(tx, op, args);
  Standalone *standalone = result.failed() ? standaloneOf(tx) : nullptr;
  return standalone ? standalone->goOnAfter(result.failure(), op.callable, args) : result;
}

// Which kernel runs, and so the strides of the result, depends on switches that all threads share.
// Where the program has changed them, a stand-in works that out, and they stay as they are.
Outcome attention(Trace &tx, const Call &call) {
  const Setting switches[] = {
      {torch_private::getFlashSdpEnabled(), torch_private::setSdpUseFlash()},
      {torch_private::getMathSdpEnabled(), torch_private::setSdpUseMath()},
      {torch_private::getMemEfficientSdpEnabled(), torch_private::setSdpUseMemEfficient()},
      {torch_private::getCudnnSdpEnabled(), torch_private::setSdpUseCudnn()},
  };
  llvm::SmallVector<PyObject *, 4> wanted;
  bool differ = false;
  for (const Setting &each : switches)
    differ |=
        wanted.emplace_back(VT_TRY(modesOf(tx).get(each))) != callObject(each.getter, {}).get();
  if (!differ)
    return recordOperator(tx, {call.callee}, call);
  const PyRef make = importFrom(torch_side::kAttention, "stand_in");
  PyObject *standIn = make ? tx.arena.keep(callObject(make.get(), wanted)) : nullptr;
  return standIn ? recordOperator(tx, {.callable = standIn, .target = call.callee}, call)
                 : tx.fatal();
}

Outcome makeLeaf(Trace &tx, const Call &call) {
  const auto keywords = keywordsWithout(call, "requires_grad");
  auto *tensor =
      as<TensorVariable>(VT_AWAIT(callModel(tx, call.callee, {call.positional, keywords})));
  if (!tensor || tensor->source())
    return refuse(tx, UnmodelledArguments, call.callee);
  VT_TRY(setRequiresGrad(tx, tensor, true));
  return Var(tensor);
}

// A rate that varies stays a number of the graph, unless it drops nothing or all.
Outcome dropout(Trace &tx, const Call &call) {
  auto *rate = call.size() == 3 && call.keywords.empty() ? as<NumberVariable>(call[1]) : nullptr;
  const bool isBetween = rate && rate->pythonType() == &PyFloat_Type &&
                         VT_TRY(decide(rate->sym().gt(0))) && VT_TRY(decide(rate->sym().lt(1)));
  return recordUserOperator(tx, {.callable = call.callee, .hasAnyRate = isBetween}, call);
}

// --- Operators of whose results FakeTensor has a wrong idea.

// The CPU's kernel keeps the channels last.
Outcome maxUnpool2d(Trace &tx, const Call &call) {
  auto *input = as<TensorVariable>(call.find(0, "input"));
  const TensorMeta *meta = input ? VT_TRY(input->meta(tx)) : nullptr;
  if (!meta || meta->device.type != DeviceType::Cpu ||
      rules::suggestedFormat(*meta) != rules::MemoryFormat::ChannelsLast)
    return torchOperator(tx, call);
  const Var result[] = {VT_AWAIT(torchOperator(tx, call))};
  const Keyword format[] = {{"memory_format"_py, tx.pinned("channels_last"_torch)}};
  return callModel(tx, "Tensor.contiguous"_torch, {result, format});
}

// The loss of one sample has no dimensions, reduced or not.
Outcome multilabelMarginLoss(Trace &tx, const Call &call) {
  constexpr std::int64_t kUnreduced = 0, kSum = 2;
  auto *input = as<TensorVariable>(call.find(0, "input"));
  Var reduction = call.find(2, "reduction");
  if (!input || !reduction || VT_TRY(input->meta(tx))->dim() > 1)
    return torchOperator(tx, call);
  if (call.size() != 3 || !call.keywords.empty() || !constantInt(reduction))
    return refuse(tx, UnmodelledArguments, call.callee);
  const Var args[] = {input, call[1],
                      constantInt(reduction) == kUnreduced ? tx.integer(kSum) : reduction};
  return recordUserOperator(tx, {call.callee}, {args});
}

// The kernel works along the first dimension, and then moves that. The row's data is the place of
// `dim` among the parameters.
Outcome uniqueAlong(Trace &tx, const Call &call) {
  const auto place = rowData<std::size_t>(call);
  Var dim = call.find(place, "dim");
  if (!dim || isNone(tx, dim) || constantInt(dim) == 0)
    return torchOperator(tx, call);
  if (call.size() == 0 || (call.size() > place && call.size() != 2))
    return refuse(tx, UnmodelledArguments, call.callee);
  VarList args = {tx.pinned(call.callee), dim};
  llvm::append_range(args, call.positional.take_front(place));
  return awaitHelper(tx, "torch_data.unique_along"_helper, {args, keywordsWithout(call, "dim")});
}

// CUDA's autocast resamples in float32, but FakeTensor takes the operator apart before it can.
Outcome upsample(Trace &tx, const Call &call) {
  auto *input = call.size() > 0 ? as<TensorVariable>(call[0]) : nullptr;
  if (!input)
    return refuse(tx, UnmodelledArguments, call.callee);
  const TensorMeta &meta = *VT_TRY(input->meta(tx));
  VT_TRY(modesOf(tx).checkCapturable());
  VarList args(call.positional.begin(), call.positional.end());
  if (meta.device.type == DeviceType::Cuda &&
      (meta.dtype == DType::Float16 || meta.dtype == DType::BFloat16) &&
      modesOf(tx).now().autocastOn(DeviceType::Cuda).enabled)
    args[0] = VT_TRY(recordOperator(tx, {"Tensor.float"_torch, Operator::Form::Method, "float"_py},
                                    {{args[0]}}));
  return recordUserOperator(tx, {call.callee}, {args, call.keywords});
}

// --- Operator slots.

struct Slot {
  const char *name;
  const char *function; // In the operator module.
  // What __torch_function__ is told was called, where that is not the slot itself.
  const char *reportedAs = nullptr;
  bool reflected = false;
};

constexpr Slot kBinarySlots[] = {
    {"__add__", "add", "add"},
    {"__radd__", "add", "add", true},
    {"__iadd__", "iadd", "add_"},
    {"__sub__", "sub", "sub"},
    {"__rsub__", "sub", nullptr, true},
    {"__isub__", "isub", "sub_"},
    {"__mul__", "mul", "mul"},
    {"__rmul__", "mul", "mul", true},
    {"__imul__", "imul", "mul_"},
    {"__truediv__", "truediv", "div"},
    {"__rtruediv__", "truediv", nullptr, true},
    {"__itruediv__", "itruediv", "div_"},
    {"__floordiv__", "floordiv"},
    {"__rfloordiv__", "floordiv", nullptr, true},
    {"__ifloordiv__", "ifloordiv", "floor_divide_"},
    {"__mod__", "mod", "remainder"},
    {"__rmod__", "mod", nullptr, true},
    {"__imod__", "imod", "remainder_"},
    {"__pow__", "pow"},
    {"__rpow__", "pow", nullptr, true},
    {"__ipow__", "ipow"},
    {"__matmul__", "matmul", "matmul"},
    {"__rmatmul__", "matmul", nullptr, true},
    {"__and__", "and_"},
    {"__rand__", "and_", "bitwise_and", true},
    {"__iand__", "iand"},
    {"__or__", "or_"},
    {"__ror__", "or_", "bitwise_or", true},
    {"__ior__", "ior"},
    {"__xor__", "xor"},
    {"__rxor__", "xor", "bitwise_xor", true},
    {"__ixor__", "ixor"},
    {"__lshift__", "lshift"},
    {"__rlshift__", "lshift", nullptr, true},
    {"__ilshift__", "ilshift"},
    {"__rshift__", "rshift"},
    {"__rrshift__", "rshift", nullptr, true},
    {"__irshift__", "irshift"},
    {"__eq__", "eq"},
    {"__ne__", "ne", "ne"},
    {"__lt__", "lt", "lt"},
    {"__le__", "le", "le"},
    {"__gt__", "gt", "gt"},
    {"__ge__", "ge", "ge"},
};

struct BoundSlot {
  PyObject *function, *reportedAs;
  bool reflected, takesNumbers;
};

bool isOperand(Trace &tx, Var value, bool takesNumbers) {
  PyTypeObject *type = typeOf(tx, value)->type();
  const auto derives = [&](PyTypeObject *base) { return PyType_IsSubtype(type, base); };
  return derives(asType(torch_private::tensorBase())) || isNumpyType(type) ||
         (takesNumbers &&
          (derives(&PyLong_Type) || derives(&PyFloat_Type) || derives(&PyComplex_Type) ||
           derives(asType("SymInt"_torch)) || derives(asType("SymFloat"_torch))));
}

// A node of the operator module's function would reach a subclass's method, which has been traced.
bool redefinesOperator(Trace &tx, Var operand, PyObject *function) {
  auto *tensor = as<TensorVariable>(operand);
  if (!tensor || isPlainTensorType(tensor->pythonType()))
    return false;
  const llvm::StringRef name = reinterpret_cast<PyCFunctionObject *>(function)->m_ml->ml_name;
  const llvm::StringRef mirrored = llvm::StringSwitch<llvm::StringRef>(name)
                                       .Case("lt", "gt")
                                       .Case("gt", "lt")
                                       .Case("le", "ge")
                                       .Case("ge", "le")
                                       .Default(name);
  return llvm::any_of(kBinarySlots, [&](const Slot &slot) {
    return (name == slot.function || mirrored == slot.function) &&
           tensor->redefines(tx, intern(slot.name));
  });
}

Outcome binarySlot(Trace &tx, const Call &call) {
  const auto &slot = *static_cast<const BoundSlot *>(call.data);
  if (!as<TensorVariable>(call[0]))
    return refuse(tx, UnmodelledArguments, call.callee);
  if (!isOperand(tx, call[1], slot.takesNumbers) && !overridesTorchFunction(tx, call[1]))
    return tx.notImplemented();
  if (const std::optional<Outcome> overridden = callOverride(tx, slot.reportedAs, call))
    return continueWith(tx, *overridden, "torch_protocols.decline_on_type_error"_helper);
  if (redefinesOperator(tx, call[0], slot.function) ||
      redefinesOperator(tx, call[1], slot.function))
    return refuse(tx, TensorKind, call.callee);
  const Var operands[] = {call[slot.reflected], call[!slot.reflected]};
  return recordUserOperator(tx, {slot.function}, {operands});
}

bool holdsArray(Trace &tx, Var index) {
  const auto isArray = [](Var value) { return as<ArrayVariable>(value) != nullptr; };
  auto *tuple = as<TupleVariable>(index);
  return tuple ? llvm::any_of(tuple->items(tx), isArray) : isArray(index);
}

// The row's data is the function of the operator module.
Outcome plainSlot(Trace &tx, const Call &call) {
  if (auto *tensor = as<TensorVariable>(call[0]);
      tensor && tensor->redefines(tx, PyDescr_NAME(call.callee)))
    return refuse(tx, TensorKind, call.callee);
  VarList args(call.positional.begin(), call.positional.end());
  if (args.size() > 1 && holdsArray(tx, args[1]))
    args[1] = VT_TRY(awaitHelper(tx, "torch_numpy.as_index"_helper, {{args[1]}}));
  return recordUserOperator(tx, {static_cast<PyObject *>(const_cast<void *>(call.data))}, {args});
}

// Of NumPy's scalars, torch assigns only the integers and those that are Python's numbers too.
Outcome assignItem(Trace &tx, const Call &call) {
  PyTypeObject *type = call[2]->realized()->pythonType();
  if (isNumpyType(type) && !isNumpyType(type, "integer") &&
      !PyType_IsSubtype(type, &PyFloat_Type) && !PyType_IsSubtype(type, &PyComplex_Type))
    return refuse(tx, UnmodelledArguments, call.callee);
  return plainSlot(tx, call);
}

PyObject *operatorFunction(const char *name) { return importFrom("operator", name).release(); }

void addSlots(ModelTable &table) {
  static BoundSlot bound[std::size(kBinarySlots)];
  for (const auto &[slot, binding] : llvm::zip(kBinarySlots, bound)) {
    PyObject *method = torchObject(std::string("Tensor.") + slot.name);
    PyObject *reportedAs =
        slot.reportedAs ? torchObject(std::string("Tensor.") + slot.reportedAs) : method;
    binding = {operatorFunction(slot.function), reportedAs, slot.reflected,
               llvm::StringRef(slot.function) != "matmul"};
    if (method)
      table.add(method, {slot.name, binarySlot, 2, 2, false, &binding});
  }
  table.addMethods(
      asType(torch_private::tensorBase()),
      {{"__getitem__", overridable<plainSlot>, 2, 2, false, operatorFunction("getitem")},
       {"__setitem__", overridable<assignItem>, 3, 3, false, operatorFunction("setitem")},
       {"__invert__", overridable<plainSlot>, 1, 1, false, operatorFunction("invert")}});
}

} // namespace

Outcome torchOperator(Trace &tx, const Call &call) {
  if (const std::optional<Outcome> overridden = callOverride(tx, call.callee, call))
    return *overridden;
  const bool copies = call.callee == "tensor"_torch;
  if ((copies || call.callee == "as_tensor"_torch) && call.size() == 1 &&
      as<ArrayVariable>(call[0]))
    return awaitHelper(
        tx, copies ? "torch_numpy.copy_to_tensor"_helper : "torch_numpy.share_with_tensor"_helper,
        call);
  // A node cannot tell a Size, which new() takes for a shape, from a tuple, which it takes for
  // data.
  if (call.callee == "Tensor.new"_torch && call.size() == 2 &&
      hasBuiltinType(tx, call[1], asType("Size"_torch)))
    return call.keywords.empty() ? callModel(tx, "Tensor.new_empty"_torch, call)
                                 : refuse(tx, UnmodelledArguments, call.callee);
  if (Var generator = keyword(call, "generator"); generator && !isNone(tx, generator))
    return drawFrom(tx, generator, call);
  // asarray() may give its argument, and keep its history.
  if (Var flag = keyword(call, "requires_grad"); flag && constantValue(flag) == Py_True &&
                                                 call.callee != "asarray"_torch &&
                                                 !keyword(call, "out"))
    return makeLeaf(tx, call);
  Operator op{call.callee};
  if (isTensorMethod(call.callee)) {
    op.form = Operator::Form::Method;
    op.target = PyDescr_NAME(call.callee);
    // Where the receiver's class has another method of this name, the node must not reach that.
    if (as<TensorVariable>(call[0])->redefines(tx, op.target)) {
      op.form = Operator::Form::Function;
      op.target = nullptr;
    }
  }
  op.detaches = call.callee == "Tensor.detach"_torch || call.callee == "detach"_torch;
  return recordUserOperator(tx, op, call);
}

void addTensorOperatorModels(ModelTable &table) {
  addSlots(table);
  table.addFunctions(
      "torch._C._nn",
      {{"scaled_dot_product_attention", overridable<attention>, 0, kAnyNumber, true},
       {"max_unpool2d", overridable<maxUnpool2d>, 0, kAnyNumber, true},
       {"multilabel_margin_loss", overridable<multilabelMarginLoss>, 0, kAnyNumber, true}});
  for (const char *name :
       {"upsample_nearest1d", "upsample_nearest2d", "upsample_nearest3d",
        "_upsample_nearest_exact1d", "_upsample_nearest_exact2d", "_upsample_nearest_exact3d",
        "upsample_linear1d", "upsample_bilinear2d", "upsample_bicubic2d", "upsample_trilinear3d"})
    table.addFunctions("torch._C._nn", {{name, overridable<upsample>, 0, kAnyNumber, true}});
  for (const char *name : {"dropout", "dropout_", "feature_dropout", "feature_dropout_"})
    table.addFunctions("torch", {{name, overridable<dropout>, 0, kAnyNumber, true}});
  table.addFunctions("torch",
                     {{"_C._VariableFunctions.unique_consecutive", overridable<uniqueAlong>, 0,
                       kAnyNumber, true, &kRowData<std::size_t{3}>},
                      {"_C._VariableFunctions.unique_dim", overridable<uniqueAlong>, 0, kAnyNumber,
                       true, &kRowData<std::size_t{1}>}});
  table.addFallback(classifyOperator);
}

} // namespace vartrack
