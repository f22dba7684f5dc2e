// interpreter/inspection.cpp: what trackers and the frontend ask about the frame stack.
#include "interpreter/interpreter.h"

#include "side_effects/rebuilder.h"
#include "support/cpython.h"
#include "variables/builtin.h"
#include "variables/containers/dict.h"
#include "variables/objects/exception.h"
#include "variables/objects/function.h"
#include "variables/protocols.h"

namespace vartrack {

namespace {

// Whether `at` starts an `except Name:` for a builtin class that GeneratorExit does not match.
bool isClauseForErrors(Trace &tx, const Frame &frame, const Instruction *at) {
  if (at[0].op != Op::LoadGlobal || at[1].op != Op::CheckExcMatch || at[2].op != Op::JumpIfFalse)
    return false;
  auto *function = as<FunctionVariable>(frame.function);
  Var name = function ? function->lookupGlobal(tx, at[0].operand) : nullptr;
  PyObject *type = name ? name->realized()->real() : nullptr;
  return type && PyExceptionClass_Check(type) &&
         !PyType_IsSubtype(asType(PyExc_GeneratorExit), asType(type));
}

// Whether GeneratorExit would pass every handler around a suspended frame without running its body.
bool closesUnnoticed(Trace &tx, const Frame &frame) {
  const Code &code = Code::of(frame.code);
  const Instruction *const first = code.instructions.data();
  const Instruction *at = first + code.indexAt(frame.nextUnit) - 1;
  while (const Handler *handler = code.handlerOf(*at)) {
    at = first + handler->target;
    if (at->op == Op::Copy && at[1].op == Op::PopExcept) {
      at += 2;
    } else if (at->op == Op::PushExcInfo) {
      for (++at; isClauseForErrors(tx, frame, at);)
        at = first + at[2].target;
    }
    if (at->op != Op::Reraise)
      return false;
  }
  return true;
}

} // namespace
namespace {

bool firstIsInCell(const Code &code) { return !code.cells.empty() && code.cells[0] == 0; }

} // namespace

void Interpreter::frames(llvm::SmallVectorImpl<FrameView> &out) const {
  for (const Activation &activation : stack_) {
    if (activation.hidden)
      continue;
    const Frame &frame = *activation.frame;
    Var first = frame.code->co_argcount > 0 ? frame.slots[0] : nullptr;
    if (first && firstIsInCell(*activation.code))
      first = first->source() ? nullptr : llvm::cast<CellVariable>(first)->contents(tx_);
    out.push_back(
        {asObject(frame.code), activation.instruction().line, frame.function, first, &frame});
  }
}

Var Interpreter::handledException() {
  for (const Activation &activation : llvm::reverse(stack_))
    if (!isNone(tx_, activation.frame->handled))
      return activation.frame->handled;
  return ambientException(tx_);
}

Result<std::pair<Var, Var>> Interpreter::superArguments() {
  if (stack_.empty() || top().hidden)
    return tx_.unsupported(BreakReason::FrameAccess, "super() outside a method");
  const Code &code = *top().code;
  if (code.object->co_argcount == 0)
    return tx_.raise(PyExc_RuntimeError, "super(): no arguments");
  Var self =
      firstIsInCell(code) ? as<CellVariable>(frame_->slots[0])->contents(tx_) : frame_->slots[0];
  if (!self || !self->pythonType())
    return tx_.unsupported(BreakReason::FrameAccess,
                           "super() after its first argument was deleted");
  for (std::uint32_t i = code.localCount - code.freeCount; i < code.localCount; ++i)
    if (cpython::localName(code.object, static_cast<int>(i)) == "__class__"_py) {
      Var cls = as<CellVariable>(frame_->slots[i])->contents(tx_);
      if (!cls)
        return tx_.raise(PyExc_RuntimeError, "super(): empty __class__ cell");
      if (!hasBuiltinType(tx_, cls, &PyType_Type))
        return tx_.unsupported(BreakReason::FrameAccess,
                               "super() with a __class__ that is no class");
      return std::pair(cls, self);
    }
  return tx_.raise(PyExc_RuntimeError, "super(): __class__ cell not found");
}

// An error of a graph that is not repeated is thrown where the region began, so a handler that
// was open then counts until the region ends.
bool Interpreter::mayCatch() {
  return startedUnderHandler_ || llvm::any_of(stack_, [&](const Activation &activation) {
           return !activation.hidden &&
                  handlerMaySwallow(*activation.code, *activation.frame, activation.ip);
         });
}

bool Interpreter::handlerMaySwallow(const Code &code, const Frame &frame, std::uint32_t ip) {
  const Handler *handler = code.handlerOf(code.instructions[ip]);
  for (std::size_t steps = 0; handler && steps < code.handlers.size(); ++steps) {
    const std::uint32_t kept = code.localCount + handler->depth;
    if (handler->maySwallow ||
        (handler->isWith && kept <= frame.size &&
         exitMaySwallow(frame.values().take_front(kept).take_back(kExitSlots))))
      return true;
    handler = code.handlerOf(code.instructions[handler->target]);
  }
  return false;
}

bool Interpreter::exitMaySwallow(llvm::ArrayRef<Var> exit) {
  Var callable = exit[0];
  Var receiver = exit.size() > 1 ? exit[1] : nullptr;
  if (!receiver) {
    auto *method = as<MethodVariable>(callable);
    if (!method)
      return true;
    callable = method->function();
    receiver = method->receiver();
  }
  auto *function = as<FunctionVariable>(callable);
  if (!function)
    return !as<BuiltinVariable>(callable);
  if (Code::of(function->guardedCode(tx_)).returnsOnlyFalse)
    return false;
  // With contextlib.contextmanager, the generator's own handlers decide.
  if (textOf(function->code()->co_qualname) != "_GeneratorContextManager.__exit__")
    return true;
  DictVariable *attributes = receiver->realized()->instanceDict(tx_);
  auto *generator =
      attributes ? as<GeneratorVariable>(attributes->lookupName(tx_, "gen"_py)) : nullptr;
  if (!generator || generator->state(tx_) != GeneratorVariable::State::Suspended)
    return !generator;
  const Frame &frame = *generator->frame(tx_);
  const Code &code = Code::of(frame.code);
  return handlerMaySwallow(code, frame, code.indexAt(frame.nextUnit) - 1);
}

GeneratorVariable *Interpreter::abandonedGenerator(const Rebuilder &out) {
  for (GeneratorVariable *generator : generators_) {
    if (out.isRebuilt(generator) || generator->state(tx_) != GeneratorVariable::State::Suspended)
      continue;
    if (!closesUnnoticed(tx_, *generator->frame(tx_)))
      return generator;
  }
  return nullptr;
}

} // namespace vartrack
