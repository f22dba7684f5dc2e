// models/builtins/type.cpp: the attributes and methods of `type` and of `object`.
#include "models/builtins/type.h"

#include "guards/guard.h"
#include "models/modelling.h"
#include "support/cpython_dialect.h"
#include "variables/class_dict.h"
#include "variables/core/real_objects.h"
#include "variables/dict.h"
#include "variables/list.h"
#include "variables/mapping_proxy.h"
#include "variables/tuple.h"
#include "variables/user_defined_class.h"

namespace vartrack {
namespace {

using Class = UserDefinedClassVariable;

Outcome getIntrinsic(Trace &tx, Var self, PyObject *descriptor) {
  auto *cls = llvm::cast<Class>(self);
  return cls->isVirtual() || cls->isBuiltin() ? askType(tx, cls, descriptor)
                                              : readAttribute(tx, cls, descriptor);
}

Outcome getName(Trace &tx, Var self, PyObject *descriptor) {
  llvm::cast<Class>(self)->messageName(tx);
  return askType(tx, llvm::cast<Class>(self), descriptor);
}

// The bits that classes written in Python can change are the only ones that need a guard.
Outcome getFlags(Trace &tx, Var self, PyObject *) {
  auto *cls = llvm::cast<Class>(self);
  auto flags = cls->type()->tp_flags & ~(Py_TPFLAGS_IS_ABSTRACT | Py_TPFLAGS_VALID_VERSION_TAG);
  if (Var abstract = cls->isBuiltin() ? nullptr : cls->ownEntry(tx, "__abstractmethods__"_py))
    flags |= VT_TRY(truth(tx, abstract)) ? Py_TPFLAGS_IS_ABSTRACT : 0;
  return tx.integer(static_cast<std::int64_t>(flags));
}

Status rename(Trace &tx, Var self, PyObject *descriptor, Var value) {
  auto *cls = llvm::cast<Class>(self);
  PyObject *name = constantValue(value);
  if (!cls->isVirtual() || !name)
    return tx.unsupported(BreakReason::OpaqueObject, "setting {} of {}", show(descriptor),
                          cls->describe());
  PyObject *standIn = asObject(cls->type());
  PyObject *old = constantValue(VT_AWAIT(askType(tx, cls, descriptor)));
  if (Py_TYPE(descriptor)->tp_descr_set(descriptor, standIn, name) < 0)
    return tx.raisePending();
  tx.accesses.write(cls);
  tx.undo.onRollback([=] { Py_TYPE(descriptor)->tp_descr_set(descriptor, standIn, old); });
  return done;
}

// __module__, __doc__, __abstractmethods__ and __annotations__ live in the class's own dict.
Outcome getStored(Trace &tx, Var self, PyObject *descriptor) {
  auto *cls = llvm::cast<Class>(self);
  PyObject *name = PyDescr_NAME(descriptor);
  if (cls->isBuiltin())
    return askType(tx, cls, descriptor);
  Var entry = cls->ownEntry(tx, name);
  if (entry)
    return name == "__doc__"_py || name == "__annotations__"_py
               ? bindDescriptor(tx, entry, nullptr, cls)
               : entry;
  if (name == "__doc__"_py)
    return tx.none();
  if (name == "__type_params__"_py)
    return TupleVariable::create(tx, {});
  if (name != "__annotations__"_py)
    return tx.raiseWith(PyExc_AttributeError, {tx.pinned(name)});
  entry = DictVariable::create(tx);
  cls->setOwnEntry(tx, name, entry);
  return entry;
}

// dataclass(slots=True) has these taken from the class that it replaces.
Outcome dropLayoutDescriptors(Trace &tx, const Call &call) {
  auto *cls = as<Class>(call[0]);
  if (!cls || !cls->isVirtual())
    return tx.unsupported(BreakReason::OpaqueObject, "changing {}", call[0]->describe());
  cls->dropOwnEntry(tx, "__dict__"_py);
  cls->dropOwnEntry(tx, "__weakref__"_py);
  return tx.none();
}

Status setStored(Trace &tx, Var self, PyObject *descriptor, Var value) {
  auto *cls = llvm::cast<Class>(self);
  // Replay could not make the instances that came before a class turned abstract.
  if (!value || cls->isBuiltin() ||
      (PyDescr_NAME(descriptor) == "__abstractmethods__"_py && !cls->isVirtual()))
    return tx.unsupported(BreakReason::OpaqueObject, "changing {}", show(descriptor));
  if (cpython::kNewModuleDropsFirstLine && PyDescr_NAME(descriptor) == "__module__"_py)
    cls->dropOwnEntry(tx, "__firstlineno__"_py);
  cls->setOwnEntry(tx, PyDescr_NAME(descriptor), value);
  return done;
}

VarList ancestorsOf(Trace &tx, Var self) {
  const auto mro = llvm::cast<Class>(self)->mro(tx);
  return {mro.begin(), mro.end()};
}

Outcome getMro(Trace &tx, Var self, PyObject *) { return llvm::cast<Class>(self)->mroTuple(tx); }

// It gives __mro__ only if that was its own work.
Outcome computeMro(Trace &tx, const Call &call) {
  if (Var own = lookupSpecial(tx, call[0], "mro"_py); !own || own->real() != call.callee)
    return notCovered(tx, call);
  return ListVariable::create(tx, ancestorsOf(tx, call[0]));
}

Outcome getBases(Trace &tx, Var self, PyObject *descriptor) {
  auto *cls = llvm::cast<Class>(self);
  return cls->isVirtual() ? TupleVariable::create(tx, cls->virtualBases())
                          : getIntrinsic(tx, self, descriptor);
}

// Only an assignment that changes nothing, as typing.NamedTuple's does, is traced.
Status setBases(Trace &tx, Var self, PyObject *descriptor, Var value) {
  auto *cls = llvm::cast<Class>(self);
  auto *tuple = cls->isVirtual() ? as<TupleVariable>(value) : nullptr;
  const llvm::ArrayRef<Var> given = tuple ? tuple->items(tx) : llvm::ArrayRef<Var>();
  const auto same = [](Var item, Var base) { return item->realized() == base; };
  if (!tuple || !std::equal(given.begin(), given.end(), cls->virtualBases().begin(),
                            cls->virtualBases().end(), same))
    return tx.unsupported(BreakReason::OpaqueObject, "setting {}", show(descriptor));
  return done;
}

Outcome getDict(Trace &tx, Var self, PyObject *) {
  PyObject *dict = cpython::typeDict(llvm::cast<Class>(self)->type());
  PyObject *key = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, nullptr);)
    if (!PyUnicode_CheckExact(key))
      return tx.unsupported(BreakReason::OpaqueObject, "{} has a key that is no name",
                            self->describe());
  return MappingProxyVariable::create(tx, tx.make<ClassDictVariable>(llvm::cast<Class>(self)));
}

const Reader kSubclasses = {
    ReaderId::Subclasses, "{0}.__subclasses__()", [](PyObject *type, PyObject *) {
      return callObject(cpython::typeLookup(&PyType_Type, "__subclasses__"_py), {type}).release();
    }};

Outcome listSubclasses(Trace &tx, const Call &call) {
  auto *cls = llvm::cast<Class>(call[0]);
  VarList children;
  if (!cls->isVirtual()) {
    const Source *source = tx.sources.derived(cls->source(), kSubclasses);
    const PyRef real = PyRef::steal(kSubclasses.read(cls->real(), nullptr));
    if (!real)
      return tx.fatal();
    tx.guards.hasLength(source, PyList_GET_SIZE(real.get()));
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(real.get()); ++i)
      children.push_back(tx.wrap(PyList_GET_ITEM(real.get(), i), tx.sources.item(source, i)));
  }
  children.append(virtualSubclasses(tx, cls));
  return ListVariable::create(tx, children);
}

// --- object.

Outcome getClass(Trace &tx, Var self, PyObject *) { return typeOf(tx, self); }

// The nearest ancestor, or the type itself, that adds something to the layout.
PyTypeObject *layoutOwner(PyTypeObject *type) {
  const auto layoutOf = [](const PyTypeObject *t) {
    return std::tuple(t->tp_basicsize, t->tp_itemsize, t->tp_dictoffset, t->tp_weaklistoffset,
                      t->tp_flags & Py_TPFLAGS_HAVE_GC);
  };
  while (!cpython::isImmutableType(type) && layoutOf(type) == layoutOf(type->tp_base))
    type = type->tp_base;
  return type;
}

// Layouts agree for sure where they come from one class, or add the same slotless parts to one.
bool layoutsAgree(PyTypeObject *first, PyTypeObject *second) {
  if (first->tp_dealloc != second->tp_dealloc || first->tp_free != second->tp_free)
    return false;
  PyTypeObject *a = layoutOwner(first);
  PyTypeObject *b = layoutOwner(second);
  return a == b ||
         (a->tp_base == b->tp_base && Py_SIZE(a) == 0 && Py_SIZE(b) == 0 &&
          !cpython::isImmutableType(a) && !cpython::isImmutableType(b) &&
          a->tp_dictoffset == b->tp_dictoffset && a->tp_weaklistoffset == b->tp_weaklistoffset &&
          a->tp_basicsize == b->tp_basicsize);
}

Status setClass(Trace &tx, Var self, PyObject *, Var value) {
  if (!value)
    return tx.raise(PyExc_TypeError, "can't delete __class__ attribute");
  auto *cls = as<Class>(value);
  if (!cls)
    return tx.raise(PyExc_TypeError, "__class__ must be set to a class, not '{}' object",
                    typeName(tx, value));
  const bool immutable = cls->isBuiltin() || typeOf(tx, self)->isBuiltin();
  if (immutable && !hasBuiltinType(tx, self, &PyModule_Type))
    return tx.raise(
        PyExc_TypeError,
        "__class__ assignment only supported for mutable types or ModuleType subclasses");
  auto *object = llvm::dyn_cast<UserDefinedObjectVariable>(self);
  if (!object || immutable || !layoutsAgree(self->pythonType(), cls->type()) ||
      self->kind() == VariableTracker::Kind::Tensor || cls->lookupLazily(tx, "__del__"_py) ||
      cls->lookup(tx, "__hash__"_py) != lookupSpecial(tx, self, "__hash__"_py))
    return tx.unsupported(BreakReason::OpaqueObject, "changing the class of a {}",
                          self->describe());
  object->setClass(tx, cls);
  return done;
}

Outcome objectEquals(Trace &tx, const Call &call) {
  return VT_TRY(identical(tx, call[0], call[1])) ? tx.boolean(true) : tx.notImplemented();
}

Outcome objectDiffers(Trace &tx, const Call &call) {
  Var equal =
      VT_AWAIT(callSpecial(tx, lookupSpecial(tx, call[0], "__eq__"_py), call[0], call.dropFirst()));
  if (typeOf(tx, equal)->type() == Py_TYPE(Py_NotImplemented))
    return equal;
  return tx.boolean(!VT_TRY(truth(tx, equal)));
}

} // namespace

Outcome askType(Trace &tx, Class *cls, PyObject *descriptor) {
  PyRef value =
      PyRef::steal(Py_TYPE(descriptor)->tp_descr_get(descriptor, asObject(cls->type()), nullptr));
  if (!value)
    return tx.raisePending();
  return tx.pinned(std::move(value));
}

void addTypeModels(ModelTable &table) {
  table.addAttributes(&PyType_Type, {{"__name__", getName, rename},
                                     {"__qualname__", getIntrinsic, rename},
                                     {"__module__", getStored, setStored},
                                     {"__doc__", getStored, setStored},
                                     {"__abstractmethods__", getStored, setStored},
                                     {"__type_params__", getStored, setStored},
                                     {"__mro__", getMro},
                                     {"__bases__", getBases, setBases},
                                     {"__dict__", getDict},
                                     {"__flags__", getFlags}});
  if (!cpython::kAnnotationsAreLazy)
    table.addAttributes(&PyType_Type, {{"__annotations__", getStored, setStored}});
  table.addFunctions("sys", {{"_clear_type_descriptors", dropLayoutDescriptors, 1, 1}});
  for (const char *name : {"__base__", "__basicsize__", "__itemsize__", "__dictoffset__",
                           "__weakrefoffset__", "__text_signature__"})
    table.addAttributes(&PyType_Type, {{name, getIntrinsic}});
  table.addMethods(
      &PyType_Type,
      {{"mro", computeMro, 1, 1},
       {"__subclasses__", listSubclasses, 1, 1},
       {"__instancecheck__",
        [](Trace &tx, const Call &call) { return isInstanceByType(tx, call[1], call[0]); }, 2, 2},
       {"__subclasscheck__",
        [](Trace &tx, const Call &call) { return isSubclassByMro(tx, call[1], call[0]); }, 2, 2},
       helperRow("__dir__", "objects.names_of_class"_helper, 1, 1)});

  table.addAttributes(&PyBaseObject_Type, {{"__class__", getClass, setClass}});
  table.addMethods(&PyBaseObject_Type,
                   {{"__eq__", objectEquals, 2, 2},
                    {"__ne__", objectDiffers, 2, 2},
                    {"__subclasshook__", declineComparison, 1},
                    helperRow("__dir__", "objects.names_of_object"_helper, 1, 1)});
  for (const char *name : {"__lt__", "__le__", "__gt__", "__ge__"})
    table.addMethods(&PyBaseObject_Type, {{name, declineComparison, 2, 2}});
}

} // namespace vartrack
