// interpreter/step_code.cpp: writes the code with which CPython runs one instruction.
#include "interpreter/bytecode.h"

#include <llvm/ADT/STLExtras.h>
#include <opcode.h>

namespace vartrack {
namespace {

using bytecode::kBytesPerUnit;

#if PY_MINOR_VERSION < 14
constexpr int kLoadAnything = LOAD_ASSERTION_ERROR;
#else
constexpr int kLoadAnything = LOAD_SMALL_INT;
#endif
constexpr int kExitUnits = 2;

// Overwrites code that is all NOP to begin with.
class Writer {
public:
  explicit Writer(llvm::ArrayRef<std::uint8_t> original) : original_(original) {
    moveTo(static_cast<int>(original.size()) / kBytesPerUnit);
  }

  int unit() const { return unit_; }
  llvm::ArrayRef<std::uint8_t> bytes() const { return bytes_; }

  void moveTo(int unit) {
    for (unit_ = unit; bytes_.size() < offset();)
      bytes_.insert(bytes_.end(), {NOP, 0});
  }
  void write(int opcode, int arg = 0, int caches = 0) {
    moveTo(unit_ + 1);
    bytes_[offset() - 2] = static_cast<std::uint8_t>(opcode);
    bytes_[offset() - 1] = static_cast<std::uint8_t>(arg);
    for (int i = 0; i < caches; ++i)
      write(CACHE);
  }
  void copyUpTo(int end) {
    while (unit_ < end)
      write(original_[offset()], original_[offset() + 1]);
  }
  // Gives the unit at which the frame then stands.
  int writeExit() {
    write(kLoadAnything);
    write(YIELD_VALUE);
    return unit_;
  }

private:
  std::size_t offset() const { return static_cast<std::size_t>(unit_) * kBytesPerUnit; }

  llvm::ArrayRef<std::uint8_t> original_;
  std::vector<std::uint8_t> bytes_;
  int unit_ = 0;
};

// An exception table of one entry, whose handler starts with nothing else on the stack.
std::vector<std::uint8_t> catchAll(int start, int end, int target) {
  using bytecode::kTableBits;
  constexpr int kMore = 1 << kTableBits;
  constexpr int kStartOfEntry = kMore << 1;
  constexpr int kWidest = 4 * kTableBits;
  std::vector<std::uint8_t> table;
  for (const int number : {start, end - start, target, 0})
    for (int shift = kWidest; shift >= 0; shift -= kTableBits)
      if (shift == 0 || number >> shift != 0)
        table.push_back((number >> shift & (kMore - 1)) | (shift > 0 ? kMore : 0));
  table[0] |= kStartOfEntry;
  return table;
}

void writeInstruction(Writer &out, const Instruction &instruction, int opcode, int end) {
  const int unit = static_cast<int>(instruction.unit);
  const bool jumps = instruction.target != Instruction::kNone;
  if (!jumps && !instruction.owesBool)
    return out.copyUpTo(end);
  out.moveTo(unit);
#if PY_MINOR_VERSION >= 13
  constexpr int kToBoolCaches = 3;
  if (bytecode::takesTruth({opcode}))
    out.write(TO_BOOL, 0, kToBoolCaches);
#endif
  if (instruction.op == Op::Jump)
    return out.write(JUMP_FORWARD, kExitUnits);
  out.write(jumps ? bytecode::forwardOpcode(instruction.op) : opcode, jumps ? kExitUnits : 0,
            end - unit - 1);
}

} // namespace

bool StepCode::canRun(const Instruction &instruction) {
  // A Pop may come before a generator's prologue has ended.
  return !llvm::is_contained<std::initializer_list<Op>>({Op::Return, Op::Yield, Op::Nop, Op::Pop},
                                                        instruction.op);
}

// The instruction keeps its place, so lines and columns are right. All else becomes NOP, except
// the prologue, from which CPython learns which locals are cells.
StepCode StepCode::of(const Code &code, std::uint32_t index) {
  const PyRef plain = PyRef::steal(PyCode_GetCode(code.object));
  if (!plain)
    return {};
  const auto original = bytecode::bytesOf(plain.get());
  const Instruction &instruction = code.instructions[index];
  const std::size_t end = index + 1 < code.instructions.size()
                              ? code.instructions[index + 1].firstUnit
                              : original.size() / kBytesPerUnit;
  StepCode step = {.firstUnit = static_cast<int>(instruction.firstUnit) - 1};
  Writer out(original);
  out.moveTo(0);
  out.copyUpTo(code.object->_co_firsttraceable + 1);
  out.moveTo(step.firstUnit);
  // RESUME lets signals in, and tells a profiler of the call that the yield will end.
  out.write(RESUME);
  writeInstruction(out, instruction, original[std::size_t{instruction.unit} * kBytesPerUnit],
                   static_cast<int>(end));
  const int covered = out.unit();
  out.writeExit();
  for (const int opcode : bytecode::landingOf(instruction.op))
    out.write(opcode);
  step.unitAfterJump = out.writeExit();
  // An exception is yielded too, since one that left the frame would take the locals with it.
  const int handler = out.unit();
  out.write(YIELD_VALUE);
  step.unitAfterError = out.unit();
  out.write(NOP); // CPython looks at the instruction after a yield.
  step.object =
      bytecode::replace(code.object, out.bytes(), catchAll(step.firstUnit, covered, handler));
  return step;
}

} // namespace vartrack
