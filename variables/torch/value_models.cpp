// torch's immutable values: torch.Size, dtypes, devices, layouts and the limits of number types.
#include "guards/tensor_fields.h"
#include "variables/containers/slice.h"
#include "variables/containers/tuple.h"
#include "variables/numbers/number.h"
#include "variables/torch/modes.h"
#include "variables/torch/parts.h"
#include "variables/trace.h"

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
  return sizeFrom(tx, call, call.size() ? VT_TRY(unpack(tx, call[0])) : VarList());
}

Outcome sizeItem(Trace &tx, const Call &call) {
  Var item = VT_AWAIT(getItem(tx, payloadAs<TupleVariable>(tx, call[0]), call[1]));
  if (!hasBuiltinType(tx, call[1], &PySlice_Type))
    return item;
  return sizeFrom(tx, call, as<TupleVariable>(item)->items(tx));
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
  for (Var item : payloadAs<TupleVariable>(tx, call[0])->items(tx))
    product = VT_AWAIT(binaryOp(tx, BinaryOp::Multiply, product, item));
  return product;
}

// --- Constants.

// With no argument it describes the default dtype, which the modes' guard covers.
Outcome floatInfo(Trace &tx, const Call &call) {
  modesOf(tx);
  return pureFunction(tx, call);
}

void addConstantType(ModelTable &table, PyObject *type,
                     std::initializer_list<const char *> attributes) {
  if (!type)
    return;
  table.addType(asType(type), {.constant = true});
  for (const char *name : attributes)
    table.addAttributes(asType(type), {{name, readAttribute}});
}

} // namespace

void addValueModels(ModelTable &table) {
  addConstantType(table, "dtype"_torch,
                  {"is_floating_point", "is_complex", "is_signed", "itemsize", "abbr"});
  addConstantType(table, "device"_torch, {"type", "index"});
  addConstantType(table, "finfo"_torch,
                  {"bits", "eps", "max", "min", "smallest_normal", "tiny", "resolution", "dtype"});
  addConstantType(table, "iinfo"_torch, {"bits", "max", "min", "dtype"});
  for (PyObject *type :
       {"layout"_torch, "memory_format"_torch, "qscheme"_torch, "_C._SDPBackend"_torch})
    addConstantType(table, type, {});

  table.addFunctions(
      "torch",
      {
          {"device", pureFunction, 0, 2, true},
          {"device.__enter__", preludeFunction, 1, 1, false, "torch_protocols.enter_device"},
          {"device.__exit__", preludeFunction, 4, 4, false, "torch_protocols.exit_device"},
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
          {"Size.__repr__", preludeFunction, 1, 1, false, "torch_protocols.size_repr"},
      });
  for (const char *name : {"__eq__", "__ne__", "__hash__", "__int__", "__index__", "__repr__",
                           "__str__", "name.fget", "value.fget"})
    if (PyObject *method = torchObject(std::string("_C._SDPBackend.") + name))
      table.add(method, {name, pureFunction});
}

} // namespace vartrack
