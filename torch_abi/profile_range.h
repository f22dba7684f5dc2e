// torch_abi/profile_range.h: names for vartrack's own work in torch.profiler's traces.
#pragma once

#include "support/python.h"

namespace vartrack {

// Shows as "vartrack KIND: TITLE" for as long as it lives. It never fails, and keeps a pending
// error. Without a profiler it costs one test.
class ProfileRange {
public:
  // `maker` takes a name and gives a context manager. It is null while no profiler runs.
  static void makeWith(PyObject *maker) { Py_XSETREF(maker_, Py_XNewRef(maker)); }

  // A null title gives no range.
  ProfileRange(const char *kind, PyObject *title) {
    if (maker_ && title) [[unlikely]]
      open(kind, title);
  }
  ProfileRange(const ProfileRange &) = delete;
  ProfileRange &operator=(const ProfileRange &) = delete;
  ~ProfileRange() {
    if (range_) [[unlikely]]
      close();
  }

private:
  void open(const char *kind, PyObject *title);
  void close();

  static inline PyObject *maker_ = nullptr;
  PyObject *range_ = nullptr; // Owned.
};

} // namespace vartrack
