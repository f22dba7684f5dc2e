// weakref.ref. When a new object dies is for CPython to say, so a reference to one is followed only
// while a variable holds that.
#include "models/modelling.h"
#include "models/stdlib/state.h"
#include "side_effects/rebuilder.h"
#include "sources/source.h"
#include "support/cpython_stdlib.h"
#include "variables/core/real_objects.h"
#include "variables/generator.h"
#include "variables/user_defined_class.h"

namespace vartrack {
namespace {

// CPython shares one reference without a callback among all who ask.
PyObject *readReference(PyObject *referent, PyObject *) {
  return PyWeakref_NewRef(referent, nullptr);
}

PyObject *readReferent(PyObject *reference, PyObject *) {
  return PyWeakref_CheckRef(reference) ? Py_NewRef(referentOf(reference)) : nullptr;
}

const Reader kReference = {ReaderId::WeakReference, "weakref.ref({0})", readReference};
const Reader kReferent = {ReaderId::WeakReferent, "{0}()", readReferent};

class NewReference final : public ExtensionVariable<NewReference> {
public:
  explicit NewReference(Var referent)
      : ExtensionVariable(&_PyWeakref_RefType), referent(referent) {}

  const Var referent;

protected:
  Result<ValueId> allocate(Rebuilder &out) override {
    return out.call(asObject(pythonType()), {VT_TRY(out.value(referent))});
  }
};

bool isInVariable(Trace &tx, Var object) {
  return llvm::any_of(tx.runner->frames(), [&](const FrameView &view) {
    return llvm::is_contained(view.frame->values(), object);
  });
}

// None once it has died.
Result<Var> referentIn(Trace &tx, Var reference) {
  auto *made = as<NewReference>(reference);
  if (!made)
    return readFrom(tx, reference->realized(), kReferent);
  if (isInVariable(tx, made->referent))
    return made->referent;
  return tx.unsupported(BreakReason::Finalizer, "a weak reference to a new {} that may have died",
                        made->referent->describe());
}

Outcome newReference(Trace &tx, const Call &call) {
  if (exactType(tx, call[0])->tp_weaklistoffset == 0)
    return tx.raise(PyExc_TypeError, "cannot create weak reference to '{}' object",
                    typeName(tx, call[0]));
  if (call.size() == 2 && !isNone(tx, call[1]))
    return tx.unsupported(BreakReason::Finalizer, "a weak reference with a callback");
  Var referent = call[0]->realized();
  if (!referent->real() && referent->kind() == VariableTracker::Kind::Object) {
    Var &shared = stdlibState(tx).weakReferences[referent];
    return shared = shared ? shared : tx.make<NewReference>(referent);
  }
  Var reference = referent->real() ? readFrom(tx, referent, kReference) : nullptr;
  if (!reference)
    return tx.unsupported(BreakReason::Finalizer, "a weak reference to a new {}",
                          referent->describe());
  return reference;
}

Outcome dereference(Trace &tx, const Call &call) {
  Var referent = VT_TRY(referentIn(tx, call[0]));
  if (referent->real() && tx.releases.mayHaveDied(referent->real()))
    return tx.unsupported(BreakReason::Finalizer, "a weak reference to a {} that was let go of",
                          Py_TYPE(referent->real())->tp_name);
  return referent;
}

// The row's data is the comparison.
Outcome compareReferences(Trace &tx, const Call &call) {
  if (!hasBuiltinType(tx, call[1], &_PyWeakref_RefType))
    return tx.notImplemented();
  const auto op = rowData<CompareOp>(call);
  Var left = VT_TRY(referentIn(tx, call[0]));
  Var right = VT_TRY(referentIn(tx, call[1]));
  if (isNone(tx, left) || isNone(tx, right))
    return tx.boolean(VT_TRY(identical(tx, call[0], call[1])) == (op == CompareOp::Equal));
  return compare(tx, op, left, right);
}

Outcome hashReference(Trace &tx, const Call &call) {
  static PyObject *const hash = libraryObject("builtins", "hash");
  // Replay might store it as a key after its referent has died.
  if (as<NewReference>(call[0]))
    return notCovered(tx, call);
  Var referent = readFrom(tx, call[0], kReferent);
  return isNone(tx, referent) ? notCovered(tx, call) : callModel(tx, hash, {{referent}, {}});
}

} // namespace

void addWeakReferenceModels(ModelTable &table) {
  table.add(asObject(&_PyWeakref_RefType), {"ref", newReference, 1, 2});
  table.addMethods(&_PyWeakref_RefType,
                   {{"__call__", dereference, 1, 1},
                    {"__hash__", hashReference, 1, 1},
                    {"__eq__", compareReferences, 2, 2, false, &kRowData<CompareOp::Equal>},
                    {"__ne__", compareReferences, 2, 2, false, &kRowData<CompareOp::NotEqual>}});
}

} // namespace vartrack
