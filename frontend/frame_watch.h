// frontend/frame_watch.h: offers a cache the frames that start while CPython runs a part of its
// call.
//
// Invariant: the frame hook is set only while some thread watches, and only that thread's frames
// are offered.
#pragma once

#include "support/cpython_frame_hook.h"

#include <cstdint>

namespace vartrack {

class FrameTaker {
public:
  struct Answer {
    enum class Kind : std::uint8_t {
      Taken, // The call has been made.
      Left,
      LeftWithAllBelow,
    };
    Kind kind;
    PyObject *result = nullptr; // Of a call that was made; null with its error pending.
  };

  // `place` is that of its code: see code_roles.h.
  virtual Answer offer(const cpython::PendingFrame &frame, std::uint64_t place) = 0;

protected:
  FrameTaker();
  ~FrameTaker();
};

// While it lives, this thread's new frames are offered to `taker`; or to none, if that is null.
class FrameWatch {
public:
  struct State {
    FrameTaker *taker = nullptr;
    bool passesNext = false; // Frames are left alone, but not what they call.
  };

  explicit FrameWatch(FrameTaker *taker, bool passesNext = false)
      : isNeeded_(taker || watchingThreads > 0) {
    if (isNeeded_)
      outer_ = exchange({taker, passesNext});
  }
  FrameWatch(const FrameWatch &) = delete;
  FrameWatch &operator=(const FrameWatch &) = delete;
  ~FrameWatch() {
    if (isNeeded_)
      exchange(outer_);
  }

  // So that a cache hit need not even look at the thread's state.
  static inline int watchingThreads = 0;

private:
  static State exchange(State state);

  bool isNeeded_;
  State outer_;
};

} // namespace vartrack
