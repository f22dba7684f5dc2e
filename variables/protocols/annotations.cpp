#include "variables/core/annotations.h"

#include "variables/core/plain_data.h"
#include "variables/core/trace.h"
#include "variables/dict.h"

namespace vartrack {

PyObject *currentNodeMeta() {
  PyObject *module = loadedModule("torch.fx.traceback");
  PyObject *meta = module ? PyDict_GetItem(PyModule_GetDict(module), "current_meta"_py) : nullptr;
  return meta && PyDict_CheckExact(meta) ? meta : nullptr;
}

PyObject *annotationsIn(Trace &tx, PyObject *nodeMeta) {
  auto *traced = llvm::dyn_cast_or_null<DictVariable>(tx.records.trackers.lookup(nodeMeta));
  // Those from before the region only steer backends, so they are not guarded.
  if (!traced) {
    PyObject *real = PyDict_GetItem(nodeMeta, "custom"_py);
    return real && PyDict_CheckExact(real) ? tx.arena.keep(PyRef::steal(PyDict_Copy(real)))
                                           : nullptr;
  }
  Var custom = traced->lookupName(tx, "custom"_py);
  if (!custom || custom->pythonType() != &PyDict_Type)
    return nullptr;
  Result<PyRef> copy = reify(tx, custom);
  return copy.failed() ? nullptr : tx.arena.keep(std::move(*copy));
}

} // namespace vartrack
