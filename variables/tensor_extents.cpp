#include "variables/tensor_extents.h"

#include "guards/marked_tensor_check.h"
#include "torch_abi/private_names.h"
#include "variables/number.h"
#include "variables/size_choices.h"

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

const Reader kSize = {ReaderId::TensorSize, "{0}.size({1})", extentOf<false>};
const Reader kStride = {ReaderId::TensorStride, "{0}.stride({1})", extentOf<true>};

const Source *extentAt(Trace &tx, const Source *tensor, const Reader &reader, std::size_t dim) {
  return tx.sources.derived(tensor, reader, tx.arena.keep(PyRef::steal(PyLong_FromSize_t(dim))));
}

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

// Bit i is for size i, and bit rank + i for stride i.
std::uint64_t varyingExtents(Trace &tx, const Source *source, const TensorFields &fields,
                             const Marks &marks, const SizeChoice &choice) {
  constexpr std::size_t kMostDims = 31;
  const std::size_t rank = fields.sizes.size();
  if (rank == 0 || rank > kMostDims)
    return 0;
  const std::optional<bool> dynamic = tx.options.dynamic;
  std::uint64_t varying = 0;
  if (!choice.isState && dynamic != false && tx.options.history) {
    llvm::SmallVector<std::int64_t, 10> extents(fields.sizes.begin(), fields.sizes.end());
    extents.append(fields.strides);
    varying = tx.options.history->observe(source, extents);
  }
  if (!choice.isState && dynamic == true)
    varying = (std::uint64_t{1} << 2 * rank) - 1;
  const std::uint64_t sizes = (std::uint64_t{1} << rank) - 1;
  varying = (varying | ((choice.dynamic | choice.unbacked) & sizes)) & ~(choice.pinned & sizes);
  for (PyObject *name : {torch_private::dynamicMark(), torch_private::weakDynamicMark(),
                         torch_private::propagatedMark(), torch_private::unbackedMark()})
    varying |= marks.dims(name, rank);
  return varying & ~marks.dims(torch_private::staticMark(), rank);
}

// Gives `meta` its sizes and strides, and puts wildcards into `fields` where those vary.
void describeVarying(Trace &tx, const Source *source, std::uint64_t varying, TensorFields &fields,
                     TensorMeta &meta) {
  meta.sizes.assign(fields.sizes.begin(), fields.sizes.end());
  meta.strides.assign(fields.strides.begin(), fields.strides.end());
  if (varying == 0)
    return;
  const TensorFields real = fields;
  const std::size_t rank = real.sizes.size();
  const auto symbol = [&](const Reader &reader, std::size_t dim, std::int64_t value) {
    return sizeSymbol(tx, extentAt(tx, source, reader, dim), value);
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

} // namespace

void guardExtents(Trace &tx, Var tensor, TensorFields fields, bool isState, TensorMeta &meta) {
  const Source *source = tensor->source();
  const Marks marks(tensor->real());
  const SizeChoice choice = choiceForTensor(tx, source, fields.sizes, isState);
  const std::uint64_t varying = varyingExtents(tx, source, fields, marks, choice);
  const std::uint64_t marked =
      varying & (choice.unbacked | marks.dims(torch_private::unbackedMark(), fields.sizes.size()));
  if (marked == 0 || !hasPackedStrides(fields) || tx.options.standsAlone) {
    describeVarying(tx, source, varying, fields, meta);
    return tx.guards.holds(tensorMatches(tensor->real(), std::move(fields)), {source});
  }
  for (std::size_t dim = 0; dim < fields.sizes.size(); ++dim) {
    const std::int64_t size = fields.sizes[dim];
    const Source *place = extentAt(tx, source, kSize, dim);
    meta.sizes.push_back(marked >> dim & 1    ? markedSize(tx, place, size)
                         : varying >> dim & 1 ? sizeSymbol(tx, place, size)
                                              : size);
    if (!meta.sizes.back().isStatic())
      fields.sizes[dim] = kAnyExtent;
  }
  meta.strides = contiguousStrides(meta.sizes);
  tx.guards.holds(packedTensorMatches(std::move(fields)), {source});
}

bool hasStaticAddress(PyObject *tensor) {
  return Marks(tensor).find(torch_private::staticAddressMark()) != nullptr;
}

} // namespace vartrack
