#include "graph/rules/dtypes.h"

#include <cfloat>
#include <cmath>

namespace vartrack::rules {

namespace {

Domain domainOf(DType dtype) {
  return dtype == DType::Bool ? Bools : isFloating(dtype) ? Floats : Integers;
}

using MaybeDType = std::optional<DType>;

// Operands of a lower rank, such as Python numbers, count only if they are of a higher domain.
MaybeDType combine(MaybeDType higher, MaybeDType lower) {
  if (!higher || !lower)
    return higher ? higher : lower;
  return domainOf(*lower) > domainOf(*higher) ? lower : higher;
}

std::pair<double, double> boundsOf(DType dtype) {
  switch (dtype) {
  case DType::UInt8: return {0, UINT8_MAX};
  case DType::Int8: return {INT8_MIN, INT8_MAX};
  case DType::Int16: return {INT16_MIN, INT16_MAX};
  case DType::Int32: return {INT32_MIN, INT32_MAX};
  case DType::Int64: return {-0x1p63, 0x1p63};
  case DType::Float16: return {-65504, 65504};
  case DType::BFloat16: return {-0x1.FEp127, 0x1.FEp127};
  case DType::Float32: return {-FLT_MAX, FLT_MAX};
  default: return {-DBL_MAX, DBL_MAX};
  }
}

} // namespace

bool isOrdinary(DType dtype) {
  return dtype <= DType::Float64 || dtype == DType::Bool || dtype == DType::BFloat16;
}

bool isIn(Domain domain, DType dtype) { return (domain & domainOf(dtype)) != 0; }

DType promoteTypes(DType a, DType b) {
  if (a == b)
    return a;
  if (domainOf(a) != domainOf(b))
    return domainOf(a) > domainOf(b) ? a : b;
  if (itemSize(a) != itemSize(b))
    return itemSize(a) > itemSize(b) ? a : b;
  return isFloating(a) ? DType::Float32 : DType::Int16;
}

bool canCast(DType from, DType to) { return domainOf(from) <= domainOf(to); }

DType dtypeOf(const Value &operand, const Modes &modes) {
  if (operand.tensor)
    return operand.tensor->dtype;
  if (operand.kind == Value::Kind::Float)
    return modes.defaultDtype;
  return operand.isInt() ? DType::Int64 : DType::Bool;
}

DType resultType(llvm::ArrayRef<Value> operands, const Modes &modes) {
  MaybeDType tensors, scalars, numbers;
  for (const Value &operand : operands) {
    if (!operand)
      continue;
    MaybeDType &rank = !operand.tensor ? numbers : operand.tensor->dim() == 0 ? scalars : tensors;
    const DType dtype = dtypeOf(operand, modes);
    rank = rank ? promoteTypes(*rank, dtype) : dtype;
  }
  return combine(tensors, combine(scalars, numbers)).value_or(modes.defaultDtype);
}

bool fitsIn(const Value &number, DType dtype) {
  const std::optional<double> value = number.real();
  if (!value || (!std::isfinite(*value) && !isIntegral(dtype)))
    return true;
  const auto [least, most] = boundsOf(dtype);
  return least <= *value && *value <= most;
}

} // namespace vartrack::rules
