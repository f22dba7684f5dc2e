// frontend/blame.h: which frame is to be given up at a limit, so that the others stay compiled.
//
// Invariant: any choice gives eager's results. A poor one costs speed, or compilations.
#pragma once

#include "frontend/cached_region.h"
#include "interpreter/interpreter.h"

#include <unordered_set>

namespace vartrack {

// Whether so many frames stand at one instruction that each level would make regions of its own.
bool recursesDeeply(llvm::ArrayRef<Activation> stack);

// The frame that has taken a trace past a limit, after so many instructions; null if none is left.
const Activation *frameAtFault(llvm::ArrayRef<Activation> stack, std::uint64_t instructions);

// What the limits that one cache has met say about the frames below.
class Blame {
public:
  // For a call that none of the point's regions has fitted just now.
  Retreat atRecompileLimit(const ResumePoint &point, const RegionInputs &inputs);
  // Whether a region with these guards would reach its limit over the same fact as an earlier one.
  bool foreseesLimit(const GuardSet &guards) const;

  // No capture is to start at a call of this code, below a frame that CPython runs.
  void giveUp(PyCodeObject *code);
  bool isGivenUp(std::uint64_t place) const { return givenUp_.contains(place); }

private:
  struct Unsteady {
    PyRef file;
    int line;
    std::size_t kindOfFact;
  };
  bool isUnsteady(const Guard &guard) const;

  std::vector<Unsteady> unsteady_;
  std::unordered_set<std::uint64_t> givenUp_;
};

} // namespace vartrack
