#include "support/cpython_frames.h"

#include "support/cpython.h"

#define Py_BUILD_CORE
#include <internal/pycore_frame.h>
#undef Py_BUILD_CORE

#include <llvm/ADT/SmallVector.h>

#include <algorithm>

namespace vartrack::cpython {
namespace {

PyGenObject *asGenerator(PyObject *object) { return reinterpret_cast<PyGenObject *>(object); }

_PyInterpreterFrame *frameOf(PyObject *generator) {
  return reinterpret_cast<_PyInterpreterFrame *>(asGenerator(generator)->gi_iframe);
}

// Untracked by the collector, with empty slots, and marked as running.
PyRef allocateGenerator(PyObject *function, PyObject *codeObject) {
  auto *code = reinterpret_cast<PyCodeObject *>(codeObject);
  auto *owner = reinterpret_cast<PyFunctionObject *>(function);
  // One spare slot: a frame of step code may later pass for the original, and the reverse.
  const int capacity = code->co_nlocalsplus + code->co_stacksize + 1;
  PyGenObject *generator = PyObject_GC_NewVar(PyGenObject, &PyGen_Type, capacity);
  if (!generator)
    return {};
  generator->gi_code = reinterpret_cast<PyCodeObject *>(Py_NewRef(codeObject));
  generator->gi_weakreflist = nullptr;
  generator->gi_name = Py_NewRef(owner->func_name);
  generator->gi_qualname = Py_NewRef(owner->func_qualname);
  generator->gi_exc_state = {};
  generator->gi_origin_or_finalizer = nullptr;
  generator->gi_hooks_inited = generator->gi_closed = generator->gi_running_async = 0;
  generator->gi_frame_state = FRAME_EXECUTING;

  _PyInterpreterFrame *frame = frameOf(asObject(generator));
  _PyFrame_InitializeSpecials(frame, reinterpret_cast<PyFunctionObject *>(Py_NewRef(function)),
                              nullptr, code->co_nlocalsplus);
  Py_SETREF(frame->f_code, reinterpret_cast<PyCodeObject *>(Py_NewRef(codeObject)));
  frame->prev_instr = _PyCode_CODE(code) + code->_co_firsttraceable;
  frame->previous = nullptr;
  frame->owner = FRAME_OWNED_BY_GENERATOR;
  std::fill_n(frame->localsplus, code->co_nlocalsplus, nullptr);
  return PyRef::steal(asObject(generator));
}

// The frame's slots must hold nothing.
void load(PyObject *generator, const FrameImage &image) {
  _PyInterpreterFrame *frame = frameOf(generator);
  std::transform(image.slots.begin(), image.slots.end(), frame->localsplus,
                 [](PyObject *value) { return Py_XNewRef(value); });
  frame->stacktop = static_cast<int>(image.slots.size());
  frame->prev_instr = _PyCode_CODE(frame->f_code) + image.nextUnit - 1;
  asGenerator(generator)->gi_exc_state.exc_value = Py_XNewRef(image.handled);
}

} // namespace

RealFrame::RealFrame(const FrameImage &image)
    : holder_(allocateGenerator(image.function, image.code)) {
  if (!holder_)
    return;
  load(holder_.get(), image);
  frameOf(holder_.get())->f_locals = Py_XNewRef(image.names);
}

RealFrame::~RealFrame() {
  if (!holder_)
    return;
  asGenerator(holder_.get())->gi_frame_state = FRAME_COMPLETED;
  PyObject_GC_Track(holder_.get());
}

void RealFrame::enter() {
  PyThreadState *thread = PyThreadState_Get();
  _PyErr_StackItem &handled = asGenerator(holder_.get())->gi_exc_state;
  handled.previous_item = std::exchange(thread->exc_info, &handled);
  _PyInterpreterFrame *frame = frameOf(holder_.get());
  frame->previous = std::exchange(thread->cframe->current_frame, frame);
  --thread->recursion_remaining;
}

void RealFrame::leave() {
  PyThreadState *thread = PyThreadState_Get();
  _PyInterpreterFrame *frame = frameOf(holder_.get());
  ++thread->recursion_remaining;
  thread->cframe->current_frame = frame->previous;
  thread->exc_info = std::exchange(asGenerator(holder_.get())->gi_exc_state.previous_item, nullptr);
  keepCaller();
}

// A frame object that outlives the frame must still know its caller.
void RealFrame::keepCaller() {
  _PyInterpreterFrame *frame = frameOf(holder_.get());
  PyFrameObject *object = frame->frame_obj;
  if (object && Py_REFCNT(object) > 1 && !object->f_back)
    object->f_back = PyFrame_GetBack(object);
  frame->previous = nullptr;
}

RealFrame::Ending RealFrame::run(PyRef &result) {
  PyThreadState *thread = PyThreadState_Get();
  PyGenObject *generator = asGenerator(holder_.get());
  generator->gi_exc_state.previous_item = std::exchange(thread->exc_info, &generator->gi_exc_state);
  result = PyRef::steal(_PyEval_EvalFrameDefault(thread, frameOf(holder_.get()), 0));
  thread->exc_info = std::exchange(generator->gi_exc_state.previous_item, nullptr);

  const bool yielded = generator->gi_frame_state == FRAME_SUSPENDED;
  generator->gi_frame_state = FRAME_EXECUTING;
  const Ending ending = !result ? Ending::Raised : yielded ? Ending::Yielded : Ending::Returned;
  keepCaller();
  if (!result) {
    // Making the exception's instance may run code, which should see this frame as its caller.
    enter();
    result = fetchError();
    leave();
  }
  return ending;
}

FrameImage RealFrame::image() const { return generatorImage(holder_.get()); }

void RealFrame::showAs(PyObject *code, int nextUnit) {
  _PyInterpreterFrame *frame = frameOf(holder_.get());
  Py_SETREF(frame->f_code, reinterpret_cast<PyCodeObject *>(Py_NewRef(code)));
  frame->prev_instr = _PyCode_CODE(frame->f_code) + nextUnit - 1;
}

PyRef RealFrame::frameObject() const {
  return PyRef::steal(PyObject_GetAttr(holder_.get(), "gi_frame"_py));
}

void RealFrame::takeOver(PyRef held) {
  auto *object = reinterpret_cast<PyFrameObject *>(held.get());
  if (!object || Py_REFCNT(object) == 1 || object->f_frame->owner != FRAME_OWNED_BY_FRAME_OBJECT)
    return;
  _PyInterpreterFrame *copy = std::exchange(object->f_frame, frameOf(holder_.get()));
  object->f_frame->frame_obj = reinterpret_cast<PyFrameObject *>(held.release());
  Py_CLEAR(object->f_back);
  for (PyObject *value : llvm::ArrayRef<PyObject *>(copy->localsplus, copy->stacktop))
    Py_XDECREF(value);
  for (PyObject *part : {copy->f_locals, asObject(copy->f_func), asObject(copy->f_code)})
    Py_XDECREF(part);
}

PyRef RealFrame::sharedObject() const {
  PyFrameObject *object = frameOf(holder_.get())->frame_obj;
  return PyRef::borrow(object && Py_REFCNT(object) > 1 ? asObject(object) : nullptr);
}

PyRef makeGenerator(PyObject *function, PyObject *code) {
  PyRef generator = allocateGenerator(function, code);
  if (generator)
    PyObject_GC_Track(generator.get());
  return generator;
}

GeneratorState generatorState(PyObject *generator) {
  switch (asGenerator(generator)->gi_frame_state) {
  case FRAME_CREATED: return GeneratorState::Created;
  case FRAME_SUSPENDED: return GeneratorState::Suspended;
  case FRAME_EXECUTING: return GeneratorState::Running;
  default: return GeneratorState::Finished;
  }
}

FrameImage generatorImage(PyObject *generator) {
  _PyInterpreterFrame *frame = frameOf(generator);
  return {asObject(frame->f_func),
          asObject(frame->f_code),
          frame->f_locals,
          asGenerator(generator)->gi_exc_state.exc_value,
          {frame->localsplus, static_cast<std::size_t>(std::max(frame->stacktop, 0))},
          _PyInterpreterFrame_LASTI(frame) + 1};
}

void writeGenerator(PyObject *object, GeneratorState state, const FrameImage &image) {
  PyGenObject *generator = asGenerator(object);
  if (generator->gi_frame_state >= FRAME_COMPLETED)
    return;
  _PyInterpreterFrame *frame = frameOf(object);
  // Released last: a finalizer may look at the generator.
  llvm::SmallVector<PyRef, 16> old;
  for (int i = 0; i < frame->stacktop; ++i)
    old.push_back(PyRef::steal(std::exchange(frame->localsplus[i], nullptr)));
  old.push_back(PyRef::steal(std::exchange(generator->gi_exc_state.exc_value, nullptr)));
  frame->stacktop = frame->f_code->co_nlocalsplus;

  if (state == GeneratorState::Running) {
    // Away from any `yield from`, whose delegate CPython would look for on the empty stack.
    frame->prev_instr = _PyCode_CODE(frame->f_code) + frame->f_code->_co_firsttraceable;
    generator->gi_frame_state = FRAME_EXECUTING;
  } else if (state == GeneratorState::Finished) {
    // Only CPython can clear a frame, which it does when one ends: so have it end at once.
    frame->prev_instr = _PyCode_CODE(frame->f_code) + frame->f_code->_co_firsttraceable - 2;
    generator->gi_frame_state = FRAME_CREATED;
    if (!PyRef::steal(PyObject_CallMethodNoArgs(object, "close"_py)))
      PyErr_Clear();
  } else {
    load(object, image);
    generator->gi_frame_state = state == GeneratorState::Created ? FRAME_CREATED : FRAME_SUSPENDED;
  }
}

} // namespace vartrack::cpython
