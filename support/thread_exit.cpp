#include "support/thread_exit.h"

#include <pthread.h>
#include <unistd.h>

namespace vartrack {
namespace {

void sleepForever(void *) {
  for (;;)
    pause();
}

} // namespace

void withoutUnwinding(llvm::function_ref<void()> work) {
  pthread_cleanup_push(sleepForever, nullptr);
  work();
  pthread_cleanup_pop(0);
}

} // namespace vartrack
