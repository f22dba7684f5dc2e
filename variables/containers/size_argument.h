// variables/containers/size_argument.h: an argument that a C method declares as a Py_ssize_t.
#pragma once

#include "variables/containers/rows.h"

namespace vartrack {

// As PyLong_AsSsize_t, whose OverflowError has other words than that of an index.
inline Result<Py_ssize_t> sizeArgument(Trace &tx, Var value) {
  const Py_ssize_t size = PyLong_AsSsize_t(VT_TRY(concreteValue(tx, VT_TRY(toIndex(tx, value)))));
  if (size == -1 && PyErr_Occurred())
    return tx.raisePending();
  return size;
}

} // namespace vartrack
