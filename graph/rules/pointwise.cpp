// graph/rules/pointwise.cpp: arithmetic, comparisons and activations.
#include "graph/rules/elementwise.h"

namespace vartrack::rules {

namespace {

enum Yields : std::uint8_t { Same, Float, Bool };

llvm::ArrayRef<Value> leading(Call &call, std::size_t count) {
  return llvm::ArrayRef<Value>(call.values()).take_front(count);
}

bool givesElementwise(Call &call, llvm::ArrayRef<Value> operands, DType common, DType result) {
  std::optional<TensorMeta> tensor = elementwise(call, operands, common, result);
  if (!tensor)
    return call.raises(PyExc_RuntimeError, "the operands' sizes do not broadcast");
  return call.gives(std::move(*tensor));
}

DType floating(const Call &call, DType dtype) {
  return isFloating(dtype) ? dtype : call.modes().defaultDtype;
}

// The first `Count` arguments are the operands, and their common dtype must be in `Takes`.
template <std::size_t Count, Domain Takes, Yields Gives = Same> bool map(Call &call) {
  DType common = resultType(leading(call, Count), call.modes());
  VT_NEED(isIn(Takes, common));
  if (Gives == Float)
    common = floating(call, common);
  return givesElementwise(call, leading(call, Count), common, Gives == Bool ? DType::Bool : common);
}

constexpr auto toFloat = map<1, Everything, Float>;
constexpr auto activation = map<1, Floats>;
constexpr auto comparison = map<2, Everything, Bool>;

bool isBool(const Call &call, const Value &value) {
  return value && dtypeOf(value, call.modes()) == DType::Bool;
}

// A factor, such as alpha, may not be of a higher kind than the result.
bool suitsAsFactor(const Call &call, const Value &factor, DType result) {
  return !factor || (isBool(call, factor) ? result == DType::Bool
                                          : canCast(dtypeOf(factor, call.modes()), result) &&
                                                fitsIn(factor, result));
}

bool add(Call &call) {
  VT_NEED(suitsAsFactor(call, call[2], resultType(leading(call, 2), call.modes())));
  return map<2, Everything>(call);
}

bool subtract(Call &call) { return !isBool(call, call[0]) && !isBool(call, call[1]) && add(call); }

template <bool (*Forward)(Call &)> bool reflected(Call &call) {
  std::swap(call.values()[0], call.values()[1]);
  return Forward(call);
}

bool divide(Call &call) {
  if (!call[2])
    return map<2, Everything, Float>(call);
  return (call[2].text() == "floor" || call[2].text() == "trunc") && map<2, Numbers>(call);
}

// Tensor.__rtruediv__ multiplies by the reciprocal.
bool divideNumber(Call &call) {
  const DType dtype = floating(call, call.self().dtype);
  const TensorMeta reciprocal = VT_GET(elementwise(call, call[0], dtype, dtype));
  return givesElementwise(call, {valueOf(reciprocal), call[1]}, dtype, dtype);
}

bool power(Call &call) {
  const DType dtype = resultType(leading(call, 2), call.modes());
  VT_NEED(isIn(Numbers, dtype));
  if (!call[0].tensor)
    return call.gives(call.fresh(call[1].tensor->sizes, dtype));
  if (call[1].tensor)
    return map<2, Numbers>(call);
  VT_NEED(isFloating(dtype) || expected(call[1].number.ge(0)));
  return givesElementwise(call, call[0], dtype, dtype);
}

template <Domain Takes> bool accumulateProduct(Call &call) {
  VT_NEED(suitsAsFactor(call, call[3], resultType(leading(call, 3), call.modes())));
  return map<3, Takes>(call);
}

bool divideAndAdd(Call &call) {
  VT_NEED(isFloating(call[1].tensor->dtype) || isFloating(call[2].tensor->dtype));
  return accumulateProduct<Floats>(call);
}

bool interpolate(Call &call) {
  const DType dtype = call.self().dtype;
  VT_NEED(call[1].tensor->dtype == dtype && (!call[2].tensor || call[2].tensor->dtype == dtype));
  return call[2].tensor ? map<3, Floats>(call) : map<2, Floats>(call);
}

// The bounds are the arguments after the first.
bool clamp(Call &call) {
  const llvm::ArrayRef<Value> bounds = llvm::ArrayRef<Value>(call.values()).drop_front();
  VT_NEED(llvm::any_of(bounds, [](const Value &bound) { return static_cast<bool>(bound); }));
  const DType dtype = resultType(call.values(), call.modes());
  VT_NEED(isIn(Numbers, dtype) && (!call.inPlace() || dtype == call.self().dtype));
  VT_NEED(llvm::all_of(bounds, [&](const Value &bound) { return fitsIn(bound, dtype); }));
  const bool byTensors = llvm::any_of(bounds, [](const Value &bound) { return bound.tensor; });
  return givesElementwise(call, byTensors ? call.values() : leading(call, 1), dtype, dtype);
}

bool where(Call &call) {
  VT_NEED(call.self().dtype == DType::Bool);
  const DType dtype = resultType({call[1], call[2]}, call.modes());
  VT_NEED(fitsIn(call[1], dtype) && fitsIn(call[2], dtype));
  // The condition alone is not converted.
  TensorMeta condition = call.self();
  condition.dtype = dtype;
  return givesElementwise(call, {valueOf(condition), call[1], call[2]}, dtype, dtype);
}

bool gelu(Call &call) {
  const std::string_view approximation = call[1].text("none");
  return (approximation == "none" || approximation == "tanh") && activation(call);
}

// These allocate with empty_like(), whatever their kernel then does.
template <Domain Takes, Yields Gives = Same> bool mapIntoLike(Call &call) {
  VT_NEED(isIn(Takes, call.self().dtype));
  return call.gives(call.like(call.self(), Gives == Bool ? DType::Bool : call.self().dtype));
}

// isinf() and isfinite() are constant for integers, and compare abs() otherwise.
bool classify(Call &call) {
  if (!isFloating(call.self().dtype))
    return mapIntoLike<Everything, Bool>(call);
  const DType dtype = call.self().dtype;
  const TensorMeta magnitude = VT_GET(elementwise(call, call[0], dtype, dtype));
  return givesElementwise(call, {valueOf(magnitude), Value{Value::Kind::Float}}, dtype,
                          DType::Bool);
}

bool logSigmoid(Call &call) {
  return isFloating(call.self().dtype) &&
         call.gives(call.fresh(call.self().sizes, call.self().dtype));
}

bool dropout(Call &call) {
  const std::optional<double> rate = call[1].real();
  VT_NEED(!rate || (0 <= *rate && *rate <= 1));
  if (!call[2].flag() || rate == 0.0 || isEmpty(call.self().sizes))
    return call.givesSelf();
  VT_NEED(rate && *rate < 1 && call.onCpu() && isFloating(call.self().dtype));
  call.drawsRandomNumbers();
  const DType dtype = call.self().dtype;
  const TensorMeta noise = call.like(call.self(), dtype);
  return givesElementwise(call, {call[0], valueOf(noise)}, dtype, dtype);
}

constexpr std::string_view kUnary = "input:Tensor";
constexpr std::string_view kBinary = "input:Tensor other:Operand";
constexpr std::string_view kTensors = "input:Tensor other:Tensor";
constexpr std::string_view kWithNumber = "input:Tensor other:Number";
constexpr std::string_view kScaled = "input:Tensor other:Operand * alpha:Number=";
constexpr std::string_view kProduct = "input:Tensor tensor1:Tensor tensor2:Tensor * value:Number=";

constexpr Rule kRules[] = {
    {"__rfloordiv__", kWithNumber, reflected<map<2, Numbers>>},
    {"__rmod__", kWithNumber, reflected<map<2, Numbers>>},
    {"__rpow__", kWithNumber, reflected<power>},
    {"__rtruediv__", kWithNumber, divideNumber},
    {"abs", kUnary, map<1, Numbers>, InPlace},
    {"acos", kUnary, toFloat, InPlace},
    {"add", kScaled, add, InPlace},
    {"addcdiv", kProduct, divideAndAdd, InPlace},
    {"addcmul", kProduct, accumulateProduct<Numbers>, InPlace},
    {"asin", kUnary, toFloat, InPlace},
    {"atan", kUnary, toFloat, InPlace},
    {"atan2", kTensors, map<2, Everything, Float>, InPlace},
    {"atanh", kUnary, toFloat, InPlace},
    {"bitwise_and", kBinary, map<2, Bits>, InPlace},
    {"bitwise_not", kUnary, map<1, Bits>, InPlace},
    {"bitwise_or", kBinary, map<2, Bits>, InPlace},
    {"bitwise_xor", kBinary, map<2, Bits>, InPlace},
    {"ceil", kUnary, map<1, Numbers>, InPlace},
    {"clamp", "input:Tensor min:Number? max:Number?", clamp, InPlace},
    {"clamp", "input:Tensor min:Tensor? max:Tensor?", clamp, InPlace},
    {"clamp_max", "input:Tensor max:Operand", clamp, InPlace},
    {"clamp_min", "input:Tensor min:Operand", clamp, InPlace},
    {"cos", kUnary, toFloat, InPlace},
    {"cosh", kUnary, toFloat, InPlace},
    {"div", "input:Tensor other:Operand * rounding_mode:Text?", divide, InPlace},
    {"dropout", "input:Tensor p:Number train:Flag", dropout, InPlace},
    {"elu", "input:Tensor alpha:Number=", activation, InPlace},
    {"eq", kBinary, comparison},
    {"erf", kUnary, toFloat, InPlace},
    {"erfc", kUnary, toFloat, InPlace},
    {"erfinv", kUnary, toFloat, InPlace},
    {"exp", kUnary, toFloat, InPlace},
    {"exp2", kUnary, toFloat, InPlace},
    {"expm1", kUnary, toFloat, InPlace},
    {"floor", kUnary, map<1, Numbers>, InPlace},
    {"floor_divide", kBinary, map<2, Numbers>, InPlace},
    {"fmod", kBinary, map<2, Numbers>, InPlace},
    {"ge", kBinary, comparison},
    {"gelu", "input:Tensor * approximate:Text=", gelu},
    {"gt", kBinary, comparison},
    {"hardsigmoid", kUnary, activation, InPlace},
    {"hardswish", kUnary, activation, InPlace},
    {"hardtanh", "input:Tensor min_val:Number= max_val:Number=", mapIntoLike<Floats>, InPlace},
    {"isfinite", kUnary, classify},
    {"isinf", kUnary, classify},
    {"isnan", kUnary, map<1, Everything, Bool>},
    {"le", kBinary, comparison},
    {"leaky_relu", "input:Tensor negative_slope:Number=", activation, InPlace},
    {"lerp", "input:Tensor end:Tensor weight:Operand", interpolate, InPlace},
    {"log", kUnary, toFloat, InPlace},
    {"log10", kUnary, toFloat, InPlace},
    {"log1p", kUnary, toFloat, InPlace},
    {"log2", kUnary, toFloat, InPlace},
    {"log_sigmoid", kUnary, logSigmoid, CpuOnly},
    {"logical_and", kTensors, comparison},
    {"logical_not", kUnary, map<1, Everything, Bool>},
    {"logical_or", kTensors, comparison},
    {"logical_xor", kTensors, comparison},
    {"lt", kBinary, comparison},
    {"max", kTensors, map<2, Everything>},
    {"maximum", kTensors, map<2, Everything>},
    {"min", kTensors, map<2, Everything>},
    {"minimum", kTensors, map<2, Everything>},
    {"mish", kUnary, activation, InPlace},
    {"mul", kBinary, map<2, Everything>, InPlace},
    {"nan_to_num", "input:Tensor nan:Number? posinf:Number? neginf:Number?",
     mapIntoLike<Everything>, InPlace},
    {"ne", kBinary, comparison},
    {"neg", kUnary, map<1, Numbers>, InPlace},
    {"pow", "input:Tensor exponent:Operand", power, InPlace},
    {"pow", "self:Number exponent:Tensor", power, FunctionOnly},
    {"reciprocal", kUnary, toFloat, InPlace},
    {"relu", kUnary, map<1, Numbers>, InPlace},
    {"relu6", kUnary, mapIntoLike<Floats>, InPlace},
    {"remainder", kBinary, map<2, Numbers>, InPlace},
    {"round", kUnary, map<1, Numbers>, InPlace},
    {"rsqrt", kUnary, toFloat, InPlace},
    {"rsub", kScaled, reflected<subtract>},
    {"selu", kUnary, activation, InPlace},
    {"sigmoid", kUnary, toFloat, InPlace},
    {"sign", kUnary, map<1, Everything>, InPlace},
    {"silu", kUnary, activation, InPlace},
    {"sin", kUnary, toFloat, InPlace},
    {"sinh", kUnary, toFloat, InPlace},
    {"softplus", "input:Tensor beta:Number= threshold:Number=", activation},
    {"sqrt", kUnary, toFloat, InPlace},
    {"square", kUnary, map<1, Numbers>, InPlace},
    {"sub", kScaled, subtract, InPlace},
    {"tan", kUnary, toFloat, InPlace},
    {"tanh", kUnary, toFloat, InPlace},
    {"true_divide", kBinary, map<2, Everything, Float>, InPlace},
    {"trunc", kUnary, map<1, Numbers>, InPlace},
    {"where", "condition:Tensor input:Tensor other:Operand", where, FunctionOnly},
    {"where", "condition:Tensor self:Number other:Operand", where, FunctionOnly},
    {"where", "input:Tensor condition:Tensor other:Operand", reflected<where>, MethodOnly},
};
static_assert(isSortedByName(kRules));

} // namespace

llvm::ArrayRef<Rule> pointwiseRules() { return kRules; }

} // namespace vartrack::rules
