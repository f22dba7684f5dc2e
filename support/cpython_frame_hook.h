// support/cpython_frame_hook.h: being asked before CPython runs a frame (PEP 523).
//
// The hook is one for all threads. While it is set, each call of a Python function uses the C
// stack.
#pragma once

#include "support/python.h"

#include <llvm/ADT/SmallVector.h>

namespace vartrack::cpython {

// A frame that CPython is about to start or resume. It must be run or discarded, once.
class PendingFrame {
public:
  PendingFrame(PyThreadState *thread, _PyInterpreterFrame *frame, int throws)
      : thread_(thread), frame_(frame), throws_(throws) {}

  PyCodeObject *code() const;
  // Whether a trace function will see it, or it is called by a trace or profile function.
  bool isObserved() const { return thread_->c_tracefunc || thread_->tracing; }
  // Whether it is that of a call of a plain function: no generator's, and no body of a module.
  bool startsCall() const;
  // For such a one: the function and arguments, borrowed, of a call that would bind the same
  // values. `keywordNames` stays empty if there are none. False leaves an error pending.
  bool readCall(llvm::SmallVectorImpl<PyObject *> &slots, PyRef &keywordNames) const;

  PyObject *run() const { return _PyEval_EvalFrameDefault(thread_, frame_, throws_); }
  // For a call whose work has been done in another way.
  void discard() const;

private:
  PyThreadState *thread_;
  _PyInterpreterFrame *frame_;
  int throws_;
};

// Sets or removes the hook, unless another tool's is in its place. That one is never called from
// ours, since it may take ours for the one to call in its turn.
void setFrameHook(_PyFrameEvalFunction hook, bool isWanted);

} // namespace vartrack::cpython
