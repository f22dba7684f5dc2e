#include "torch_abi/float_inputs.h"

#include "support/cpython.h"
#include "torch_abi/probing.h"
#include "torch_abi/tensor_layout.h"
#include "torch_abi/tensor_values.h"

#include <array>
#include <memory>

namespace vartrack {
namespace {

using namespace probing;

// The first words of a tensor's two parts in torch: their reference counts and all their metadata.
class Snapshot {
public:
  Snapshot() = default;
  Snapshot(const TensorLayout &layout, PyObject *tensor) {
    const TensorLayout::Impl *impl = layout.implOf(tensor);
    std::memcpy(impl_.data(), impl, std::min(sizeof impl_, layout.keysAt + TensorLayout::kWord));
    std::memcpy(storage_.data(), layout.storage(impl), sizeof storage_);
  }
  bool operator==(const Snapshot &) const = default;

private:
  std::array<std::uint64_t, 24> impl_{};
  std::array<std::uint64_t, 6> storage_{};
};

// That in this torch, a holder of the storage or of the TensorImpl shows as it is expected to.
struct HoldersShow {
  static std::optional<HoldersShow> discover() {
    const auto shows = [](PyObject *samples) {
      PyObject *tensor = PyTuple_GET_ITEM(samples, 0), *owner = PyTuple_GET_ITEM(samples, 1);
      const auto now = [&] { return Snapshot(*TensorLayout::known, tensor); };
      const Snapshot alone = now();
      const Py_ssize_t references = Py_REFCNT(tensor);
      if (const PyRef alias = method(PyRef::borrow(tensor), "detach"_py); !alias || now() == alone)
        return false;
      return now() == alone && PyObject_SetAttr(owner, "grad"_py, tensor) == 0 &&
             (now() != alone || Py_REFCNT(tensor) != references);
    };
    constexpr char kSamples[] =
        R"(tuple(torch.empty((), dtype=torch.float64, device="cpu") for _ in range(2)))";
    return holdsForSamples(kSamples, shows) ? std::optional(HoldersShow()) : std::nullopt;
  }
};

Discovered<HoldersShow> holdersShow;

class Refiller {
public:
  explicit Refiller(PyRef make) : make_(std::move(make)) {}

  PyRef tensorOf(PyObject *value) {
    if (PyFloat_CheckExact(value) && isLastFree()) {
      *place_ = PyFloat_AS_DOUBLE(value);
      return last_;
    }
    PyRef made = callObject(make_.get(), {value});
    double *place = made ? placeOfDouble(made.get()) : nullptr;
    if (place && holdersShow.get()) {
      // Freed last, since that may let another thread in.
      const PyRef older = std::exchange(last_, made);
      place_ = place;
      whenMade_ = {*TensorLayout::known, made.get()};
    }
    return made;
  }

private:
  bool isLastFree() const {
    const TensorLayout *layout = TensorLayout::known;
    PyObject *last = last_.get();
    return last && layout && Py_REFCNT(last) == 1 && Py_IS_TYPE(last, layout->tensorType) &&
           !cpython::memberAt(last, layout->tensorType->tp_weaklistoffset) &&
           Snapshot(*layout, last) == whenMade_;
  }

  PyRef make_, last_;
  double *place_ = nullptr;
  Snapshot whenMade_;
};

Refiller *refillerIn(PyObject *capsule) {
  return static_cast<Refiller *>(PyCapsule_GetPointer(capsule, nullptr));
}

} // namespace

PyRef refillingFloatTensors(PyRef make) {
  static PyMethodDef definition = {
      "float_tensor",
      [](PyObject *self, PyObject *value) { return refillerIn(self)->tensorOf(value).release(); },
      METH_O};
  if (!make)
    return {};
  auto refiller = std::make_unique<Refiller>(std::move(make));
  const PyRef capsule = PyRef::steal(
      PyCapsule_New(refiller.get(), nullptr, [](PyObject *self) { delete refillerIn(self); }));
  if (!capsule)
    return {};
  refiller.release();
  return PyRef::steal(PyCFunction_New(&definition, capsule.get()));
}

} // namespace vartrack
