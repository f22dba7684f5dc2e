#include "frontend/cache.h"

#include "frontend/compile_lock.h"
#include "support/headroom.h"
#include "support/thread_exit.h"
#include "torch_abi/names.h"

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/Hashing.h>
#include <llvm/ADT/STLExtras.h>

#include <chrono>

namespace vartrack {
namespace {

// Regions whose classes or code have died do not count against the limit, up to this factor.
constexpr std::size_t kDeadRegionsPerLimit = 8;

// So that the report of a recompilation does not grow with the number of earlier ones.
constexpr std::size_t kMostMismatches = 8;
// Code that is generated under ever new names must not be traced without end.
constexpr std::size_t kMostCallees = 1024;

// What FakeTensor and backends need, with the imports of their first use.
constexpr int kFramesForCompiling = 200;
constexpr std::size_t kStackForCompiling = std::size_t{384} * 1024;

// Why nothing can be compiled just now; null if it can.
const char *obstacleToCompiling() {
  if (!Py_IsInitialized())
    return "the interpreter is exiting";
  if (cpython::recursionRemaining() < kFramesForCompiling)
    return "the call is too close to the recursion limit";
  return stackRoom() < kStackForCompiling ? "too little of this thread's stack is left" : nullptr;
}

llvm::DenseSet<Cache *> &allCaches() {
  static auto *const caches = new llvm::DenseSet<Cache *>;
  return *caches;
}

Place placeOf(PyCodeObject *code, int line) {
  return {PyRef::borrow(code->co_filename), line, PyRef::borrow(code->co_qualname)};
}

// The function that a user thinks of as compiled: a module's forward, or the callable's own code.
PyCodeObject *codeOfTarget(PyObject *target) {
  PyObject *function = PyMethod_Check(target) ? PyMethod_GET_FUNCTION(target) : target;
  for (PyObject *name : {"forward"_py, "__call__"_py})
    if (PyObject *method =
            PyFunction_Check(function) ? nullptr : cpython::typeLookup(Py_TYPE(target), name))
      function = method;
  return reinterpret_cast<PyCodeObject *>(PyFunction_Check(function) ? PyFunction_GET_CODE(function)
                                                                     : nullptr);
}

Place placeOfTarget(PyObject *target) {
  PyCodeObject *code = codeOfTarget(target);
  if (!code)
    return {stringOf("<builtin>"), 0, stringOf(show(target))};
  return placeOf(code, code->co_firstlineno);
}

PyRef titleOf(const Place &place) {
  return PyRef::steal(
      PyUnicode_FromFormat("%S (%S:%d)", place.function.get(), place.file.get(), place.line));
}

// Runs `work` between the two calls that Policy::announce describes. False leaves an error pending.
bool announced(PyObject *announce, PyObject *title, llvm::function_ref<bool()> work) {
  if (!announce)
    return work();
  PyRef finish;
  withoutUnwinding([&] { finish = callObject(announce, {title}); });
  if (!finish)
    return false;
  PyRef error = work() ? PyRef() : fetchError();
  withoutUnwinding([&] { finish = callObject(finish.get(), {}); });
  if (!error || !finish)
    return static_cast<bool>(finish);
  restoreError(std::move(error));
  return false;
}

std::string describeCall(std::size_t slots, PyObject *keywordNames) {
  const std::size_t named = keywordNames ? PyTuple_GET_SIZE(keywordNames) : 0;
  return fmt::format("{} positional arguments and the keywords {}", slots - 1 - named,
                     named > 0 ? show(keywordNames) : "()");
}

std::vector<Mismatch> mismatchesAt(const ResumePoint &point, const RegionInputs &inputs) {
  std::vector<Mismatch> mismatches;
  for (const RegionRef &region :
       llvm::ArrayRef<RegionRef>(point.regions).take_front(kMostMismatches).vec()) {
    if (!region->fitsCallShape(inputs)) {
      mismatches.push_back(
          {"the call has " + describeCall(region->slotCount, region->keywordNames.get()),
           describeCall(inputs.slots.size(), inputs.keywordNames), point.place});
    } else if (const Guard *guard = region->program.lastFailure()) {
      const Reliance &line = guard->reliance;
      mismatches.push_back({describe(*guard, region->sources), describeFound(*guard, inputs.slots),
                            line.file ? Place{PyRef::borrow(line.file), line.line} : point.place});
    }
  }
  return mismatches;
}

// Gives them to the caller, since freeing a region can run any code.
std::vector<RegionRef> removeDeadRegions(ResumePoint &point) {
  std::vector<RegionRef> dead;
  llvm::erase_if(point.regions, [&](const RegionRef &region) {
    return region->program.noticeDeaths() && dead.emplace_back(region);
  });
  return dead;
}

void raiseOnRecompile(const ResumePoint &point, const RegionInputs &inputs) {
  const std::vector<Mismatch> mismatches = mismatchesAt(point, inputs);
  PyErr_Format(PyExc_RuntimeError,
               "Detected recompile when torch.compile stance is 'fail_on_recompile': %s",
               mismatches.empty() ? "nothing is compiled yet" : mismatches.front().fact.c_str());
}

} // namespace

Cache::Cache(CaptureSettings settings, Reporter &reporter)
    : settings_(std::move(settings)), reporter_(reporter), contents_(new Contents) {
  allCaches().insert(this);
}

Cache::~Cache() {
  allCaches().erase(this);
  withoutUnwinding([&] {
    contents_.reset();
    settings_.compiler = {};
  });
}

void Cache::clear() {
  withoutUnwinding([&] { std::exchange(contents_, new Contents).reset(); });
}

void Cache::clearAll() {
  // Freeing regions can run finalizers, which can make or drop caches.
  std::vector<llvm::IntrusiveRefCntPtr<Contents>> old;
  for (Cache *cache : allCaches())
    old.push_back(std::exchange(cache->contents_, new Contents));
  withoutUnwinding([&] { old.clear(); });
}

void Cache::setStance(Stance stance) { stance_ = stance; }

void Cache::announceCallsTo(PyObject *listener) { Py_XSETREF(listener_, Py_NewRef(listener)); }

void Cache::forEachRegion(
    llvm::function_ref<void(const ResumePoint &, CachedRegion &)> visit) const {
  const auto contents = contents_;
  for (const ResumePoint *point : std::vector(contents->inOrder))
    for (const RegionRef &region : std::vector(point->regions))
      visit(*point, *region);
}

int Cache::traverse(visitproc visit, void *arg) const {
  Py_VISIT(settings_.compiler.get());
  for (const ResumePoint *point : contents_->inOrder)
    for (const RegionRef &region : point->regions)
      if (const int stop = region->traverse(visit, arg))
        return stop;
  return 0;
}

ResumePoint &Cache::Contents::at(llvm::ArrayRef<FramePosition> frames, std::uint32_t pauses) {
  std::vector<std::uintptr_t> key = {pauses};
  for (const FramePosition &frame : frames)
    key.insert(key.end(),
               {reinterpret_cast<std::uintptr_t>(frame.code->object), frame.ip, frame.size});
  const auto [found, isNew] = resumePoints.try_emplace(std::move(key));
  ResumePoint &point = found->second;
  if (isNew)
    inOrder.push_back(&point);
  else if (llvm::all_of(point.code, [](const WeakRef &code) { return code.get(); }))
    return point;

  // Freed last, since that can run any code.
  const ResumePoint stale = std::exchange(point, {});
  point.pauses = pauses;
  for (const FramePosition &frame : frames) {
    point.code.emplace_back(asObject(frame.code->object));
    if (!frame.hidden || !point.place.file)
      point.place = placeOf(frame.code->object, frame.instruction().line);
  }
  return point;
}

// Modules of many classes share code, such as a decorator's wrapper, but should not share a limit.
Callee *Cache::Contents::calleeAt(std::uint64_t place, llvm::ArrayRef<PyObject *> slots) {
  if (slots.size() > 1 && PyObject_TypeCheck(slots[1], asType("nn.Module"_torch)))
    place = llvm::hash_combine(place, llvm::StringRef(Py_TYPE(slots[1])->tp_name));
  if (const auto found = callees.find(place); found != callees.end())
    return &found->second;
  if (callees.size() >= kMostCallees)
    return nullptr;
  Callee &callee = callees[place];
  inOrder.push_back(&callee.entry);
  return &callee;
}

Cache::Miss Cache::handleMiss(ResumePoint &point, std::size_t seen, const RegionInputs &inputs) {
  // Nobody has asked for such a function to be compiled, so its misses are no recompilations.
  const bool isIdle = inputs.callee && !inputs.callee->hasGraph;
  if (isIdle && (stance_ != Stance::Default || !inputs.callee->isWorthTaking()))
    return Miss::GiveUp;
  if (stance_ == Stance::EagerOnRecompile)
    return point.atLimit ? Miss::GiveUp : Miss::UseCPython;
  if (stance_ == Stance::FailOnRecompile) {
    raiseOnRecompile(point, inputs);
    return Miss::Error;
  }
  if (!point.place.file)
    point.place = placeOfTarget(inputs.slots[0]);
  if (const char *obstacle = obstacleToCompiling())
    return postpone(point, obstacle);
  const std::optional<Policy> policy = reporter_.policy();
  if (!policy || policy->eager)
    return policy ? Miss::UseCPython : Miss::Error;
  if (point.captures != seen)
    return Miss::Retry;

  const std::vector<RegionRef> dead = removeDeadRegions(point);
  std::size_t limit = settings_.limitFollowsConfig
                          ? policy->recompileLimit.value_or(settings_.recompileLimit)
                          : settings_.recompileLimit;
  const bool isSpent = point.captures >= policy->mostCaptures.value_or(SIZE_MAX);
  limit = std::min(limit, policy->mostCaptures.value_or(SIZE_MAX));
  const auto forbid = [&](Reporter::Recompile why) {
    reporter_.notRecompiled(why, point, limit, mismatchesAt(point, inputs));
    return Miss::Error;
  };
  if (policy->recompileIsError && !isIdle && !point.regions.empty())
    return forbid(Reporter::Recompile::Forbidden);
  if (isSpent || point.regions.size() >= limit || point.captures / kDeadRegionsPerLimit >= limit) {
    if (isIdle)
      return Miss::GiveUp;
    return policy->limitIsError ? forbid(Reporter::Recompile::ForbiddenPastLimit)
                                : refuseOverLimit(point, inputs, limit);
  }

  const CompileLock lock;
  if (!lock)
    return PyErr_Occurred() ? Miss::Error : postpone(point, "another thread is still compiling");
  return point.captures == seen ? addRegion(point, inputs, *policy) : Miss::Retry;
}

Cache::Miss Cache::addRegion(ResumePoint &point, const RegionInputs &inputs, const Policy &policy) {
  const auto start = std::chrono::steady_clock::now();
  std::vector<Mismatch> mismatches = mismatchesAt(point, inputs);
  const PyRef title = titleOf(point.place);
  const auto contents = contents_;
  Captured capture;
  const auto work = [&] {
    capture = captureRegion(settings_.with(policy.preferences), contents->blame, point, inputs);
    if (capture.refused)
      reporter_.refuse(*capture.region->reason);
    return capture.region && !capture.refused;
  };
  if (!title || !announced(policy.announce.get(), title.get(), work))
    return Miss::Error;
  capture.region->title = title;

  // One that leaves the call to CPython may have no guards, so it must not hide the others.
  const bool captured = capture.region->exit != CachedRegion::Exit::CPython;
  point.regions.insert(captured ? point.regions.begin() : point.regions.end(), capture.region);
  ++point.captures;
  if (inputs.callee) {
    inputs.callee->noteTrace(capture.instructions);
    // A function that CPython was about to run, and will, is not worth a report.
    if (!captured && inputs.frames.empty())
      return Miss::Captured;
  }
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  return reporter_.compiled(*this, {point, capture, std::move(mismatches), elapsed.count()})
             ? Miss::Captured
             : Miss::Error;
}

RegionRef Cache::regionUpTo(std::uint32_t step, const ResumePoint &point,
                            const RegionInputs &inputs) {
  if (step == 0 || obstacleToCompiling())
    return nullptr;
  const std::optional<Policy> policy = reporter_.policy();
  if (!policy)
    return nullptr;
  const CompileLock lock;
  const Captured capture =
      lock ? captureUpTo(step, settings_.with(policy->preferences), point, inputs) : Captured();
  return capture.region && !capture.region->frames.empty() ? capture.region : nullptr;
}

bool Cache::show(const RegionInputs &call) {
  const auto contents = contents_;
  contents->wasShown = true;
  if (obstacleToCompiling())
    return true;
  const std::optional<Policy> policy = reporter_.policy();
  if (!policy || policy->eager)
    return policy.has_value();
  CaptureSettings uncompiled = settings_.with(policy->preferences);
  uncompiled.compiler = {};
  if (const CompileLock lock; lock)
    captureRegion(uncompiled, contents->blame, contents->entry, call);
  return !PyErr_Occurred();
}

Cache::Miss Cache::postpone(const ResumePoint &point, const char *obstacle) {
  if (!settings_.fullgraph || !Py_IsInitialized())
    return Miss::UseCPython;
  reporter_.refuse({BreakReason::TraceLimit, obstacle, {point.place}});
  return Miss::Error;
}

Cache::Miss Cache::refuseOverLimit(ResumePoint &point, const RegionInputs &inputs,
                                   std::size_t limit) {
  if (!settings_.fullgraph) {
    if (point.atLimit)
      return Miss::GiveUp;
    point.atLimit = contents_->blame.atRecompileLimit(point, inputs);
    if (inputs.frames.empty() && !inputs.callee)
      if (PyCodeObject *code = codeOfTarget(inputs.slots[0]))
        contents_->blame.giveUp(code);
    const bool told = reporter_.notRecompiled(Reporter::Recompile::PastLimit, point, limit,
                                              mismatchesAt(point, inputs));
    return told ? Miss::GiveUp : Miss::Error;
  }
  std::string detail = fmt::format("the limit is {}", limit);
  if (const std::vector<Mismatch> mismatches = mismatchesAt(point, inputs); !mismatches.empty())
    detail +=
        fmt::format("; expected {}, found {}", mismatches.front().fact, mismatches.front().found);
  reporter_.refuse({BreakReason::RecompileLimit, std::move(detail), {point.place}});
  return Miss::Error;
}

} // namespace vartrack
