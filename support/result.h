// support/result.h: a value, or the reason why tracing did not get one.
//
// Invariant: no Python error is pending while a Failure travels; a real one is inside it.
#pragma once

#include "support/break_reasons.h"
#include "support/python.h"

#include <cassert>
#include <string>

namespace vartrack {

class Arena;
class VariableTracker;

// A handle on a cause that lives in the trace's arena.
class Failure {
public:
  Failure() = default;

  // The traced program raised this exception.
  static Failure raised(Arena &arena, VariableTracker *exception);
  // The operation cannot be modelled, so CPython must run it.
  static Failure graphBreak(Arena &arena, BreakReason reason, std::string detail);
  // Takes the pending Python error, such as KeyboardInterrupt, which ends the trace.
  static Failure fatal(Arena &arena);

  explicit operator bool() const { return cause_ != nullptr; }
  bool isRaised() const { return cause_->exception != nullptr; }
  bool isFatal() const { return cause_->error != nullptr; }
  bool isBreak() const { return !isRaised() && !isFatal(); }

  VariableTracker *exception() const { return cause_->exception; }
  PyObject *error() const { return cause_->error; }
  BreakReason reason() const { return cause_->reason; }
  std::string_view detail() const { return cause_->detail; }

private:
  struct Cause {
    VariableTracker *exception = nullptr;
    PyObject *error = nullptr;
    BreakReason reason = BreakReason::Instruction;
    std::string_view detail;
  };
  explicit Failure(const Cause *cause) : cause_(cause) {}
  const Cause *cause_ = nullptr;
};

template <class T> class [[nodiscard]] Result {
public:
  Result(T value) : value_(std::move(value)) {}
  Result(Failure failure) : failure_(failure) { assert(failure); }
  template <class U>
  requires(std::is_pointer_v<U> &&std::is_pointer_v<T> &&std::is_convertible_v<U, T>)
      Result(Result<U> other)
      : failure_(other.failure()), value_(other.failed() ? nullptr : *other) {}

  bool failed() const { return static_cast<bool>(failure_); }
  Failure failure() const { return failure_; }
  T &operator*() {
    assert(!failed());
    return value_;
  }
  T take() { return std::move(**this); }

private:
  Failure failure_;
  T value_{};
};

struct Done {};
using Status = Result<Done>;
inline constexpr Done done;

// The value of a Result; on failure, returns that from the enclosing function.
#define VT_TRY(...)                                                                                \
  __extension__({                                                                                  \
    auto vtAttempt = (__VA_ARGS__);                                                                \
    if (vtAttempt.failed())                                                                        \
      return vtAttempt.failure();                                                                  \
    vtAttempt.take();                                                                              \
  })

} // namespace vartrack
