// Builtin iterators that existed before the region. They are read relative to where they stand:
// a guard says that the k-th next item exists, never which index it has. So the body of a loop
// with a graph break in it fits every round.
#include "guards/guard.h"
#include "models/modelling.h"
#include "side_effects/rebuilder.h"
#include "support/cpython_iterators.h"
#include "variables/core/real_objects.h"
#include "variables/dict.h"
#include "variables/iterator.h"
#include "variables/sequence.h"
#include "variables/set.h"

namespace vartrack {
namespace {

PyObject *readUpcoming(PyObject *iterator, PyObject *most) {
  return cpython::upcomingItems(iterator, PyLong_AsSsize_t(most)).release();
}
const Reader kUpcoming = {ReaderId::IteratorUpcoming, "upcoming({0}, {1})", readUpcoming};

// Only a container that can change needs watching.
PyObject *readMutableContainer(PyObject *iterator, PyObject *) {
  PyObject *container = cpython::iteratedContainer(iterator);
  const bool fixed = !container || PyTuple_Check(container) || PyUnicode_Check(container) ||
                     PyBytes_Check(container) || PyFrozenSet_Check(container);
  return fixed ? nullptr : Py_NewRef(container);
}
const Reader kContainer = {ReaderId::IteratorContainer, "iterated({0})", readMutableContainer};

class SourcedIterator final : public IteratorVariable {
public:
  SourcedIterator(PyObject *real, const Source *source)
      : IteratorVariable(Py_TYPE(real), real, source) {}

  Result<Var> next(Trace &tx) override {
    if (ended_)
      return Var(nullptr);
    tx.accesses.read(this);
    VT_TRY(lookAhead(tx));
    PyObject *item =
        steps_ < PyTuple_GET_SIZE(window_) ? PyTuple_GET_ITEM(window_, steps_) : nullptr;
    Var found = tx.wrapIfPresent(item, tx.sources.item(windowSource_, steps_));
    if (!isUndisturbed(tx, item != nullptr))
      return tx.unsupported(BreakReason::OpaqueObject, "a loop changes what it iterates over");
    tx.accesses.write(this);
    // The steps are replayed here, ahead of any later change to the container.
    if (steps_ == 0)
      tx.effects.record(effect::WriteBack{this});
    tx.undo.assign(steps_, steps_ + 1);
    if (!found)
      tx.undo.assign(ended_, true);
    return found;
  }

  Status fill(Rebuilder &out, ValueId self) override {
    emitSkip(out, self, steps_);
    return done;
  }

private:
  // Windows grow by a constant factor, so that checking them all takes linear time.
  Status lookAhead(Trace &tx) {
    if (steps_ < windowSize_)
      return done;
    const Py_ssize_t size = windowSize_ == 0 ? 1 : windowSize_ * 8;
    PyObject *most = tx.integer(size)->real();
    const Source *path = tx.sources.derived(source(), kUpcoming, most);
    PyObject *window = readNow(tx, kUpcoming, real(), most);
    if (!window) {
      tx.guards.absent(path);
      return tx.unsupported(BreakReason::OpaqueObject, "the next item of {} cannot be foreseen",
                            describe());
    }
    tx.guards.present(path);
    window_ = window;
    windowSource_ = path;
    windowSize_ = size;
    return done;
  }

  // Whether what the region has done to the container leaves the foreseen step as it is.
  bool isUndisturbed(Trace &tx, bool givesItem) {
    if (pythonType() == &PyRangeIter_Type || pythonType() == &PyTupleIter_Type)
      return true;
    if (!container_)
      container_ = readPart(tx, real(), source(), kContainer);
    if (!*container_)
      return true;
    Var storage = (*container_)->realized()->payload(tx);
    tx.accesses.read(storage);
    if (auto *dict = llvm::dyn_cast<DictVariable>(storage))
      return pythonType() == &PyDictIterKey_Type ? dict->keysVersion() == 0 : !dict->isWritten();
    if (auto *set = llvm::dyn_cast<SetVariable>(storage))
      return !set->isWritten();
    auto *sequence = llvm::dyn_cast<SequenceVariable>(storage);
    return sequence && (sequence->version() == 0 ||
                        (givesItem && sequence->kind() == Kind::List && sequence->onlyGrew()));
  }

  PyObject *window_ = nullptr;
  const Source *windowSource_ = nullptr;
  Py_ssize_t windowSize_ = 0;
  std::optional<Var> container_;
  Py_ssize_t steps_ = 0;
  bool ended_ = false;
};

Var wrapIterator(Trace &tx, PyObject *value, const Source *source) {
  return tx.make<SourcedIterator>(value, source);
}

} // namespace

void addSourcedIteratorModels(ModelTable &table) {
  for (PyTypeObject *type :
       {&PyListIter_Type, &PyListRevIter_Type, &PyTupleIter_Type, &PyRangeIter_Type,
        &PyUnicodeIter_Type, cpython::asciiIteratorType(), &PyBytesIter_Type, &PyReversed_Type,
        &PyDictIterKey_Type, &PyDictIterValue_Type, &PyDictIterItem_Type, &PyDictRevIterKey_Type,
        &PyDictRevIterValue_Type, &PyDictRevIterItem_Type, &PyODictIter_Type, &PySetIter_Type,
        cpython::dequeIteratorType(false), cpython::dequeIteratorType(true)}) {
    table.addType(type, {.wrap = wrapIterator});
    addIteratorRows(table, type);
  }
  table.addType(cpython::countType(), {.wrap = wrapIterator});
}

} // namespace vartrack
