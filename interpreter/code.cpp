// interpreter/code.cpp: what can be said of decoded code, whatever its encoding was.
#include "interpreter/code.h"

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/STLExtras.h>

namespace vartrack {
namespace {

bool fallsThrough(Op op) {
  return op != Op::Jump && op != Op::Return && op != Op::Raise && op != Op::Reraise;
}

// Whether some path through a handler stops handling the exception without raising again.
bool reachesSwallow(const Code &code, std::uint32_t start) {
  llvm::SmallDenseSet<std::uint32_t, 32> seen;
  llvm::SmallVector<std::uint32_t, 8> pending = {start};
  while (!pending.empty()) {
    const std::uint32_t index = pending.pop_back_val();
    if (index + 1 >= code.instructions.size() || !seen.insert(index).second)
      continue;
    const Instruction &instruction = code.instructions[index];
    if (instruction.op == Op::PopExcept && code.instructions[index + 1].op != Op::Reraise)
      return true;
    if (instruction.target != Instruction::kNone)
      pending.push_back(instruction.target);
    if (fallsThrough(instruction.op))
      pending.push_back(index + 1);
  }
  return false;
}

// A return that is jumped to may give anything, whatever the instruction before it loads.
bool givesOnlyFalse(const std::vector<Instruction> &instructions) {
  for (std::size_t i = 1; i < instructions.size(); ++i) {
    const Instruction &before = instructions[i - 1];
    PyObject *result = instructions[i].operand;
    if (!result && before.op == Op::LoadConst)
      result = before.operand;
    const bool givesFalse = result == Py_None || result == Py_False;
    const bool jumpsToReturn = before.target != Instruction::kNone &&
                               instructions[before.target].op == Op::Return &&
                               !instructions[before.target].operand;
    if (jumpsToReturn || (instructions[i].op == Op::Return && !givesFalse))
      return false;
  }
  return true;
}

} // namespace

std::uint32_t Code::indexAt(std::uint32_t unit) const {
  const auto found =
      llvm::partition_point(instructions, [&](const Instruction &i) { return i.unit < unit; });
  return static_cast<std::uint32_t>(found - instructions.begin());
}

void Code::analyzeHandlers() {
  for (Handler &handler : handlers) {
    if (instructions[handler.target].op != Op::PushExcInfo)
      continue;
    handler.isWith = instructions[handler.target + 1].op == Op::WithExceptStart;
    handler.maySwallow = !handler.isWith && reachesSwallow(*this, handler.target);
  }
  returnsOnlyFalse = givesOnlyFalse(instructions);
  mayActOnClose = !handlers.empty() ||
                  llvm::any_of(instructions, [](const Instruction &i) { return i.op == Op::Send; });
}

} // namespace vartrack
