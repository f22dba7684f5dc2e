#include "python/compiled_function.h"

#include "frontend/cache.h"
#include "torch_abi/private_names.h"
#include "variables/builtin.h"
#include "variables/core/model_table.h"
#include "variables/core/protocols.h"
#include "variables/method.h"
#include "variables/user_defined_class.h"
#include "variables/user_defined_object.h"

#include <structmember.h>

namespace nb = nanobind;

namespace vartrack {
namespace {

struct CompiledFunction {
  PyObject ob_base;
  vectorcallfunc vectorcall;
  PyObject *target;
  PyObject *cacheObject;
  Cache *cache; // Inside cacheObject.
  PyObject *dict;
  PyObject *weakReferences;
};

PyTypeObject *compiledFunctionType = nullptr;

CompiledFunction *compiledOf(PyObject *self) { return reinterpret_cast<CompiledFunction *>(self); }

struct {
  PyObject *choose = nullptr;
  bool isForFirstCalls = false;
} detour;

PyObject *callByDetour(const CompiledFunction &self, PyObject *const *args, std::size_t count,
                       PyObject *keywordNames) {
  const PyRef choose = PyRef::borrow(detour.choose);
  if (detour.isForFirstCalls) {
    const std::size_t named = keywordNames ? PyTuple_GET_SIZE(keywordNames) : 0;
    llvm::SmallVector<PyObject *, 16> slots = {self.target};
    slots.append(args, args + PyVectorcall_NARGS(count) + named);
    if (!self.cache->show({slots, {}, named > 0 ? keywordNames : nullptr}))
      return nullptr;
  }
  const PyRef other = callObject(choose.get(), {self.cacheObject});
  if (!other)
    return nullptr;
  if (other.get() == Py_None)
    return PyObject_Vectorcall(self.target, args, count, keywordNames);
  return nb::inst_ptr<Cache>(other.get())->call(self.target, args, count, keywordNames);
}

PyObject *callCompiled(PyObject *self, PyObject *const *args, std::size_t count,
                       PyObject *keywordNames) {
  if (detour.choose && (!detour.isForFirstCalls || compiledOf(self)->cache->isFresh())) [[unlikely]]
    return callByDetour(*compiledOf(self), args, count, keywordNames);
  return compiledOf(self)->cache->call(compiledOf(self)->target, args, count, keywordNames);
}

PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords) {
  PyObject *target = nullptr;
  PyObject *cacheObject = nullptr;
  if (!PyArg_ParseTuple(args, "OO!:CompiledFunction", &target, nb::type<Cache>().ptr(),
                        &cacheObject))
    return nullptr;
  if (!PyCallable_Check(target) || !nb::inst_ready(cacheObject) ||
      (keywords && PyDict_GET_SIZE(keywords) > 0))
    return PyErr_Format(PyExc_TypeError,
                        "CompiledFunction takes a callable and a cache, by position");
  PyObject *self = type->tp_alloc(type, 0);
  if (self) {
    compiledOf(self)->vectorcall = callCompiled;
    compiledOf(self)->target = Py_NewRef(target);
    compiledOf(self)->cacheObject = Py_NewRef(cacheObject);
    compiledOf(self)->cache = nb::inst_ptr<Cache>(cacheObject);
  }
  return self;
}

int traverse(PyObject *self, visitproc visit, void *arg) {
  for (PyObject *part : {asObject(Py_TYPE(self)), compiledOf(self)->target,
                         compiledOf(self)->cacheObject, compiledOf(self)->dict})
    Py_VISIT(part);
  return 0;
}

// Like a bound method, it needs no tp_clear: every cycle through it also has a mutable object.
void destroy(PyObject *self) {
  PyTypeObject *type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  if (compiledOf(self)->weakReferences)
    PyObject_ClearWeakRefs(self);
  for (PyObject *part :
       {compiledOf(self)->target, compiledOf(self)->cacheObject, compiledOf(self)->dict})
    Py_XDECREF(part);
  type->tp_free(self);
  Py_DECREF(type);
}

PyObject *bind(PyObject *self, PyObject *instance, PyObject *) {
  return instance && instance != Py_None ? PyMethod_New(self, instance) : Py_NewRef(self);
}

PyObject *represent(PyObject *self) {
  return PyUnicode_FromFormat("<compiled %R>", compiledOf(self)->target);
}

PyObject *reduce(PyObject *self, PyObject *) {
  const PyRef reducer = importFrom("vartrack._compile", "reduce_compiled");
  return reducer ? callObject(reducer.get(), {self}).release() : nullptr;
}

// torch.fx traces only what passes for a function. Nobody else is told so: a pickler that took it
// for one would make a copy that is not compiled.
PyObject *claimedClass(PyObject *self, void *) {
  PyObject *target = self;
  while (Py_IS_TYPE(target, compiledFunctionType))
    target = compiledOf(target)->target;
  const PyRef underFx = callObject(torch_private::isFxSymbolicTracing(), {});
  if (!underFx)
    return nullptr;
  return PyObject_Type(underFx.get() == Py_True && PyFunction_Check(target) ? target : self);
}

PyObject *partOfTarget(PyObject *self, void *name) {
  return PyObject_GetAttrString(compiledOf(self)->target, static_cast<const char *>(name));
}

constexpr PyGetSetDef forwarded(const char *name) {
  return {name, partOfTarget, nullptr, nullptr, const_cast<char *>(name)};
}

PyMemberDef members[] = {
    {"target", T_OBJECT, offsetof(CompiledFunction, target), READONLY},
    {"cache", T_OBJECT, offsetof(CompiledFunction, cacheObject), READONLY},
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(CompiledFunction, vectorcall), READONLY},
    {"__dictoffset__", T_PYSSIZET, offsetof(CompiledFunction, dict), READONLY},
    {"__weaklistoffset__", T_PYSSIZET, offsetof(CompiledFunction, weakReferences), READONLY},
    {},
};
PyGetSetDef attributes[] = {{"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict},
                            {"__class__", claimedClass},
                            forwarded("__code__"),
                            forwarded("__globals__"),
                            forwarded("__defaults__"),
                            forwarded("__kwdefaults__"),
                            forwarded("__closure__"),
                            {}};
PyMethodDef methods[] = {{"__reduce__", reduce, METH_NOARGS}, {}};

template <class F> PyType_Slot slot(int id, F *function) {
  return {id, reinterpret_cast<void *>(function)};
}

Var targetOf(Trace &tx, Var self) {
  return llvm::cast<UserDefinedObjectVariable>(self)->member(
      tx, Member::of(compiledFunctionType, "target"_py));
}

Outcome callTarget(Trace &tx, const Call &arguments) {
  return call(tx, targetOf(tx, arguments[0]), arguments.dropFirst());
}

// Nothing is traced while torch.fx traces.
Outcome classModel(Trace &tx, Var self, PyObject *) { return self->classOf(tx); }

Outcome partModel(Trace &tx, Var self, PyObject *descriptor) {
  return getAttr(tx, targetOf(tx, self), PyDescr_NAME(descriptor));
}

Outcome bindModel(Trace &tx, const Call &call) {
  return isNone(tx, call[1]) ? call[0] : tx.make<MethodVariable>(&PyMethod_Type, call[0], call[1]);
}

} // namespace

void bindCompiledFunction(nb::module_ &module) {
  PyType_Slot slots[] = {slot(Py_tp_new, create),          slot(Py_tp_dealloc, destroy),
                         slot(Py_tp_traverse, traverse),   slot(Py_tp_call, PyVectorcall_Call),
                         slot(Py_tp_descr_get, bind),      slot(Py_tp_repr, represent),
                         slot(Py_tp_members, &members[0]), slot(Py_tp_getset, &attributes[0]),
                         slot(Py_tp_methods, &methods[0]), {}};
  PyType_Spec spec = {"vartrack._C.CompiledFunction", sizeof(CompiledFunction), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL |
                          Py_TPFLAGS_METHOD_DESCRIPTOR | Py_TPFLAGS_IMMUTABLETYPE,
                      slots};
  compiledFunctionType = asType(PyType_FromSpec(&spec));
  if (!compiledFunctionType)
    nb::raise_python_error();
  module.attr("CompiledFunction") = nb::handle(asObject(compiledFunctionType));
}

void setDetour(PyObject *choose, bool isForFirstCalls) {
  detour.isForFirstCalls = isForFirstCalls;
  Py_XSETREF(detour.choose, Py_XNewRef(choose));
}

void addCompiledFunctionModels() {
  static bool added = false;
  if (std::exchange(added, true))
    return;
  ModelTable &table = ModelTable::get();
  table.addMethods(compiledFunctionType,
                   {{"__call__", callTarget, 1, kAnyNumber, true}, {"__get__", bindModel, 2, 3}});
  table.addAttributes(compiledFunctionType, {{"__class__", classModel}});
  for (const PyGetSetDef &attribute : attributes)
    if (attribute.get == partOfTarget)
      table.addAttributes(compiledFunctionType, {{attribute.name, partModel}});
}

} // namespace vartrack
