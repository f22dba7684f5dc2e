// capture/region_run.h: one run of a region, whose graph is taken back if it raises.
#pragma once

#include "capture/region.h"
#include "torch_abi/profile_range.h"

namespace vartrack {

class RegionRun {
public:
  // Checks the guards, and reads all that the region needs of the heap.
  RegionRun(Region &region, llvm::ArrayRef<PyObject *> slots)
      : region_(region), replay_(region.plan), fits_(checkGuards(slots)) {
    if (fits_)
      replay_.loaded();
  }
  // All that follows needs this to be true.
  bool fits() const { return fits_; }

  // Both of the next two, or false with the error pending. The results are then in replay().
  bool run();
  // The draws and the graph. Gives the error, if any, with generators and torch's state as before.
  PyRef runGraph();
  // Rebuilds values and replays effects. False leaves an error pending.
  bool runEffects() { return replay_.runAfterGraph(); }
  Replay &replay() { return replay_; }

  // --- After an error from runGraph().
  bool reachedGraph() const { return reachedGraph_; }
  // Runs the graph without the backend, takes that back too, and gives its error.
  PyRef probe();
  // The first step whose change still stands, or ErrorPlan::kNever.
  std::uint32_t firstStandingChange() const;

private:
  bool checkGuards(llvm::ArrayRef<PyObject *> slots) {
    const ProfileRange range("guards", region_.title.get());
    return region_.program.check(slots, replay_.loadRegisters());
  }
  PyRef callGraph();
  PyRef takeBack(PyRef error);

  Region &region_;
  Replay replay_;
  PyRef saved_;            // For the region's GraphRecovery.
  PyRef changed_, copies_; // Inputs, and what they held.
  bool fits_, reachedGraph_ = false, started_ = false;
};

} // namespace vartrack
