#include "variables/tensor_inputs.h"

#include "graph/aliases.h"

#include "guards/overlap.h"
#include "guards/tensor_check.h"
#include "side_effects/rebuilder.h"
#include "torch_abi/dispatch_keys.h"
#include "torch_abi/private_names.h"
#include "variables/core/prelude.h"
#include "variables/core/real_objects.h"
#include "variables/number.h"
#include "variables/tensor_extents.h"
#include "variables/wrapping.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/Support/SaveAndRestore.h>

namespace vartrack {
namespace {

PyObject *propertyOf(PyObject *tensor, PyObject *name) {
  return isTensor(tensor) ? tensorProperty(tensor, name).release() : nullptr;
}

PyObject *keysOf(PyObject *tensor, PyObject *) {
  return isTensor(tensor) ? PyLong_FromUnsignedLongLong(dispatchKeysOf(tensor)) : nullptr;
}

PyObject *isLeafOrViewOfOne(PyObject *tensor, PyObject *) {
  if (!isTensor(tensor))
    return nullptr;
  const PyRef base =
      isViewOfGrad(tensor) ? tensorProperty(tensor, torch_private::baseAttribute()) : PyRef();
  return tensorProperty(base ? base.get() : tensor, "is_leaf"_py).release();
}

const Reader kOfLeaf = {ReaderId::TensorOfLeaf, "is_leaf_or_view_of_one({0})", isLeafOrViewOfOne};
const Reader kKeys = {ReaderId::TensorKeys, "dispatch_keys({0})", keysOf};

bool endsInName(const Source *source, std::string_view name) {
  const auto *item = source ? get_if<step::DictItem>(&source->step) : nullptr;
  return item && PyUnicode_CheckExact(item->key) && textOf(item->key) == name;
}

bool isModuleBuffer(const Source *source) { return endsInName(source->base, "_buffers"); }

// As in optimizer.state[parameter]["exp_avg"].
bool isOptimizerState(const Source *source) {
  const Source *entry = source->base;
  return entry && get_if<step::DictItemAt>(&entry->step) && endsInName(entry->base, "state");
}

// Fills in all but the extents and the storage. False for a dtype or device that is not modelled.
bool describeFields(PyObject *tensor, const TensorFields &fields, TensorMeta &meta) {
  const std::optional<DType> dtype = dtypeFrom(fields.dtype.get());
  const std::optional<Device> device = deviceFrom(fields.device.get());
  if (!dtype || !device)
    return false;
  const KeyTraits &traits = traitsOf(fields.keys);
  meta.dtype = *dtype;
  meta.device = *device;
  meta.storageOffset = fields.storageOffset;
  meta.requiresGrad = fields.requiresGrad;
  // Asking a view would renew its grad_fn, and so change what later operators on it do.
  meta.isLeaf = !fields.requiresGrad ||
                (!isViewOfGrad(tensor) && tensorProperty(tensor, "is_leaf"_py).get() == Py_True);
  meta.isInference = !traits.tracksViews;
  meta.isConj = traits.conjugate;
  meta.isNeg = traits.negative;
  return true;
}

// A wrapper is given a stand-in for its wrapping, and a jagged one no extents.
// A refusal guards its reason, so that other tensors are not refused along with this one.
Status checkKind(Trace &tx, Var tensor, TensorFields &fields, TensorMeta &meta) {
  PyObject *real = tensor->real();
  const std::uint64_t keys = dispatchKeysOf(real);
  const KeyTraits &traits = traitsOf(keys);
  const bool dispatches = traits.python && asObject(Py_TYPE(real)) != torch_private::fakeTensor();
  const bool isWrapper = dispatches && !tx.options.standsAlone && wrapsTensors(tx, tensor);
  if (isWrapper && llvm::StringRef(traits.foreign).contains("Nested")) {
    readAndGuard(tx, kKeys, real, tensor->source());
    fields = {.dtype = PyRef::borrow(VT_TRY(readProperty(tx, tensor, "dtype"_py))->real()),
              .device = PyRef::borrow(VT_TRY(readProperty(tx, tensor, "device"_py))->real()),
              .keys = keys,
              .requiresGrad =
                  VT_TRY(readProperty(tx, tensor, "requires_grad"_py))->real() == Py_True};
  } else if (!traits.foreign.empty() || dispatches != isWrapper || !readTensor(real, fields)) {
    readAndGuard(tx, kKeys, real, tensor->source());
    return tx.unsupported(BreakReason::TensorKind, "a {} with dispatch key {}",
                          Py_TYPE(real)->tp_name, traits.python ? "Python" : traits.foreign);
  }
  meta.wrapping = isWrapper ? Py_None : nullptr;
  if (describeFields(real, fields, meta))
    return done;
  VT_TRY(readProperty(tx, tensor, "dtype"_py));
  VT_TRY(readProperty(tx, tensor, "device"_py));
  return tx.unsupported(BreakReason::TensorKind, "a tensor with this dtype or device");
}

Failure sharesGainedGrad(Trace &tx) {
  return tx.unsupported(
      BreakReason::Autograd,
      "an input comes to require grad in place, and shares its memory with another");
}

const Reader kProperty = {ReaderId::TensorProperty, "getattr({0}, {1})", propertyOf};

} // namespace

StorageId TensorInputs::storageFor(PyObject *tensor) {
  StorageId &storage = storages_[storageOf(tensor)];
  if (storage == 0) {
    storage = graphOf(tx_).newStorage();
    inputStorages_.insert(storage);
  }
  return storage;
}

Result<const Node *> TensorInputs::admit(Var tensor) {
  PyObject *real = tensor->real();
  const Source *source = tensor->source();
  if (!source)
    return tx_.unsupported(BreakReason::TensorKind, "a tensor that is a constant of the code");
  TensorFields fields;
  TensorMeta meta;
  VT_TRY(checkKind(tx_, tensor, fields, meta));

  if (tx_.options.standsAlone)
    meta.device = Device();

  const bool isState =
      admitsPartOfState_ || PyObject_TypeCheck(real, asType("nn.Parameter"_torch)) ||
      isModuleBuffer(source) || (meta.wrapping && endsInName(source->base, "_parameters"));
  const bool isStatic = isState || isOptimizerState(source) || hasStaticAddress(real);
  Graph &graph = graphOf(tx_);
  anyIsSubclass_ |= !isPlainTensorType(Py_TYPE(real));
  if (traitsOf(fields.keys).foreign.empty())
    guardExtents(tx_, tensor, std::move(fields), isState, meta);
  if (meta.wrapping) {
    const llvm::SaveAndRestore<bool> passOn(admitsPartOfState_, isState);
    VT_TRY(admitWrapped(tx_, tensor, !traitsOf(dispatchKeysOf(real)).foreign.empty(), meta));
    const Node *node = graph.placeholder({tensor, real, source, "tensor", isStatic},
                                         Meta::ofTensor(graph.keep(std::move(meta))));
    readRaggedSize(*node);
    return node;
  }
  meta.storage = storageFor(real);
  if (llvm::is_contained(gainedGrad_, meta.storage))
    return sharesGainedGrad(tx_);
  const TensorMeta *kept = graph.keep(std::move(meta));
  admitted_.push_back({tensor, kept->storage, kept});
  return graph.placeholder({tensor, real, source, "tensor", isStatic}, Meta::ofTensor(kept));
}

Result<const Node *> TensorInputs::admitComputed(PyObject *example, Rebuildable *origin) {
  TensorFields fields;
  TensorMeta meta;
  if (!readTensor(example, fields) || !describeFields(example, fields, meta))
    return tx_.unsupported(BreakReason::TensorKind, "a tensor with this dtype or device");
  meta.sizes.assign(fields.sizes.begin(), fields.sizes.end());
  meta.strides.assign(fields.strides.begin(), fields.strides.end());
  meta.storage = storageFor(example);
  Graph &graph = graphOf(tx_);
  return graph.placeholder({origin, example, nullptr, "tensor"},
                           Meta::ofTensor(graph.keep(std::move(meta))));
}

Status TensorInputs::admitWrites(llvm::ArrayRef<StorageId> storages) {
  for (const StorageId storage : storages) {
    if (llvm::is_contained(frozen_, storage) || (allFrozen_ && ownsStorage(storage)))
      return tx_.unsupported(BreakReason::TensorOperation,
                             "writing to memory that is shared with what follows the graph");
    if (ownsStorage(storage))
      written_.push(tx_.undo, storage);
  }
  return done;
}

Status TensorInputs::freezeAll() {
  if (!written_.empty())
    return tx_.unsupported(BreakReason::TensorOperation,
                           "reading memory that the graph may write to");
  freezeAllFromNow();
  return done;
}

Status TensorInputs::gainGrad(StorageId storage) {
  const auto sharers =
      llvm::count_if(admitted_, [&](const Admitted &in) { return in.storage == storage; });
  if (sharers > 1)
    return sharesGainedGrad(tx_);
  if (sharers == 1)
    gainedGrad_.push(tx_.undo, storage);
  return done;
}

Status TensorInputs::checkNoLeafIn(StorageId storage) {
  for (const Admitted &input : admitted_) {
    if (input.storage != storage || !input.meta->requiresGrad)
      continue;
    if (readAndGuard(tx_, kOfLeaf, input.tensor->real(), input.tensor->source()) != Py_False)
      return tx_.unsupported(BreakReason::Autograd, "a view of a leaf is changed in place");
  }
  return done;
}

Status TensorInputs::guardOffsets(StorageId storage) {
  for (const Admitted &input : admitted_)
    if (input.storage == storage)
      VT_TRY(readProperty(tx_, input.tensor, "storage_offset"_py));
  return done;
}

Status TensorInputs::guardContents(const Node &placeholder) {
  auto *tensor = dynamic_cast<Var>(placeholder.input->origin);
  tx_.guards.isObject(tensor->source(), tensor->real());
  if (!placeholder.meta.tensor->isInference)
    VT_TRY(readProperty(tx_, tensor, torch_private::versionAttribute()));
  return done;
}

bool TensorInputs::anyHasOffset(StorageId storage) const {
  return llvm::any_of(admitted_, [&](const Admitted &input) {
    return input.storage == storage && !input.meta->storageOffset.is(0);
  });
}

void TensorInputs::guardPlaces(llvm::ArrayRef<Admitted> sharers) {
  std::vector<PyObject *> examples;
  std::vector<const Source *> sources;
  std::vector<int> itemSizes;
  for (const Admitted &input : sharers) {
    examples.push_back(input.tensor->real());
    sources.push_back(input.tensor->source());
    itemSizes.push_back(itemSize(input.meta->dtype));
  }
  if (auto apart = lieApart(itemSizes); apart->holds(examples))
    return tx_.guards.holds(std::move(apart), sources);
  static_cast<void>(guardOffsets(sharers.front().storage));
  overlapping_.push_back(sharers.front().storage);
}

const Node *TensorInputs::admitSpan(llvm::ArrayRef<const Node *> placeholders) {
  TensorMeta span = *placeholders.front()->meta.tensor;
  Sym length = 0;
  for (const Node *node : placeholders) {
    const TensorMeta &meta = *node->meta.tensor;
    Result<bool> isLast = decide(endOf(meta).gt(length));
    if (meta.requiresGrad || meta.isConj || meta.isNeg || meta.dtype != span.dtype ||
        meta.isInference != span.isInference || isLast.failed())
      return nullptr;
    length = *isLast ? endOf(meta) : length;
  }
  const Input &first = *placeholders.front()->input;
  PyObject *make = tx_.arena.keep(importFrom(torch_side::kPlain, "span_of"));
  const PyRef count = PyRef::steal(PyLong_FromLongLong(length.hint().value_or(0)));
  const PyRef example = make && count ? callObject(make, {first.example, count.get()}) : PyRef();
  if (!example) {
    dismissRefusal();
    return nullptr;
  }
  span.sizes = {length};
  span.strides = {1};
  span.storageOffset = 0;
  Graph &graph = graphOf(tx_);
  Rebuildable *origin = callAtReplay(tx_.arena, make, {first.origin, numberFrom(tx_, length)});
  return graph.placeholder({origin, example.get(), nullptr, "span"},
                           Meta::ofTensor(graph.keep(std::move(span))));
}

void TensorInputs::guardSharing() {
  if (written_.empty() || admitted_.size() < 2)
    return;
  const llvm::DenseSet<StorageId> isWritten(written_.begin(), written_.end());
  std::vector<Admitted> inputs = admitted_;
  const auto others = std::stable_partition(inputs.begin(), inputs.end(), [&](const Admitted &in) {
    return isWritten.contains(in.storage);
  });
  std::vector<PyObject *> examples;
  std::vector<const Source *> sources;
  llvm::MapVector<StorageId, llvm::SmallVector<Admitted, 1>> sharers;
  for (const Admitted &input : inputs) {
    examples.push_back(input.tensor->real());
    sources.push_back(input.tensor->source());
    if (isWritten.contains(input.storage))
      sharers[input.storage].push_back(input);
  }
  tx_.guards.holds(storageSharedAs(examples, others - inputs.begin()), sources);
  for (const auto &[storage, group] : sharers)
    if (group.size() > 1)
      guardPlaces(group);
  if (!storagesOverlap(examples, others - inputs.begin()))
    return;
  for (const auto &[storage, group] : sharers) {
    std::iter_swap(examples.begin(), llvm::find(examples, group.front().tensor->real()));
    if (storagesOverlap(examples, 1))
      overlaid_.push_back(storage);
  }
}

bool isViewOfGrad(PyObject *tensor) {
  const PyRef base = tensorProperty(tensor, torch_private::baseAttribute());
  return base && isTensor(base.get()) &&
         tensorProperty(base.get(), "requires_grad"_py).get() == Py_True;
}

PyObject *guardedAnswer(Trace &tx, const Helper *question, Var object) {
  const Answer answer = askUnobserved(tx, preludeObject(question), object);
  if (answer.value)
    tx.guards.equals(answer.source, answer.value);
  return answer.value;
}

Result<Var> readProperty(Trace &tx, Var tensor, PyObject *name) {
  PyObject *value = tx.arena.keep(tensorProperty(tensor->real(), name));
  if (!value)
    return tx.unsupported(BreakReason::TensorKind, "{} of this tensor", textOf(name));
  const Source *source = tx.sources.derived(tensor->source(), kProperty, name);
  tx.guards.equals(source, value);
  return tx.pinned(value);
}

} // namespace vartrack
