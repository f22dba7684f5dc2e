#include "frontend/attempts.h"

#include "capture/capture.h"
#include "frontend/contention.h"
#include "frontend/lifetimes.h"
#include "interpreter/torch_marks.h"
#include "models/torch/data_sizes.h"
#include "models/torch/listed_logging.h"
#include "models/torch/state.h"
#include "recording/recorder.h"
#include "side_effects/rebuilder.h"
#include "variables/core/trace_graph.h"

#include <llvm/ADT/STLExtras.h>

namespace vartrack {
namespace {

// Each object that cannot be rebuilt costs one more trace, up to an earlier break.
constexpr int kMostAttempts = 8;
// Guards that lead to CPython are worth keeping only while they are cheap.
constexpr std::size_t kMostGuardsForNothing = 20'000;

struct {
  std::uint32_t step = 0;
  bool everywhere = false;
} forcedBreak;

// Whether CPython may call the user's code in running what breaks for this reason.
bool hidesCalls(BreakReason reason) {
  using enum BreakReason;
  return llvm::is_contained<std::initializer_list<BreakReason>>(
      {UnknownCall, DisabledFunction, SkippedFunction, Autograd, Subgraph, OpaqueObject,
       UnmodelledArguments, Finalizer, Escape, Coroutine, TraceLimit},
      reason);
}

bool isBackendError(PyObject *error) {
  return asObject(Py_TYPE(error)) == loadedObject("vartrack._errors", "BackendError");
}

Stop cutAt(std::uint32_t step) { return {step, BreakReason::Requested, {}, true}; }

// One trace of a region, and its compilation.
class Attempt {
public:
  Attempt(const CaptureSettings &settings, Blame &blame, History &history,
          const RegionInputs &inputs, const ResumePoint &point)
      : settings_(settings), blame_(blame), inputs_(inputs), contended_(point.contended),
        contention_(inputs), region_(new CachedRegion),
        capture_(*region_, {.dynamic = settings.dynamic,
                            .fullgraph = settings.fullgraph,
                            .history = &history,
                            .sizeChooser = settings.preferences.sizeChooser.get()}),
        recorder_(Recorder::attach(tx_)) {
    torchState(tx_).bordersOnStreams = point.afterStreams;
    torchState(tx_).avoidsData = point.avoidsData;
    if (PyObject *listed = settings.preferences.listedLogging.get())
      interceptListedLogging(tx_, listed);
  }

  // Empty if the trace must be repeated, up to the new stop.
  std::optional<Captured> run(std::optional<Stop> &stop, bool mayRetry) {
    interpreter_.stopAt(stop);
    const Ending ending = inputs_.frames.empty() ? traceCall() : traceFrames();
    if (recorder_)
      recorder_->endTrace(ending);
    if (ending.kind != Ending::Kind::Fatal && torchState(tx_).isOutdated)
      return std::nullopt;
    const bool isPastLimit = endsPastLimit(ending, stop);
    if (inputs_.callee && inputs_.frames.empty() && !isPastLimit && declinesCallee(ending))
      return result();
    if (const std::uint32_t step = cutForThreads(); step > 0 && mayRetry &&
                                                    ending.kind != Ending::Kind::Fatal &&
                                                    (!stop || step < stop->step)) {
      stop = cutAt(step);
      return std::nullopt;
    }
    if (const std::uint32_t step = readToBreakAt(tx_, ending.failure, interpreter_.endsAtBreak());
        step > 0 && mayRetry && ending.kind != Ending::Kind::Fatal &&
        (!stop || step < stop->step)) {
      stop = {step, BreakReason::TensorData, "what follows is better traced with its value"};
      return std::nullopt;
    }
    Status status = ending.failure ? Status(ending.failure) : Status(done);
    if (ending.kind == Ending::Kind::Break && canStep()) {
      region_->pauses =
          ending.failure.reason() == BreakReason::DeviceOrder && interpreter_.endsAtBreak();
      if (!region_->pauses)
        noteBreak(ending.failure);
      region_->capturesBelowStep =
          !region_->pauses && (!interpreter_.endsAtBreak() || hidesCalls(ending.failure.reason()));
      status = isPastLimit ? status : done;
    }
    if ((region_->reason || (status.failed() && status.failure().isBreak())) && forbidsBreaks())
      return refusal(status);
    if (!status.failed())
      status = compile(ending);
    if (!status.failed())
      return result();

    const Failure failure = status.failure();
    if (failure.isFatal())
      return giveUp(failure.error());
    const Activation *atFault = forbidsBreaks() ? nullptr : findFrameAtFault(ending, isPastLimit);
    if (const std::uint32_t step = atFault ? atFault->firstStep : capture_.stepToEndAt();
        mayRetry && step > 0 && (!stop || step < stop->step)) {
      stop = {step, failure.reason(), std::string(failure.detail())};
      return std::nullopt;
    }
    if (forbidsBreaks())
      return refusal(status);
    noteBreak(failure);
    leaveToCPython(retreatFrom(atFault));
    return result();
  }

private:
  bool forbidsBreaks() { return settings_.fullgraph || isErrorOnGraphBreakSet(tx_); }

  Var slot(std::size_t index, std::string name) {
    const auto number = static_cast<std::uint32_t>(index);
    tx_.sources.nameSlot(number, std::move(name));
    return tx_.wrap(inputs_.slots[index], tx_.sources.slot(number));
  }

  Ending traceCall() {
    const std::size_t named = inputs_.keywordCount();
    const std::size_t firstNamed = inputs_.slots.size() - named;
    Var target = slot(0, "target");
    VarList positional;
    for (std::size_t i = 1; i < firstNamed; ++i)
      positional.push_back(slot(i, fmt::format("args[{}]", i - 1)));
    llvm::SmallVector<Keyword, 8> keywords;
    for (std::size_t i = 0; i < named; ++i) {
      PyObject *name = PyTuple_GET_ITEM(inputs_.keywordNames, i);
      keywords.push_back({name, slot(firstNamed + i, fmt::format("L[{}]", show(name)))});
    }
    if (recorder_)
      recorder_->beginCall(target, {positional, keywords});
    return interpreter_.start(target, {positional, keywords});
  }

  Ending traceFrames() {
    for (PyObject *value : valuesToDropOnTime(inputs_.frames, inputs_.slots))
      interpreter_.cutAfterDropping(value);
    std::size_t base = 0;
    for (const FramePosition &position : inputs_.frames) {
      restoreFrame(position, base, &position == &inputs_.frames.back());
      base += kHeaderSlots + position.size;
    }
    startsUnderHandler_ |= tx_.runner->mayCatch();
    return interpreter_.resume();
  }

  void restoreFrame(const FramePosition &position, std::size_t base, bool innermost) {
    PyCodeObject *code = position.code->object;
    const std::string_view title = textOf(code->co_name);
    const auto header = [&](HeaderSlot which, const char *name) {
      return slot(base + which, fmt::format("frame({}).{}", title, name));
    };
    Frame *frame = Frame::make(tx_, code, header(kFunction, "function"));
    frame->names = header(kNames, "names");
    frame->handled = header(kHandled, "exception");
    frame->object = header(kFrameObject, "object");
    frame->size = position.size;
    for (std::uint32_t i = 0; i < position.size; ++i) {
      const std::size_t index = base + kHeaderSlots + i;
      const bool isLocal = i < position.code->localCount;
      const std::string owner = innermost ? "L" : fmt::format("frame({}).L", title);
      Var value =
          slot(index,
               isLocal ? fmt::format("{}[{}]", owner,
                                     show(cpython::localName(code, static_cast<int>(i))))
                       : fmt::format("frame({}).stack[{}]", title, i - position.code->localCount));
      frame->slots[i] = isLocal ? value : tx_.wrapIfPresent(value->real(), value->source());
    }
    auto *generator = position.code->isGenerator()
                          ? as<GeneratorVariable>(header(kGenerator, "generator"))
                          : nullptr;
    if (generator)
      generator->adopt(frame);
    interpreter_.restore({frame, position.code, position.ip, generator, position.hidden});
  }

  // A graph that ran on an item which another thread took is dropped. Where that cannot be done, or
  // has had to be, the item is taken in a region of its own. Gives the step to end at, or 0.
  std::uint32_t cutForThreads() {
    const std::uint32_t step = contention_.cutForTaking(tx_);
    region_->isExposed = effectsRestOnReads(tx_);
    region_->takesShared = step != 0;
    const bool needed = contended_ || torchState(tx_).errors.finish().changesOutside;
    return needed && settings_.compiler ? step : 0;
  }

  // And not at a stop that an earlier trace, which was, has asked for.
  bool endsPastLimit(const Ending &ending, const std::optional<Stop> &stop) {
    return ending.kind == Ending::Kind::Break &&
           ending.failure.reason() == BreakReason::TraceLimit &&
           (!stop || stop->step != tx_.step || tx_.limit.check(0).failed());
  }

  // For a call that CPython was about to make: leaves it that, if a region would gain nothing.
  bool declinesCallee(const Ending &ending) {
    const bool isWhole =
        ending.kind == Ending::Kind::Returned || ending.kind == Ending::Kind::Raised;
    if (isWhole && graphOf(tx_).nodes().empty()) {
      leaveToCPython({});
      return true;
    }
    if (ending.kind == Ending::Kind::Fatal || !blame_.foreseesLimit(region_->guards))
      return false;
    abandonGuards();
    return true;
  }

  // CPython is to run this frame, so that its callers can be captured without it.
  const Activation *findFrameAtFault(const Ending &ending, bool isPastLimit) {
    const llvm::ArrayRef<Activation> stack = interpreter_.stack();
    if (!isPastLimit && (ending.kind != Ending::Kind::Break || !recursesDeeply(stack)))
      return nullptr;
    const Activation *atFault = frameAtFault(stack, interpreter_.position());
    if (atFault)
      blame_.giveUp(atFault->code->object);
    return atFault;
  }

  Retreat retreatFrom(const Activation *atFault) const {
    Retreat retreat = Retreat::byOneFrame(inputs_);
    if (atFault)
      retreat.keptFrames =
          std::min<std::size_t>(retreat.keptFrames, atFault - interpreter_.stack().data());
    return retreat;
  }

  bool canStep() const {
    const llvm::ArrayRef<Activation> stack = interpreter_.stack();
    return !stack.empty() && StepCode::canRun(stack.back().instruction()) && !recursesDeeply(stack);
  }

  void noteBreak(Failure failure) {
    region_->reason = {failure.isBreak() ? failure.reason() : BreakReason::Instruction,
                       std::string(failure.detail())};
    for (const SourceLocation &location : interpreter_.breakLocation())
      region_->reason->stack.push_back({PyRef::borrow(location.code->co_filename), location.line,
                                        PyRef::borrow(location.code->co_name)});
  }

  Status compile(const Ending &ending) {
    VT_TRY(capture_.finish([&](Rebuilder &out) { return rebuild(out, ending); },
                           settings_.compiler.get()));
    return setExit(ending);
  }

  Result<Capture::Results> rebuild(Rebuilder &out, const Ending &ending) {
    if (ending.value)
      return out.values(llvm::ArrayRef<Var>(ending.value));
    Capture::Results slots;
    for (const Activation &activation : interpreter_.stack()) {
      const Frame &frame = *activation.frame;
      slots.append(
          {VT_TRY(out.value(frame.function)), out.load(tx_.sources.pinned(asObject(frame.code)))});
      slots.append(
          VT_TRY(out.values<VariableTracker>({frame.names, frame.handled, activation.generator})));
      slots.push_back(out.nothing());
      slots.append(VT_TRY(out.values(frame.values())));
    }
    // A frame object that tracing made is only needed if something else holds it.
    std::size_t base = 0;
    for (const Activation &activation : interpreter_.stack()) {
      Var object = activation.frame->object;
      if (object && (object->source() || out.isRebuilt(object)))
        slots[base + kFrameObject] = VT_TRY(out.value(object));
      base += kHeaderSlots + activation.frame->size;
    }
    return slots;
  }

  Status setExit(const Ending &ending) {
    for (const Activation &activation : interpreter_.stack())
      region_->frames.push_back(
          {activation.code, activation.ip, activation.frame->size, activation.hidden});
    switch (ending.kind) {
    case Ending::Kind::Returned: region_->exit = CachedRegion::Exit::Return; break;
    case Ending::Kind::Raised: region_->exit = CachedRegion::Exit::Raise; break;
    case Ending::Kind::Cut: region_->exit = CachedRegion::Exit::Continue; break;
    case Ending::Kind::Break:
    case Ending::Kind::Fatal:
      region_->exit = CachedRegion::Exit::Step;
      region_->step = StepCode::of(*region_->frames.back().code, region_->frames.back().ip);
      if (!region_->step.object)
        return tx_.fatal();
    }
    return done;
  }

  // Running the call in CPython is right whatever the guards say.
  void leaveToCPython(Retreat retreat) {
    region_->plan = {};
    region_->graph = {};
    region_->retreat = retreat;
    if (region_->guards.all().size() > kMostGuardsForNothing)
      abandonGuards();
  }

  void abandonGuards() {
    abandoned_ = std::exchange(region_, new CachedRegion);
    region_->reason = abandoned_->reason;
    region_->retreat = {abandoned_->retreat.keptFrames, true};
  }

  Captured giveUp(PyObject *error) {
    if (!startsUnderHandler_ || !isBackendError(error)) {
      restoreError(PyRef::borrow(error));
      return Captured();
    }
    // Thrown into the frames, the error could run a handler that eager code never reaches.
    if (PyErr_WarnFormat(PyExc_RuntimeWarning, 1,
                         "vartrack: %S; running the rest of the call in CPython", error) < 0)
      return Captured();
    return result();
  }

  Captured refusal(const Status &status) {
    if (status.failed())
      noteBreak(status.failure());
    return {region_, true};
  }

  Captured result() {
    CachedRegion &region = *region_;
    region.slotCount = inputs_.slots.size();
    region.keywordNames = PyRef::borrow(inputs_.keywordNames);
    region.bordersOnStreams = torchState(tx_).bordersOnStreams;
    region.checksData = torchState(tx_).checksData;
    if (region.exit == CachedRegion::Exit::CPython)
      region.program = GuardProgram(region.guards, region.plan.loads());
    if (recorder_)
      recorder_->noteProducts(region.guards, region.plan);
    region.guards.seal();
    region.sources.seal();
    Captured capture = {region_, false, interpreter_.position()};
    for (const auto &[code, line] : interpreter_.lines())
      capture.lines.push_back({PyRef::borrow(code->co_filename), line});
    return capture;
  }

  const CaptureSettings &settings_;
  Blame &blame_;
  const RegionInputs &inputs_;
  const bool contended_;
  const Contention contention_;
  RegionRef region_;
  RegionRef abandoned_; // The trace still refers to its sources.
  Capture capture_;
  Trace &tx_ = capture_.tx;
  Interpreter &interpreter_ = capture_.interpreter;
  std::unique_ptr<Recorder> recorder_;
  bool startsUnderHandler_ = inputs_.callee != nullptr; // The frames above it are unknown.
};

Captured captureUntil(std::optional<Stop> stop, const CaptureSettings &settings, Blame &blame,
                      History &history, const RegionInputs &inputs, const ResumePoint &point) {
  for (int attempt = 1;; ++attempt)
    if (auto capture =
            Attempt(settings, blame, history, inputs, point).run(stop, attempt < kMostAttempts))
      return std::move(*capture);
}

} // namespace

CaptureSettings CaptureSettings::with(Preferences wanted) const {
  CaptureSettings settings = *this;
  settings.dynamic = dynamic ? dynamic : wanted.dynamic;
  settings.preferences = std::move(wanted);
  return settings;
}

Captured captureRegion(const CaptureSettings &settings, Blame &blame, ResumePoint &point,
                       const RegionInputs &inputs) {
  std::optional<Stop> stop;
  if (forcedBreak.step > 0 && (forcedBreak.everywhere || inputs.frames.empty()))
    stop = {forcedBreak.step, BreakReason::Requested, "forced by a test"};
  return captureUntil(stop, settings, blame, point.history, inputs, point);
}

Captured captureUpTo(std::uint32_t step, const CaptureSettings &settings, const ResumePoint &point,
                     const RegionInputs &inputs) {
  History history = point.history;
  CaptureSettings uncompiled = settings;
  uncompiled.compiler = {};
  Blame nothing;
  return captureUntil(cutAt(step), uncompiled, nothing, history, inputs, point);
}

void forceBreakAt(std::uint32_t step, bool everywhere) { forcedBreak = {step, everywhere}; }

} // namespace vartrack
