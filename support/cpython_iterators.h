// support/cpython_iterators.h: the insides of CPython's iterators.
//
// Invariant: reading runs no user code, and each reading function checks its argument's type.
#pragma once

#include "support/python.h"

namespace vartrack::cpython {

// Types that the C API does not export.
PyTypeObject *dequeIteratorType(bool reversed);
PyTypeObject *asciiIteratorType();
PyTypeObject *countType();

// The container that a builtin iterator walks; null if it is exhausted, or of another type.
PyObject *iteratedContainer(PyObject *iterator);
// A tuple of the next items of a builtin iterator, `most` at most, without moving it. Empty, with
// no error pending, if stepping it would raise or run user code.
PyRef upcomingItems(PyObject *iterator, Py_ssize_t most);
// An iterator of a type that keeps an index into a sequence. A null sequence is exhausted.
PyRef makeIndexIterator(PyTypeObject *type, PyObject *sequence, Py_ssize_t index);

// The fields of an enumerate, zip, map or filter.
struct Adapter {
  PyObject *function = nullptr;
  PyObject *inner = nullptr;   // For zip and map, a tuple of iterators.
  Py_ssize_t *count = nullptr; // Null once an enumerate has outgrown it.
  bool strict = false;
};
Adapter adapterFields(PyObject *iterator);
// Makes one around iterators without calling their __iter__, which might rewind them. `option` is
// the function, the count of an enumerate, or whether a zip is strict.
PyRef makeAdapter(PyTypeObject *type, PyObject *option, PyObject *inner);

} // namespace vartrack::cpython
