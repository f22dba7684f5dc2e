// graph/sym_range.cpp: bounds on int expressions, by interval arithmetic.
#include "graph/polynomial.h"

#include <algorithm>

namespace vartrack {
namespace {

__extension__ using Wide = __int128;

bool isInfinite(std::int64_t bound) { return bound == INT64_MIN || bound == INT64_MAX; }

// Moves a bound outwards where it does not fit, so that it stays true.
SymRange narrowed(Wide least, Wide most) {
  return {static_cast<std::int64_t>(std::clamp<Wide>(least, INT64_MIN, INT64_MAX - 1)),
          static_cast<std::int64_t>(std::clamp<Wide>(most, INT64_MIN + 1, INT64_MAX))};
}

SymRange sum(SymRange a, SymRange b) {
  return narrowed(!a.hasLeast() || !b.hasLeast() ? INT64_MIN : Wide{a.least} + b.least,
                  !a.hasMost() || !b.hasMost() ? INT64_MAX : Wide{a.most} + b.most);
}

Wide corner(std::int64_t a, std::int64_t b) {
  // Doubling takes "no bound" times one out of range on either side.
  return Wide{a} * b * (isInfinite(a) != isInfinite(b) ? 2 : 1);
}

SymRange product(SymRange a, SymRange b) {
  const auto [least, most] = std::minmax({corner(a.least, b.least), corner(a.least, b.most),
                                          corner(a.most, b.least), corner(a.most, b.most)});
  return narrowed(least, most);
}

SymRange quotient(SymRange a, SymRange b) {
  if (b.least < 0)
    return {};
  const std::int64_t smallest = std::max<std::int64_t>(b.least, 1);
  const auto divided = [&](std::int64_t bound, bool bySmallest) -> std::int64_t {
    if (isInfinite(bound))
      return bound;
    return floorDiv(bound, bySmallest ? smallest : std::max(b.most, smallest)).value();
  };
  return {divided(a.least, a.least < 0), divided(a.most, a.most >= 0)};
}

SymRange combine(SymOp op, SymRange a, SymRange b) {
  switch (op) {
  case SymOp::Add: return sum(a, b);
  case SymOp::Subtract: return sum(a, product(b, {-1, -1}));
  case SymOp::Multiply: return product(a, b);
  case SymOp::FloorDivide: return quotient(a, b);
  case SymOp::Modulo:
    return b.least >= 0 && b.most > 0 ? SymRange{0, b.most - !isInfinite(b.most)} : SymRange{};
  case SymOp::Min: return {std::min(a.least, b.least), std::min(a.most, b.most)};
  case SymOp::Max: return {std::max(a.least, b.least), std::max(a.most, b.most)};
  default: return {};
  }
}

SymRange operandRange(Sym sym) {
  return sym.isStatic() ? narrowed(sym.value(), sym.value()) : rangeOf(sym);
}

SymRange structuralRange(const SymNode &node) {
  if (node.type == SymType::Float || node.op == SymOp::Literal)
    return {};
  if (node.type == SymType::Bool)
    return {0, 1};
  if (node.symbol)
    return node.symbol->range;
  SymRange range = operandRange(node.operands.front());
  if (isUnary(node.op))
    return node.op == SymOp::Truncate ? range : SymRange{};
  for (Sym operand : node.operands.drop_front())
    range = combine(node.op, range, operandRange(operand));
  return range;
}

} // namespace

SymRange ShapeEnv::rangeOf(Sym number) {
  if (number.isStatic())
    return {number.value(), number.value()};
  const SymNode &node = *number.node();
  if (node.memo.rangeEpoch == state_->epoch)
    return node.memo.range;
  SymRange range = structuralRange(node).within(state_->bounds.lookup(&node));
  if (node.isPolynomial) {
    const AffineForm form = affineForm(*this, Polynomial(number));
    const SymRange learnt = state_->bounds.lookup(form.core.node());
    range =
        range.within(sum(product(learnt, {form.scale, form.scale}), {form.offset, form.offset}));
  }
  node.memo.rangeEpoch = state_->epoch;
  return node.memo.range = range;
}

} // namespace vartrack
