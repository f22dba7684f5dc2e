// interpreter/calls.cpp: pushing the frames that trackers ask for.
#include "interpreter/arguments.h"
#include "interpreter/inline_rules.h"
#include "models/torch/region.h"
#include "sources/source.h"
#include "support/cpython.h"
#include "support/cpython_dialect.h"
#include "variables/core/protocols.h"
#include "variables/exception.h"
#include "variables/function.h"

namespace vartrack {
namespace {

using State = GeneratorVariable::State;

constexpr Var kPushed = nullptr;

// So close to the recursion limit, only CPython can tell which call is one too many.
constexpr int kRecursionMargin = 40;
// Each tensor operation and each exception looks at all the frames.
constexpr std::size_t kMostFrames = 2000;

} // namespace

Result<Var> Interpreter::settle(Outcome outcome) {
  if (outcome.failure())
    return outcome.failure();
  return outcome.value() ? outcome.value() : begin(*outcome.request());
}

Result<Var> Interpreter::begin(const Request &request) {
  switch (request.kind) {
  case Request::Kind::Call: return beginCall(request);
  case Request::Kind::Send: return beginSend(request);
  case Request::Kind::Throw: return beginThrow(request);
  }
  Py_UNREACHABLE();
}

Result<Var> Interpreter::beginCall(const Request &request) {
  FunctionVariable *function = request.function;
  PyCodeObject *object = function->guardedCode(tx_);
  if (!function->isHidden()) {
    const Decision &decision = decide(tx_, function);
    switch (decision.treatment) {
    case Treatment::Inline: break;
    case Treatment::Skip:
      return tx_.unsupported(BreakReason::SkippedFunction, "{}: {}", function->describe(),
                             decision.reason);
    case Treatment::Disable:
      return tx_.unsupported(BreakReason::DisabledFunction, "{}: {}", function->describe(),
                             decision.reason);
    case Treatment::AllowInGraph: return settle(callAsOpaqueNode(tx_, function, request.args));
    case Treatment::AssumeConstant:
      return settle(callAssumingConstant(tx_, function, request.args));
    case Treatment::Substitute:
      return settle(call(tx_, tx_.pinned(decision.substitute), request.args));
    }
  }
  if ((object->co_flags & (CO_COROUTINE | CO_ASYNC_GENERATOR | CO_ITERABLE_COROUTINE)) != 0)
    return tx_.unsupported(BreakReason::Coroutine, "a call of {}", function->describe());
  if ((object->co_flags & CO_OPTIMIZED) == 0 && !request.names)
    return tx_.unsupported(BreakReason::FrameAccess, "{} is the code of no function",
                           function->describe());

  const Code &code = Code::of(object);
  Frame *frame = Frame::make(tx_, object, function);
  frame->names = request.names;
  VT_TRY(bindArguments(tx_, function, code, request.args, *frame));
  if (code.isGenerator()) {
    frame->nextUnit = code.instructions[code.entry].firstUnit;
    auto *generator = tx_.make<GeneratorVariable>(tx_, frame);
    if (code.mayActOnClose && !function->isHidden())
      generators_.push_back(generator);
    return generator;
  }
  VT_TRY(pushFrame(frame, code, code.entry, nullptr));
  return kPushed;
}

Result<Var> Interpreter::beginSend(const Request &request) {
  Frame *frame = request.generator->frame(tx_);
  const Code &code = Code::of(frame->code);
  if (!as<FunctionVariable>(frame->function)->isHidden() && request.generator->source() &&
      decisionFor(asObject(frame->code)).treatment != Treatment::Inline)
    return tx_.unsupported(BreakReason::SkippedFunction, "the generator {}",
                           textOf(frame->code->co_qualname));
  VT_TRY(pushFrame(frame, code, code.indexAt(frame->nextUnit), request.generator));
  push(request.value);
  return kPushed;
}

Result<Var> Interpreter::beginThrow(const Request &request) {
  GeneratorVariable *generator = request.generator;
  Frame *frame = generator->frame(tx_);
  const Code &code = Code::of(frame->code);
  std::uint32_t ip = code.indexAt(frame->nextUnit) - 1;
  Failure thrown = Failure::raised(tx_.arena, request.value);

  // Inside `yield from`, the delegate gets the exception first.
  if (generator->state(tx_) == State::Suspended && code.instructions[ip - 1].op == Op::Send) {
    const bool closing = tx_.matches(thrown, PyExc_GeneratorExit);
    Var method = VT_TRY(tx_.await(
        getAttrOr(tx_, frame->values().back(), closing ? "close"_py : "throw"_py, tx_.none())));
    if (!isNone(tx_, method)) {
      generator->setState(tx_, State::Running);
      Result<Var> answer =
          tx_.await(call(tx_, method, {llvm::ArrayRef<Var>(&request.value, closing ? 0 : 1)}));
      generator->setState(tx_, State::Suspended);
      if (answer.failed() ? !answer.failure().isRaised() : !closing)
        return answer;
      thrown = answer.failed() ? answer.failure() : thrown;
    }
    if (cpython::kThrownStopIterationEndsDelegation || (!closing && !isNone(tx_, method)))
      --ip;
  }
  if (Var handled = as<ExceptionVariable>(frame->handled); handled && handled != thrown.exception())
    as<ExceptionVariable>(thrown.exception())->setMember(tx_, ExceptionVariable::kContext, handled);
  VT_TRY(pushFrame(frame, code, ip, generator));
  thrown_ = thrown;
  return kPushed;
}

Status Interpreter::pushFrame(Frame *frame, const Code &code, std::uint32_t ip,
                              GeneratorVariable *generator) {
  if (static_cast<int>(stack_.size()) + kRecursionMargin >= cpython::recursionRemaining())
    return tx_.unsupported(BreakReason::TraceLimit, "calls that come close to the recursion limit");
  if (stack_.size() >= kMostFrames)
    return tx_.unsupported(BreakReason::TraceLimit, "more than {} nested calls", kMostFrames);
  Activation activation = {frame, &code, ip, generator,
                           as<FunctionVariable>(frame->function)->isHidden()};
  activation.firstStep = tx_.step;
  activation.startedAfter = executed_;
  if (activation.hidden && nesting_ == 0) {
    const bool inherits = !stack_.empty() && top().origin;
    activation.origin = {mark_, frame_ ? frame_->size : 0, inherits ? top().origin->step : step_};
    ++origins_;
  }
  if (generator)
    generator->setState(tx_, State::Running);
  if (!unnamedArguments_.empty() && !activation.hidden)
    nameArguments(*frame);
  restore(activation);
  return done;
}

// Raising again after a handler's clean-up goes back to where the exception came from.
std::uint32_t Interpreter::currentUnit() {
  const Instruction &last = top().instruction();
  Var origin = last.op == Op::Reraise && last.arg > 0 ? peek(last.arg + 1) : nullptr;
  const bool restores = origin && (!origin->source() || isPinned(origin->source()));
  return restores ? cpython::unitOfStackValue(origin->real()) : last.unit;
}

void Interpreter::popFrame() {
  origins_ -= top().origin ? 1 : 0;
  frame_->running = false;
  frame_->lastUnit = currentUnit();
  stack_.pop_back();
  frame_ = stack_.empty() ? nullptr : top().frame;
}

// Messages call an argument after the first parameter that receives it.
void Interpreter::nameArguments(const Frame &frame) {
  constexpr std::size_t kDeepest = 8;
  llvm::erase_if(unnamedArguments_, [&](Var argument) {
    const auto *slot = argument->source() ? get_if<step::Slot>(&argument->source()->step) : nullptr;
    for (int i = 0; slot && i < frame.code->co_argcount; ++i)
      if (frame.slots[i] && frame.slots[i]->source() == argument->source()) {
        tx_.sources.relabelSlot(slot->index,
                                fmt::format("L['{}']", textOf(cpython::localName(frame.code, i))));
        return true;
      }
    return stack_.size() > kDeepest;
  });
}

} // namespace vartrack
