#include "support/cpython_stdlib.h"

namespace vartrack {
namespace {

// The first field of a threading.local is its key in each thread's state, and that of the entry
// there is the dict.
PyObject *firstField(PyObject *object) { return *reinterpret_cast<PyObject **>(object + 1); }

} // namespace

bool LruCacheObject::describes(PyTypeObject *type) {
  return type->tp_basicsize == sizeof(LruCacheObject) &&
         type->tp_dictoffset == offsetof(LruCacheObject, dict);
}

PyObject *existingThreadDict(PyObject *local) {
  PyObject *state = PyThreadState_GetDict();
  PyObject *key = firstField(local);
  PyObject *entry =
      state && key && PyUnicode_CheckExact(key) ? PyDict_GetItem(state, key) : nullptr;
  if (!entry || llvm::StringRef(Py_TYPE(entry)->tp_name) != "_thread._localdummy")
    return nullptr;
  return firstField(entry);
}

bool holdsCell(PyCodeObject *code, int index) {
  constexpr char kCellOrFree = '\xC0';
  return (PyBytes_AS_STRING(code->co_localspluskinds)[index] & kCellOrFree) != 0;
}

PyObject *currentTraceFunction() { return PyThreadState_Get()->c_traceobj; }

} // namespace vartrack
