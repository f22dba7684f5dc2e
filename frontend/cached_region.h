// frontend/cached_region.h: regions with the ways out of them, and the resume points at which they
// start.
#pragma once

#include "capture/region.h"
#include "frontend/real_stack.h"
#include "guards/sieve.h"
#include "variables/core/trace.h"

#include <llvm/ADT/IntrusiveRefCntPtr.h>

#include <optional>

namespace vartrack {

struct Callee;
struct ResumePoint;

struct Place {
  PyRef file;
  int line = 0;
  PyRef function;
};

struct BreakRecord {
  BreakReason reason;
  std::string detail;
  std::vector<Place> stack; // Outermost first.
};

// What a region starts from: the call's target and arguments, or the frames after a break.
struct RegionInputs {
  llvm::ArrayRef<PyObject *> slots;
  llvm::ArrayRef<FramePosition> frames;
  PyObject *keywordNames = nullptr; // Of the last slots of a call.
  Callee *callee = nullptr;         // If CPython made the call, below a compiled one.

  std::size_t keywordCount() const { return keywordNames ? PyTuple_GET_SIZE(keywordNames) : 0; }
};

// How much of a call CPython takes over.
struct Retreat {
  // It finishes all frames but these outer ones, which then go on compiled.
  std::size_t keptFrames = 0;
  bool capturesBelow = false; // What those that it finishes call.

  static Retreat byOneFrame(const RegionInputs &inputs) {
    return {inputs.frames.empty() ? 0 : inputs.frames.size() - 1, true};
  }
};

// Counted under the GIL, so that a running call keeps its region through a reset.
struct CachedRegion : Region, llvm::RefCountedBase<CachedRegion> {
  enum class Exit : std::uint8_t {
    Return,
    Raise,
    Step,     // CPython runs one instruction, and another region follows.
    Continue, // Another region follows.
    CPython,  // Nothing was captured: see `retreat`.
  };

  // Whether it was captured for a call with as many arguments and the same keywords.
  bool fitsCallShape(const RegionInputs &inputs) const {
    return slotCount == inputs.slots.size() &&
           (keywordNames.get() == inputs.keywordNames ||
            sameConstant(keywordNames.get(), inputs.keywordNames));
  }

  // The shape of the call, for the region that starts one.
  std::size_t slotCount = 0;
  PyRef keywordNames;

  Telltale telltale; // From its last failure, once many regions stand before it.

  bool wasProbed = false; // An error of the backend's code has been checked against the graph.
  // Its effects rest on what it read, which another thread may change while the graph runs.
  bool isExposed = false;
  bool takesShared = false; // Among them is the taking of an item, as by pop().

  Exit exit = Exit::CPython;
  std::vector<FramePosition> frames; // Where it ends. The plan's results are their slots.
  StepCode step;
  StepCode stepInPlace;            // Made when the frame is first found to be held.
  ResumePoint *successors[2] = {}; // After falling through, and after jumping.
  std::optional<BreakRecord> reason;
  bool capturesBelowStep = false;
  Retreat retreat;
  // Its step orders work on a device, which no backend would keep in place. That is no break.
  bool pauses = false;
  bool bordersOnStreams = false, checksData = false; // See models/torch/state.h.
};

using RegionRef = llvm::IntrusiveRefCntPtr<CachedRegion>;

struct ResumePoint {
  std::vector<RegionRef> regions;
  History history;
  std::vector<WeakRef> code; // Of its frames. Once one dies, its address may mean other code.
  Place place;
  std::size_t captures = 0;       // Counting regions that have since died.
  std::optional<Retreat> atLimit; // Set once its recompile limit has been met.
  bool followsLimit = false;      // A call has come here from a frame that was at its limit.
  bool contended = false;         // Threads have taken the same item here.
  bool avoidsData = false;        // See models/torch/state.h.
  bool afterStreams = false;      // A call has come here from a region that borders on streams.
  std::uint32_t pauses = 0;       // Those that came before it, where they tell resume points apart.
};

// A function whose calls are taken from CPython. Most do no tensor work, and are soon left alone.
struct Callee {
  bool isWorthTaking() const {
    return hasGraph || (traces < kMostIdleTraces && calls <= kMostIdleCalls);
  }
  // A long one counts as several.
  void noteTrace(std::uint64_t instructions) { traces += 1 + instructions / kInstructionsPerTrace; }

  static constexpr std::uint64_t kMostIdleTraces = 8, kMostIdleCalls = 1000;
  static constexpr std::uint64_t kInstructionsPerTrace = 50'000;

  ResumePoint entry;
  bool hasGraph = false; // One has run, at its entry or after a break.
  std::uint64_t traces = 0, calls = 0;
};

} // namespace vartrack
