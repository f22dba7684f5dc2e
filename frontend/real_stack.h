// frontend/real_stack.h: the frames of a call between two regions, as real objects.
//
// Invariant: the innermost frame is about to run its instruction; each of the others is inside
// its instruction, with the operands popped.
#pragma once

#include "interpreter/code.h"
#include "support/cpython_frames.h"

#include <llvm/ADT/SmallVector.h>

namespace vartrack {

class Replay;

struct FramePosition {
  const Code *code; // Its code object is held by the frame's slots.
  std::uint32_t ip;
  std::uint32_t size; // Locals and stack.
  bool hidden;

  const Instruction &instruction() const { return code->instructions[ip]; }
};

// A frame's slots are these, then its locals and its stack.
enum HeaderSlot : std::uint8_t {
  kFunction,
  kCode,
  kNames,
  kHandled,
  kGenerator,
  kFrameObject,
  kHeaderSlots
};

class RealStack {
public:
  RealStack() = default;
  RealStack(const RealStack &) = delete;
  RealStack &operator=(const RealStack &) = delete;
  ~RealStack() { clear(); }

  void clear() {
    truncate(0);
    frames_.clear();
  }

  llvm::ArrayRef<FramePosition> frames() const { return frames_; }
  llvm::ArrayRef<PyObject *> slots() const { return slots_; }
  // The exception that a finalizer would find being handled if the frames were real, or null.
  PyObject *handled() const { return handledBelow(slots_.size()); }
  // Takes the state in which a region ended.
  void assign(llvm::ArrayRef<FramePosition> frames, const Replay &replay);

  // Whether the innermost frame has an object, as for a traceback whose offsets lead into its code.
  bool isFrameHeld() const { return slots_[base() + kFrameObject] != nullptr; }
  // Gives the frame objects that the program holds the present locals, so that the old ones die.
  void updateHeldFrames();

  enum class Step : std::uint8_t { FellThrough, Jumped, Raised };
  // Has CPython run the next instruction. After an error, the frames stand at its handler.
  Step step(const StepCode &code);
  // Raises an exception at the next instruction, and unwinds to its handler.
  void raise(PyRef exception, bool hasTracebackEntry = false);
  // Has CPython run the rest of the call, or until only so many frames are left.
  void finish(std::size_t keptFrames = 0);

  // Once there are no frames: the call's result, or null with its exception pending.
  PyObject *takeResult();

private:
  class Callers;

  std::size_t base() const { return slots_.size() - kHeaderSlots - frames_.back().size; }
  cpython::FrameImage imageAt(std::size_t base, const FramePosition &position) const;
  cpython::RealFrame makeFrame(std::size_t base, const cpython::FrameImage &image);
  void keepIdentity(std::size_t base, const cpython::RealFrame &frame);
  void readBack(std::size_t base, const cpython::FrameImage &image);
  cpython::RealFrame handOver(PyObject *code, int unit, std::uint32_t keptStack);
  PyObject *handledBelow(std::size_t slot) const;
  void truncate(std::size_t size);
  void resizeFrame(std::uint32_t size);
  void push(PyObject *newReference);
  void finishFrame();
  void complete(PyRef value);
  bool endIteration(PyObject *exception);
  void addTracebackEntry(PyObject *exception);
  void popFrame();
  PyRef leaveWithError(PyRef exception);

  llvm::SmallVector<FramePosition, 4> frames_;
  llvm::SmallVector<PyObject *, 32> slots_; // Owned.
  PyRef result_;
  PyRef error_;
};

} // namespace vartrack
