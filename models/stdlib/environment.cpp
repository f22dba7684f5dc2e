// C functions that touch the world outside the program, or read the state of the process.
#include "models/modelling.h"
#include "models/stdlib/string_buffers.h"

namespace vartrack {
namespace {

// Modules whose C functions and C types' methods act on the outside world, bar any that have rows.
constexpr llvm::StringRef kEffectfulModules[] = {
    "_io", "_queue", "_signal", "_socket", "_thread", "gc", "io", "posix", "select", "time",
};

llvm::StringRef moduleOf(PyObject *callable) {
  if (Py_IS_TYPE(callable, &PyMethodDescr_Type) || Py_IS_TYPE(callable, &PyWrapperDescr_Type))
    return llvm::StringRef(PyDescr_TYPE(callable)->tp_name).split('.').first;
  if (!PyCFunction_Check(callable))
    return {};
  PyObject *module = reinterpret_cast<PyCFunctionObject *>(callable)->m_module;
  return module && PyUnicode_Check(module) ? llvm::StringRef(textOf(module)) : llvm::StringRef();
}

bool classifyEffectful(PyObject *callable, ModelRow &row) {
  if (!llvm::is_contained(kEffectfulModules, moduleOf(callable)))
    return false;
  row = {"effect", sideEffectFunction, 0, kAnyNumber, true};
  return true;
}

Outcome fileSystemPath(Trace &tx, const Call &call) {
  const auto isPath = [&](Var value) {
    return hasBuiltinType(tx, value, &PyUnicode_Type) || hasBuiltinType(tx, value, &PyBytes_Type);
  };
  if (isPath(call[0]))
    return call[0];
  Var method = lookupSpecial(tx, call[0], "__fspath__"_py);
  if (!method)
    return runPure(tx, call);
  Var path = VT_AWAIT(callSpecial(tx, method, call[0]));
  return isPath(path) ? Outcome(path) : notCovered(tx, call);
}

Outcome internString(Trace &tx, const Call &call) {
  if (exactType(tx, call[0]) != &PyUnicode_Type)
    return runPure(tx, call);
  return tx.pinned(constantName(tx, call[0]));
}

} // namespace

void addEnvironmentModels(ModelTable &table) {
  table.addFallback(classifyEffectful);
  addEach(table, "builtins", "breakpoint input", sideEffectFunction);
  addStringBuffers(table);
  addEach(table, "sys",
          "getdefaultencoding getfilesystemencodeerrors getfilesystemencoding "
          "get_int_max_str_digits getrecursionlimit getswitchinterval gettrace is_finalizing",
          stateReader);
  addEach(table, "_thread", "get_ident get_native_id", stateReader);
  addEach(table, "posix", "cpu_count getpid", stateReader);
  addEach(table, "posix", "_path_normpath _path_splitroot_ex", pureFunction);
  addEach(table, "gc", "isenabled", stateReader);
  table.addFunctions("sys", {{"intern", internString, 1, 1}});
  table.addFunctions("posix", {{"fspath", fileSystemPath, 1, 1}});
}

} // namespace vartrack
