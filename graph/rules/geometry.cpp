#include "graph/rules/geometry.h"

#include "graph/rules/rule.h"

namespace vartrack::rules {

namespace {

// Deciding which bound applies keeps sizes simple; min() and max() serve where nothing can.
Sym atLeast(Sym number, Sym least) {
  const std::optional<bool> inside = settle(number.ge(least));
  return !inside ? symMax(number, least) : *inside ? number : least;
}

Sym atMost(Sym number, Sym most) {
  const std::optional<bool> inside = settle(number.le(most));
  return !inside ? symMin(number, most) : *inside ? number : most;
}

std::optional<Sym> clampBound(Sym bound, Sym size) {
  if (bound.is(INT64_MAX))
    return size;
  const std::optional<bool> fromStart = settle(bound.ge(0));
  if (!fromStart)
    return std::nullopt;
  return *fromStart ? atMost(bound, size) : atLeast(bound + size, 0);
}

// Whether a dimension and the one before it could be merged into one.
bool continuesRun(const TensorMeta &tensor, std::size_t dim, Sym runStride) {
  const Sym stride = tensor.strides[dim - 1];
  return stride == runStride || isOne(tensor.sizes[dim - 1]) || holds(stride.eq(runStride));
}

// Each run of dimensions that is evenly spaced in memory must be split among whole new ones.
std::optional<Sizes> stridesOfView(const TensorMeta &tensor, const Sizes &sizes) {
  Sizes strides(sizes.size());
  std::size_t pending = sizes.size();
  Sym step = tensor.strides.back();
  Sym run = 1, span = 1;
  for (std::size_t dim = tensor.dim(); dim-- > 0;) {
    run *= tensor.sizes[dim];
    span *= spanOf(tensor.sizes[dim]);
    if (dim > 0 && continuesRun(tensor, dim, span * step))
      continue;
    Sym taken = 1;
    // The last run takes all that is left, as the numbers of elements are known to agree.
    while (pending > 0 && (dim == 0 || !holds(taken.eq(run)) || isOne(sizes[pending - 1]))) {
      strides[--pending] = spanOf(taken) * step;
      taken *= sizes[pending];
    }
    if (dim == 0)
      break;
    if (!holds(taken.eq(run)))
      return std::nullopt;
    step = tensor.strides[dim - 1];
    run = span = 1;
  }
  return strides;
}

} // namespace

void insertDim(TensorMeta &tensor, std::size_t dim) {
  const Sym stride = dim < tensor.dim() ? spanOf(tensor.sizes[dim]) * tensor.strides[dim] : 1;
  tensor.sizes.insert(tensor.sizes.begin() + dim, 1);
  tensor.strides.insert(tensor.strides.begin() + dim, stride);
}

void removeDim(TensorMeta &tensor, std::size_t dim) {
  tensor.sizes.erase(tensor.sizes.begin() + dim);
  tensor.strides.erase(tensor.strides.begin() + dim);
}

void narrowDim(TensorMeta &tensor, std::size_t dim, Sym start, Sym length) {
  tensor.storageOffset += start * tensor.strides[dim];
  tensor.sizes[dim] = length;
}

void permuteDims(TensorMeta &tensor, llvm::ArrayRef<std::size_t> order) {
  const Sizes sizes = tensor.sizes, strides = tensor.strides;
  for (std::size_t dim = 0; dim < order.size(); ++dim) {
    tensor.sizes[dim] = sizes[order[dim]];
    tensor.strides[dim] = strides[order[dim]];
  }
}

bool selectDim(TensorMeta &tensor, std::size_t dim, Sym index) {
  const Sym size = tensor.sizes[dim];
  if (isFromData(index)) {
    VT_NEED(expected(index.ge(-size)) && expected(index.lt(size)) && expected(size.gt(0)));
    index = floorMod(index, size);
  }
  const bool fromStart = isFromData(index) || VT_GET(settle(index.ge(0)));
  const Sym position = fromStart ? index : index + size;
  VT_NEED(isFromData(index) || expected(fromStart ? position.lt(size) : position.ge(0)));
  narrowDim(tensor, dim, position, 1);
  removeDim(tensor, dim);
  return true;
}

bool sliceDim(TensorMeta &tensor, std::size_t dim, const Value &start, const Value &stop,
              const Value &step) {
  for (const Value *part : {&start, &stop, &step})
    VT_NEED(!*part || part->isInt());
  const Sym size = tensor.sizes[dim], stride = step.intOr(1);
  VT_NEED(VT_GET(settle(stride.gt(0))));
  const Sym first = start ? VT_GET(clampBound(start.number, size)) : 0;
  const Sym end = stop ? VT_GET(clampBound(stop.number, size)) : size;
  const Sym span = start && stop ? atLeast(end - first, 0) : end - first;
  narrowDim(tensor, dim, first, stride.is(1) ? span : floorDiv(span + stride - 1, stride));
  tensor.strides[dim] *= stride;
  return true;
}

bool expandTo(TensorMeta &tensor, SizesRef sizes) {
  VT_NEED(sizes.size() >= tensor.dim());
  const std::size_t added = sizes.size() - tensor.dim();
  const bool wasScalar = tensor.dim() == 0;
  for (std::size_t dim = sizes.size(); dim-- > 0;) {
    if (dim < added)
      insertDim(tensor, 0);
    const std::size_t at = dim < added ? 0 : dim - added;
    const Sym goal = sizes[dim], size = tensor.sizes[at];
    if (wasScalar)
      tensor.strides[at] = 0;
    if (goal == size || (dim >= added && holds(goal.eq(-1))))
      continue;
    if (!isOne(size)) {
      VT_NEED(isFromData(size) || isFromData(goal) ? expected(size.eq(goal))
                                                   : VT_GET(settle(size.eq(goal))));
    } else if (!isOne(goal)) {
      VT_NEED(expected(goal.ge(0)));
      tensor.sizes[at] = goal;
      tensor.strides[at] = 0;
    }
  }
  return true;
}

bool viewAs(TensorMeta &tensor, const Sizes &sizes) {
  if (isPlain(tensor) || isEmpty(tensor.sizes))
    tensor.strides = contiguousStrides(sizes);
  else
    tensor.strides = VT_GET(stridesOfView(tensor, sizes));
  tensor.sizes = sizes;
  return true;
}

std::optional<Sizes> completeSizes(Sizes sizes, Sym count) {
  Sym *open = nullptr;
  Sym known = 1;
  for (Sym &size : sizes) {
    if (settle(size.ge(0)).value_or(false))
      known *= size;
    else if (!open && holds(size.eq(-1)))
      open = &size;
    else
      return std::nullopt;
  }
  if (!open)
    return known == count || expected(known.eq(count)) ? std::optional(sizes) : std::nullopt;
  if (!expected(known.gt(0)) || !expected(floorMod(count, known).eq(0)))
    return std::nullopt;
  *open = floorDiv(count, known);
  return sizes;
}

} // namespace vartrack::rules
