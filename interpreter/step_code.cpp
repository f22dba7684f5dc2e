// interpreter/step_code.cpp: writes the code with which CPython runs one instruction.
#include "interpreter/bytecode.h"

#include <llvm/ADT/STLExtras.h>
#include <opcode.h>

namespace vartrack {
namespace {

using bytecode::kBytesPerUnit;
using bytecode::kTableBits;
using bytecode::kTableMore;

#if PY_MINOR_VERSION < 14
constexpr int kLoadAnything = LOAD_ASSERTION_ERROR;
#else
constexpr int kLoadAnything = LOAD_SMALL_INT;
#endif
// The length of what writeExit() writes, over which a jump that is taken goes.
constexpr int kExitUnits = 2;

class Writer {
public:
  explicit Writer(llvm::ArrayRef<std::uint8_t> original) : original_(original) {}

  int unit() const { return static_cast<int>(bytes_.size()) / kBytesPerUnit; }
  llvm::ArrayRef<std::uint8_t> bytes() const { return bytes_; }

  void write(int opcode, int arg = 0, int caches = 0) {
    bytes_.insert(bytes_.end(),
                  {static_cast<std::uint8_t>(opcode), static_cast<std::uint8_t>(arg)});
    for (int i = 0; i < caches; ++i)
      write(CACHE);
  }
  void pad(int units) {
    for (int i = 0; i < units; ++i)
      write(NOP);
  }
  // These units of the original.
  void copy(std::size_t first, std::size_t end) {
    llvm::append_range(bytes_,
                       original_.slice(first * kBytesPerUnit, (end - first) * kBytesPerUnit));
  }
  // Gives the unit at which the frame then stands.
  int writeExit() {
    write(kLoadAnything);
    write(YIELD_VALUE);
    return unit();
  }

private:
  llvm::ArrayRef<std::uint8_t> original_;
  std::vector<std::uint8_t> bytes_;
};

// A table of locations that gives each of `units` the lines and columns of one unit of `code`.
// CPython's InternalDocs/code_objects.md describes the format.
std::vector<std::uint8_t> locatedAt(PyCodeObject *code, int unit, int units) {
  constexpr int kLongForm = 0xF0, kNoLocation = 0xF8, kMostUnits = 8;
  int line = -1, column = -1, endLine = -1, endColumn = -1;
  PyCode_Addr2Location(code, unit * kBytesPerUnit, &line, &column, &endLine, &endColumn);
  std::vector<std::uint8_t> table;
  for (int step = line - code->co_firstlineno; units > 0; units -= kMostUnits, step = 0) {
    table.push_back((line < 0 ? kNoLocation : kLongForm) | (std::min(units, kMostUnits) - 1));
    if (line < 0)
      continue;
    for (int number :
         {2 * std::abs(step) + (step < 0), endLine - line, column + 1, endColumn + 1}) {
      for (; number >= kTableMore; number >>= kTableBits)
        table.push_back(kTableMore | (number & (kTableMore - 1)));
      table.push_back(number);
    }
  }
  return table;
}

// An exception table of one entry, whose handler starts with nothing else on the stack.
std::vector<std::uint8_t> catchAll(int start, int end, int target) {
  constexpr int kStartOfEntry = kTableMore << 1;
  constexpr int kWidest = 4 * kTableBits;
  std::vector<std::uint8_t> table;
  for (const int number : {start, end - start, target, 0})
    for (int shift = kWidest; shift >= 0; shift -= kTableBits)
      if (shift == 0 || number >> shift != 0)
        table.push_back((number >> shift & (kTableMore - 1)) | (shift > 0 ? kTableMore : 0));
  table[0] |= kStartOfEntry;
  return table;
}

void writeInstruction(Writer &out, const Instruction &instruction, int opcode, int end) {
  const int unit = static_cast<int>(instruction.unit);
  const bool jumps = instruction.target != Instruction::kNone;
  if (!jumps && !instruction.owesBool)
    return out.copy(instruction.firstUnit, end);
  out.pad(unit - static_cast<int>(instruction.firstUnit));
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

// These add no entry to the traceback, so there would be no telling which one to correct.
bool raisesAgain(const Instruction &instruction) {
  return instruction.op == Op::Reraise || (instruction.op == Op::Raise && instruction.arg == 0);
}

} // namespace

bool StepCode::canRun(const Instruction &instruction) {
  // A Pop may come before a generator's prologue has ended.
  return !llvm::is_contained<std::initializer_list<Op>>({Op::Return, Op::Yield, Op::Nop, Op::Pop},
                                                        instruction.op);
}

// Of the rest only the prologue stays, from which CPython learns which locals are cells.
StepCode StepCode::of(const Code &code, std::uint32_t index, bool inPlace) {
  inPlace |= raisesAgain(code.instructions[index]);
  const PyRef plain = PyRef::steal(PyCode_GetCode(code.object));
  if (!plain)
    return {};
  const auto original = bytecode::bytesOf(plain.get());
  const Instruction &instruction = code.instructions[index];
  const std::size_t end = index + 1 < code.instructions.size()
                              ? code.instructions[index + 1].firstUnit
                              : original.size() / kBytesPerUnit;
  const int before = static_cast<int>(instruction.firstUnit) - 1;
  Writer out(original);
  out.copy(0, std::min(before, code.object->_co_firsttraceable + 1));
  if (inPlace)
    out.pad(before - out.unit());
  StepCode step = {.firstUnit = out.unit(), .omittedUnits = before - out.unit()};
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
  std::vector<std::uint8_t> locations;
  if (inPlace)
    out.pad(static_cast<int>(original.size()) / kBytesPerUnit - out.unit());
  else
    locations = locatedAt(code.object, static_cast<int>(instruction.unit), out.unit());
  step.object =
      bytecode::replace(code.object, out.bytes(), catchAll(step.firstUnit, covered, handler),
                        inPlace ? bytecode::bytesOf(code.object->co_linetable)
                                : llvm::ArrayRef<std::uint8_t>(locations));
  return step;
}

void StepCode::correctTraceback(PyObject *exception) const {
  if (const PyRef first = PyRef::steal(PyException_GetTraceback(exception)))
    reinterpret_cast<PyTracebackObject *>(first.get())->tb_lasti += omittedUnits * kBytesPerUnit;
}

} // namespace vartrack
