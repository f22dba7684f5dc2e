// graph/rules/gathers.cpp: operators that read or write elements chosen by an index or a mask.
#include "graph/rules/geometry.h"
#include "graph/rules/rule.h"

namespace vartrack::rules {

namespace {

bool givesContiguous(Call &call, const Sizes &sizes) {
  return call.gives(call.fresh(sizes, call.self().dtype));
}

std::optional<std::size_t> indexedDim(const Call &call) {
  const std::optional<std::size_t> dim = wrapDim(call[1].number, call.self().dim());
  return dim && call.self().dim() > 0 && !isZero(call.self().sizes[*dim]) ? dim : std::nullopt;
}

bool embedding(Call &call) {
  const TensorMeta &indices = *call[1].tensor;
  VT_NEED(call.self().dim() == 2 && !isZero(call.self().sizes[0]) && isIndex(indices.dtype));
  Sizes sizes = indices.sizes;
  sizes.push_back(call.self().sizes[1]);
  return givesContiguous(call, sizes);
}

// How torch numbers the ways to pool a bag.
enum BagMode : std::uint8_t { kSum, kMean, kMax };

// The CPU's kernel for plain sums does not work out which bag each index is in.
std::optional<bool> sumsBagsDirectly(const Call &call) {
  const TensorMeta &table = call.self(), *scales = call[6].tensor;
  if (!call[4].number.is(kSum) || table.dtype == DType::Float64 || call[8])
    return false;
  const std::optional<bool> hasDenseRows = settle(table.strides[1].eq(1));
  return hasDenseRows == true && scales ? settle(scales->strides[0].eq(1)) : hasDenseRows;
}

bool canScaleBags(const Call &call, const TensorMeta &scales) {
  return call[4].number.is(kSum) && scales.dtype == call.self().dtype &&
         expectSameSizes(scales.sizes, call[1].tensor->sizes);
}

// Gives the pooled rows, and what the derivative needs: each index's bag, each bag's size, and
// where each maximum was.
bool embeddingBag(Call &call) {
  const TensorMeta &table = call.self(), &indices = *call[1].tensor, &offsets = *call[2].tensor;
  VT_NEED(table.dim() == 2 && isFloating(table.dtype) && !isEmpty(table.sizes));
  VT_NEED(indices.dim() == 1 && isIndex(indices.dtype));
  VT_NEED(offsets.dim() == 1 && isIndex(offsets.dtype));
  const std::int64_t mode = call[4].number.value();
  VT_NEED(mode >= kSum && mode <= kMax);
  const TensorMeta *scales = call[6].tensor;
  VT_NEED(!scales || canScaleBags(call, *scales));
  const Sym rows = table.sizes[0], padding = call[8].number;
  VT_NEED(!call[8] || (expected(padding.ge(-rows)) && expected(padding.lt(rows))));

  const Sym bags = offsets.sizes[0] - (call[7].flag() ? 1 : 0);
  VT_NEED(expected(bags.gt(0)));
  const Sizes pooled = {bags, table.sizes[1]};
  const bool countsBags = mode != kSum || table.requiresGrad || (scales && scales->requiresGrad);
  const Sizes counts = {countsBags ? bags : offsets.sizes[0]};
  const Sizes owners = VT_GET(sumsBagsDirectly(call)) ? Sizes{0} : indices.sizes;
  const DType index = promoteTypes(indices.dtype, offsets.dtype);
  return call.givesTuple({call.fresh(pooled, table.dtype), call.fresh(owners, index),
                          call.fresh(counts, index),
                          call.fresh(mode == kMax ? pooled : counts, index)});
}

// An index may not reach beyond a tensor, except along the dimension that it indexes.
bool liesWithin(const TensorMeta &index, const TensorMeta &tensor, std::optional<std::size_t> but) {
  VT_NEED(isIndex(index.dtype) && index.dim() == tensor.dim());
  for (std::size_t dim = 0; dim < index.dim(); ++dim)
    VT_NEED(dim == but || expected(index.sizes[dim].le(tensor.sizes[dim])));
  return true;
}

bool gather(Call &call) {
  VT_NEED(liesWithin(*call[2].tensor, call.self(), VT_GET(indexedDim(call))));
  return givesContiguous(call, call[2].tensor->sizes);
}

bool scatter(Call &call) {
  const TensorMeta &index = *call[2].tensor, *source = call[3].tensor;
  VT_NEED(liesWithin(index, call.self(), VT_GET(indexedDim(call))));
  VT_NEED(source ? source->dtype == call.self().dtype && liesWithin(index, *source, std::nullopt)
                 : fitsIn(call[3], call.self().dtype));
  return givesContiguous(call, call.self().sizes);
}

// The sizes of the slices that the index picks.
std::optional<Sizes> selectedSizes(const Call &call) {
  const std::optional<std::size_t> dim = indexedDim(call);
  const TensorMeta &index = *call[2].tensor;
  if (!dim || index.dim() > 1 || !isIndex(index.dtype))
    return std::nullopt;
  Sizes sizes = call.self().sizes;
  sizes[*dim] = index.numel();
  return sizes;
}

bool indexSelect(Call &call) { return givesContiguous(call, VT_GET(selectedSizes(call))); }

bool indexAdd(Call &call) {
  const TensorMeta &source = *call[3].tensor;
  VT_NEED(source.dtype == call.self().dtype);
  VT_NEED(expectSameSizes(source.sizes, VT_GET(selectedSizes(call))));
  return givesContiguous(call, call.self().sizes);
}

bool indexCopy(Call &call) { return call[2].tensor->dtype == DType::Int64 && indexAdd(call); }

bool givesMasked(Call &call) {
  VT_NEED(call[1].tensor->dtype == DType::Bool);
  return givesContiguous(call, VT_GET(broadcast(call.self().sizes, call[1].tensor->sizes)));
}

bool maskedFill(Call &call) {
  VT_NEED(call[2].tensor ? call[2].tensor->dim() == 0 : fitsIn(call[2], call.self().dtype));
  return givesMasked(call);
}

bool maskedScatter(Call &call) {
  return call[2].tensor->dtype == call.self().dtype && givesMasked(call);
}

bool triangle(Call &call) {
  return call.self().dim() >= 2 && givesContiguous(call, call.self().sizes);
}

bool oneHot(Call &call) {
  VT_NEED(call.self().dtype == DType::Int64 && VT_GET(settle(call[1].number.gt(0))));
  Sizes sizes = call.self().sizes;
  sizes.push_back(call[1].number);
  return givesContiguous(call, sizes);
}

// The indices of one dimension lie together.
bool givesNonzero(Call &call, bool asTuple) {
  const auto rank = static_cast<std::int64_t>(call.self().dim());
  VT_NEED(rank > 0);
  const Sym count = call.countAmong(call.self());
  const TensorMeta all = call.fresh({count, rank}, {1, count}, DType::Int64);
  if (!asTuple)
    return call.gives(all);
  llvm::SmallVector<TensorMeta, 4> columns(rank, all);
  for (std::int64_t dim = 0; dim < rank; ++dim)
    selectDim(columns[dim], 1, dim);
  return call.givesTuple(columns);
}

bool nonzero(Call &call) { return givesNonzero(call, call[1].flag()); }
bool whereNonzero(Call &call) { return givesNonzero(call, true); }

constexpr Rule kRules[] = {
    {"embedding",
     "weight:Tensor indices:Tensor padding_idx:Int= scale_grad_by_freq:Flag= sparse:Flag=",
     embedding},
    {"embedding_bag",
     "weight:Tensor indices:Tensor offsets:Tensor scale_grad_by_freq:Flag mode:Dim sparse:Flag "
     "per_sample_weights:Tensor? include_last_offset:Flag padding_idx:Int?",
     embeddingBag, CpuOnly},
    {"gather", "input:Tensor dim:Dim index:Tensor", gather},
    {"index_add", "input:Tensor dim:Dim index:Tensor source:Tensor", indexAdd, InPlace},
    {"index_copy", "input:Tensor dim:Dim index:Tensor source:Tensor", indexCopy, InPlace},
    {"index_select", "input:Tensor dim:Dim index:Tensor", indexSelect},
    {"masked_fill", "input:Tensor mask:Tensor value:Operand", maskedFill, InPlace},
    {"masked_scatter", "input:Tensor mask:Tensor source:Tensor", maskedScatter, InPlace},
    {"nonzero", "input:Tensor * as_tuple:Flag=", nonzero},
    {"one_hot", "input:Tensor num_classes:Int", oneHot},
    {"scatter", "input:Tensor dim:Dim index:Tensor src:Tensor", scatter, InPlace},
    {"scatter", "input:Tensor dim:Dim index:Tensor value:Number", scatter, InPlace},
    {"scatter_add", "input:Tensor dim:Dim index:Tensor src:Tensor", scatter, InPlace},
    {"tril", "input:Tensor diagonal:Int=", triangle, InPlace},
    {"triu", "input:Tensor diagonal:Int=", triangle, InPlace},
    {"where", "condition:Tensor", whereNonzero, FunctionOnly},
};
static_assert(isSortedByName(kRules));

} // namespace

llvm::ArrayRef<Rule> gatherRules() { return kRules; }

} // namespace vartrack::rules
