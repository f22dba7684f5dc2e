// graph/scalar.h: the values of symbolic expressions.
//
// Invariant: every result is CPython's. Machine arithmetic is used only where it agrees.
#pragma once

#include "graph/symbolic.h"

namespace vartrack {

// An int of any magnitude or a float. A condition is the int 0 or 1.
class Scalar {
public:
  Scalar() = default;
  static Scalar ofInt(std::int64_t value) {
    Scalar scalar;
    scalar.kind_ = Kind::Int;
    scalar.int_ = value;
    return scalar;
  }
  static Scalar ofFloat(double value);
  // Missing unless the object is exactly an int, a bool or a float.
  static Scalar from(PyObject *object);

  bool isMissing() const { return kind_ == Kind::Missing; }
  bool isInt() const { return kind_ == Kind::Int; } // Within 64 bits.
  bool isFloat() const { return kind_ == Kind::Float; }
  std::int64_t asInt() const { return int_; }
  double asFloat() const { return float_; }
  bool isSame(const Scalar &other) const;
  PyRef toObject(SymType type = SymType::Int) const;

private:
  enum class Kind : std::uint8_t { Missing, Int, Float, BigInt };
  Kind kind_ = Kind::Missing;
  union {
    std::int64_t int_ = 0;
    double float_;
  };
  PyRef big_;
};

// No exponent or shift beyond this is computed, so that a guard cannot run for ever.
constexpr std::int64_t kLargestExponent = 1 << 12;

// Missing, with an error pending, where Python raises or leaves the ints and floats.
Scalar compute(SymOp op, const Scalar &a, const Scalar &b);

struct SymOpInfo {
  const char *name;     // As vartrack._torch.sizes knows it.
  const char *module;   // Holds the Python function of that name; null if there is none.
  const char *spelling; // An infix operator, or else null.
  int precedence;
};

const SymOpInfo &infoOf(SymOp op);
std::optional<SymOp> symOpNamed(std::string_view name);
// The Python function, which lives as long as the process.
PyObject *functionOf(SymOp op);
inline bool isUnary(SymOp op) { return op >= SymOp::Not; }
inline std::size_t arityOf(SymOp op) { return isUnary(op) ? 1 : 2; }

} // namespace vartrack
