// graph/rules/foreach.cpp: the operators on lists of tensors that optimizers use.
#include "graph/rules/elementwise.h"

namespace vartrack::rules {

namespace {

// The operand that goes with one tensor of the first list; empty if it is not a plain one.
std::optional<Value> operandFor(const Value &argument, const TensorMeta &first, std::size_t index,
                                std::size_t count) {
  if (argument.isSequence() && argument.arguments.size() != count)
    return std::nullopt;
  const Value operand = argument.isSequence() ? Value::of(argument.arguments[index]) : argument;
  if (!operand.tensor)
    return operand.kind != Value::Kind::Bool ? std::optional(operand) : std::nullopt;
  const TensorMeta &tensor = *operand.tensor;
  const bool isScalar = tensor.dim() == 0 && first.dim() > 0 && isFloating(tensor.dtype);
  const bool fits =
      isScalar || (tensor.dtype == first.dtype && (argument.isSequence() || tensor.dim() == 0) &&
                   expectSameSizes(tensor.sizes, first.sizes));
  return fits ? std::optional(operand) : std::nullopt;
}

// Covers floats of one dtype and shape, and scalars, outside autograd. `Count` arguments are
// operands.
template <std::size_t Count> bool forEach(Call &call) {
  const auto firsts = call[0].items();
  std::vector<TensorMeta> results;
  for (std::size_t index = 0; index < firsts.size(); ++index) {
    const TensorMeta &first = *firsts[index].tensor;
    llvm::SmallVector<Value, 4> operands;
    for (const Value &argument : call.values())
      operands.push_back(VT_GET(operandFor(argument, first, index, firsts.size())));
    operands.resize(Count);
    results.push_back(VT_GET(elementwise(call, operands, first.dtype, first.dtype)));
    VT_NEED(isFloating(first.dtype) && !results.back().requiresGrad);
    // Devices differ on how they lay out results for other operands.
    VT_NEED(call.inPlace() ? call.writes(firsts[index], false)
                           : first.strides == results.back().strides);
  }
  return call.inPlace() ? call.givesMutated() : call.givesTuple(results);
}

bool powersOfNumber(Call &call) {
  for (const Value &exponent : call[1].items())
    VT_NEED(isPlain(*exponent.tensor));
  std::swap(call.values()[0], call.values()[1]);
  return forEach<1>(call);
}

bool norms(Call &call) {
  std::vector<TensorMeta> results;
  for (const Value &item : call[0].items()) {
    results.push_back(call.fresh(Sizes{}, item.tensor->dtype));
    VT_NEED(isFloating(item.tensor->dtype) && !isEmpty(item.tensor->sizes));
    VT_NEED(!results.back().requiresGrad);
  }
  return call.givesTuple(results);
}

constexpr std::string_view kUnary = "self:Tensors";
constexpr std::string_view kLists = "self:Tensors other:Tensors";
constexpr std::string_view kScaledLists = "self:Tensors other:Tensors * alpha:Number=";
constexpr std::string_view kNumber = "self:Tensors scalar:Number";
constexpr std::string_view kNumbers = "self:Tensors scalars:Numbers";
constexpr std::string_view kTensor = "self:Tensors other:Tensor";
constexpr std::string_view kProduct = "self:Tensors tensor1:Tensors tensor2:Tensors value:Number=";
constexpr std::string_view kProducts =
    "self:Tensors tensor1:Tensors tensor2:Tensors scalars:Numbers";

constexpr Rule kRules[] = {
    {"_foreach_abs", kUnary, forEach<1>, InPlace},
    {"_foreach_add", kScaledLists, forEach<2>, InPlace},
    {"_foreach_add", kNumber, forEach<2>, InPlace},
    {"_foreach_add", kNumbers, forEach<2>, InPlace},
    {"_foreach_add", "self:Tensors other:Tensor * alpha:Number", forEach<2>, InPlace},
    {"_foreach_addcdiv", kProduct, forEach<3>, InPlace},
    {"_foreach_addcdiv", kProducts, forEach<3>, InPlace},
    {"_foreach_addcmul", kProduct, forEach<3>, InPlace},
    {"_foreach_addcmul", kProducts, forEach<3>, InPlace},
    {"_foreach_copy_", "self:Tensors src:Tensors", forEach<2>},
    {"_foreach_div", kLists, forEach<2>, InPlace},
    {"_foreach_div", kNumber, forEach<2>, InPlace},
    {"_foreach_div", kNumbers, forEach<2>, InPlace},
    {"_foreach_lerp", "self:Tensors tensors1:Tensors weight:Number", forEach<2>, InPlace},
    {"_foreach_maximum", kLists, forEach<2>, InPlace},
    {"_foreach_mul", kLists, forEach<2>, InPlace},
    {"_foreach_mul", kNumber, forEach<2>, InPlace},
    {"_foreach_mul", kNumbers, forEach<2>, InPlace},
    {"_foreach_mul", kTensor, forEach<2>, InPlace},
    {"_foreach_neg", kUnary, forEach<1>, InPlace},
    {"_foreach_norm", "self:Tensors ord:Number=", norms},
    {"_foreach_pow", "self:Tensors exponent:Number", forEach<1>, InPlace},
    {"_foreach_pow", "self:Number exponent:Tensors", powersOfNumber},
    {"_foreach_reciprocal", kUnary, forEach<1>, InPlace},
    {"_foreach_sqrt", kUnary, forEach<1>, InPlace},
    {"_foreach_sub", kScaledLists, forEach<2>, InPlace},
    {"_foreach_sub", kNumber, forEach<2>, InPlace},
    {"_foreach_zero_", kUnary, forEach<1>},
};
static_assert(isSortedByName(kRules));

} // namespace

llvm::ArrayRef<Rule> foreachRules() { return kRules; }

} // namespace vartrack::rules
