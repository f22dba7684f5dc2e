// graph/rules/views.cpp: operators that give one view of their argument, or a reshaped copy.
#include "graph/rules/geometry.h"
#include "graph/rules/rule.h"

#include <numeric>

namespace vartrack::rules {

namespace {

using Edit = bool(Call &, TensorMeta &);

template <Edit *Apply> bool edited(Call &call) {
  TensorMeta view = call.view(call.self());
  VT_NEED(Apply(call, view));
  return call.inPlace() ? call.reshapesSelf(std::move(view)) : call.gives(std::move(view));
}

bool swapDims(TensorMeta &view, Sym first, Sym second) {
  const std::size_t a = VT_GET(wrapDim(first, view.dim())), b = VT_GET(wrapDim(second, view.dim()));
  if (a != b) {
    std::swap(view.sizes[a], view.sizes[b]);
    std::swap(view.strides[a], view.strides[b]);
  }
  return true;
}

bool transpose(Call &call, TensorMeta &view) {
  return swapDims(view, call[1].number, call[2].number);
}

bool transposeMatrix(Call &, TensorMeta &view) { return view.dim() <= 2 && swapDims(view, 0, -1); }

// Tensor.T warns about other ranks.
bool reverseDims(Call &, TensorMeta &view) {
  return (view.dim() == 1 || view.dim() == 2) && swapDims(view, 0, -1);
}

bool transposeBatch(Call &, TensorMeta &view) { return view.dim() >= 2 && swapDims(view, -2, -1); }

bool permute(Call &call, TensorMeta &view) {
  const Sizes dims = call[1].ints();
  VT_NEED(dims.size() == view.dim() && dimMask(dims, view.dim()));
  llvm::SmallVector<std::size_t, 6> order;
  for (Sym dim : dims)
    order.push_back(*wrapDim(dim, view.dim()));
  permuteDims(view, order);
  return true;
}

bool moveDim(Call &call, TensorMeta &view) {
  VT_NEED(view.dim() > 0);
  const std::size_t from = VT_GET(wrapDim(call[1].number, view.dim()));
  const std::size_t to = VT_GET(wrapDim(call[2].number, view.dim()));
  llvm::SmallVector<std::size_t, 6> order(view.dim());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  permuteDims(view, order);
  return true;
}

bool unsqueeze(Call &call, TensorMeta &view) {
  insertDim(view, VT_GET(wrapDim(call[1].number, view.dim() + 1)));
  return true;
}

bool squeeze(Call &call, TensorMeta &view) {
  const std::uint64_t named = VT_GET(dimMask(call[1].ints(), view.dim()));
  for (std::size_t dim = view.dim(); dim-- > 0;)
    if ((!call[1] || (named >> dim & 1)) && !VT_GET(settle(view.sizes[dim].ne(1))))
      removeDim(view, dim);
  return true;
}

bool expand(Call &call, TensorMeta &view) {
  return expandTo(view, call[1].tensor ? call[1].tensor->sizes : call[1].ints());
}

bool select(Call &call, TensorMeta &view) {
  VT_NEED(view.dim() > 0);
  return selectDim(view, VT_GET(wrapDim(call[1].number, view.dim())), call[2].number);
}

bool narrow(Call &call, TensorMeta &view) {
  VT_NEED(view.dim() > 0);
  const std::size_t dim = VT_GET(wrapDim(call[1].number, view.dim()));
  const Sym size = view.sizes[dim], length = call[3].number;
  const Sym start = VT_GET(settle(call[2].number.ge(0))) ? call[2].number : call[2].number + size;
  VT_NEED(expectValidSizes({start, length}) && expected((start + length).le(size)));
  narrowDim(view, dim, start, length);
  return true;
}

bool slice(Call &call, TensorMeta &view) {
  VT_NEED(view.dim() > 0);
  return sliceDim(view, VT_GET(wrapDim(call[1].intOr(0), view.dim())), call[2], call[3], call[4]);
}

bool unfold(Call &call, TensorMeta &view) {
  VT_NEED(view.dim() > 0);
  const std::size_t dim = VT_GET(wrapDim(call[1].number, view.dim()));
  const Sym window = call[2].number, step = call[3].number, stride = view.strides[dim];
  VT_NEED(expectValidSizes({window, view.sizes[dim] - window, step - 1}));
  view.sizes[dim] = floorDiv(view.sizes[dim] - window, step) + 1;
  view.strides[dim] *= step;
  view.sizes.push_back(window);
  view.strides.push_back(stride);
  return true;
}

bool unflatten(Call &call, TensorMeta &view) {
  VT_NEED(view.dim() > 0 && !call[2].arguments.empty());
  const std::size_t dim = VT_GET(wrapDim(call[1].number, view.dim()));
  const Sizes parts = VT_GET(completeSizes(call[2].ints(), view.sizes[dim]));
  Sizes sizes = view.sizes;
  sizes.insert(sizes.erase(sizes.begin() + dim), parts.begin(), parts.end());
  return viewAs(view, sizes);
}

bool detach(Call &, TensorMeta &view) {
  view.requiresGrad = false;
  view.isLeaf = true;
  return true;
}

std::optional<Sizes> requestedSizes(const Call &call) {
  return completeSizes(call[1].tensor ? call[1].tensor->sizes : call[1].ints(),
                       call.self().numel());
}

bool view(Call &call, TensorMeta &view) { return viewAs(view, VT_GET(requestedSizes(call))); }

bool givesReshaped(Call &call, const Sizes &sizes) {
  TensorMeta result = call.view(call.self());
  if (!viewAs(result, sizes)) {
    result = call.fresh(sizes, call.self().dtype);
    call.setRequiresGrad(result, call.self().requiresGrad);
  }
  return call.gives(std::move(result));
}

bool reshape(Call &call) { return givesReshaped(call, VT_GET(requestedSizes(call))); }

bool flatten(Call &call) {
  const SizesRef old = call.self().sizes;
  const std::size_t first = VT_GET(wrapDim(call[1].intOr(0), old.size()));
  const std::size_t last = VT_GET(wrapDim(call[2].intOr(-1), old.size()));
  VT_NEED(first <= last);
  if (old.empty())
    return givesReshaped(call, {1});
  if (first == last)
    return call.givesSelf();
  Sizes sizes(old.begin(), old.begin() + first);
  sizes.push_back(product(old.slice(first, last + 1 - first)));
  sizes.append(old.begin() + last + 1, old.end());
  return givesReshaped(call, sizes);
}

template <std::size_t Rank> bool atLeast(Call &call) {
  if (call.self().dim() >= Rank)
    return call.givesSelf();
  TensorMeta view = call.view(call.self());
  while (view.dim() < Rank)
    insertDim(view, 0);
  return call.gives(std::move(view));
}

constexpr Rule kRules[] = {
    {"T", "input:Tensor", edited<reverseDims>},
    {"atleast_1d", "input:Tensor", atLeast<1>},
    {"atleast_2d", "input:Tensor", atLeast<2>},
    {"broadcast_to", "input:Tensor size:Shape", edited<expand>},
    {"detach", "input:Tensor", edited<detach>},
    {"expand", "input:Tensor size:Shape", edited<expand>},
    {"expand_as", "input:Tensor other:Tensor", edited<expand>},
    {"flatten", "input:Tensor start_dim:Dim= end_dim:Dim=", flatten},
    {"mT", "input:Tensor", edited<transposeBatch>},
    {"movedim", "input:Tensor source:Dim destination:Dim", edited<moveDim>},
    {"narrow", "input:Tensor dim:Dim start:Int length:Int", edited<narrow>},
    {"permute", "input:Tensor dims:Order", edited<permute>},
    {"reshape", "input:Tensor shape:Shape", reshape},
    {"reshape_as", "input:Tensor other:Tensor", reshape},
    {"select", "input:Tensor dim:Dim index:Int", edited<select>},
    {"slice", "input:Tensor dim:Dim= start:Int? end:Int? step:Int=", edited<slice>, AtenOnly},
    {"squeeze", "input:Tensor dim:Dims=", edited<squeeze>, InPlace},
    {"t", "input:Tensor", edited<transposeMatrix>, InPlace},
    {"transpose", "input:Tensor dim0:Dim dim1:Dim", edited<transpose>, InPlace},
    {"unflatten", "input:Tensor dim:Dim sizes:Shape", edited<unflatten>},
    {"unfold", "input:Tensor dimension:Dim size:Int step:Int", edited<unfold>},
    {"unsqueeze", "input:Tensor dim:Dim", edited<unsqueeze>, InPlace},
    {"view", "input:Tensor size:Shape", edited<view>},
    {"view_as", "input:Tensor other:Tensor", edited<view>},
};
static_assert(isSortedByName(kRules));

} // namespace

llvm::ArrayRef<Rule> viewRules() { return kRules; }

} // namespace vartrack::rules
