#include "variables/user_defined_class.h"

#include "guards/guard.h"
#include "side_effects/rebuilder.h"
#include "support/cpython_classes.h"
#include "variables/builtin.h"
#include "variables/core/protocols.h"
#include "variables/core/trace.h"
#include "variables/dict.h"
#include "variables/tuple.h"

namespace vartrack {
namespace {

const Source *memberOfType(Trace &tx, const Source *type, std::size_t offset, PyObject *name) {
  return tx.sources.member(type, &PyType_Type, static_cast<Py_ssize_t>(offset), name);
}

} // namespace

const Source *UserDefinedClassVariable::dictSource(Trace &tx) const {
  return memberOfType(tx, source(), offsetof(PyTypeObject, tp_dict), "__dict__"_py);
}

namespace {

PyRef makeClass(llvm::ArrayRef<PyObject *> args, Py_ssize_t) {
  return cpython::makeBareClass(args[0], args[1], args[2], args[3]);
}

// Takes the class, a tuple of names, and their values.
PyRef defineClass(llvm::ArrayRef<PyObject *> args, Py_ssize_t) {
  const llvm::ArrayRef<PyObject *> names(PySequence_Fast_ITEMS(args[1]), args.size() - 2);
  return PyRef::borrow(cpython::defineClass(asType(args[0]), names, args.drop_front(2)) ? Py_None
                                                                                        : nullptr);
}

} // namespace

UserDefinedClassVariable::UserDefinedClassVariable(UserDefinedClassVariable *metaclass,
                                                   PyTypeObject *standIn, llvm::ArrayRef<Var> bases,
                                                   PyObject *layout)
    : VariableTracker(Kind::Class, metaclass->type()), type_(standIn), metaclass_(metaclass),
      bases_(bases), layout_(layout) {}

bool UserDefinedClassVariable::isBuiltin() const { return cpython::isImmutableType(type_); }

UserDefinedClassVariable *UserDefinedClassVariable::classOf(Trace &tx) {
  if (!metaclass_) {
    if (!isBuiltin())
      tx.guards.hasType(source(), pythonType());
    metaclass_ = tx.classFor(pythonType());
  }
  return metaclass_;
}

Var UserDefinedClassVariable::lookup(Trace &tx, PyObject *name) {
  Var found = lookupLazily(tx, name);
  return found ? found->realized() : nullptr;
}

Var UserDefinedClassVariable::lookupLazily(Trace &tx, PyObject *name) {
  const auto logged = [&](Var found) {
    return tx.reads.read({Read::Kind::Attribute, this, found, name});
  };
  const auto &written = tx.records.writtenClassNames;
  if (isVirtual() || (!written.empty() && written.contains(name)))
    return logged(lookupThroughWrites(tx, name));
  if (const auto known = found_.find(name); known != found_.end())
    return logged(known->second);
  PyObject *value = cpython::typeLookup(type_, name);
  Var found = nullptr;
  if (!isBuiltin())
    found = tx.wrapIfPresent(value, tx.sources.typeAttr(source(), name));
  else if (value)
    found = tx.pinned(value);
  return logged(found_[tx.arena.keep(name)] = found);
}

Var UserDefinedClassVariable::lookupThroughWrites(Trace &tx, PyObject *name) {
  for (UserDefinedClassVariable *ancestor : mro(tx))
    if (Var entry = ancestor->ownEntry(tx, name))
      return entry;
  return nullptr;
}

Var UserDefinedClassVariable::ownEntry(Trace &tx, PyObject *name) {
  if (const auto written = written_.find(name); written != written_.end())
    return written->second;
  if (isVirtual())
    return nullptr;
  PyObject *value = PyDict_GetItem(cpython::typeDict(type_), name);
  if (isBuiltin())
    return value ? tx.pinned(value) : nullptr;
  return tx.wrapIfPresent(value, tx.sources.dictItem(dictSource(tx), name));
}

void UserDefinedClassVariable::setOwnEntry(Trace &tx, PyObject *name, Var value) {
  tx.accesses.write(this);
  const auto known = written_.find(name);
  const bool isNew = known == written_.end();
  if (isNew)
    tx.undo.onRollback([this] { written_.pop_back(); });
  else if (known->second)
    tx.undo.onRollback([this, name, old = known->second] { written_[name] = old; });
  else
    tx.undo.save(written_);
  // A name that comes back after its deletion goes to the end.
  if (!isNew && !known->second)
    written_.erase(known);
  written_[tx.arena.keep(name)] = value;
  if (!isVirtual() || ownDict_)
    ownDict(tx)->mirrorName(tx, name, value);
  if (isVirtual())
    return;
  tx.records.writtenClassNames.insert(name);
  tx.releases.note(PyDict_GetItem(cpython::typeDict(type_), name));
  effect::Invoke store = {
      cpython::typeLookup(&PyType_Type, value ? "__setattr__"_py : "__delattr__"_py),
      {this, tx.pinned(name)}};
  if (value)
    store.args.push_back(value);
  tx.effects.record(std::move(store));
}

void UserDefinedClassVariable::dropOwnEntry(Trace &tx, PyObject *name) {
  if (ownEntry(tx, name))
    setOwnEntry(tx, name, nullptr);
}

llvm::ArrayRef<UserDefinedClassVariable *> UserDefinedClassVariable::mro(Trace &tx) {
  if (!mro_.empty())
    return mro_;
  const Py_ssize_t size = PyTuple_GET_SIZE(type_->tp_mro);
  const auto classes = tx.arena.array<UserDefinedClassVariable *>(size);
  for (Py_ssize_t i = 0; i < size; ++i)
    classes[i] = tx.classFor(asType(PyTuple_GET_ITEM(type_->tp_mro, i)));
  mro_ = classes;
  for (Var base : bases_)
    static_cast<void>(llvm::cast<UserDefinedClassVariable>(base)->mro(tx)); // For its guards.
  if (!isVirtual() && !isBuiltin()) {
    const Source *path = memberOfType(tx, source(), offsetof(PyTypeObject, tp_mro), "__mro__"_py);
    tx.guards.hasLength(path, size);
    for (Py_ssize_t i = 0; i < size; ++i)
      tx.guards.same(tx.sources.item(path, i), classes[i]->source());
  }
  return mro_;
}

Var UserDefinedClassVariable::mroTuple(Trace &tx) {
  if (mroTuple_)
    return mroTuple_;
  const auto classes = mro(tx);
  if (isVirtual())
    return mroTuple_ = TupleVariable::create(tx, VarList(classes.begin(), classes.end()));
  if (isBuiltin())
    return mroTuple_ = tx.pinned(type_->tp_mro);
  return mroTuple_ =
             tx.wrap(type_->tp_mro,
                     memberOfType(tx, source(), offsetof(PyTypeObject, tp_mro), "__mro__"_py));
}

bool UserDefinedClassVariable::derivesFrom(Trace &tx, UserDefinedClassVariable *base) {
  return base == this || base->type_ == &PyBaseObject_Type || llvm::is_contained(mro(tx), base);
}

std::string_view UserDefinedClassVariable::messageName(Trace &tx) {
  if (!isVirtual() && !isBuiltin())
    tx.guards.equals(memberOfType(tx, source(), offsetof(PyHeapTypeObject, ht_name), "__name__"_py),
                     reinterpret_cast<PyHeapTypeObject *>(type_)->ht_name);
  return type_->tp_name;
}

Outcome UserDefinedClassVariable::call_function(Trace &tx, CallArgs args) {
  if (classOf(tx)->type() == &PyType_Type)
    return construct(tx, this, args);
  return VariableTracker::call_function(tx, args);
}

std::string UserDefinedClassVariable::describe() const { return type_->tp_name; }

Result<ValueId> UserDefinedClassVariable::allocate(Rebuilder &out) {
  const auto *standIn = reinterpret_cast<PyHeapTypeObject *>(type_);
  const PyRef layout = PyRef::steal(PyDict_Copy(layout_));
  if (!layout || PyDict_SetItem(layout.get(), "__qualname__"_py, standIn->ht_qualname) < 0)
    dismiss({PyExc_MemoryError});
  const ValueId metaclass = VT_TRY(out.value(metaclass_));
  llvm::SmallVector<ValueId, 4> bases;
  // A class inherits its slots when it is made, and its ancestors' later changes after that.
  for (Var base : bases_)
    bases.push_back(VT_TRY(out.value(base)));
  const ValueId self = out.compute(
      "type.__new__({0}, {1}, {2}, {{}})", makeClass,
      {metaclass, out.constant(standIn->ht_name), out.tuple(bases), out.constant(layout.get())});
  out.fillLater(this, self);
  return self;
}

Status UserDefinedClassVariable::fill(Rebuilder &out, ValueId self) {
  llvm::SmallVector<PyObject *, 16> names;
  llvm::SmallVector<ValueId, 16> args = {self, out.nothing()};
  for (const auto &[name, value] : written_) {
    if (!value)
      continue;
    // The real class has descriptors of its own for its slots.
    const bool ofStandIn = llvm::isa<BuiltinVariable>(value) && !value->source() &&
                           PyDict_GetItem(cpython::typeDict(type_), name) == value->real();
    names.push_back(name);
    args.push_back(ofStandIn ? out.nothing() : VT_TRY(out.value(value)));
  }
  args[1] = out.constant(tupleOf(names).get());
  out.compute("define({0}, {1})", defineClass, args);
  return done;
}

std::string_view typeName(Trace &tx, Var object) { return typeOf(tx, object)->messageName(tx); }

std::uint64_t UserDefinedClassVariable::fingerprint() const {
  std::uint64_t hash = 0;
  for (const auto &[name, value] : written_)
    hash = fingerprintOf(hash, name, value);
  return hash;
}

} // namespace vartrack
