// compile(), exec() and eval() of constant text, by which dataclasses and named tuples are made.
#include "sources/source.h"
#include "variables/builtins/modelling.h"
#include "variables/builtins/parts.h"
#include "variables/containers/dict.h"
#include "variables/objects/function.h"

namespace vartrack {
namespace {

FrameView callerOf(Trace &tx) {
  llvm::SmallVector<FrameView, 16> stack;
  tx.runner().frames(stack);
  return stack.empty() ? FrameView{} : stack.back();
}

// Empty if the text has an error or would draw a warning, both of which are CPython's to give.
PyRef compileQuietly(const char *text, PyObject *file, int start, int futureFlags) {
  PyObject *warnings = PyModule_GetDict(libraryObject("warnings", ""));
  const PyRef filters = PyRef::borrow(PyDict_GetItem(warnings, "filters"_py));
  const PyRef strict = PyRef::steal(Py_BuildValue("[(sOOOi)]", "error", Py_None, PyExc_Warning, Py_None, 0));
  PyRef code;
  if (filters && strict && PyDict_SetItem(warnings, "filters"_py, strict.get()) == 0) {
    PyCompilerFlags flags = {futureFlags | PyCF_SOURCE_IS_UTF8 | PyCF_IGNORE_COOKIE, PY_MINOR_VERSION};
    code = PyRef::steal(Py_CompileStringObject(text, file, start, &flags, -1));
    PyErr_Clear();
    PyDict_SetItem(warnings, "filters"_py, filters.get());
  }
  PyErr_Clear();
  return code;
}

Result<Var> compileText(Trace &tx, const Call &call, llvm::StringRef text, PyObject *file, int start) {
  const auto *caller = reinterpret_cast<PyCodeObject *>(callerOf(tx).code);
  if (!caller || text == "?" || text.contains('\0'))
    return notCovered(tx, call);
  const PyRef code = compileQuietly(text.str().c_str(), file, start, caller->co_flags & PyCF_MASK);
  const PyRef holder = code ? tupleOf({code.get()}) : PyRef();
  if (!holder)
    return notCovered(tx, call);
  // Code is pinned weakly. A tuple cannot be, so the region keeps the code alive through this one.
  tx.sources().pinned(tx.arena().keep(holder));
  return tx.pinned(code);
}

PyObject *constantText(Var value) {
  PyObject *text = constantValue(value);
  return text && PyUnicode_Check(text) ? text : nullptr;
}

Outcome builtinCompile(Trace &tx, const Call &call) {
  if (call.size() != 3 || !call.keywords.empty() || !llvm::all_of(call.positional, constantText))
    return notCovered(tx, call);
  const std::string_view mode = textOf(constantText(call[2]));
  if (mode != "exec" && mode != "eval")
    return notCovered(tx, call);
  return compileText(tx, call, textOf(constantText(call[0])), constantText(call[1]),
                     mode == "exec" ? Py_file_input : Py_eval_input);
}

// The builtins that code sees under these globals, which get the caller's if they name none.
DictVariable *builtinsFor(Trace &tx, DictVariable *globals) {
  if (Var named = globals->lookupName(tx, "__builtins__"_py))
    return hasBuiltinType(tx, named, &PyModule_Type) ? named->realized()->instanceDict(tx)
                                                     : as<DictVariable>(named);
  auto *caller = as<FunctionVariable>(callerOf(tx).function);
  DictVariable *builtins = caller ? caller->builtins(tx) : nullptr;
  if (builtins)
    globals->storeName(tx, "__builtins__"_py, builtins);
  return builtins;
}

// exec() and eval(). The row's data says what the text is parsed as.
Outcome runCode(Trace &tx, const Call &call) {
  if (call.size() < 2 || !call.keywords.empty() || exactType(tx, call[1]) != &PyDict_Type)
    return tx.unsupported(BreakReason::FrameAccess, "{}() in the caller's scope", show(call.callee));
  const int start = rowData<int>(call);
  PyObject *code = constantValue(call[0]);
  if (code && PyUnicode_Check(code)) {
    const llvm::StringRef text = textOf(code);
    code = VT_TRY(compileText(tx, call, start == Py_eval_input ? text.ltrim(" \t") : text,
                              "<string>"_py, start))->real();
  }
  auto *globals = as<DictVariable>(call[1]);
  Var names = call.size() == 3 && !isNone(tx, call[2]) ? call[2] : globals;
  DictVariable *builtins = builtinsFor(tx, globals);
  auto *body = reinterpret_cast<PyCodeObject *>(code);
  if (!code || !PyCode_Check(code) || (body->co_flags & CO_OPTIMIZED) || PyCode_GetNumFree(body) ||
      !builtins || !lookupSpecial(tx, names, "__getitem__"_py))
    return notCovered(tx, call);
  Var result = VT_AWAIT(tx.make<FunctionVariable>(tx, body, globals, builtins)->inlineCall(tx, {}, names));
  return start == Py_eval_input ? result : tx.none();
}

} // namespace

void addDynamicCodeModels(ModelTable &table) {
  table.addFunctions("builtins", {{"compile", builtinCompile, 0, kAnyNumber, true},
                                  {"eval", runCode, 1, 3, true, &kRowData<Py_eval_input>},
                                  {"exec", runCode, 1, 3, true, &kRowData<Py_file_input>}});
}

} // namespace vartrack
