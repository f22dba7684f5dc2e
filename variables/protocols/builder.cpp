
#include "guards/guard.h"
#include "variables/builtin.h"
#include "variables/constant.h"
#include "variables/core/model_table.h"
#include "variables/core/protocols.h"
#include "variables/core/renewed_class.h"
#include "variables/core/trace.h"
#include "variables/lazy.h"
#include "variables/method.h"
#include "variables/named_tuple.h"
#include "variables/set.h"
#include "variables/slice.h"
#include "variables/tuple.h"
#include "variables/user_defined_class.h"

#include <atomic>

namespace vartrack {
namespace {

// The descriptor that a bound method of a C type came from, such as list.append; else null.
PyObject *descriptorBehind(PyObject *method) {
  if (!PyCFunction_Check(method))
    return nullptr;
  const auto *function = reinterpret_cast<PyCFunctionObject *>(method);
  PyObject *self = function->m_self;
  if (!self || PyModule_Check(self))
    return nullptr;
  const bool onClass = (function->m_ml->ml_flags & METH_CLASS) != 0 && PyType_Check(self);
  PyObject *mro = (onClass ? asType(self) : Py_TYPE(self))->tp_mro;
  for (Py_ssize_t i = 0; mro && i < PyTuple_GET_SIZE(mro); ++i) {
    PyObject *dict = cpython::typeDict(asType(PyTuple_GET_ITEM(mro, i)));
    PyObject *entry = PyDict_GetItemString(dict, function->m_ml->ml_name);
    if (entry && Py_IS_TYPE(entry, onClass ? &PyClassMethodDescr_Type : &PyMethodDescr_Type) &&
        reinterpret_cast<PyMethodDescrObject *>(entry)->d_method == function->m_ml)
      return entry;
  }
  return nullptr;
}

const Reader kDescriptorBehind = {
    ReaderId::DescriptorBehind, "unbound({0})",
    [](PyObject *method, PyObject *) { return Py_XNewRef(descriptorBehind(method)); }};

// The plain value inside an instance of a subclass of int, float, complex, str or bytes.
const Reader kPlainValue = {
    ReaderId::PlainValue, "plain({0})", [](PyObject *value, PyObject *) -> PyObject * {
      if (PyLong_Check(value))
        return PyLong_Type.tp_as_number->nb_int(value);
      if (PyFloat_Check(value))
        return PyFloat_FromDouble(PyFloat_AS_DOUBLE(value));
      if (PyComplex_Check(value))
        return PyComplex_FromCComplex(reinterpret_cast<PyComplexObject *>(value)->cval);
      if (PyBytes_Check(value))
        return PyBytes_FromStringAndSize(PyBytes_AS_STRING(value), PyBytes_GET_SIZE(value));
      return PyUnicode_Check(value) ? PyUnicode_FromObject(value) : nullptr;
    }};

Var buildBoundBuiltin(Trace &tx, PyObject *method, PyObject *descriptor, const Source *source) {
  SourceTable &sources = tx.sources;
  const Source *self =
      sources.member(source, &PyCFunction_Type, offsetof(PyCFunctionObject, m_self), "__self__"_py);
  tx.guards.hasType(source, Py_TYPE(method));
  return tx.make<MethodVariable>(
      Py_TYPE(method), tx.wrap(descriptor, sources.derived(source, kDescriptorBehind)),
      tx.wrap(reinterpret_cast<PyCFunctionObject *>(method)->m_self, self), method, source);
}

Var buildBuiltin(Trace &tx, PyObject *value) {
  if (Var known = tx.records.trackers.lookup(value))
    return known;
  // The slots of a class that the trace made belong to its stand-in, which must not get out.
  const auto *owner = PyCFunction_Check(value) || PyInstanceMethod_Check(value)
                          ? nullptr
                          : llvm::cast_or_null<UserDefinedClassVariable>(
                                tx.records.trackers.lookup(asObject(PyDescr_TYPE(value))));
  const Source *source = owner && owner->isVirtual() ? nullptr : tx.sources.pinned(value);
  Var tracker = tx.make<BuiltinVariable>(tx.arena.keep(value), source);
  tx.records.trackers[value] = tracker;
  return tracker;
}

// The nearest base that has a row with a tracker of its own.
const TypeRow *inheritedRow(PyTypeObject *type) {
  const ModelTable &table = ModelTable::get();
  for (PyTypeObject *base = type->tp_base; base; base = base->tp_base)
    if (const TypeRow *row = table.findType(base); row && (row->wrap || row->constant))
      return row;
  return nullptr;
}

Var buildInstance(Trace &tx, PyObject *value, const Source *source, const TypeRow *row) {
  if (!row || !row->wrap) {
    row = inheritedRow(Py_TYPE(value));
    if (PyTuple_Check(value) && hasNamedFields(Py_TYPE(value)))
      return tx.make<NamedTupleVariable>(value, source);
    if (!row || !row->coversSubclasses)
      return tx.make<UserDefinedObjectVariable>(value, source);
  }
  return row->wrap(tx, value, source);
}

} // namespace

bool isBuiltinCallable(PyObject *value) {
  const PyTypeObject *type = Py_TYPE(value);
  return PyCFunction_Check(value) || type == &PyMethodDescr_Type || type == &PyWrapperDescr_Type ||
         type == &PyClassMethodDescr_Type || type == &PyGetSetDescr_Type ||
         type == &PyMemberDescr_Type || type == &PyInstanceMethod_Type;
}

Var buildTracker(Trace &tx, PyObject *value, const Source *source) {
  GuardSet &guards = tx.guards;
  if (PyType_Check(value))
    return classAt(tx, asType(value), source);
  if (isBuiltinCallable(value)) {
    PyObject *descriptor = descriptorBehind(value);
    if (descriptor && !ModelTable::get().findCall(value))
      return buildBoundBuiltin(tx, value, descriptor, source);
    guards.isObject(source, value);
    return buildBuiltin(tx, value);
  }
  if (PyCode_Check(value)) {
    guards.isObject(source, value);
    return tx.make<ConstantVariable>(value, source);
  }

  const TypeRow *row = ModelTable::get().findType(Py_TYPE(value));
  if (row && row->constant && !row->wrap) {
    guards.equals(source, value);
    const bool singleton = value == Py_None || PyBool_Check(value);
    return singleton ? tx.pinned(value) : tx.make<ConstantVariable>(value, source);
  }
  const bool byValue = row && row->byValue;
  if (Var known = byValue ? nullptr : tx.records.trackers.lookup(value)) {
    guardTypeAt(tx, Py_TYPE(value), known->source());
    guards.same(source, known->source());
    return known;
  }
  guardTypeAt(tx, Py_TYPE(value), source);
  Var tracker = buildInstance(tx, value, source, row);
  if (!byValue && tracker->source())
    tx.records.trackers[value] = tracker;
  return tracker;
}

Var buildPayload(Trace &tx, PyObject *value, const Source *source) {
  const TypeRow *row = inheritedRow(Py_TYPE(value));
  if (!row || row->coversSubclasses)
    return nullptr;
  if (!row->constant)
    return row->wrap(tx, value, source);
  const Source *plain = tx.sources.derived(source, kPlainValue);
  const PyRef copy = PyRef::steal(kPlainValue.read(value, nullptr));
  if (!copy) {
    dismissRefusal();
    return nullptr;
  }
  tx.guards.equals(plain, copy.get());
  return tx.pinned(copy);
}

Var Trace::wrap(PyObject *value, const Source *source) {
  return make<LazyVariable>(*this, arena.keep(value), source);
}

Var Trace::wrapIfPresent(PyObject *value, const Source *source) {
  if (!value) {
    guards.absent(source);
    return nullptr;
  }
  guards.present(source);
  return wrap(value, source);
}

Var Trace::pinned(PyObject *value) {
  if (value == Py_None)
    return none_;
  if (PyBool_Check(value))
    return boolean(value == Py_True);
  if (PyFloat_CheckExact(value) ||
      (Py_REFCNT(value) == 1 && (PyUnicode_CheckExact(value) || PyLong_CheckExact(value)))) {
    limit.charge(costOfValue(value));
    return make<ConstantVariable>(arena.keep(value));
  }
  if (Var known = pinned_.lookup(value))
    return known;

  arena.keep(value);
  limit.charge(costOfValue(value));
  const TypeRow *row = ModelTable::get().findType(Py_TYPE(value));
  Var tracker = nullptr;
  if (PyType_Check(value))
    tracker = classFor(asType(value));
  else if (isBuiltinCallable(value) && !descriptorBehind(value))
    tracker = buildBuiltin(*this, value);
  else if (PyCode_Check(value))
    tracker = make<ConstantVariable>(value, sources.pinned(value));
  else if (row && row->constant)
    tracker = make<ConstantVariable>(value);
  else if (PyTuple_CheckExact(value))
    tracker = pinnedTuple(*this, value);
  else if (PySlice_Check(value))
    tracker = pinnedSlice(*this, value);
  else if (PyFrozenSet_CheckExact(value))
    tracker = pinnedFrozenSet(*this, value);
  else
    tracker = buildTracker(*this, value, sources.pinned(value));
  return pinned_[value] = tracker;
}

UserDefinedClassVariable *Trace::classFor(PyTypeObject *type) {
  Var &known = records.trackers[asObject(type)];
  if (!known)
    known = make<UserDefinedClassVariable>(type, sources.pinned(arena.keep(asObject(type))));
  return llvm::cast<UserDefinedClassVariable>(known);
}

Var Trace::integer(std::int64_t value) {
  return make<ConstantVariable>(arena.keep(PyRef::steal(PyLong_FromLongLong(value))));
}

Var Trace::string(std::string_view text) {
  return make<ConstantVariable>(arena.keep(stringOf(text)));
}

Trace::Trace(SourceTable &sources, GuardSet &guards, TraceOptions options)
    : sources(sources), guards(guards), options(options) {
  ModelTable::get().installImported();
  none_ = make<ConstantVariable>(Py_None);
  true_ = make<ConstantVariable>(Py_True);
  false_ = make<ConstantVariable>(Py_False);
}

} // namespace vartrack
