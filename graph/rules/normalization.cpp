// graph/rules/normalization.cpp: layer, batch, group and weight normalization, and GLU.
#include "graph/rules/elementwise.h"

namespace vartrack::rules {

namespace {

// Weights and statistics share one dtype: the input's, or float32 beside half precision.
bool parametersFit(const Call &call, std::initializer_list<std::size_t> places, SizesRef sizes) {
  const DType input = call.self().dtype;
  std::optional<DType> common;
  for (std::size_t place : places) {
    if (const TensorMeta *parameter = call[place].tensor) {
      VT_NEED(common.value_or(parameter->dtype) == parameter->dtype);
      VT_NEED(expectSameSizes(parameter->sizes, sizes));
      common = parameter->dtype;
    }
  }
  const bool isMixed = call.onCpu() && isHalf(input) && common == DType::Float32;
  return isFloating(input) && (common.value_or(input) == input || isMixed);
}

bool endsWith(SizesRef sizes, SizesRef tail) {
  return !tail.empty() && tail.size() <= sizes.size() &&
         expectSameSizes(sizes.take_back(tail.size()), tail);
}

bool layerNorm(Call &call) {
  const Sizes shape = call[1].ints();
  VT_NEED(endsWith(call.self().sizes, shape) && parametersFit(call, {2, 3}, shape));
  return call.gives(call.fresh(call.self().sizes, call.self().dtype));
}

bool rmsNorm(Call &call) {
  const TensorMeta &input = call.self();
  const Sizes shape = call[1].ints();
  VT_NEED(endsWith(input.sizes, shape) && parametersFit(call, {2}, shape));
  VT_NEED(isPlain(input) || (call.onCpu() && shape.size() == 1 && isOne(input.strides.back()) &&
                             llvm::none_of(input.sizes, isOne)));
  VT_NEED(!call[2] || call[2].tensor->dtype == input.dtype);
  return call.gives(call.fresh(input.sizes, input.dtype, suggestedFormat(input)));
}

bool groupNorm(Call &call) {
  const TensorMeta &input = call.self();
  VT_NEED(input.dim() >= 2 && !isEmpty(input.sizes) && parametersFit(call, {2, 3}, input.sizes[1]));
  VT_NEED(call[1].number.value() > 0 && expected(floorMod(input.sizes[1], call[1].number).eq(0)));
  return call.gives(call.like(input, input.dtype, suggestedFormat(input)));
}

MemoryFormat batchNormFormat(const Call &call) {
  for (std::size_t place = 1; place <= 4; ++place)
    if (call[place] && !isContiguous(*call[place].tensor))
      return suggestedFormat(call.self());
  for (MemoryFormat format :
       {MemoryFormat::Contiguous, MemoryFormat::ChannelsLast, MemoryFormat::ChannelsLast3d})
    if (isContiguous(call.self(), format))
      return format;
  return suggestedFormat(call.self());
}

bool batchNorm(Call &call) {
  const TensorMeta &input = call.self();
  const bool training = call[5].flag();
  VT_NEED(input.dim() >= 2 && !isEmpty(input.sizes));
  VT_NEED(parametersFit(call, {1, 2, 3, 4}, input.sizes[1]));
  VT_NEED(!call[3] == !call[4] && (training || call[3]));
  for (const Value &statistic : {call[3], call[4]}) {
    VT_NEED(!statistic || !statistic.tensor->requiresGrad);
    if (statistic && training)
      VT_NEED(call.writes(statistic, false));
  }
  return call.gives(call.like(input, input.dtype, batchNormFormat(call)));
}

bool weightNorm(Call &call) {
  const TensorMeta &direction = call.self(), &length = *call[1].tensor;
  VT_NEED(direction.dim() > 0 && isFloating(direction.dtype) && length.dtype == direction.dtype);
  VT_NEED(call[2].intOr(0).value() >= 0 && !isEmpty(direction.sizes));
  const std::size_t dim = VT_GET(wrapDim(call[2].intOr(0), direction.dim()));
  Sizes lengths(direction.dim(), 1);
  lengths[dim] = direction.sizes[dim];
  VT_NEED(expectSameSizes(length.sizes, lengths));
  VT_NEED(isPlain(direction));
  return call.gives(call.fresh(direction.sizes, direction.dtype));
}

bool gatedLinearUnit(Call &call) {
  TensorMeta half = call.self();
  VT_NEED(half.dim() > 0 && isFloating(half.dtype));
  Sym &size = half.sizes[VT_GET(wrapDim(call[1].intOr(-1), half.dim()))];
  VT_NEED(expected(floorMod(size, 2).eq(0)));
  size = floorDiv(size, 2);
  return call.gives(VT_GET(elementwise(call, valueOf(half), half.dtype, half.dtype)));
}

constexpr Rule kRules[] = {
    {"_weight_norm", "v:Tensor g:Tensor dim:Dim=", weightNorm},
    {"batch_norm",
     "input:Tensor weight:Tensor? bias:Tensor? running_mean:Tensor? running_var:Tensor? "
     "training:Flag momentum:Number eps:Number cudnn_enabled:Flag",
     batchNorm, CpuOnly},
    {"glu", "input:Tensor dim:Dim=", gatedLinearUnit},
    {"group_norm",
     "input:Tensor num_groups:Dim weight:Tensor? bias:Tensor? eps:Number= cudnn_enabled:Flag=",
     groupNorm, CpuOnly},
    {"layer_norm",
     "input:Tensor normalized_shape:Shape weight:Tensor? bias:Tensor? eps:Number= "
     "cudnn_enable:Flag=",
     layerNorm},
    {"rms_norm", "input:Tensor normalized_shape:Shape weight:Tensor? eps:Number?", rmsNorm},
};
static_assert(isSortedByName(kRules));

} // namespace

llvm::ArrayRef<Rule> normalizationRules() { return kRules; }

} // namespace vartrack::rules
