// The exception that sys.exception() gives, and that a new one takes as its context.
#pragma once

#include "support/cpython.h"

#include <utility>

namespace vartrack::cpython {

// While it lives, the thread is inside a handler of the exception, unless that is null.
class Handling {
public:
  explicit Handling(PyObject *exception) {
    if (!exception)
      return;
    thread_ = PyThreadState_Get();
    item_.exc_value = Py_NewRef(exception);
    item_.previous_item = std::exchange(thread_->exc_info, &item_);
  }
  Handling(const Handling &) = delete;
  Handling &operator=(const Handling &) = delete;
  ~Handling() {
    if (!thread_)
      return;
    thread_->exc_info = item_.previous_item;
    Py_XDECREF(item_.exc_value);
  }

private:
  PyThreadState *thread_ = nullptr;
  _PyErr_StackItem item_ = {};
};

} // namespace vartrack::cpython
