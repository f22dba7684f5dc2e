#include "capture/graph_survey.h"

#include "graph/aliases.h"
#include "graph/rules/layout.h"
#include "guards/mode_check.h"
#include "models/torch/devices.h"
#include "models/torch/modes.h"
#include "torch_abi/private_names.h"
#include "variables/core/trace_graph.h"
#include "variables/tensor_inputs.h"

namespace vartrack {
namespace {

// AOTAutograd chooses among attention's kernels once.
constexpr const char *kAttentionSettings[] = {
    "_C._get_flash_sdp_enabled",         "_C._get_math_sdp_enabled",
    "_C._get_mem_efficient_sdp_enabled", "_C._get_cudnn_sdp_enabled",
    "_C._get_overrideable_sdp_enabled",  "_C._get_math_sdp_allow_fp16_bf16_reduction"};

PyObject *attentionOrder(PyObject *getter, PyObject *) {
  const PyRef order = callObject(getter, {});
  return order ? PySequence_Tuple(order.get()) : nullptr;
}

const Reader kAttentionOrder = {ReaderId::AttentionOrder, "tuple({0}())", attentionOrder};

void guardReading(Trace &tx, const Source *source) {
  if (PyObject *value = tx.arena.keep(evaluate(source, {})))
    tx.guards.equals(source, value);
}

const Argument *keywordOf(const Node &call, PyObject *name) {
  for (const KeywordArgument &keyword : call.keywords)
    if (keyword.name == name || textOf(keyword.name) == textOf(name))
      return keyword.value.constant() == Py_None ? nullptr : &keyword.value;
  return nullptr;
}

// See vartrack._torch.releases.
bool torchHasFault(PyObject *name) {
  static PyObject *const hasFault = importFrom(torch_side::kReleases, "has_fault").release();
  const PyRef answer = callObject(hasFault, {name});
  if (!answer)
    PyErr_WriteUnraisable(hasFault);
  return answer.get() != Py_False;
}

bool isEmptyList(const Argument &argument) {
  return argument.sequence() && argument.sequence()->items().empty();
}

// Of a call that writes. One that gives nothing, as an assignment to items does, may be taken to.
bool changesHistory(const Node &call) {
  if (call.meta.tensor)
    return requiresGrad(&call) && !call.meta.tensor->isLeaf &&
           llvm::is_contained(call.writes, call.meta.tensor->storage);
  return calleeName(call).contains("setitem") && call.args.back().node() &&
         requiresGrad(call.args.back().node());
}

bool makesHistory(const Node &call) {
  const TensorMeta *result = call.meta.tensor;
  return result && result->requiresGrad && !result->isLeaf && !argumentWith(call, result->storage);
}

class Surveyor {
public:
  Surveyor(Trace &tx, llvm::ArrayRef<StorageId> tangled)
      : tx_(tx), inputs_(inputsOf(tx)), tangled_(tangled) {
    survey_.beginsInInferenceMode =
        callObject("is_inference_mode_enabled"_torch, {}).get() == Py_True;
  }

  Result<GraphSurvey> run(llvm::ArrayRef<const Node *> outputs) {
    const llvm::ArrayRef<const Node *> calls = graphOf(tx_).nodes();
    for (place_ = 0; place_ < calls.size(); ++place_)
      forEachCall(*calls[place_], [this](const Node &call) { visit(call); });
    for (const StorageId storage : addressed_)
      VT_TRY(inputs_.guardOffsets(storage));
    guardSettings();

    for (const StorageId storage : versioned_)
      survey_.unversioned.erase(storage);
    survey_.needsInferenceMode = firstInferenceWrite_.has_value();
    if (firstHistory_ && (survey_.beginsInInferenceMode || firstInferenceWrite_))
      obstruct(std::max(*firstHistory_, firstInferenceWrite_.value_or(0)),
               "recording gradients beside inference mode");
    // The fused node would be part of that history, and could not tell one result from another.
    if (firstInputHistory_ && !tx_.options.fullgraph && llvm::count_if(outputs, requiresGrad) > 1)
      obstruct(*firstInputHistory_,
               "changing an input's autograd history, beside several results that require grad");
    return std::move(survey_);
  }

private:
  void obstruct(std::size_t place, const char *what) {
    if (!survey_.obstacle || place < survey_.obstacle->place)
      survey_.obstacle = {place, what};
  }

  void visit(const Node &call) {
    const llvm::StringRef name = calleeName(call);
    hasAttention_ |= name.contains("attention");
    onAccelerator_ |= call.meta.tensor && call.meta.tensor->device.index >= 0;
    if (!firstHistory_ && makesHistory(call))
      firstHistory_ = place_;
    if (name.contains("as_strided") || name == "fill_diagonal_")
      visitStrided(call, name);
    forEachArgument(call, [&](const Node &argument) {
      if (argument.input && argument.meta.tensor && argument.meta.tensor->isNeg)
        obstruct(place_, "Inductor ignores that an input is negated lazily");
    });
    if (call.target == determinismSetting().setter && !tx_.options.fullgraph)
      obstruct(place_, "a backend makes a whole graph deterministic, or none of it");
    // Its decomposition counts the labels that follow a -1.
    if (name == "multilabel_margin_loss")
      obstruct(place_, "AOTAutograd computes multilabel_margin_loss wrongly");
    if (name == "lstm" && torchHasFault("miscompiles lstm"_py))
      obstruct(place_, "this release of AOTAutograd computes lstm wrongly");
    // It would be unrolled, or else use oneDNN's kernel without what its backward pass needs.
    if (name == "lstm" && !tx_.options.fullgraph && !call.meta.items.empty() &&
        call.meta.items[0].tensor->requiresGrad)
      obstruct(place_, "AOTAutograd cannot differentiate the fused kernels of lstm");
    // Functionalization takes the list for one that it does not own.
    if (!call.writes.empty() && name.contains("fused_") && llvm::any_of(call.args, isEmptyList))
      obstruct(place_, "a fused update with an empty list of tensors");
    if (const Argument *out = keywordOf(call, "out"_py))
      visitOut(*out, call.meta);
    const auto isInputs = [&](StorageId storage) { return inputs_.ownsStorage(storage); };
    if (!firstInputHistory_ && llvm::any_of(call.writes, isInputs) && changesHistory(call))
      firstInputHistory_ = place_;
    for (const StorageId storage : call.writes)
      if (const Node *target = argumentWith(call, storage); target && target->meta.tensor)
        visitWrite(*target);
  }

  // These address the storage, where any other operator addresses the tensor.
  void visitStrided(const Node &call, llvm::StringRef name) {
    const TensorMeta *input = call.args.empty() ? nullptr : call.args[0].tensor();
    const bool scatters = name == "as_strided_scatter" || name == "fill_diagonal_";
    if (!input || !(scatters || call.args.size() > 3 || keywordOf(call, "storage_offset"_py)))
      return;
    addressed_.push_back(input->storage);
    if (scatters && !input->storageOffset.is(0))
      obstruct(place_, "writing by strides to a tensor with a storage offset");
    if (inputs_.anyHasOffset(input->storage) && torchHasFault("miscounts offsets"_py))
      obstruct(place_, "as_strided with an offset, of an input that has one");
  }

  void visitOut(const Argument &out, const Meta &result) {
    if (const arg::Sequence *sequence = out.sequence())
      for (const auto &[item, meta] : llvm::zip(sequence->items(), result.items))
        visitOut(item, meta);
    const TensorMeta *before = out.tensor();
    if (!before || !result.tensor)
      return;
    // Torch warns when it resizes a tensor that has elements.
    if (!rules::expectSameSizes(before->sizes, result.tensor->sizes)) {
      if (inputs_.ownsStorage(before->storage) || !before->numel().is(0))
        obstruct(place_, "resizing the tensor that is given as out=");
    } else if (!rules::isContiguous(*before)) {
      obstruct(place_, "out= with a tensor that is not contiguous");
    }
  }

  void visitWrite(const Node &target) {
    const TensorMeta &meta = *target.meta.tensor;
    const auto through = [&](llvm::StringRef name) {
      return comesThrough(target, [&](const Node &view) { return calleeName(view) == name; });
    };
    if (through("unfold"))
      obstruct(place_, "writing to a view from unfold()");
    forEachLayer(meta, [&](const TensorMeta &layer) {
      if (llvm::is_contained(tangled_, layer.storage))
        obstruct(place_, "writing to inputs that overlap and differ in storage, dtype or history");
    });
    if (!inputs_.ownsStorage(meta.storage))
      return;
    if (through("as_strided") && inputs_.anyHasOffset(meta.storage))
      obstruct(place_, "writing by strides to a tensor with a storage offset");
    if (through("as_strided"))
      addressed_.push_back(meta.storage);
    if (meta.isInference && !survey_.beginsInInferenceMode && !firstInferenceWrite_)
      firstInferenceWrite_ = place_;
    const bool keepsVersion = !meta.isInference && through("_get_data_attr");
    (keepsVersion ? survey_.unversioned : versioned_).insert(meta.storage);
  }

  void guardSettings() {
    SourceTable &sources = tx_.sources;
    tx_.guards.holds(backendSettingsStay(), {sources.pinned(Py_None)});
    if (hasAttention_)
      for (const char *getter : kAttentionSettings)
        guardedReading(tx_, getter);
    if (!onAccelerator_)
      return;
    currentDeviceIndex(tx_);
    if (hasAttention_)
      guardReading(tx_, sources.derived(sources.pinned(torch_private::getSdpPriorityOrder()),
                                        kAttentionOrder));
  }

  Trace &tx_;
  TensorInputs &inputs_;
  const llvm::ArrayRef<StorageId> tangled_;
  GraphSurvey survey_;
  std::size_t place_ = 0;
  std::vector<StorageId> addressed_;
  llvm::DenseSet<StorageId> versioned_;
  std::optional<std::size_t> firstHistory_, firstInputHistory_, firstInferenceWrite_;
  bool hasAttention_ = false, onAccelerator_ = false;
};

} // namespace

Result<GraphSurvey> surveyGraph(Trace &tx, llvm::ArrayRef<const Node *> outputs,
                                llvm::ArrayRef<StorageId> tangled) {
  return Surveyor(tx, tangled).run(outputs);
}

} // namespace vartrack
