// graph/sym_program.h: a symbolic expression in a form that outlives its trace.
//
// Invariant: a step only uses earlier steps, and the last one gives the result.
#pragma once

#include "graph/scalar.h"

#include <llvm/ADT/SmallVector.h>

#include <vector>

namespace vartrack {

class SymProgram {
public:
  // Appends to `symbols` those that the program takes, in order.
  SymProgram(Sym expression, llvm::SmallVectorImpl<const Symbol *> &symbols);

  // Missing, with an error pending, if an argument has the wrong type or the arithmetic raises.
  Scalar run(llvm::ArrayRef<PyObject *> args) const;
  // As Python, given the names of the arguments.
  std::string describe(llvm::ArrayRef<std::string> names) const;
  SymType type() const { return type_; }

private:
  struct Step {
    SymOp op;
    // Earlier steps. A symbol has its argument's position, and whether that is a float.
    std::uint32_t left = 0, right = 0;
    Scalar literal;
  };
  struct Builder;

  std::string describe(const Step &step, llvm::ArrayRef<std::string> names, int context) const;

  std::vector<Step> steps_;
  SymType type_;
};

} // namespace vartrack
