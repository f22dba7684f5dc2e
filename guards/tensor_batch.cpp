#include "guards/tensor_batch.h"

#include "support/audit.h"
#include "torch_abi/tensor_layout.h"

#include <algorithm>

namespace vartrack {
namespace {

bool hasForm(const TensorLayout &layout, const TensorLayout::Impl *impl, const TensorView &form) {
  std::uint64_t differences = (layout.keys(impl) ^ form.keys) | (layout.rank(impl) ^ form.rank) |
                              (layout.dtypeAndDevice(impl) ^ form.dtypeAndDevice);
  const std::int64_t *sizes = layout.extents(impl), *strides = sizes + TensorLayout::kInlineRank;
  for (std::size_t dim = 0; dim < form.rank; ++dim)
    differences |= (sizes[dim] ^ form.sizes[dim]) | (strides[dim] ^ form.strides[dim]);
  return differences == 0;
}

} // namespace

bool TensorBatch::canTake(PyTypeObject *type, const TensorView &form) {
  return TensorLayout::known && isPlainTensorType(type) &&
         (form.keys & TensorLayout::known->pythonKey) == 0 &&
         form.rank <= TensorLayout::kInlineRank;
}

std::uint64_t TensorBatch::hashOf(PyTypeObject *type, const TensorView &form) {
  std::uint64_t hash = fingerprintOf(type, form.keys, form.dtypeAndDevice, form.requiresGrad);
  for (std::size_t dim = 0; dim < form.rank; ++dim)
    hash = fingerprintOf(hash, form.sizes[dim], form.strides[dim]);
  return hash;
}

TensorBatch::TensorBatch(PyTypeObject *type, const TensorView &form) : type_(type), form_(form) {}

bool TensorBatch::isFor(PyTypeObject *type, const TensorView &form) const {
  return type == type_ && form.keys == form_.keys && form.dtypeAndDevice == form_.dtypeAndDevice &&
         form.requiresGrad == form_.requiresGrad && form.rank == form_.rank &&
         std::equal(form.sizes, form.sizes + form.rank, form_.sizes) &&
         std::equal(form.strides, form.strides + form.rank, form_.strides);
}

// Each pass asks for the memory that the next one reads, so that many fetches are under way.
bool TensorBatch::holds(PyObject *const *registers, std::uint32_t &blamed) const {
  const auto blame = [&](std::uint32_t guard) {
    blamed = guard;
    return false;
  };
  constexpr std::size_t kChunk = 32;
  if (!TensorLayout::known)
    return blame(rows_.front().tensorGuard);
  const TensorLayout &layout = *TensorLayout::known;
  const TensorLayout::Impl *impls[kChunk];
  for (std::size_t first = 0; first < rows_.size(); first += kChunk) {
    const Row *rows = &rows_[first];
    const std::size_t count = std::min(kChunk, rows_.size() - first);
    for (std::size_t i = 0; i < count; ++i) {
      PyObject *tensor = registers[rows[i].reg];
      if (!tensor || Py_TYPE(tensor) != type_)
        return blame(rows[i].typeGuard);
      layout.prefetch(impls[i] = layout.implOf(tensor));
    }
    for (std::size_t i = 0; i < count; ++i) {
      if (!hasForm(layout, impls[i], form_))
        return blame(rows[i].tensorGuard);
      if (form_.requiresGrad)
        layout.prefetchAutograd(impls[i]);
    }
    for (std::size_t i = 0; i < count; ++i)
      if (layout.requiresGrad(impls[i]) != form_.requiresGrad)
        return blame(rows[i].tensorGuard);
  }
  return true;
}

} // namespace vartrack
