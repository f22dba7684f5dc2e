#include "support/python.h"

#include "support/text.h"

#include <llvm/ADT/STLExtras.h>

namespace vartrack {
namespace {

constexpr std::size_t kLongestShown = 120;
constexpr Py_ssize_t kMostItemsShown = 8;
constexpr int kDeepestShown = 3;

bool hasHarmlessRepr(PyObject *object) {
  const std::string_view type = Py_TYPE(object)->tp_name;
  return object == Py_None || object == Py_Ellipsis || PyBool_Check(object) ||
         PyLong_CheckExact(object) || PyFloat_CheckExact(object) || PyComplex_CheckExact(object) ||
         PyUnicode_CheckExact(object) || PyBytes_CheckExact(object) || PyRange_Check(object) ||
         type == "torch.dtype" || type == "torch.device";
}

std::string showAtDepth(PyObject *object, int depth) {
  if (!object)
    return "nothing";
  if (PyType_Check(object))
    return asType(object)->tp_name;
  if (PyFunction_Check(object))
    return std::string(textOf(reinterpret_cast<PyFunctionObject *>(object)->func_qualname));
  if (PyCFunction_Check(object))
    return reinterpret_cast<PyCFunctionObject *>(object)->m_ml->ml_name;
  if (PyCode_Check(object))
    return fmt::format("<code {}>", textOf(reinterpret_cast<PyCodeObject *>(object)->co_qualname));
  if (Py_IS_TYPE(object, &PyMethodDescr_Type) || Py_IS_TYPE(object, &PyWrapperDescr_Type) ||
      Py_IS_TYPE(object, &PyGetSetDescr_Type) || Py_IS_TYPE(object, &PyMemberDescr_Type) ||
      Py_IS_TYPE(object, &PyClassMethodDescr_Type))
    return fmt::format("{}.{}", PyDescr_TYPE(object)->tp_name, textOf(PyDescr_NAME(object)));
  if (PyTuple_CheckExact(object) && depth < kDeepestShown) {
    const Py_ssize_t size = PyTuple_GET_SIZE(object);
    std::string text = "(";
    for (Py_ssize_t i = 0; i < size && i < kMostItemsShown; ++i)
      text += (i ? ", " : "") + showAtDepth(PyTuple_GET_ITEM(object, i), depth + 1);
    return text + (size > kMostItemsShown ? ", ...)" : size == 1 ? ",)" : ")");
  }
  if (hasHarmlessRepr(object)) {
    if (PyRef repr = PyRef::steal(PyObject_Repr(object))) {
      const std::string_view text = textOf(repr.get());
      if (text.size() <= kLongestShown)
        return std::string(text);
      const PyRef start = PyRef::steal(PyUnicode_Substring(repr.get(), 0, kLongestShown));
      return fmt::format("{}...", textOf(start.get()));
    }
    dismissRefusal();
  }
  return fmt::format("<{} object>", Py_TYPE(object)->tp_name);
}

} // namespace

PyObject *intern(llvm::StringRef text) {
  PyObject *name = PyUnicode_FromStringAndSize(text.data(), static_cast<Py_ssize_t>(text.size()));
  if (!name)
    Py_FatalError("vartrack: out of memory for a name");
  PyUnicode_InternInPlace(&name);
  return name;
}

std::string_view textOf(PyObject *string) {
  Py_ssize_t size = 0;
  const char *text = string ? PyUnicode_AsUTF8AndSize(string, &size) : nullptr;
  if (text)
    return {text, static_cast<std::size_t>(size)};
  dismiss({PyExc_UnicodeError, PyExc_TypeError});
  return "?";
}

std::string show(PyObject *object) { return showAtDepth(object, 0); }

// Not through `__import__`, which is looked up in the running frame's globals, whatever they are.
PyRef importFrom(const char *module, llvm::StringRef path) {
  const PyRef fullName = stringOf(module);
  if (!fullName ||
      !PyRef::steal(PyImport_ImportModuleLevelObject(fullName.get(), nullptr, nullptr, nullptr, 0)))
    return {};
  PyRef value = PyRef::steal(PyObject_GetItem(PyImport_GetModuleDict(), fullName.get()));
  while (value && !path.empty()) {
    const auto [name, rest] = path.split('.');
    value = PyRef::steal(PyObject_GetAttrString(value.get(), name.str().c_str()));
    path = rest;
  }
  return value;
}

PyObject *loadedModule(const char *name) {
  PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), name);
  return module == Py_None ? nullptr : module;
}

PyObject *loadedObject(const char *module, const char *name) {
  PyObject *found = loadedModule(module);
  return found && PyModule_Check(found) ? PyDict_GetItemString(PyModule_GetDict(found), name)
                                        : nullptr;
}

bool isFunctionOf(PyObject *object, const char *module) {
  PyObject *found = object && PyFunction_Check(object) ? loadedModule(module) : nullptr;
  return found && PyModule_Check(found) &&
         PyFunction_GET_GLOBALS(object) == PyModule_GetDict(found);
}

PyRef callObject(PyObject *callable, llvm::ArrayRef<PyObject *> args) {
  return PyRef::steal(PyObject_Vectorcall(callable, args.data(), args.size(), nullptr));
}

PyRef tupleOf(llvm::ArrayRef<PyObject *> items) {
  PyRef tuple = PyRef::steal(PyTuple_New(static_cast<Py_ssize_t>(items.size())));
  for (std::size_t i = 0; tuple && i < items.size(); ++i)
    PyTuple_SET_ITEM(tuple.get(), i, Py_NewRef(items[i]));
  return tuple;
}

PyRef stringOf(std::string_view text) {
  return PyRef::steal(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

WeakRef::WeakRef(PyObject *object) : object_(object) {
  const bool isStaticType =
      PyType_Check(object) && !PyType_HasFeature(asType(object), Py_TPFLAGS_HEAPTYPE);
  if (Py_TYPE(object)->tp_weaklistoffset != 0 && !isStaticType)
    holder_ = PyRef::steal(PyWeakref_NewRef(object, nullptr));
  weak_ = static_cast<bool>(holder_);
  if (!weak_) {
    dismiss({PyExc_TypeError});
    holder_ = PyRef::borrow(object);
  }
}

PyObject *libraryObject(const char *module, llvm::StringRef path) {
  PyObject *object = importFrom(module, path).release();
  if (!object)
    Py_FatalError("vartrack: the standard library is incomplete");
  return object;
}

PyObject *nativeFunction(PyMethodDef &definition) {
  PyObject *function = PyCFunction_New(&definition, nullptr);
  if (!function)
    Py_FatalError("vartrack: out of memory for a function");
  return function;
}

PyRef tupleOfRefs(llvm::ArrayRef<PyRef> items) {
  if (llvm::any_of(items, [](const PyRef &item) { return !item; }))
    return {};
  PyRef tuple = PyRef::steal(PyTuple_New(items.size()));
  for (std::size_t i = 0; tuple && i < items.size(); ++i)
    PyTuple_SET_ITEM(tuple.get(), i, Py_NewRef(items[i].get()));
  return tuple;
}

} // namespace vartrack
