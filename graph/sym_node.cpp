#include "graph/sym_node.h"

#include "support/arena.h"

#include <llvm/ADT/Hashing.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/MathExtras.h>

#include <bit>

namespace vartrack {
namespace {

bool isIntegerArithmetic(SymOp op) {
  return (op >= SymOp::Add && op <= SymOp::Modulo) || op == SymOp::Min || op == SymOp::Max;
}

SymType resultType(SymOp op, llvm::ArrayRef<Sym> operands) {
  if (op >= SymOp::Equal && op <= SymOp::FitsInt64)
    return SymType::Bool;
  if (op >= SymOp::Truncate && op <= SymOp::Round)
    return SymType::Int;
  const bool isFloat = op == SymOp::TrueDivide || op >= SymOp::ToFloat ||
                       llvm::any_of(operands, [](Sym sym) { return sym.type() == SymType::Float; });
  return isFloat ? SymType::Float : SymType::Int;
}

Scalar presentValue(SymOp op, llvm::ArrayRef<Sym> operands) {
  Scalar result = valueOf(operands.front());
  for (Sym operand : operands.drop_front(isUnary(op) ? 0 : 1)) {
    const Scalar next = valueOf(operand);
    if (result.isMissing() || next.isMissing())
      return {};
    result = compute(op, result, next);
    if (result.isMissing())
      dismiss({PyExc_ArithmeticError, PyExc_TypeError, PyExc_ValueError});
  }
  return result;
}

SymNode *newNode(ShapeEnv &env, SymOp op, SymType type) {
  auto *node = env.arena().make<SymNode>();
  node->op = op;
  node->type = type;
  node->env = &env;
  node->id = env.state().nodes.size();
  env.state().nodes.push_back(node);
  return node;
}

// DenseMap reserves the greatest keys.
const SymNode *&bucketOf(ShapeEnv &env, std::size_t hash) { return env.state().buckets[hash >> 1]; }

bool fitsMachineInt(Sym sym) {
  if (sym.isStatic() || sym.type() == SymType::Bool)
    return true;
  if (sym.type() == SymType::Float)
    return false;
  if (sym.node()->isGuardable)
    return sym.node()->value.isInt();
  // See checkReadable() for a product of numbers that are no sizes.
  if (const auto isSmall =
          [](Sym operand) {
            return !isLiteral(operand) || (operand.isStatic() && llvm::isInt<33>(operand.value()));
          };
      sym.node()->isFromData && llvm::all_of(sym.node()->operands, isSmall))
    return true;
  const SymRange range = rangeOf(sym);
  return range.hasLeast() && range.hasMost();
}

} // namespace

SymType Sym::type() const { return node_ ? node_->type : SymType::Int; }

std::optional<std::int64_t> Sym::symbolicHint() const {
  if (node_->isBacked && node_->value.isInt())
    return node_->value.asInt();
  return std::nullopt;
}

ShapeEnv &envOf(Sym sym) { return *sym.node()->env; }

Scalar valueOf(Sym sym) { return sym.isStatic() ? Scalar::ofInt(sym.value()) : sym.node()->value; }

Sym internNode(ShapeEnv &env, SymOp op, llvm::ArrayRef<Sym> operands, bool isPolynomial) {
  llvm::hash_code hash = llvm::hash_value(static_cast<int>(op));
  for (Sym operand : operands)
    hash = llvm::hash_combine(hash, operand.hash());
  const SymNode *&bucket = bucketOf(env, hash);
  for (const SymNode *known = bucket; known; known = known->nextInBucket)
    if (known->op == op && known->isPolynomial == isPolynomial && known->operands == operands)
      return Sym::of(known);

  SymNode *node = newNode(env, op, resultType(op, operands));
  node->isPolynomial = isPolynomial;
  node->operands = env.arena().copy(operands);
  node->isSizeLike = isIntegerArithmetic(op);
  for (Sym operand : operands) {
    if (operand.isStatic()) {
      node->isSizeLike &= llvm::isInt<32>(operand.value());
      continue;
    }
    node->isBacked &= operand.node()->isBacked;
    node->isGuardable &= operand.node()->isGuardable;
    node->isDecidable &= operand.node()->isDecidable;
    node->isFromData |= operand.node()->isFromData;
    node->needsGraph |= operand.node()->needsGraph;
    node->isSizeLike &= operand.node()->isSizeLike;
    node->weight = llvm::SaturatingAdd(node->weight, operand.node()->weight);
  }
  node->value = presentValue(op, operands);
  // A product of many sizes, such as a hash of them, may overflow after all.
  node->isSizeLike &= node->value.isInt() && llvm::isInt<40>(node->value.asInt());
  node->nextInBucket = std::exchange(bucket, node);
  return Sym::of(node);
}

Sym literalOf(ShapeEnv &env, const Scalar &value) {
  if (value.isInt())
    return value.asInt();
  const SymNode *&bucket = bucketOf(
      env, value.isFloat() ? llvm::hash_value(std::bit_cast<std::uint64_t>(value.asFloat()))
                           : llvm::hash_value(PyObject_Hash(value.toObject().get())));
  for (const SymNode *known = bucket; known; known = known->nextInBucket)
    if (known->op == SymOp::Literal && known->value.isSame(value))
      return Sym::of(known);
  SymNode *node = newNode(env, SymOp::Literal, value.isFloat() ? SymType::Float : SymType::Int);
  node->isSizeLike = false;
  node->value = value;
  node->nextInBucket = std::exchange(bucket, node);
  return Sym::of(node);
}

Sym ShapeEnv::literal(PyObject *number) { return literalOf(*this, Scalar::from(number)); }

Sym ShapeEnv::newSymbol(Symbol symbol) {
  symbol.index = state_->symbols.size();
  symbol.hint = arena_.keep(symbol.hint);
  SymNode *node = newNode(*this, SymOp::Symbol, symbol.type);
  node->symbol = arena_.make<Symbol>(symbol);
  node->isBacked = symbol.isBacked();
  node->isGuardable = symbol.hint && (symbol.source || !symbol.origin);
  node->isDecidable = symbol.isBacked() || symbol.kind == Symbol::Kind::Marked;
  node->isFromData = symbol.kind == Symbol::Kind::Data || symbol.kind == Symbol::Kind::Ragged;
  node->needsGraph = symbol.reading != nullptr;
  node->isSizeLike = symbol.isSize;
  if (symbol.hint)
    node->value = Scalar::from(symbol.hint);
  state_->symbols.push_back(Sym::of(node));
  return Sym::of(node);
}

Sym ShapeEnv::newDataSize(SymRange range) {
  if (range.least == range.most)
    return range.least;
  return newSymbol({.range = range,
                    .isSize = true,
                    .kind = Symbol::Kind::Data,
                    .reading = arena_.make<Reading>()});
}

Sym ShapeEnv::raggedSize(std::int64_t tag) {
  const auto [entry, isNew] = state_->raggedSizes.try_emplace(tag);
  // Torch has it be more than 1.
  if (isNew)
    entry->second = newSymbol({.range = {2},
                               .isSize = true,
                               .kind = Symbol::Kind::Ragged,
                               .reading = arena_.make<Reading>()});
  return entry->second;
}

bool isFromData(Sym sym) { return !sym.isStatic() && sym.node()->isFromData; }

void forEachSymbol(Sym sym, llvm::function_ref<void(const SymNode &)> visit) {
  if (sym.isStatic())
    return;
  if (sym.node()->symbol)
    visit(*sym.node());
  for (Sym operand : sym.node()->operands)
    forEachSymbol(operand, visit);
}

Sym substituted(Sym sym, const SymNode &symbol, std::int64_t value) {
  if (sym.node() == &symbol)
    return value;
  if (sym.isStatic() || sym.node()->isBacked || !isIntegerArithmetic(sym.node()->op) ||
      sym.type() != SymType::Int)
    return sym;
  Sym result = substituted(sym.node()->operands.front(), symbol, value);
  for (Sym operand : sym.node()->operands.drop_front())
    result = Sym::apply(sym.node()->op, result, substituted(operand, symbol, value));
  return result;
}

bool isIntComparison(const SymNode &node) {
  return node.op >= SymOp::Equal && node.op <= SymOp::LessEqual &&
         llvm::all_of(node.operands, [](Sym sym) { return sym.type() == SymType::Int; });
}

bool isComputedInGraph(const SymNode &node) {
  const bool isCondition =
      node.op >= SymOp::Equal && node.op <= SymOp::Not && node.op != SymOp::Same;
  return (isCondition || isIntegerArithmetic(node.op)) &&
         llvm::all_of(node.operands, fitsMachineInt);
}

void collectLeaves(Sym sym, llvm::SmallVectorImpl<Sym> &leaves) {
  if (isLiteral(sym))
    return;
  if (isComputedInGraph(*sym.node())) {
    for (Sym operand : sym.node()->operands)
      collectLeaves(operand, leaves);
  } else if (!llvm::is_contained(leaves, sym)) {
    leaves.push_back(sym);
  }
}

} // namespace vartrack
