// graph/rules/matmul.cpp: products of matrices and vectors, and einsum.
#include "graph/rules/elementwise.h"
#include "graph/rules/geometry.h"

#include <llvm/ADT/StringExtras.h>

namespace vartrack::rules {

namespace {

bool canMultiply(const Call &call, const TensorMeta &a, const TensorMeta &b) {
  return a.dtype == b.dtype && isIn(call.onCpu() ? Numbers : Floats, a.dtype);
}

bool raisesMismatch(Call &call) {
  return call.raises(PyExc_RuntimeError, "the matrices' sizes do not match");
}

// Empty if the sizes do not match.
std::optional<Sizes> productSizes(SizesRef a, SizesRef b) {
  if (!expectSameSizes(a.back(), b[b.size() - std::min<std::size_t>(b.size(), 2)]))
    return std::nullopt;
  const auto batchOf = [](SizesRef sizes) {
    return sizes.drop_back(std::min<std::size_t>(sizes.size(), 2));
  };
  std::optional<Sizes> sizes = broadcast(batchOf(a), batchOf(b));
  if (sizes && a.size() > 1)
    sizes->push_back(a[a.size() - 2]);
  if (sizes && b.size() > 1)
    sizes->push_back(b.back());
  return sizes;
}

bool matmul(Call &call) {
  const TensorMeta &a = call.self(), &b = *call[1].tensor;
  VT_NEED(a.dim() > 0 && b.dim() > 0 && canMultiply(call, a, b));
  // A matrix times a batch may be computed transposed, which shows in the strides of a single line.
  VT_NEED(a.dim() != 2 || b.dim() < 3 || !(isOne(a.sizes[0]) || isOne(b.sizes.back())));
  const std::optional<Sizes> sizes = productSizes(a.sizes, b.sizes);
  return sizes ? call.gives(call.fresh(*sizes, a.dtype)) : raisesMismatch(call);
}

bool haveRanks(const TensorMeta &a, const TensorMeta &b, std::size_t left, std::size_t right) {
  return a.dim() == left && b.dim() == right &&
         (left < 3 || expectSameSizes(a.sizes[0], b.sizes[0]));
}

template <std::size_t Left, std::size_t Right> bool ofRanks(Call &call) {
  return haveRanks(call.self(), *call[1].tensor, Left, Right) && matmul(call);
}

template <std::size_t Rank> bool addProduct(Call &call) {
  const TensorMeta &a = *call[1].tensor, &b = *call[2].tensor;
  VT_NEED(haveRanks(a, b, Rank, Rank) && canMultiply(call, a, b) && call.self().dtype == a.dtype);
  const Sizes sizes = VT_GET(productSizes(a.sizes, b.sizes));
  return expandsTo(call.self().sizes, sizes) && call.gives(call.fresh(sizes, a.dtype));
}

bool linear(Call &call) {
  const TensorMeta &input = call.self(), &weight = *call[1].tensor, *bias = call[2].tensor;
  VT_NEED(input.dim() > 0 && weight.dim() == 2 && canMultiply(call, input, weight));
  VT_NEED(!bias || (bias->dtype == input.dtype && expectSameSizes(bias->sizes, weight.sizes[0])));
  if (!expectSameSizes(input.sizes.back(), weight.sizes[1]))
    return raisesMismatch(call);
  Sizes sizes = input.sizes;
  sizes.back() = weight.sizes[0];
  return call.gives(call.fresh(sizes, input.dtype));
}

bool outer(Call &call) {
  VT_NEED(haveRanks(call.self(), *call[1].tensor, 1, 1));
  TensorMeta column = call.self();
  VT_NEED(viewAs(column, {column.sizes[0], 1}));
  const DType dtype = promoteTypes(column.dtype, call[1].tensor->dtype);
  return call.gives(VT_GET(elementwise(call, {valueOf(column), call[1]}, dtype, dtype)));
}

// Rows of a grouped product start at multiples of 16 bytes.
std::int64_t rowAlignment(DType dtype) { return 16 / itemSize(dtype); }

bool hasAlignedLines(const TensorMeta &matrices) {
  const SizesRef sizes = SizesRef(matrices.sizes).take_back(2);
  const SizesRef strides = SizesRef(matrices.strides).take_back(2);
  const std::size_t inner = isOne(strides[0]) ? 0 : 1;
  return isOne(strides[inner]) && holds(strides[1 - inner].ge(symMax(sizes[inner], 1))) &&
         holds(floorMod(strides[1 - inner], rowAlignment(matrices.dtype)).eq(0));
}

// Consecutive rows of a matrix, each group times a matrix of its own.
bool groupedProduct(Call &call) {
  const TensorMeta &rows = call.self(), &weights = *call[1].tensor, &offsets = *call[2].tensor;
  VT_NEED(haveRanks(rows, weights, 2, 3) && rows.dtype == weights.dtype);
  VT_NEED(autocastApplies(rows.dtype) && hasAlignedLines(rows) && hasAlignedLines(weights));
  VT_NEED(offsets.dtype == DType::Int32 && expectSameSizes(offsets.sizes, weights.sizes[0]));
  VT_NEED(expectSameSizes(rows.sizes[1], weights.sizes[1]));
  const Sym columns = weights.sizes[2], alignment = rowAlignment(rows.dtype);
  const Sym padded = floorDiv(columns + alignment - 1, alignment) * alignment;
  return call.gives(call.fresh({rows.sizes[0], columns}, {padded, 1}, rows.dtype));
}

// One label for each dimension. Those under an ellipsis are digits, counted from the right.
std::optional<std::string> labelsOf(llvm::StringRef term, std::size_t rank) {
  const auto [before, after] = term.split("...");
  const std::string letters = (before + after).str();
  const bool hasEllipsis = term.size() != letters.size();
  if (!llvm::all_of(letters, llvm::isAlpha) || letters.size() > rank ||
      rank - letters.size() > (hasEllipsis ? 10 : 0))
    return std::nullopt;
  const std::string labels =
      (before + llvm::StringRef("9876543210").take_back(rank - letters.size()) + after).str();
  const bool repeats = llvm::any_of(labels, [&](char c) { return llvm::count(labels, c) > 1; });
  return repeats ? std::nullopt : std::optional(labels);
}

// The operand with one dimension for each label of `all`, of size 1 where it lacks the label.
TensorMeta aligned(TensorMeta operand, std::string labels, llvm::StringRef all) {
  llvm::SmallVector<std::size_t, 6> order;
  for (char label : all) {
    if (labels.find(label) == std::string::npos) {
      insertDim(operand, operand.dim());
      labels += label;
    }
    order.push_back(labels.find(label));
  }
  permuteDims(operand, order);
  return operand;
}

// bmm() gives the dimensions of both operands, then one's, the summed ones, and the other's.
Sizes contractionStrides(const TensorMeta &a, const TensorMeta &b, SizesRef sizes,
                         std::size_t rank) {
  llvm::SmallVector<std::size_t, 6> both, left, right;
  for (std::size_t dim = 0; dim < rank; ++dim)
    (isOne(a.sizes[dim]) ? right : isOne(b.sizes[dim]) ? left : both).push_back(dim);
  if (!left.empty() && !right.empty() && right.back() < left.front())
    std::swap(left, right);
  both.append(left);
  for (std::size_t dim = rank; dim < sizes.size(); ++dim)
    both.push_back(dim);
  both.append(right);
  std::reverse(both.begin(), both.end());
  return stridesInOrder(both, sizes);
}

bool givesContraction(Call &call, const TensorMeta &a, const TensorMeta &b, std::size_t rank) {
  if (rank == a.dim()) {
    const DType dtype = promoteTypes(a.dtype, b.dtype);
    return rank > 0 &&
           call.gives(VT_GET(elementwise(call, {valueOf(a), valueOf(b)}, dtype, dtype)));
  }
  for (std::size_t dim = rank; dim < a.dim(); ++dim)
    VT_NEED(VT_GET(settle(a.sizes[dim].ne(1))) && expectSameSizes(a.sizes[dim], b.sizes[dim]));
  const auto dtypeIn = [&](const TensorMeta &operand) {
    const Autocast autocast = call.autocast();
    return autocast.enabled && autocastApplies(operand.dtype) ? autocast.dtype : operand.dtype;
  };
  VT_NEED(dtypeIn(a) == dtypeIn(b) && isFloating(a.dtype));
  const Sizes sizes =
      VT_GET(broadcast(SizesRef(a.sizes).take_front(rank), SizesRef(b.sizes).take_front(rank)));
  Sizes kept = sizes;
  kept.resize(a.dim(), 1);
  TensorMeta result = call.fresh(kept, contractionStrides(a, b, kept, rank), dtypeIn(a));
  return viewAs(result, sizes) && call.gives(std::move(result));
}

// Only two operands and an explicit output: with more, the order of contraction is a search.
bool einsum(Call &call) {
  const auto operands = call[1].items();
  std::string equation(call[0].text());
  std::erase(equation, ' ');
  VT_NEED(operands.size() == 2 && equation.find("->") != std::string::npos);
  const auto [inputs, output] = llvm::StringRef(equation).split("->");
  VT_NEED(inputs.count(',') == 1);
  const TensorMeta &a = *operands[0].tensor, &b = *operands[1].tensor;
  const std::string left = VT_GET(labelsOf(inputs.split(',').first, a.dim()));
  const std::string right = VT_GET(labelsOf(inputs.split(',').second, b.dim()));
  const std::size_t hidden =
      std::max(llvm::count_if(left, llvm::isDigit), llvm::count_if(right, llvm::isDigit));
  const std::size_t rank = llvm::count_if(output, llvm::isAlpha) + hidden;
  std::string all = VT_GET(labelsOf(output, rank));
  const std::string used = left + right;
  VT_NEED(llvm::all_of(all, [&](char label) { return llvm::is_contained(used, label); }));
  for (char label : used)
    if (!llvm::is_contained(all, label))
      all += label;
  return givesContraction(call, aligned(a, left, all), aligned(b, right, all), rank);
}

constexpr Rule kRules[] = {
    {"_grouped_mm", "input:Tensor mat2:Tensor offs:Tensor bias:None? out_dtype:None?",
     groupedProduct, CpuOnly},
    {"addmm", "input:Tensor mat1:Tensor mat2:Tensor * beta:Number= alpha:Number=", addProduct<2>},
    {"baddbmm",
     "input:Tensor batch1:Tensor batch2:Tensor * beta:Number= alpha:Number=", addProduct<3>},
    {"bmm", "input:Tensor mat2:Tensor", ofRanks<3, 3>},
    {"dot", "input:Tensor tensor:Tensor", ofRanks<1, 1>},
    {"einsum", "equation:Text tensors:Tensors", einsum},
    {"linear", "input:Tensor weight:Tensor bias:Tensor?", linear},
    {"matmul", "input:Tensor other:Tensor", matmul},
    {"mm", "input:Tensor mat2:Tensor", ofRanks<2, 2>},
    {"mv", "input:Tensor vec:Tensor", ofRanks<2, 1>},
    {"outer", "input:Tensor vec2:Tensor", outer},
};
static_assert(isSortedByName(kRules));

} // namespace

llvm::ArrayRef<Rule> matmulRules() { return kRules; }

} // namespace vartrack::rules
