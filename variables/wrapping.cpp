#include "variables/wrapping.h"

#include "graph/inference/fake.h"
#include "graph/sym_node.h"
#include "guards/context_check.h"
#include "support/cpython.h"
#include "support/cpython_classes.h"
#include "torch_abi/private_names.h"
#include "torch_abi/tensor_fields.h"
#include "variables/cell.h"
#include "variables/core/plain_data.h"
#include "variables/core/protocols.h"
#include "variables/dict.h"
#include "variables/number.h"
#include "variables/sequence.h"
#include "variables/user_defined_class.h"
#include "variables/user_defined_object.h"

namespace vartrack {

// One of vartrack._torch.dispatch_state, with what it held when the class was first met.
struct StatePlace {
  PyObject *holder, *name, *value;
  std::vector<PyObject *> mutableParts;
};

// The mutable parts of each admitted wrapper's context.
struct WrapperContexts {
  llvm::DenseMap<Var, std::vector<PyObject *>> parts;
  // The outside state that each class reads.
  llvm::DenseMap<PyTypeObject *, std::vector<StatePlace>> state;
};

namespace {

PyObject *answerOf(PyObject *object, PyObject *question) {
  const TorchFunctionOff noOverrides;
  return callObject(question, {object}).release();
}

const Reader kAnswer = {ReaderId::Answer, "{1}({0})", answerOf};

PyObject *helperNamed(Trace &tx, const char *name) {
  return tx.arena.keep(importFrom(torch_side::kWrappers, name));
}

Failure cannotEnter(Trace &tx, Var tensor, const char *why) {
  return tx.unsupported(BreakReason::TensorKind, "a {} {}", tensor->pythonType()->tp_name, why);
}

// Each is the number that it says, or else a multiple of the ragged size.
Status describeJagged(Trace &tx, Var tensor, TensorMeta &meta) {
  const Answer answer = askUnobserved(tx, helperNamed(tx, "jagged_extents"), tensor);
  if (!answer.value)
    return cannotEnter(tx, tensor, "whose sizes cannot be read");
  const llvm::ArrayRef<PyObject *> items = itemsOf(answer.value);
  const std::size_t rank = items.size() / 2;
  const Sym ragged = shapeEnvOf(tx).raggedSize(meta.inner[PyLong_AsSize_t(items.back())].storage);
  const bool isStatic = llvm::all_of(meta.inner, std::mem_fn(&TensorMeta::isStatic));
  llvm::SmallVector<std::int64_t, 8> values;
  for (PyObject *item : items)
    values.push_back(PyLong_AsLongLong(item));
  const std::uint64_t varying = isStatic ? 0
                                : tx.options.dynamic == true || !tx.options.history
                                    ? UINT64_MAX
                                    : tx.options.history->observe(answer.source, values);
  tx.guards.hasLength(answer.source, items.size());
  for (std::size_t i = 0; i < items.size(); ++i) {
    const Source *source = tx.sources.item(answer.source, static_cast<Py_ssize_t>(i));
    Sym extent = values[i] < 0 ? ragged * -values[i] : values[i];
    if (values[i] >= 0 && i < 2 * rank && (varying >> i & 1))
      extent = sizeSymbol(tx, source, values[i]);
    else
      tx.guards.equals(source, items[i]);
    if (i < 2 * rank)
      (i < rank ? meta.sizes : meta.strides).push_back(extent);
  }
  return done;
}

// What the traced code would find at a place of vartrack._torch.dispatch_state; possibly lazy.
Var valueAt(Trace &tx, PyObject *holder, PyObject *name) {
  if (PyType_Check(holder))
    return tx.classFor(asType(holder))->lookupLazily(tx, name);
  if (PyDict_Check(holder))
    return DictVariable::wrapStorage(tx, holder, tx.sources.pinned(holder))->lookupName(tx, name);
  return as<CellVariable>(tx.pinned(holder))->contents(tx);
}

// False if the class's dispatch changes outside state.
bool guardStateReadBy(Trace &tx, PyTypeObject *type) {
  auto &known = tx.components.wrapperContexts.get(tx).state;
  if (known.count(type))
    return true;
  const PyRef search = importFrom(torch_side::kDispatchState, "state_read_by");
  PyObject *places = search ? tx.arena.keep(callObject(search.get(), {asObject(type)})) : nullptr;
  dismissRefusal();
  if (!places || places == Py_None)
    return false;
  std::vector<StatePlace> guarded;
  for (PyObject *place : itemsOf(places)) {
    PyObject *holder = PyTuple_GET_ITEM(place, 0), *name = PyTuple_GET_ITEM(place, 1);
    name = name == Py_None ? name : intern(textOf(name));
    Var value = valueAt(tx, holder, name);
    if (!value || !value->source())
      return false;
    ContextCheck check = contextMatches(value->real());
    if (check.predicate)
      tx.guards.holds(std::move(check.predicate), {value->source()});
    else
      tx.guards.isObject(value->source(), value->real());
    guarded.push_back({holder, name, value->real(), std::move(check.mutableParts)});
  }
  known[type] = std::move(guarded);
  return true;
}

bool isWritten(Var tracker) {
  if (auto *sequence = llvm::dyn_cast_or_null<SequenceVariable>(tracker))
    return sequence->version() != 0;
  if (auto *dict = llvm::dyn_cast_or_null<DictVariable>(tracker))
    return dict->isWritten();
  auto *object = llvm::dyn_cast_or_null<UserDefinedObjectVariable>(tracker);
  return object && object->isWritten();
}

} // namespace

Answer askUnobserved(Trace &tx, PyObject *function, Var object) {
  PyObject *value =
      function ? tx.arena.keep(PyRef::steal(answerOf(object->real(), function))) : nullptr;
  if (!value)
    dismissRefusal();
  return {value, value ? tx.sources.derived(object->source(), kAnswer, function) : nullptr};
}

bool wrapsTensors(Trace &tx, Var tensor) {
  UserDefinedClassVariable *cls = typeOf(tx, tensor);
  return llvm::all_of(std::array{"__tensor_flatten__"_py, "__tensor_unflatten__"_py,
                                 "__torch_dispatch__"_py},
                      [&](PyObject *name) {
                        PyObject *entry = cpython::typeLookup(cls->type(), name);
                        Var method = cls->lookupLazily(tx, name);
                        if (method && method->source())
                          tx.guards.isObject(method->source(), entry);
                        return method != nullptr;
                      }) &&
         guardStateReadBy(tx, cls->type());
}

Status admitWrapped(Trace &tx, Var tensor, bool isJagged, TensorMeta &meta) {
  const Answer answer = askUnobserved(tx, helperNamed(tx, "take_apart"), tensor);
  if (!answer.value)
    return cannotEnter(tx, tensor, "whose __tensor_flatten__ raises");
  SourceList followedSources;
  llvm::SmallVector<PyObject *, 2> followed;
  if (!meta.isStatic()) {
    for (const char *name : {"sizes_of", "strides_of"}) {
      const Answer extents = askUnobserved(tx, helperNamed(tx, name), tensor);
      if (!extents.value)
        return cannotEnter(tx, tensor, "whose sizes cannot be read");
      followed.push_back(extents.value);
      followedSources.push_back(extents.source);
    }
  }
  // The names come first, and so guard how many parts there are.
  std::vector<PyObject *> mutableParts = {tensor->real()};
  for (const auto &part : llvm::enumerate(itemsOf(answer.value))) {
    const Source *source = tx.sources.item(answer.source, static_cast<Py_ssize_t>(part.index()));
    if (isTensor(part.value())) {
      meta.inner.push_back(*VT_TRY(metaOfInput(tx, tx.wrap(part.value(), source))));
      continue;
    }
    ContextCheck check = contextMatches(part.value(), followed);
    if (!check.predicate)
      return cannotEnter(tx, tensor, "whose context cannot be guarded");
    SourceList sources = {source};
    sources.append(followedSources);
    tx.guards.holds(std::move(check.predicate), sources);
    llvm::append_range(mutableParts, check.mutableParts);
  }
  if (meta.inner.empty())
    return cannotEnter(tx, tensor, "that wraps no tensor");
  tx.components.wrapperContexts.get(tx).parts[tensor] = std::move(mutableParts);
  meta.storage = meta.inner[0].storage;
  meta.storageOffset = 0;
  PyObject *make = helperNamed(tx, "wrapping_of");
  const TorchFunctionOff noOverrides;
  meta.wrapping =
      make ? tx.arena.keep(callObject(make, {tensor->real(), sharedWithTorch(shapeEnvOf(tx))}))
           : nullptr;
  if (!meta.wrapping)
    return tx.fatal();
  return isJagged ? describeJagged(tx, tensor, meta) : done;
}

void readRaggedSize(const Node &placeholder) {
  for (const auto &size : llvm::enumerate(placeholder.meta.tensor->sizes)) {
    const Symbol *symbol = size.value().isStatic() ? nullptr : size.value().node()->symbol;
    if (symbol && symbol->reading && !symbol->reading->node)
      *symbol->reading = {&placeholder, static_cast<std::int64_t>(size.index())};
  }
}

Status checkUnchanged(Trace &tx, llvm::ArrayRef<PyObject *> objects) {
  for (PyObject *object : objects) {
    PyObject *dict =
        cpython::hasInstanceDict(Py_TYPE(object)) ? cpython::instanceDict(object) : nullptr;
    if (isWritten(tx.records.trackers.lookup(object)) ||
        (dict && isWritten(tx.records.trackers.lookup(dict))))
      return tx.unsupported(BreakReason::TensorKind,
                            "an operator needs a {} that the traced code has changed",
                            Py_TYPE(object)->tp_name);
  }
  return done;
}

Status checkStateUnchanged(Trace &tx) {
  for (const auto &[type, places] : tx.components.wrapperContexts.get(tx).state)
    for (const StatePlace &place : places) {
      if (Var now = valueAt(tx, place.holder, place.name); !now || now->real() != place.value)
        return tx.unsupported(BreakReason::TensorKind,
                              "the traced code has changed what a {} reads", type->tp_name);
      VT_TRY(checkUnchanged(tx, place.mutableParts));
    }
  return done;
}

Status checkWrapperUnchanged(Trace &tx, Var tensor) {
  if (!tensor->source() && isWritten(tensor))
    return cannotEnter(tx, tensor, "whose attributes the traced code has changed");
  return checkUnchanged(tx, tx.components.wrapperContexts.get(tx).parts.lookup(tensor));
}

PyObject *fieldOf(Trace &tx, const TensorMeta &wrapper, PyObject *name) {
  return tx.arena.keep(attributeOf(wrapper.wrapping, name));
}

Var heldConstant(Trace &tx, PyObject *value) {
  // A tuple cannot be held weakly, so the region keeps the value alive through it.
  PyObject *holder = isConstantType(Py_TYPE(value)) ? nullptr : tx.arena.keep(tupleOf({value}));
  return holder ? tx.wrap(value, tx.sources.item(tx.sources.pinned(holder), 0)) : tx.pinned(value);
}

} // namespace vartrack
