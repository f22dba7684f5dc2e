// graph/rules/factories.cpp: operators that make a tensor, or fill one anew.
#include "graph/rules/rule.h"

#include <cmath>

namespace vartrack::rules {

namespace {

// Every signature that makes a tensor ends with these, in this order.
#define VT_OPTIONS                                                                                 \
  "dtype:Dtype? device:Device? requires_grad:Flag= layout:Strided? pin_memory:False="
// Places counted from the end of a signature. A memory format, if any, comes just before the rest.
enum Option : std::uint8_t { FormatOption = 6, DtypeOption = 5, DeviceOption = 4, GradOption = 3 };

const Value &option(Call &call, Option fromEnd) { return call[call.values().size() - fromEnd]; }

// Gives the tensor with the options applied. A device that is left out is that of the arguments.
bool givesMade(Call &call, TensorMeta result, Domain takes = Everything, const Value &fill = {}) {
  result.dtype = option(call, DtypeOption).dtypeOr(result.dtype);
  if (const Value &device = option(call, DeviceOption))
    result.device = *targetDevice(device.object);
  result.requiresGrad = option(call, GradOption).flag();
  result.isLeaf = true;
  VT_NEED(isOrdinary(result.dtype) && isIn(takes, result.dtype) && fitsIn(fill, result.dtype));
  VT_NEED(!result.requiresGrad || isFloating(result.dtype));
  return call.gives(std::move(result));
}

bool givesOfSize(Call &call, const Sizes &sizes, DType dtype, Domain takes = Everything,
                 const Value &fill = {}) {
  return expectValidSizes(sizes) && givesMade(call, call.fresh(sizes, dtype), takes, fill);
}

template <Domain Takes> bool ofSize(Call &call) {
  return givesOfSize(call, call[0].ints(), call.modes().defaultDtype, Takes);
}

bool full(Call &call) {
  return givesOfSize(call, call[0].ints(), dtypeOf(call[1], call.modes()), Everything, call[1]);
}

bool newOfSize(Call &call) { return givesOfSize(call, call[1].ints(), call.self().dtype); }

bool newFull(Call &call) {
  return givesOfSize(call, call[1].ints(), call.self().dtype, Everything, call[2]);
}

bool givesLike(Call &call, Domain takes, const Value &fill) {
  const Value &named = option(call, FormatOption);
  const MemoryFormat format = named ? *memoryFormatFrom(named.object) : MemoryFormat::Preserve;
  VT_NEED(suitsRank(format, call.self().dim()));
  return givesMade(call, call.like(call.self(), call.self().dtype, format), takes, fill);
}

template <Domain Takes> bool like(Call &call) { return givesLike(call, Takes, {}); }
bool fullLike(Call &call) { return givesLike(call, Everything, call[1]); }

std::optional<Sym> rangeLength(const Value &start, const Value &end, const Value &step) {
  if (start.isInt() && end.isInt() && step.isInt()) {
    const std::optional<bool> ascends = settle(step.number.gt(0));
    if (!ascends)
      return std::nullopt;
    const Sym span = *ascends ? end.number - start.number : start.number - end.number;
    const Sym stride = *ascends ? step.number : -step.number;
    if (!expected(stride.gt(0)) || !expected(span.ge(0)))
      return std::nullopt;
    return floorDiv(span + stride - 1, stride);
  }
  if (!start.real() || !end.real() || !step.real())
    return std::nullopt;
  const double steps = (*end.real() - *start.real()) / *step.real();
  if (!(steps >= 0 && steps < 0x1p53))
    return std::nullopt;
  return static_cast<std::int64_t>(std::ceil(steps));
}

Value integer(std::int64_t number) { return {.kind = Value::Kind::Int, .number = number}; }

// A whole float counts like an int, so the other bounds may be symbolic.
Value asWhole(const Value &number) {
  const std::optional<double> real = number.real();
  const bool isWhole = real && std::abs(*real) < 0x1p31 && *real == std::floor(*real);
  return isWhole ? integer(static_cast<std::int64_t>(*real)) : number;
}

bool givesRange(Call &call, const Value &start, const Value &end, const Value &step) {
  const DType dtype = resultType({start, end, step}, call.modes());
  const Value first = asWhole(start), last = asWhole(end), stride = asWhole(step);
  // For an integer result, torch truncates fractions first.
  VT_NEED((first.isInt() && last.isInt() && stride.isInt()) ||
          isFloating(option(call, DtypeOption).dtypeOr(dtype)));
  return givesOfSize(call, {VT_GET(rangeLength(first, last, stride))}, dtype, Numbers);
}

bool rangeTo(Call &call) { return givesRange(call, integer(0), call[0], integer(1)); }
bool range(Call &call) {
  return givesRange(call, call[0], call[1], call[2] ? call[2] : integer(1));
}

bool linspace(Call &call) {
  return givesOfSize(call, {call[2].number}, call.modes().defaultDtype, Floats);
}

bool eye(Call &call) {
  const Sym rows = call[0].number;
  return givesOfSize(call, {rows, call[1].intOr(rows)}, call.modes().defaultDtype);
}

bool givesRandomInts(Call &call, Sym low, const Value &high, const Value &size) {
  VT_NEED(expected(low.lt(high.number)) && !option(call, DtypeOption));
  return givesOfSize(call, size.ints(), DType::Int64);
}

bool randomIntsBelow(Call &call) { return givesRandomInts(call, 0, call[0], call[1]); }
bool randomInts(Call &call) { return givesRandomInts(call, call[0].number, call[1], call[2]); }

// Measures nested lists of numbers, whose first branch has already given the sizes.
bool surveyData(const Call &call, const Value &data, SizesRef sizes, DType target,
                std::optional<DType> &found) {
  if (sizes.empty()) {
    VT_NEED(data.isNumber() && fitsIn(data, target));
    const DType dtype = dtypeOf(data, call.modes());
    found = promoteTypes(found.value_or(dtype), dtype);
    return true;
  }
  VT_NEED(data.isSequence() && sizes[0].is(static_cast<std::int64_t>(data.arguments.size())));
  return llvm::all_of(data.arguments, [&](const Argument &item) {
    return surveyData(call, Value::of(item), sizes.drop_front(), target, found);
  });
}

bool givesData(Call &call, const Value &data, std::optional<DType> given) {
  Sizes sizes;
  for (Value level = data; level.isSequence();) {
    sizes.push_back(static_cast<std::int64_t>(level.arguments.size()));
    level = level.arguments.empty() ? Value{} : Value::of(level.arguments[0]);
  }
  std::optional<DType> found;
  const DType target = option(call, DtypeOption).dtypeOr(given.value_or(DType::Float64));
  VT_NEED(surveyData(call, data, sizes, target, found));
  return givesOfSize(call, sizes, given.value_or(found.value_or(call.modes().defaultDtype)));
}

bool tensor(Call &call) { return givesData(call, call[0], std::nullopt); }
bool newTensor(Call &call) { return givesData(call, call[1], call.self().dtype); }

bool scalarTensor(Call &call) {
  return givesOfSize(call, {}, call.modes().defaultDtype, Everything, call[0]);
}

bool overwrite(Call &call) { return call.gives(call.fresh(call.self().sizes, call.self().dtype)); }

bool fill(Call &call) {
  VT_NEED(call[1].tensor ? call[1].tensor->dim() == 0 && !call[1].tensor->requiresGrad
                         : fitsIn(call[1], call.self().dtype));
  return overwrite(call);
}

bool drawNormal(Call &call) {
  return isFloating(call.self().dtype) && call[2].real().value_or(1) >= 0 && overwrite(call);
}

bool drawUniform(Call &call) {
  VT_NEED(VT_GET(call[1].realOr(0)) <= VT_GET(call[2].realOr(1)));
  return isFloating(call.self().dtype) && overwrite(call);
}

bool copy(Call &call) {
  return expandsTo(call[1].tensor->sizes, call.self().sizes) && overwrite(call);
}

constexpr std::string_view kOfSize = "size:Shape * " VT_OPTIONS;
constexpr std::string_view kNew = "input:Tensor size:Shape * " VT_OPTIONS;
constexpr std::string_view kLike = "input:Tensor * memory_format:Format? " VT_OPTIONS;

constexpr Rule kRules[] = {
    {"arange", "end:Number * " VT_OPTIONS, rangeTo},
    {"arange", "start:Number end:Number step:Number= * " VT_OPTIONS, range},
    {"copy_", "input:Tensor other:Tensor non_blocking:Flag=", copy},
    {"empty", kOfSize, ofSize<Everything>},
    {"empty_like", kLike, like<Everything>},
    {"eye", "n:Int m:Int= * " VT_OPTIONS, eye},
    {"fill_", "input:Tensor value:Operand", fill},
    {"full", "size:Shape fill_value:Number * " VT_OPTIONS, full},
    {"full_like", "input:Tensor fill_value:Number * memory_format:Format? " VT_OPTIONS, fullLike},
    {"linspace", "start:Number end:Number steps:Int * " VT_OPTIONS, linspace},
    {"new_empty", kNew, newOfSize},
    {"new_full", "input:Tensor size:Shape fill_value:Number * " VT_OPTIONS, newFull},
    {"new_ones", kNew, newOfSize},
    {"new_tensor",
     "input:Tensor data:Any * dtype:Dtype? device:Device? requires_grad:Flag= layout:None= "
     "pin_memory:None=",
     newTensor},
    {"new_zeros", kNew, newOfSize},
    {"normal_", "input:Tensor mean:Number= std:Number=", drawNormal, Random},
    {"ones", kOfSize, ofSize<Everything>},
    {"ones_like", kLike, like<Everything>},
    {"rand", kOfSize, ofSize<Floats>, Random},
    {"rand_like", kLike, like<Floats>, Random},
    {"randint", "high:Int size:Shape * " VT_OPTIONS, randomIntsBelow, Random},
    {"randint", "low:Int high:Int size:Shape * " VT_OPTIONS, randomInts, Random},
    {"randn", kOfSize, ofSize<Floats>, Random},
    {"randn_like", kLike, like<Floats>, Random},
    {"scalar_tensor", "s:Number * " VT_OPTIONS, scalarTensor},
    {"tensor",
     "data:Any * dtype:Dtype? device:Device? requires_grad:Flag= layout:None= pin_memory:False=",
     tensor},
    {"uniform_", "input:Tensor from:Number= to:Number=", drawUniform, Random},
    {"zero_", "input:Tensor", overwrite},
    {"zeros", kOfSize, ofSize<Everything>},
    {"zeros_like", kLike, like<Everything>},
};
static_assert(isSortedByName(kRules));

} // namespace

llvm::ArrayRef<Rule> factoryRules() { return kRules; }

} // namespace vartrack::rules
