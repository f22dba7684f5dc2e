// threading.local, and the making of locks. Taking a lock is always left to CPython.
#include "sources/source.h"
#include "support/cpython_stdlib.h"
#include "variables/builtins/modelling.h"
#include "variables/builtins/parts.h"
#include "variables/containers/dict.h"
#include "variables/user_defined_class.h"
#include "variables/user_defined_object.h"

namespace vartrack {
namespace {

PyTypeObject *localType() {
  static PyTypeObject *const type = asType(libraryObject("_thread", "_local"));
  return type;
}

// Null if this thread's first use of the object would run an __init__.
PyObject *readThreadDict(PyObject *local, PyObject *) {
  if (!PyObject_TypeCheck(local, localType()))
    return nullptr;
  if (Py_TYPE(local)->tp_init == PyBaseObject_Type.tp_init)
    return localType()->tp_getattro(local, "__dict__"_py);
  return Py_XNewRef(existingThreadDict(local));
}

constexpr Reader kThreadDict = {"{0}.__dict__", readThreadDict};

// An instance whose __dict__ is that of whichever thread runs the region.
class ThreadLocalVariable final : public UserDefinedObjectVariable {
public:
  ThreadLocalVariable(PyObject *value, const Source *source)
      : UserDefinedObjectVariable(value, source, Kind::ObjectExtension) {}

  DictVariable *instanceDict(Trace &tx) override {
    if (!threadDict_)
      threadDict_ = as<DictVariable>(readFrom(tx, this, kThreadDict));
    return threadDict_;
  }

private:
  DictVariable *threadDict_ = nullptr;
};

Outcome accessAttribute(Trace &tx, const Call &call) {
  DictVariable *dict = call[0]->instanceDict(tx);
  const bool wantsDict = constantName(tx, call[1]) == "__dict__"_py;
  const llvm::StringRef method = static_cast<const char *>(call.data);
  if (!dict || (wantsDict && method != "__getattribute__"))
    return notCovered(tx, call);
  if (wantsDict)
    return dict;
  return callModel(tx, _PyType_Lookup(&PyBaseObject_Type, intern(method)), call);
}

Outcome newLock(Trace &tx, const Call &call) {
  const PyRef sample = callObject(call.callee, {});
  if (!sample)
    return tx.fatal();
  auto *lock = tx.make<UserDefinedObjectVariable>(tx.classFor(Py_TYPE(sample.get())));
  lock->constructWith(tx, call.callee, {});
  return lock;
}

} // namespace

void addThreadModels(ModelTable &table) {
  const auto wrap = [](Trace &tx, PyObject *value, const Source *source) -> Var {
    return tx.make<ThreadLocalVariable>(value, source);
  };
  table.addType(localType(), {.wrap = wrap, .coversSubclasses = true});
  table.addMethods(localType(),
                   {{"__getattribute__", accessAttribute, 2, 2, false, "__getattribute__"},
                    {"__setattr__", accessAttribute, 3, 3, false, "__setattr__"},
                    {"__delattr__", accessAttribute, 2, 2, false, "__delattr__"}});
  table.addFunctions("_thread", {{"allocate_lock", newLock, 0, 0}, {"RLock", newLock, 0, 0}});
}

} // namespace vartrack
