// variables/core/trace.h: the state of one attempt to capture a region.
#pragma once

#include "support/arena.h"
#include "support/text.h"
#include "variables/core/accesses.h"
#include "variables/core/costs.h"
#include "variables/core/object_records.h"
#include "variables/core/releases.h"

#include <llvm/ADT/DenseMap.h>

#include <optional>

namespace vartrack {

class Observer;
class TensorInputs;
class TraceGraph;
struct AddressHashes;
struct Frame;
struct InlineDecisions;
struct StdlibState;
struct TorchState;
struct UnguardedPlaces;
struct WrapperContexts;

// One traced frame, as seen from outside the interpreter.
struct FrameView {
  PyObject *code;
  int line;
  Var function;
  Var firstArgument; // Null if there is none; possibly lazy.
  Frame *frame;
};

// Runs the Python code that trackers ask for. The interpreter is one.
class Runner {
public:
  virtual Result<Var> run(const Request &request) = 0;
  // The user's frames, outermost first.
  virtual llvm::SmallVector<FrameView, 16> frames() const = 0;
  // Changes whenever frames() would give other frames or lines.
  virtual std::uint64_t position() const = 0;
  // The exception that is being handled, or None.
  virtual Var handledException() = 0;
  // Whether an exception raised now might be caught, and not raised again.
  virtual bool mayCatch() = 0;
  // A hash of the handlers that such an exception would pass, `finally` and `with` included.
  virtual std::size_t openHandlers() const = 0;
  // The class and first argument that `super()` takes from the innermost frame.
  virtual Result<std::pair<Var, Var>> superArguments() = 0;

protected:
  ~Runner() = default;
};

// Remembers, from one trace of a region to the next, which numbers have changed.
class History {
public:
  // Bit i is set if values[i] has ever differed at this source. Another count starts afresh.
  std::uint64_t observe(const Source *source, llvm::ArrayRef<std::int64_t> values);

private:
  struct Seen {
    llvm::SmallVector<std::int64_t, 4> values;
    std::uint64_t changed = 0;
  };
  llvm::DenseMap<std::uint64_t, Seen> seen_;
};

struct TraceOptions {
  std::optional<bool> dynamic; // As for torch.compile.
  bool fullgraph = false;
  History *history = nullptr;
  bool standsAlone = false;        // For a graph without guards: see models/torch/standalone.h.
  PyObject *sizeChooser = nullptr; // See variables/size_choices.h.
};

// Sees each call before its callee does.
class Interceptor {
public:
  // Empty to let the call through.
  virtual std::optional<Outcome> intercept(Var callable, CallArgs args) = 0;

protected:
  ~Interceptor() = default;
};

// A component that is made in the arena on first use, from the trace if it takes one.
template <class T> struct OnFirstUse {
  template <class Tx> T &get(Tx &tx) {
    if constexpr (std::is_constructible_v<T, Tx &>)
      return made ? *made : *(made = tx.arena.template make<T>(tx));
    else
      return made ? *made : *(made = tx.arena.template make<T>());
  }
  T *made = nullptr;
};

// The components that later layers own. Each is reached through the file that is named here.
struct Components {
  OnFirstUse<TraceGraph> graph;                // variables/core/trace_graph.h
  OnFirstUse<TensorInputs> tensorInputs;       // variables/tensor_inputs.h
  OnFirstUse<WrapperContexts> wrapperContexts; // variables/wrapping.cpp
  OnFirstUse<UnguardedPlaces> setOrder;        // variables/set_table.cpp
  OnFirstUse<AddressHashes> addressHashes;     // variables/protocols/hashing.cpp
  OnFirstUse<StdlibState> stdlib;              // models/stdlib/state.h
  OnFirstUse<TorchState> torch;                // models/torch/state.h
  OnFirstUse<InlineDecisions> decisions;       // interpreter/inline_rules.cpp
  Interceptor *interceptor = nullptr;          // models/torch/standalone.h
  Observer *observer = nullptr;                // interpreter/instructions.h
};

class Trace {
public:
  Trace(SourceTable &sources, GuardSet &guards, TraceOptions options = {});

  Arena arena;
  UndoLog undo;
  SourceTable &sources;
  GuardSet &guards;
  const TraceOptions options;
  SideEffects effects{undo};
  WorkLimit limit{arena, sources};
  ObjectRecords records;
  ReadLog reads{undo};
  Accesses accesses{guards, reads, undo};
  Releases releases{undo, records.trackers};
  Components components;
  Runner *runner = nullptr;
  std::uint32_t step = 0; // Steps count the instructions at which the region could end.
  std::uint32_t nextSerial = 0;

  template <class T, class... Args> T *make(Args &&...args) {
    T *tracker = arena.make<T>(std::forward<Args>(args)...);
    tracker->serial_ = nextSerial++;
    tracker->birthStep_ = step;
    return tracker;
  }

  // --- Trackers for real values; defined in protocols/builder.cpp.

  // A value reached by a path. Nothing is guarded until the tracker is realized.
  Var wrap(PyObject *value, const Source *source);
  // The value now at a source, whose presence is guarded; null, guarded too, if there is none.
  // `value` is what the path leads to.
  Var wrapIfPresent(PyObject *value, const Source *source);
  // An object that the traced code can only get from something already guarded: a constant of
  // its code, a builtin type. Tuples and frozensets become containers.
  Var pinned(PyObject *value);
  Var pinned(PyRef value) { return pinned(arena.keep(std::move(value))); }
  UserDefinedClassVariable *classFor(PyTypeObject *type);
  Var none() { return none_; }
  Var notImplemented() { return pinned(Py_NotImplemented); }
  Var boolean(bool value) { return value ? true_ : false_; }
  Var integer(std::int64_t value);
  Var string(std::string_view text);

  // --- Failures; those that raise are defined in variables/exception.cpp.

  template <class... Args>
  Failure unsupported(BreakReason reason, fmt::format_string<Args...> detail, Args &&...args) {
    return Failure::graphBreak(arena, reason, fmt::vformat(detail, fmt::make_format_args(args...)));
  }
  // Raises a builtin exception in the traced program.
  template <class... Args>
  Failure raise(PyObject *type, fmt::format_string<Args...> message, Args &&...args) {
    return raiseWith(type, {string(fmt::vformat(message, fmt::make_format_args(args...)))});
  }
  Failure raiseWith(PyObject *type, llvm::ArrayRef<Var> args);
  // Raises in the traced program the error that a pure C function left pending.
  Failure raisePending();
  // Ends the trace with the pending error.
  Failure fatal() { return Failure::fatal(arena); }
  // Whether the failure is a traced exception of this builtin type or a subclass.
  bool matches(Failure failure, PyObject *type);

  // Runs the Python code that the outcome asks for, if any.
  Result<Var> await(Outcome outcome);

private:
  llvm::DenseMap<PyObject *, Var> pinned_;
  Var none_ = nullptr, true_ = nullptr, false_ = nullptr;
};

// Runs `work` one level deeper, so that tracing does not get through data that is nested too
// deeply for eager code. Only CPython can then tell which level is one too many.
template <class Work> Outcome oneLevelDeeper(Trace &tx, Work work) {
  if (Py_EnterRecursiveCall("") != 0) {
    dismiss({PyExc_RecursionError});
    return tx.unsupported(BreakReason::TraceLimit, "data that is nested up to the recursion limit");
  }
  const Outcome outcome = work();
  Py_LeaveRecursiveCall();
  return outcome;
}

} // namespace vartrack
