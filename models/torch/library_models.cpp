// What libraries ask torch about the compiler, and how they state what must hold.
#include "models/modelling.h"
#include "variables/function.h"
#include "variables/number.h"
#include "variables/tensor.h"

namespace vartrack {
namespace {

using enum BreakReason;

template <bool Answer> Outcome always(Trace &tx, const Call &) { return tx.boolean(Answer); }

// Whether the innermost traced frame runs a function of this module.
bool isCalledFrom(Trace &tx, const char *module) {
  const auto frames = tx.runner->frames();
  return !frames.empty() && isFunctionOf(frames.back().function->real(), module);
}

// Optimizers ask for breaks around their step only so that the grad mode is set outside its graph.
// Here a graph carries its own modes.
Outcome graphBreak(Trace &tx, const Call &) {
  if (isCalledFrom(tx, "torch.optim.optimizer"))
    return tx.none();
  return tx.unsupported(Requested, "torch._dynamo.graph_break()");
}

// SGD would multiply by a tensor's rate separately, which rounds once more.
Outcome isCompiling(Trace &tx, const Call &) {
  return tx.boolean(!isCalledFrom(tx, "torch.optim.sgd"));
}

Outcome groupTensors(Trace &tx, const Call &call) {
  return awaitHelper(tx, "torch_protocols.group_tensors"_helper, call);
}

// In traced code it pins sizes to their present values.
Outcome markStatic(Trace &tx, const Call &call) {
  auto *tensor = as<TensorVariable>(call.find(0, "t"));
  Var index = call.find(1, "index");
  if (!tensor)
    return refuse(tx, UnmodelledArguments, call.callee);
  const auto &sizes = VT_TRY(tensor->meta(tx))->sizes;
  const auto rank = static_cast<std::int64_t>(sizes.size());
  const std::optional<std::int64_t> only = index ? constantInt(index) : std::nullopt;
  for (std::int64_t dim = 0; dim < rank; ++dim)
    if (!only || *only == dim || *only == dim - rank)
      VT_TRY(specialize(sizes[dim]));
  return tx.none();
}

// _check_with(error_type, condition, message)
Outcome checkWith(Trace &tx, const Call &call) {
  auto *number = as<NumberVariable>(call[1]);
  const bool holds =
      number ? number->pythonType() == &PyBool_Type && VT_TRY(numberCheck(tx, number->sym()))
             : constantValue(call[1]) == Py_True;
  if (holds)
    return tx.none();
  if (!tx.options.fullgraph)
    return tx.unsupported(OperationFails, "torch._check() fails");
  const Var args[] = {call[0], call[1]->pythonType() == &PyBool_Type ? tx.boolean(false) : call[1],
                      call[2]};
  return as<FunctionVariable>(tx.pinned(call.callee))->inlineCall(tx, {args});
}

template <SymOp Op> Outcome symbolicMinMax(Trace &tx, const Call &call) {
  Var left = call[0]->realized(), right = call[1]->realized();
  if (!isPlainNumber(left) || !isPlainNumber(right) || left->pythonType() != right->pythonType())
    return refuse(tx, UnmodelledArguments, call.callee);
  if (llvm::isa<NumberVariable>(left) || llvm::isa<NumberVariable>(right))
    return numberMinMax(tx, Op, left, right);
  const int replaces =
      PyObject_RichCompareBool(right->real(), left->real(), Op == SymOp::Max ? Py_GT : Py_LT);
  return replaces == 1 ? right : left;
}

} // namespace

void addLibraryModels(ModelTable &table) {
  table.addFunctions(
      "torch",
      {{"compiler.is_compiling", isCompiling, 0, 0},
       {"compiler.is_dynamo_compiling", always<true>, 0, 0},
       {"jit.is_scripting", always<false>, 0, 0},
       {"_C._log_api_usage_once", ignoredFunction},
       {"_C._group_tensors_by_device_and_dtype", groupTensors, 1, 2},
       {"_check_with", checkWith, 3, 3},
       helperRow("_check_tensor_all_with", "torch_protocols.check_tensor_all"_helper, 2, 3, true),
       helperRow("_assert", "torch_protocols.assert_true"_helper, 2, 2, true),
       {"sym_max", symbolicMinMax<SymOp::Max>, 2, 2},
       {"sym_min", symbolicMinMax<SymOp::Min>, 2, 2}});
  table.whenImported("torch._dynamo", [](ModelTable &later) {
    later.addFunctions("torch._dynamo", {{"graph_break", graphBreak, 0, 1, true},
                                         {"mark_static", markStatic, 1, 2, true}});
  });
}

} // namespace vartrack
