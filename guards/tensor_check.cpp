#include "guards/tensor_check.h"

#include "support/text.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

namespace vartrack {
namespace {

std::string describeExtents(llvm::ArrayRef<std::int64_t> extents) {
  std::string text = "(";
  for (const std::int64_t extent : extents)
    text += (text.size() > 1 ? ", " : "") + (extent < 0 ? "*" : std::to_string(extent));
  return text + (extents.size() == 1 ? ",)" : ")");
}

std::string textOfObject(const PyRef &object) {
  const PyRef text = PyRef::steal(PyObject_Str(object.get()));
  dismissRefusal();
  return std::string(text ? textOf(text.get()) : "?");
}

// The extents come first.
std::vector<std::string> describeFields(const TensorFields &fields) {
  return {fmt::format("size={}, stride={}", describeExtents(fields.sizes),
                      describeExtents(fields.strides)),
          fmt::format("dtype={}", textOfObject(fields.dtype)),
          fmt::format("device='{}'", textOfObject(fields.device)),
          fmt::format("requires_grad={}", fields.requiresGrad ? "True" : "False"),
          fmt::format("keys={:#x}", fields.keys)};
}

class TensorCheck final : public Predicate {
public:
  TensorCheck(PyObject *example, TensorFields expected) : expected_(std::move(expected)) {
    TensorView view;
    direct_ = viewTensor(example, view);
    dtypeAndDevice_ = direct_ ? view.dtypeAndDevice : 0;
  }

  bool holds(llvm::ArrayRef<PyObject *> values) const override {
    if (!isTensor(values[0]))
      return false;
    if (!direct_) [[unlikely]]
      return holdsByGetters(values[0]);
    TensorView view;
    return viewTensor(values[0], view) && view.keys == expected_.keys &&
           view.dtypeAndDevice == dtypeAndDevice_ && view.requiresGrad == expected_.requiresGrad &&
           extentsMatch(view.rank, view.sizes, view.strides);
  }

  std::string describe(llvm::ArrayRef<std::string> paths) const override {
    return fmt::format("check_tensor({}, {})", paths[0],
                       llvm::join(describeFields(expected_), ", "));
  }

  // Only what differs.
  std::string found(llvm::ArrayRef<PyObject *> values) const override {
    TensorFields actual;
    if (!isTensor(values[0]) || !readTensor(values[0], actual))
      return "no strided tensor";
    std::vector<std::string> fields = describeFields(actual), same = describeFields(expected_);
    if (extentsMatch(actual.sizes.size(), actual.sizes.data(), actual.strides.data()))
      same.front() = fields.front();
    llvm::erase_if(fields,
                   [&](const std::string &field) { return llvm::is_contained(same, field); });
    return llvm::join(fields, ", ");
  }

  std::optional<TensorView> fixedView() const {
    const auto isWildcard = [](std::int64_t extent) { return extent < 0; };
    if (!direct_ || llvm::any_of(expected_.sizes, isWildcard) ||
        llvm::any_of(expected_.strides, isWildcard))
      return std::nullopt;
    return TensorView{.rank = expected_.sizes.size(),
                      .sizes = expected_.sizes.data(),
                      .strides = expected_.strides.data(),
                      .dtypeAndDevice = dtypeAndDevice_,
                      .keys = expected_.keys,
                      .requiresGrad = expected_.requiresGrad};
  }

private:
  bool extentsMatch(std::size_t rank, const std::int64_t *sizes,
                    const std::int64_t *strides) const {
    if (rank != expected_.sizes.size())
      return false;
    for (std::size_t dim = 0; dim < rank; ++dim) {
      const std::int64_t size = expected_.sizes[dim], stride = expected_.strides[dim];
      if (size != sizes[dim] && (size != kAnyExtent || sizes[dim] < 2))
        return false;
      if (stride == strides[dim] || stride == kAnyExtent)
        continue;
      const std::int64_t inner = strideSpanning(0) - stride; // The dimension that it spans.
      if (stride >= 0 || strides[dim] != sizes[inner] * strides[inner])
        return false;
    }
    return true;
  }

  bool holdsByGetters(PyObject *tensor) const {
    TensorFields actual;
    return dispatchKeysOf(tensor) == expected_.keys && readTensor(tensor, actual) &&
           actual.dtype.get() == expected_.dtype.get() &&
           actual.requiresGrad == expected_.requiresGrad &&
           PyObject_RichCompareBool(actual.device.get(), expected_.device.get(), Py_EQ) == 1 &&
           extentsMatch(actual.sizes.size(), actual.sizes.data(), actual.strides.data());
  }

  bool direct_;
  std::uint32_t dtypeAndDevice_;
  TensorFields expected_;
};

} // namespace

std::shared_ptr<const Predicate> tensorMatches(PyObject *example, TensorFields expected) {
  return std::make_shared<TensorCheck>(example, std::move(expected));
}

std::optional<TensorView> viewFixedBy(const Predicate &predicate) {
  const auto *check = dynamic_cast<const TensorCheck *>(&predicate);
  return check ? check->fixedView() : std::nullopt;
}

} // namespace vartrack
