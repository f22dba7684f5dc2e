#include "models/torch/overrides.h"

#include "models/modelling.h"
#include "models/torch/modes.h"
#include "torch_abi/private_names.h"
#include "variables/dict.h"
#include "variables/list.h"
#include "variables/number.h"
#include "variables/tensor.h"
#include "variables/tuple.h"
#include "variables/user_defined_class.h"

namespace vartrack {
namespace {

// Arguments are searched through lists and tuples, as for torch.cat.
constexpr int kDeepestArgument = 2;

void collectOverriders(Trace &tx, Var value, VarList &out, int depth = 0) {
  value = value->realized();
  if (auto *sequence = llvm::dyn_cast<SequenceVariable>(value)) {
    if (depth < kDeepestArgument)
      for (Var item : sequence->items(tx))
        collectOverriders(tx, item, out, depth + 1);
  } else if (value->kind() >= VariableTracker::Kind::Object && overridesTorchFunction(tx, value)) {
    out.push_back(value);
  }
}

// These take any object for their data, so the parser looks for no override from there on.
std::optional<std::size_t> argumentsBeforeData(PyObject *function) {
  if (function == "tensor"_torch || function == "as_tensor"_torch || function == "asarray"_torch)
    return 0;
  if (function == "Tensor.new_tensor"_torch || function == "Tensor.new"_torch)
    return 1;
  return std::nullopt;
}

// Something that torch's parser treats as it would the value, and that runs no code of the user's.
PyRef standInFor(Trace &tx, Var value, int depthLeft) {
  if (as<TensorVariable>(value) || overridesTorchFunction(tx, value))
    return importFrom(torch_side::kSignatures, "ANY_TENSOR");
  value = value->realized()->payload(tx)->realized();
  if (auto *number = llvm::dyn_cast<NumberVariable>(value))
    return number->hint() ? PyRef::borrow(number->hint()) : PyRef::steal(PyLong_FromLong(1));
  if (!llvm::isa<ListVariable, TupleVariable>(value) || depthLeft == 0) {
    auto *cls = llvm::dyn_cast<UserDefinedClassVariable>(value);
    const bool isInert = cls ? cls->isBuiltin() : llvm::isa<ConstantVariable>(value);
    return PyRef::borrow(isInert ? value->real() : Py_Ellipsis);
  }
  llvm::SmallVector<PyObject *, 8> items;
  for (Var item : llvm::cast<SequenceVariable>(value)->items(tx))
    if (!items.emplace_back(tx.arena.keep(standInFor(tx, item, depthLeft - 1))))
      return {};
  return tupleOf(items);
}

// Only an operator's own parser knows its signatures, and it runs before any override does.
Status checkSignature(Trace &tx, PyObject *function, CallArgs args) {
  if (!PyCFunction_Check(function) && !Py_IS_TYPE(function, &PyMethodDescr_Type))
    return done;
  const PyRef keywords = PyRef::steal(PyDict_New());
  for (const Keyword &keyword : args.keywords)
    if (const PyRef value = standInFor(tx, keyword.value, kDeepestArgument);
        !value || PyDict_SetItem(keywords.get(), keyword.name, value.get()) < 0)
      return tx.fatal();
  const PyRef positional =
      standInFor(tx, TupleVariable::create(tx, args.positional), kDeepestArgument + 1);
  const PyRef ask = positional ? importFrom(torch_side::kSignatures, "is_refused") : PyRef();
  const PyRef refused =
      ask ? callObject(ask.get(), {function, positional.get(), keywords.get()}) : PyRef();
  if (!refused)
    return tx.fatal();
  if (refused.get() == Py_True)
    return tx.unsupported(BreakReason::OperationFails, "{} with these arguments", show(function));
  return done;
}

Outcome anyOverrides(Trace &tx, llvm::ArrayRef<Var> values) {
  if (modesOf(tx).hasActiveFunctionMode())
    return tx.boolean(!values.empty());
  return tx.boolean(llvm::any_of(values, [&](Var v) { return overridesTorchFunction(tx, v); }));
}

Outcome hasTorchFunctionVariadic(Trace &tx, const Call &call) {
  return anyOverrides(tx, call.positional);
}

Outcome hasTorchFunction(Trace &tx, const Call &call) {
  return anyOverrides(tx, VT_TRY(collectThroughIterator(tx, call[0])));
}

} // namespace

bool overridesTorchFunction(Trace &tx, Var value) {
  UserDefinedClassVariable *cls = typeOf(tx, value);
  if (isPlainTensorType(cls->type()) || !PyType_HasFeature(cls->type(), Py_TPFLAGS_HEAPTYPE) ||
      modesOf(tx).functionsDisabled() != 0)
    return false;
  Var method = cls->lookup(tx, "__torch_function__"_py);
  return method && method->real() != torch_private::disabledTorchFunctionImpl();
}

bool overridesProperties(Trace &tx, Var value) {
  if (!overridesTorchFunction(tx, value))
    return false;
  // The row of one of torch's own wrappers, whose properties are as they seem.
  PyObject *method = lookupSpecial(tx, value, "__torch_function__"_py)->real();
  const PyRef function = method && Py_IS_TYPE(method, &PyClassMethod_Type)
                             ? attributeOf(method, "__func__"_py)
                             : PyRef();
  return !function || !PyFunction_Check(function.get()) ||
         !ModelTable::get().findCall(function.get());
}

std::optional<Outcome> callOverride(Trace &tx, PyObject *function, CallArgs args) {
  const bool isProperty = Py_IS_TYPE(function, &PyGetSetDescr_Type);
  if (isProperty && !modesOf(tx).hasActiveFunctionMode() && !overridesProperties(tx, args[0]))
    return std::nullopt;
  VarList overriders;
  const std::optional<std::size_t> asked = argumentsBeforeData(function);
  for (Var value : args.positional.take_front(asked.value_or(args.size())))
    collectOverriders(tx, value, overriders);
  if (!asked)
    for (const Keyword &keyword : args.keywords)
      collectOverriders(tx, keyword.value, overriders);
  if (overriders.empty() && !modesOf(tx).hasActiveFunctionMode())
    return std::nullopt;
  if (const Status fits = checkSignature(tx, function, args); fits.failed())
    return fits.failure();

  DictVariable *keywords = DictVariable::create(tx);
  for (const Keyword &keyword : args.keywords)
    keywords->storeName(tx, intern(textOf(keyword.name)), keyword.value);
  const bool isInC = isProperty || PyCFunction_Check(function) ||
                     Py_IS_TYPE(function, &PyMethodDescr_Type) ||
                     Py_IS_TYPE(function, &PyWrapperDescr_Type);
  // A plain method draws a warning, which only Python's dispatcher gives here.
  const bool omitsKeywords =
      isInC && args.keywords.empty() && llvm::none_of(overriders, [&](Var v) {
        return lookupSpecial(tx, v, "__torch_function__"_py)->pythonType() == &PyFunction_Type;
      });
  const Var operands[] = {tx.pinned(function), TupleVariable::create(tx, overriders),
                          TupleVariable::create(tx, args.positional),
                          omitsKeywords ? tx.none() : keywords};
  return callHelper(tx,
                    isProperty ? "torch_protocols.override_property"_helper
                               : "torch_protocols.override"_helper,
                    {operands});
}

void addOverrideModels(ModelTable &table) {
  table.addFunctions("torch._C",
                     {
                         {"_has_torch_function", hasTorchFunction, 1, 1},
                         {"_has_torch_function_unary", hasTorchFunctionVariadic, 1, 1},
                         {"_has_torch_function_variadic", hasTorchFunctionVariadic},
                         helperRow("_disabled_torch_function_impl",
                                   "torch_protocols.call_without_overrides"_helper, 2, 4),
                     });
}

} // namespace vartrack
