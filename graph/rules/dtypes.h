// graph/rules/dtypes.h: torch's type promotion, for the dtypes that native rules cover.
#pragma once

#include "graph/rules/value.h"

namespace vartrack::rules {

// Sets of dtypes.
enum Domain : std::uint8_t {
  Bools = 1,
  Integers = 2,
  Floats = 4,
  Bits = Bools | Integers,
  Numbers = Integers | Floats,
  Everything = Bools | Integers | Floats,
};

// Neither complex, quantized, an 8-bit float nor a wide unsigned int, whose kernels are patchy.
bool isOrdinary(DType dtype);
bool isIn(Domain domain, DType dtype);
inline bool isHalf(DType dtype) { return dtype == DType::Float16 || dtype == DType::BFloat16; }
inline bool isIndex(DType dtype) { return dtype == DType::Int64 || dtype == DType::Int32; }
inline bool autocastApplies(DType dtype) { return isHalf(dtype) || dtype == DType::Float32; }

DType promoteTypes(DType a, DType b);
// Whether a result of one dtype may be stored in a tensor of another.
bool canCast(DType from, DType to);
// The dtype of a tensor, or the one that torch gives a Python number.
DType dtypeOf(const Value &operand, const Modes &modes);
// torch.result_type() of tensors and numbers. Absent values are skipped.
DType resultType(llvm::ArrayRef<Value> operands, const Modes &modes);
// False for a known number that torch refuses to convert because it would overflow.
bool fitsIn(const Value &number, DType dtype);

} // namespace vartrack::rules
