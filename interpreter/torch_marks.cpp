#include "interpreter/torch_marks.h"

#include "guards/guard.h"
#include "interpreter/skip_table.h"
#include "torch_abi/private_names.h"
#include "variables/core/protocols.h"
#include "variables/core/trace.h"

namespace vartrack {
namespace {

// An entry of an object's own dict, borrowed, or null.
PyObject *entryOf(PyObject *object, PyObject *name) {
  PyObject **dict = object ? _PyObject_GetDictPtr(object) : nullptr;
  return dict && *dict ? PyDict_GetItem(*dict, name) : nullptr;
}

// allow_in_graph and substitute_in_graph list what they are given by id().
bool isListed(PyObject *list, PyObject *callable) {
  static PyObject *const modules = PyImport_GetModuleDict();
  PyObject *module = PyDict_GetItem(modules, intern(torch_private::kRulesModule));
  PyObject *ids = entryOf(entryOf(module, list), "function_ids"_py);
  if (!ids || !PySet_CheckExact(ids))
    return false;
  const PyRef id = PyRef::steal(PyLong_FromVoidPtr(callable));
  const bool listed = id && PySet_Contains(ids, id.get()) == 1;
  dismiss({PyExc_MemoryError});
  return listed;
}

PyCodeObject *codeOfFunction(PyObject *function) {
  return reinterpret_cast<PyCodeObject *>(PyFunction_GET_CODE(function));
}

bool isDynamosOwn(PyObject *function) {
  return std::string_view(libraryModuleOf(codeOfFunction(function)))
      .starts_with(torch_private::kDynamoPackage);
}

// What the user gave to substitute_in_graph. Dynamo's replacements for its own use do not count.
PyObject *substituteFor(PyObject *callable) {
  if (!isListed(torch_private::substitutedIds(), callable))
    return nullptr;
  const PyRef getter = importFrom(torch_private::kSubstitutesModule, torch_private::kSubstitutes);
  const PyRef handlers = getter ? callObject(getter.get(), {}) : PyRef();
  dismissRefusal();
  PyObject *handler =
      handlers && PyDict_Check(handlers.get()) ? PyDict_GetItem(handlers.get(), callable) : nullptr;
  PyObject *substitute = entryOf(handler, "__torch_dynamo_polyfill__"_py);
  return substitute && PyFunction_Check(substitute) && !isDynamosOwn(substitute) ? substitute
                                                                                 : nullptr;
}

// Once Dynamo has run, it has disabled every optimizer's _init_group, which it handles by itself.
PyObject *optimizerMethodUnder(PyObject *wrapper) {
  PyObject *inner = wrapper;
  while (inner && PyFunction_Check(inner) && isDynamosOwn(inner))
    inner = entryOf(inner, "__wrapped__"_py);
  if (!inner || inner == wrapper || !PyFunction_Check(inner))
    return nullptr;
  PyCodeObject *code = codeOfFunction(inner);
  const bool patched = code->co_name == torch_private::initGroup() &&
                       std::string_view(libraryModuleOf(code)).starts_with("torch.optim");
  return patched ? inner : nullptr;
}

// It has also wrapped Module.__init__ and __setstate__, to keep books that only it reads.
PyObject *moduleMethodUnder(PyObject *wrapper) {
  PyCodeObject *code = codeOfFunction(wrapper);
  PyObject *closure = PyFunction_GET_CLOSURE(wrapper);
  if (!closure || PyTuple_GET_SIZE(closure) != 1 ||
      (code->co_name != "patched_init"_py && code->co_name != "patched_setstate"_py))
    return nullptr;
  return isDynamosOwn(wrapper) ? PyCell_GET(PyTuple_GET_ITEM(closure, 0)) : nullptr;
}

// An optimizer's update hides from Dynamo if its counters lie on a GPU, as a fused one's do.
PyObject *updateUnder(PyObject *wrapper) {
  PyCodeObject *code = codeOfFunction(wrapper);
  const bool hides = code->co_name == "maybe_fallback"_py &&
                     std::string_view(libraryModuleOf(code)) == "torch.optim.optimizer";
  return hides ? entryOf(wrapper, "__wrapped__"_py) : nullptr;
}

// So does Optimizer.zero_grad, which only assigns to .grad or zeroes it.
PyObject *zeroGradUnder(PyObject *wrapper) {
  PyObject *inner = entryOf(wrapper, "__wrapped__"_py);
  const bool hides =
      inner && PyFunction_Check(inner) && codeOfFunction(inner)->co_name == "zero_grad"_py &&
      std::string_view(libraryModuleOf(codeOfFunction(inner))) == "torch.optim.optimizer" &&
      std::string_view(libraryModuleOf(codeOfFunction(wrapper))) ==
          torch_private::kLazyDisableModule;
  return hides ? inner : nullptr;
}

// What nested_compile_region calls. It raises under a tracer that has not replaced it.
bool isRegionPlaceholder(PyObject *function) {
  PyCodeObject *code = codeOfFunction(function);
  return code->co_name == "invoke_subgraph_placeholder"_py &&
         std::string_view(libraryModuleOf(code)) == torch_private::kNestedRegionModule;
}

std::optional<Decision> markInAttributes(PyObject *function) {
  if (isRegionPlaceholder(function))
    return Decision{Treatment::Substitute, "a nested region is traced like any other call",
                    libraryObject("operator", "call")};
  if (PyObject *method = moduleMethodUnder(function))
    return Decision{Treatment::Substitute, "Dynamo wrapped it for its own tracer", method};
  for (PyObject *hidden : {updateUnder(function), zeroGradUnder(function)})
    if (hidden)
      return Decision{Treatment::Substitute, "it only hides a function from Dynamo", hidden};
  if (entryOf(function, torch_private::disableMark()) == Py_True) {
    if (PyObject *method = optimizerMethodUnder(function))
      return Decision{Treatment::Substitute, "Dynamo disabled it for its own tracer", method};
    return Decision{Treatment::Disable, "it is marked with disable()"};
  }
  if (entryOf(function, torch_private::constantMark()) == Py_True)
    return Decision{Treatment::AssumeConstant, "it is marked with assume_constant_result()"};
  // functools.wraps copies the attribute to wrappers, which have work of their own to do.
  PyObject *original = entryOf(function, torch_private::inlineMark());
  if (original && isDynamosOwn(function))
    return Decision{Treatment::Substitute, "it is torch.compile's wrapper", original};
  return std::nullopt;
}

} // namespace

std::optional<Decision> torchMarkOf(PyObject *callable) {
  if (PyFunction_Check(callable))
    if (std::optional<Decision> mark = markInAttributes(callable))
      return mark;
  if (isListed(torch_private::allowedIds(), callable))
    return Decision{Treatment::AllowInGraph, "it is marked with allow_in_graph()"};
  if (PyObject *substitute = substituteFor(callable))
    return Decision{Treatment::Substitute, "it is marked with substitute_in_graph()", substitute};
  return std::nullopt;
}

bool isErrorOnGraphBreakSet(Trace &tx) {
  PyObject *name = torch_private::errorOnGraphBreak();
  PyObject *module = loadedModule(torch_private::kDynamoUtilsModule);
  PyObject *present = entryOf(module, name);
  if (!present)
    return false;
  PyObject *globals = PyModule_GetDict(module);
  // The context manager is traced, so the trace may have changed it.
  if (Var traced = tx.records.trackers.lookup(globals)) {
    Result<Var> value = tx.await(getItem(tx, traced, tx.pinned(name)));
    if (!value.failed())
      return (*value)->realized()->real() == Py_True;
  }
  tx.guards.equals(tx.sources.dictItem(tx.sources.pinned(globals), name), present);
  return present == Py_True;
}

} // namespace vartrack
