// frontend/driver.cpp: the call path. One loop runs region after region, in constant space.
#include "capture/region_run.h"
#include "frontend/cache.h"
#include "support/cpython_handling.h"
#include "support/cpython_stdlib.h"
#include "support/cpython_threads.h"
#include "support/headroom.h"
#include "torch_abi/private_names.h"
#include "torch_abi/saving_hooks.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/SaveAndRestore.h>

namespace vartrack {
namespace {

// Other threads may keep adding regions that do not fit; this call then goes on without them.
constexpr int kMostSearches = 16;
// Of the regions at a point. Those behind them are sifted first.
constexpr std::size_t kAlwaysTried = 8;
// With fullgraph=True a loop is unrolled, across this many pauses.
constexpr std::uint32_t kMostUnrolledPauses = 256;

bool isOutOfMemory(PyObject *error) {
  return PyErr_GivenExceptionMatches(error, PyExc_MemoryError) ||
         PyErr_GivenExceptionMatches(error, "OutOfMemoryError"_torch);
}

// A checkpoint's recomputation has all that it needs, and must not be given one more tensor.
bool endsRecomputation(PyObject *error) {
  return PyErr_GivenExceptionMatches(error, torch_private::stopRecomputation());
}

} // namespace

class Driver {
public:
  Driver(Cache &cache, llvm::ArrayRef<PyObject *> slots, PyObject *keywordNames,
         Callee *callee = nullptr)
      : cache_(cache), contents_(cache.contents_), inputs_{slots, {}, keywordNames, callee} {}

  PyObject *run() {
    for (ResumePoint *point = inputs_.callee ? &inputs_.callee->entry : &contents_->entry; point;) {
      point = runAt(*point);
      if (unexpectedErrors.waiting > 0) [[unlikely]]
        point = raiseWaitingError(point);
      inputs_ = {stack_.slots(), stack_.frames(), nullptr, inputs_.callee};
    }
    return result_;
  }

  // After run(), for a callee: whether that has made the call, or left its frame to CPython.
  FrameTaker::Answer::Kind outcome() const { return outcome_; }

private:
  // Each of these gives the next resume point, or null once `result_` is final.

  ResumePoint *runAt(ResumePoint &point) {
    std::size_t capturedHere = SIZE_MAX;
    for (int search = 0; search < kMostSearches; ++search) {
      const std::size_t seen = point.captures;
      Sieve sieve(inputs_.slots);
      for (std::size_t i = 0; i < point.regions.size(); ++i) {
        const RegionRef region = point.regions[i];
        if (i >= kAlwaysTried && sieve.rulesOut(region->telltale))
          continue;
        if (const std::optional<ResumePoint *> next = tryRegion(point, i, *region))
          return *next;
        if (i >= kAlwaysTried)
          region->telltale = Telltale::of(region->program.lastFailure());
      }
      // The heap changed while it was being traced, so that even the new region does not fit.
      if (seen == capturedHere)
        break;
      switch (cache_.handleMiss(point, seen, inputs_)) {
      case Cache::Miss::Captured: capturedHere = point.captures; break;
      case Cache::Miss::Retry: break;
      case Cache::Miss::UseCPython: return retreat({});
      case Cache::Miss::GiveUp: return giveUp(point);
      case Cache::Miss::Error: return fail(fetchError());
      }
    }
    return retreat({});
  }

  // Empty if the region does not fit.
  std::optional<ResumePoint *> tryRegion(ResumePoint &point, std::size_t index,
                                         CachedRegion &region) {
    if (!region.fitsCallShape(inputs_))
      return std::nullopt;
    CachedRegion::Exit exit = region.exit;
    {
      std::optional<cpython::Handling> handling; // For what dies with the replay.
      // It ends before the next instruction runs, so that only the frames hold their values.
      RegionRun run(region, inputs_.slots);
      if (!run.fits())
        return std::nullopt;
      if (exit != CachedRegion::Exit::CPython) {
        promote(point, index, region);
        exit = runPlan(point, region, run);
        handling.emplace(stack_.handled());
      }
    }
    if (error_)
      return fail(std::move(error_));
    switch (exit) {
    case CachedRegion::Exit::Return: return nullptr;
    case CachedRegion::Exit::Raise:
      restoreError(PyRef::steal(std::exchange(result_, nullptr)));
      return nullptr;
    case CachedRegion::Exit::Continue:
      stack_.updateHeldFrames();
      return successor(point, region, false);
    case CachedRegion::Exit::Step: return step(point, region);
    case CachedRegion::Exit::CPython: break;
    }
    // After a graph that raised, the region has no retreat of its own: CPython runs all the rest.
    ResumePoint *next = retreat(region.retreat);
    // The data was not what the graph took it for, though the program is content with it.
    if (std::exchange(failedCheck_, false) && !next && result_ && !cache_.settings_.fullgraph) {
      point.avoidsData = true;
      llvm::erase_if(point.regions, [&](const RegionRef &kept) { return kept == &region; });
    }
    return next;
  }

  // The region that fitted last is tried first.
  static void promote(ResumePoint &point, std::size_t index, const CachedRegion &region) {
    if (index == 0 || index >= point.regions.size() || point.regions[index] != &region)
      return;
    const auto place = point.regions.begin() + static_cast<std::ptrdiff_t>(index);
    std::rotate(point.regions.begin(), place, place + 1);
  }

  // Gives how to go on, unless it sets `error_`.
  CachedRegion::Exit runPlan(ResumePoint &point, CachedRegion &region, RegionRun &run) {
    if (inputs_.callee && region.graph.callable)
      inputs_.callee->hasGraph = true;
    const bool isExposed = region.isExposed && region.graph.callable;
    const unsigned long switches = isExposed ? vartrackThreadSwitches() : 0;
    if (PyRef error = run.runGraph()) {
      if (run.reachedGraph())
        recover(point, region, run, std::move(error));
      else if (isInterrupt(error))
        error_ = std::move(error);
      return CachedRegion::Exit::CPython;
    }
    if (isExposed && switches != vartrackThreadSwitches() && !catchUp(point, region, run))
      return CachedRegion::Exit::CPython;
    finishPlan(region, run);
    return region.exit;
  }

  void finishPlan(const CachedRegion &region, RegionRun &run) {
    if (!run.runEffects()) {
      error_ = fetchError();
    } else if (region.frames.empty()) {
      result_ = Py_NewRef(run.replay().result(0));
      stack_.clear();
    } else {
      stack_.assign(region.frames, run.replay());
    }
  }

  // Another thread ran beside the graph, so the effects are based on the heap as it is now. Gives
  // false if the graph ran on what is no longer there, and its results must be dropped.
  bool catchUp(ResumePoint &point, CachedRegion &region, RegionRun &run) {
    if (RegionRun later(region, inputs_.slots);
        later.fits() && run.replay().adoptLoads(later.replay()))
      return true;
    if (region.takesShared) {
      point.contended = true;
      llvm::erase_if(point.regions, [&](const RegionRef &kept) { return kept == &region; });
    }
    return region.graph.errors.changesOutside;
  }

  // No effect has been replayed yet. If all that the graph did has been taken back, CPython can run
  // the region, and raises in the right place. Otherwise this sets `error_`.
  void recover(const ResumePoint &point, CachedRegion &region, RegionRun &run, PyRef error) {
    const ErrorPlan &errors = region.graph.errors;
    if (endsRecomputation(error.get())) {
      if (errors.firstAfterEffects != ErrorPlan::kNever)
        advanceTo(errors.firstAfterEffects, point);
      if (!error_)
        error_ = std::move(error);
      return;
    }
    bool interrupted = isInterrupt(error);
    if (!interrupted && run.firstStandingChange() == ErrorPlan::kNever) {
      failedCheck_ = region.checksData && !isOutOfMemory(error.get());
      if (failedCheck_ || isOutOfMemory(error.get()) || std::exchange(region.wasProbed, true))
        return;
      PyRef own = run.probe();
      if (!own)
        return blameBackend(error.get());
      if (!(interrupted = isInterrupt(own)))
        return;
      error = std::move(own);
    }
    const std::uint32_t step =
        std::min(run.firstStandingChange(), interrupted ? errors.busiest : ErrorPlan::kNever);
    const bool failsSooner = !advanceTo(step, point);
    if (!error_ && (interrupted || !errors.mayFail || !failsSooner))
      error_ = std::move(error);
  }

  void blameBackend(PyObject *error) {
    if (PyErr_WarnFormat(PyExc_RuntimeWarning, 1,
                         "vartrack: the backend's code raised %R, which the graph itself does not; "
                         "running this call in CPython",
                         error) < 0)
      error_ = fetchError();
  }

  // Runs the region up to a step, so that an error raised next finds the effects made and the
  // handlers open. Gives false, with nothing done, if an operator before that step raises.
  bool advanceTo(std::uint32_t step, const ResumePoint &point) {
    const RegionRef part = cache_.regionUpTo(step, point, inputs_);
    if (!part) {
      if (PyErr_Occurred())
        error_ = fetchError();
      return true;
    }
    RegionRun run(*part, inputs_.slots);
    if (!run.fits())
      return true;
    PyRef error = run.runGraph();
    if (!error) {
      finishPlan(*part, run);
      return true;
    }
    if (isInterrupt(error))
      error_ = std::move(error);
    return false;
  }

  ResumePoint *step(const ResumePoint &point, CachedRegion &region) {
    const bool inPlace = stack_.isFrameHeld();
    if (inPlace && !region.stepInPlace.object) {
      region.stepInPlace = StepCode::of(*region.frames.back().code, region.frames.back().ip, true);
      if (!region.stepInPlace.object)
        return fail(fetchError());
    }
    const PyObject *tracer = currentTraceFunction();
    const RealStack::Step outcome = [&] {
      const FrameWatch watch(takerIf(region.capturesBelowStep));
      return stack_.step(inPlace ? region.stepInPlace : region.step);
    }();
    // A program that starts a trace function, as breakpoint() does, wants it to see what follows.
    if (currentTraceFunction() && currentTraceFunction() != tracer && !stack_.frames().empty()) {
      stack_.finish();
      return afterUnwinding();
    }
    return outcome == RealStack::Step::Raised
               ? afterUnwinding()
               : successor(point, region, outcome == RealStack::Step::Jumped);
  }

  ResumePoint *successor(const ResumePoint &point, CachedRegion &region, bool jumped) {
    ResumePoint *&known = region.successors[jumped ? 1 : 0];
    if (!known) {
      const bool unrolls =
          region.pauses && cache_.settings_.fullgraph && point.pauses < kMostUnrolledPauses;
      known = &contents_->at(stack_.frames(), point.pauses + (unrolls ? 1 : 0));
      known->afterStreams |= region.bordersOnStreams;
    }
    return known;
  }

  ResumePoint *fail(PyRef error) {
    stack_.raise(std::move(error));
    return afterUnwinding();
  }

  ResumePoint *raiseWaitingError(ResumePoint *next) {
    PyRef error = takeWaitingError();
    if (!error || next)
      return error ? fail(std::move(error)) : next;
    Py_CLEAR(result_);
    outcome_ = FrameTaker::Answer::Kind::Taken;
    restoreError(std::move(error));
    return nullptr;
  }

  ResumePoint *afterUnwinding() {
    if (!stack_.frames().empty())
      return &contents_->at(stack_.frames());
    result_ = stack_.takeResult();
    return nullptr;
  }

  ResumePoint *giveUp(const ResumePoint &point) {
    ResumePoint *next = retreat(point.atLimit.value_or(Retreat::byOneFrame(inputs_)));
    if (next && point.atLimit)
      next->followsLimit = true;
    return next;
  }

  ResumePoint *retreat(Retreat how) {
    // After a failed check the call is made from here, since its outcome must be seen.
    if (inputs_.frames.empty() && inputs_.callee && !failedCheck_) {
      using enum FrameTaker::Answer::Kind;
      outcome_ = how.capturesBelow ? Left : LeftWithAllBelow;
      return nullptr;
    }
    {
      const FrameWatch watch(takerIf(how.capturesBelow));
      if (inputs_.frames.empty()) {
        const std::size_t named = inputs_.keywordCount();
        result_ = PyObject_Vectorcall(inputs_.slots[0], inputs_.slots.data() + 1,
                                      inputs_.slots.size() - 1 - named, inputs_.keywordNames);
        return nullptr;
      }
      stack_.finish(how.keptFrames);
    }
    return afterUnwinding();
  }

  FrameTaker *takerIf(bool captures) const { return captures ? &cache_ : nullptr; }

  Cache &cache_;
  const llvm::IntrusiveRefCntPtr<Cache::Contents> contents_;
  RegionInputs inputs_;
  RealStack stack_;
  PyObject *result_ = nullptr;
  PyRef error_;
  bool failedCheck_ = false;
  FrameTaker::Answer::Kind outcome_ = FrameTaker::Answer::Kind::Taken;
};

FrameTaker::Answer Cache::offer(const cpython::PendingFrame &frame, std::uint64_t place) {
  if (stance_ == Stance::ForceEager)
    return {Answer::Kind::LeftWithAllBelow};
  if (contents_->blame.isGivenUp(place))
    return {Answer::Kind::Left};
  llvm::SmallVector<PyObject *, 16> slots;
  PyRef keywordNames;
  if (!frame.readCall(slots, keywordNames))
    return {Answer::Kind::Taken};
  Callee *callee = contents_->calleeAt(place, slots);
  if (!callee || !callee->isWorthTaking())
    return {Answer::Kind::Left};
  // A checkpoint's recomputation might not come this way, and would then save other tensors.
  if (hasSavingHooks())
    return {Answer::Kind::LeftWithAllBelow};
  ++callee->calls;
  Driver driver(*this, slots, keywordNames.get(), callee);
  PyObject *result = driver.run();
  return {driver.outcome(), result};
}

PyObject *Cache::call(PyObject *target, PyObject *const *args, std::size_t count,
                      PyObject *keywordNames) {
  // Recursion through a compiled function uses the C stack, which CPython's own does not. It is
  // measured and not counted, so that the recursion limit allows as many calls as in eager code.
  if (stackIsExhausted())
    return PyErr_Format(PyExc_RecursionError,
                        "maximum recursion depth exceeded: this thread's stack is full");
  const FrameWatch none(nullptr);
  if (stance_ == Stance::ForceEager)
    return PyObject_Vectorcall(target, args, count, keywordNames);
  const std::size_t named = keywordNames ? PyTuple_GET_SIZE(keywordNames) : 0;
  llvm::SmallVector<PyObject *, 16> slots = {target};
  slots.append(args, args + PyVectorcall_NARGS(count) + named);
  const auto run = [&] { return Driver(*this, slots, named > 0 ? keywordNames : nullptr).run(); };
  if (!listener_)
    return run();
  static thread_local bool isEnclosed = false;
  llvm::SaveAndRestore<bool> outer(isEnclosed, true);
  return outer.get() || callObject(listener_, {}) ? run() : nullptr;
}

} // namespace vartrack
