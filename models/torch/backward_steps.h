// models/torch/backward_steps.h: the user's code that a graph's backward pass calls: a custom
// backward, a hook, or a checkpoint's recomputation.
//
// Invariant: such a step is traced with the forward pass, and that trace is used only while the
// Python state which it read is unchanged. Otherwise the real code runs: see torch_backward.py.
#pragma once

#include "graph/graph.h"
#include "models/torch/recipe.h"
#include "variables/core/read_log.h"

namespace vartrack {

struct ExportedInput;

struct BackwardStep {
  enum class Kind : std::uint8_t { Function, Hook, Checkpoint };

  Kind kind;
  std::uint32_t step; // Of the trace.
  std::vector<Read> reads;
  std::uint32_t time = 0; // Of the ReadLog.

  Var code = nullptr; // What the node's helper needs to run the real code.
  Tensors tensors;    // Those of the graph among it.

  const Node *node = nullptr;
  // The node's arguments that the forward pass needs, and the values that the step needs.
  llvm::SmallVector<Argument, 4> operands, needs;
  TensorVariable *hooked = nullptr;
  bool isReentrant = false;
};

// Spans the tracing of a step's code.
class StepTrial {
public:
  StepTrial(Trace &tx, BackwardStep::Kind kind);

  // Null if the code never runs after the region, or is part of another step's trace.
  BackwardStep *end(bool runsLater = true);
  bool asksAboutGrad() const;

private:
  Trace &tx_;
  BackwardStep::Kind kind_;
  bool isOwnStep_;
  ReadLog::Mark mark_;
  std::uint32_t questionsBefore_;
};

// Sets the step's code, and gives the nodes of its tensors.
Result<llvm::SmallVector<Argument, 4>> setCode(Trace &tx, BackwardStep &step, Var code);
// What tells the step's node which step it is.
Argument indexOf(Trace &tx, const BackwardStep &step);

bool isInBackwardStep(Trace &tx);
// Traced code depends on the grad mode, or on whether a tensor requires grad.
void noteQuestionAboutGrad(Trace &tx);

bool hasBackwardSteps(Trace &tx);
// Comes before a backward pass inside the graph, which runs the steps as they were traced.
Status admitStepsInGraph(Trace &tx, bool reachesAllLeaves);
// No backward pass outside the graph can come to them.
void dropBackwardSteps(Trace &tx);

// Comes when all else is rebuilt. If it fails, CPython must run the instruction at `stepToEndAt`.
Status planBackwardSteps(Trace &tx, Rebuilder &out, std::uint32_t &stepToEndAt);
// What the region calls in place of the backend's callable.
Result<PyRef> withBackwardSteps(Trace &tx, PyRef compiled);

// What must be known of the planned steps in order to run the graph again.
struct StepFacts {
  PyRef currentRun; // The function of torch_backward.py, or None if there are no steps.
  PyRef lateInputs; // The places of those that only steps use.
  bool mayGoStale;
};
StepFacts factsAboutSteps(Trace &tx, llvm::ArrayRef<ExportedInput> inputs);

} // namespace vartrack
