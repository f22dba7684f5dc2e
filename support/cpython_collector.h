// support/cpython_collector.h: keeps automatic garbage collection out of C++ code.
#pragma once

namespace vartrack::cpython {

// Python 3.11 collects inside any allocation, where a finalizer could free an object that the
// tracer has borrowed. While this lives, it waits. Later versions only collect between bytecodes.
class CollectionDelay {
public:
  CollectionDelay();
  CollectionDelay(const CollectionDelay &) = delete;
  CollectionDelay &operator=(const CollectionDelay &) = delete;
  ~CollectionDelay();
};

} // namespace vartrack::cpython
