// interpreter/code.h: a code object's bytecode, decoded once into instructions of our own.
//
// The decoder hides encodings, inline caches and prefixes. Everything here borrows from the code
// object, and is freed along with it.
#pragma once

#include "support/python.h"

#include <cstdint>
#include <vector>

namespace vartrack {

enum class Op : std::uint8_t {
  // The stack, and control flow.
  Nop,
  Pop,
  PushNull,
  Copy,
  Swap,
  Jump,
  JumpIfTrue,
  JumpIfFalse,
  JumpIfNone,
  JumpIfNotNone,
  JumpIfTrueOrPop,
  JumpIfFalseOrPop,
  Return, // Its operand, if it has one.
  Yield,
  Send,
  GetIter,
  GetYieldFromIter,
  ForIter,
  // Variables.
  LoadConst,
  LoadFast,
  StoreFast,
  DeleteFast,
  TakeFast,
  LoadTwoFast,
  StoreTwoFast,
  StoreAndLoadFast,
  MakeCell,
  LoadDeref,
  StoreDeref,
  DeleteDeref,
  LoadClassDeref,
  LoadLocals,
  LoadEntryOrDeref,
  LoadEntryOrGlobal,
  LoadGlobal,
  StoreGlobal,
  DeleteGlobal,
  LoadName,
  StoreName,
  DeleteName,
  SetupAnnotations,
  LoadBuildClass,
  ImportName,
  ImportFrom,
  // Operations on objects.
  LoadAttr,
  LoadSuperAttr,
  LoadSpecial,
  StoreAttr,
  DeleteAttr,
  GetItem,
  StoreItem,
  DeleteItem,
  GetSlice,
  StoreSlice,
  Unary,
  ToBool,
  Not,
  Binary,
  InPlace,
  Compare,
  CompareToBool,
  Is,
  Contains,
  Call,
  CallUnpacked,
  MakeFunction,
  SetFunctionPart,
  // Building and taking apart.
  BuildTuple,
  BuildList,
  BuildSet,
  BuildMap,
  BuildConstKeyMap,
  BuildSlice,
  BuildString,
  FormatValue,
  ListAppend,
  ListExtend,
  ListToTuple,
  SetAdd,
  SetUpdate,
  MapAdd,
  DictUpdate,
  DictMerge,
  Unpack,
  UnpackStar,
  // Patterns.
  GetLen,
  MatchMapping,
  MatchSequence,
  MatchKeys,
  MatchClass,
  // Exceptions.
  Raise,
  Reraise,
  PushExcInfo,
  PopExcept,
  CheckExcMatch,
  CheckGroupMatch,
  PrepareReraiseStar,
  BeforeWith,
  WithExceptStart,
  // Anything else, which CPython runs.
  Unknown,
};

// In FormatValue's argument, above the conversion.
constexpr std::uint32_t kFormatHasSpec = 4;
// How many slots of the stack a `with` block's __exit__ takes.
constexpr std::uint32_t kExitSlots = PY_MINOR_VERSION < 14 ? 1 : 2;

// What an instruction does with the result of the Python code that it called.
enum class Completion : std::uint8_t {
  Push,
  PushAfterNull,
  PushBeforeNull,
  Discard,
  // Push; or on StopIteration, drop the iterator and jump.
  Iterate,
  // Push; or on StopIteration, replace the iterator by the value carried, and jump.
  Delegate,
};

struct Instruction {
  static constexpr std::uint32_t kNone = UINT32_MAX;

  Op op = Op::Unknown;
  Completion completion = Completion::Push;
  // CPython expects a bool here, where we leave the comparison's own result.
  bool owesBool = false;
  std::uint32_t arg = 0;
  std::uint32_t target = kNone;  // The index of the instruction that it may jump to.
  std::uint32_t handler = kNone; // An index into Code::handlers.
  std::uint32_t firstUnit = 0;   // Of its prefixes.
  std::uint32_t unit = 0;        // Of the opcode itself.
  int line = 0;
  mutable std::uint32_t lastTrace = 0; // The interpreter that last listed its line.
  PyObject *operand = nullptr;         // A name, a constant, or the names of keyword arguments.
};

struct Handler {
  std::uint32_t target;
  std::uint32_t depth;
  bool pushesUnit;
  // Whether an `except` here may end the exception, rather than raise it or another.
  bool maySwallow = false;
  bool isWith = false;
};

struct Code {
  static const Code &of(PyCodeObject *code);

  // The instruction that starts at a code unit, or the first one after it.
  std::uint32_t indexAt(std::uint32_t unit) const;
  const Handler *handlerOf(const Instruction &instruction) const {
    return instruction.handler == Instruction::kNone ? nullptr : &handlers[instruction.handler];
  }
  bool isGenerator() const { return (object->co_flags & CO_GENERATOR) != 0; }
  // Fills in what the handlers and the returns may do.
  void analyzeHandlers();

  PyCodeObject *object = nullptr;
  std::vector<Instruction> instructions;
  std::vector<Handler> handlers;
  std::vector<std::uint32_t> cells; // The locals that are put in cells on entry.
  std::uint32_t entry = 0;          // The first instruction after those that set a frame up.
  std::uint32_t localCount = 0;
  std::uint32_t freeCount = 0;
  // Whether every return gives None or False, as an __exit__ that never swallows does.
  bool returnsOnlyFalse = false;
  // Whether it has a handler or a `yield from`, through which closing its generator could show.
  bool mayActOnClose = false;
};

// A copy of the code that runs one instruction and then yields, whatever comes of it.
struct StepCode {
  // In place, it has the original's length and table of lines, so that every offset keeps its
  // meaning. Otherwise it is short: else a function's breaks would cost the square of their number.
  static StepCode of(const Code &code, std::uint32_t index, bool inPlace = false);
  // Whether an instruction can run that way: one that leaves its frame cannot.
  static bool canRun(const Instruction &instruction);
  // Makes the entry that this code has just added to a traceback point into the original.
  void correctTraceback(PyObject *exception) const;

  PyRef object; // Empty, with an error pending, on failure.
  int firstUnit = 0;
  int omittedUnits = 0;   // Of the original, before the instruction.
  int unitAfterJump = 0;  // Where the frame stands if the instruction jumped.
  int unitAfterError = 0; // And if it raised what is yielded.
};

} // namespace vartrack
