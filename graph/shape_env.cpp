// graph/shape_env.cpp: decides conditions, and draws the consequences of what is assumed.
#include "graph/graph.h"
#include "graph/polynomial.h"
#include "support/arena.h"
#include "support/text.h"

#include <llvm/ADT/STLExtras.h>

namespace vartrack {
namespace {

void bound(ShapeEnv &env, Sym core, SymRange range) {
  SymRange &known = env.state().bounds[core.node()];
  known = known.within(range);
}

// The term of `zero == 0` that is best written in terms of the others: a symbol that stands alone
// on its side of the equation. Sizes outlive plain ints, and older symbols newer ones. What the
// graph checks says nothing of a symbol that is guarded.
const Polynomial::Term *solvableTerm(const Polynomial &zero, bool isChecked) {
  const Polynomial::Term *best = nullptr;
  for (const Polynomial::Term &term : zero.terms()) {
    if (llvm::any_of(term.factors, [](const SymNode *factor) { return !factor->symbol; }))
      return nullptr;
    if (term.factors.size() != 1 || std::abs(term.coefficient) != 1 ||
        term.factors[0]->isFromData != isChecked)
      continue;
    const bool isAlone = llvm::all_of(zero.terms(), [&](const Polynomial::Term &other) {
      return &other == &term || other.factors.empty() ||
             ((other.coefficient > 0) != (term.coefficient > 0) &&
              !llvm::is_contained(other.factors, term.factors[0]));
    });
    if (isAlone && (!best || best->factors[0]->isSizeLike || !term.factors[0]->isSizeLike))
      best = &term;
  }
  return best;
}

void eliminateSymbol(ShapeEnv &env, Sym core, Sym value) {
  Polynomial zero(core);
  zero.add(Polynomial(value), -1);
  const Polynomial::Term *term = zero.isValid() ? solvableTerm(zero, isFromData(core)) : nullptr;
  if (!term)
    return;
  const Sym symbol = Sym::of(term->factors[0]);
  Polynomial solution(symbol);
  solution.add(zero, -term->coefficient);
  const Sym replacement = solution.toSym(env);
  const SymRange range = env.rangeOf(symbol);
  env.state().replacements[symbol.node()] = replacement;
  if (isFromData(symbol) && !isFromData(replacement))
    return;
  if (range.hasLeast())
    env.learn(replacement.ge(range.least));
  if (range.hasMost())
    env.learn(replacement.le(range.most));
}

void learnComparison(ShapeEnv &env, const SymNode &node) {
  const Sym left = node.operands[0], right = node.operands[1];
  if (node.op == SymOp::LessEqual && left.isStatic())
    return bound(env, right, {left.value(), INT64_MAX});
  // Only a comparison that overflowed the normal form has no constant on its right.
  if (left.isStatic() || !right.isStatic() || right.is(INT64_MIN) || right.is(INT64_MAX))
    return;
  const std::int64_t value = right.value();
  if (node.op == SymOp::LessEqual) {
    bound(env, left, {INT64_MIN, value});
  } else if (node.op == SymOp::NotEqual) {
    const SymRange range = env.rangeOf(left);
    bound(env, left, {range.least + (range.least == value), range.most - (range.most == value)});
  } else if (node.op == SymOp::Equal) {
    if (node.isBacked || node.isFromData)
      eliminateSymbol(env, left, right);
    bound(env, left, {value, value});
  }
}

void assume(ShapeEnv &env, Sym condition) {
  if (condition.isStatic())
    return;
  const SymNode &node = *condition.node();
  if (node.op == SymOp::And) {
    for (Sym operand : node.operands)
      assume(env, env.simplify(operand));
    return;
  }
  const UserFrame *frame = env.state().locator ? env.state().locator->innermostFrame() : nullptr;
  PyObject *file = frame ? reinterpret_cast<PyCodeObject *>(frame->code)->co_filename : nullptr;
  env.state().assumptions.push_back({condition, file, frame ? frame->line : 0});
  env.learn(condition);
}

Failure unknownValue(Arena &arena, Sym sym) {
  return Failure::graphBreak(arena, BreakReason::DataDependentShape,
                             fmt::format("the value of {} is needed", describe(sym)));
}

bool hasHint(Sym sym) { return sym.node()->isDecidable && !sym.node()->value.isMissing(); }

Sym rebuilt(ShapeEnv &env, const SymNode &node) {
  llvm::SmallVector<Sym, 4> operands;
  for (Sym operand : node.operands)
    operands.push_back(env.simplify(operand));
  // Bounds may now settle a comparison or a choice, even if its operands are as they were.
  const bool staysAsItIs = node.isPolynomial || node.type == SymType::Float;
  if (operands.empty() || (staysAsItIs && node.operands.equals(operands)))
    return Sym::of(&node);
  if (llvm::all_of(operands, isLiteral) && !node.value.isMissing())
    return literalOf(env, node.value);
  // Static operands alone would saturate, or leave the result without a ShapeEnv.
  const auto apply = [&](Sym a, Sym b) {
    if (!a.isStatic() || !b.isStatic())
      return Sym::apply(node.op, a, b);
    const Sym both[] = {a, b};
    const Sym sym = internNode(env, node.op, {both, arityOf(node.op)});
    return sym.node()->value.isMissing() ? sym : literalOf(env, sym.node()->value);
  };
  Sym result = isUnary(node.op) ? apply(operands[0], 0) : operands[0];
  for (Sym operand : llvm::drop_begin(operands))
    result = apply(result, operand);
  return result;
}

} // namespace

ShapeEnv::ShapeEnv(Arena &arena, Locator *locator)
    : arena_(arena), state_(std::make_unique<State>()) {
  state_->locator = locator;
}

ShapeEnv::~ShapeEnv() = default;

llvm::ArrayRef<Sym> ShapeEnv::symbols() const { return state_->symbols; }
llvm::ArrayRef<Assumption> ShapeEnv::assumptions() const { return state_->assumptions; }

void ShapeEnv::learn(Sym condition) {
  if (condition.isStatic())
    return;
  const SymNode &node = *condition.node();
  const Sym opposite = symNot(condition);
  if (node.op == SymOp::And) {
    for (Sym operand : node.operands)
      learn(operand);
  } else if (node.op == SymOp::Same) {
    state_->replacements[node.operands[0].node()] = node.operands[1];
  } else if (isIntComparison(node)) {
    learnComparison(*this, node);
  }
  state_->replacements[&node] = 1;
  if (!opposite.isStatic())
    state_->replacements[opposite.node()] = 0;
  ++state_->epoch;
}

Sym ShapeEnv::simplify(Sym sym) {
  if (isLiteral(sym))
    return sym;
  const SymNode &node = *sym.node();
  if (node.memo.simplifiedEpoch == state_->epoch)
    return node.memo.simplified;
  const auto replaced = [&](Sym original) -> std::optional<Sym> {
    const auto found = state_->replacements.find(original.node());
    if (found == state_->replacements.end())
      return std::nullopt;
    return simplify(found->second);
  };
  std::optional<Sym> result = replaced(sym);
  if (!result) {
    const Sym fresh = rebuilt(*this, node);
    result = fresh.isStatic() ? fresh : replaced(fresh).value_or(fresh);
  }
  if (const SymRange range = rangeOf(*result); range.least == range.most)
    result = range.least;
  node.memo.simplifiedEpoch = state_->epoch;
  return node.memo.simplified = *result;
}

bool ShapeEnv::knownTrue(Sym condition) {
  const Sym simplest = simplify(condition);
  return simplest.isStatic() && simplest.value() != 0;
}

Result<bool> ShapeEnv::decide(Sym condition) {
  condition = simplify(condition.type() == SymType::Bool ? condition : condition.ne(0));
  if (condition.isStatic())
    return condition.value() != 0;
  if (!hasHint(condition))
    return unknownValue(arena_, condition);
  const bool truth = condition.node()->value.asInt() != 0;
  assume(*this, truth ? condition : symNot(condition));
  return truth;
}

Result<bool> ShapeEnv::expect(Sym condition) {
  condition = simplify(condition);
  if (condition.isStatic() || !condition.node()->isGuardable ||
      !condition.node()->value.isSame(Scalar::ofInt(1)))
    return decide(condition);
  assume(*this, condition);
  return true;
}

Result<bool> ShapeEnv::require(Sym condition) {
  Result<bool> holds = expect(condition);
  if (!holds.failed() || !isFromData(condition = simplify(condition)))
    return holds;
  state_->required.push_back(condition);
  return true;
}

llvm::ArrayRef<Sym> ShapeEnv::takeRequired() {
  if (state_->required.empty())
    return {};
  const std::vector<Sym> taken = std::exchange(state_->required, {});
  return arena_.copy(llvm::ArrayRef<Sym>(taken));
}

Result<PyObject *> ShapeEnv::specializeObject(Sym number) {
  const Sym simplest = simplify(number);
  if (!isLiteral(simplest)) {
    if (!hasHint(simplest))
      return unknownValue(arena_, simplest);
    const Scalar &value = simplest.node()->value;
    if (simplest.type() == SymType::Bool)
      VT_TRY(decide(simplest));
    else if (value.isInt())
      VT_TRY(decide(simplest.eq(value.asInt())));
    else
      assume(*this, internNode(*this, SymOp::Same, {simplest, literalOf(*this, value)}));
  }
  PyObject *object = arena_.keep(valueOf(simplest).toObject(number.type()));
  return object ? Result<PyObject *>(object) : Failure::fatal(arena_);
}

Result<std::int64_t> ShapeEnv::specialize(Sym number) {
  const Scalar value = Scalar::from(VT_TRY(specializeObject(number)));
  if (!value.isInt())
    return Failure::graphBreak(arena_, BreakReason::RuntimeValue,
                               fmt::format("{} is not a 64-bit int", describe(number)));
  return value.asInt();
}

PyObject *ShapeEnv::hintOf(Sym sym) {
  if (!sym.isStatic() && !hasHint(sym))
    return nullptr;
  return arena_.keep(valueOf(sym).toObject(sym.type()));
}

} // namespace vartrack
