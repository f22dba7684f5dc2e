// support/cpython_classes.h: real classes, made without running any user code.
#pragma once

#include "support/python.h"

namespace vartrack::cpython {

// type.__new__ without __init_subclass__. `layout` holds no descriptors: only __slots__,
// __module__ and __qualname__. The metaclass must not override mro().
PyRef makeBareClass(PyObject *metaclass, PyObject *name, PyObject *bases, PyObject *layout);

// Takes a class out of its bases' __subclasses__().
void hideClass(PyTypeObject *type);

// Gives a bare class the entries of its dict, in this order, and drops all others. A null value
// keeps the entry that the class has.
bool defineClass(PyTypeObject *type, llvm::ArrayRef<PyObject *> names,
                 llvm::ArrayRef<PyObject *> values);

// `object.__dict__ = dict`, whatever its class overrides.
bool replaceInstanceDict(PyObject *object, PyObject *dict);

} // namespace vartrack::cpython
