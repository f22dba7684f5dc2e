// frontend/compile_lock.h: one thread captures at a time, because FakeTensor and backends need
// that.
#pragma once

namespace vartrack {

// Waits without the GIL. The thread that holds it may take it again.
class CompileLock {
public:
  CompileLock();
  CompileLock(const CompileLock &) = delete;
  CompileLock &operator=(const CompileLock &) = delete;
  ~CompileLock();
};

} // namespace vartrack
