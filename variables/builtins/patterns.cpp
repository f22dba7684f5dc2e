// Regular expressions, which run for real on constant text. Patterns and matches are constants.
#include "variables/builtins/modelling.h"
#include "variables/builtins/parts.h"
#include "variables/containers/list.h"
#include "variables/containers/plain_data.h"

namespace vartrack {
namespace {

// re._compile(pattern, flags)
Outcome compilePattern(Trace &tx, const Call &call) {
  constexpr long kDebugFlag = 128; // Makes the compiler print.
  PyObject *pattern = constantValue(call[0]);
  PyObject *flags = constantPayload(tx, call[1]);
  if (!pattern || !flags || !PyLong_Check(flags) || (PyLong_AsUnsignedLongMask(flags) & kDebugFlag))
    return notCovered(tx, call);
  if (PyRef compiled = callObject(call.callee, {pattern, flags}))
    return tx.pinned(std::move(compiled));
  PyErr_Clear();
  return notCovered(tx, call);
}

Outcome findAllMatches(Trace &tx, const Call &call) {
  llvm::SmallVector<PyObject *, 4> args;
  for (Var arg : call.positional)
    args.push_back(tx.arena().keep(VT_TRY(reify(tx, arg))));
  const PyRef matches = callObject(call.callee, args);
  return getIter(
      tx, VT_TRY(adopt(tx, PyRef::steal(matches ? PySequence_List(matches.get()) : nullptr))));
}

// The row's data is the helper for a replacement that is a function.
Outcome substitute(Trace &tx, const Call &call) {
  Var replacement = call.find(1, "repl");
  // re's default for the count is an instance of a subclass of int.
  VarList args(call.positional.begin(), call.positional.end());
  if (args.size() == 4 && !isScalar(tx, args[3]) && hasBuiltinType(tx, args[3], &PyLong_Type))
    args[3] = args[3]->realized()->payload(tx);
  if (!replacement || !isCallable(tx, replacement))
    return runPure(tx, call, args);
  const Call plain{{args, call.keywords}, call.callee, call.data};
  Var count = plain.find(3, "count");
  if (count && !hasBuiltinType(tx, count, &PyLong_Type))
    return notCovered(tx, call);
  return preludeFunction(tx, plain);
}

// A match reads its subject afresh, and that may be a bytearray which has changed.
Outcome readMatchedText(Trace &tx, const Call &call) {
  const PyRef subject = PyRef::steal(PyObject_GetAttr(constantValue(call[0]), "string"_py));
  const bool isFixed = subject && (PyUnicode_Check(subject.get()) || PyBytes_Check(subject.get()));
  return isFixed ? runPure(tx, call) : notCovered(tx, call);
}

void addPatternTypes(ModelTable &table) {
  PyTypeObject *pattern = asType(libraryObject("re", "Pattern"));
  PyTypeObject *match = asType(libraryObject("re", "Match"));
  table.addType(pattern, {.constant = true});
  table.addType(match, {.constant = true});
  for (const char *name : {"group", "groups", "groupdict", "expand", "__getitem__", "__repr__"})
    table.addMethods(match, {{name, readMatchedText, 1, kAnyNumber, true}});
  table.addFunctions("re", {{"_compile", compilePattern, 2, 2}});
  table.addMethods(pattern, {{"finditer", findAllMatches, 2, 4},
                             {"sub", substitute, 1, 4, true, "texts.substitute"},
                             {"subn", substitute, 1, 4, true, "texts.substitute_counting"}});
}

} // namespace

void addPatternModels(ModelTable &table) { table.whenImported("re", addPatternTypes); }

} // namespace vartrack
