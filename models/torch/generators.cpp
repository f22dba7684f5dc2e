#include "models/torch/generators.h"

#include "models/modelling.h"
#include "models/torch/arguments.h"
#include "models/torch/modes.h"
#include "models/torch/operators.h"
#include "models/torch/standalone.h"
#include "models/torch/state.h"
#include "side_effects/rebuilder.h"
#include "variables/tensor.h"
#include "variables/tensor_inputs.h"

namespace vartrack {
namespace {

Result<const Node *> stateOf(Trace &tx, Var generator) {
  if (Var known = torchState(tx).generators.lookup(generator).first)
    return as<TensorVariable>(known)->node(tx);
  PyObject *getState = "Generator.get_state"_torch;
  PyObject *example = tx.arena.keep(callObject(getState, {generator->real()}));
  if (!example)
    return tx.fatal();
  return inputsOf(tx).admitComputed(example, callAtReplay(tx.arena, getState, {generator}));
}

void storeState(Trace &tx, Var generator, Var state) {
  auto &generators = torchState(tx).generators;
  auto [earlier, place] = generators.lookup(generator);
  effect::Invoke store{"Generator.set_state"_torch, {generator, state}};
  tx.accesses.read(generator);
  tx.accesses.write(generator);
  if (earlier)
    tx.effects.replace(place, std::move(store));
  else
    place = tx.effects.record(std::move(store));
  generators.set(tx.undo, generator, {state, place});
}

// The name under which torch_random.draw() finds the operator; null if it would not.
PyObject *nameOfOperator(PyObject *callee, bool isMethod) {
  PyObject *name = isMethod ? PyDescr_NAME(callee)
                   : PyCFunction_Check(callee)
                       ? intern(reinterpret_cast<PyCFunctionObject *>(callee)->m_ml->ml_name)
                       : nullptr;
  const PyRef found = name ? attributeOf(isMethod ? "Tensor"_torch : ""_torch, name) : PyRef();
  dismissRefusal();
  return found.get() == callee ? name : nullptr;
}

} // namespace

Outcome drawFrom(Trace &tx, Var generator, const Call &call) {
  generator = generator->realized();
  Graph &graph = graphOf(tx);
  const bool isMethod = Py_IS_TYPE(call.callee, &PyMethodDescr_Type);
  PyObject *name = nameOfOperator(call.callee, isMethod);
  if (!name || graph.openSubgraph() || standaloneOf(tx) || !generator->source() ||
      keyword(call, "out") || exactType(tx, generator) != asType("Generator"_torch))
    return refuse(tx, BreakReason::UnmodelledArguments, call.callee);
  PyObject *device = guardedAnswer(tx, "torch_random.device_of_own"_helper, generator);
  if (!device || device == Py_None)
    return tx.unsupported(BreakReason::UnmodelledArguments, "a default generator as an argument");

  TorchModes &modes = modesOf(tx);
  VT_TRY(modes.checkCapturable());
  NodeArguments args(tx);
  VT_TRY(args.add({call.positional, keywordsWithout(call, "generator")}));
  const Inferred inferred = VT_TRY(inferCall(tx, call.callee, args.positional(), args.keywords()));
  const bool isInPlace = !inferred.mutations.empty();
  if (!inferred.meta.tensor || isInPlace != (isMethod && textOf(name).ends_with("_")) ||
      (inferred.meta.tensor->requiresGrad && (modes.now().grad || !isInPlace)))
    return refuse(tx, BreakReason::UnmodelledArguments, call.callee);

  const Node *state = VT_TRY(stateOf(tx, generator));
  Meta results[2];
  for (auto [meta, like] :
       llvm::zip(results, std::array{inferred.meta.tensor, state->meta.tensor})) {
    TensorMeta fresh = *like;
    fresh.storage = graph.newStorage();
    fresh.storageOffset = 0;
    fresh.requiresGrad = false;
    fresh.isLeaf = true;
    fresh.isInference = modes.now().inference;
    meta = Meta::ofTensor(graph.keep(std::move(fresh)));
  }
  llvm::SmallVector<Argument, 8> keywords;
  for (const KeywordArgument &each : args.keywords())
    keywords.append({arg::Constant{each.name}, each.value});
  const Argument operands[] = {
      graph.constant(name),           graph.constant(isMethod ? Py_True : Py_False),
      graph.tuple(args.positional()), graph.sequence(arg::Sequence::Kind::Dict, keywords),
      graph.constant(device),         state};
  const OperatorCall plain{call.callee, args.positional(), args.keywords(), modes.now()};
  VT_TRY(admitOperator(tx, {results[0]}, &plain));
  modes.updateGraph();
  const Node *node =
      graph.callFunction({preludeObject("torch_random.draw"_helper),
                          operands,
                          {},
                          Meta::ofTuple(tx.arena.copy(llvm::ArrayRef<Meta>(results)))});
  Var drawn = TensorVariable::create(tx, graph.getItem(node, 0));
  storeState(tx, generator, TensorVariable::create(tx, graph.getItem(node, 1)));
  if (!isInPlace)
    return drawn;
  return recordOperator(tx, {"Tensor.copy_"_torch}, {{call[0], drawn}});
}

} // namespace vartrack
