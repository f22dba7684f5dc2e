#include "graph/rules/layout.h"

#include <numeric>

namespace vartrack::rules {

namespace {

using Order = llvm::SmallVector<std::size_t, 6>;

bool same(Sym a, Sym b) { return a == b || holds(a.eq(b)); }

bool sameSizes(SizesRef a, SizesRef b) {
  return a.size() == b.size() && std::equal(a.begin(), a.end(), b.begin(), same);
}

// Negative, zero or positive. Of unbacked numbers, a multiple counts as the greater.
int compare(Sym a, Sym b) {
  if (a.isStatic() && b.isStatic())
    return (a.value() > b.value()) - (a.value() < b.value());
  if (a == b)
    return 0;
  if (a.hint() && b.hint())
    return holds(a.lt(b)) ? -1 : holds(a.gt(b)) ? 1 : 0;
  const auto divides = [](Sym x, Sym y) {
    return x.is(0) || (!y.is(0) && knownTrue(floorMod(y, x).eq(0)));
  };
  return divides(a, b) ? -1 : divides(b, a) ? 1 : 0;
}

Order orderOf(MemoryFormat format, std::size_t rank) {
  Order order(rank);
  std::iota(order.rbegin(), order.rend(), 0);
  if (format != MemoryFormat::Contiguous)
    std::rotate(order.begin(), order.end() - 2, order.end() - 1);
  return order;
}

bool isPackedInOrder(const TensorMeta &tensor, const Order &order) {
  Sym next = 1;
  for (std::size_t dim : order) {
    const Sym size = tensor.sizes[dim];
    if (tensor.strides[dim] != next) {
      if (isOne(size))
        continue;
      if (!holds(tensor.strides[dim].eq(next)))
        return false;
    }
    next *= spanOf(size);
  }
  return true;
}

bool isDense(const TensorMeta &tensor) {
  if (isContiguous(tensor))
    return true;
  Order order;
  for (std::size_t dim = 0; dim < tensor.dim(); ++dim) {
    const auto isOuter = [&](std::size_t other) {
      return compare(tensor.strides[dim], tensor.strides[other]) < 0;
    };
    if (!isOne(tensor.sizes[dim]))
      order.insert(llvm::find_if(order, isOuter), dim);
  }
  return isPackedInOrder(tensor, order);
}

// Positive if `inner` should lie outside `outer`. The first operand with an opinion decides.
int disorder(SizesRef sizes, llvm::ArrayRef<Sizes> operands, std::size_t inner, std::size_t outer) {
  for (const Sizes &strides : operands) {
    if (isZero(strides[inner]) || isZero(strides[outer]))
      continue;
    if (const int verdict = compare(strides[inner], strides[outer]))
      return verdict;
    if (compare(sizes[inner], sizes[outer]) > 0)
      return 1;
  }
  return 0;
}

// The ordering is partial, so the result depends on this being an insertion sort, like ATen's.
Order orderByStrides(SizesRef sizes, llvm::ArrayRef<Sizes> operands) {
  Order order = orderOf(MemoryFormat::Contiguous, sizes.size());
  for (std::size_t next = 1; next < order.size(); ++next) {
    std::size_t moving = next;
    for (std::size_t before = next; before-- > 0;) {
      const int verdict = disorder(sizes, operands, order[before], order[moving]);
      if (verdict < 0)
        break;
      if (verdict > 0)
        std::swap(order[before], order[std::exchange(moving, before)]);
    }
  }
  return order;
}

Sizes broadcastStrides(const TensorMeta &operand, SizesRef sizes) {
  Sizes strides(sizes.size(), 0);
  const std::size_t skipped = sizes.size() - operand.dim();
  for (std::size_t dim = 0; dim < operand.dim(); ++dim) {
    const Sym size = operand.sizes[dim];
    if (size == sizes[skipped + dim] || !isOne(size) || isOne(sizes[skipped + dim]))
      strides[skipped + dim] = operand.strides[dim];
  }
  return strides;
}

// The layout that operands of one shape agree on, if any.
std::optional<Sizes> commonStrides(SizesRef sizes, llvm::ArrayRef<const TensorMeta *> operands) {
  const auto all = [&](auto test) { return llvm::all_of(operands, test); };
  if (!all([&](const TensorMeta *t) { return t && sameSizes(t->sizes, sizes); }))
    return std::nullopt;
  for (MemoryFormat format : {MemoryFormat::Contiguous, MemoryFormat::ChannelsLast})
    if (all([&](const TensorMeta *t) { return isContiguous(*t, format); }))
      return stridesIn(format, sizes);
  const Sizes &first = operands[0]->strides;
  if (isDense(*operands[0]) &&
      all([&](const TensorMeta *t) { return sameSizes(t->strides, first); }))
    return first;
  return std::nullopt;
}

std::optional<Sym> broadcastSize(Sym a, Sym b) {
  if (a == b || b.is(1))
    return a;
  if (isOne(a))
    return b;
  if (isOne(b))
    return a;
  const std::optional<bool> equal = settle(a.eq(b));
  if (equal.value_or(false))
    return b.isStatic() || !a.hint() ? b : a;
  if (a.hint() && b.hint())
    return std::nullopt;
  // A backend could not broadcast a size from data that turns out to be 1.
  if (isFromData(a) || isFromData(b))
    return expected(a.eq(b)) ? std::optional(isFromData(a) && !isFromData(b) ? b : a)
                             : std::nullopt;
  for (const auto &[one, other] : {std::pair(a, b), std::pair(b, a)})
    if (settle(one.eq(1)).value_or(false))
      return other;
  if (equal)
    return std::nullopt;
  if (a.hint() || b.hint())
    return a.hint() ? a : b;
  // Either may turn out to be 1, and then the other counts, even if it is 0.
  return symMax(a, b) * symMin(symMin(a, b), 1);
}

bool looksChannelsLast(const TensorMeta &tensor, MemoryFormat format) {
  const Sym channels = tensor.strides[1];
  if (isZero(channels))
    return false;
  Sym least = 0;
  for (std::size_t dim : orderOf(format, tensor.dim())) {
    if (isZero(tensor.sizes[dim]) || compare(tensor.strides[dim], least) < 0)
      return false;
    if (dim == 0 && same(least, channels))
      return false;
    least = tensor.strides[dim] * spanOf(tensor.sizes[dim]);
  }
  return true;
}

} // namespace

bool holds(Sym condition) {
  if (condition.isStatic())
    return condition.value() != 0;
  return condition.hint() ? settle(condition).value_or(false) : knownTrue(condition);
}

std::optional<bool> settle(Sym condition) {
  Result<bool> truth = expect(condition);
  return truth.failed() ? std::nullopt : std::optional(*truth);
}

std::optional<std::int64_t> pinned(Sym number) {
  Result<std::int64_t> value = specialize(number);
  return value.failed() ? std::nullopt : std::optional(*value);
}

bool expectSameSizes(SizesRef a, SizesRef b) {
  const auto equal = [](Sym x, Sym y) { return x == y || expected(x.eq(y)); };
  return a.size() == b.size() && std::equal(a.begin(), a.end(), b.begin(), equal);
}

bool expectValidSizes(SizesRef sizes) {
  return llvm::all_of(sizes, [](Sym size) { return expected(size.ge(0)); });
}

Sym product(SizesRef sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Sym(1), std::multiplies());
}

std::optional<std::size_t> wrapDim(Sym dim, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(std::max<std::size_t>(rank, 1));
  if (dim.value() < -count || dim.value() >= count)
    return std::nullopt;
  return (dim.value() + count) % count;
}

std::optional<std::uint64_t> dimMask(SizesRef dims, std::size_t rank) {
  std::uint64_t mask = 0;
  for (Sym dim : dims) {
    const std::optional<std::size_t> index = wrapDim(dim, rank);
    if (!index || rank > 64 || (mask >> *index & 1))
      return std::nullopt;
    mask |= std::uint64_t{1} << *index;
  }
  return mask;
}

std::optional<Sizes> broadcast(SizesRef a, SizesRef b) {
  if (a.size() < b.size())
    std::swap(a, b);
  Sizes sizes(a.begin(), a.end());
  for (std::size_t dim = 0, skipped = a.size() - b.size(); dim < b.size(); ++dim) {
    const std::optional<Sym> size = broadcastSize(a[skipped + dim], b[dim]);
    if (!size)
      return std::nullopt;
    sizes[skipped + dim] = *size;
  }
  return sizes;
}

bool expandsTo(SizesRef sizes, SizesRef target) {
  const auto fits = [](Sym size, Sym goal) {
    return size == goal || isOne(size) ||
           expected(isFromData(size) ? size.eq(goal) : symOr(size.eq(goal), size.eq(1)));
  };
  return sizes.size() <= target.size() &&
         std::equal(sizes.rbegin(), sizes.rend(), target.rbegin(), fits);
}

bool suitsRank(MemoryFormat format, std::size_t rank) {
  return format == MemoryFormat::ChannelsLast     ? rank == 4
         : format == MemoryFormat::ChannelsLast3d ? rank == 5
                                                  : true;
}

Sizes stridesInOrder(llvm::ArrayRef<std::size_t> order, SizesRef sizes) {
  // Going through contiguousStrides() keeps the expressions the same as a plain tensor's.
  Sizes permuted;
  for (std::size_t dim : llvm::reverse(order))
    permuted.push_back(sizes[dim]);
  const Sizes packed = contiguousStrides(permuted);
  Sizes strides(sizes.size());
  for (std::size_t i = 0; i < order.size(); ++i)
    strides[order[i]] = packed[order.size() - 1 - i];
  return strides;
}

Sizes stridesIn(MemoryFormat format, SizesRef sizes) {
  if (format == MemoryFormat::Contiguous)
    return contiguousStrides(sizes);
  return stridesInOrder(orderOf(format, sizes.size()), sizes);
}

bool isPlain(const TensorMeta &tensor) { return tensor.strides == contiguousStrides(tensor.sizes); }

bool isContiguous(const TensorMeta &tensor, MemoryFormat format) {
  if (format == MemoryFormat::Contiguous && (isPlain(tensor) || isEmpty(tensor.sizes)))
    return true;
  return suitsRank(format, tensor.dim()) && isPackedInOrder(tensor, orderOf(format, tensor.dim()));
}

bool overlapsItself(const TensorMeta &tensor) {
  for (std::size_t dim = 0; dim < tensor.dim(); ++dim)
    if (tensor.strides[dim].is(0) && !isOne(tensor.sizes[dim]))
      return true;
  return false;
}

MemoryFormat suggestedFormat(const TensorMeta &tensor) {
  for (MemoryFormat format : {MemoryFormat::ChannelsLast, MemoryFormat::ChannelsLast3d})
    if (suitsRank(format, tensor.dim()) && !isPlain(tensor) && looksChannelsLast(tensor, format))
      return format;
  return MemoryFormat::Contiguous;
}

Sizes preservedStrides(const TensorMeta &tensor) {
  if (isDense(tensor))
    return tensor.strides;
  return stridesInOrder(orderByStrides(tensor.sizes, tensor.strides), tensor.sizes);
}

Sizes elementwiseStrides(SizesRef sizes, llvm::ArrayRef<const TensorMeta *> operands) {
  if (llvm::all_of(operands, [](const TensorMeta *t) { return !t || isPlain(*t); }))
    return contiguousStrides(sizes);
  if (std::optional<Sizes> common = commonStrides(sizes, operands))
    return *common;
  llvm::SmallVector<Sizes, 3> strides;
  for (const TensorMeta *operand : operands)
    if (operand)
      strides.push_back(broadcastStrides(*operand, sizes));
  return stridesInOrder(orderByStrides(sizes, strides), sizes);
}

} // namespace vartrack::rules
