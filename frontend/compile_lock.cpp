#include "frontend/compile_lock.h"

#include "support/python.h"

#include <pthread.h>

namespace vartrack {
namespace {

thread_local int depth = 0;
PyThread_type_lock lock = nullptr;

// The thread that held the lock does not exist in a forked child, unless it is the one that forked.
void renewInChild() {
  if (depth == 0)
    lock = PyThread_allocate_lock();
}

} // namespace

CompileLock::CompileLock() {
  if (!lock) {
    lock = PyThread_allocate_lock();
    pthread_atfork(nullptr, nullptr, renewInChild);
  }
  if (depth++ > 0 || PyThread_acquire_lock(lock, NOWAIT_LOCK) != 0)
    return;
  PyThreadState *thread = PyEval_SaveThread();
  PyThread_acquire_lock(lock, WAIT_LOCK);
  PyEval_RestoreThread(thread);
}

CompileLock::~CompileLock() {
  if (--depth == 0)
    PyThread_release_lock(lock);
}

} // namespace vartrack
