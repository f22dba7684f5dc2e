// models/torch/modes.h: torch's thread state, as the traced program sees and changes it.
//
// Invariant: tracing never changes the real state. A change reaches the graph only when an
// operator needs it, the graph ends in the state in which it began, and the program's net change
// is replayed as effects.
#pragma once

#include "graph/tensor_meta.h"
#include "torch_abi/global_modes.h"
#include "torch_abi/tensor_fields.h"
#include "variables/core/trace.h"

#include <deque>

namespace vartrack {

// A piece of state that one C function reads and another sets, both after an optional key.
struct Setting {
  PyObject *getter;
  PyObject *setter;
  PyObject *key = nullptr; // An interned str: autocast's device type.

  PyRef write(PyObject *value) const;
};

Setting gradSetting();
Setting determinismSetting();
Setting determinismWarnsSetting();
Setting autocastEnabled(PyObject *device);
Setting autocastDtype(PyObject *device);

// An entered C context manager, which puts back on exit what it found on entry.
struct ModeScope {
  enum class Kind : std::uint8_t { Inference, NoInference, SubclassesOff, FunctionsOff };
  static bool setsInference(Kind kind) {
    return kind == Kind::Inference || kind == Kind::NoInference;
  }

  Kind kind;
  Var manager;
  bool grad = false, inference = false; // As found.
  std::uint8_t functionsDisabled = 0;
};

// What a failed graph may have left changed.
struct ChangedModes {
  std::vector<std::pair<Setting, PyRef>> settings; // With their values at the region's start.
  bool inference = false;
};

// Making it guards the global modes.
class TorchModes {
public:
  explicit TorchModes(Trace &tx);

  // Complete once checkCapturable() has passed.
  Modes now() const { return modesFrom(&Tracked::now, inference_); }
  Modes atStart() const { return modesFrom(&Tracked::atStart, inferenceAtStart_); }
  // Breaks under modes with which a graph would not do what eager does.
  Status checkCapturable();
  bool isJitTracing() const;
  bool areTransformsActive() const;

  // Values are bools and dtypes, which live as long as the process.
  Result<PyObject *> get(Setting setting);
  Status set(Setting setting, PyObject *value);
  Result<long> changeAutocastNesting(long step);
  void clearAutocastCache();

  void enter(ModeScope::Kind kind, Var manager);
  Status exit(Var manager);
  bool hasEnteredInference() const;

  // As GlobalModes::functionsDisabled.
  std::uint8_t functionsDisabled() const { return functionsDisabled_; }
  bool hasActiveFunctionMode() const { return functionsDisabled_ < 2 && !functionModes_.empty(); }
  bool beganWithFunctionModes() const { return !startFunctionModes_.empty(); }
  llvm::ArrayRef<Var> functionModes() const { return functionModes_; }
  void pushFunctionMode(Var mode) { functionModes_.push(tx_.undo, mode); }
  Var popFunctionMode() { return functionModes_.pop(tx_.undo); }

  // Appends the nodes that bring the graph's state up to the program's.
  void updateGraph();
  // Sets the program's and the graph's state alike, as torch does around a subgraph.
  Status assume(Setting setting, PyObject *value);
  // Equal for equal states of the program.
  std::vector<const void *> snapshot() const;
  void finish();
  ChangedModes changed() const;

private:
  struct Tracked {
    Setting setting;
    PyObject *atStart, *now, *inGraph;
    std::optional<DeviceType> autocastOn;
    bool everInGraph = false;
  };

  Modes modesFrom(PyObject *Tracked::*value, bool inference) const;
  Result<Tracked *> track(Setting setting);
  Status readAutocast();
  void setInGraph(Tracked &tracked, PyObject *value);
  void setInferenceInGraph(bool inference);
  void appendNode(PyObject *function, llvm::ArrayRef<PyObject *> args);
  void replaySetting(const Setting &setting, PyObject *value);
  void replayScopes();
  void replayFunctionModes();
  Tracked &grad() { return settings_.front(); }

  Trace &tx_;
  const GlobalModes start_;
  DType defaultDtype_;
  std::deque<Tracked> settings_;
  UndoableList<ModeScope> scopes_;
  VarList startFunctionModes_;
  UndoableList<Var> functionModes_;
  std::uint8_t functionsDisabled_;
  bool inference_, inferenceAtStart_, inferenceInGraph_, inferenceEverInGraph_ = false;
  bool gradBeforeInference_ = false;
  long nestingChange_ = 0;
  bool clearsAutocastCache_ = false;
  bool graphIsBehind_ = false;
  bool checked_ = false;
};

// Null if nothing in the trace has depended on torch's modes.
TorchModes *modesIfUsed(Trace &tx);
TorchModes &modesOf(Trace &tx);

} // namespace vartrack
