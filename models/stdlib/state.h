// models/stdlib/state.h: what the models of the standard library remember during one trace.
#pragma once

#include "variables/core/trace.h"

namespace vartrack {

struct WarningScope;

struct CacheState {
  Py_ssize_t bound = -1;
  bool typed = false;
  DictVariable *used = nullptr; // The entries that this trace has hit or added.
  bool missed = false;
};

struct StdlibState {
  // What the trace has set each ContextVar to.
  UndoableMap<Var, Var> contextValues;
  // What it has put into the loggers' caches, by cache and level.
  UndoableMap<std::pair<Var, std::int64_t>, Var> loggerAnswers;
  llvm::DenseMap<Var, CacheState> lruCaches;
  // Each abstract class with a class that is guarded not to count as its subclass.
  llvm::DenseSet<std::pair<PyTypeObject *, PyTypeObject *>> unrelatedClasses;
  // The one weak reference to each object that the trace has made.
  llvm::DenseMap<Var, Var> weakReferences;
  // Null until the trace gives a warning or changes the filters: see warnings.cpp.
  const WarningScope *warnings = nullptr;
  UndoableMap<Var, bool> enteredWarningManagers;
};

inline StdlibState &stdlibState(Trace &tx) { return tx.components.stdlib.get(tx); }

} // namespace vartrack
