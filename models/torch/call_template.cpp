#include "models/torch/call_template.h"

#include "graph/encoding.h"
#include "graph/inference/fake.h"
#include "guards/context_check.h"
#include "models/modelling.h"
#include "models/torch/operators.h"
#include "support/cpython_classes.h"
#include "torch_abi/private_names.h"
#include "variables/core/trace_graph.h"
#include "variables/dict.h"
#include "variables/list.h"
#include "variables/sequence.h"
#include "variables/slice.h"
#include "variables/user_defined_class.h"
#include "variables/wrapping.h"

namespace vartrack {
namespace {

using Kind = VariableTracker::Kind;

constexpr int kDeepest = 16;

// Writes the tuples that vartrack._torch.templates fills.
class TemplateWriter {
public:
  TemplateWriter(Trace &tx, bool hasHoles) : tx(tx), hasHoles_(hasHoles) {}

  Result<PyRef> write(CallArgs args) {
    VarList named;
    for (const Keyword &keyword : args.keywords)
      named.append({tx.pinned(keyword.name), keyword.value});
    const PyRef positional = VT_TRY(parts(&PyTuple_Type, args.positional, 0));
    return orFatal(pack(positional, VT_TRY(parts(&PyDict_Type, named, 0))));
  }

  VarList holes;

private:
  Result<PyRef> orFatal(PyRef made) { return made ? Result<PyRef>(std::move(made)) : tx.fatal(); }
  Result<PyRef> constant(PyObject *value) { return orFatal(tupleOf({value})); }

  Failure refuseValue(Var value) {
    return tx.unsupported(BreakReason::UnmodelledArguments, "{} as a constant of a graph",
                          value->describe());
  }

  Result<PyRef> parts(PyTypeObject *type, llvm::ArrayRef<Var> items, int depth) {
    VT_TRY(tx.limit.check(items.size()));
    llvm::SmallVector<PyRef, 6> written;
    for (Var item : items)
      written.push_back(VT_TRY(one(item->realized(), depth + 1)));
    return orFatal(pack(PyRef::borrow(asObject(type)), tupleOfRefs(written)));
  }

  Result<PyRef> entries(PyTypeObject *type, DictVariable *dict, int depth) {
    VarList items;
    for (const auto &[key, item] : VT_TRY(dict->items(tx)))
      items.append({key, item});
    return parts(type, items, depth);
  }

  Result<PyRef> one(Var value, int depth) {
    if (depth > kDeepest)
      return refuseValue(value);
    if (hasHoles_ && (value->kind() == Kind::Tensor || value->kind() == Kind::Number)) {
      holes.push_back(value);
      return PyRef::borrow(Py_None);
    }
    switch (value->kind()) {
    case Kind::Constant:
    case Kind::Number: return constant(VT_TRY(concreteValue(tx, value)));
    case Kind::Tuple:
    case Kind::List:
      return parts(value->pythonType(), llvm::cast<SequenceVariable>(value)->items(tx), depth);
    case Kind::Slice: return parts(&PySlice_Type, llvm::cast<SliceVariable>(value)->parts(), depth);
    case Kind::Dict: return entries(&PyDict_Type, llvm::cast<DictVariable>(value), depth);
    case Kind::Class:
    case Kind::Builtin:
    case Kind::Function:
      if (!value->real())
        return refuseValue(value);
      if (value->source())
        tx.guards.isObject(value->source(), value->real());
      return constant(value->real());
    case Kind::Object:
    case Kind::NamedTuple: return object(value, depth);
    default: return refuseValue(value);
    }
  }

  Result<PyRef> object(Var value, int depth) {
    PyTypeObject *type = value->pythonType();
    if (!tx.classFor(type)->real())
      return refuseValue(value);
    if (auto *tuple = PyType_IsSubtype(type, &PyTuple_Type) ? payloadAs<SequenceVariable>(tx, value)
                                                            : nullptr)
      return parts(type, tuple->items(tx), depth);
    if (!value->source()) {
      const bool isPlain =
          type->tp_base == &PyBaseObject_Type && !cpython::typeLookup(type, "__slots__"_py);
      return isPlain && value->instanceDict(tx) ? entries(type, value->instanceDict(tx), depth)
                                                : refuseValue(value);
    }
    ContextCheck check = contextMatches(value->real());
    if (!check.predicate)
      return refuseValue(value);
    VT_TRY(checkUnchanged(tx, check.mutableParts));
    tx.guards.holds(std::move(check.predicate), {value->source()});
    // The graph keeps this very object, which must not change unseen.
    if (!check.mutableParts.empty())
      tx.guards.isObject(value->source(), value->real());
    return constant(value->real());
  }

  Trace &tx;
  const bool hasHoles_;
};

Result<PyObject *> bind(Trace &tx, PyObject *function, TemplateWriter &writer, CallArgs args) {
  const PyRef written = VT_TRY(writer.write(args));
  const PyRef make = importFrom(torch_side::kTemplates, "bind");
  PyObject *bound = make ? tx.arena.keep(callObject(make.get(), {function, written.get(),
                                                                 sharedWithTorch(shapeEnvOf(tx))}))
                         : nullptr;
  return bound ? Result<PyObject *>(bound) : tx.fatal();
}

Var trackAnswer(Trace &tx, PyObject *answer) {
  if (!PyList_CheckExact(answer))
    return heldConstant(tx, answer);
  VarList items;
  for (Py_ssize_t i = 0; i < PyList_GET_SIZE(answer); ++i)
    items.push_back(trackAnswer(tx, PyList_GET_ITEM(answer, i)));
  return ListVariable::create(tx, items);
}

} // namespace

Result<Var> recordWholeCall(Trace &tx, PyObject *function, CallArgs args) {
  TemplateWriter writer(tx, true);
  PyObject *bound = VT_TRY(bind(tx, function, writer, args));
  Result<Var> result =
      recordOperator(tx, {.callable = bound, .givesAnyValue = true}, {writer.holes});
  // It may have imported the class of its result.
  ModelTable::get().installImported();
  return result;
}

Outcome callNow(Trace &tx, const Call &call) {
  TemplateWriter writer(tx, false);
  PyObject *answer = tx.arena.keep(callObject(VT_TRY(bind(tx, call.callee, writer, call)), {}));
  if (answer)
    return trackAnswer(tx, answer);
  if (!PyErr_ExceptionMatches(PyExc_Exception))
    return tx.fatal();
  dismissRefusal();
  return refuse(tx, BreakReason::OperationFails, call.callee);
}

} // namespace vartrack
