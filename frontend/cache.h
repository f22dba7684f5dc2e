// frontend/cache.h: the regions compiled for one function, and the loop that runs them.
#pragma once

#include "frontend/attempts.h"
#include "frontend/frame_watch.h"

#include <map>
#include <unordered_map>

namespace vartrack {

class Cache;

// Why an older region did not fit.
struct Mismatch {
  std::string fact;
  std::string found;
  Place place;
};

struct CompileEvent {
  const ResumePoint &point;
  Captured &capture;
  std::vector<Mismatch> mismatches;
  double seconds; // The backend's included.
};

// What torch's settings and tracers ask of a call that misses the cache.
struct Policy {
  bool eager = false;
  std::optional<std::size_t> recompileLimit; // For a cache that was not given its own.
  std::optional<std::size_t> mostCaptures;   // At one resume point, dead regions included.
  bool recompileIsError = false;
  bool limitIsError = false;
  Preferences preferences;
  // If set, it is called with a region's title before its capture, and gives what to call after.
  PyRef announce;
};

// Tells users what happened. A method that gives false leaves an error pending.
class Reporter {
public:
  enum class Recompile : std::uint8_t { PastLimit, ForbiddenPastLimit, Forbidden };

  // Empty on an error.
  virtual std::optional<Policy> policy() = 0;
  virtual bool compiled(Cache &cache, const CompileEvent &event) = 0;
  // Gives false for a recompilation that is forbidden.
  virtual bool notRecompiled(Recompile why, const ResumePoint &point, std::size_t limit,
                             llvm::ArrayRef<Mismatch> mismatches) = 0;
  // Always leaves an error: breaks are forbidden, and the call cannot be one graph.
  virtual void refuse(const BreakRecord &reason) = 0;

protected:
  ~Reporter() = default;
};

enum class Stance : std::uint8_t { Default, ForceEager, EagerOnRecompile, FailOnRecompile };

class Cache final : private FrameTaker {
public:
  Cache(CaptureSettings settings, Reporter &reporter);
  Cache(const Cache &) = delete;
  Cache &operator=(const Cache &) = delete;
  ~Cache();

  // Calls `target` as vectorcall would, through compiled regions.
  PyObject *call(PyObject *target, PyObject *const *args, std::size_t count,
                 PyObject *keywordNames);

  // Whether nothing has been traced since it was made or cleared.
  bool isFresh() const { return contents_->entry.captures == 0 && !contents_->wasShown; }
  // Traces a call without making it, so that the next capture knows its sizes. False on an error.
  bool show(const RegionInputs &call);
  const CaptureSettings &settings() const { return settings_; }

  void clear();
  static void clearAll();
  static void setStance(Stance stance);
  // It is called before each compiled call that no other one of the thread's encloses.
  static void announceCallsTo(PyObject *listener);
  void forEachRegion(llvm::function_ref<void(const ResumePoint &, CachedRegion &)> visit) const;
  int traverse(visitproc visit, void *arg) const;

private:
  friend class Driver;

  // Replaced as a whole by clear(), so that calls under way keep their resume points.
  struct Contents : llvm::RefCountedBase<Contents> {
    ResumePoint entry;
    std::map<std::vector<std::uintptr_t>, ResumePoint> resumePoints;
    std::unordered_map<std::uint64_t, Callee> callees;
    Blame blame;
    std::vector<const ResumePoint *> inOrder = {&entry};
    bool wasShown = false;

    ResumePoint &at(llvm::ArrayRef<FramePosition> frames, std::uint32_t pauses = 0);
    // For a function and its arguments. Null if there are too many.
    Callee *calleeAt(std::uint64_t place, llvm::ArrayRef<PyObject *> slots);
  };

  Answer offer(const cpython::PendingFrame &frame, std::uint64_t place) override;

  enum class Miss : std::uint8_t {
    Captured,
    Retry,
    UseCPython, // For the rest of the call.
    GiveUp,     // As the point's `atLimit` says, or else one frame.
    Error,
  };
  // Called when no region fits; `seen` is the resume point's count of captures before the search.
  Miss handleMiss(ResumePoint &point, std::size_t seen, const RegionInputs &inputs);
  // Captures a region and reports it. The caller holds the CompileLock.
  Miss addRegion(ResumePoint &point, const RegionInputs &inputs, const Policy &policy);
  // A region, kept nowhere, that leaves the frames at a step. If null, an error may be pending.
  RegionRef regionUpTo(std::uint32_t step, const ResumePoint &point, const RegionInputs &inputs);
  // Leaves this call to CPython, and remembers nothing: the next one may well compile.
  Miss postpone(const ResumePoint &point, const char *obstacle);
  Miss refuseOverLimit(ResumePoint &point, const RegionInputs &inputs, std::size_t limit);

  static inline Stance stance_ = Stance::Default;
  static inline PyObject *listener_ = nullptr;
  CaptureSettings settings_;
  Reporter &reporter_;
  llvm::IntrusiveRefCntPtr<Contents> contents_;
};

} // namespace vartrack
