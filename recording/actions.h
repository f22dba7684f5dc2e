// recording/actions.h: instructions and displays, read as the operations of a trace file.
#pragma once

#include "interpreter/interpreter.h"

namespace vartrack {

struct Action {
  const char *operation = nullptr; // Null if there is none.
  VarList operands;                // A null one is unknown.
  PyObject *name = nullptr;
  llvm::SmallVector<PyObject *, 2> keywords; // The names of the last operands.
};

// What an instruction that is about to run asks for.
Action actionOf(Interpreter &in, const Instruction &instruction);
// The display that would make a container which the traced code has made.
Action displayOf(Trace &tx, Var value);

// Whether the instruction looks up a method for a call that follows.
bool loadsCallee(const Instruction &instruction);

// These two are for an instruction that has just ended.
bool hasJumped(Interpreter &in, const Instruction &instruction);
Var resultOf(Interpreter &in, const Instruction &instruction);

} // namespace vartrack
