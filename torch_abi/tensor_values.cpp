#include "torch_abi/tensor_values.h"

#include "torch_abi/probing.h"
#include "torch_abi/tensor_fields.h"
#include "torch_abi/tensor_layout.h"

namespace vartrack {
namespace {

using namespace probing;

double floatAt(const void *place, bool isSingle) {
  return isSingle ? loadAt<float>(place, 0) : loadAt<double>(place, 0);
}

// Where a StorageImpl keeps its data, and how the two kinds of tensor are told apart.
class DataLayout {
public:
  static std::optional<DataLayout> discover();

  // Null unless it is a 0-d tensor of floats on the CPU.
  void *placeOf(PyObject *tensor, bool &isSingle) const {
    const TensorLayout *layout = TensorLayout::known;
    if (!layout || !layout->isPlain(tensor))
      return nullptr;
    const TensorLayout::Impl *impl = layout->implOf(tensor);
    const std::uint32_t kind = layout->dtypeAndDevice(impl);
    isSingle = kind == single_;
    if (layout->rank(impl) != 0 || layout->keys(impl) != keys_ || (!isSingle && kind != double_))
      return nullptr;
    char *data = static_cast<char *const *>(layout->storage(impl))[word_];
    const std::size_t size = isSingle ? sizeof(float) : sizeof(double);
    return data ? data + layout->storageOffset(impl) * size : nullptr;
  }

  std::optional<double> read(PyObject *tensor) const {
    bool isSingle = false;
    const void *place = placeOf(tensor, isSingle);
    return place ? std::optional(floatAt(place, isSingle)) : std::nullopt;
  }

private:
  static constexpr std::size_t kStorageWords = 6;

  bool learn(PyObject *single, PyObject *wide);

  std::size_t word_ = 0;
  std::uint64_t keys_ = 0;
  std::uint32_t single_ = 0, double_ = 0;
};

constexpr char kSamples[] = R"((
    torch.full((), 0.375, dtype=torch.float32, device="cpu"),
    torch.arange(3, dtype=torch.float64, device="cpu")[2],
))";

bool DataLayout::learn(PyObject *single, PyObject *wide) {
  TensorView first, second;
  const auto *words = static_cast<const std::uint64_t *>(storageOf(single));
  const std::uint64_t address = unsignedOf(tensorProperty(single, "data_ptr"_py));
  if (!viewTensor(single, first) || !viewTensor(wide, second) || !words || !address)
    return false;
  word_ = std::find(words, words + kStorageWords, address) - words;
  keys_ = first.keys;
  single_ = first.dtypeAndDevice;
  double_ = second.dtypeAndDevice;
  return word_ < kStorageWords && read(single) == 0.375 && read(wide) == 2;
}

std::optional<DataLayout> DataLayout::discover() {
  DataLayout layout;
  const bool verified = holdsForSamples(kSamples, [&](PyObject *samples) {
    return layout.learn(PyTuple_GET_ITEM(samples, 0), PyTuple_GET_ITEM(samples, 1));
  });
  return verified ? std::optional(layout) : std::nullopt;
}

Discovered<DataLayout> dataLayout;

} // namespace

std::optional<double> floatInTensor(PyObject *object) {
  if (const DataLayout *layout = dataLayout.get())
    if (const std::optional<double> value = layout->read(object))
      return value;
  const PyRef item = isTensor(object) ? tensorProperty(object, "item"_py) : PyRef();
  if (!item || !PyFloat_CheckExact(item.get()))
    return std::nullopt;
  return PyFloat_AS_DOUBLE(item.get());
}

bool tensorHoldsFloat(PyObject *object, double value) {
  const DataLayout *layout = dataLayout.get();
  bool isSingle = false;
  if (const void *place = layout ? layout->placeOf(object, isSingle) : nullptr)
    return floatAt(place, isSingle) == value;
  return floatInTensor(object) == value;
}

double *placeOfDouble(PyObject *object) {
  const DataLayout *layout = dataLayout.get();
  bool isSingle = false;
  void *place = layout ? layout->placeOf(object, isSingle) : nullptr;
  return isSingle ? nullptr : static_cast<double *>(place);
}

} // namespace vartrack
