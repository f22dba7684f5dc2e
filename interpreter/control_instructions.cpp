// interpreter/control_instructions.cpp: the stack, jumps, loops, and leaving a frame.
#include "interpreter/instructions.h"
#include "interpreter/interpreter.h"
#include "sources/source.h"
#include "variables/core/protocols.h"
#include "variables/core/tensor_truth.h"
#include "variables/iterator.h"

namespace vartrack {
namespace {

Status nop(Interpreter &in, const Instruction &) { return in.next(); }

Status pop(Interpreter &in, const Instruction &) {
  in.drop(in.peek());
  in.pop();
  return in.next();
}

Status pushNull(Interpreter &in, const Instruction &) { return in.produce(0, nullptr); }

Status copy(Interpreter &in, const Instruction &i) { return in.produce(0, in.peek(i.arg)); }

Status swap(Interpreter &in, const Instruction &i) {
  std::swap(in.peek(), in.peek(i.arg));
  return in.next();
}

Status jump(Interpreter &in, const Instruction &i) { return in.jump(i); }

// Pops a value that was only tested, which may be the last of it.
void popTested(Interpreter &in) {
  Var tested = in.peek();
  in.pop();
  if (tested->source() && !tested->source()->base &&
      !llvm::is_contained(in.frame().values(), tested))
    in.drop(tested);
}

// Whether every path from an instruction soon comes to a `raise`. It need not be sure: where the
// graph's check fails, CPython runs whatever is there.
bool onlyRaises(const Code &code, std::uint32_t at, int &budget) {
  for (; budget-- > 0 && at < code.instructions.size(); ++at) {
    const Instruction &instruction = code.instructions[at];
    if (instruction.op == Op::Raise || instruction.op == Op::Return || instruction.op == Op::Yield)
      return instruction.op == Op::Raise;
    if (instruction.op == Op::Jump && instruction.target > at)
      at = instruction.target - 1;
    else if (instruction.target != Instruction::kNone &&
             (instruction.target <= at || !onlyRaises(code, instruction.target, budget)))
      return false;
  }
  return false;
}

// The truth of the value that a jump tests. It jumps if that is `jumpsOn`.
Result<bool> truthForJump(Interpreter &in, const Instruction &i, bool jumpsOn) {
  constexpr int kLongestArm = 200;
  Var tested = in.peek()->realized();
  if (tested->kind() == VariableTracker::Kind::Tensor ||
      tested->kind() == VariableTracker::Kind::Number)
    for (const auto &[arm, otherTruth] :
         {std::pair(in.top().ip + 1, jumpsOn), std::pair(i.target, !jumpsOn)})
      if (int budget = kLongestArm; onlyRaises(*in.top().code, arm, budget) &&
                                    VT_TRY(checkTruth(in.tx(), tested, otherTruth)))
        return otherTruth;
  return truth(in.tx(), tested);
}

template <bool Wanted, bool KeepsOnJump = false>
Status jumpIf(Interpreter &in, const Instruction &i) {
  const bool taken = VT_TRY(truthForJump(in, i, Wanted)) == Wanted;
  if (!taken || !KeepsOnJump)
    popTested(in);
  return taken ? in.jump(i) : in.next();
}

template <bool Wanted> Status jumpIfNone(Interpreter &in, const Instruction &i) {
  const bool taken = isNone(in.tx(), in.peek()) == Wanted;
  popTested(in);
  return taken ? in.jump(i) : in.next();
}

template <bool Yielding> Status leave(Interpreter &in, const Instruction &i) {
  if (i.operand)
    return in.leave(in.tx().pinned(i.operand), Yielding);
  Var value = in.peek();
  in.pop();
  return in.leave(value, Yielding);
}

Status send(Interpreter &in, const Instruction &) {
  Trace &tx = in.tx();
  Var receiver = in.peek(2);
  if (auto *generator = as<GeneratorVariable>(receiver))
    return in.deliver(1, generator->send(tx, in.peek()));
  if (isNone(tx, in.peek()) && lookupSpecial(tx, receiver, "__next__"_py))
    return in.deliver(1, advance(tx, receiver));
  return in.deliver(1, callMethod(tx, receiver, "send"_py, {in.peekMany(1)}));
}

Status getIterator(Interpreter &in, const Instruction &) {
  return in.deliver(1, getIter(in.tx(), in.peek()));
}

Status getDelegate(Interpreter &in, const Instruction &i) {
  if (hasBuiltinType(in.tx(), in.peek(), &PyCoro_Type))
    return in.tx().unsupported(BreakReason::Coroutine, "yield from a coroutine");
  return getIterator(in, i);
}

Status forIter(Interpreter &in, const Instruction &i) {
  auto *builtin = as<IteratorVariable>(in.peek());
  if (!builtin)
    return in.deliver(0, advance(in.tx(), in.peek()));
  if (Var item = VT_TRY(builtin->next(in.tx())))
    return in.produce(0, item);
  in.pop();
  return in.jump(i);
}

constexpr InstructionRow kRows[] = {
    {Op::Nop, nop},
    {Op::Pop, pop},
    {Op::PushNull, pushNull},
    {Op::Copy, copy},
    {Op::Swap, swap},
    {Op::Jump, jump},
    {Op::JumpIfTrue, jumpIf<true>},
    {Op::JumpIfFalse, jumpIf<false>},
    {Op::JumpIfTrueOrPop, jumpIf<true, true>},
    {Op::JumpIfFalseOrPop, jumpIf<false, true>},
    {Op::JumpIfNone, jumpIfNone<true>},
    {Op::JumpIfNotNone, jumpIfNone<false>},
    {Op::Return, leave<false>},
    {Op::Yield, leave<true>},
    {Op::Send, send},
    {Op::GetIter, getIterator},
    {Op::GetYieldFromIter, getDelegate},
    {Op::ForIter, forIter},
};

} // namespace

llvm::ArrayRef<InstructionRow> controlInstructions() { return kRows; }

} // namespace vartrack
