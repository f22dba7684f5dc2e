#include "torch_abi/profile_range.h"

namespace vartrack {

void ProfileRange::open(const char *kind, PyObject *title) {
  const PyRef name = PyRef::steal(PyUnicode_FromFormat("vartrack %s: %U", kind, title));
  PyRef range = name ? callObject(maker_, {name.get()}) : PyRef();
  if (range && PyRef::steal(PyObject_CallMethodNoArgs(range.get(), "__enter__"_py)))
    range_ = range.release();
  dismissRefusal();
}

void ProfileRange::close() {
  PyRef pending = PyErr_Occurred() ? fetchError() : PyRef();
  const PyRef range = PyRef::steal(range_);
  Py_XDECREF(PyObject_CallMethodObjArgs(range_, "__exit__"_py, Py_None, Py_None, Py_None, nullptr));
  dismissRefusal();
  if (pending)
    restoreError(std::move(pending));
}

} // namespace vartrack
