// torch.cond, as torch's higher-order operator.
#include "models/torch/control_flow.h"

#include "models/modelling.h"
#include "models/torch/subgraph.h"
#include "variables/core/trace_graph.h"
#include "variables/function.h"
#include "variables/number.h"
#include "variables/tensor.h"
#include "variables/tuple.h"

namespace vartrack {
namespace {

// The items of what a branch gives: see flat_branch().
constexpr Py_ssize_t kTensors = 0, kStructure = 1;

Result<Var> partOf(Trace &tx, const Body &branch, Py_ssize_t index) {
  return as<TupleVariable>(branch.result)->itemAt(tx, index);
}

// CondOp.__call__(self, pred, true_fn, false_fn, operands)
Outcome cond(Trace &tx, const Call &call) {
  auto *predicate = as<TensorVariable>(call[1]);
  if (!predicate) {
    if (!isPlainNumber(call[1]->realized()))
      return refuse(tx, BreakReason::UnmodelledArguments, call.callee);
    const VarList operands = VT_TRY(unpack(tx, call[4]));
    return vartrack::call(tx, call[VT_TRY(truth(tx, call[1])) ? 2 : 3], {operands});
  }
  const Node *condition = VT_TRY(predicate->use(tx));
  if (!VT_TRY(decide(condition->meta.tensor->numel().eq(1))))
    return refuse(tx, BreakReason::OperationFails, call.callee);
  const auto traceBranch = [&](const char *name, Var function) {
    return traceBody(
        tx, name,
        [&] {
          return callHelper(tx, "torch_control_flow.flat_branch"_helper, {{function, call[4]}});
        },
        runsOfBranch(tx));
  };
  Body ifTrue = VT_TRY(traceBranch("cond_true", call[2]));
  const Body ifFalse = VT_TRY(traceBranch("cond_false", call[3]));
  Var layout = VT_TRY(partOf(tx, ifTrue, kStructure));
  if (ifTrue.metas.size() != ifFalse.metas.size() ||
      !VT_TRY(sameOrEqual(tx, layout, VT_TRY(partOf(tx, ifFalse, kStructure)))))
    return tx.unsupported(BreakReason::Subgraph, "the branches of cond give different structures");
  for (const auto &[mine, theirs] : llvm::zip(ifTrue.metas, ifFalse.metas)) {
    if (!VT_TRY(areInterchangeable(*mine.tensor, *theirs.tensor)))
      return tx.unsupported(BreakReason::Subgraph,
                            "the branches of cond give {} and {}, or other strides",
                            describe(*mine.tensor), describe(*theirs.tensor));
    if (theirs.tensor->requiresGrad)
      mine = theirs;
  }

  shareFreeValues({ifTrue.subgraph, ifFalse.subgraph});
  const Argument args[] = {condition, ifTrue.subgraph, ifFalse.subgraph,
                           graphOf(tx).tuple(ifTrue.subgraph->freeValues)};
  const Operation operation{"ops.higher_order.cond"_torch, args, {}, tupleMeta(tx, ifTrue.metas)};
  ifTrue.bindTo(tx, VT_TRY(callHigherOrder(tx, operation, {ifTrue.subgraph, ifFalse.subgraph})));
  return VT_AWAIT(callHelper(tx, "torch_control_flow.unflatten"_helper,
                             {{VT_TRY(partOf(tx, ifTrue, kTensors)), layout}}));
}

} // namespace

Outcome traceWhole(Trace &tx, const Call &call) {
  return tx.await(as<FunctionVariable>(tx.pinned(call.callee))->inlineCall(tx, call));
}

Result<bool> areInterchangeable(const TensorMeta &left, const TensorMeta &right) {
  bool same = left.dtype == right.dtype && left.device == right.device && left.dim() == right.dim();
  for (std::size_t dim = 0; same && dim < left.dim(); ++dim)
    same = VT_TRY(decide(left.sizes[dim].eq(right.sizes[dim]))) &&
           VT_TRY(decide(symOr(left.sizes[dim].le(1), left.strides[dim].eq(right.strides[dim]))));
  return same;
}

SubgraphTrial::Runs runsOfBranch(Trace &tx) {
  return modesOf(tx).now().grad ? SubgraphTrial::Runs::Unknown : SubgraphTrial::Runs::Writing;
}

void addControlFlowModels(ModelTable &table) {
  table.addFunctions("torch._ops", {{"HigherOrderOperator.__call__", breaks<BreakReason::Subgraph>,
                                     1, kAnyNumber, true}});
  table.addFunctions("torch._higher_order_ops.cond",
                     {{"cond", traceWhole, 0, kAnyNumber, true}, {"CondOp.__call__", cond, 5, 5}});
  addLoopModels(table);
}

} // namespace vartrack
