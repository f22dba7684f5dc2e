#include "graph/sym_program.h"

#include "graph/sym_node.h"
#include "support/text.h"

namespace vartrack {

struct SymProgram::Builder {
  std::vector<Step> &steps;
  llvm::SmallVectorImpl<const Symbol *> &symbols;
  llvm::DenseMap<const SymNode *, std::uint32_t> positions{0};

  std::uint32_t append(Step step) {
    steps.push_back(std::move(step));
    return steps.size() - 1;
  }

  std::uint32_t add(Sym sym) {
    if (isLiteral(sym))
      return append({SymOp::Literal, 0, 0, valueOf(sym)});
    if (const auto known = positions.find(sym.node()); known != positions.end())
      return known->second;
    const std::uint32_t position = addNode(*sym.node());
    return positions[sym.node()] = position;
  }

  std::uint32_t addNode(const SymNode &node) {
    if (node.symbol) {
      symbols.push_back(node.symbol);
      return append({SymOp::Symbol, static_cast<std::uint32_t>(symbols.size() - 1),
                     node.type == SymType::Float});
    }
    std::uint32_t result = add(node.operands.front());
    if (isUnary(node.op))
      return append({node.op, result, result});
    for (Sym operand : node.operands.drop_front()) {
      const std::uint32_t right = add(isSubtracted(node, operand) ? -operand : operand);
      result = append({isSubtracted(node, operand) ? SymOp::Subtract : node.op, result, right});
    }
    return result;
  }

  // `s0 - s1` is shorter, to run and to read, than `s0 + -1 * s1`.
  static bool isSubtracted(const SymNode &sum, Sym term) {
    if (!sum.isPolynomial || sum.op != SymOp::Add)
      return false;
    const Sym first =
        !term.isStatic() && term.node()->isPolynomial ? term.node()->operands[0] : term;
    return first.isStatic() && first.value() < 0;
  }
};

SymProgram::SymProgram(Sym expression, llvm::SmallVectorImpl<const Symbol *> &symbols)
    : type_(expression.type()) {
  Builder{steps_, symbols}.add(expression);
}

Scalar SymProgram::run(llvm::ArrayRef<PyObject *> args) const {
  llvm::SmallVector<Scalar, 16> values;
  for (const Step &step : steps_) {
    if (step.op == SymOp::Literal) {
      values.push_back(step.literal);
    } else if (step.op != SymOp::Symbol) {
      values.push_back(compute(step.op, values[step.left], values[step.right]));
      if (values.back().isMissing())
        return {};
    } else {
      values.push_back(Scalar::from(args[step.left]));
      if (values.back().isMissing() || values.back().isFloat() != (step.right != 0)) {
        PyErr_SetString(PyExc_TypeError, "the number is not of the traced type");
        return {};
      }
    }
  }
  return std::move(values.back());
}

std::string SymProgram::describe(const Step &step, llvm::ArrayRef<std::string> names,
                                 int context) const {
  const SymOpInfo &info = infoOf(step.op);
  if (step.op == SymOp::Symbol)
    return names[step.left];
  if (step.op == SymOp::Literal)
    return show(step.literal.toObject().get());
  const std::string left = describe(steps_[step.left], names, info.precedence);
  if (isUnary(step.op))
    return fmt::format("{}({})", step.op == SymOp::Not ? "not " : info.name, left);
  if (!info.spelling)
    return fmt::format("{}({}, {})", info.name, left, describe(steps_[step.right], names, 0));
  const std::string text = fmt::format("{} {} {}", left, info.spelling,
                                       describe(steps_[step.right], names, info.precedence + 1));
  const bool isEnclosed =
      info.precedence < context || (step.op == SymOp::Power && context == info.precedence);
  return isEnclosed ? "(" + text + ")" : text;
}

std::string SymProgram::describe(llvm::ArrayRef<std::string> names) const {
  return describe(steps_.back(), names, 0);
}

std::string describe(Sym sym) {
  llvm::SmallVector<const Symbol *, 4> symbols;
  const SymProgram program(sym, symbols);
  std::vector<std::string> names;
  for (const Symbol *symbol : symbols) {
    const char letter = symbol->type == SymType::Float ? 'f' : symbol->isBacked() ? 's' : 'u';
    names.push_back(fmt::format("{}{}", letter, symbol->index));
  }
  return program.describe(names);
}

} // namespace vartrack
