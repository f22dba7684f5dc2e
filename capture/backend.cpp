#include "capture/backend.h"

#include "capture/gradients.h"
#include "capture/graph_key.h"
#include "capture/graph_survey.h"
#include "graph/encoding.h"
#include "graph/liveness.h"
#include "graph/scalar.h"
#include "guards/sizes.h"
#include "models/torch/backward_steps.h"
#include "models/torch/differentiation.h"
#include "models/torch/state.h"
#include "side_effects/rebuilder.h"
#include "torch_abi/float_inputs.h"
#include "torch_abi/private_names.h"
#include "torch_abi/tensor_fields.h"
#include "variables/number.h"
#include "variables/tensor.h"
#include "variables/tensor_inputs.h"

#include <llvm/ADT/STLExtras.h>

#include <chrono>
#include <functional>

namespace vartrack {
namespace {

Result<Rebuildable *> originOf(Trace &tx, const ExportedInput &input) {
  if (input.placeholder)
    return input.placeholder->input->origin;
  const Var number = tx.make<NumberVariable>(input.leaf);
  if (input.leaf.type() == SymType::Int)
    return number;
  PyObject *convert =
      input.leaf.type() == SymType::Bool
          ? functionOf(SymOp::Truncate)
          : tx.arena.keep(refillingFloatTensors(importFrom(torch_side::kPlain, "float_tensor")));
  if (!convert)
    return tx.fatal();
  return callAtReplay(tx.arena, convert, {number});
}

// ((example or None, encoded value), ...)
PyRef describeInputs(const ExportedGraph &exported) {
  llvm::SmallVector<PyRef, 32> inputs;
  for (const ExportedInput &input : exported.inputs) {
    PyObject *example = input.placeholder ? input.placeholder->input->example : nullptr;
    inputs.push_back(pack(PyRef::borrow(example ? example : Py_None), input.form));
  }
  return tupleOfRefs(inputs);
}

PyRef truthOf(bool value) { return PyRef::borrow(value ? Py_True : Py_False); }
PyRef integerOf(std::size_t value) { return PyRef::steal(PyLong_FromSize_t(value)); }

// A Python function that gives what `make` does, for as long as this object lives.
class LazyText {
public:
  explicit LazyText(std::function<std::string()> make)
      : make_(std::move(make)), capsule_(PyRef::steal(PyCapsule_New(this, nullptr, nullptr))) {}
  LazyText(const LazyText &) = delete;
  LazyText &operator=(const LazyText &) = delete;
  ~LazyText() {
    if (capsule_)
      PyCapsule_SetName(capsule_.get(), "expired");
  }

  PyRef function() const {
    static PyMethodDef definition = {"text", call, METH_NOARGS, nullptr};
    return PyRef::steal(capsule_ ? PyCFunction_New(&definition, capsule_.get()) : nullptr);
  }

private:
  static PyObject *call(PyObject *capsule, PyObject *) {
    const auto *self = static_cast<LazyText *>(PyCapsule_GetPointer(capsule, nullptr));
    return self ? stringOf(self->make_()).release() : nullptr;
  }

  std::function<std::string()> make_;
  PyRef capsule_;
};

// The fields of an Answer in vartrack._backends.compiler, borrowed from it.
struct Answer {
  const char *verdict = nullptr, *reason = nullptr;
  PyObject *callable = nullptr, *conditions = nullptr, *place = nullptr, *frozen = nullptr,
           *watch = nullptr;
};

// Offers one graph to a backend, until that takes it or the region has to end earlier.
class Handoff {
public:
  Handoff(Trace &tx, Rebuilder &out, std::uint32_t &stepToEndAt)
      : tx_(tx), out_(out), graph_(graphOf(tx)), programCalls_(graph_.nodes().size()),
        stepToEndAt_(stepToEndAt) {}

  Result<PyRef> compile(PyObject *compiler, double &seconds) {
    for (const Node *node : keepUnusedCalls(graph_, out_.graphOutputs()))
      out_.graphOutput(node);
    VT_TRY(exportAnew());
    const std::vector<StorageId> tangled = spanOverlappingInputs();
    survey_ = VT_TRY(surveyGraph(tx_, out_.graphOutputs(), tangled));
    for (bool isStale = !rewrites_.spans.empty();; isStale = true) {
      if (isStale)
        VT_TRY(exportAnew());
      const auto start = std::chrono::steady_clock::now();
      const PyRef answer = ask(compiler);
      seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
      if (PyRef callable = VT_TRY(follow(answer.get())))
        return callable;
    }
  }

  Result<PyRef> withoutBackend() {
    exported_ = VT_TRY(exportGraph(graph_, out_.graphOutputs(), tx_.sources));
    PyRef forward = attributeOf(exported_.module.get(), "forward"_py);
    if (!forward)
      return tx_.fatal();
    return forward;
  }

  const ExportedGraph &exported() const { return exported_; }
  PyObject *watch() const { return watch_.get(); }

private:
  Status exportAnew() {
    exported_ = VT_TRY(exportGraph(graph_, out_.graphOutputs(), tx_.sources, &rewrites_));
    return done;
  }

  // A backend takes its inputs to lie apart. Gives the storages in which they still may not.
  std::vector<StorageId> spanOverlappingInputs() {
    TensorInputs &inputs = inputsOf(tx_);
    std::vector<StorageId> tangled = inputs.overlaid().vec();
    llvm::append_range(tangled, sharedWithWrappers());
    for (const StorageId storage : inputs.overlapping()) {
      std::vector<const Node *> members;
      for (const ExportedInput &input : exported_.inputs)
        if (const TensorMeta *tensor = tensorOf(input); tensor && tensor->storage == storage)
          members.push_back(input.placeholder);
      if (members.size() < 2)
        continue;
      if (const Node *span =
              llvm::all_of(members, isPlainInput) ? inputs.admitSpan(members) : nullptr)
        for (const Node *member : members)
          rewrites_.spans[member] = span;
      else
        tangled.push_back(storage);
    }
    return tangled;
  }

  // The storages of which an input may overlap what another one wraps.
  std::vector<StorageId> sharedWithWrappers() const {
    std::vector<StorageId> shared;
    llvm::DenseMap<std::pair<StorageId, std::int64_t>, bool> isWrappedAt; // By offset.
    for (const ExportedInput &input : exported_.inputs)
      if (const TensorMeta *tensor = tensorOf(input))
        forEachLayer(*tensor, [&](const TensorMeta &layer) {
          if (layer.wrapping)
            return;
          const bool isWrapped = tensor->wrapping != nullptr;
          const auto [entry, isNew] =
              isWrappedAt.try_emplace({layer.storage, layer.storageOffset.value()}, isWrapped);
          if ((!isNew && (isWrapped || entry->second)) ||
              (isWrapped && llvm::is_contained(inputsOf(tx_).overlapping(), layer.storage)))
            shared.push_back(layer.storage);
        });
    return shared;
  }

  static bool isPlainInput(const Node *placeholder) {
    const auto *tensor = dynamic_cast<TensorVariable *>(placeholder->input->origin);
    return tensor && tensor->isUnchangedInput() && isPlainTensorType(tensor->pythonType());
  }

  static const TensorMeta *tensorOf(const ExportedInput &input) {
    return input.placeholder ? input.placeholder->meta.tensor : nullptr;
  }

  PyRef unversionedInputs() const {
    return placesOfTensors(exported_.inputs, [&](const Node &node) {
      return survey_.unversioned.contains(node.meta.tensor->storage);
    });
  }

  // The parameters and buffers that the graph only reads.
  PyRef weightInputs() const {
    const llvm::ArrayRef<StorageId> all = inputsOf(tx_).written();
    const llvm::DenseSet<StorageId> written(all.begin(), all.end());
    return placesOfTensors(exported_.inputs, [&](const Node &node) {
      return node.input->isStatic && !written.contains(node.meta.tensor->storage);
    });
  }

  // The new tensors that the mode in which the graph is called would make of the wrong kind.
  PyRef inferenceOutputs() const {
    const bool ambient = survey_.beginsInInferenceMode || survey_.needsInferenceMode;
    const llvm::ArrayRef<const Node *> outputs = out_.graphOutputs();
    llvm::SmallVector<PyRef, 4> wanted;
    for (std::size_t i = 0; i < outputs.size(); ++i)
      if (const TensorMeta *tensor = outputs[i]->meta.tensor;
          tensor && tensor->isInference != ambient && !inputsOf(tx_).ownsStorage(tensor->storage))
        wanted.push_back(pack(integerOf(i), truthOf(tensor->isInference)));
    return tupleOfRefs(wanted);
  }

  // Each as an Effect of vartrack._blocks.outline.
  PyRef effects() const {
    llvm::SmallVector<PyRef, 16> found;
    for (const auto &[call, end] : llvm::zip(graph_.nodes(), exported_.ends)) {
      if (call->purity == Purity::Pure)
        continue;
      llvm::SmallVector<PyRef, 2> writes;
      for (const StorageId storage : call->writes)
        writes.push_back(integerOf(storage));
      const bool writesAny = call->purity == Purity::Mutating && writes.empty();
      found.push_back(pack(integerOf(end - 1), truthOf(call->purity == Purity::ModeChange),
                           writesAny ? PyRef::borrow(Py_None) : tupleOfRefs(writes)));
    }
    return tupleOfRefs(found);
  }

  // The arguments are those of a Request in vartrack._backends.call.
  PyRef ask(PyObject *compiler) {
    const LazyText guards([this] { return describeGuardedFacts(tx_, exported_.inputs); });
    const PyRef request = pack(
        exported_.module, exported_.examples, describeInputs(exported_),
        Encoder().encodeFacts(graph_.shapeEnv()), truthOf(revealsHints_),
        truthOf(tx_.options.fullgraph), guards.function(), truthOf(survey_.obstacle.has_value()),
        truthOf(survey_.needsInferenceMode), unversionedInputs(), inferenceOutputs(),
        weightInputs(), truthOf(torchState(tx_).bordersOnStreams), effects());
    return PyRef::steal(request ? PyObject_CallMethodOneArg(compiler, "compile"_py, request.get())
                                : nullptr);
  }

  // Gives the callable, or nothing if the graph is to be offered again.
  Result<PyRef> follow(PyObject *tuple) {
    Answer answer;
    if (!tuple || !PyArg_ParseTuple(tuple, "sOO!OsO!O", &answer.verdict, &answer.callable,
                                    &PyList_Type, &answer.conditions, &answer.place, &answer.reason,
                                    &PyTuple_Type, &answer.frozen, &answer.watch))
      return tx_.fatal();
    const std::string_view verdict = answer.verdict;
    if (verdict == "uncompiled")
      return withoutBackend();
    if (verdict == "obstructed")
      return breakAt(survey_.obstacle->place, survey_.obstacle->what);
    if (verdict == "break")
      return breakAt(answer.place == Py_None ? halfway() : callAt(PyLong_AsSize_t(answer.place)),
                     answer.reason);
    const Status adopted = adoptConditions(graph_.shapeEnv(), answer.conditions);
    for (PyObject *place : itemsOf(answer.frozen))
      VT_TRY(inputsOf(tx_).guardContents(*exported_.inputs[PyLong_AsSize_t(place)].placeholder));
    // A compiled graph checks for itself what cannot be guarded: facts about random numbers.
    if (verdict == "compiled" && answer.watch != Py_None)
      watch_ = PyRef::borrow(answer.watch);
    if (verdict == "compiled")
      return PyRef::borrow(answer.callable);
    revealsHints_ |= PyList_GET_SIZE(answer.conditions) == 0;
    return adopted.failed() ? Result<PyRef>(adopted.failure()) : PyRef();
  }

  // The place of the call for which the module has this node.
  std::size_t callAt(std::size_t node) const {
    const std::size_t place = llvm::upper_bound(exported_.ends, node) - exported_.ends.begin();
    return place < programCalls_ ? place : halfway();
  }

  std::size_t halfway() const {
    std::vector<std::size_t> places;
    for (std::size_t place = 0; place < programCalls_; ++place)
      if (graph_.nodes()[place]->purity != Purity::ModeChange)
        places.push_back(place);
    return places[places.size() / 2];
  }

  Failure breakAt(std::size_t place, std::string_view why) {
    stepToEndAt_ = stepOfCall(tx_, place);
    return tx_.unsupported(BreakReason::TensorOperation, "{}", why);
  }

  Trace &tx_;
  Rebuilder &out_;
  Graph &graph_;
  const std::size_t programCalls_; // Those that only keep others alive come after them.
  std::uint32_t &stepToEndAt_;
  BackendRewrites rewrites_;
  GraphSurvey survey_;
  ExportedGraph exported_;
  PyRef watch_;
  bool revealsHints_ = false;
};

Status compileOperations(Trace &tx, Rebuilder &out, PyObject *compiler, std::uint32_t &stepToEndAt,
                         CompiledGraph &compiled) {
  Handoff handoff(tx, out, stepToEndAt);
  // A graph may only change modes, or pass values on.
  compiled.callable = VT_TRY(compiler && compiled.operations > 0
                                 ? handoff.compile(compiler, compiled.backendSeconds)
                                 : handoff.withoutBackend());
  const ExportedGraph &exported = handoff.exported();
  compiled.callable = VT_TRY(
      withEagerGradients(tx, compiled.callable, exported, out.graphOutputs(), handoff.watch()));
  compiled.callable = VT_TRY(withFreedHistories(tx, compiled.callable, exported.inputs));
  compiled.callable = VT_TRY(withBackwardSteps(tx, compiled.callable));
  compiled.module = exported.module;
  std::vector<Rebuildable *> origins;
  for (const ExportedInput &input : exported.inputs) {
    if (input.placeholder && torchState(tx).errors.needsCopy(*input.placeholder))
      compiled.copiedInputs.push_back(origins.size());
    origins.push_back(VT_TRY(originOf(tx, input)));
  }
  return out.setGraphInputs(origins);
}

} // namespace

Result<CompiledGraph> compileGraph(Trace &tx, Rebuilder &out, PyObject *compiler,
                                   std::uint32_t &stepToEndAt) {
  Graph &graph = graphOf(tx);
  CompiledGraph compiled;
  compiled.operations = llvm::count_if(
      graph.nodes(), [](const Node *node) { return node->purity != Purity::ModeChange; });
  if (!graph.nodes().empty() || !out.graphOutputs().empty()) {
    compiled.errors = torchState(tx).errors.finish();
    VT_TRY(compileOperations(tx, out, compiler, stepToEndAt, compiled));
  }
  guardAssumptions(graph.shapeEnv(), tx.guards);
  return compiled;
}

} // namespace vartrack
