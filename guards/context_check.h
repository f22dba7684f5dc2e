// guards/context_check.h: guards all of a value that a graph has built in, such as the context of a
// tensor subclass.
#pragma once

#include "guards/guard.h"

#include <vector>

namespace vartrack {

struct ContextCheck {
  std::shared_ptr<const Predicate> predicate; // Null if the value holds a tensor, or is too large.
  std::vector<PyObject *> mutableParts;
};

// The first source is a value like `example`: containers and dataclasses by their parts, other
// objects by their hashable value or else by identity and attributes. There is one more source for
// each of the tuples `followed`. A part that equals one of those must equal what its source gives.
ContextCheck contextMatches(PyObject *example, llvm::ArrayRef<PyObject *> followed = {});

} // namespace vartrack
