// examples/frontend/capture.h: the smallest frontend: one whole call, captured once, or refused.
//
// It has no cache, no graph breaks, no symbolic sizes and no backend.
#pragma once

#include "guards/program.h"
#include "side_effects/plan.h"

#include <string>
#include <vector>

namespace tiny {

class CapturedCall {
public:
  // Traces `call[0](*call[1:])` without running it or changing any object.
  explicit CapturedCall(llvm::ArrayRef<PyObject *> call);
  CapturedCall(const CapturedCall &) = delete;
  CapturedCall &operator=(const CapturedCall &) = delete;

  // Why the call could not be captured; empty if it was. The methods below need it to be empty.
  const std::string &refusal() const { return refusal_; }

  // A torch.fx.GraphModule; null if the call does no tensor work.
  PyObject *graph() const { return graph_.get(); }
  std::vector<std::string> guards() const;
  std::vector<std::string> replaySteps() const;

  // Runs the graph and replays the side effects, for a call with as many arguments. Empty if a
  // guard fails, and also, with a Python error pending, if the graph raises.
  vartrack::PyRef run(llvm::ArrayRef<PyObject *> call);
  // The guard that made run() give nothing.
  std::string mismatch(llvm::ArrayRef<PyObject *> call) const;

private:
  class Tracer;

  // The trace dies with the constructor. These outlive it, and keep none of its objects alive.
  vartrack::SourceTable sources_;
  vartrack::GuardSet guards_{sources_};
  vartrack::GuardProgram program_;
  vartrack::Plan plan_;
  vartrack::PyRef graph_;
  std::string refusal_;
};

} // namespace tiny
