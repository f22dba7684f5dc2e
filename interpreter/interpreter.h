// interpreter/interpreter.h: follows bytecode over trackers, on a frame stack of its own.
//
// Invariant: an instruction that fails has changed nothing that the undo log cannot take back, so
// a region can end just before it.
#pragma once

#include "interpreter/code.h"
#include "variables/core/trace.h"
#include "variables/function.h"
#include "variables/generator.h"

#include <llvm/ADT/DenseSet.h>

#include <optional>
#include <vector>

namespace vartrack {

// A frame on the stack.
struct Activation {
  Frame *frame;
  const Code *code;
  std::uint32_t ip = 0; // The instruction that runs next or, below the top, is under way.
  GeneratorVariable *generator = nullptr;
  bool hidden = false;
  // For a hidden frame that began in this region: how to get back to before its caller's
  // instruction.
  struct Origin {
    UndoLog::Mark mark;
    std::uint32_t callerSize;
    std::uint32_t step;
  };
  std::optional<Origin> origin;
  // The step that began it, and the instructions before that; 0 if no step of this region did.
  std::uint32_t firstStep = 0;
  std::uint64_t startedAfter = 0;

  const Instruction &instruction() const { return code->instructions[ip]; }
};

struct SourceLocation {
  PyCodeObject *code;
  int line;
};

// Why, and with what, a region ended.
struct Ending {
  enum class Kind : std::uint8_t {
    Returned,
    Raised,
    Break, // CPython must run the innermost frame's next instruction; with no frame, the call.
    Cut,   // The next region starts at that instruction.
    Fatal,
  };
  Kind kind;
  Var value = nullptr;
  Failure failure;
};

// An end to a region that is asked for from outside.
struct Stop {
  std::uint32_t step;
  BreakReason reason;
  std::string detail;
  bool cuts = false; // The region ends there with no break.
};

class Interpreter final : public Runner {
public:
  // Becomes the trace's runner.
  explicit Interpreter(Trace &tx);
  Interpreter(const Interpreter &) = delete;
  Interpreter &operator=(const Interpreter &) = delete;
  ~Interpreter();

  // --- Tracing a region.

  void stopAt(std::optional<Stop> stop) { stop_ = std::move(stop); }
  // Ends the region once the traced code drops this value, so that it dies on time.
  void cutAfterDropping(PyObject *value) { dropsOnTime_.insert(value); }
  // Adds a frame that an earlier region began, outermost first.
  void restore(Activation activation);
  Ending resume();
  Ending start(Var callable, CallArgs args);

  llvm::ArrayRef<Activation> stack() const { return stack_; }
  // The user's frames when the break was met, which may be deeper than where the region ends.
  llvm::ArrayRef<SourceLocation> breakLocation() const { return breakLocation_; }
  // Whether the region ends at the very instruction that met the break.
  bool endsAtBreak() const { return endsAtBreak_; }
  std::uint64_t position() const override { return executed_; }
  // Each pair of code and line that was traced.
  const llvm::DenseSet<std::pair<PyCodeObject *, int>> &lines() const { return lines_; }
  // A generator made here that would run a handler if it were closed, and is not rebuilt.
  GeneratorVariable *abandonedGenerator(const Rebuilder &out);

  // --- For trackers.

  Result<Var> run(const Request &request) override;
  llvm::SmallVector<FrameView, 16> frames() const override;
  Var handledException() override;
  bool mayCatch() override;
  std::size_t openHandlers() const override;
  Result<std::pair<Var, Var>> superArguments() override;

  // --- For the instructions, which act on the innermost frame.

  Trace &tx() { return tx_; }
  Activation &top() { return stack_.back(); }
  Frame &frame() { return *frame_; }
  FunctionVariable *function();
  // peek(1) is the top of the stack.
  Var &peek(std::uint32_t depth = 1) { return frame_->slots[frame_->size - depth]; }
  llvm::ArrayRef<Var> peekMany(std::uint32_t count) { return {&peek(count), count}; }
  // The callable under a call's operands. It lies beside NULL, or beside its receiver.
  Var calleeBelow(std::uint32_t operands) {
    return peek(operands + 2) ? peek(operands + 2) : peek(operands + 1);
  }
  void push(Var value) { frame_->slots[frame_->size++] = value; }
  void pop(std::uint32_t count = 1) { frame_->size -= count; }
  // Says that the frame lets go of a value: see cutAfterDropping().
  void drop(Var value) {
    cutPending_ =
        cutPending_ || (!dropsOnTime_.empty() && value && dropsOnTime_.contains(value->real()));
  }

  // Each ends the instruction.
  Status next();
  Status jump(const Instruction &instruction);
  // Pops the operands and pushes the value.
  Status produce(std::uint32_t operands, Var value);
  // The same for an outcome, by the instruction's Completion; a request pushes its frame.
  Status deliver(std::uint32_t operands, Outcome outcome);
  Status leave(Var value, bool yielding);
  // Raises without a new entry in the traceback.
  Failure reraise(Var exception);

private:
  struct Exit;
  Exit loop();
  Ending finishRegion(Exit exit);
  std::optional<Exit> interruption();
  std::optional<Exit> recover(Failure failure);
  bool unwind(Failure &failure);
  bool endIteration(Failure failure);
  void complete(Var value);
  void exhaust(Var value);
  void rollBackHiddenFrames();
  void noteLine(const Instruction &instruction);
  void noteBreakLocation();

  // Pushes the frame for a request, and gives null; or gives the result if it needs no frame.
  Result<Var> begin(const Request &request);
  Result<Var> beginCall(const Request &request);
  Result<Var> beginSend(const Request &request);
  Result<Var> beginThrow(const Request &request);
  Result<Var> settle(Outcome outcome);
  Status pushFrame(Frame *frame, const Code &code, std::uint32_t ip, GeneratorVariable *generator);
  void popFrame();
  std::uint32_t currentUnit();
  void nameArguments(const Frame &frame);
  bool handlerMaySwallow(const Code &code, const Frame &frame, std::uint32_t ip);
  bool exitMaySwallow(llvm::ArrayRef<Var> exit);

  Trace &tx_;
  std::uint32_t serial_; // For Instruction::lastTrace.
  std::vector<Activation> stack_;
  Frame *frame_ = nullptr;
  std::size_t floor_ = 0;     // The frames below belong to an instruction that waits in C++.
  std::uint32_t nesting_ = 0; // How many instructions wait in C++.
  std::uint32_t origins_ = 0; // How many activations have an Origin.
  Var result_ = nullptr;      // Of the frame that was just above the floor.
  Failure thrown_;            // Into the generator that was just pushed.
  UndoLog::Mark mark_ = 0;    // At the start of the outermost instruction under way.
  std::uint32_t step_ = 0;
  std::uint64_t executed_ = 0;
  std::optional<Stop> stop_;
  bool reraising_ = false;
  bool cutPending_ = false;
  bool endsAtBreak_ = true;
  llvm::DenseSet<PyObject *> dropsOnTime_;
  llvm::SmallVector<Var, 4> unnamedArguments_;
  std::vector<GeneratorVariable *> generators_;
  std::vector<SourceLocation> breakLocation_;
  llvm::DenseSet<std::pair<PyCodeObject *, int>> lines_;
  SourceLocation lastLine_ = {nullptr, 0};
};

} // namespace vartrack
