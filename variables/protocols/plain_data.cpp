#include "variables/core/plain_data.h"

#include "guards/guard.h"
#include "side_effects/plan.h"
#include "variables/constant.h"
#include "variables/core/model_table.h"
#include "variables/core/trace.h"
#include "variables/dict.h"
#include "variables/lazy.h"
#include "variables/list.h"
#include "variables/number.h"
#include "variables/range.h"
#include "variables/set.h"
#include "variables/set_table.h"
#include "variables/slice.h"
#include "variables/tuple.h"

namespace vartrack {
namespace {

using Kind = VariableTracker::Kind;

// Also ends the walk through a container that holds itself.
constexpr int kDeepest = 64;

// A class whose metaclass is type's has no hash, comparison or repr of the user's.
bool isPlainCallable(PyObject *object) {
  return Py_IS_TYPE(object, &PyType_Type) || PyCFunction_CheckExact(object) ||
         Py_IS_TYPE(object, &PyMethodDescr_Type) || Py_IS_TYPE(object, &PyWrapperDescr_Type);
}

// Decides without guarding values. It gives up after a bounded number of steps, so that shared
// parts cannot make it take exponential time.
class PlainCheck {
public:
  explicit PlainCheck(Trace &tx) : tx(tx) {}

  bool accepts(Var value, int depth = 0) {
    if (depth > kDeepest || --budget_ < 0)
      return false;
    if (auto *lazy = llvm::dyn_cast<LazyVariable>(value)) {
      Var known = lazy->target() ? lazy->target() : tx.records.trackers.lookup(lazy->real());
      return known ? accepts(known, depth) : acceptsReal(lazy->real(), depth);
    }
    switch (value->kind()) {
    case Kind::Constant: return true;
    case Kind::Number: return llvm::cast<NumberVariable>(value)->hint() != nullptr;
    case Kind::Class:
    case Kind::Builtin: return value->real() && isPlainCallable(value->real());
    default: break;
    }
    if (isUnchanged(value))
      return acceptsReal(value->real(), depth);
    Result<VarList> parts = partsOf(tx, value);
    return !parts.failed() &&
           llvm::all_of(*parts, [&](Var part) { return accepts(part, depth + 1); });
  }

  // A dict's keys and values alternate.
  static Result<VarList> partsOf(Trace &tx, Var value) {
    const auto copy = [](llvm::ArrayRef<Var> parts) { return VarList(parts.begin(), parts.end()); };
    switch (value->kind()) {
    case Kind::Tuple:
    case Kind::List: return copy(llvm::cast<SequenceVariable>(value)->items(tx));
    case Kind::Slice: return copy(llvm::cast<SliceVariable>(value)->parts());
    case Kind::Range: return copy(llvm::cast<RangeVariable>(value)->parts());
    case Kind::Set: return llvm::cast<SetVariable>(value)->items(tx);
    case Kind::Dict: break;
    default: return notPlain(tx, value);
    }
    VarList parts;
    for (const auto &[key, item] : VT_TRY(llvm::cast<DictVariable>(value)->items(tx)))
      parts.append({key, item});
    return parts;
  }

  static Failure notPlain(Trace &tx, Var value) {
    return tx.unsupported(BreakReason::UnmodelledArguments, "{} is not plain data",
                          value->describe());
  }

private:
  static bool isUnchanged(Var value) {
    if (auto *sequence = llvm::dyn_cast<SequenceVariable>(value))
      return value->real() && sequence->version() == 0;
    auto *dict = llvm::dyn_cast<DictVariable>(value);
    return dict && value->real() && !dict->isWritten();
  }

  bool acceptsReal(PyObject *object, int depth) {
    if (!object || depth > kDeepest || --budget_ < 0)
      return false;
    if (isConstantType(Py_TYPE(object)) || isPlainCallable(object) || PyRange_Check(object))
      return true;
    if (!PyTuple_CheckExact(object) && !PyList_CheckExact(object) && !PyDict_CheckExact(object) &&
        !PyAnySet_CheckExact(object) && !PySlice_Check(object))
      return false;
    std::pair<PlainCheck *, int> context(this, depth + 1);
    const auto visit = [](PyObject *part, void *erased) -> int {
      auto [self, partDepth] = *static_cast<decltype(context) *>(erased);
      return !self->acceptsReal(part, partDepth);
    };
    return Py_TYPE(object)->tp_traverse(object, visit, &context) == 0;
  }

  Trace &tx;
  std::int64_t budget_ = 1 << 22;
};

PyRef assemble(Var model, llvm::ArrayRef<PyObject *> parts) {
  PyObject *type = asObject(model->pythonType());
  if (model->kind() == Kind::Slice || model->kind() == Kind::Range)
    return callObject(type, parts);
  if (model->kind() != Kind::Dict) {
    const PyRef tuple = tupleOf(parts);
    return !tuple || model->kind() == Kind::Tuple ? tuple : callObject(type, tuple.get());
  }
  PyRef dict = PyRef::steal(PyDict_New());
  for (std::size_t i = 0; dict && i < parts.size(); i += 2)
    if (PyDict_SetItem(dict.get(), parts[i], parts[i + 1]) < 0)
      return {};
  return dict;
}

Result<PyRef> build(Trace &tx, Var value) {
  value = value->realized();
  VT_TRY(tx.limit.check());
  if (value->kind() == Kind::Constant || value->kind() == Kind::Number)
    return PyRef::borrow(VT_TRY(concreteValue(tx, value)));
  if ((value->kind() == Kind::Class || value->kind() == Kind::Builtin) && value->real() &&
      isPlainCallable(value->real())) {
    if (value->source())
      tx.guards.isObject(value->source(), value->real());
    return PyRef::borrow(value->real());
  }
  llvm::SmallVector<PyRef, 6> owned;
  llvm::SmallVector<PyObject *, 6> parts;
  for (Var part : VT_TRY(PlainCheck::partsOf(tx, value))) {
    owned.push_back(VT_TRY(build(tx, part)));
    parts.push_back(owned.back().get());
  }
  PyRef real = assemble(value, parts);
  if (auto *set = llvm::dyn_cast<SetVariable>(value); set && real && !parts.empty()) {
    parts.insert(parts.begin(), real.get());
    real = VT_TRY(set->table(tx))->installer()->run(parts);
  }
  return real ? Result<PyRef>(real) : tx.fatal();
}

Result<VarList> adoptAll(Trace &tx, PyObject *iterable) {
  const PyRef items = PyRef::steal(PySequence_Tuple(iterable));
  if (!items)
    return tx.fatal();
  VT_TRY(tx.limit.check(PyTuple_GET_SIZE(items.get())));
  VarList adopted;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(items.get()); ++i)
    adopted.push_back(VT_TRY(adopt(tx, PyRef::borrow(PyTuple_GET_ITEM(items.get(), i)))));
  return adopted;
}

Result<Var> adoptDict(Trace &tx, PyObject *real) {
  DictVariable *dict = DictVariable::create(tx);
  PyObject *key = nullptr;
  PyObject *value = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(real, &position, &key, &value);) {
    Var adopted = VT_TRY(adopt(tx, PyRef::borrow(key)));
    VT_TRY(dict->store(tx, adopted, VT_TRY(adopt(tx, PyRef::borrow(value)))));
  }
  return Var(dict);
}

Result<Var> adoptBounds(Trace &tx, PyObject *real) {
  VarList parts;
  for (PyObject *name : {"start"_py, "stop"_py, "step"_py})
    parts.push_back(VT_TRY(adopt(tx, attributeOf(real, name))));
  if (PySlice_Check(real))
    return Var(SliceVariable::create(tx, parts[0], parts[1], parts[2]));
  return Var(tx.make<RangeVariable>(parts[0], parts[1], parts[2]));
}

} // namespace

bool isConstantType(PyTypeObject *type) {
  const TypeRow *row = ModelTable::get().findType(type);
  return row && row->constant;
}

bool isPlainData(Trace &tx, Var value) { return PlainCheck(tx).accepts(value); }

Result<PyRef> reify(Trace &tx, Var value) {
  if (!isPlainData(tx, value))
    return PlainCheck::notPlain(tx, value);
  return build(tx, value);
}

Result<Var> adopt(Trace &tx, PyRef value) {
  if (!value)
    return tx.raisePending();
  PyObject *real = value.get();
  // Pinned code is held weakly, and nothing else would keep this alive.
  if (PyCode_Check(real) && Py_REFCNT(real) == 1)
    return Var(tx.make<ConstantVariable>(tx.arena.keep(std::move(value))));
  if (isConstantType(Py_TYPE(real)) || isPlainCallable(real))
    return tx.pinned(std::move(value));
  VT_TRY(tx.limit.check());
  if (PyTuple_CheckExact(real))
    return Var(TupleVariable::create(tx, VT_TRY(adoptAll(tx, real))));
  if (PyList_CheckExact(real))
    return Var(ListVariable::create(tx, VT_TRY(adoptAll(tx, real))));
  if (PyDict_CheckExact(real))
    return adoptDict(tx, real);
  if (PySlice_Check(real) || PyRange_Check(real))
    return adoptBounds(tx, real);
  if (PyAnySet_CheckExact(real)) {
    SetVariable *set = SetVariable::create(tx, Py_TYPE(real));
    VT_TRY(set->update(tx, TupleVariable::create(tx, VT_TRY(adoptAll(tx, real)))));
    return Var(set);
  }
  return tx.unsupported(BreakReason::OpaqueObject, "the result is a {}", Py_TYPE(real)->tp_name);
}

} // namespace vartrack
