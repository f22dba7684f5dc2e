// flex_attention, whose functions of scores and positions become subgraphs over scalars, and the
// masks that are built from such functions.
#include "models/modelling.h"
#include "models/torch/arguments.h"
#include "models/torch/control_flow.h"
#include "models/torch/operators.h"
#include "models/torch/state.h"
#include "models/torch/subgraph.h"
#include "variables/function.h"
#include "variables/tensor.h"

namespace vartrack {
namespace {

// The function takes a score, if it modifies those, and then batch, head, row and column.
Result<Subgraph *> traceModifier(Trace &tx, Var function, const TensorMeta &query,
                                 bool takesScore) {
  SubgraphTrial trial(tx, takesScore ? "score_mod" : "mask_fn", SubgraphTrial::Runs::Unknown);
  const auto scalar = [&](DType dtype, bool requiresGrad) {
    return trial.parameter({.storage = graphOf(tx).newStorage(),
                            .dtype = dtype,
                            .device = query.device,
                            .requiresGrad = requiresGrad});
  };
  VarList args = {function};
  if (takesScore)
    args.push_back(scalar(query.dtype, query.requiresGrad));
  for (int position = 0; position < 4; ++position)
    args.push_back(scalar(DType::Int32, false));
  auto *result = as<TensorVariable>(
      VT_TRY(trial.run(callHelper(tx, "torch_attention.call_modifier"_helper, {args}))));
  if (!result)
    return tx.unsupported(BreakReason::Subgraph, "a function for flex_attention gives no tensor");
  return trial.close(VT_TRY(result->use(tx)));
}

// The output is laid out like the query, but for its last dimension, which is innermost.
Result<Meta> describeResults(Trace &tx, const TensorMeta &query, const TensorMeta &value,
                             bool requiresGrad) {
  Graph &graph = graphOf(tx);
  TensorMeta out{.sizes = query.sizes,
                 .strides = Sizes(4),
                 .storage = graph.newStorage(),
                 .dtype = query.dtype,
                 .device = query.device,
                 .requiresGrad = requiresGrad,
                 .isLeaf = !requiresGrad};
  out.sizes[3] = value.sizes[3];
  // Innermost first. The sort is by hand, since comparing symbolic strides can fail.
  std::size_t order[] = {3, 2, 1, 0};
  for (std::size_t i = 2; i < 4; ++i)
    for (std::size_t j = i;
         j > 1 && VT_TRY(decide(query.strides[order[j]].lt(query.strides[order[j - 1]]))); --j)
      std::swap(order[j], order[j - 1]);
  Sym stride = 1;
  for (const std::size_t dim : order)
    out.strides[dim] = std::exchange(stride, stride * out.sizes[dim]);

  llvm::SmallVector<Meta, 3> results = {Meta::ofTensor(graph.keep(out))};
  // Two numbers for each row: the log of its sum of exponentials, and its largest score.
  TensorMeta rows = out;
  rows.sizes.pop_back();
  rows.strides = contiguousStrides(rows.sizes);
  rows.dtype = DType::Float32;
  for (const bool differentiable : {requiresGrad, false}) {
    rows.storage = graph.newStorage();
    rows.requiresGrad = differentiable;
    rows.isLeaf = !differentiable;
    results.push_back(Meta::ofTensor(graph.keep(rows)));
  }
  return tupleMeta(tx, results);
}

// __call__(self, query, key, value, score_mod, block_mask, scale, kernel_options)
Outcome flexAttention(Trace &tx, const Call &call) {
  NodeArguments converter(tx);
  VT_TRY(converter.add({{call[1], call[2], call[3], call[6], call[7]}}));
  const llvm::ArrayRef<Argument> given = converter.positional();
  const VarList mask = VT_TRY(unpack(tx, call[5]));
  const auto hasFourDims = [](const Argument &a) { return a.tensor() && a.tensor()->dim() == 4; };
  if (mask.empty() || !llvm::all_of(given.take_front(3), hasFourDims))
    return refuse(tx, BreakReason::UnmodelledArguments, call.callee);

  const Subgraph *score = VT_TRY(traceModifier(tx, call[4], *given[0].tensor(), true));
  const Subgraph *keep = VT_TRY(traceModifier(tx, mask.back(), *given[0].tensor(), false));
  llvm::SmallVector<Argument, 16> maskParts;
  for (Var part : llvm::ArrayRef<Var>(mask).drop_back())
    maskParts.push_back(VT_TRY(converter.convert(part)));
  maskParts.emplace_back(keep);

  const auto requiresGrad = [](const Argument &a) {
    return a.tensor() && a.tensor()->requiresGrad;
  };
  const bool recorded = modesOf(tx).now().grad && (llvm::any_of(given, requiresGrad) ||
                                                   llvm::any_of(score->freeValues, requiresGrad));
  Graph &graph = graphOf(tx);
  const Argument args[] = {given[0],
                           given[1],
                           given[2],
                           score,
                           graph.tuple(maskParts),
                           given[3],
                           given[4],
                           graph.tuple(score->freeValues),
                           graph.tuple(keep->freeValues)};
  const Meta meta = VT_TRY(describeResults(tx, *given[0].tensor(), *given[2].tensor(), recorded));
  const Node *node = VT_TRY(callHigherOrder(
      tx, {"ops.higher_order.flex_attention"_torch, args, {}, meta}, {score, keep}));
  return trackResult(tx, node, [&](const Node *item) { return TensorVariable::create(tx, item); });
}

// It has the mode under which indexing with tensors can be batched.
constexpr char kIndexingModule[] = "torch._dynamo._trace_wrapped_higher_order_op";

// Every call of the function imports that module, so doing it now only spares the first a break.
template <Model Traced> Outcome afterImport(Trace &tx, const Call &call) {
  if (loadedModule(kIndexingModule))
    return Traced(tx, call);
  if (!PyRef::steal(PyImport_ImportModule(kIndexingModule)))
    return tx.fatal();
  torchState(tx).isOutdated = true;
  return refuse(tx, BreakReason::FirstImport, call.callee);
}

Outcome traceCode(Trace &tx, const Call &call) {
  return as<FunctionVariable>(tx.pinned(call.callee))->inlineCall(tx, call);
}

Outcome asOneNode(Trace &tx, const Call &call) { return recordOperator(tx, {call.callee}, call); }

} // namespace

void addFlexAttentionModels(ModelTable &table) {
  table.addFunctions("torch._higher_order_ops.flex_attention",
                     {{"FlexAttentionHOP.__call__", flexAttention, 8, 8}});
  table.whenImported("torch.nn.attention.flex_attention", [](ModelTable &later) {
    later.addFunctions("torch.nn.attention.flex_attention",
                       {{"flex_attention", afterImport<traceWhole>, 0, kAnyNumber, true},
                        {"create_mask", afterImport<traceCode>, 0, kAnyNumber, true}});
  });
  table.whenImported(kIndexingModule, [](ModelTable &later) {
    later.add(preludeObject("torch_attention.gather_with_gradient"_helper),
              {"gather_with_gradient", asOneNode, 2, 2});
    later.addFunctions(kIndexingModule,
                       {helperRow("TransformGetItemToIndex.__torch_function__",
                                  "torch_attention.call_gathering"_helper, 3, 5, true)});
  });
}

} // namespace vartrack
