// graph/polynomial.h: the normal form of sums and products of ints.
//
// Invariant: terms have distinct factors and non-zero coefficients, and stand in descending graded
// order, so the constant comes last and equal polynomials become the same node.
#pragma once

#include "graph/sym_node.h"

namespace vartrack {

class Polynomial {
public:
  using Factors = llvm::SmallVector<const SymNode *, 3>; // By id, repeated for a power.
  struct Term {
    std::int64_t coefficient;
    Factors factors;
  };

  Polynomial() = default;
  explicit Polynomial(Sym sym);

  // False once a coefficient has overflowed or a product has grown too long; the value is lost.
  bool isValid() const { return valid_; }
  llvm::ArrayRef<Term> terms() const { return terms_; }
  Sym toSym(ShapeEnv &env) const;

  void add(const Polynomial &other, std::int64_t scale = 1);
  Polynomial times(const Polynomial &other) const;
  // Takes a multiple of the divisor out of this, and gives the multiplier.
  Polynomial takeQuotient(const Polynomial &divisor);
  std::int64_t takeConstant();
  // Divides by the coefficients' common divisor, signed so as to leave the first one positive.
  std::int64_t takeContent();
  // Divides by the factors that all terms share and that are known to be positive.
  void dropPositiveFactors();

private:
  void addTerm(Term term);

  llvm::SmallVector<Term, 3> terms_;
  bool valid_ = true;
};

// An int written as scale * core + offset. What is learnt about its bounds is kept on the core.
struct AffineForm {
  std::int64_t scale;
  Sym core;
  std::int64_t offset;
};
AffineForm affineForm(ShapeEnv &env, Polynomial polynomial);

} // namespace vartrack
