#include "torch_abi/tensor_fields.h"

#include "support/cpython.h"
#include "torch_abi/global_modes.h"
#include "torch_abi/probing.h"
#include "torch_abi/tensor_layout.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <bit>
#include <optional>

namespace vartrack {
namespace {

using namespace probing;

// --- Through the public getters.

// Uses TensorBase's own descriptor, whatever a subclass has put in its place.
PyRef baseAttribute(PyObject *tensor, PyObject *name) {
  PyObject *found = cpython::typeLookup(asType("_C.TensorBase"_torch), name);
  if (found && Py_IS_TYPE(found, &PyGetSetDescr_Type))
    return PyRef::steal(PyGetSetDescr_Type.tp_descr_get(found, tensor, nullptr));
  return invoke(found, {tensor});
}

bool readInts(const PyRef &tuple, llvm::SmallVectorImpl<std::int64_t> &out) {
  out.clear();
  if (!tuple || !PyTuple_Check(tuple.get()))
    return false;
  for (PyObject *item : itemsOf(tuple.get())) {
    if (!PyLong_CheckExact(item))
      return false;
    out.push_back(PyLong_AsLongLong(item));
  }
  return true;
}

std::uint64_t keysThroughGetters(PyObject *tensor) {
  return bitsOf(invoke("_C._dispatch_keys"_torch, {tensor}));
}

bool readThroughGetters(PyObject *tensor, TensorFields &out) {
  const TorchFunctionOff off;
  const bool read = readInts(baseAttribute(tensor, "shape"_py), out.sizes) &&
                    readInts(baseAttribute(tensor, "stride"_py), out.strides) &&
                    (out.dtype = baseAttribute(tensor, "dtype"_py)) &&
                    (out.device = baseAttribute(tensor, "device"_py));
  dismissRefusal();
  out.requiresGrad = baseAttribute(tensor, "requires_grad"_py).get() == Py_True;
  out.storageOffset = unsignedOf(baseAttribute(tensor, "storage_offset"_py));
  out.keys = keysThroughGetters(tensor);
  return read;
}

const void *storageThroughGetters(PyObject *tensor) {
  const TorchFunctionOff off;
  const PyRef storage = baseAttribute(tensor, "untyped_storage"_py);
  return reinterpret_cast<const void *>(unsignedOf(attributeOf(storage.get(), "_cdata"_py)));
}

// --- Directly.

bool viewDirectly(const TensorLayout &layout, PyObject *tensor, TensorView &out) {
  const TensorLayout::Impl *impl = layout.implOf(tensor);
  out.keys = layout.keys(impl);
  if (layout.answersItself(impl))
    return false;
  out.rank = layout.rank(impl);
  const bool isInline = out.rank <= TensorLayout::kInlineRank;
  out.sizes =
      isInline ? layout.extents(impl) : loadAt<const std::int64_t *>(layout.extents(impl), 0);
  out.strides = out.sizes + (isInline ? TensorLayout::kInlineRank : out.rank);
  out.storageOffset = layout.storageOffset(impl);
  out.dtypeAndDevice = layout.dtypeAndDevice(impl);
  out.requiresGrad = layout.requiresGrad(impl);
  return true;
}

// Finds the offsets, and tries them on samples.
class FoundLayout : public TensorLayout {
public:
  static std::optional<FoundLayout> discover();

private:
  static constexpr std::size_t kImplWords = 22, kAutogradWords = 20;
  static constexpr std::size_t kWordsFromRank = 2 * kInlineRank + 5; // The keys are the last.

  static bool findWord(const void *base, std::size_t words, std::uint64_t value, std::size_t &at) {
    for (at = 0; at < words * kWord; at += kWord)
      if (loadAt<std::uint64_t>(base, at) == value)
        return true;
    return false;
  }
  static bool findWord(const void *base, std::size_t words, const void *value, std::size_t &at) {
    return value && findWord(base, words, reinterpret_cast<std::uintptr_t>(value), at);
  }
  bool locate(PyObject *sample);
  bool agreesOn(PyObject *samples) const;
  bool locatePolicies(PyObject *samples);
  bool locateAutograd(PyObject *leaf, PyObject *grad, PyObject *spare);
  bool agreesOnAutograd(PyObject *samples) const;
};

// The first is searched for its sizes. Each of the others differs in dtype or device.
constexpr char kSamples[] = R"((
    torch.empty((7919, 0, 11), dtype=torch.float32, device="cpu"),
    torch.empty((2, 3, 4), dtype=torch.float64, device="cpu", requires_grad=True)[1:].mT,
    torch.empty((2, 3, 1, 2, 3, 2, 2), dtype=torch.int64, device="cpu"),
    torch.empty((), dtype=torch.float32, device="meta", requires_grad=True),
))";

constexpr std::size_t kFirstSampleRank = 3, kFirstSampleSize = 7919;

// The second becomes the gradient of the first, and the third stops requiring one.
constexpr char kAutogradSamples[] = R"(torch.inference_mode(False)(lambda: (
    leaf := torch.empty(2, dtype=torch.float32, device="cpu", requires_grad=True),
    torch.empty_like(leaf),
    torch.empty_like(leaf, requires_grad=True),
    torch.empty_like(leaf, requires_grad=True),
    leaf.clone(),
    leaf[1:],
))())";

// Wrappers: each but the first answers for one thing itself.
constexpr char kWrapperSamples[] = R"((lambda cls: tuple(
    torch.Tensor._make_wrapper_subclass(cls, (2, 3), device="cpu", **option)
    for option in (
        {},
        {"dispatch_sizes_strides_policy": "strides"},
        {"dispatch_sizes_strides_policy": "sizes"},
        {"dispatch_device": True},
        {"dispatch_layout": True},
    )
))(type("Sample", (torch.Tensor,), {"__torch_dispatch__": classmethod(lambda *_: NotImplemented)})))";

bool FoundLayout::locate(PyObject *sample) {
  const std::size_t objectWords = asType("_C.TensorBase"_torch)->tp_basicsize / kWord;
  const std::uint64_t address = unsignedOf(baseAttribute(sample, "_cdata"_py));
  if (!address || !findWord(sample, objectWords, address, implAt))
    return false;
  const Impl *impl = implOf(sample);
  if (!findWord(impl, kImplWords, kFirstSampleSize, rankAt) || rankAt == 0)
    return false;
  rankAt -= kWord;
  return rank(impl) == kFirstSampleRank &&
         findWord(impl, rankAt / kWord + kWordsFromRank, keysThroughGetters(sample), keysAt) &&
         findWord(impl, kImplWords, storageThroughGetters(sample), storageAt);
}

bool FoundLayout::agreesOn(PyObject *samples) const {
  llvm::SmallVector<std::uint32_t, 4> codes;
  for (PyObject *sample : itemsOf(samples)) {
    TensorFields told;
    TensorView seen;
    if (!readThroughGetters(sample, told) || !viewDirectly(*this, sample, seen) ||
        seen.rank != told.sizes.size() || seen.keys != told.keys ||
        seen.requiresGrad != told.requiresGrad || seen.storageOffset != told.storageOffset ||
        !std::equal(told.sizes.begin(), told.sizes.end(), seen.sizes) ||
        !std::equal(told.strides.begin(), told.strides.end(), seen.strides) ||
        storage(implOf(sample)) != storageThroughGetters(sample) ||
        llvm::is_contained(codes, seen.dtypeAndDevice))
      return false;
    codes.push_back(seen.dtypeAndDevice);
  }
  return true;
}

// Each option sets two bits. The lower is the policy in force, which symbolic sizes set as well.
bool FoundLayout::locatePolicies(PyObject *samples) {
  PyObject *plain = PyTuple_GET_ITEM(samples, 0);
  for (PyObject *sample : itemsOf(samples).drop_front()) {
    const std::uint64_t added = flags(implOf(sample)) & ~flags(implOf(plain));
    policyBits |= added & -added;
  }
  return std::popcount(policyBits) == PyTuple_GET_SIZE(samples) - 1 &&
         agreesOn(tupleOf({plain}).get());
}

bool FoundLayout::locateAutograd(PyObject *leaf, PyObject *grad, PyObject *spare) {
  const char *(*metaOf)(const Impl *) = nullptr;
  if (!bind(metaOf, "libc10.so", "_ZNK3c1010TensorImpl13autograd_metaEv") ||
      PyObject_SetAttr(leaf, "grad"_py, grad) < 0)
    return false;
  const char *meta = metaOf(implOf(leaf)), *spareMeta = metaOf(implOf(spare));
  if (!spareMeta || !findWord(implOf(leaf), rankAt / kWord, meta, autograd.metaAt) ||
      !findWord(implOf(leaf), rankAt / kWord, leaf, autograd.objectAt) ||
      !findWord(meta, kAutogradWords - 1, implOf(grad), autograd.gradAt))
    return false;
  const std::string before(spareMeta, kAutogradWords * kWord);
  if (PyObject_SetAttr(spare, "requires_grad"_py, Py_False) < 0)
    return false;
  autograd.requiresGradAt =
      std::mismatch(before.begin(), before.end(), spareMeta).second - spareMeta;
  autograd.undefined = loadAt<const Impl *>(spareMeta, autograd.gradAt);
  autograd.ordinaryClass = loadAt<const void *>(meta, 0);
  return autograd.requiresGradAt < before.size();
}

bool FoundLayout::agreesOnAutograd(PyObject *samples) const {
  const auto agrees = [&](PyObject *sample) {
    const PyRef isLeaf = baseAttribute(sample, "is_leaf"_py);
    const PyRef grad = isLeaf.get() == Py_True ? baseAttribute(sample, "grad"_py) : PyRef();
    const bool isView = baseAttribute(sample, "_base"_py).get() != Py_None;
    return requiresGrad(implOf(sample)) == askRequiresGrad(implOf(sample)) &&
           peekIsLeaf(sample) == (isView ? nullptr : isLeaf.get()) &&
           peekGradOfLeaf(sample) == grad.get();
  };
  return llvm::all_of(itemsOf(samples), agrees);
}

std::optional<FoundLayout> FoundLayout::discover() {
  FoundLayout layout;
  if (!bind(layout.askRequiresGrad, "libc10.so", "_ZNK3c1010TensorImpl13requires_gradEv"))
    return std::nullopt;
  layout.tensorType = asType("Tensor"_torch);
  layout.parameterType = asType("nn.Parameter"_torch);
  layout.pythonKey = bitsOf(invoke("_C.DispatchKeySet"_torch, {"_C.DispatchKey.Python"_torch}));

  if (!layout.pythonKey || !holdsForSamples(kSamples, [&](PyObject *samples) {
        return layout.locate(PyTuple_GET_ITEM(samples, 0)) && layout.agreesOn(samples);
      }))
    return std::nullopt;
  if (!holdsForSamples(kWrapperSamples, [&](PyObject *all) { return layout.locatePolicies(all); }))
    layout.policyBits = 0;
  if (!holdsForSamples(kAutogradSamples, [&](PyObject *samples) {
        const llvm::ArrayRef<PyObject *> each = itemsOf(samples);
        return layout.locateAutograd(each[0], each[1], each[2]) && layout.agreesOnAutograd(samples);
      }))
    layout.autograd = {};
  return layout;
}

Discovered<FoundLayout> foundLayout;

const TensorLayout *tensorLayout() { return TensorLayout::known = foundLayout.get(); }

} // namespace

bool isTensor(PyObject *object) {
  return isPlainTensorType(Py_TYPE(object)) ||
         PyType_IsSubtype(Py_TYPE(object), asType("_C.TensorBase"_torch));
}

bool isPlainTensorType(PyTypeObject *type) {
  return type == asType("nn.Parameter"_torch) || type == asType("Tensor"_torch);
}

bool viewTensor(PyObject *tensor, TensorView &out) {
  const TensorLayout *layout = tensorLayout();
  return layout && viewDirectly(*layout, tensor, out);
}

bool readTensor(PyObject *tensor, TensorFields &out) {
  // Tensors that agree in keys, dtype and device differ only in what the view shows.
  struct Kind {
    std::uint64_t keys;
    std::uint32_t dtypeAndDevice;
    PyObject *dtype, *device;
  };
  static llvm::SmallVector<Kind, 8> kinds;

  TensorView view;
  if (!viewTensor(tensor, view))
    return readThroughGetters(tensor, out);
  for (const Kind &kind : kinds) {
    if (kind.keys != view.keys || kind.dtypeAndDevice != view.dtypeAndDevice)
      continue;
    out.sizes.assign(view.sizes, view.sizes + view.rank);
    out.strides.assign(view.strides, view.strides + view.rank);
    out.dtype = PyRef::borrow(kind.dtype);
    out.device = PyRef::borrow(kind.device);
    out.storageOffset = view.storageOffset;
    out.keys = view.keys;
    out.requiresGrad = view.requiresGrad;
    return true;
  }
  if (!readThroughGetters(tensor, out))
    return false;
  kinds.push_back(
      {view.keys, view.dtypeAndDevice, Py_NewRef(out.dtype.get()), Py_NewRef(out.device.get())});
  return true;
}

PyRef tensorProperty(PyObject *tensor, PyObject *name) {
  std::optional<TorchFunctionOff> off;
  if (!isPlainTensorType(Py_TYPE(tensor)) || hasFunctionModes())
    off.emplace();
  PyRef value = baseAttribute(tensor, name);
  if (!value)
    dismissRefusal();
  return value;
}

std::uint64_t dispatchKeysOf(PyObject *tensor) {
  const TensorLayout *layout = tensorLayout();
  return layout ? layout->keys(layout->implOf(tensor)) : keysThroughGetters(tensor);
}

const void *storageOf(PyObject *tensor) {
  const TensorLayout *layout = tensorLayout();
  return layout ? layout->storage(layout->implOf(tensor)) : storageThroughGetters(tensor);
}

bool allowDirectReads(bool allowed) {
  foundLayout.reset(allowed);
  TensorLayout::known = nullptr;
  return allowDirectModeReads(allowed) && tensorLayout();
}

} // namespace vartrack
