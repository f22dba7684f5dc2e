// support/arena.h: memory and Python references that live as long as one trace.
#pragma once

#include "support/python.h"

#include <llvm/Support/Allocator.h>

#include <memory>
#include <type_traits>
#include <vector>

namespace vartrack {

class Arena {
public:
  Arena() = default;
  Arena(const Arena &) = delete;
  Arena &operator=(const Arena &) = delete;
  ~Arena();

  template <class T, class... Args> T *make(Args &&...args) {
    T *object = new (allocate(sizeof(T), alignof(T))) T(std::forward<Args>(args)...);
    if constexpr (!std::is_trivially_destructible_v<T>)
      cleanups_.push_back({object, [](void *dead) { static_cast<T *>(dead)->T::~T(); }});
    return object;
  }

  // Value-initialised items.
  template <class T> llvm::MutableArrayRef<T> array(std::size_t size) {
    static_assert(std::is_trivially_destructible_v<T>);
    T *items = static_cast<T *>(allocate(sizeof(T[1]) * size, alignof(T)));
    std::uninitialized_value_construct_n(items, size);
    return {items, size};
  }

  template <class T> llvm::MutableArrayRef<T> copy(llvm::ArrayRef<T> original) {
    static_assert(std::is_trivially_destructible_v<T>);
    T *items = static_cast<T *>(allocate(sizeof(T[1]) * original.size(), alignof(T)));
    std::uninitialized_copy(original.begin(), original.end(), items);
    return {items, original.size()};
  }

  // The object stays alive, and so may be borrowed, until the arena dies. Null passes through.
  PyObject *keep(PyRef object);
  PyObject *keep(PyObject *object) { return keep(PyRef::borrow(object)); }

private:
  struct Cleanup {
    void *object;
    void (*destroy)(void *);
  };

  void *allocate(std::size_t size, std::size_t alignment);

  // Slabs double every fourth one, so a small region stays small and a large one seldom mallocs.
  static constexpr std::size_t kFirstSlab = 4096;
  llvm::BumpPtrAllocatorImpl<llvm::MallocAllocator, kFirstSlab, kFirstSlab, 4> allocator_;
  std::vector<Cleanup> cleanups_;
  std::vector<PyObject *> kept_;
};

} // namespace vartrack
