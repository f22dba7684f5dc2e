#include "variables/torch/overrides.h"

#include "variables/containers/dict.h"
#include "variables/containers/list.h"
#include "variables/containers/tuple.h"
#include "variables/protocols.h"
#include "variables/torch/modes.h"
#include "variables/torch/parts.h"
#include "variables/trace.h"
#include "variables/user_defined_class.h"

namespace vartrack {
namespace {

// Arguments are searched through lists and tuples, as for torch.cat.
void collectOverriders(Trace &tx, Var value, VarList &out, int depth = 0) {
  constexpr int kDeepest = 2;
  value = value->realized();
  if (auto *sequence = llvm::dyn_cast<SequenceVariable>(value)) {
    if (depth < kDeepest)
      for (Var item : sequence->items(tx))
        collectOverriders(tx, item, out, depth + 1);
  } else if (value->kind() >= VariableTracker::Kind::Object && overridesTorchFunction(tx, value)) {
    out.push_back(value);
  }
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
  return anyOverrides(tx, VT_TRY(unpack(tx, call[0])));
}

} // namespace

bool overridesTorchFunction(Trace &tx, Var value) {
  UserDefinedClassVariable *cls = typeOf(tx, value);
  if (isPlainTensorType(cls->type()) || !PyType_HasFeature(cls->type(), Py_TPFLAGS_HEAPTYPE) ||
      modesOf(tx).functionsDisabled() != 0)
    return false;
  Var method = cls->lookup(tx, "__torch_function__"_py);
  return method && method->real() != "_C._disabled_torch_function_impl"_torch;
}

std::optional<Outcome> callOverride(Trace &tx, PyObject *function, CallArgs args) {
  VarList overriders;
  for (Var value : args.positional)
    collectOverriders(tx, value, overriders);
  for (const Keyword &keyword : args.keywords)
    collectOverriders(tx, keyword.value, overriders);
  if (overriders.empty() && !modesOf(tx).hasActiveFunctionMode())
    return std::nullopt;

  DictVariable *keywords = DictVariable::create(tx);
  for (const Keyword &keyword : args.keywords)
    keywords->storeName(tx, intern(textOf(keyword.name)), keyword.value);
  const bool isProperty = Py_IS_TYPE(function, &PyGetSetDescr_Type);
  const Var operands[] = {tx.pinned(function), TupleVariable::create(tx, overriders),
                          TupleVariable::create(tx, args.positional), keywords};
  return tx.callHelper(
      isProperty ? "torch_protocols.override_property" : "torch_protocols.override", {operands});
}

void addOverrideModels(ModelTable &table) {
  table.addFunctions("torch._C", {
                                     {"_has_torch_function", hasTorchFunction, 1, 1},
                                     {"_has_torch_function_unary", hasTorchFunctionVariadic, 1, 1},
                                     {"_has_torch_function_variadic", hasTorchFunctionVariadic},
                                     {"_disabled_torch_function_impl", preludeFunction, 2, 4, false,
                                      "torch_protocols.call_without_overrides"},
                                 });
}

} // namespace vartrack
