// The code of torch's own tensor wrappers, which is trusted as its operators are: a call is one
// node. What such calls take, such as meshes and placements, is immutable, and is asked while
// tracing.
#include "models/modelling.h"
#include "models/torch/call_template.h"
#include "models/torch/modes.h"
#include "support/cpython.h"
#include "variables/function.h"

namespace vartrack {
namespace {

Outcome wholeCall(Trace &tx, const Call &call) {
  if (modesOf(tx).hasActiveFunctionMode())
    return refuse(tx, BreakReason::TensorKind, call.callee);
  return recordWholeCall(tx, call.callee, call);
}

// __torch_function__(cls, function, ...) would hide a user's function in the node.
Outcome override(Trace &tx, const Call &call) {
  auto *function = call.size() > 1 ? as<FunctionVariable>(call[1]) : nullptr;
  PyObject *module =
      function && function->real() ? PyFunction_GET_MODULE(function->real()) : nullptr;
  if (function && !(module && textOf(module).starts_with("torch.")))
    return refuse(tx, BreakReason::TensorKind, call.callee);
  return wholeCall(tx, call);
}

// Its second argument is a mesh. Without one it takes the thread's, which no guard reads.
Outcome wholeCallOnMesh(Trace &tx, const Call &call) {
  Var mesh = call.find(1, "device_mesh");
  return mesh && !isNone(tx, mesh) ? wholeCall(tx, call)
                                   : refuse(tx, BreakReason::TensorKind, call.callee);
}

struct Rows {
  const char *module;
  // Of functions, or dotted of a class's methods and properties. A class stands for its call.
  llvm::StringRef names;
  Model model;
};

constexpr char kMesh[] = "torch.distributed.device_mesh",
               kPlacements[] = "torch.distributed.tensor.placement_types",
               kSharded[] = "torch.distributed.tensor",
               kCollectives[] = "torch.distributed._functional_collectives",
               kJagged[] = "torch.nested._internal.nested_tensor", kNested[] = "torch.nested";

constexpr Rows kRows[] = {
    {kSharded,
     "DTensor DTensor.to_local DTensor.redistribute DTensor.full_tensor DTensor.placements "
     "DTensor.device_mesh",
     wholeCall},
    {kSharded, "DTensor.from_local", wholeCallOnMesh},
    {kMesh,
     "DeviceMesh.__getitem__ DeviceMesh.__eq__ DeviceMesh.__hash__ DeviceMesh.__repr__ "
     "DeviceMesh.device_type DeviceMesh.mesh_dim_names DeviceMesh.ndim DeviceMesh.shape "
     "DeviceMesh.size DeviceMesh.get_coordinate DeviceMesh.get_group DeviceMesh.get_all_groups "
     "DeviceMesh.get_local_rank DeviceMesh.get_rank",
     callNow},
    {kCollectives,
     "all_gather_tensor all_gather_tensor_autograd all_gather_single all_gather_single_autograd "
     "all_gather_into_tensor_coalesced all_reduce all_reduce_coalesced all_to_all_single "
     "all_to_all_single_autograd broadcast permute_tensor reduce_scatter_tensor "
     "reduce_scatter_tensor_autograd reduce_scatter_single reduce_scatter_single_autograd "
     "reduce_scatter_tensor_coalesced wait_tensor AsyncCollectiveTensor.wait",
     wholeCall},
    {kJagged,
     "NestedTensor NestedTensor.values NestedTensor.offsets NestedTensor.lengths "
     "NestedTensor._maybe_min_seqlen NestedTensor._maybe_max_seqlen "
     "nested_view_from_values_offsets nested_view_from_values_offsets_lengths",
     wholeCall},
    {kJagged, "NestedTensor.__torch_function__", override},
    {kNested, "as_nested_tensor narrow masked_select", wholeCall},
};

// The function that a call of a class's entry comes to.
PyRef functionBehind(PyObject *entry) {
  const bool isWrapped =
      Py_IS_TYPE(entry, &PyStaticMethod_Type) || Py_IS_TYPE(entry, &PyClassMethod_Type);
  return PyObject_TypeCheck(entry, &PyProperty_Type) ? attributeOf(entry, "fget"_py)
         : isWrapped                                 ? attributeOf(entry, "__func__"_py)
                                                     : PyRef::borrow(entry);
}

void addEntry(ModelTable &table, PyObject *cls, llvm::StringRef name, Model model) {
  PyObject *entry =
      cls && PyType_Check(cls) ? cpython::typeLookup(asType(cls), intern(name)) : nullptr;
  if (entry && entry != cpython::typeLookup(&PyBaseObject_Type, intern(name)) &&
      !Py_IS_TYPE(entry, &PyMethodDescr_Type))
    if (const PyRef function = functionBehind(entry))
      table.add(function.get(), {textOf(intern(name)).data(), model, 0, kAnyNumber, true});
}

template <const char *Module> void addRows(ModelTable &table) {
  for (const Rows &rows : kRows) {
    llvm::SmallVector<llvm::StringRef, 16> names;
    if (rows.module == Module)
      rows.names.split(names, ' ');
    for (const llvm::StringRef path : names) {
      const auto [first, entry] = path.split('.');
      const PyRef found = importFrom(Module, first);
      dismissRefusal();
      if (!entry.empty())
        addEntry(table, found.get(), entry, rows.model);
      else if (found)
        table.add(found.get(), {textOf(intern(first)).data(), rows.model, 0, kAnyNumber, true});
    }
  }
}

void addPlacements(ModelTable &table) {
  for (const char *name : {"Placement", "Shard", "Replicate", "Partial", "_StridedShard"}) {
    const PyRef cls = importFrom(kPlacements, name);
    dismissRefusal();
    if (!cls)
      continue;
    table.add(cls.get(), {name, callNow, 0, kAnyNumber, true});
    table.addType(asType(cls.get()), {.wrap = wrapAs<UserDefinedObjectVariable>, .byValue = true});
    for (const char *entry : {"__eq__", "__hash__", "__repr__", "__str__", "dim", "is_partial",
                              "is_replicate", "is_shard", "reduce_op", "split_factor"})
      addEntry(table, cls.get(), entry, callNow);
  }
}

void addGroups(ModelTable &table) {
  addRows<kMesh>(table);
  const PyRef group = importFrom("torch.distributed", "ProcessGroup");
  dismissRefusal();
  for (const char *entry : {"group_name", "rank", "size"})
    addEntry(table, group.get(), entry, callNow);
}

} // namespace

void addOwnWrapperModels(ModelTable &table) {
  table.whenImported(kSharded, addRows<kSharded>);
  table.whenImported(kCollectives, addRows<kCollectives>);
  table.whenImported(kJagged, addRows<kJagged>);
  table.whenImported(kNested, addRows<kNested>);
  table.whenImported(kMesh, addGroups);
  table.whenImported(kPlacements, addPlacements);
}

} // namespace vartrack
