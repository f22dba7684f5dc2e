// variables/number.h: ints, floats and bools whose values are only known at run time.
//
// Invariant: arithmetic on them cannot raise at replay, because guards have decided that.
#pragma once

#include "graph/symbolic.h"
#include "variables/core/protocols.h"
#include "variables/core/trace_graph.h"

namespace vartrack {

class NumberVariable final : public VariableTracker {
public:
  // min() and max() give back one of their operands: that very object, which shows in a NaN.
  struct Choice {
    SymOp op;
    Var left, right;
  };

  explicit NumberVariable(Sym sym, PyObject *real = nullptr, const Source *source = nullptr);
  NumberVariable(Sym sym, Choice choice);
  static bool classof(const VariableTracker *v) { return v->kind() == Kind::Number; }

  Sym sym() const { return sym_; }
  const std::optional<Choice> &choice() const { return choice_; }
  // The value in this call, which is not guarded; null if unbacked.
  PyObject *hint() const;
  // A constant, guarded to the present value. Breaks with RuntimeValue if unbacked.
  Result<Var> specialize(Trace &tx);

  std::string describe() const override;

protected:
  Result<ValueId> allocate(Rebuilder &out) override;

private:
  Sym sym_;
  std::optional<Choice> choice_;
};

// The tracker of an int or float that has a source: a constant, unless it has been seen to vary.
Var wrapNumber(Trace &tx, PyObject *value, const Source *source);

// A constant if the value is known, else a NumberVariable. A static Sym gives an int.
Var numberFrom(Trace &tx, Sym sym);
// The same for a condition: a static one gives a bool.
Var boolFrom(Trace &tx, Sym condition);
// For a constant int, bool (as 0 or 1) or float, or a NumberVariable. Realizes its argument.
std::optional<Sym> symOf(Trace &tx, Var value);

// The size, stride or offset at a source that gives an int. It is guarded to be at least `least`;
// a smaller one is static, and guarded to be that. One source has one symbol.
Sym sizeSymbol(Trace &tx, const Source *source, std::int64_t value, std::int64_t least = 2);
// The same for a size that mark_unbacked() has marked.
Sym markedSize(Trace &tx, const Source *source, std::int64_t value);
// The float at a source, as a symbol from the first trace on.
Sym floatSymbol(Trace &tx, PyObject *value, const Source *source);
// The int or float at a source, on whose value nothing may branch. A size is guarded to be >= 0.
Var unbackedNumber(Trace &tx, PyObject *value, const Source *source, bool isSize = false);
// A number that replay gets from `origin`, which promises the range. If the graph uses the number,
// `origin` must be available before the graph runs.
Var unbackedNumber(Trace &tx, SymType type, Rebuildable *origin, SymRange range = {});

// A constant int, float or bool, or a NumberVariable.
bool isPlainNumber(Var realized);

// Operands are realized plain numbers, and at least one is a NumberVariable.
Outcome numberBinaryOp(Trace &tx, BinaryOp op, Var left, Var right);
Outcome numberUnaryOp(Trace &tx, UnaryOp op, Var operand);
Outcome numberCompare(Trace &tx, CompareOp op, Var left, Var right);
Result<bool> numberTruth(Trace &tx, NumberVariable *number);
// For an int that is not negative. A symbolic one is guarded, unless it is made from sizes.
Result<bool> isTooLongForC(Trace &tx, Var length);
// min() or max() of two, for SymOp::Min or Max. Operands as above.
Outcome numberMinMax(Trace &tx, SymOp op, Var left, Var right);
// The operand that min() or max() gave back, decided by a guard. Any other value stays as it is.
Result<Var> chosenOperand(Trace &tx, Var realized);
// float(), int(), round() or a function of math: an op from SymOp::ToFloat on.
Outcome numberFunction(Trace &tx, SymOp op, NumberVariable *number);
// For a condition without which the program raises. False if it fails in this call; one that cannot
// be guarded is checked at run time.
Result<bool> numberCheck(Trace &tx, Sym condition);
// Makes the graph raise unless the condition holds, and lets tracing rely on it. It is defined in
// models/torch/data_sizes.cpp.
Status checkAtRunTime(Trace &tx, Sym condition);

} // namespace vartrack
