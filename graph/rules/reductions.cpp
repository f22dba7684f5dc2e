// graph/rules/reductions.cpp: reductions, scans and sorting.
#include "graph/rules/rule.h"

namespace vartrack::rules {

namespace {

// Some reductions have no value for no elements.
enum Empty : std::uint8_t { AllowEmpty, RefuseEmpty };

std::optional<Sizes> reducedSizes(const TensorMeta &input, const Value &dim, const Value &keep,
                                  Empty empty = AllowEmpty) {
  const Sizes dims = dim.ints();
  const std::optional<std::uint64_t> named = dimMask(dims, input.dim());
  // Operators disagree on whether an empty list means all dimensions or none.
  if (!named || (dim && dims.empty()))
    return std::nullopt;
  Sizes sizes;
  for (std::size_t i = 0; i < input.dim(); ++i) {
    if (dim && !(*named >> i & 1))
      sizes.push_back(input.sizes[i]);
    else if (empty == RefuseEmpty && !expected(input.sizes[i].gt(0)))
      return std::nullopt;
    else if (keep.flag())
      sizes.push_back(1);
  }
  return sizes;
}

// For signatures that start with input, dim and keepdim.
bool givesReduced(Call &call, DType dtype, Empty empty = AllowEmpty) {
  VT_NEED(isOrdinary(dtype));
  return call.gives(call.fresh(VT_GET(reducedSizes(call.self(), call[1], call[2], empty)), dtype));
}

DType accumulatorFor(DType dtype) { return isFloating(dtype) ? dtype : DType::Int64; }

// The dtype is the last parameter.
DType requestedDtype(Call &call, DType absent) { return call.values().back().dtypeOr(absent); }

// Runs a rule as if dim and keepdim, which this overload lacks, had been left out.
template <bool (*Reduce)(Call &)> bool overAll(Call &call) {
  call.values().insert(call.values().begin() + 1, 2, Value{});
  return Reduce(call);
}

bool sum(Call &call) {
  const DType dtype = requestedDtype(call, accumulatorFor(call.self().dtype));
  return (isFloating(dtype) || !call.self().requiresGrad) && givesReduced(call, dtype);
}

bool mean(Call &call) {
  const DType dtype = requestedDtype(call, call.self().dtype);
  return isFloating(dtype) && givesReduced(call, dtype);
}

bool extreme(Call &call) { return givesReduced(call, call.self().dtype, RefuseEmpty); }

bool positionOfExtreme(Call &call) {
  return call.self().dtype != DType::Bool && givesReduced(call, DType::Int64, RefuseEmpty);
}

bool truth(Call &call) {
  return givesReduced(call, call.self().dtype == DType::UInt8 ? DType::UInt8 : DType::Bool);
}

bool logSumExp(Call &call) {
  VT_NEED(isFloating(call.self().dtype) && call.self().dim() > 0);
  return givesReduced(call, call.self().dtype);
}

// The signatures are input, dim, a correction and keepdim.
bool spread(Call &call) {
  call.values().erase(call.values().begin() + 2);
  return isFloating(call.self().dtype) && givesReduced(call, call.self().dtype);
}

// Without dimensions, there is no keepdim either.
bool spreadUnbiased(Call &call) { return (call[1] || !call[3]) && spread(call); }

bool spreadWithCorrection(Call &call) {
  std::swap(call.values()[2], call.values()[3]);
  return spread(call);
}

bool vectorNorm(Call &call) {
  call.values().erase(call.values().begin() + 1);
  return isFloating(call.self().dtype) && givesReduced(call, call.self().dtype, RefuseEmpty);
}

bool givesValuesAndIndices(Call &call, const TensorMeta &values, const char *typeName) {
  return call.givesTuple({values, call.fresh(values.sizes, values.strides, DType::Int64)},
                         typeName);
}

template <bool IsMax> bool extremeAlong(Call &call) {
  const Sizes sizes = VT_GET(reducedSizes(call.self(), call[1], call[2], RefuseEmpty));
  return givesValuesAndIndices(call, call.fresh(sizes, call.self().dtype), IsMax ? "max" : "min");
}

template <bool IsMax> bool runningExtreme(Call &call) {
  VT_NEED(wrapDim(call[1].number, call.self().dim()));
  const TensorMeta values = call.fresh(call.self().sizes, call.self().dtype);
  return givesValuesAndIndices(call, values, IsMax ? "cummax" : "cummin");
}

bool allTrue(Call &call) { return call.self().dtype == DType::Bool && overAll<truth>(call); }

bool histogram(Call &call) {
  const Sym bins = call[1].intOr(100);
  VT_NEED(isFloating(call.self().dtype) && !call.self().requiresGrad && expected(bins.gt(0)));
  VT_NEED(VT_GET(call[2].realOr(0)) <= VT_GET(call[3].realOr(0)));
  return call.gives(call.fresh({bins}, call.self().dtype));
}

// Each element of the argument at `Sought` is looked up in the other, which is sorted.
template <std::size_t Sought> bool search(Call &call) {
  const TensorMeta &sought = *call[Sought].tensor, &sorted = *call[1 - Sought].tensor;
  const bool isBatched = Sought == 1 && sorted.dim() > 1 && sorted.dim() == sought.dim();
  VT_NEED(isBatched ? expectSameSizes(SizesRef(sorted.sizes).drop_back(),
                                      SizesRef(sought.sizes).drop_back())
                    : sorted.dim() == 1);
  VT_NEED(isIn(Numbers, sorted.dtype) && isIn(Numbers, sought.dtype));
  return call.gives(call.fresh(sought.sizes, call[2].flag() ? DType::Int32 : DType::Int64));
}

bool topK(Call &call) {
  Sizes sizes = call.self().sizes;
  VT_NEED(!sizes.empty() && call.self().dtype != DType::Bool);
  Sym &size = sizes[VT_GET(wrapDim(call[2].intOr(-1), sizes.size()))];
  VT_NEED(expectValidSizes({call[1].number, size - call[1].number}));
  size = call[1].number;
  return givesValuesAndIndices(call, call.fresh(sizes, call.self().dtype), "topk");
}

bool sort(Call &call) {
  VT_NEED(wrapDim(call[1].intOr(-1), call.self().dim()));
  return givesValuesAndIndices(call, call.like(call.self(), call.self().dtype), "sort");
}

bool argsort(Call &call) {
  VT_NEED(wrapDim(call[1].intOr(-1), call.self().dim()));
  return call.gives(call.like(call.self(), DType::Int64));
}

template <Domain Takes> bool givesAlongDim(Call &call, DType dtype) {
  VT_NEED(isOrdinary(dtype) && isIn(Takes, dtype));
  // FakeTensor would not notice.
  if (!wrapDim(call[1].number, call.self().dim()))
    return call.raises(PyExc_IndexError, "a dimension is out of range");
  return call.gives(call.fresh(call.self().sizes, dtype));
}

bool scan(Call &call) {
  const DType dtype = requestedDtype(call, accumulatorFor(call.self().dtype));
  return (isFloating(dtype) || !call.self().requiresGrad) && givesAlongDim<Numbers>(call, dtype);
}

bool softmax(Call &call) {
  return givesAlongDim<Floats>(call, requestedDtype(call, call.self().dtype));
}

constexpr std::string_view kWhole = "input:Tensor";
constexpr std::string_view kWholeAs = "input:Tensor * dtype:Dtype?";
constexpr std::string_view kAlongAs = "input:Tensor dim:Dims keepdim:Flag= * dtype:Dtype?";
constexpr std::string_view kAlongOne = "input:Tensor dim:Dim keepdim:Flag=";
constexpr std::string_view kUnbiased = "input:Tensor dim:Dims? unbiased:Flag= keepdim:Flag=";
constexpr std::string_view kCorrected = "input:Tensor dim:Dims? * keepdim:Flag= correction:Number?";
constexpr std::string_view kSorted = "input:Tensor dim:Dim= descending:Flag=";
constexpr std::string_view kStable = "input:Tensor * dim:Dim= descending:Flag= stable:Flag";

constexpr Rule kRules[] = {
    {"_is_all_true", kWhole, allTrue},
    {"all", "input:Tensor dim:Dims= keepdim:Flag=", truth},
    {"amax", "input:Tensor dim:Dims= keepdim:Flag=", extreme},
    {"amin", "input:Tensor dim:Dims= keepdim:Flag=", extreme},
    {"any", "input:Tensor dim:Dims= keepdim:Flag=", truth},
    {"argmax", "input:Tensor dim:Dim? keepdim:Flag=", positionOfExtreme},
    {"argmin", "input:Tensor dim:Dim? keepdim:Flag=", positionOfExtreme},
    {"argsort", kSorted, argsort},
    {"argsort", kStable, argsort},
    {"bucketize", "input:Tensor boundaries:Tensor * out_int32:Flag= right:Flag=", search<0>},
    {"cummax", "input:Tensor dim:Dim", runningExtreme<true>},
    {"cummin", "input:Tensor dim:Dim", runningExtreme<false>},
    {"cumprod", "input:Tensor dim:Dim * dtype:Dtype?", scan},
    {"cumsum", "input:Tensor dim:Dim * dtype:Dtype?", scan},
    {"histc", "input:Tensor bins:Int= min:Number= max:Number=", histogram},
    {"linalg_vector_norm", "x:Tensor ord:Number= dim:Dims? keepdim:Flag= * dtype:None?",
     vectorNorm},
    {"log_softmax", "input:Tensor dim:Dim dtype:Dtype?", softmax},
    {"logsumexp", "input:Tensor dim:Dims keepdim:Flag=", logSumExp},
    {"max", kWhole, overAll<extreme>},
    {"max", kAlongOne, extremeAlong<true>},
    {"mean", kWholeAs, overAll<mean>},
    {"mean", kAlongAs, mean},
    {"min", kWhole, overAll<extreme>},
    {"min", kAlongOne, extremeAlong<false>},
    {"prod", kWholeAs, overAll<sum>},
    {"prod", "input:Tensor dim:Dim keepdim:Flag= * dtype:Dtype?", sum},
    {"searchsorted",
     "sorted_sequence:Tensor input:Tensor * out_int32:Flag= right:Flag=", search<1>},
    {"softmax", "input:Tensor dim:Dim dtype:Dtype?", softmax},
    {"sort", kSorted, sort},
    {"sort", kStable, sort},
    {"std", kUnbiased, spreadUnbiased},
    {"std", kCorrected, spreadWithCorrection},
    {"sum", kWholeAs, overAll<sum>},
    {"sum", kAlongAs, sum},
    {"topk", "input:Tensor k:Int dim:Dim= largest:Flag= sorted:Flag=", topK},
    {"var", kUnbiased, spreadUnbiased},
    {"var", kCorrected, spreadWithCorrection},
};
static_assert(isSortedByName(kRules));

} // namespace

llvm::ArrayRef<Rule> reductionRules() { return kRules; }

} // namespace vartrack::rules
