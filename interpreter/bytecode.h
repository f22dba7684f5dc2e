// interpreter/bytecode.h: the encoding of this CPython's instructions.
#pragma once

#include "interpreter/code.h"
#include "support/cpython_frames.h"

#include <vector>

namespace vartrack::bytecode {

using cpython::kBytesPerUnit;
constexpr int kBitsPerByte = 8;
// Each byte of a table of handlers or locations holds this many bits of a number, and above them
// a flag that says whether more follow.
constexpr int kTableBits = 6;
constexpr int kTableMore = 1 << kTableBits;

// One opcode, with its EXTENDED_ARGs before it and its inline caches after it.
struct Word {
  int opcode;
  std::uint32_t arg;
  std::uint32_t firstUnit, unit, endUnit;
};

// As they were compiled, whatever CPython has specialized or instrumented since.
std::vector<Word> read(PyCodeObject *code);

// A word's meaning alone. Until all are decoded, `target` is a code unit.
Instruction translate(const Word &word, PyCodeObject *code);

// Whether a word only prepares the next one, and so belongs to its instruction.
bool isPrefix(const Word &word, const Word &next);
// Whether a word is a comparison that makes its result a bool.
bool comparesToBool(const Word &word);
// Whether a word takes its operand's truth, which since Python 3.13 has to be a bool already.
bool takesTruth(const Word &word);
// Whether a handler that starts here does only what leaving a generator or a delegate implies.
bool isImpliedHandler(const Word &word);
// The words at a jump's target that finish its work: those that end a loop or a `yield from`.
llvm::ArrayRef<int> landingOf(Op op);
// The opcode that makes an instruction's jump forwards.
int forwardOpcode(Op op);

// The same function with other instructions and tables. Empty, with an error pending, on failure.
PyRef replace(PyCodeObject *code, llvm::ArrayRef<std::uint8_t> units,
              llvm::ArrayRef<std::uint8_t> handlers, llvm::ArrayRef<std::uint8_t> locations);

llvm::ArrayRef<std::uint8_t> bytesOf(PyObject *bytes);

} // namespace vartrack::bytecode
