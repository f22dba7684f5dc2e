// torch.func: a transform is one node over the subgraph of the function that it transforms.
#include "graph/fx/export.h"
#include "models/modelling.h"
#include "models/torch/arguments.h"
#include "models/torch/operators.h"
#include "models/torch/state.h"
#include "models/torch/subgraph.h"
#include "variables/tensor.h"
#include "variables/tuple.h"

namespace vartrack {
namespace {

Result<VarList> parametersLike(Trace &tx, SubgraphTrial &trial, Var examples, bool differentiable) {
  VarList parameters;
  for (Var example : VT_TRY(unpack(tx, examples))) {
    auto *tensor = as<TensorVariable>(example);
    if (!tensor || !isPlainTensorType(tensor->pythonType()))
      return tx.unsupported(BreakReason::Subgraph, "a transform over {}", example->describe());
    TensorMeta meta = *VT_TRY(tensor->meta(tx));
    meta.requiresGrad = differentiable;
    meta.isLeaf = true;
    parameters.push_back(trial.parameter(std::move(meta)));
  }
  return parameters;
}

// transform(name, body, operands, examples) of the prelude.
Outcome transform(Trace &tx, const Call &call) {
  VT_TRY(modesOf(tx).checkCapturable());
  const std::string_view name = textOf(call[0]->realized()->real());
  const bool isReverseMode = name == "grad" || name == "jacrev" || name == "vjp";
  NodeArguments converter(tx);
  const Argument operands = VT_TRY(converter.convert(call[2]));

  OpenTransforms &open = torchState(tx).transforms;
  const OpenTransforms outside = open;
  tx.undo.save(open);
  open.batching += name == "vmap" || name == "jacfwd";
  open.reverseMode += isReverseMode;
  open.forwardMode += name == "jvp" || name == "jacfwd";
  open.mapsOverGrad |= llvm::any_of(operands.sequence()->items(), [](const Argument &operand) {
    return operand.tensor() && operand.tensor()->requiresGrad;
  });

  SubgraphTrial trial(tx, kTransformed, SubgraphTrial::Runs::Once);
  trial.assumeAnyStrides();
  if (isReverseMode)
    VT_TRY(trial.assume(gradSetting(), Py_True));
  const VarList parameters = VT_TRY(parametersLike(tx, trial, call[3], isReverseMode));
  // (tensors, options, layout): see Body in the prelude.
  const VarList traced =
      VT_TRY(unpack(tx, VT_TRY(trial.run(vartrack::call(tx, call[1], {parameters})))));
  const Subgraph *body = VT_TRY(trial.close(VT_TRY(converter.convert(traced[0]))));
  tx.undo.assign(open, outside);

  // What the transform makes of the subgraph is found by running both on fake tensors.
  Graph &graph = graphOf(tx);
  PyObject *module = tx.arena.keep(exportSubgraph(graph, *body, tx.sources));
  if (!module)
    return tx.fatal();
  PyObject *target = preludeObject("torch_transforms.run_transform"_helper);
  Argument args[] = {VT_TRY(converter.convert(call[0])), VT_TRY(converter.convert(traced[1])),
                     arg::Constant{module}, operands, graph.tuple(body->freeValues)};
  const Inferred inferred = VT_TRY(inferCall(tx, target, args));
  args[2] = body;
  const Node *node = VT_TRY(callHigherOrder(tx, {target, args, {}, inferred.meta}, {body}));
  Var results = VT_TRY(trackResult(tx, node, [&](const Node *item) {
    const Node *same = inferred.argumentFor(item->meta.tensor);
    TensorVariable *known = same ? converter.tensorOf(same) : nullptr;
    return known ? known : TensorVariable::create(tx, item);
  }));
  if (name == "vjp")
    as<TensorVariable>(VT_TRY(unpack(tx, results)).back())->keepOutOfGraph();
  return TupleVariable::create(tx, {results, traced[2]});
}

Outcome throughHelper(Trace &tx, const Call &call) {
  return awaitHelper(tx, helperInRow(call), call);
}

// For a function whose rarer options the helper lacks.
Outcome withUsualOptions(Trace &tx, const Call &call) {
  if (llvm::all_of(call.keywords, [](const Keyword &keyword) {
        return textOf(keyword.name) == "argnums" || textOf(keyword.name) == "has_aux";
      }))
    return throughHelper(tx, call);
  return refuse(tx, BreakReason::UnmodelledArguments, call.callee);
}

} // namespace

void addTransformModels(ModelTable &table) {
  table.add(preludeObject("torch_transforms.transform"_helper), {"transform", transform, 4, 4});
  table.add(preludeObject("torch_transforms.jacobian"_helper),
            {"jacobian", throughHelper, 5, 5, false, "torch_transforms._jacobian"_helper});
  table.add(preludeObject("torch_transforms.apply_vjp"_helper),
            {"apply_vjp", throughHelper, 5, 5, false, "torch_transforms._apply_vjp"_helper});
  table.addFunctions("torch._functorch.vmap", {{"vmap_impl", throughHelper, 5, kAnyNumber, true,
                                                "torch_transforms.vmap"_helper}});
  table.addFunctions("torch._functorch.eager_transforms",
                     {{"grad_and_value_impl", throughHelper, 5, 5, false,
                       "torch_transforms.grad_and_value"_helper},
                      {"jacrev", withUsualOptions, 1, 2, true, "torch_transforms.jacrev"_helper},
                      {"jacfwd", withUsualOptions, 1, 3, true, "torch_transforms.jacfwd"_helper},
                      {"vjp", throughHelper, 2, kAnyNumber, true, "torch_transforms.vjp"_helper},
                      {"jvp", throughHelper, 3, 3, true, "torch_transforms.jvp"_helper}});
}

} // namespace vartrack
