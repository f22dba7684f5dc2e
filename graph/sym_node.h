// graph/sym_node.h: the inside of symbolic expressions, for the code that builds and exports them.
//
// Invariant: a node's operands have smaller ids than it has, and only its memo ever changes.
#pragma once

#include "graph/scalar.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/ADT/SmallVector.h>

#include <vector>

namespace vartrack {

struct SymNode {
  SymOp op;
  SymType type;
  // An Add of terms or a Multiply of factors in normal form: see graph/polynomial.h.
  bool isPolynomial = false;
  bool isBacked = true;    // Tracing may look at the value.
  bool isGuardable = true; // Every symbol has a source.
  bool isDecidable = true; // Every symbol is backed or marked.
  bool isFromData = false; // Some symbol comes from data, or is ragged.
  bool needsGraph = false; // Some symbol has a Reading.
  bool isSizeLike = true;  // An int made from sizes alone, and so far from overflowing.
  std::uint32_t id = 0;
  std::uint32_t weight = 1; // The size of the expression written out as a tree; saturates.
  ShapeEnv *env = nullptr;
  llvm::ArrayRef<Sym> operands; // Those past the second are folded in from the left.
  const Symbol *symbol = nullptr;
  Scalar value; // In this call. Missing if it is unknown, or if computing it raises.
  const SymNode *nextInBucket = nullptr;

  // Each is valid while its epoch is the ShapeEnv's.
  mutable struct {
    Sym simplified;
    SymRange range;
    std::uint32_t simplifiedEpoch = 0;
    std::uint32_t rangeEpoch = 0;
  } memo;
};

struct ShapeEnv::State {
  Locator *locator = nullptr;
  std::vector<const SymNode *> nodes; // By id.
  llvm::DenseMap<std::size_t, const SymNode *> buckets;
  std::vector<Sym> symbols;
  std::vector<Assumption> assumptions;

  std::vector<Sym> required, checked; // Conditions on data: waiting for a check, and with one.
  llvm::DenseMap<std::int64_t, Sym> raggedSizes; // By tag.
  llvm::DenseMap<std::int64_t, Sym> freshSizes;  // By the number that FakeBridge has for each.

  // What follows from the assumptions. A change starts a new epoch.
  llvm::DenseMap<const SymNode *, Sym> replacements; // For conditions too, by 0 or 1.
  llvm::DenseMap<const SymNode *, SymRange> bounds;
  std::uint32_t epoch = 1;

  PyRef torchSizes; // The mirror that FakeBridge keeps in one of torch's ShapeEnvs.
};

// The one node with this op and these operands, taken as they are.
Sym internNode(ShapeEnv &env, SymOp op, llvm::ArrayRef<Sym> operands, bool isPolynomial = false);
Sym literalOf(ShapeEnv &env, const Scalar &value);
// The value in this call, of an unbacked expression too.
Scalar valueOf(Sym sym);
inline bool isLiteral(Sym sym) { return sym.isStatic() || sym.node()->op == SymOp::Literal; }
inline SymRange rangeOf(Sym sym) {
  return sym.isStatic() ? SymRange{sym.value(), sym.value()} : envOf(sym).rangeOf(sym);
}

// Whether the node compares two ints with ==, !=, < or <=.
bool isIntComparison(const SymNode &node);

// Whether a graph computes the expression from its operands. If not, it is a leaf: replay computes
// it, exactly, and the graph gets it as an input. Backends only have 64-bit integer arithmetic.
bool isComputedInGraph(const SymNode &node);
// Calls `visit` for each symbol in the expression, perhaps more than once.
void forEachSymbol(Sym sym, llvm::function_ref<void(const SymNode &)> visit);
// The int expression with a value in the place of a symbol that is not backed.
Sym substituted(Sym sym, const SymNode &symbol, std::int64_t value);
// Appends the leaves of an expression that are not yet in the list.
void collectLeaves(Sym sym, llvm::SmallVectorImpl<Sym> &leaves);

} // namespace vartrack
