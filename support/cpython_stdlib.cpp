#include "support/cpython_stdlib.h"

namespace vartrack {

bool LruCacheObject::describes(PyTypeObject *type) {
  return type->tp_basicsize == sizeof(LruCacheObject) &&
         type->tp_dictoffset == offsetof(LruCacheObject, dict);
}

PyObject *existingThreadDict(PyObject *local) {
#if PY_MINOR_VERSION >= 13
  struct Local {
    PyObject header;
    PyObject *args, *keywords, *weakReferences, *dicts;
  };
  PyObject *key = PyThreadState_Get()->threading_local_key;
  PyObject *dicts = reinterpret_cast<Local *>(local)->dicts;
  return key && dicts ? PyDict_GetItem(dicts, key) : nullptr;
#else
  // The first field of a threading.local is its key in each thread's state, and that of the entry
  // there is the dict.
  const auto firstField = [](PyObject *object) {
    return *reinterpret_cast<PyObject **>(object + 1);
  };
  PyObject *state = PyThreadState_GetDict();
  PyObject *key = firstField(local);
  PyObject *entry =
      state && key && PyUnicode_CheckExact(key) ? PyDict_GetItem(state, key) : nullptr;
  if (!entry || llvm::StringRef(Py_TYPE(entry)->tp_name) != "_thread._localdummy")
    return nullptr;
  return firstField(entry);
#endif
}

bool holdsCell(PyCodeObject *code, int index) {
  constexpr char kCellOrFree = '\xC0';
  return (PyBytes_AS_STRING(code->co_localspluskinds)[index] & kCellOrFree) != 0;
}

PyObject *currentTraceFunction() { return PyThreadState_Get()->c_traceobj; }

} // namespace vartrack
