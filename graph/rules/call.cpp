#include "graph/rules/rule.h"
#include "support/arena.h"

namespace vartrack::rules {

bool Call::survey(const TensorMeta &tensor, bool isFirst) {
  VT_NEED(isOrdinary(tensor.dtype) && !tensor.isConj && !tensor.isNeg && !tensor.wrapping);
  VT_NEED(isFirst || tensor.device == device_);
  device_ = tensor.device;
  anyRequiresGrad_ |= tensor.requiresGrad;
  anyInference_ |= tensor.isInference;
  return true;
}

bool Call::surveyTensors() {
  std::size_t seen = 0;
  for (const Value &value : values_) {
    if (value.tensor)
      VT_NEED(survey(*value.tensor, seen++ == 0));
    for (const Argument &item : value.arguments)
      if (const TensorMeta *tensor = item.tensor())
        VT_NEED(survey(*tensor, seen++ == 0));
  }
  // Whether autograd may save an inference tensor depends on each operator's derivative.
  return !(anyInference_ && anyRequiresGrad_ && recordsGrad());
}

bool Call::run(const Rule &rule) {
  VT_NEED(surveyTensors());
  VT_NEED(onCpu() || !(rule.traits & CpuOnly));
  isRandom_ = rule.traits & Random;
  if (autocast().enabled && !inPlace_)
    VT_NEED(applyAutocast(rule.name, *this, graph_));
  return rule.infer(*this);
}

Result<Inferred> Call::outcome() {
  if (failure_)
    return failure_;
  return Inferred::make(graph_.arena(), meta_, mutations_, identities_, isRandom_);
}

void Call::setRequiresGrad(TensorMeta &result, bool anyArgumentDoes) const {
  result.requiresGrad = anyArgumentDoes && recordsGrad() && isFloating(result.dtype);
  result.isLeaf = !result.requiresGrad;
}

TensorMeta Call::fresh(Sizes sizes, Sizes strides, DType dtype) {
  TensorMeta result{.sizes = std::move(sizes),
                    .strides = std::move(strides),
                    .storage = graph_.newStorage(),
                    .dtype = dtype,
                    .device = device_,
                    .isInference = modes_.inference};
  setRequiresGrad(result, anyRequiresGrad_);
  return result;
}

TensorMeta Call::fresh(const Sizes &sizes, DType dtype, MemoryFormat format) {
  return fresh(sizes, stridesIn(format, sizes), dtype);
}

TensorMeta Call::like(const TensorMeta &model, DType dtype, MemoryFormat format) {
  if (format == MemoryFormat::Preserve)
    return fresh(model.sizes, preservedStrides(model), dtype);
  return fresh(model.sizes, dtype, format);
}

Sym Call::countAmong(const TensorMeta &tensor) {
  const Sym elements = tensor.numel();
  return graph_.shapeEnv().newDataSize({0, elements.isStatic() ? elements.value() : INT64_MAX});
}

TensorMeta Call::view(const TensorMeta &base) const {
  TensorMeta result = base;
  // A view requires grad with its base even where no history is recorded.
  result.requiresGrad = base.requiresGrad && !base.isInference;
  result.isLeaf = !(result.requiresGrad && recordsGrad());
  return result;
}

bool Call::givesMeta(Meta meta) {
  meta_ = meta;
  return true;
}

bool Call::gives(TensorMeta result) {
  if (inPlace_)
    return storesInSelf(result);
  return givesMeta(Meta::ofTensor(graph_.keep(std::move(result))));
}

bool Call::storesInSelf(const TensorMeta &result) {
  VT_NEED(values_[0].tensor && canCast(result.dtype, self().dtype));
  VT_NEED(expectSameSizes(result.sizes, self().sizes));
  return writes(values_[0], result.requiresGrad) && givesSelf();
}

bool Call::givesSelf() {
  const bool changed = !mutations_.empty() && mutations_[0].argument == values_[0].node;
  const TensorMeta *result = changed ? mutations_[0].after : values_[0].tensor;
  identities_.push_back({result, values_[0].node});
  return givesMeta(Meta::ofTensor(result));
}

bool Call::givesTuple(llvm::ArrayRef<TensorMeta> results, const char *typeName) {
  Arena &arena = graph_.arena();
  const auto items = arena.array<Meta>(results.size());
  for (std::size_t i = 0; i < items.size(); ++i)
    items[i] = Meta::ofTensor(graph_.keep(results[i]));
  PyObject *type = typeName ? arena.keep(importFrom("torch.return_types", typeName)) : nullptr;
  if (typeName && !type) {
    dismissRefusal();
    return false;
  }
  return givesMeta(Meta::ofTuple(items, type));
}

bool Call::givesMutated() {
  const auto items = graph_.arena().array<Meta>(mutations_.size());
  for (std::size_t i = 0; i < items.size(); ++i) {
    items[i] = Meta::ofTensor(mutations_[i].after);
    identities_.push_back({mutations_[i].after, mutations_[i].argument});
  }
  const bool isList = values_[0].isList;
  return givesMeta(isList ? Meta::ofList(items) : Meta::ofTuple(items));
}

bool Call::writes(const Value &target, bool fromTensorThatRequiresGrad) {
  const TensorMeta &before = *target.tensor;
  VT_NEED(modes_.inference || !before.isInference);
  VT_NEED(!(recordsGrad() && before.requiresGrad && before.isLeaf) && !overlapsItself(before));
  const TensorMeta *after = &before;
  if (fromTensorThatRequiresGrad && !before.requiresGrad && recordsGrad()) {
    TensorMeta tracked = before;
    setRequiresGrad(tracked, true);
    after = graph_.keep(std::move(tracked));
  }
  mutations_.push_back({target.node, after});
  return true;
}

bool Call::reshapesSelf(TensorMeta after) {
  VT_NEED(!self().requiresGrad && (modes_.inference || !self().isInference));
  mutations_.push_back({values_[0].node, graph_.keep(std::move(after)), false});
  return givesSelf();
}

bool Call::raises(PyObject *type, const char *detail) {
  errorType_ = type;
  return breaks(BreakReason::OperationFails, detail);
}

bool Call::breaks(BreakReason reason, const char *detail) {
  failure_ = Failure::graphBreak(graph_.arena(), reason, detail);
  return true;
}

} // namespace vartrack::rules
