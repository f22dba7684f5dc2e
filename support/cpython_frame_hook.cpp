#include "support/cpython_frame_hook.h"

#include "support/cpython_frame_layout.h"

#if PY_MINOR_VERSION >= 13
// Its header is not C++.
extern "C" PyAPI_FUNC(void) _PyEval_FrameClearAndPop(PyThreadState *, _PyInterpreterFrame *);
#endif

namespace vartrack::cpython {
namespace {

using namespace layout;

#if PY_MINOR_VERSION == 12
// A thread's frames lie in a chain of chunks, and a chunk goes with the frame that opened it.
void freeStackFrom(PyThreadState *thread, Frame *frame) {
  _PyStackChunk *const chunk = thread->datastack_chunk;
  thread->datastack_top = reinterpret_cast<PyObject **>(frame);
  if (thread->datastack_top != chunk->data)
    return;
  _PyStackChunk *const older = thread->datastack_chunk = chunk->previous;
  thread->datastack_top = older->data + older->top;
  thread->datastack_limit = reinterpret_cast<PyObject **>(older) + older->size / sizeof(PyObject *);
  PyObjectArenaAllocator allocator;
  PyObject_GetArenaAllocator(&allocator);
  allocator.free(allocator.ctx, chunk, chunk->size);
}
#endif

} // namespace

PyCodeObject *PendingFrame::code() const { return codeIn(frame_); }

bool PendingFrame::startsCall() const {
  constexpr int kResumable = CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR;
  PyObject *function = valueIn(functionOf(frame_));
  return (code()->co_flags & (kResumable | CO_OPTIMIZED)) == CO_OPTIMIZED && throws_ == 0 &&
         frame_->owner == FRAME_OWNED_BY_THREAD && !frame_->f_locals && function &&
         PyFunction_Check(function) && PyFunction_GET_CODE(function) == asObject(code());
}

bool PendingFrame::readCall(llvm::SmallVectorImpl<PyObject *> &slots, PyRef &keywordNames) const {
  PyCodeObject *const own = code();
  const auto local = [&](int index) { return valueIn(frame_->localsplus[index]); };
  const int named = own->co_argcount + own->co_kwonlyargcount;
  int next = named;
  slots.push_back(valueIn(functionOf(frame_)));
  for (int i = 0; i < own->co_argcount; ++i)
    slots.push_back(local(i));
  if ((own->co_flags & CO_VARARGS) != 0) {
    const llvm::ArrayRef<PyObject *> rest = itemsOf(local(next++));
    slots.append(rest.begin(), rest.end());
  }

  llvm::SmallVector<PyObject *, 8> names;
  for (int i = own->co_argcount; i < named; ++i) {
    names.push_back(localName(own, i));
    slots.push_back(local(i));
  }
  PyObject *name = nullptr, *value = nullptr;
  for (Py_ssize_t position = 0; (own->co_flags & CO_VARKEYWORDS) != 0 &&
                                PyDict_Next(local(next), &position, &name, &value);) {
    names.push_back(name);
    slots.push_back(value);
  }
  return names.empty() || (keywordNames = tupleOf(names));
}

// Python 3.11 does this itself, once the hook has returned.
void PendingFrame::discard() const {
#if PY_MINOR_VERSION >= 13
  _PyEval_FrameClearAndPop(thread_, frame_);
#elif PY_MINOR_VERSION == 12
  for (int i = 0; i < slotCount(frame_); ++i)
    take(frame_->localsplus[i]);
  take(functionOf(frame_));
  take(codeOf(frame_));
  freeStackFrom(thread_, frame_);
#endif
}

void setFrameHook(_PyFrameEvalFunction hook, bool isWanted) {
  PyInterpreterState *interpreter = PyInterpreterState_Get();
  const _PyFrameEvalFunction none = _PyEval_EvalFrameDefault;
  if (_PyInterpreterState_GetEvalFrameFunc(interpreter) == (isWanted ? none : hook))
    _PyInterpreterState_SetEvalFrameFunc(interpreter, isWanted ? hook : none);
}

} // namespace vartrack::cpython
