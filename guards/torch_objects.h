// guards/torch_objects.h: torch's Python objects by name, and calling them unobserved.
#pragma once

#include "support/python.h"

namespace vartrack {

// What `torch.path` is, kept for the life of the process; null if this torch has no such name.
PyObject *torchObject(llvm::StringRef path);

template <NameLiteral Path> PyObject *operator""_torch() {
  static PyObject *const object = torchObject(Path.text);
  return object;
}

// While one lives, __torch_function__ overrides and modes are not consulted.
class TorchFunctionOff {
public:
  TorchFunctionOff();
  TorchFunctionOff(const TorchFunctionOff &) = delete;
  TorchFunctionOff &operator=(const TorchFunctionOff &) = delete;
  ~TorchFunctionOff();

private:
  PyRef scope_;
};

} // namespace vartrack
