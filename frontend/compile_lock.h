// frontend/compile_lock.h: one thread captures at a time, as FakeTensor and backends require.
#pragma once

namespace vartrack {

// Waits without the GIL. The thread that holds it may take it again.
//
// The holder may itself be waiting for something that this thread holds, such as the lock of a
// module that is being imported, so the wait has an end.
class CompileLock {
public:
  CompileLock();
  CompileLock(const CompileLock &) = delete;
  CompileLock &operator=(const CompileLock &) = delete;
  ~CompileLock();

  // False if patience ran out, or if a signal's handler raised; its error is then pending.
  explicit operator bool() const { return held_; }

  // Gives the old value.
  static double setPatience(double seconds);

private:
  bool held_;
};

} // namespace vartrack
