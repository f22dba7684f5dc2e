// torch's immutable values: torch.Size, dtypes, devices, layouts and the limits of number types.
#include "models/modelling.h"
#include "models/torch/modes.h"
#include "support/cpython.h"
#include "variables/array.h"
#include "variables/named_tuple.h"
#include "variables/tuple.h"

namespace vartrack {
namespace {

// --- torch.Size: a tuple whose slices, sums and repetitions are Sizes again.

Result<Var> sizeFrom(Trace &tx, const Call &call, llvm::ArrayRef<Var> items) {
  for (Var item : items)
    if (!hasBuiltinType(tx, item, &PyLong_Type))
      return refuse(tx, BreakReason::UnmodelledArguments, call.callee);
  return makeTupleOfType(tx, asType("Size"_torch), items);
}

Outcome newSize(Trace &tx, const Call &call) {
  return sizeFrom(tx, call, call.size() ? VT_TRY(collectAsTuple(tx, call[0])) : VarList());
}

Outcome sizeItem(Trace &tx, const Call &call) {
  Var item = VT_AWAIT(getItem(tx, payloadAs<TupleVariable>(tx, call[0]), call[1]));
  if (!hasBuiltinType(tx, call[1], &PySlice_Type))
    return item;
  return sizeFrom(tx, call, as<TupleVariable>(item)->items(tx));
}

// Under some Pythons, Size repeats tuple's hash and comparisons as its own.
Outcome asTuple(Trace &tx, const Call &call) {
  return callModel(tx, cpython::typeLookup(&PyTuple_Type, PyDescr_NAME(call.callee)), call);
}

template <bool Reflected> Outcome joinSizes(Trace &tx, const Call &call) {
  auto *left = payloadAs<TupleVariable>(tx, call[Reflected]);
  auto *right = payloadAs<TupleVariable>(tx, call[!Reflected]);
  if (!left || !right)
    return tx.notImplemented();
  VarList items(left->items(tx).begin(), left->items(tx).end());
  llvm::append_range(items, right->items(tx));
  return sizeFrom(tx, call, items);
}

Outcome repeatSize(Trace &tx, const Call &call) {
  if (!hasBuiltinType(tx, call[1], &PyLong_Type))
    return refuse(tx, BreakReason::UnmodelledArguments, call.callee);
  Var items = payloadAs<TupleVariable>(tx, call[0]);
  Var repeated = VT_AWAIT(binaryOp(tx, BinaryOp::Multiply, items, call[1]));
  return sizeFrom(tx, call, as<TupleVariable>(repeated)->items(tx));
}

Outcome sizeProduct(Trace &tx, const Call &call) {
  Var product = tx.integer(1);
  for (Var item : payloadAs<TupleVariable>(tx, call[0])->items(tx)) {
    product = VT_AWAIT(binaryOp(tx, BinaryOp::Multiply, product, item));
    // Torch multiplies in 64 bits.
    if (isBeyondMachineWord(item) || isBeyondMachineWord(product))
      return refuse(tx, BreakReason::UnmodelledArguments, call.callee);
  }
  return product;
}

// --- Constants.

// With no argument it describes the default dtype, which the modes' guard covers.
Outcome floatInfo(Trace &tx, const Call &call) {
  modesOf(tx);
  return pureFunction(tx, call);
}

// --- The classes from before dtypes, such as torch.FloatTensor, and torch.Tensor as one of them.

Outcome callLegacyClass(Trace &tx, const Call &call) {
  const bool hasDtype = call.callee != "Tensor"_torch;
  VarList args = {hasDtype ? tx.pinned(attributeOf(call.callee, "dtype"_py)) : tx.none()};
  llvm::append_range(args, call.positional);
  if (call.size() == 1 && as<ArrayVariable>(call[0]))
    return awaitHelper(tx, "torch_protocols.make_legacy_tensor_of_array"_helper, {args});
  return awaitHelper(tx, "torch_protocols.make_legacy_tensor"_helper, {args});
}

Outcome isLegacyInstance(Trace &tx, const Call &call) {
  if (!hasBuiltinType(tx, call[1], asType("Tensor"_torch)))
    return tx.boolean(false);
  return compare(tx, CompareOp::Equal, VT_AWAIT(callMethod(tx, call[1], "type"_py)),
                 tx.string(asType(call[0]->real())->tp_name));
}

void addLegacyClasses(ModelTable &table) {
  for (const char *name :
       {"Tensor", "FloatTensor", "DoubleTensor", "HalfTensor", "BFloat16Tensor", "LongTensor",
        "IntTensor", "ShortTensor", "CharTensor", "ByteTensor", "BoolTensor"})
    table.addFunctions("torch", {{name, callLegacyClass}});
  if (PyObject *legacy = torchObject("FloatTensor"))
    table.addMethods(Py_TYPE(legacy), {{"__instancecheck__", isLegacyInstance, 2, 2}});
}

} // namespace

void addValueModels(ModelTable &table) {
  for (const char *name : {"dtype", "device", "finfo", "iinfo", "layout", "memory_format",
                           "qscheme", "_C._SDPBackend"})
    if (PyObject *type = torchObject(name))
      table.addType(asType(type), {.constant = true});
  addLegacyClasses(table);

  table.addFunctions("torch",
                     {
                         {"device", pureFunction, 0, 2, true},
                         helperRow("device.__enter__", "torch_protocols.enter_device"_helper, 1, 1),
                         helperRow("device.__exit__", "torch_protocols.exit_device"_helper, 4, 4),
                         {"finfo", floatInfo, 0, 1, true},
                         {"iinfo", pureFunction, 0, 1, true},
                         {"promote_types", pureFunction, 0, 2, true},
                         {"can_cast", pureFunction, 0, 2, true},
                         {"Size", newSize, 0, 1},
                         {"Size.__getitem__", sizeItem, 2, 2},
                         {"Size.__add__", joinSizes<false>, 2, 2},
                         {"Size.__radd__", joinSizes<true>, 2, 2},
                         {"Size.__mul__", repeatSize, 2, 2},
                         {"Size.__rmul__", repeatSize, 2, 2},
                         {"Size.numel", sizeProduct, 1, 1},
                         helperRow("Size.__repr__", "torch_protocols.size_repr"_helper, 1, 1),
                     });
  table.addFunctions("torch.utils._device",
                     {helperRow("DeviceContext.__torch_function__",
                                "torch_protocols.call_on_device"_helper, 3, 5, true)});
  for (const char *name : {"__hash__", "__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"})
    table.addMethods(asType("Size"_torch), {{name, asTuple, 1, 2}});
  for (const char *name : {"__eq__", "__ne__", "__hash__", "__int__", "__index__", "__repr__",
                           "__str__", "name.fget", "value.fget"})
    if (PyObject *method = torchObject(std::string("_C._SDPBackend.") + name))
      table.add(method, {name, pureFunction});
}

} // namespace vartrack
