#include "support/cpython_collector.h"

#include "support/python.h"

#if PY_VERSION_HEX < 0x030C0000
#define Py_BUILD_CORE
#undef HAVE_STD_ATOMIC // Not C++. The header's own atomics have the same layout.
#undef _PyGC_FINALIZED
#include <internal/pycore_interp.h>
#undef Py_BUILD_CORE
#endif

namespace vartrack::cpython {
namespace {

// The count of new objects is moved, because switching the collector off would show to other
// threads, and would last forever in a child that one of them forks.
void delay([[maybe_unused]] bool begins) {
#if PY_VERSION_HEX < 0x030C0000
  constexpr int kAllocations = 1 << 23; // More than a trace makes.
  int &count = PyInterpreterState_Get()->gc.generations[0].count;
  // An explicit collection sets it to 0, which ends the delay early.
  if (begins || count < 0)
    count += begins ? -kAllocations : kAllocations;
#endif
}

} // namespace

CollectionDelay::CollectionDelay() { delay(true); }
CollectionDelay::~CollectionDelay() { delay(false); }

} // namespace vartrack::cpython
