#include "support/stack_limit.h"

#include <pthread.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace vartrack {
namespace {

// Room for one more level of the tracer, and for the Python code that it may call.
constexpr std::size_t kReserve = std::size_t{256} * 1024;

std::uintptr_t findLimit() {
  void *lowest = nullptr;
  std::size_t size = 0;
#ifdef __APPLE__
  size = pthread_get_stacksize_np(pthread_self());
  lowest = static_cast<char *>(pthread_get_stackaddr_np(pthread_self())) - size;
#else
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0)
    return 0;
  pthread_attr_getstack(&attributes, &lowest, &size);
  pthread_attr_destroy(&attributes);
#endif
  return reinterpret_cast<std::uintptr_t>(lowest) + std::min(kReserve, size / 2);
}

} // namespace

bool stackIsLow() {
  thread_local const std::uintptr_t limit = findLimit();
  return reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) < limit;
}

} // namespace vartrack
