// graph/rules/indexing.cpp: x[index] and x[index] = value.
#include "graph/rules/geometry.h"
#include "graph/rules/rule.h"

namespace vartrack::rules {

namespace {

using Kind = Value::Kind;

// What is left once ints, slices, None and ... have been applied.
struct Selection {
  TensorMeta view;
  llvm::SmallVector<TensorMeta, 2> indices; // Integer tensors, and the dimensions they index.
  llvm::SmallVector<std::size_t, 2> dims;
  // The masks, each with the first dimension that it indexes.
  llvm::SmallVector<std::pair<const TensorMeta *, std::size_t>, 1> masks;
  bool isOutOfRange = false;

  bool isAdvanced() const { return !masks.empty() || !indices.empty(); }
};

bool isMask(const Value &item) { return item.tensor && item.tensor->dtype == DType::Bool; }

std::size_t dimsTakenBy(const Value &item) {
  if (!item || item.object == Py_Ellipsis)
    return 0;
  return isMask(item) ? item.tensor->dim() : 1;
}

bool applyList(const Value &list, std::size_t dim, Selection &selection) {
  VT_NEED(!list.arguments.empty());
  const Sym size = selection.view.sizes[dim];
  for (const Value &index : list.items())
    VT_NEED(index.isInt() && expected(index.number.lt(size)) && expected(index.number.ge(-size)));
  const auto length = static_cast<std::int64_t>(list.arguments.size());
  selection.indices.push_back({.sizes = {length}, .strides = {1}});
  selection.dims.push_back(dim);
  return true;
}

bool applyTensor(const Value &item, std::size_t dim, Selection &selection) {
  const TensorMeta &index = *item.tensor;
  VT_NEED(index.dim() > 0);
  if (isMask(item)) {
    selection.masks.emplace_back(&index, dim);
    return expectSameSizes(index.sizes, SizesRef(selection.view.sizes).slice(dim, index.dim()));
  }
  VT_NEED(isIndex(index.dtype));
  selection.indices.push_back(index);
  selection.dims.push_back(dim);
  return true;
}

// Applies one item of the index at `dim`, and moves that past what remains of it.
bool applyItem(const Value &item, std::size_t &dim, Selection &selection) {
  TensorMeta &view = selection.view;
  switch (item.kind) {
  case Kind::Absent: insertDim(view, dim++); return true;
  case Kind::Int: {
    const bool isKnown = item.number.hint() && view.sizes[dim].hint();
    const bool selected = selectDim(view, dim, item.number);
    selection.isOutOfRange = isKnown && !selected;
    return selected;
  }
  case Kind::Slice: {
    const auto parts = item.items();
    return sliceDim(view, dim++, parts[0], parts[1], parts[2]);
  }
  case Kind::Sequence: return applyList(item, dim++, selection);
  case Kind::Tensor:
    // A 0-d index selects a view. Its offset depends on data, so traced code is never told it.
    if (item.tensor->dim() == 0 && isIndex(item.tensor->dtype))
      return selectDim(view, dim, 0);
    return applyTensor(item, std::exchange(dim, dim + dimsTakenBy(item)), selection);
  default: return false;
  }
}

bool select(Call &call, Selection &selection) {
  const Value &index = call[1];
  const bool isTuple = index.isSequence() && !index.isList;
  const auto items = isTuple ? index.items() : llvm::SmallVector<Value, 4>{index};
  std::size_t taken = 0, ellipses = 0;
  for (const Value &item : items) {
    taken += dimsTakenBy(item);
    ellipses += item.object == Py_Ellipsis;
  }
  VT_NEED(taken <= call.self().dim() && ellipses <= 1);
  selection.view = call.view(call.self());
  std::size_t dim = 0;
  for (const Value &item : items) {
    if (item.object == Py_Ellipsis)
      dim += call.self().dim() - taken;
    else
      VT_NEED(applyItem(item, dim, selection));
  }
  return true;
}

// Puts the indexed dimensions first unless they are neighbours. Gives where they then start.
std::size_t groupIndexedDims(Selection &selection) {
  const auto &dims = selection.dims;
  if (dims.back() - dims.front() + 1 == dims.size())
    return dims.front();
  llvm::SmallVector<std::size_t, 6> order(dims.begin(), dims.end());
  for (std::size_t dim = 0; dim < selection.view.dim(); ++dim)
    if (!llvm::is_contained(dims, dim))
      order.push_back(dim);
  permuteDims(selection.view, order);
  return 0;
}

// ATen iterates over the source, with stride 0 where the indices apply, and over the indices.
bool gatherLayout(Selection &selection, Sizes &sizes, Sizes &strides) {
  Sizes shape;
  for (const TensorMeta &index : selection.indices)
    shape = VT_GET(broadcast(shape, index.sizes));
  const std::size_t first = groupIndexedDims(selection);
  TensorMeta &source = selection.view;
  for (std::size_t count = selection.dims.size(); count > 0; --count) {
    VT_NEED(!isZero(source.sizes[first]));
    removeDim(source, first);
  }
  const std::size_t after = source.dim() - first;
  source.sizes.insert(source.sizes.begin() + first, shape.begin(), shape.end());
  source.strides.insert(source.strides.begin() + first, shape.size(), 0);

  llvm::SmallVector<const TensorMeta *, 3> operands{&source};
  for (TensorMeta &index : selection.indices) {
    Sizes padded(first, 1);
    padded.append(shape);
    padded.append(after, 1);
    if (index.dtype != DType::Int64)
      index.strides = preservedStrides(index);
    VT_NEED(expandTo(index, shape) && viewAs(index, padded));
    operands.push_back(&index);
  }
  sizes = source.sizes;
  strides = elementwiseStrides(sizes, operands);
  return true;
}

bool declineOrRaise(Call &call, const Selection &selection) {
  return selection.isOutOfRange && call.raises(PyExc_IndexError, "an index is out of range");
}

bool getItem(Call &call) {
  Selection selection;
  if (!select(call, selection))
    return declineOrRaise(call, selection);
  if (!selection.masks.empty()) {
    VT_NEED(selection.masks.size() == 1 && selection.indices.empty());
    const auto [mask, first] = selection.masks[0];
    selection.indices.assign(
        mask->dim(), {.sizes = {call.countAmong(*mask)}, .strides = {1}, .dtype = DType::Int64});
    for (std::size_t dim = 0; dim < mask->dim(); ++dim)
      selection.dims.push_back(first + dim);
  }
  if (!selection.isAdvanced())
    return call.gives(std::move(selection.view));
  Sizes sizes, strides;
  VT_NEED(gatherLayout(selection, sizes, strides));
  return call.gives(call.fresh(std::move(sizes), std::move(strides), call.self().dtype));
}

bool canFill(const Call &call, Selection &selection, const Value &value) {
  const DType dtype = call.self().dtype;
  Sizes sizes = selection.view.sizes, strides;
  if (!selection.indices.empty())
    VT_NEED(selection.masks.empty() && gatherLayout(selection, sizes, strides));
  if (!value.tensor)
    return fitsIn(value, dtype);
  VT_NEED(!selection.isAdvanced() || value.tensor->dtype == dtype);
  // How many elements a mask selects is for the operator to check.
  if (!selection.masks.empty())
    return true;
  SizesRef given = value.tensor->sizes;
  while (given.size() > sizes.size() && isOne(given.front()))
    given = given.drop_front();
  return expandsTo(given, sizes);
}

bool setItem(Call &call) {
  Selection selection;
  VT_NEED(select(call, selection) && canFill(call, selection, call[2]));
  return call.writes(call[0], call[2].tensor && call[2].tensor->requiresGrad) && call.givesNone();
}

constexpr Rule kRules[] = {
    {"__getitem__", "input:Tensor index:Any", getItem},
    {"__setitem__", "input:Tensor index:Any value:Operand", setItem},
};
static_assert(isSortedByName(kRules));

} // namespace

llvm::ArrayRef<Rule> indexingRules() { return kRules; }

} // namespace vartrack::rules
