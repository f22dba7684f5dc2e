#include "variables/torch/parts.h"
#include "variables/trace.h"

namespace vartrack {

Failure refuse(Trace &tx, BreakReason reason, PyObject *callee) {
  const PyRef name = PyRef::steal(PyObject_GetAttr(callee, "__qualname__"_py));
  PyErr_Clear();
  return tx.unsupported(reason, "{}", name ? std::string(textOf(name.get())) : show(callee));
}

void addTorchModels(ModelTable &table) {
  addTensorModels(table);
  addOperatorModels(table);
  addRegistryModels(table);
  addOverrideModels(table);
  addModeModels(table);
  addValueModels(table);
  addLibraryModels(table);
}

} // namespace vartrack
