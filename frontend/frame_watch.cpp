#include "frontend/frame_watch.h"

#include "frontend/code_roles.h"
#include "support/headroom.h"

#include <llvm/ADT/DenseSet.h>
#include <llvm/Support/SaveAndRestore.h>

#include <pthread.h>

namespace vartrack {
namespace {

// Under the hook each frame takes C stack, of which Python 3.12 allows a few hundred levels.
constexpr int kMostNestedFrames = 100;
constexpr std::size_t kLeastStack = std::size_t{96} * 1024;

struct Thread {
  FrameWatch::State state;
  int depth = 0; // Of frames that came through the hook.
  int suspensions = 0;
};
thread_local Thread thread;
int suspensions = 0; // Of all threads.

// Greenlets end their watches out of order, which can bring back the state of one that has ended.
llvm::DenseSet<FrameTaker *> &livingTakers() {
  static auto *const takers = new llvm::DenseSet<FrameTaker *>;
  return *takers;
}

PyObject *onFrame(PyThreadState *, _PyInterpreterFrame *, int);

void updateHook() {
  cpython::setFrameHook(onFrame, FrameWatch::watchingThreads > 0 && suspensions == 0);
}

void forgetOtherThreads() {
  FrameWatch::watchingThreads = thread.state.taker ? 1 : 0;
  suspensions = thread.suspensions;
}

// With no hook, CPython nests calls without the C stack. Meanwhile no thread captures new frames.
PyObject *runUnhooked(const cpython::PendingFrame &frame, Thread &own) {
  const auto suspend = [&](int change) {
    own.suspensions += change;
    suspensions += change;
    updateHook();
  };
  suspend(1);
  PyObject *result = frame.run();
  suspend(-1);
  return result;
}

PyObject *runWatched(const cpython::PendingFrame &frame, FrameTaker *taker, bool passesNext) {
  const FrameWatch watch(taker, passesNext);
  return frame.run();
}

PyObject *offer(const cpython::PendingFrame &frame, FrameTaker *taker, std::uint64_t place) {
  using enum FrameTaker::Answer::Kind;
  FrameTaker::Answer answer = {LeftWithAllBelow};
  if (livingTakers().contains(taker)) {
    const FrameWatch none(nullptr);
    answer = taker->offer(frame, place);
    if (answer.kind == Taken) {
      frame.discard();
      return answer.result;
    }
  }
  return runWatched(frame, answer.kind == Left ? taker : nullptr, false);
}

PyObject *onFrame(PyThreadState *state, _PyInterpreterFrame *raw, int throws) {
  using enum CodeRole::Kind;
  const cpython::PendingFrame frame(state, raw, throws);
  Thread &own = thread;
  if (own.depth >= kMostNestedFrames || stackRoom() < kLeastStack)
    return runUnhooked(frame, own);
  // Another tool may have put back the hook that it found.
  if (FrameWatch::watchingThreads == 0)
    updateHook();
  const llvm::SaveAndRestore<int> deeper(own.depth, own.depth + 1);
  const auto [taker, passes] = own.state;
  // What is thrown into a generator is pending, so nothing can be looked up.
  if (!taker || throws != 0)
    return frame.run();
  const CodeRole role = CodeRole::of(frame.code());
  if (role.kind == Shield || frame.isObserved())
    return runWatched(frame, nullptr, false);
  if (role.kind == Capture && !passes && frame.startsCall())
    return offer(frame, taker, role.place);
  return runWatched(frame, taker, role.kind == PassWithCallees);
}

} // namespace

FrameTaker::FrameTaker() {
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, forgetOtherThreads);
  livingTakers().insert(this);
}

FrameTaker::~FrameTaker() { livingTakers().erase(this); }

FrameWatch::State FrameWatch::exchange(State state) {
  const State outer = std::exchange(thread.state, state);
  if (const int change = (state.taker ? 1 : 0) - (outer.taker ? 1 : 0); change != 0) {
    watchingThreads += change;
    updateHook();
  }
  return outer;
}

} // namespace vartrack
