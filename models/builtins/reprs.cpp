#include "models/builtins/reprs.h"

#include "models/builtins/text.h"
#include "models/modelling.h"
#include "side_effects/rebuilder.h"
#include "sources/source.h"
#include "support/cpython.h"
#include "support/cpython_library_dialect.h"
#include "variables/core/real_objects.h"
#include "variables/dict.h"
#include "variables/function.h"
#include "variables/lazy.h"
#include "variables/list.h"
#include "variables/mapping_proxy.h"
#include "variables/range.h"
#include "variables/set.h"
#include "variables/slice.h"
#include "variables/tuple.h"
#include "variables/user_defined_class.h"

namespace vartrack {
namespace {

// Deeper data is left to CPython, which may raise RecursionError.
constexpr std::size_t kDeepestRepr = 100;

Result<Var> enclose(Trace &tx, std::string_view before, llvm::ArrayRef<Var> texts,
                    std::string_view after) {
  Var inside = VT_TRY(joinStrings(tx, tx.string(", "), texts));
  return buildString(tx, {tx.string(before), inside, tx.string(after)});
}

std::string shortName(Trace &tx, Var object) {
  const std::string_view name = typeName(tx, object);
  return std::string(name.substr(name.rfind('.') + 1));
}

Outcome listRepr(Trace &tx, const Call &call) {
  auto *list = payloadAs<ListVariable>(tx, call[0]);
  return reprOnce(tx, call[0], "[...]", [&]() -> Result<Var> {
    VarList texts;
    // An item's __repr__ may change the list.
    for (std::size_t i = 0; i < list->items(tx).size(); ++i)
      texts.push_back(VT_AWAIT(toRepr(tx, list->items(tx)[i])));
    return enclose(tx, "[", texts, "]");
  });
}

Outcome tupleRepr(Trace &tx, const Call &call) {
  const llvm::ArrayRef<Var> items = payloadAs<TupleVariable>(tx, call[0])->items(tx);
  return reprOnce(tx, call[0], "(...)",
                  [&] { return reprOfItems(tx, "(", items, items.size() == 1 ? ",)" : ")"); });
}

Result<Var> dictText(Trace &tx, Var self) {
  auto *dict = payloadAs<DictVariable>(tx, self);
  return reprOnce(tx, self, "{...}", [&]() -> Result<Var> {
    VarList texts;
    const DictVariable::Items items = VT_TRY(dict->items(tx));
    const std::uint32_t version = dict->keysVersion();
    for (const auto &[key, value] : items) {
      Var keyText = VT_AWAIT(toRepr(tx, key));
      Var valueText = VT_AWAIT(toRepr(tx, value));
      texts.push_back(VT_TRY(buildString(tx, {keyText, tx.string(": "), valueText})));
    }
    if (dict->keysVersion() != version)
      return tx.unsupported(BreakReason::UnmodelledArguments, "a dict changed during its repr()");
    return enclose(tx, "{", texts, "}");
  });
}

Outcome orderedDictRepr(Trace &tx, const Call &call) {
  const std::string name = shortName(tx, call[0]);
  if (payloadAs<DictVariable>(tx, call[0])->isEmpty(tx))
    return tx.string(name + "()");
  return reprOnce(tx, call[0], "...", [&]() -> Result<Var> {
    if (cpython::kOrderedDictShowsDict) {
      DictVariable *copy = DictVariable::create(tx);
      VT_TRY(copy->update(tx, call[0]));
      return reprOfItems(tx, name + "(", {copy}, ")");
    }
    const VarList items = VT_TRY(unpack(tx, VT_AWAIT(callMethod(tx, call[0], "items"_py))));
    return reprOfItems(tx, name + "([", items, "])");
  });
}

Outcome defaultDictRepr(Trace &tx, const Call &call) {
  Var contents = VT_TRY(dictText(tx, call[0]));
  Var factory = VT_AWAIT(getAttr(tx, call[0], "default_factory"_py));
  Var factoryText =
      VT_TRY(reprOnce(tx, factory, "...", [&] { return tx.await(toRepr(tx, factory)); }));
  return enclose(tx, shortName(tx, call[0]) + "(", {factoryText, contents}, ")");
}

Outcome dictViewRepr(Trace &tx, const Call &call) {
  return reprOnce(tx, call[0], "...", [&]() -> Result<Var> {
    const VarList items = VT_TRY(unpack(tx, call[0]));
    return reprOfItems(tx, fmt::format("{}([", typeName(tx, call[0])), items, "])");
  });
}

Outcome setRepr(Trace &tx, const Call &call) {
  const std::string name(typeName(tx, call[0]));
  return reprOnce(tx, call[0], name + "(...)", [&]() -> Result<Var> {
    if (VT_TRY(payloadAs<SetVariable>(tx, call[0])->isEmpty(tx)))
      return tx.string(name + "()");
    const VarList items = VT_TRY(unpack(tx, call[0]));
    const bool bare = call[0]->pythonType() == &PySet_Type;
    return reprOfItems(tx, bare ? "{" : name + "({", items, bare ? "}" : "})");
  });
}

Outcome dequeRepr(Trace &tx, const Call &call) {
  return reprOnce(tx, call[0], "[...]", [&]() -> Result<Var> {
    const VarList items = VT_TRY(unpack(tx, call[0]));
    const auto bound = constantInt(VT_AWAIT(getAttr(tx, call[0], "maxlen"_py)));
    return reprOfItems(tx, shortName(tx, call[0]) + "([", items,
                       bound ? fmt::format("], maxlen={})", *bound) : "])");
  });
}

Outcome rangeRepr(Trace &tx, const Call &call) {
  auto *range = llvm::cast<RangeVariable>(call[0]);
  const bool unit = VT_TRY(sameOrEqual(tx, range->step(), tx.integer(1)));
  return reprOfItems(tx, "range(", range->parts().drop_back(unit), ")");
}

Outcome sliceRepr(Trace &tx, const Call &call) {
  return reprOfItems(tx, "slice(", llvm::cast<SliceVariable>(call[0])->parts(), ")");
}

Outcome proxyRepr(Trace &tx, const Call &call) {
  return reprOfItems(tx, "mappingproxy(", {llvm::cast<MappingProxyVariable>(call[0])->mapping()},
                     ")");
}

Outcome proxyStr(Trace &tx, const Call &call) {
  return toStr(tx, llvm::cast<MappingProxyVariable>(call[0])->mapping());
}

Outcome namespaceRepr(Trace &tx, const Call &call) {
  const bool exact = !PyType_HasFeature(call[0]->pythonType(), Py_TPFLAGS_HEAPTYPE);
  const std::string name(exact ? "namespace" : typeName(tx, call[0]));
  return reprOnce(tx, call[0], name + "(...)", [&]() -> Result<Var> {
    VarList texts;
    for (const auto &[key, value] : VT_TRY(call[0]->instanceDict(tx)->items(tx))) {
      PyObject *label = constantName(tx, key);
      if (!label || PyUnicode_GET_LENGTH(label) == 0)
        continue;
      Var text = VT_AWAIT(toRepr(tx, value));
      texts.push_back(VT_TRY(buildString(tx, {key, tx.string("="), text})));
    }
    return enclose(tx, name + "(", texts, ")");
  });
}

// Reads __module__ or __qualname__ as `type` does, whatever the metaclass says; null if no str.
Result<PyObject *> classText(Trace &tx, Var cls, PyObject *name) {
  Var descriptor = tx.pinned(PyDict_GetItem(cpython::typeDict(&PyType_Type), name));
  Result<Var> text = tx.await(bindDescriptor(tx, descriptor, cls, typeOf(tx, cls)));
  if (text.failed() && !tx.matches(text.failure(), PyExc_AttributeError))
    return text.failure();
  return text.failed() ? nullptr : constantName(tx, *text);
}

Outcome classRepr(Trace &tx, const Call &call) {
  PyObject *module = VT_TRY(classText(tx, call[0], "__module__"_py));
  if (!module || module == "builtins"_py)
    return tx.string(fmt::format("<class '{}'>",
                                 llvm::cast<UserDefinedClassVariable>(call[0])->messageName(tx)));
  PyObject *name = VT_TRY(classText(tx, call[0], "__qualname__"_py));
  return tx.string(fmt::format("<class '{}.{}'>", textOf(module), textOf(name)));
}

// C functions and descriptors never change, and show an address only when bound to an object.
Outcome builtinRepr(Trace &tx, const Call &call) {
  if (call[0]->kind() != VariableTracker::Kind::Builtin)
    return notCovered(tx, call);
  PyRef text = callObject(call.callee, {call[0]->real()});
  return text ? Outcome(tx.pinned(std::move(text))) : tx.raisePending();
}

PyObject *readAddressText(PyObject *object, PyObject *method) {
  return PyObject_TypeCheck(object, PyDescr_TYPE(method)) ? callObject(method, {object}).release()
                                                          : nullptr;
}

const Reader kAddressText = {ReaderId::AddressText, "{1}({0})", readAddressText};

// Whether the names that its repr() shows are still those of the real object.
bool keepsItsNames(Trace &tx, Var object) {
  if (auto *function = llvm::dyn_cast<FunctionVariable>(object))
    return function->member(tx, FunctionVariable::kQualifiedName)->real() ==
           reinterpret_cast<PyFunctionObject *>(object->real())->func_qualname;
  return object->classOf(tx)->type() == Py_TYPE(object->real()) &&
         !tx.records.writtenClassNames.contains("__module__"_py);
}

// An effect that does nothing. It cannot be rebuilt once the text has been looked at, so that the
// trace is repeated and breaks where the text was made.
class UnreadText final : public ExtensionVariable<UnreadText> {
public:
  explicit UnreadText(LazyVariable *text) : ExtensionVariable(&PyBaseObject_Type), text_(text) {}

protected:
  Result<ValueId> allocate(Rebuilder &out) override {
    if (text_->target())
      return out.cannotRebuild("a text that shows the address of a new object");
    return out.constant(Py_None);
  }

private:
  LazyVariable *text_;
};

PyObject *showAddress(PyObject *, PyObject *object) { return PyUnicode_FromFormat("%p", object); }

// Only replay knows a new object's address, which will do for a message that is passed on unread.
Result<Var> reprOfNew(Trace &tx, Var object) {
  static PyMethodDef definition = {"show_address", showAddress, METH_O, nullptr};
  static PyObject *const function = nativeFunction(definition);
  VarList parts;
  if (auto *code = llvm::dyn_cast<FunctionVariable>(object)) {
    parts = {tx.string("<function "), code->member(tx, FunctionVariable::kQualifiedName),
             tx.string(" at ")};
  } else {
    UserDefinedClassVariable *cls = object->classOf(tx);
    PyObject *module = VT_TRY(classText(tx, cls, "__module__"_py));
    parts = {tx.string(!module || module == "builtins"_py
                           ? fmt::format("<{} object at ", cls->messageName(tx))
                           : fmt::format("<{}.{} object at ", textOf(module),
                                         textOf(VT_TRY(classText(tx, cls, "__qualname__"_py)))))};
  }
  LazyVariable *address = LazyVariable::derived(tx, stringOf("0x0"), function, {object});
  tx.effects.record(effect::WriteBack{tx.make<UnreadText>(address)});
  parts.append({address, tx.string(">")});
  return buildString(tx, parts);
}

Outcome addressRepr(Trace &tx, const Call &call) {
  const bool isFunction = call[0]->kind() == VariableTracker::Kind::Function;
  if (!call[0]->real() && llvm::isa<UserDefinedObjectVariable>(call[0]) &&
      isFunction == (PyDescr_TYPE(call.callee) == &PyFunction_Type))
    return reprOfNew(tx, call[0]);
  if (Var text = call[0]->real() && keepsItsNames(tx, call[0])
                     ? readFrom(tx, call[0], kAddressText, call.callee)
                     : nullptr)
    return text;
  return tx.unsupported(BreakReason::OpaqueObject, "the repr() of {} shows its address",
                        call[0]->describe());
}

} // namespace

Result<Var> reprOnce(Trace &tx, Var object, std::string_view repeated,
                     llvm::function_ref<Result<Var>()> describe) {
  VarList &open = tx.records.openReprs;
  object = object->realized();
  for (Var outer : open)
    if (outer->pythonType() == object->pythonType() && VT_TRY(identical(tx, outer, object)))
      return tx.string(repeated);
  if (open.size() > kDeepestRepr)
    return tx.unsupported(BreakReason::TraceLimit, "repr() of deeply nested data");
  open.push_back(object);
  Result<Var> text = describe();
  open.pop_back();
  return text;
}

Result<Var> reprOfItems(Trace &tx, std::string_view before, llvm::ArrayRef<Var> items,
                        std::string_view after) {
  VarList texts;
  for (Var item : items)
    texts.push_back(VT_AWAIT(toRepr(tx, item)));
  return enclose(tx, before, texts, after);
}

void addReprModels(ModelTable &table) {
  const auto type = [](const char *module, const char *name) {
    return asType(libraryObject(module, name));
  };
  const std::pair<PyTypeObject *, Model> reprs[] = {
      {&PyList_Type, listRepr},
      {&PyTuple_Type, tupleRepr},
      {&PyDict_Type, [](Trace &tx, const Call &call) -> Outcome { return dictText(tx, call[0]); }},
      {&PyODict_Type, orderedDictRepr},
      {type("_collections", "defaultdict"), defaultDictRepr},
      {&PyDictKeys_Type, dictViewRepr},
      {&PyDictValues_Type, dictViewRepr},
      {&PyDictItems_Type, dictViewRepr},
      {&PySet_Type, setRepr},
      {&PyFrozenSet_Type, setRepr},
      {type("_collections", "deque"), dequeRepr},
      {&PyRange_Type, rangeRepr},
      {&PySlice_Type, sliceRepr},
      {&PyDictProxy_Type, proxyRepr},
      {type("types", "SimpleNamespace"), namespaceRepr},
      {&PyType_Type, classRepr},
      {&PyCFunction_Type, builtinRepr},
      {&PyMethodDescr_Type, builtinRepr},
      {&PyWrapperDescr_Type, builtinRepr},
      {&PyGetSetDescr_Type, builtinRepr},
      {&PyBaseObject_Type, addressRepr},
      {&PyFunction_Type, addressRepr},
  };
  for (const auto &[owner, model] : reprs)
    table.addMethods(owner, {{"__repr__", model, 1, 1}});
  table.addMethods(&PyMethod_Type, {helperRow("__repr__", "texts.describe_method"_helper, 1, 1)});
  table.addMethods(&PyDictProxy_Type, {{"__str__", proxyStr, 1, 1}});
}

} // namespace vartrack
