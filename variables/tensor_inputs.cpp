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

#include <llvm/ADT/MapVector.h>

#include <numeric>

namespace vartrack {
namespace {

template <bool Stride> PyObject *extentOf(PyObject *tensor, PyObject *key) {
  if (!isTensor(tensor))
    return nullptr;
  const std::size_t dim = PyLong_AsSize_t(key);
  TensorFields fields;
  if (!readTensor(tensor, fields) || dim >= fields.sizes.size())
    return nullptr;
  return PyLong_FromLongLong((Stride ? fields.strides : fields.sizes)[dim]);
}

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
const Reader kSize = {ReaderId::TensorSize, "{0}.size({1})", extentOf<false>};
const Reader kStride = {ReaderId::TensorStride, "{0}.stride({1})", extentOf<true>};
const Reader kKeys = {ReaderId::TensorKeys, "dispatch_keys({0})", keysOf};

// The marks that mark_dynamic() and its kin leave on a tensor. They choose between equally right
// graphs, so they are read without guards.
class Marks {
public:
  explicit Marks(PyObject *tensor) : dict_(PyRef::steal(PyObject_GenericGetDict(tensor, nullptr))) {
    dismiss({PyExc_AttributeError});
  }

  PyObject *find(PyObject *name) const {
    return dict_ ? PyDict_GetItem(dict_.get(), name) : nullptr;
  }

  std::uint64_t dims(PyObject *name, std::size_t rank) const {
    PyObject *set = find(name);
    std::uint64_t bits = 0;
    for (std::size_t dim = 0; set && PySet_CheckExact(set) && dim < rank; ++dim)
      if (contains(set, dim) || contains(set, static_cast<long>(dim) - static_cast<long>(rank)))
        bits |= std::uint64_t{1} << dim;
    return bits;
  }

private:
  static bool contains(PyObject *set, long dim) {
    const PyRef number = PyRef::steal(PyLong_FromLong(dim));
    const bool found = number && PySet_Contains(set, number.get()) == 1;
    dismiss({PyExc_MemoryError});
    return found;
  }

  PyRef dict_;
};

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

// Bit i is for size i, and bit rank + i for stride i.
std::uint64_t varyingExtents(Trace &tx, const Source *source, const TensorFields &fields,
                             const Marks &marks, bool isState) {
  constexpr std::size_t kMostDims = 31;
  const std::size_t rank = fields.sizes.size();
  if (rank == 0 || rank > kMostDims)
    return 0;
  const std::optional<bool> dynamic = tx.options.dynamic;
  std::uint64_t varying = 0;
  if (!isState && dynamic != false && tx.options.history) {
    llvm::SmallVector<std::int64_t, 10> extents(fields.sizes.begin(), fields.sizes.end());
    extents.append(fields.strides);
    varying = tx.options.history->observe(source, extents);
  }
  if (!isState && dynamic == true)
    varying = (std::uint64_t{1} << 2 * rank) - 1;
  for (PyObject *name : {torch_private::dynamicMark(), torch_private::weakDynamicMark(),
                         torch_private::unbackedMark()})
    varying |= marks.dims(name, rank);
  return varying & ~marks.dims(torch_private::staticMark(), rank);
}

// Gives `meta` its sizes and strides, and puts wildcards into `fields` where those vary.
void describeExtents(Trace &tx, const Source *source, std::uint64_t varying, TensorFields &fields,
                     TensorMeta &meta) {
  meta.sizes.assign(fields.sizes.begin(), fields.sizes.end());
  meta.strides.assign(fields.strides.begin(), fields.strides.end());
  if (varying == 0)
    return;
  const TensorFields real = fields;
  const std::size_t rank = real.sizes.size();
  const auto symbol = [&](const Reader &reader, std::size_t dim, std::int64_t value) {
    PyObject *key = tx.arena.keep(PyRef::steal(PyLong_FromSize_t(dim)));
    return sizeSymbol(tx, tx.sources.derived(source, reader, key), value);
  };
  for (std::size_t dim = 0; dim < rank; ++dim) {
    if ((varying >> dim & 1) && real.sizes[dim] >= 2) {
      meta.sizes[dim] = symbol(kSize, dim, real.sizes[dim]);
      fields.sizes[dim] = kAnyExtent;
    }
  }

  // From the innermost dimension outwards, a stride is usually the span of an earlier dimension.
  llvm::SmallVector<std::size_t, 5> order(rank);
  std::iota(order.rbegin(), order.rend(), 0);
  llvm::stable_sort(order, [&](auto a, auto b) { return real.strides[a] < real.strides[b]; });
  for (std::size_t position = 0; position < rank; ++position) {
    const std::size_t dim = order[position];
    const auto earlier = llvm::reverse(llvm::ArrayRef<std::size_t>(order).take_front(position));
    const auto inner = llvm::find_if(earlier, [&](std::size_t other) {
      return real.sizes[other] * real.strides[other] == real.strides[dim];
    });
    if (inner != earlier.end()) {
      meta.strides[dim] = meta.sizes[*inner] * meta.strides[*inner];
      if (!meta.strides[dim].isStatic())
        fields.strides[dim] = strideSpanning(*inner);
    } else if ((varying >> (rank + dim) & 1) && real.strides[dim] >= 2) {
      meta.strides[dim] = symbol(kStride, dim, real.strides[dim]);
      fields.strides[dim] = kAnyExtent;
    }
  }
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

// A refusal guards its reason, so that other tensors are not refused along with this one.
Status checkKind(Trace &tx, Var tensor, TensorFields &fields, TensorMeta &meta) {
  PyObject *real = tensor->real();
  const std::uint64_t keys = dispatchKeysOf(real);
  const KeyTraits &traits = traitsOf(keys);
  const bool isWrapper = traits.python && asObject(Py_TYPE(real)) != torch_private::fakeTensor();
  if (!traits.foreign.empty() || isWrapper || !readTensor(real, fields)) {
    readAndGuard(tx, kKeys, real, tensor->source());
    return tx.unsupported(BreakReason::TensorKind, "a {} with dispatch key {}",
                          Py_TYPE(real)->tp_name, traits.python ? "Python" : traits.foreign);
  }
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

PyObject *answerOf(PyObject *object, PyObject *question) {
  const TorchFunctionOff noOverrides;
  return callObject(question, {object}).release();
}

const Reader kAnswer = {ReaderId::Answer, "{1}({0})", answerOf};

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

  const Marks marks(real);
  const bool isState =
      PyObject_TypeCheck(real, asType("nn.Parameter"_torch)) || isModuleBuffer(source);
  describeExtents(tx_, source, varyingExtents(tx_, source, fields, marks, isState), fields, meta);
  tx_.guards.holds(tensorMatches(real, std::move(fields)), {source});
  meta.storage = storageFor(real);
  if (llvm::is_contained(gainedGrad_, meta.storage))
    return sharesGainedGrad(tx_);
  Graph &graph = graphOf(tx_);
  const TensorMeta *kept = graph.keep(std::move(meta));
  admitted_.push_back({tensor, kept->storage, kept});
  anyIsSubclass_ |= !isPlainTensorType(Py_TYPE(real));

  const bool isStatic =
      isState || isOptimizerState(source) || marks.find(torch_private::staticAddressMark());
  return graph.placeholder({tensor, real, source, "tensor", isStatic}, Meta::ofTensor(kept));
}

Result<const Node *> TensorInputs::admitComputed(PyObject *example, Rebuildable *origin) {
  TensorFields fields;
  TensorMeta meta;
  if (!readTensor(example, fields) || !describeFields(example, fields, meta))
    return tx_.unsupported(BreakReason::TensorKind, "a tensor with this dtype or device");
  describeExtents(tx_, nullptr, 0, fields, meta);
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
  PyObject *function = preludeObject(question);
  PyObject *answer =
      function ? tx.arena.keep(PyRef::steal(answerOf(object->real(), function))) : nullptr;
  if (answer)
    tx.guards.equals(tx.sources.derived(object->source(), kAnswer, function), answer);
  else
    dismissRefusal();
  return answer;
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
