#include "models/torch/function_node.h"

#include "torch_abi/private_names.h"
#include "variables/core/prelude.h"
#include "variables/core/trace.h"
#include "variables/core/trace_graph.h"

namespace vartrack {
namespace {

// Where each value that the rules need is among the forward's arguments and outputs. A transform
// shows a rule only those at its own level.
Result<Argument> placesOfValues(Trace &tx, const Subgraph &forward) {
  const llvm::ArrayRef<Argument> result = forward.result.sequence()->items();
  std::vector<Argument> known(forward.parameters.begin(), forward.parameters.end());
  llvm::append_range(known, forward.freeValues);
  llvm::append_range(known, result[0].sequence()->items());
  const std::size_t count = known.size();
  llvm::SmallVector<Argument, 4> places;
  for (const Argument &value : result[1].sequence()->items())
    places.emplace_back(Sym(placeAmong(known, value)));
  if (known.size() != count)
    return tx.unsupported(BreakReason::Subgraph, "saving an intermediate under a transform");
  return graphOf(tx).tuple(places);
}

} // namespace

TensorMeta gradientLike(Trace &tx, const TensorMeta &tensor) {
  if (tensor.wrapping) {
    TensorMeta gradient = tensor;
    forEachLayer(gradient, [&](TensorMeta &layer) {
      layer.storage = graphOf(tx).newStorage();
      layer.requiresGrad = false;
      layer.isLeaf = true;
    });
    gradient.storage = gradient.inner[0].storage;
    return gradient;
  }
  return {.sizes = tensor.sizes,
          .strides = contiguousStrides(tensor.sizes),
          .storage = graphOf(tx).newStorage(),
          .dtype = tensor.dtype,
          .device = tensor.device};
}

Result<Subgraph *> closeForward(Trace &tx, SubgraphTrial &forward, llvm::ArrayRef<Argument> outputs,
                                llvm::ArrayRef<Subgraph *> backwards, Subgraph *jvp) {
  Graph &graph = graphOf(tx);
  llvm::SmallVector<Subgraph *, 1> traced;
  llvm::copy_if(backwards, std::back_inserter(traced), [](auto *backward) { return backward; });
  if (jvp)
    traced.push_back(jvp);
  if (traced.empty())
    return tx.unsupported(BreakReason::Subgraph, "no output is differentiable");
  shareFreeValues(traced);
  Subgraph *body = VT_TRY(
      forward.close(graph.tuple({graph.tuple(outputs), graph.tuple(traced[0]->freeValues)})));
  // What the forward only closes over gets no gradient.
  for (Subgraph *backward : traced) {
    backward->parent = body->parent;
    if (backward == jvp)
      continue;
    const llvm::ArrayRef<Argument> own = backward->result.sequence()->items();
    llvm::SmallVector<Argument, 4> gradients(own.begin(), own.end());
    gradients.resize(own.size() + body->freeValues.size());
    backward->result = graph.tuple(gradients);
  }
  return body;
}

Result<const Node *> applyFunction(Trace &tx, const FunctionParts &parts, Meta meta) {
  Graph &graph = graphOf(tx);
  llvm::SmallVector<Argument, 2> backwards, saved;
  for (const Subgraph *backward : parts.backwards)
    backwards.push_back(backward ? Argument(backward) : Argument());
  if (parts.isTransformed) {
    backwards.resize(1);
    backwards.push_back(parts.jvp ? Argument(parts.jvp) : Argument());
  }
  const bool hasOneRule = parts.materializes && !parts.isTransformed;
  llvm::SmallVector<Argument, 8> args = {parts.forward,
                                         hasOneRule ? backwards[0] : graph.tuple(backwards)};
  llvm::append_range(args, parts.operands);
  llvm::append_range(args, parts.forward->freeValues);

  llvm::SmallVector<KeywordArgument, 3> keywords = {
      {"non_differentiable_idx"_py, parts.nonDifferentiable}, {"dirty_idx"_py, parts.dirty}};
  PyObject *target = preludeObject("torch_backward.apply_without_materializing"_helper);
  if (parts.isTransformed) {
    keywords.push_back({"places"_py, VT_TRY(placesOfValues(tx, *parts.forward))});
    target = preludeObject("torch_backward.apply_transformed"_helper);
  } else if (parts.materializes) {
    for (std::size_t i = 0; i < parts.backwards[0]->freeValues.size(); ++i)
      saved.emplace_back(Sym(i));
    keywords.push_back(
        {"saved_for_backward_idx"_py, graph.sequence(arg::Sequence::Kind::List, saved)});
    target = torch_private::applyFunction();
  } else {
    keywords.push_back({"errors"_py, graph.sequence(arg::Sequence::Kind::Dict, parts.errors)});
  }
  BackwardStep *step = parts.step;
  if (step)
    keywords.push_back({"step"_py, parts.details});
  if (step && !parts.isTransformed)
    target = preludeObject(step->hooked ? "torch_backward.apply_hook"_helper
                                        : "torch_backward.apply_function"_helper);
  const Node *node = VT_TRY(callHigherOrder(tx, {target, args, keywords, meta}, {parts.forward}));
  if (step) {
    step->node = node;
    step->operands.emplace_back(parts.forward);
    llvm::append_range(step->operands, parts.operands);
    const auto *traced = llvm::find_if(parts.backwards, [](auto *backward) { return backward; });
    llvm::append_range(step->needs, (*traced)->freeValues);
  }
  return node;
}

} // namespace vartrack
