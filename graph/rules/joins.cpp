// graph/rules/joins.cpp: operators that copy tensors side by side, or rearrange one.
#include "graph/rules/elementwise.h"
#include "graph/rules/geometry.h"

namespace vartrack::rules {

namespace {

// For old programs' sake, cat() ignores the shape of torch.tensor([]).
bool isPlaceholder(const TensorMeta &part) { return part.dim() == 1 && part.sizes[0].is(0); }

std::optional<Sizes> joinedSizes(llvm::ArrayRef<TensorMeta> parts, Sym along) {
  std::optional<Sizes> sizes;
  for (const TensorMeta &part : parts) {
    if (isPlaceholder(part))
      continue;
    const std::optional<std::size_t> dim = wrapDim(along, part.dim());
    if (!dim || part.dim() == 0 || (sizes && sizes->size() != part.dim()))
      return std::nullopt;
    if (!sizes) {
      sizes = part.sizes;
      continue;
    }
    Sizes wanted = *sizes;
    wanted[*dim] = part.sizes[*dim];
    if (!expectSameSizes(wanted, part.sizes))
      return std::nullopt;
    (*sizes)[*dim] += part.sizes[*dim];
  }
  if (!sizes && wrapDim(along, 1))
    return Sizes{0};
  return sizes;
}

std::optional<TensorMeta> joined(Call &call, llvm::ArrayRef<TensorMeta> parts, Sym along) {
  const std::optional<Sizes> sizes = joinedSizes(parts, along);
  if (!sizes)
    return std::nullopt;
  DType dtype = parts[0].dtype;
  MemoryFormat format = suggestedFormat(parts[0]);
  for (const TensorMeta &part : parts.drop_front()) {
    dtype = promoteTypes(dtype, part.dtype);
    if (format != MemoryFormat::Contiguous && suggestedFormat(part) != format)
      format = MemoryFormat::Contiguous;
  }
  return call.fresh(*sizes, dtype, format);
}

// The CPU's autocast refuses to join the half precision that is not its own.
bool autocastCanJoin(const Call &call, const TensorMeta &part) {
  return !call.autocast().enabled || !isHalf(part.dtype) || part.dtype == call.autocast().dtype;
}

std::optional<std::vector<TensorMeta>> partsOf(const Call &call) {
  std::vector<TensorMeta> parts;
  for (const Argument &item : call[0].arguments)
    if (!autocastCanJoin(call, parts.emplace_back(*item.tensor())))
      return std::nullopt;
  return parts;
}

bool cat(Call &call) {
  return call.gives(VT_GET(joined(call, VT_GET(partsOf(call)), call[1].intOr(0))));
}

bool stack(Call &call) {
  std::vector<TensorMeta> parts = VT_GET(partsOf(call));
  const Sizes sizes = parts[0].sizes;
  const std::size_t dim = VT_GET(wrapDim(call[1].intOr(0), sizes.size() + 1));
  for (TensorMeta &part : parts)
    VT_NEED(expectSameSizes(part.sizes, sizes));
  // Unless the new dimension is the last, ATen joins along the next one and takes a view.
  if (dim < sizes.size()) {
    Sizes stacked = sizes;
    stacked.insert(stacked.begin() + dim, static_cast<std::int64_t>(parts.size()));
    TensorMeta result = VT_GET(joined(call, parts, static_cast<std::int64_t>(dim)));
    return viewAs(result, stacked) && call.gives(std::move(result));
  }
  for (TensorMeta &part : parts)
    insertDim(part, dim);
  return call.gives(VT_GET(joined(call, parts, -1)));
}

bool givesRepeated(Call &call, Sizes counts) {
  const Sizes &sizes = call.self().sizes;
  VT_NEED(counts.size() >= sizes.size() && expectValidSizes(counts));
  for (std::size_t dim = 0; dim < sizes.size(); ++dim)
    counts[counts.size() - sizes.size() + dim] *= sizes[dim];
  return call.gives(call.fresh(counts, call.self().dtype));
}

bool repeat(Call &call) { return givesRepeated(call, call[1].ints()); }

bool tile(Call &call) {
  Sizes counts = call[1].ints();
  if (counts.size() < call.self().dim())
    counts.insert(counts.begin(), call.self().dim() - counts.size(), 1);
  return givesRepeated(call, counts);
}

bool repeatInterleave(Call &call) {
  VT_NEED(call.self().dim() > 0 && expectValidSizes(call[1].number));
  Sizes sizes = call[2] ? call.self().sizes : Sizes{call.self().numel()};
  Sym &size = sizes[VT_GET(wrapDim(call[2].intOr(0), sizes.size()))];
  size *= call[1].number;
  VT_NEED(expectSameSizes(size, call[3].intOr(size)));
  return call.gives(call.fresh(sizes, call.self().dtype));
}

bool flip(Call &call) {
  VT_NEED(dimMask(call[1].ints(), call.self().dim()));
  return call.gives(call.like(call.self(), call.self().dtype));
}

bool roll(Call &call) {
  const TensorMeta &input = call.self();
  const Sizes dims = call[2].ints();
  VT_NEED(input.dim() > 0 && call[1].ints().size() == std::max<std::size_t>(dims.size(), 1));
  VT_NEED(llvm::all_of(dims, [&](Sym dim) { return wrapDim(dim, input.dim()).has_value(); }));
  // Otherwise the layout depends on the shifts, through those of the two parts that are joined.
  VT_NEED(dims.empty() || input.dim() < 4 || isPlain(input));
  VT_NEED(autocastCanJoin(call, input));
  return call.gives(call.fresh(input.sizes, input.dtype));
}

bool difference(Call &call) {
  VT_NEED(call.self().dim() > 0 && call[1].intOr(1).is(1));
  const Sym along = call[2].intOr(-1);
  const std::size_t dim = VT_GET(wrapDim(along, call.self().dim()));
  llvm::SmallVector<TensorMeta, 3> parts;
  for (const TensorMeta *part : {call[3].tensor, call[0].tensor, call[4].tensor}) {
    VT_NEED(!part || (part->dim() == call.self().dim() && part->dtype == call.self().dtype));
    if (part)
      parts.push_back(*part);
  }
  VT_NEED(autocastCanJoin(call, call.self()));
  TensorMeta whole = parts.size() == 1 ? parts[0] : VT_GET(joined(call, parts, along));
  VT_NEED(VT_GET(settle(whole.sizes[dim].gt(0))));
  whole.sizes[dim] -= 1;
  return call.gives(VT_GET(elementwise(call, valueOf(whole), whole.dtype, whole.dtype)));
}

constexpr Rule kRules[] = {
    {"cat", "tensors:Tensors dim:Dim=", cat},

    {"diff", "input:Tensor n:Dim= dim:Dim= prepend:Tensor? append:Tensor?", difference},
    {"flip", "input:Tensor dims:Order", flip},
    {"repeat", "input:Tensor repeats:Shape", repeat},
    {"repeat_interleave", "input:Tensor repeats:Int dim:Dim? * output_size:Int?", repeatInterleave},
    {"roll", "input:Tensor shifts:Ints dims:Dims=", roll, CpuOnly},
    {"stack", "tensors:Tensors dim:Dim=", stack},
    {"tile", "input:Tensor dims:Shape", tile},
};
static_assert(isSortedByName(kRules));

} // namespace

llvm::ArrayRef<Rule> joinRules() { return kRules; }

} // namespace vartrack::rules
