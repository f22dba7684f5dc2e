// The methods and operators of NumPy's arrays and scalars, and the passage between arrays and
// tensors.
#include "graph/graph.h"
#include "models/modelling.h"
#include "models/numpy/example_call.h"
#include "models/numpy/functions.h"
#include "models/torch/overrides.h"
#include "side_effects/rebuilder.h"
#include "torch_abi/names.h"
#include "variables/array.h"
#include "variables/core/real_objects.h"
#include "variables/index_iterator.h"
#include "variables/sequence.h"
#include "variables/tensor.h"
#include "variables/tensor_inputs.h"

#include <llvm/ADT/StringExtras.h>

namespace vartrack {
namespace {

using enum BreakReason;
using Origin = ArrayVariable::Origin;

// --- Methods and operators.

template <Operands Count> Outcome method(Trace &tx, const Call &call) {
  return callOnExamples(tx, call.callee, call, Count);
}

// NumPy yields to a tensor, whose __array_priority__ is higher.
Outcome arrayOperator(Trace &tx, const Call &call) {
  if (call.size() == 2 && hasBuiltinType(tx, call[1], asType("Tensor"_torch)))
    return tx.notImplemented();
  return method<2>(tx, call);
}

Outcome inPlaceOperator(Trace &tx, const Call &call) {
  VT_TRY(writeToExample(tx, call.callee, call, 2));
  return call[0];
}

// Whether the values in an index could decide how many items it picks.
Result<bool> holdsMask(Trace &tx, Var index) {
  if (auto *array = as<ArrayVariable>(index)) {
    const PyRef dtype = attributeOf(VT_TRY(array->example(tx)), "dtype"_py);
    return textOf(attributeOf(dtype.get(), "kind"_py).get()) == "b";
  }
  auto *sequence = as<SequenceVariable>(index);
  VT_TRY(tx.limit.check());
  for (Var item : sequence ? sequence->items(tx) : llvm::ArrayRef<Var>())
    if (VT_TRY(holdsMask(tx, item)))
      return true;
  return false;
}

Outcome getArrayItem(Trace &tx, const Call &call) {
  return callOnExamples(tx, call.callee, call, VT_TRY(holdsMask(tx, call[1])) ? 1 : 2);
}

// A write leaves the shape as it is, whatever picks its places.
Outcome setArrayItem(Trace &tx, const Call &call) {
  VT_TRY(writeToExample(tx, call.callee, call, 3));
  return tx.none();
}

Outcome iterate(Trace &tx, const Call &call) {
  VT_TRY(length(tx, call[0]));
  return iterateByIndex(tx, call[0]);
}

// --- Attributes.

Outcome layoutAttribute(Trace &tx, Var self, PyObject *descriptor) {
  auto *array = as<ArrayVariable>(self);
  if (!array)
    return readAttribute(tx, self, descriptor);
  return tx.pinned(attributeOf(VT_TRY(array->example(tx)), PyDescr_NAME(descriptor)));
}

// real and imag, which functions of those names give.
Outcome part(Trace &tx, Var self, PyObject *descriptor) {
  return callOnExamples(tx, loadedObject("numpy", textOf(PyDescr_NAME(descriptor)).data()),
                        {{self}}, 1);
}

Outcome transposed(Trace &tx, Var self, PyObject *) { return callMethod(tx, self, "transpose"_py); }

Outcome arrayLength(Trace &tx, const Call &call) {
  auto *array = as<ArrayVariable>(call[0]);
  const Py_ssize_t length = array ? PyObject_Length(VT_TRY(array->example(tx))) : -1;
  dismiss({PyExc_TypeError});
  return length < 0 ? Outcome(refuse(tx, UnmodelledArguments, call.callee)) : tx.integer(length);
}

// --- To and from tensors.

Outcome fromNumpy(Trace &tx, const Call &call) {
  auto *array = as<ArrayVariable>(call[0]);
  if (!array || array->origin() == Origin::Graph)
    return refuse(tx, TensorData, call.callee);
  PyObject *example = tx.arena.keep(callObject(call.callee, {VT_TRY(array->example(tx))}));
  dismissRefusal();
  if (!example)
    return refuse(tx, OperationFails, call.callee);
  array->share();
  const Node *node =
      VT_TRY(inputsOf(tx).admitComputed(example, callAtReplay(tx.arena, call.callee, {array})));
  inputsOf(tx).freeze(node->meta.tensor->storage);
  return TensorVariable::create(tx, node);
}

Outcome toNumpy(Trace &tx, const Call &call) {
  auto *tensor = as<TensorVariable>(call[0]);
  const TensorMeta &meta = *VT_TRY(tensor->use(tx))->meta.tensor;
  if (meta.requiresGrad || meta.isConj || meta.isNeg || meta.device.type != DeviceType::Cpu)
    return refuse(tx, TensorData, call.callee);
  llvm::SmallVector<PyObject *, 8> args = {dtypeObject(meta.dtype)};
  for (const Sym extent : llvm::concat<const Sym>(meta.sizes, meta.strides))
    args.push_back(tx.integer(VT_TRY(specialize(extent)))->real());
  const TorchFunctionOff off;
  PyObject *example =
      tx.arena.keep(callObject(preludeObject("torch_numpy.example_of_tensor"_helper), args));
  dismissRefusal();
  if (!example)
    return refuse(tx, TensorData, call.callee);
  inputsOf(tx).freeze(meta.storage);
  // Inputs with different storages may still share memory, through an array.
  if (inputsOf(tx).ownsStorage(meta.storage))
    inputsOf(tx).freezeAllFromNow();
  Var made = tx.make<ArrayCall>(call.callee, tx.arena.copy<Var>({tensor}));
  auto *array = tx.make<ArrayVariable>(ArrayVariable::Contents{example, made, Origin::Graph});
  array->share();
  return array;
}

constexpr const char *kScalarTypes[] = {"bool_",  "int8",    "int16",   "int32",
                                        "int64",  "uint8",   "uint16",  "uint32",
                                        "uint64", "float16", "float32", "float64"};

void addEachMethod(ModelTable &table, PyTypeObject *type, llvm::StringRef names, Model model,
                   int least = 1, int most = kAnyNumber) {
  for (const llvm::StringRef name : llvm::split(names, ' '))
    table.addMethods(type, {{textOf(intern(name)).data(), model, least, most, most == kAnyNumber}});
}

// What arrays and scalars have alike.
void addShared(ModelTable &table, PyTypeObject *type) {
  addEachMethod(table, type,
                "__add__ __radd__ __sub__ __rsub__ __mul__ __rmul__ __truediv__ __rtruediv__ "
                "__floordiv__ __rfloordiv__ __mod__ __rmod__ __pow__ __rpow__ __matmul__ "
                "__rmatmul__ __and__ __rand__ __or__ __ror__ __xor__ __rxor__ __lshift__ "
                "__rlshift__ __rshift__ __rrshift__ __eq__ __ne__ __lt__ __le__ __gt__ __ge__ "
                "__neg__ __pos__ __abs__ __invert__",
                arrayOperator, 1, 2);
  addEachMethod(
      table, type,
      "all any argmax argmin argsort astype conj copy cumprod cumsum diagonal flatten max "
      "mean min prod ravel repeat reshape round squeeze std sum swapaxes trace transpose var",
      method<1>);
  addEachMethod(table, type, "dot take", method<2>);
  addEachMethod(table, type, "clip", method<3>);
  addEachMethod(table, type, "item nonzero tolist", method<0>);
  for (const char *name : {"shape", "ndim", "size", "dtype", "itemsize", "nbytes", "strides"})
    table.addAttributes(type, {{name, layoutAttribute}});
}

void addArrays(ModelTable &table, PyTypeObject *type) {
  table.addType(type, {wrapAs<ArrayVariable>});
  addShared(table, type);
  addEachMethod(table, type, "__bool__ __float__ __index__ __int__ __contains__", method<0>, 1, 2);
  addEachMethod(table, type,
                "__iadd__ __isub__ __imul__ __itruediv__ __ifloordiv__ __imod__ __ipow__ __iand__ "
                "__ior__ __ixor__",
                inPlaceOperator, 2, 2);
  table.addAttributes(type, {{"T", transposed}, {"real", part}, {"imag", part}});
  table.addMethods(type, {{"__len__", arrayLength, 1, 1},
                          {"__iter__", iterate, 1, 1},
                          {"__getitem__", getArrayItem, 2, 2},
                          {"__setitem__", setArrayItem, 3, 3},
                          {"fill", setArrayItem, 2, 2}});
}

void install(ModelTable &table) {
  addNumpyFunctions(table);
  addArrays(table, arrayType());
  addShared(table, asType(importFrom("numpy", "generic").get()));
  const PyRef dtypes = importFrom("numpy", "dtype");
  addEachMethod(table, asType(dtypes.get()), "__eq__ __ne__", pureFunction, 2, 2);
  for (const char *name : kScalarTypes) {
    const PyRef type = importFrom("numpy", name);
    table.addType(asType(type.get()), {.constant = true});
    table.addType(Py_TYPE(callObject(dtypes.get(), {type.get()}).get()), {.constant = true});
    table.add(type.get(), {name, method<1>, 1, 1});
    addShared(table, asType(type.get()));
  }
  table.addFunctions(
      "torch", {{"from_numpy", fromNumpy, 1, 1}, {"Tensor.numpy", overridable<toNumpy>, 1, 1}});
}

} // namespace

void addNumpyModels(ModelTable &table) { table.whenImported("numpy", install); }

} // namespace vartrack
