#include "guards/overlap.h"

#include "support/text.h"
#include "torch_abi/tensor_fields.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

namespace vartrack {
namespace {

// Where a tensor with elements lies in its storage, in bytes.
struct Footprint {
  struct Dim {
    std::int64_t size, stride;
  };

  std::int64_t start = 0, end = 0, itemSize = 0;
  llvm::SmallVector<Dim, 5> dims;

  // How far it reaches from its start, but for steps that are whole periods.
  std::int64_t widthWithin(std::int64_t period) const {
    std::int64_t width = itemSize;
    for (const auto [size, stride] : dims)
      width += stride % period == 0 ? 0 : (size - 1) * stride;
    return width;
  }
};

// Two columns of a matrix interleave, and yet each keeps to its own part of every row.
bool keepToOwnParts(const Footprint &first, const Footprint &second) {
  return llvm::any_of(first.dims, [&](Footprint::Dim dim) {
    const std::int64_t period = dim.stride, distance = (second.start - first.start) % period;
    return first.widthWithin(period) <= distance && distance + second.widthWithin(period) <= period;
  });
}

Footprint footprintOf(const TensorFields &fields, std::int64_t itemSize) {
  const std::int64_t start = fields.storageOffset * itemSize;
  Footprint footprint{start, start + itemSize, itemSize};
  for (const auto &[size, stride] : llvm::zip(fields.sizes, fields.strides)) {
    if (size > 1 && stride > 0)
      footprint.dims.push_back({size, stride * itemSize});
    footprint.end += (size - 1) * stride * itemSize;
  }
  return footprint;
}

class Apart final : public Predicate {
public:
  explicit Apart(llvm::ArrayRef<int> itemSizes) : itemSizes_(itemSizes.vec()) {}

  bool holds(llvm::ArrayRef<PyObject *> values) const override {
    llvm::SmallVector<Footprint, 4> all;
    TensorFields fields;
    for (const auto &[tensor, itemSize] : llvm::zip(values, itemSizes_)) {
      if (!isTensor(tensor) || !readTensor(tensor, fields))
        return false;
      if (!llvm::is_contained(fields.sizes, 0))
        all.push_back(footprintOf(fields, itemSize));
    }
    llvm::sort(all, [](const Footprint &a, const Footprint &b) { return a.start < b.start; });
    for (const Footprint *first = all.begin(); first != all.end(); ++first)
      for (const Footprint *later = first + 1; later != all.end() && later->start < first->end;
           ++later)
        if (!keepToOwnParts(*first, *later))
          return false;
    return true;
  }

  std::string describe(llvm::ArrayRef<std::string> paths) const override {
    return fmt::format("check_no_overlap({})", llvm::join(paths, ", "));
  }

  std::string found(llvm::ArrayRef<PyObject *>) const override { return "inputs that may overlap"; }

private:
  std::vector<int> itemSizes_;
};

} // namespace

std::shared_ptr<const Predicate> lieApart(llvm::ArrayRef<int> itemSizes) {
  return std::make_shared<Apart>(itemSizes);
}

} // namespace vartrack
