// capture/region.h: what a trace leaves behind: guards, a graph, and the plan around it.
//
// Invariant: it refers to nothing in its trace's arena, and keeps none of the traced objects alive.
#pragma once

#include "capture/backend.h"
#include "guards/program.h"
#include "side_effects/plan.h"

namespace vartrack {

struct Region {
  SourceTable sources;
  GuardSet guards{sources};
  GuardProgram program; // Checks the guards, and gathers what the plan loads.
  Plan plan;
  CompiledGraph graph;
  std::unique_ptr<GraphRecovery> recovery;
  PyRef title;         // Its name in profiles, if it has one.
  bool hasRun = false; // The graph has returned at least once.

  // The guards, the graph's code and the plan, as Python. Traces that took the same course give
  // the same text, so it also serves to compare regions.
  std::string describe() const;
  int traverse(visitproc visit, void *arg) const;
};

} // namespace vartrack
