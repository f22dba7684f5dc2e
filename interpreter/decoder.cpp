// interpreter/decoder.cpp: CPython 3.11's bytecode, read and written.
#include "interpreter/code.h"

#include "support/cpython.h"
#include "variables/protocols.h"

#include <llvm/ADT/STLExtras.h>
#include <opcode.h>

#include <array>
#include <memory>

namespace vartrack {
namespace {

constexpr int kBytesPerUnit = 2;
constexpr int kBitsPerByte = 8;

enum class Operand : std::uint8_t { None, Name, Constant, Forward, Backward };

struct Encoding {
  int opcode = 0;
  Op op = Op::Unknown;
  Operand operand = Operand::None;
  Completion completion = Completion::Push;
};

using enum Operand;
using enum Completion;

constexpr Encoding kEncodings[] = {
    {NOP, Op::Nop},
    {RESUME, Op::Nop},
    {MAKE_CELL, Op::Nop},
    {COPY_FREE_VARS, Op::Nop},
    {RETURN_GENERATOR, Op::Nop},
    {POP_TOP, Op::Pop},
    {PUSH_NULL, Op::PushNull},
    {COPY, Op::Copy},
    {SWAP, Op::Swap},
    {JUMP_FORWARD, Op::Jump, Forward},
    {JUMP_BACKWARD, Op::Jump, Backward},
    {JUMP_BACKWARD_NO_INTERRUPT, Op::Jump, Backward},
    {POP_JUMP_FORWARD_IF_TRUE, Op::JumpIfTrue, Forward},
    {POP_JUMP_BACKWARD_IF_TRUE, Op::JumpIfTrue, Backward},
    {POP_JUMP_FORWARD_IF_FALSE, Op::JumpIfFalse, Forward},
    {POP_JUMP_BACKWARD_IF_FALSE, Op::JumpIfFalse, Backward},
    {POP_JUMP_FORWARD_IF_NONE, Op::JumpIfNone, Forward},
    {POP_JUMP_BACKWARD_IF_NONE, Op::JumpIfNone, Backward},
    {POP_JUMP_FORWARD_IF_NOT_NONE, Op::JumpIfNotNone, Forward},
    {POP_JUMP_BACKWARD_IF_NOT_NONE, Op::JumpIfNotNone, Backward},
    {JUMP_IF_TRUE_OR_POP, Op::JumpIfTrueOrPop, Forward},
    {JUMP_IF_FALSE_OR_POP, Op::JumpIfFalseOrPop, Forward},
    {RETURN_VALUE, Op::Return},
    {YIELD_VALUE, Op::Yield},
    {SEND, Op::Send, Forward, Delegate},
    {GET_ITER, Op::GetIter},
    {GET_YIELD_FROM_ITER, Op::GetYieldFromIter},
    {FOR_ITER, Op::ForIter, Forward, Iterate},
    {LOAD_CONST, Op::LoadConst, Constant},
    {LOAD_FAST, Op::LoadFast},
    {STORE_FAST, Op::StoreFast},
    {DELETE_FAST, Op::DeleteFast},
    {LOAD_CLOSURE, Op::LoadClosure},
    {LOAD_DEREF, Op::LoadDeref},
    {STORE_DEREF, Op::StoreDeref},
    {DELETE_DEREF, Op::DeleteDeref},
    {LOAD_CLASSDEREF, Op::LoadClassDeref},
    {LOAD_GLOBAL, Op::LoadGlobal},
    {STORE_GLOBAL, Op::StoreGlobal, Name},
    {DELETE_GLOBAL, Op::DeleteGlobal, Name},
    {LOAD_NAME, Op::LoadName, Name},
    {STORE_NAME, Op::StoreName, Name, Discard},
    {DELETE_NAME, Op::DeleteName, Name, Discard},
    {SETUP_ANNOTATIONS, Op::SetupAnnotations},
    {LOAD_BUILD_CLASS, Op::LoadBuildClass},
    {LOAD_ASSERTION_ERROR, Op::LoadAssertionError},
    {IMPORT_NAME, Op::ImportName, Name},
    {IMPORT_FROM, Op::ImportFrom, Name},
    {LOAD_ATTR, Op::LoadAttr, Name},
    {LOAD_METHOD, Op::LoadMethod, Name, PushAfterNull},
    {STORE_ATTR, Op::StoreAttr, Name, Discard},
    {DELETE_ATTR, Op::DeleteAttr, Name, Discard},
    {BINARY_SUBSCR, Op::GetItem},
    {STORE_SUBSCR, Op::StoreItem, None, Discard},
    {DELETE_SUBSCR, Op::DeleteItem, None, Discard},
    {UNARY_NEGATIVE, Op::Unary},
    {UNARY_POSITIVE, Op::Unary},
    {UNARY_INVERT, Op::Unary},
    {UNARY_NOT, Op::Not},
    {BINARY_OP, Op::Binary},
    {COMPARE_OP, Op::Compare},
    {IS_OP, Op::Is},
    {CONTAINS_OP, Op::Contains},
    {CALL, Op::Call},
    {CALL_FUNCTION_EX, Op::CallUnpacked},
    {MAKE_FUNCTION, Op::MakeFunction},
    {BUILD_TUPLE, Op::BuildTuple},
    {BUILD_LIST, Op::BuildList},
    {BUILD_SET, Op::BuildSet},
    {BUILD_MAP, Op::BuildMap},
    {BUILD_CONST_KEY_MAP, Op::BuildConstKeyMap},
    {BUILD_SLICE, Op::BuildSlice},
    {BUILD_STRING, Op::BuildString},
    {FORMAT_VALUE, Op::FormatValue},
    {LIST_APPEND, Op::ListAppend},
    {LIST_EXTEND, Op::ListExtend},
    {LIST_TO_TUPLE, Op::ListToTuple},
    {SET_ADD, Op::SetAdd},
    {SET_UPDATE, Op::SetUpdate},
    {MAP_ADD, Op::MapAdd},
    {DICT_UPDATE, Op::DictUpdate},
    {DICT_MERGE, Op::DictMerge},
    {UNPACK_SEQUENCE, Op::Unpack},
    {UNPACK_EX, Op::UnpackStar},
    {GET_LEN, Op::GetLen},
    {MATCH_MAPPING, Op::MatchMapping},
    {MATCH_SEQUENCE, Op::MatchSequence},
    {MATCH_KEYS, Op::MatchKeys},
    {MATCH_CLASS, Op::MatchClass},
    {RAISE_VARARGS, Op::Raise},
    {RERAISE, Op::Reraise},
    {PUSH_EXC_INFO, Op::PushExcInfo},
    {POP_EXCEPT, Op::PopExcept},
    {CHECK_EXC_MATCH, Op::CheckExcMatch},
    {CHECK_EG_MATCH, Op::CheckGroupMatch},
    {PREP_RERAISE_STAR, Op::PrepareReraiseStar},
    {BEFORE_WITH, Op::BeforeWith},
    {WITH_EXCEPT_START, Op::WithExceptStart},
};

constexpr auto kByOpcode = [] {
  std::array<Encoding, 1U << kBitsPerByte> table{};
  for (const Encoding &encoding : kEncodings)
    table[encoding.opcode] = encoding;
  return table;
}();

llvm::ArrayRef<std::uint8_t> bytesOf(PyObject *bytes) {
  return {reinterpret_cast<const std::uint8_t *>(PyBytes_AS_STRING(bytes)),
          static_cast<std::size_t>(PyBytes_GET_SIZE(bytes))};
}

// Gives an instruction its operand. Until all are decoded, `target` is a code unit.
void resolveOperand(Instruction &instruction, int opcode, PyCodeObject *code) {
  std::uint32_t &arg = instruction.arg;
  switch (kByOpcode[opcode].operand) {
  case None: break;
  case Name: instruction.operand = PyTuple_GET_ITEM(code->co_names, arg); break;
  case Constant: instruction.operand = PyTuple_GET_ITEM(code->co_consts, arg); break;
  case Forward: instruction.target = instruction.unit + 1 + arg; break;
  case Backward: instruction.target = instruction.unit + 1 - arg; break;
  }
  if (opcode == LOAD_GLOBAL) {
    instruction.operand = PyTuple_GET_ITEM(code->co_names, arg >> 1);
    arg &= 1;
  } else if (opcode == BINARY_OP && arg >= NB_INPLACE_ADD) {
    instruction.op = Op::InPlace;
    arg -= NB_INPLACE_ADD;
  } else if (instruction.op == Op::Unary) {
    arg = static_cast<std::uint32_t>(opcode == UNARY_NEGATIVE   ? UnaryOp::Negative
                                     : opcode == UNARY_POSITIVE ? UnaryOp::Positive
                                                                : UnaryOp::Invert);
  }
}

void decodeInstructions(Code &code) {
  const PyRef bytecode = PyRef::steal(PyCode_GetCode(code.object));
  if (!bytecode)
    Py_FatalError("vartrack: out of memory for bytecode");
  const auto bytes = bytesOf(bytecode.get());
  Instruction pending;
  bool begun = false;
  for (std::uint32_t unit = 0; unit < bytes.size() / kBytesPerUnit; ++unit) {
    const int opcode = bytes[std::size_t{unit} * kBytesPerUnit];
    if (opcode == CACHE)
      continue;
    if (!std::exchange(begun, true))
      pending.firstUnit = unit;
    pending.arg = pending.arg << kBitsPerByte | bytes[std::size_t{unit} * kBytesPerUnit + 1];
    if (opcode == KW_NAMES)
      pending.operand = PyTuple_GET_ITEM(code.object->co_consts, pending.arg);
    if (opcode == KW_NAMES || opcode == PRECALL)
      pending.arg = 0;
    if (opcode == EXTENDED_ARG || opcode == KW_NAMES || opcode == PRECALL)
      continue;

    pending.unit = unit;
    pending.op = kByOpcode[opcode].op;
    pending.completion = kByOpcode[opcode].completion;
    resolveOperand(pending, opcode, code.object);
    if (opcode == MAKE_CELL)
      code.cells.push_back(pending.arg);
    code.instructions.push_back(std::exchange(pending, {}));
    if (code.entry == 0 && (opcode == RETURN_GENERATOR || opcode == RESUME))
      code.entry = static_cast<std::uint32_t>(code.instructions.size());
    begun = false;
  }
  for (Instruction &instruction : code.instructions)
    if (instruction.target != Instruction::kNone)
      instruction.target = code.indexAt(instruction.target);
}

void decodeLines(Code &code) {
  const PyRef ranges =
      PyRef::steal(PyObject_CallMethodNoArgs(asObject(code.object), "co_lines"_py));
  auto instruction = code.instructions.begin();
  long line = code.object->co_firstlineno;
  while (const PyRef range = PyRef::steal(ranges ? PyIter_Next(ranges.get()) : nullptr)) {
    const long end = PyLong_AsLong(PyTuple_GET_ITEM(range.get(), 1)) / kBytesPerUnit;
    if (PyObject *number = PyTuple_GET_ITEM(range.get(), 2); number != Py_None)
      line = PyLong_AsLong(number);
    for (; instruction != code.instructions.end() && instruction->unit < end; ++instruction)
      instruction->line = static_cast<int>(line);
  }
  PyErr_Clear();
}

void decodeHandlers(Code &code) {
  constexpr int kPayloadBits = 6;
  auto table = bytesOf(code.object->co_exceptiontable);
  const auto readNumber = [&] {
    std::uint32_t number = 0;
    for (bool more = true; more && !table.empty(); table = table.drop_front()) {
      number = number << kPayloadBits | (table[0] & ((1U << kPayloadBits) - 1));
      more = (table[0] & (1U << kPayloadBits)) != 0;
    }
    return number;
  };
  while (!table.empty()) {
    const std::uint32_t start = readNumber();
    const std::uint32_t end = start + readNumber();
    const std::uint32_t target = code.indexAt(readNumber());
    const std::uint32_t depthAndFlag = readNumber();
    for (std::uint32_t i = code.indexAt(start); i < code.indexAt(end); ++i)
      code.instructions[i].handler = static_cast<std::uint32_t>(code.handlers.size());
    code.handlers.push_back({target, depthAndFlag >> 1, (depthAndFlag & 1) != 0});
  }
}

int forwardForm(int opcode) {
  const Op op = kByOpcode[opcode].op;
  const auto *forward = llvm::find_if(
      kEncodings, [&](const Encoding &e) { return e.op == op && e.operand == Forward; });
  return forward->opcode;
}

} // namespace

const Code &Code::of(PyCodeObject *object) {
  static const cpython::CodeCache cache([](void *code) { delete static_cast<Code *>(code); });
  if (const void *known = cache.get(object))
    return *static_cast<const Code *>(known);
  auto code = std::make_unique<Code>();
  code->object = object;
  code->localCount = cpython::localCount(object);
  code->freeCount = object->co_nfreevars;
  decodeInstructions(*code);
  decodeLines(*code);
  decodeHandlers(*code);
  code->analyzeHandlers();
  // Decoding may have let another thread in, which got there first.
  if (!cache.get(object))
    cache.set(object, code.release());
  return of(object);
}

// The instruction keeps its place, so lines and columns are right. All else becomes NOP, except
// the prologue, from which CPython learns which locals are cells.
StepCode StepCode::of(const Code &code, std::uint32_t index) {
  const PyRef bytecode = PyRef::steal(PyCode_GetCode(code.object));
  if (!bytecode)
    return {};
  const auto original = bytesOf(bytecode.get());
  const Instruction &instruction = code.instructions[index];
  const std::size_t end = index + 1 < code.instructions.size()
                              ? code.instructions[index + 1].firstUnit
                              : original.size() / kBytesPerUnit;
  constexpr std::size_t kExitUnits = 2;
  std::vector<std::uint8_t> bytes(
      std::max(original.size(), (end + 2 * kExitUnits) * kBytesPerUnit));
  const auto write = [&](std::size_t unit, int opcode, int arg = 0) {
    bytes[unit * kBytesPerUnit] = static_cast<std::uint8_t>(opcode);
    bytes[unit * kBytesPerUnit + 1] = static_cast<std::uint8_t>(arg);
  };
  const bool jumps = instruction.target != Instruction::kNone;
  for (std::size_t unit = 0; unit < bytes.size() / kBytesPerUnit; ++unit) {
    const bool kept = static_cast<int>(unit) <= code.object->_co_firsttraceable ||
                      (!jumps && unit >= instruction.firstUnit && unit < end);
    write(unit, kept ? original[unit * kBytesPerUnit] : NOP,
          kept ? original[unit * kBytesPerUnit + 1] : 0);
  }
  // RESUME lets signals in, and tells a profiler of the call that the yield will end.
  write(instruction.firstUnit - 1, RESUME);
  if (jumps)
    write(instruction.unit, forwardForm(original[std::size_t{instruction.unit} * kBytesPerUnit]),
          kExitUnits);
  for (const std::size_t exit : {end, end + kExitUnits}) {
    write(exit, LOAD_ASSERTION_ERROR); // Any value will do.
    write(exit + 1, YIELD_VALUE);
  }

  const PyRef changes = PyRef::steal(
      Py_BuildValue("{sy#sysi}", "co_code", bytes.data(), static_cast<Py_ssize_t>(bytes.size()),
                    "co_exceptiontable", "", "co_stacksize", code.object->co_stacksize + 1));
  const PyRef replace =
      PyRef::steal(changes ? PyObject_GetAttr(asObject(code.object), "replace"_py) : nullptr);
  return {PyRef::steal(replace ? PyObject_VectorcallDict(replace.get(), nullptr, 0, changes.get())
                               : nullptr),
          static_cast<int>(instruction.firstUnit) - 1, static_cast<int>(end + 2 * kExitUnits)};
}

} // namespace vartrack
