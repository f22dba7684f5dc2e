#include "graph/fx/tensor_arithmetic.h"

#include "graph/sym_node.h"

#include <llvm/ADT/STLExtras.h>

namespace vartrack {
namespace {

using enum SymOp;

// The last two give their second operand if this says so of it and the first.
constexpr std::pair<SymOp, const char *> kFunctions[] = {
    {Add, "add"},      {Subtract, "sub"},    {Multiply, "mul"},     {TrueDivide, "div"},
    {Power, "pow"},    {Equal, "eq"},        {NotEqual, "ne"},      {Less, "lt"},
    {LessEqual, "le"}, {And, "logical_and"}, {Or, "logical_or"},    {Not, "logical_not"},
    {Negate, "neg"},   {Absolute, "abs"},    {ToFloat, "positive"}, {Truncate, "trunc"},
    {Floor, "floor"},  {Ceil, "ceil"},       {Round, "round"},      {Sqrt, "sqrt"},
    {Exp, "exp"},      {Log, "log"},         {Log2, "log2"},        {Sin, "sin"},
    {Cos, "cos"},      {Tanh, "tanh"},       {Min, "lt"},           {Max, "gt"},
};

bool canBeTensor(Sym number) {
  if (isLiteral(number) || number.node()->symbol)
    return true;
  const SymNode &node = *number.node();
  if (!node.needsGraph || isComputedInGraph(node))
    return canComputeInGraph(number, true);
  const bool isOnInts = node.type == SymType::Int && node.operands[0].type() == SymType::Int;
  return !isOnInts && tensorFunctionFor(node.op) && llvm::all_of(node.operands, canBeTensor);
}

} // namespace

const char *tensorFunctionFor(SymOp op) {
  const auto *found = llvm::find_if(kFunctions, [&](const auto &row) { return row.first == op; });
  return found != std::end(kFunctions) ? found->second : nullptr;
}

bool canComputeInGraph(Sym number, bool mayUseTensors) {
  if (number.isStatic() || !number.node()->needsGraph || number.node()->symbol)
    return true;
  if (!isComputedInGraph(*number.node()))
    return mayUseTensors && canBeTensor(number);
  return llvm::all_of(number.node()->operands,
                      [&](Sym operand) { return canComputeInGraph(operand, mayUseTensors); });
}

bool hasProduct(Sym number) {
  return !number.isStatic() && ((number.node()->op == Multiply && number.type() == SymType::Int) ||
                                llvm::any_of(number.node()->operands, hasProduct));
}

} // namespace vartrack
