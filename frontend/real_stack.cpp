#include "frontend/real_stack.h"

#include "models/builtins/frames.h"
#include "side_effects/plan.h"
#include "support/cpython.h"
#include "support/cpython_handling.h"

#include <llvm/ADT/STLExtras.h>

namespace vartrack {
namespace {

using cpython::RealFrame;

bool isStopIteration(PyObject *exception) {
  return PyErr_GivenExceptionMatches(exception, PyExc_StopIteration) != 0;
}

// An exception that is only raised again has no entry for the frame that does so.
void dropTracebackEntryOf(PyObject *code, PyObject *exception) {
  const PyRef held = PyRef::steal(PyException_GetTraceback(exception));
  const auto *first = reinterpret_cast<PyTracebackObject *>(held.get());
  if (first && PyRef::steal(asObject(PyFrame_GetCode(first->tb_frame))).get() == code)
    PyException_SetTraceback(exception, first->tb_next ? asObject(first->tb_next) : Py_None);
}

// What the innermost of the frames in the first `slotCount` slots is handling, or null.
PyObject *handledIn(llvm::ArrayRef<FramePosition> frames, std::size_t slotCount,
                    llvm::function_ref<PyObject *(std::size_t)> slotAt) {
  PyObject *innermost = nullptr;
  std::size_t base = 0;
  for (const FramePosition &position : frames) {
    if (base >= slotCount)
      break;
    if (PyObject *handled = slotAt(base + kHandled); handled && handled != Py_None)
      innermost = handled;
    base += kHeaderSlots + position.size;
  }
  return innermost;
}

} // namespace

// While it lives, the frames below the innermost one are on the thread's real stack.
class RealStack::Callers {
public:
  explicit Callers(RealStack &stack) : stack_(stack) {
    std::size_t base = 0;
    for (const FramePosition &position : stack.frames().drop_back()) {
      if (!position.hidden) {
        if (RealFrame frame = stack.makeFrame(base, stack.imageAt(base, position)))
          frames_.emplace_back(std::move(frame), base).first.enter();
        dismiss({PyExc_MemoryError});
      }
      base += kHeaderSlots + position.size;
    }
  }
  Callers(const Callers &) = delete;
  Callers &operator=(const Callers &) = delete;
  ~Callers() {
    for (; !frames_.empty(); frames_.pop_back()) {
      auto &[frame, base] = frames_.back();
      frame.leave();
      // The program may have assigned to its locals.
      if (frame.wasSeen())
        stack_.readBack(base, frame.image());
      stack_.keepIdentity(base, frame);
    }
  }

private:
  RealStack &stack_;
  llvm::SmallVector<std::pair<RealFrame, std::size_t>, 8> frames_;
};

PyObject *RealStack::handledBelow(std::size_t slot) const {
  return handledIn(frames_, slot, [&](std::size_t i) { return slots_[i]; });
}

void RealStack::truncate(std::size_t size) {
  const cpython::Handling handling(handledBelow(size));
  while (slots_.size() > size)
    Py_XDECREF(slots_.pop_back_val());
}

void RealStack::resizeFrame(std::uint32_t size) {
  truncate(base() + kHeaderSlots + size);
  frames_.back().size = size;
}

void RealStack::push(PyObject *newReference) {
  slots_.push_back(newReference);
  ++frames_.back().size;
}

void RealStack::assign(llvm::ArrayRef<FramePosition> frames, const Replay &replay) {
  const cpython::Handling handling(
      handledIn(frames, replay.resultCount(), [&](std::size_t i) { return replay.result(i); }));
  // The replay holds whatever is still needed, so this only frees what the region dropped.
  truncate(0);
  frames_.assign(frames.begin(), frames.end());
  slots_.resize_for_overwrite(replay.resultCount());
  for (std::size_t i = 0; i < slots_.size(); ++i)
    slots_[i] = Py_XNewRef(replay.result(i));
}

cpython::FrameImage RealStack::imageAt(std::size_t base, const FramePosition &position) const {
  const llvm::ArrayRef<PyObject *> own = slots().slice(base, kHeaderSlots + position.size);
  return {own[kFunction],
          own[kCode],
          own[kNames],
          own[kHandled],
          {own.begin() + kHeaderSlots, own.end()},
          static_cast<int>(position.instruction().unit) + 1};
}

// A frame object that the program holds on to stays the object of its frame, and up to date.
RealFrame RealStack::makeFrame(std::size_t base, const cpython::FrameImage &image) {
  RealFrame frame(image);
  if (frame)
    frame.takeOver(PyRef::steal(std::exchange(slots_[base + kFrameObject], nullptr)));
  return frame;
}

void RealStack::keepIdentity(std::size_t base, const RealFrame &frame) {
  slots_[base + kFrameObject] = frame.sharedObject().release();
  Py_XSETREF(slots_[base + kNames], Py_XNewRef(frame.image().names));
}

void RealStack::updateHeldFrames() {
  std::size_t base = 0;
  for (const FramePosition &position : frames_) {
    if (slots_[base + kFrameObject])
      if (const RealFrame frame = makeFrame(base, imageAt(base, position)))
        keepIdentity(base, frame);
    dismiss({PyExc_MemoryError});
    base += kHeaderSlots + position.size;
  }
}

void RealStack::readBack(std::size_t base, const cpython::FrameImage &image) {
  for (std::size_t i = 0; i < image.slots.size(); ++i)
    Py_XSETREF(slots_[base + kHeaderSlots + i], Py_XNewRef(image.slots[i]));
}

// Moves the innermost frame's values into a real frame, so that they die when they would in
// eager code. The bottom of the stack is only copied, for the sake of a handler.
RealFrame RealStack::handOver(PyObject *code, int unit, std::uint32_t keptStack) {
  cpython::FrameImage image = imageAt(base(), frames_.back());
  image.code = code;
  image.nextUnit = unit;
  RealFrame frame = makeFrame(base(), image);
  if (!frame)
    return frame;
  const std::uint32_t locals = frames_.back().code->localCount;
  resizeFrame(locals + keptStack);
  for (PyObject *&local :
       llvm::MutableArrayRef<PyObject *>(slots_).slice(base() + kHeaderSlots, locals))
    Py_CLEAR(local);
  Py_SETREF(slots_[base() + kHandled], Py_NewRef(Py_None));
  return frame;
}

RealStack::Step RealStack::step(const StepCode &code) {
  FramePosition &position = frames_.back();
  const Instruction &instruction = position.instruction();
  const Handler *handler = position.code->handlerOf(instruction);
  const std::size_t first = base();
  PyRef outcome;
  bool jumped = false;
  RealFrame::Ending ending = RealFrame::Ending::Raised;
  {
    const Callers callers(*this);
    RealFrame frame =
        handOver(code.object.get(), code.firstUnit,
                 handler ? std::min(handler->depth, position.size - position.code->localCount) : 0);
    if (frame) {
      ending = frame.run(outcome);
      const cpython::FrameImage image = frame.image();
      jumped = image.nextUnit == code.unitAfterJump;
      if (image.nextUnit == code.unitAfterError)
        ending = RealFrame::Ending::Raised;
      if (ending == RealFrame::Ending::Raised) {
        code.correctTraceback(outcome.get());
      } else {
        resizeFrame(0);
        position.size = static_cast<std::uint32_t>(image.slots.size());
        slots_.resize(first + kHeaderSlots + position.size);
      }
      readBack(first, image);
      keepIdentity(first, frame);
      Py_SETREF(slots_[first + kHandled], Py_NewRef(image.handled ? image.handled : Py_None));
      frame.showAs(slots_[first + kCode], static_cast<int>(instruction.unit) + 1);
    } else {
      outcome = fetchError();
    }
  }
  if (ending == RealFrame::Ending::Raised) {
    if (position.hidden)
      dropTracebackEntryOf(slots_[first + kCode], outcome.get());
    raise(std::move(outcome), true);
    return Step::Raised;
  }
  position.ip = jumped ? instruction.target : position.ip + 1;
  return jumped ? Step::Jumped : Step::FellThrough;
}

void RealStack::finish(std::size_t keptFrames) {
  while (frames_.size() > keptFrames) {
    const FramePosition position = frames_.back();
    if (!position.instruction().owesBool) {
      finishFrame();
      continue;
    }
    // The original code cannot take what lies on the stack, so a copy runs this one instruction.
    const StepCode code = StepCode::of(*position.code, position.ip, isFrameHeld());
    if (code.object)
      step(code);
    else
      raise(fetchError());
  }
}

// Has CPython run the innermost frame until it leaves, and hands the outcome to its caller.
void RealStack::finishFrame() {
  const FramePosition position = frames_.back();
  const PyRef generator = PyRef::borrow(slots_[base() + kGenerator]);
  PyRef outcome;
  RealFrame::Ending ending = RealFrame::Ending::Raised;
  {
    const Callers callers(*this);
    RealFrame frame =
        handOver(slots_[base() + kCode], static_cast<int>(position.instruction().firstUnit), 0);
    if (frame) {
      frame.exposeToTraceFunction();
      ending = frame.run(outcome);
    } else {
      outcome = fetchError();
    }
    if (ending == RealFrame::Ending::Yielded) {
      cpython::writeGenerator(generator.get(), cpython::GeneratorState::Suspended, frame.image());
      Py_CLEAR(slots_[base() + kGenerator]);
    }
  }

  if (ending == RealFrame::Ending::Raised) {
    if (position.hidden)
      dropTracebackEntryOf(slots_[base() + kCode], outcome.get());
    raise(leaveWithError(std::move(outcome)));
    return;
  }
  popFrame();
  if (!generator || ending == RealFrame::Ending::Yielded) {
    complete(std::move(outcome));
  } else {
    PyRef stop = callObject(
        PyExc_StopIteration,
        llvm::SmallVector<PyObject *, 1>(outcome.get() == Py_None ? 0 : 1, outcome.get()));
    raise(stop ? std::move(stop) : fetchError());
  }
}

void RealStack::complete(PyRef value) {
  if (frames_.empty()) {
    result_ = std::move(value);
    return;
  }
  const Completion completion = frames_.back().instruction().completion;
  if (completion == Completion::PushAfterNull)
    push(nullptr);
  if (completion != Completion::Discard)
    push(value.release());
  if (completion == Completion::PushBeforeNull)
    push(nullptr);
  ++frames_.back().ip;
}

void RealStack::raise(PyRef exception, bool hasTracebackEntry) {
  for (; !frames_.empty(); hasTracebackEntry = false) {
    if (!hasTracebackEntry && endIteration(exception.get()))
      return;
    FramePosition &position = frames_.back();
    if (!hasTracebackEntry && !position.hidden)
      addTracebackEntry(exception.get());
    const Handler *handler = position.code->handlerOf(position.instruction());
    if (handler && position.size >= position.code->localCount + handler->depth) {
      resizeFrame(position.code->localCount + handler->depth);
      if (handler->pushesUnit)
        push(Py_NewRef(cpython::stackValueOfUnit(static_cast<int>(position.instruction().unit))));
      push(exception.release());
      position.ip = handler->target;
      return;
    }
    exception = leaveWithError(std::move(exception));
  }
  error_ = std::move(exception);
}

bool RealStack::endIteration(PyObject *exception) {
  FramePosition &position = frames_.back();
  const Instruction &instruction = position.instruction();
  const bool delegates = instruction.completion == Completion::Delegate;
  if ((!delegates && instruction.completion != Completion::Iterate) || !isStopIteration(exception))
    return false;
  resizeFrame(position.size - 1);
  if (PyObject *value = reinterpret_cast<PyStopIterationObject *>(exception)->value; delegates)
    push(Py_NewRef(value ? value : Py_None));
  position.ip = instruction.target;
  return true;
}

void RealStack::addTracebackEntry(PyObject *exception) {
  const Instruction &instruction = frames_.back().instruction();
  cpython::FrameImage image = imageAt(base(), frames_.back());
  image.slots.truncate(frames_.back().code->localCount);
  const RealFrame frame = makeFrame(base(), image);
  const PyRef object = frame ? frame.frameObject() : PyRef();
  if (object)
    keepIdentity(base(), frame);
  const PyRef next = PyRef::steal(PyException_GetTraceback(exception));
  const PyRef entry =
      PyRef::steal(object ? PyObject_CallFunction(asObject(&PyTraceBack_Type), "OOIi",
                                                  next ? next.get() : Py_None, object.get(),
                                                  instruction.unit * 2, instruction.line)
                          : nullptr);
  if (!entry || PyException_SetTraceback(exception, entry.get()) < 0)
    dismiss({PyExc_MemoryError});
}

void RealStack::popFrame() {
  if (PyObject *generator = slots_[base() + kGenerator])
    cpython::writeGenerator(generator, cpython::GeneratorState::Finished, {});
  truncate(base());
  frames_.pop_back();
}

// Pops the frame, and gives the exception that its caller sees.
PyRef RealStack::leaveWithError(PyRef exception) {
  const bool wasGenerator = frames_.back().code->isGenerator();
  popFrame();
  if (!wasGenerator || !isStopIteration(exception.get()))
    return exception;
  PyErr_SetString(PyExc_RuntimeError, "generator raised StopIteration");
  PyRef replacement = fetchError();
  PyException_SetContext(replacement.get(), Py_NewRef(exception.get()));
  PyException_SetCause(replacement.get(), exception.release());
  return replacement;
}

PyObject *RealStack::takeResult() {
  if (error_)
    restoreError(std::move(error_));
  return result_.release();
}

} // namespace vartrack
