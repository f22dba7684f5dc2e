#include "guards/marked_tensor_check.h"

#include "support/text.h"

#include <llvm/ADT/STLExtras.h>

namespace vartrack {
namespace {

class PackedTensorCheck final : public Predicate {
public:
  explicit PackedTensorCheck(TensorFields expected) : expected_(std::move(expected)) {}

  bool holds(llvm::ArrayRef<PyObject *> values) const override {
    TensorFields actual;
    const auto fits = [](std::int64_t wanted, std::int64_t size) {
      return wanted == kAnyExtent || wanted == size;
    };
    return isTensor(values[0]) && readTensor(values[0], actual) && actual.keys == expected_.keys &&
           actual.dtype.get() == expected_.dtype.get() &&
           actual.requiresGrad == expected_.requiresGrad &&
           PyObject_RichCompareBool(actual.device.get(), expected_.device.get(), Py_EQ) == 1 &&
           std::equal(expected_.sizes.begin(), expected_.sizes.end(), actual.sizes.begin(),
                      actual.sizes.end(), fits) &&
           hasPackedStrides(actual);
  }

  std::string describe(llvm::ArrayRef<std::string> paths) const override {
    std::string sizes;
    for (const std::int64_t size : expected_.sizes)
      sizes += size == kAnyExtent ? "*, " : fmt::format("{}, ", size);
    return fmt::format(
        "check_contiguous_tensor({}, size=({}), dtype={}, device={}, requires_grad={}, keys={:#x})",
        paths[0], sizes, show(expected_.dtype.get()), show(expected_.device.get()),
        expected_.requiresGrad ? "True" : "False", expected_.keys);
  }

private:
  TensorFields expected_;
};

} // namespace

bool hasPackedStrides(const TensorFields &fields) {
  std::int64_t span = 1;
  for (std::size_t dim = fields.sizes.size(); dim-- > 0;) {
    if (fields.strides[dim] != span)
      return false;
    span *= std::max<std::int64_t>(fields.sizes[dim], 1);
  }
  return true;
}

std::shared_ptr<const Predicate> packedTensorMatches(TensorFields expected) {
  return std::make_shared<PackedTensorCheck>(std::move(expected));
}

} // namespace vartrack
