// torch_abi/tensor_layout.h: where a tensor keeps things, for loops that cannot afford a call each.
//
// Invariant: the offsets have agreed with torch's public getters; tensor_fields.cpp finds them.
#pragma once

#include "support/python.h"

#include <cstdint>
#include <cstring>

namespace vartrack {

template <class T> T loadAt(const void *base, std::size_t offset) {
  T value;
  std::memcpy(&value, static_cast<const char *>(base) + offset, sizeof value);
  return value;
}

// A TensorImpl's rank is followed by ten words (five sizes and five strides, or a pointer to
// more), the storage offset, the element count, and a word of the dtype, the device and flags.
struct TensorLayout {
  struct Impl;
  static constexpr std::size_t kWord = 8, kInlineRank = 5;

  // Null before the first tensor is read, and where only the getters can tell.
  static inline const TensorLayout *known = nullptr;

  bool isPlain(PyObject *object) const {
    return Py_TYPE(object) == tensorType || Py_TYPE(object) == parameterType;
  }
  const Impl *implOf(PyObject *tensor) const { return loadAt<const Impl *>(tensor, implAt); }

  std::uint64_t keys(const Impl *impl) const { return loadAt<std::uint64_t>(impl, keysAt); }
  const void *storage(const Impl *impl) const { return loadAt<const void *>(impl, storageAt); }
  std::size_t rank(const Impl *impl) const { return loadAt<std::size_t>(impl, rankAt); }
  const std::int64_t *extents(const Impl *impl) const {
    return reinterpret_cast<const std::int64_t *>(reinterpret_cast<const char *>(impl) + rankAt +
                                                  kWord);
  }
  std::int64_t storageOffset(const Impl *impl) const { return extents(impl)[2 * kInlineRank]; }
  std::uint32_t dtypeAndDevice(const Impl *impl) const {
    return loadAt<std::uint32_t>(extents(impl), (2 * kInlineRank + 2) * kWord);
  }

  // Whether a subclass answers for its own sizes, strides, device or layout.
  bool answersItself(const Impl *impl) const {
    return (keys(impl) & pythonKey) != 0 && (policyBits == 0 || (flags(impl) & policyBits) != 0);
  }
  std::uint64_t flags(const Impl *impl) const { return extents(impl)[2 * kInlineRank + 2]; }

  const void *autogradOf(const Impl *impl) const {
    return loadAt<const void *>(impl, autograd.metaAt);
  }
  bool requiresGrad(const Impl *impl) const {
    if (!autograd.ordinaryClass) [[unlikely]]
      return askRequiresGrad(impl);
    const void *meta = autogradOf(impl);
    if (!meta || !isOrdinary(meta))
      return meta && askRequiresGrad(impl);
    return loadAt<bool>(meta, autograd.requiresGradAt) || hasHistory(meta);
  }

  void prefetch(const Impl *impl) const {
    for (const std::size_t at : {autograd.metaAt, rankAt + kWord, keysAt})
      __builtin_prefetch(reinterpret_cast<const char *>(impl) + at);
  }
  void prefetchAutograd(const Impl *impl) const {
    if (const auto *meta = static_cast<const char *>(autogradOf(impl))) {
      __builtin_prefetch(meta);
      __builtin_prefetch(meta + autograd.requiresGradAt);
    }
  }

  // These two take any object, and give a borrowed one; or null if the getter must be asked.
  PyObject *peekIsLeaf(PyObject *object) const {
    if (!autograd.ordinaryClass || !isPlain(object))
      return nullptr;
    const void *meta = autogradOf(implOf(object));
    if (meta && !isOrdinary(meta))
      return nullptr;
    return meta && hasHistory(meta) ? Py_False : Py_True;
  }
  PyObject *peekGradOfLeaf(PyObject *object) const {
    if (peekIsLeaf(object) != Py_True)
      return nullptr;
    const void *meta = autogradOf(implOf(object));
    const Impl *grad = meta ? loadAt<const Impl *>(meta, autograd.gradAt) : nullptr;
    if (!grad || grad == autograd.undefined)
      return Py_None;
    // The gradient keeps its Python object alive, once it has one.
    return loadAt<PyObject *>(grad, autograd.objectAt);
  }

  PyTypeObject *tensorType = nullptr, *parameterType = nullptr;
  std::size_t implAt = 0, rankAt = 0, keysAt = 0, storageAt = 0;
  std::uint64_t pythonKey = 0;
  std::uint64_t policyBits = 0; // Among the flags; 0 if unknown.
  bool (*askRequiresGrad)(const Impl *) = nullptr;

  // Of an AutogradMeta, in which the grad_fn follows the gradient.
  struct Autograd {
    const void *ordinaryClass = nullptr; // The vtable of one that is no view's; null if unknown.
    const Impl *undefined = nullptr;
    std::size_t metaAt = 0, objectAt = 0; // In the TensorImpl.
    std::size_t gradAt = 0, requiresGradAt = 0;
  } autograd;

private:
  bool isOrdinary(const void *meta) const {
    return loadAt<const void *>(meta, 0) == autograd.ordinaryClass;
  }
  bool hasHistory(const void *meta) const {
    return loadAt<const void *>(meta, autograd.gradAt + kWord) != nullptr;
  }
};

} // namespace vartrack
