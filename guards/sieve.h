// guards/sieve.h: rules out many regions that differ in one value, with one look at that value.
//
// Invariant: it only spares checks. A region that it lets through is checked like any other.
#pragma once

#include "guards/guard.h"

namespace vartrack {

// A guard that has told a region from others, as two hashes.
struct Telltale {
  // It has no source unless the guard is on a str, a number or a tensor's fixed form.
  static Telltale of(const Guard *guard);

  const Source *source = nullptr;
  std::uint64_t path = 0, expected = 0;
};

// For one search among the regions of a resume point.
class Sieve {
public:
  explicit Sieve(llvm::ArrayRef<PyObject *> slots) : slots_(slots) {}
  bool rulesOut(const Telltale &telltale);

private:
  llvm::ArrayRef<PyObject *> slots_;
  llvm::SmallVector<std::pair<std::uint64_t, std::uint64_t>, 2> found_; // By path.
};

// Whether a guard on it can be checked alone. A reader may count on the checks before it.
bool isPlainPath(const Source *source);

} // namespace vartrack
