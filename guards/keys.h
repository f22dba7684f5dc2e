// guards/keys.h: a dict's keys in its own order, read without running user code.
#pragma once

#include "support/python.h"

namespace vartrack {

// A tuple; empty, with no error pending, if they cannot be read that way.
PyRef keysInOrder(PyObject *dict);

// Whether `dict`, which may be null or anything, has exactly this tuple of constants as its keys.
bool hasKeysInOrder(PyObject *dict, PyObject *keys);

} // namespace vartrack
