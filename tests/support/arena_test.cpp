#include "support/arena.h"

#include <doctest/doctest.h>

namespace vartrack {

TEST_CASE("an arena runs destructors and drops its references when it dies") {
  const PyRef object = PyRef::steal(PyList_New(0));
  {
    Arena arena;
    arena.make<PyRef>(object);
    arena.keep(object.get());
    CHECK(Py_REFCNT(object.get()) == 3);
  }
  CHECK(Py_REFCNT(object.get()) == 1);
}

#if LLVM_ADDRESS_SANITIZER_BUILD
TEST_CASE("ASan sees where an object in an arena ends") {
  Arena arena;
  const llvm::MutableArrayRef<void *> first = arena.array<void *>(2);
  const llvm::MutableArrayRef<void *> second = arena.array<void *>(2);
  CHECK_FALSE(__asan_address_is_poisoned(&first.back()));
  CHECK_FALSE(__asan_address_is_poisoned(&second.front()));
  CHECK(__asan_address_is_poisoned(first.end()));
}
#endif

} // namespace vartrack
