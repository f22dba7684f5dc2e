// graph/rules/losses.cpp: loss functions.
#include "graph/rules/rule.h"

namespace vartrack::rules {

namespace {

// How torch numbers the reductions.
enum LossReduction : std::uint8_t { kNone, kMean, kSum };

bool givesLoss(Call &call, const Value &reduction, const Sizes &unreduced) {
  const Sym kind = reduction.intOr(kMean);
  VT_NEED(isFloating(call.self().dtype) && kind.value() >= kNone && kind.value() <= kSum);
  if (!kind.is(kNone))
    return call.gives(call.fresh(Sizes{}, call.self().dtype));
  for (const Value &value : call.values())
    VT_NEED(!value.tensor || isPlain(*value.tensor));
  return call.gives(call.fresh(unreduced, call.self().dtype));
}

// The target holds the index of a class.
bool classLoss(Call &call) {
  const TensorMeta &input = call.self(), &target = *call[1].tensor, *weight = call[2].tensor;
  VT_NEED(input.dim() >= 2 && target.dtype == DType::Int64 && !isEmpty(input.sizes));
  Sizes sizes = input.sizes;
  sizes.erase(sizes.begin() + 1);
  VT_NEED(expectSameSizes(sizes, target.sizes));
  VT_NEED(!weight || (weight->dtype == input.dtype && !weight->requiresGrad &&
                      expectSameSizes(weight->sizes, input.sizes[1])));
  return givesLoss(call, call[3], sizes);
}

bool crossEntropy(Call &call) { return call[5].real().value_or(0) <= 1 && classLoss(call); }

// The target is like the input, and weights come between it and the reduction.
template <std::size_t Reduction> bool elementLoss(Call &call) {
  const TensorMeta &input = call.self();
  VT_NEED(call[1].tensor->dtype == input.dtype);
  VT_NEED(expectSameSizes(call[1].tensor->sizes, input.sizes));
  for (std::size_t place = 2; place < Reduction; ++place)
    if (const TensorMeta *weight = call[place].tensor)
      VT_NEED(weight->dtype == input.dtype && !weight->requiresGrad &&
              expandsTo(weight->sizes, input.sizes));
  return givesLoss(call, call[Reduction], input.sizes);
}

bool piecewiseLoss(Call &call) { return call[3].real().value_or(1) > 0 && elementLoss<2>(call); }

constexpr Rule kRules[] = {
    {"binary_cross_entropy",
     "input:Tensor target:Tensor weight:Tensor? reduction:Dim=", elementLoss<3>},
    {"binary_cross_entropy_with_logits",
     "input:Tensor target:Tensor weight:Tensor? pos_weight:Tensor? reduction:Dim=", elementLoss<4>},
    {"cross_entropy_loss",
     "input:Tensor target:Tensor weight:Tensor? reduction:Dim= ignore_index:Int= "
     "label_smoothing:Number=",
     crossEntropy},
    {"huber_loss", "input:Tensor target:Tensor reduction:Dim= delta:Number=", piecewiseLoss},
    {"l1_loss", "input:Tensor target:Tensor reduction:Dim=", elementLoss<2>},
    {"mse_loss", "input:Tensor target:Tensor reduction:Dim=", elementLoss<2>},
    {"nll_loss_nd",
     "input:Tensor target:Tensor weight:Tensor? reduction:Dim= ignore_index:Int=", classLoss},
    {"smooth_l1_loss", "input:Tensor target:Tensor reduction:Dim= beta:Number=", piecewiseLoss},
};
static_assert(isSortedByName(kRules));

} // namespace

llvm::ArrayRef<Rule> lossRules() { return kRules; }

} // namespace vartrack::rules
