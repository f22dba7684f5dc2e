// graph/symbolic.h: numbers that may differ from call to call, and what is assumed about them.
//
// Invariant: expressions are interned and have Python's meaning (ints never wrap, division
// floors), and an answer about one is either proved from what is assumed or recorded as assumed.
#pragma once

#include "support/result.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace vartrack {

struct Node;
struct Source;
class Rebuildable;
class ShapeEnv;
struct SymNode; // See graph/sym_node.h.

enum class SymType : std::uint8_t { Int, Float, Bool };

enum class SymOp : std::uint8_t {
  Symbol,
  Literal, // A float, or an int beyond 64 bits.
  Add,
  Subtract,
  Multiply,
  FloorDivide,
  Modulo,
  TrueDivide,
  Power,
  LeftShift,
  RightShift,
  BitAnd,
  BitOr,
  BitXor,
  Min,
  Max,
  Equal,
  NotEqual,
  Less,
  LessEqual,
  Same, // Equal, but NaN is NaN and -0.0 is not 0.0.
  And,
  Or,
  // One operand from here on.
  Not,
  Defined, // Whether the operand can be computed without an error.
  FitsInt64,
  Negate,
  Absolute,
  ToFloat,
  Truncate, // int(x), of a bool too.
  Floor,
  Ceil,
  Round,
  Sqrt,
  Exp,
  Log,
  Log2,
  Sin,
  Cos,
  Tanh,
  ToSingle, // A float, rounded as a float32 tensor holds it.
};

// A plain int64, or an expression that belongs to one ShapeEnv. A static condition is 0 or 1.
class Sym {
public:
  constexpr Sym(std::int64_t value = 0) : value_(value) {}
  static Sym of(const SymNode *node) {
    Sym sym;
    sym.node_ = node;
    return sym;
  }

  bool isStatic() const { return node_ == nullptr; }
  std::int64_t value() const {
    assert(isStatic());
    return value_;
  }
  // Statically this very number.
  bool is(std::int64_t value) const { return isStatic() && value_ == value; }
  const SymNode *node() const { return node_; }
  SymType type() const;
  // The value of an int or a condition in this call; empty if unbacked or beyond 64 bits.
  std::optional<std::int64_t> hint() const { return isStatic() ? value_ : symbolicHint(); }

  // The same expression. To compare values, use eq() and decide().
  bool operator==(const Sym &) const = default;
  std::size_t hash() const { return value_ ^ reinterpret_cast<std::uintptr_t>(node_) >> 4; }

  // Conditions.
  Sym eq(Sym b) const { return both(b) ? value_ == b.value_ : apply(SymOp::Equal, *this, b); }
  Sym ne(Sym b) const { return both(b) ? value_ != b.value_ : apply(SymOp::NotEqual, *this, b); }
  Sym lt(Sym b) const { return both(b) ? value_ < b.value_ : apply(SymOp::Less, *this, b); }
  Sym le(Sym b) const { return both(b) ? value_ <= b.value_ : apply(SymOp::LessEqual, *this, b); }
  Sym gt(Sym b) const { return b.lt(*this); }
  Sym ge(Sym b) const { return b.le(*this); }

  // Builds and simplifies. The caller has ruled out errors, such as a zero divisor. With only
  // static operands the result must be an int or a condition, and it saturates at 64 bits.
  static Sym apply(SymOp op, Sym a, Sym b = 0);

  friend Sym operator+(Sym a, Sym b) {
    std::int64_t r = 0;
    return a.both(b) && !__builtin_add_overflow(a.value_, b.value_, &r) ? r
                                                                        : apply(SymOp::Add, a, b);
  }
  friend Sym operator-(Sym a, Sym b) {
    std::int64_t r = 0;
    return a.both(b) && !__builtin_sub_overflow(a.value_, b.value_, &r)
               ? r
               : apply(SymOp::Subtract, a, b);
  }
  friend Sym operator*(Sym a, Sym b) {
    std::int64_t r = 0;
    return a.both(b) && !__builtin_mul_overflow(a.value_, b.value_, &r)
               ? r
               : apply(SymOp::Multiply, a, b);
  }
  Sym operator-() const { return apply(SymOp::Negate, *this); }
  Sym &operator+=(Sym b) { return *this = *this + b; }
  Sym &operator-=(Sym b) { return *this = *this - b; }
  Sym &operator*=(Sym b) { return *this = *this * b; }

private:
  bool both(Sym b) const { return isStatic() && b.isStatic(); }
  std::optional<std::int64_t> symbolicHint() const;

  std::int64_t value_;
  const SymNode *node_ = nullptr;
};

inline Sym floorDiv(Sym a, Sym b) { return Sym::apply(SymOp::FloorDivide, a, b); }
inline Sym floorMod(Sym a, Sym b) { return Sym::apply(SymOp::Modulo, a, b); }
inline Sym symMin(Sym a, Sym b) { return Sym::apply(SymOp::Min, a, b); }
inline Sym symMax(Sym a, Sym b) { return Sym::apply(SymOp::Max, a, b); }
inline Sym symOr(Sym a, Sym b) { return Sym::apply(SymOp::Or, a, b); }
inline Sym symNot(Sym a) { return Sym::apply(SymOp::Not, a); }

// The expression as Python, over the symbols' names.
std::string describe(Sym sym);

// Inclusive bounds. The limits of int64 stand for no bound.
struct SymRange {
  std::int64_t least = INT64_MIN;
  std::int64_t most = INT64_MAX;

  bool hasLeast() const { return least != INT64_MIN; }
  bool hasMost() const { return most != INT64_MAX; }
  SymRange within(SymRange other) const {
    return {std::max(least, other.least), std::min(most, other.most)};
  }
};

// Where a graph finds the value of a symbol: the node is that number, or a tensor that holds it.
struct Reading {
  const Node *node = nullptr; // Null until the node exists, and for good if none gives it.
  std::int64_t index = -1;    // Which item of a vector it is, or which size if it is ragged.
};

struct Symbol {
  enum class Kind : std::uint8_t {
    Plain,
    Marked, // A size that may be 0 or 1. Its hint is hidden, until a question needs a guard.
    Data,   // It comes from the data of a tensor.
    Ragged, // Torch's stand-in for the lengths of a jagged tensor's rows.
  };

  SymType type = SymType::Int;
  SymRange range;                 // Of an int. Guarded if there is a source, else a promise.
  PyObject *hint = nullptr;       // The value in this call; null if the symbol is unbacked.
  const Source *source = nullptr; // Where guards read it; null if it is unknown until replay.
  Rebuildable *origin = nullptr;  // How replay gets it, if it has no source.
  bool isSize = false;            // A tensor's size, stride or offset, or used like one.
  bool hidesHint = false;         // Unbacked all the same: only expect() may look at the hint.
  Kind kind = Kind::Plain;
  Reading *reading = nullptr; // If the graph itself must find it.
  std::uint32_t index = 0;    // Set by newSymbol().

  bool isBacked() const { return hint && !hidesHint; }
};

// A condition that must hold for the trace to be valid.
struct Assumption {
  Sym condition;
  PyObject *file; // The line of traced code that relied on it; may be null.
  int line;
};

struct UserFrame;

// Says where the traced program is.
class Locator {
public:
  virtual const UserFrame *innermostFrame() = 0;

protected:
  ~Locator() = default;
};

// The symbols of one trace. Nothing here is rolled back.
class ShapeEnv {
public:
  explicit ShapeEnv(Arena &arena, Locator *locator = nullptr);
  ~ShapeEnv();

  Sym newSymbol(Symbol symbol);
  // A size or stride of a result that is about to get its node. Static if the range leaves no
  // choice.
  Sym newDataSize(SymRange range);
  // All ragged sizes with one tag are one symbol.
  Sym raggedSize(std::int64_t tag);
  // An int, bool or float object of any magnitude.
  Sym literal(PyObject *number);

  // The truth of a condition. Unless it is known, it is assumed from now on, and guarded; on an
  // unbacked condition that fails with BreakReason::DataDependentShape.
  Result<bool> decide(Sym condition);
  // Whether the condition follows from what is assumed. Records nothing.
  bool knownTrue(Sym condition);
  // Pins an int to its present value. Fails like decide().
  Result<std::int64_t> specialize(Sym number);
  // The same for a number of any type and magnitude. The object lives as long as the arena.
  Result<PyObject *> specializeObject(Sym number);
  // For a condition without which the program raises, such as two sizes matching. Like decide(),
  // but an unbacked condition over sources is guarded if it holds in this call.
  Result<bool> expect(Sym condition);
  // Like expect(), but a condition on data is true, and waits for takeRequired().
  Result<bool> require(Sym condition);
  // The conditions that the graph must check before the operator that has required them.
  llvm::ArrayRef<Sym> takeRequired();
  // Takes a condition as true because the graph checks it: see checkAtRunTime().
  void learn(Sym condition);

  // The expression with what has been learnt put in: s1 becomes s0, or 8, once they are equal.
  Sym simplify(Sym sym);
  SymRange rangeOf(Sym number);
  // The value in this call, alive as long as the arena; null if unbacked.
  PyObject *hintOf(Sym sym);

  llvm::ArrayRef<Sym> symbols() const;
  llvm::ArrayRef<Assumption> assumptions() const;
  Arena &arena() const { return arena_; }

  struct State; // See graph/sym_node.h.
  State &state() const { return *state_; }

private:
  Arena &arena_;
  std::unique_ptr<State> state_;
};

// The ShapeEnv of an expression that is not static.
ShapeEnv &envOf(Sym sym);

// The same questions, for code that has no ShapeEnv at hand.
inline Result<bool> decide(Sym condition) {
  return condition.isStatic() ? condition.value() != 0 : envOf(condition).decide(condition);
}
inline Result<bool> expect(Sym condition) {
  return condition.isStatic() ? condition.value() != 0 : envOf(condition).expect(condition);
}
inline Result<bool> require(Sym condition) {
  return condition.isStatic() ? condition.value() != 0 : envOf(condition).require(condition);
}
inline bool knownTrue(Sym condition) {
  return condition.isStatic() ? condition.value() != 0 : envOf(condition).knownTrue(condition);
}
inline Result<std::int64_t> specialize(Sym number) {
  return number.isStatic() ? number.value() : envOf(number).specialize(number);
}
inline Sym simplify(Sym sym) { return sym.isStatic() ? sym : envOf(sym).simplify(sym); }

// Whether a symbol in it comes from data, or is ragged.
bool isFromData(Sym sym);

} // namespace vartrack
