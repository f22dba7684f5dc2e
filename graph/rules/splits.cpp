// graph/rules/splits.cpp: operators that give several views.
#include "graph/rules/geometry.h"
#include "graph/rules/rule.h"

namespace vartrack::rules {

namespace {

using Views = llvm::SmallVector<TensorMeta, 4>;

// Each part becomes a node.
constexpr std::int64_t kMostParts = 100'000;

bool breaksOnTooManyParts(Call &call) {
  return call.breaks(BreakReason::TraceLimit, "a tensor is split into too many parts");
}

std::optional<std::size_t> splitDim(const Call &call, const Value &dim) {
  return call.self().dim() > 0 ? wrapDim(dim.intOr(0), call.self().dim()) : std::nullopt;
}

bool givesParts(Call &call, std::size_t dim, SizesRef lengths) {
  Views parts;
  Sym start = 0;
  for (Sym length : lengths) {
    narrowDim(parts.emplace_back(call.view(call.self())), dim, start, length);
    start += length;
  }
  return call.givesTuple(parts);
}

bool givesPartsOfLength(Call &call, std::size_t dim, Sym length) {
  const Sym size = call.self().sizes[dim];
  VT_NEED(VT_GET(settle(length.gt(0))));
  const std::int64_t count = VT_GET(pinned(floorDiv(size + length - 1, length)));
  if (count > kMostParts)
    return breaksOnTooManyParts(call);
  Sizes lengths(std::max<std::int64_t>(count, 1), length);
  lengths.back() = size - length * static_cast<std::int64_t>(lengths.size() - 1);
  return givesParts(call, dim, lengths);
}

bool splitWithSizes(Call &call) {
  const std::size_t dim = VT_GET(splitDim(call, call[2]));
  const Sizes lengths = call[1].ints();
  Sym total = 0;
  for (Sym length : lengths)
    total += length;
  VT_NEED(expectValidSizes(lengths) && expected(total.eq(call.self().sizes[dim])));
  return givesParts(call, dim, lengths);
}

bool split(Call &call) {
  return givesPartsOfLength(call, VT_GET(splitDim(call, call[2])), call[1].number);
}

bool chunk(Call &call) {
  const std::size_t dim = VT_GET(splitDim(call, call[2]));
  const Sym count = call[1].number, size = call.self().sizes[dim];
  VT_NEED(count.value() > 0);
  if (count.value() > kMostParts)
    return breaksOnTooManyParts(call);
  if (knownTrue(floorMod(size, count).eq(0)))
    return givesParts(call, dim, Sizes(count.value(), floorDiv(size, count)));
  return givesPartsOfLength(call, dim, floorDiv(size + count - 1, count));
}

bool splitAtIndices(Call &call) {
  const std::size_t dim = VT_GET(splitDim(call, call[2]));
  auto bounds = call[1].items();
  bounds.insert(bounds.begin(), Value{});
  bounds.emplace_back();
  Views parts;
  for (std::size_t i = 1; i < bounds.size(); ++i)
    VT_NEED(
        sliceDim(parts.emplace_back(call.view(call.self())), dim, bounds[i - 1], bounds[i], {}));
  return call.givesTuple(parts);
}

bool splitEvenly(Call &call) {
  const std::size_t dim = VT_GET(splitDim(call, call[2]));
  const std::int64_t count = call[1].number.value();
  VT_NEED(count > 0);
  if (count > kMostParts)
    return breaksOnTooManyParts(call);
  Sizes lengths;
  for (std::int64_t later = count; later-- > 0;)
    lengths.push_back(floorDiv(call.self().sizes[dim] + later, count));
  return givesParts(call, dim, lengths);
}

bool unbind(Call &call) {
  const std::size_t dim = VT_GET(splitDim(call, call[1]));
  const std::int64_t count = VT_GET(pinned(call.self().sizes[dim]));
  if (count > kMostParts)
    return breaksOnTooManyParts(call);
  Views parts;
  for (std::int64_t index = 0; index < count; ++index)
    VT_NEED(selectDim(parts.emplace_back(call.view(call.self())), dim, index));
  return call.givesTuple(parts);
}

bool meshgrid(Call &call) {
  const auto axes = call[0].items();
  VT_NEED(call[1].text() == "ij" || call[1].text() == "xy");
  const auto placeOf = [&](std::size_t axis) {
    return call[1].text() == "xy" && axes.size() >= 2 && axis < 2 ? 1 - axis : axis;
  };
  Sizes sizes(axes.size());
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    VT_NEED(axes[axis].tensor->dim() == 1 && axes[axis].tensor->dtype == axes[0].tensor->dtype);
    sizes[placeOf(axis)] = axes[axis].tensor->sizes[0];
  }
  Views grids;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    Sizes line(axes.size(), 1);
    line[placeOf(axis)] = sizes[placeOf(axis)];
    TensorMeta &grid = grids.emplace_back(call.view(*axes[axis].tensor));
    VT_NEED(viewAs(grid, line) && expandTo(grid, sizes));
  }
  return call.givesTuple(grids);
}

constexpr Rule kRules[] = {
    {"chunk", "input:Tensor chunks:Dim dim:Dim=", chunk},
    {"meshgrid", "tensors:Tensors * indexing:Text", meshgrid},
    {"split", "input:Tensor split_size:Int dim:Dim=", split},
    {"split_with_sizes", "input:Tensor split_sizes:Shape dim:Dim=", splitWithSizes},
    {"tensor_split", "input:Tensor indices:Shape dim:Dim=", splitAtIndices},
    {"tensor_split", "input:Tensor sections:Dim dim:Dim=", splitEvenly},
    {"unbind", "input:Tensor dim:Dim=", unbind},
};
static_assert(isSortedByName(kRules));

} // namespace

llvm::ArrayRef<Rule> splitRules() { return kRules; }

} // namespace vartrack::rules
