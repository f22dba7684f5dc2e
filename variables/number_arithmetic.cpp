// Python's operators on run-time numbers.
//
// An operation that raises in this call, or whose result's type depends on the values, has its
// operands pinned and then runs for real. Any other is guarded not to raise.
#include "graph/sym_node.h"
#include "support/cpython_library_dialect.h"
#include "variables/constant.h"
#include "variables/core/trace.h"
#include "variables/number.h"
#include "variables/tuple.h"

#include <llvm/ADT/STLExtras.h>

#include <limits>

namespace vartrack {
namespace {

// Expressions are walked recursively, so a long chain of operations is cut into several.
constexpr std::uint32_t kHeaviestExpression = 600;

bool isFloat(Sym sym) { return sym.type() == SymType::Float; }

Result<Var> pin(Trace &tx, Var value) {
  auto *number = llvm::dyn_cast<NumberVariable>(value);
  return number ? number->specialize(tx) : value;
}

Outcome runPinned(Trace &tx, PyObject *function, llvm::ArrayRef<Var> operands) {
  llvm::SmallVector<PyObject *, 2> values;
  for (Var operand : operands)
    values.push_back(VT_TRY(pin(tx, operand))->real());
  VT_TRY(tx.limit.check(costOfCall(function, values)));
  PyRef result = callObject(function, values);
  return result ? Outcome(tx.pinned(std::move(result))) : tx.raisePending();
}

// For an error that depends on the types alone, or on a condition that has been decided.
Failure raiseLike(Trace &tx, PyObject *function, llvm::ArrayRef<Var> operands, bool lastIsZero) {
  llvm::SmallVector<PyObject *, 2> samples;
  for (Var operand : operands) {
    const bool isZero = lastIsZero && samples.size() + 1 == operands.size();
    samples.push_back(
        tx.arena.keep(callObject(asObject(operand->pythonType()), {isZero ? Py_False : Py_True})));
  }
  callObject(function, samples);
  return tx.raisePending();
}

bool convertsToFloat(Sym sym) {
  if (sym.isStatic() || sym.type() != SymType::Int || sym.node()->isSizeLike ||
      (sym.node()->isFromData && (sym.node()->symbol || isComputedInGraph(*sym.node()))))
    return true;
  const SymRange range = rangeOf(sym);
  return range.least != INT64_MIN && range.most != INT64_MAX;
}

bool neverRaises(SymOp op, Sym a, Sym b) {
  switch (op) {
  case SymOp::Add:
  case SymOp::Subtract:
  case SymOp::Multiply:
  case SymOp::FloorDivide:
  case SymOp::Modulo:
    return (!isFloat(a) && !isFloat(b)) || (convertsToFloat(a) && convertsToFloat(b));
  case SymOp::TrueDivide:
  case SymOp::ToFloat: return convertsToFloat(a) && convertsToFloat(b);
  case SymOp::Power:
  case SymOp::LeftShift:
  case SymOp::RightShift:
    return !isFloat(a) && !isFloat(b) && knownTrue(b.ge(0)) && knownTrue(b.le(kLargestExponent));
  case SymOp::Truncate:
  case SymOp::Floor:
  case SymOp::Ceil:
  case SymOp::Round: return !isFloat(a);
  default: return op < SymOp::Sqrt;
  }
}

// For what is without a value in this call. Where Python raises, IEEE 754 gives NaN or infinity.
Result<bool> checkDefined(Trace &tx, Sym result) {
  const SymNode &node = *result.node();
  const Sym number = isFloat(result) ? result : node.operands[0];
  if (!node.isFromData || !isFloat(number))
    return false;
  const double limit = isFloat(result) ? std::numeric_limits<double>::max() : 0x1p62;
  return numberCheck(
      tx, Sym::apply(SymOp::Absolute, number).le(literalOf(*node.env, Scalar::ofFloat(limit))));
}

Result<bool> isDivisor(Trace &tx, Var number) {
  const Sym isNotZero = symOf(tx, number)->ne(0);
  return isFromData(isNotZero) ? numberCheck(tx, isNotZero) : expect(isNotZero);
}

Outcome symbolic(Trace &tx, SymOp op, llvm::ArrayRef<Var> operands) {
  const Sym a = *symOf(tx, operands[0]), b = isUnary(op) ? 0 : *symOf(tx, operands[1]);
  const Sym result = Sym::apply(op, a, b);
  if (isLiteral(result))
    return numberFrom(tx, result);
  const SymNode &node = *result.node();
  constexpr std::size_t kCostOfTerm = 4; // A sum is made anew with all its terms.
  VT_TRY(tx.limit.check(kCostOfTerm * node.operands.size()));
  if (node.weight > kHeaviestExpression && !node.isPolynomial && !tx.options.fullgraph)
    return tx.unsupported(BreakReason::RuntimeValue, "a run-time number's formula is too long");
  const bool staysSymbolic =
      (node.weight <= kHeaviestExpression || node.isPolynomial) &&
      (neverRaises(op, a, b) ||
       VT_TRY(node.value.isMissing() ? checkDefined(tx, result)
                                     : expect(Sym::apply(SymOp::Defined, result))));
  return staysSymbolic ? numberFrom(tx, result) : runPinned(tx, functionOf(op), operands);
}

// An int to a negative power is a float.
Outcome power(Trace &tx, Var base, Var exponent) {
  const Sym a = *symOf(tx, base), b = *symOf(tx, exponent);
  if (isFloat(a) || isFloat(b) || VT_TRY(expect(b.ge(0))))
    return symbolic(tx, SymOp::Power, {base, exponent});
  if (a.isStatic() || a.node()->op == SymOp::Literal)
    return symbolic(tx, SymOp::Power,
                    {VT_AWAIT(runPinned(tx, functionOf(SymOp::ToFloat), {base})), exponent});
  return symbolic(tx, SymOp::Power, {VT_AWAIT(symbolic(tx, SymOp::ToFloat, {base})), exponent});
}

Outcome division(Trace &tx, SymOp op, Var left, Var right) {
  if (!VT_TRY(isDivisor(tx, right)))
    return raiseLike(tx, functionOf(op), {left, right}, true);
  return symbolic(tx, op, {left, right});
}

Outcome bitwise(Trace &tx, SymOp op, Var left, Var right) {
  if (left->pythonType() == &PyFloat_Type || right->pythonType() == &PyFloat_Type)
    return raiseLike(tx, functionOf(op), {left, right}, false);
  if (left->pythonType() != &PyBool_Type || right->pythonType() != &PyBool_Type ||
      op < SymOp::BitAnd)
    return symbolic(tx, op, {left, right});
  const SymOp logical = op == SymOp::BitAnd  ? SymOp::And
                        : op == SymOp::BitOr ? SymOp::Or
                                             : SymOp::NotEqual;
  return boolFrom(tx, Sym::apply(logical, *symOf(tx, left), *symOf(tx, right)));
}

Outcome divisionAndRemainder(Trace &tx, Var left, Var right) {
  const PyRef divmod = importFrom("builtins", "divmod");
  if (!VT_TRY(isDivisor(tx, right)))
    return raiseLike(tx, divmod.get(), {left, right}, true);
  const Var quotient = VT_AWAIT(symbolic(tx, SymOp::FloorDivide, {left, right}));
  const Var remainder = VT_AWAIT(symbolic(tx, SymOp::Modulo, {left, right}));
  return TupleVariable::create(tx, {quotient, remainder});
}

Result<Var> choose(Trace &tx, const NumberVariable::Choice &choice) {
  const CompareOp beats = choice.op == SymOp::Min ? CompareOp::Less : CompareOp::Greater;
  const bool isRight = VT_TRY(truth(tx, VT_AWAIT(compare(tx, beats, choice.right, choice.left))));
  return isRight ? choice.right : choice.left;
}

} // namespace

Outcome numberBinaryOp(Trace &tx, BinaryOp op, Var left, Var right) {
  switch (op) {
  case BinaryOp::Add: return symbolic(tx, SymOp::Add, {left, right});
  case BinaryOp::Subtract: return symbolic(tx, SymOp::Subtract, {left, right});
  case BinaryOp::Multiply: return symbolic(tx, SymOp::Multiply, {left, right});
  case BinaryOp::FloorDivide: return division(tx, SymOp::FloorDivide, left, right);
  case BinaryOp::Remainder: return division(tx, SymOp::Modulo, left, right);
  case BinaryOp::TrueDivide: return division(tx, SymOp::TrueDivide, left, right);
  case BinaryOp::Divmod: return divisionAndRemainder(tx, left, right);
  case BinaryOp::Power: return power(tx, left, right);
  case BinaryOp::LeftShift: return bitwise(tx, SymOp::LeftShift, left, right);
  case BinaryOp::RightShift: return bitwise(tx, SymOp::RightShift, left, right);
  case BinaryOp::And: return bitwise(tx, SymOp::BitAnd, left, right);
  case BinaryOp::Or: return bitwise(tx, SymOp::BitOr, left, right);
  case BinaryOp::Xor: return bitwise(tx, SymOp::BitXor, left, right);
  case BinaryOp::MatrixMultiply: break;
  }
  return raiseLike(tx, importFrom("operator", "matmul").get(), {left, right}, false);
}

Outcome numberUnaryOp(Trace &tx, UnaryOp op, Var operand) {
  const bool ofFloat = operand->pythonType() == &PyFloat_Type;
  switch (op) {
  case UnaryOp::Negative: return symbolic(tx, SymOp::Negate, {operand});
  case UnaryOp::Absolute: return symbolic(tx, SymOp::Absolute, {operand});
  case UnaryOp::Positive:
    return operand->pythonType() == &PyBool_Type ? symbolic(tx, SymOp::Truncate, {operand})
                                                 : operand;
  case UnaryOp::Invert: break;
  }
  if (ofFloat)
    return raiseLike(tx, importFrom("operator", "invert").get(), {operand}, false);
  if (cpython::kInvertingBoolWarns && operand->pythonType() == &PyBool_Type)
    return tx.unsupported(BreakReason::SideEffectCall, "~ on a bool gives a warning");
  return symbolic(tx, SymOp::Subtract, {tx.integer(-1), operand});
}

Outcome numberCompare(Trace &tx, CompareOp op, Var left, Var right) {
  // In the order of CompareOp.
  static constexpr Sym (Sym::*kComparisons[])(Sym)
      const = {&Sym::lt, &Sym::le, &Sym::eq, &Sym::ne, &Sym::gt, &Sym::ge};
  const Sym a = *symOf(tx, left), b = *symOf(tx, right);
  return boolFrom(tx, (a.*kComparisons[static_cast<std::size_t>(op)])(b));
}

Result<bool> numberTruth(Trace &tx, NumberVariable *number) {
  Result<bool> truth = decide(number->sym());
  if (truth.failed())
    return tx.unsupported(BreakReason::RuntimeValue, "a branch depends on {}", number->describe());
  return truth;
}

Outcome numberMinMax(Trace &tx, SymOp op, Var left, Var right) {
  const NumberVariable::Choice choice{op, left, right};
  if (left->pythonType() != right->pythonType() || left->pythonType() == &PyBool_Type)
    return VT_TRY(choose(tx, choice));
  Var result = VT_AWAIT(symbolic(tx, op, {left, right}));
  for (Var operand : {left, right})
    if (symOf(tx, operand) == symOf(tx, result))
      return operand;
  auto *number = as<NumberVariable>(result);
  return number ? tx.make<NumberVariable>(number->sym(), choice) : VT_TRY(choose(tx, choice));
}

Result<Var> chosenOperand(Trace &tx, Var realized) {
  for (auto *number = as<NumberVariable>(realized); number && number->choice();
       number = as<NumberVariable>(realized))
    realized = VT_TRY(choose(tx, *number->choice()));
  return realized;
}

Outcome numberFunction(Trace &tx, SymOp op, NumberVariable *number) {
  const bool rounds = llvm::is_contained<std::initializer_list<SymOp>>(
      {SymOp::Truncate, SymOp::Floor, SymOp::Ceil, SymOp::Round}, op);
  const bool givesItBack = number->pythonType() == &PyFloat_Type
                               ? op == SymOp::ToFloat
                               : number->pythonType() == &PyLong_Type && rounds;
  return givesItBack ? number : symbolic(tx, op, {number});
}

Result<bool> numberCheck(Trace &tx, Sym condition) {
  Result<bool> holds = expect(condition);
  if (!holds.failed() || condition.node()->isGuardable)
    return holds;
  VT_TRY(checkAtRunTime(tx, condition));
  return true;
}

Result<bool> isTooLongForC(Trace &tx, Var length) {
  auto *number = as<NumberVariable>(length);
  if (!number)
    return isBeyondMachineWord(length);
  if (number->sym().node()->isSizeLike)
    return false;
  return truth(tx, VT_AWAIT(compare(tx, CompareOp::Greater, number, tx.integer(PY_SSIZE_T_MAX))));
}

} // namespace vartrack
