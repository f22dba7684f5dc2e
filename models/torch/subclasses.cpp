// Making instances of subclasses of Tensor.
#include "models/modelling.h"
#include "models/torch/call_template.h"
#include "models/torch/leaves.h"
#include "models/torch/modes.h"
#include "models/torch/operators.h"
#include "support/cpython.h"
#include "torch_abi/private_names.h"
#include "variables/dict.h"
#include "variables/number.h"
#include "variables/tensor.h"
#include "variables/tuple.h"
#include "variables/user_defined_class.h"
#include "variables/wrapping.h"

namespace vartrack {
namespace {

using enum BreakReason;

// A wrapper that the traced code makes. It gets a node when an operator first takes it, from the
// attributes that it has by then, and is rebuilt from those like any other object.
class NewWrapper final : public TensorVariable {
public:
  NewWrapper(UserDefinedClassVariable *cls, const TensorMeta *declared, Var keywords)
      : TensorVariable(cls, nullptr), declared_(declared), keywords_(keywords) {}

  Result<const TensorMeta *> meta(Trace &tx) override {
    return isRebound() ? TensorVariable::meta(tx) : declared_;
  }

  Result<const Node *> node(Trace &tx) override {
    if (!isRebound() &&
        (!presentNode() || !graphOf(tx).sees(*presentNode()) || assembledAt_ != state(tx))) {
      const Var args[] = {classOf(tx), keywords_, VT_TRY(attributes(tx))};
      PyObject *assemble = tx.arena.keep(importFrom(torch_side::kWrappers, "assemble"));
      if (!assemble)
        return tx.fatal();
      standFor(tx,
               VT_TRY(as<TensorVariable>(VT_TRY(recordWholeCall(tx, assemble, {args})))->node(tx)));
      tx.undo.assign(assembledAt_, state(tx));
    }
    return TensorVariable::node(tx);
  }

  Outcome var_getattr(Trace &tx, PyObject *name) override {
    return isRebound() ? TensorVariable::var_getattr(tx, name)
                       : UserDefinedObjectVariable::var_getattr(
                             tx, name); // NOLINT(bugprone-parent-virtual-call)
  }

protected:
  Status checkAttributes(Trace &tx) override {
    return assembledAt_ == state(tx) ? Status(done) : TensorVariable::checkAttributes(tx);
  }

  Result<ValueId> allocate(Rebuilder &out) override {
    return isRebound()
               ? TensorVariable::allocate(out)
               : UserDefinedObjectVariable::allocate(out); // NOLINT(bugprone-parent-virtual-call)
  }

private:
  std::uint64_t state(Trace &tx) {
    return UserDefinedObjectVariable::fingerprint() +
           instanceDict(tx)->fingerprint(); // NOLINT(bugprone-parent-virtual-call)
  }

  Result<Var> attributes(Trace &tx) {
    DictVariable *all = DictVariable::create(tx);
    VT_TRY(all->merge(tx, instanceDict(tx)));
    for (PyObject *base : itemsOf(pythonType()->tp_mro)) {
      PyObject *name = nullptr, *entry = nullptr;
      for (Py_ssize_t position = 0;
           PyDict_Next(cpython::typeDict(asType(base)), &position, &name, &entry);)
        if (Var value = Py_IS_TYPE(entry, &PyMemberDescr_Type)
                            ? member(tx, Member::of(asType(base), name))
                            : nullptr)
          all->storeName(tx, name, value);
    }
    return Var(all);
  }

  const TensorMeta *declared_;
  Var keywords_;
  std::uint64_t assembledAt_ = 0;
};

Result<UserDefinedClassVariable *> tensorClass(Trace &tx, const Call &call, Var given,
                                               bool dispatches) {
  auto *cls = as<UserDefinedClassVariable>(given);
  if (!cls || !PyType_IsSubtype(cls->type(), asType("Tensor"_torch)))
    return refuse(tx, UnmodelledArguments, call.callee);
  Var dispatch = cls->lookup(tx, "__torch_dispatch__"_py);
  if (!dispatch || (dispatch->real() != torch_private::disabledTorchDispatchImpl()) != dispatches ||
      cls->lookup(tx, "__del__"_py))
    return refuse(tx, TensorKind, call.callee);
  return cls;
}

Result<TensorVariable *> plainTensor(Trace &tx, const Call &call, Var given) {
  auto *tensor = as<TensorVariable>(given);
  if (!tensor || VT_TRY(tensor->meta(tx))->wrapping || tensor->redefines(tx, "__getitem__"_py))
    return refuse(tx, TensorKind, call.callee);
  return tensor;
}

Outcome viewAs(Trace &tx, const Call &call, Var given, Var type) {
  UserDefinedClassVariable *cls = VT_TRY(tensorClass(tx, call, type, false));
  const Var whole[] = {VT_TRY(plainTensor(tx, call, given)), tx.pinned(Py_Ellipsis)};
  static PyObject *const getItem = importFrom("operator", "getitem").release();
  auto *alias = as<TensorVariable>(VT_TRY(recordOperator(tx, {getItem}, {whole})));
  auto *result = tx.make<TensorVariable>(cls, VT_TRY(alias->node(tx)));
  result->setViewOf(alias);
  return result;
}

Outcome asSubclass(Trace &tx, const Call &call) { return viewAs(tx, call, call[0], call[1]); }

// Tensor.__new__(cls, ...)
Outcome newTensor(Trace &tx, const Call &call) {
  if (call.size() == 2 && as<TensorVariable>(call[1]))
    return viewAs(tx, call, call[1], call[0]);
  UserDefinedClassVariable *cls = VT_TRY(tensorClass(tx, call, call[0], false));
  auto *made = as<TensorVariable>(VT_AWAIT(callModel(tx, "Tensor"_torch, call.dropFirst())));
  return tx.make<TensorVariable>(cls, VT_TRY(made->node(tx)));
}

// Tensor._make_subclass(cls, data, require_grad), as a Parameter is made.
Outcome makeSubclass(Trace &tx, const Call &call) {
  Var given = call.find(2, "require_grad");
  PyObject *requiresGrad = given ? constantValue(given) : Py_False;
  if (call.size() + call.keywords.size() != (given ? 3U : 2U) || !requiresGrad ||
      !PyBool_Check(requiresGrad))
    return refuse(tx, UnmodelledArguments, call.callee);
  UserDefinedClassVariable *cls = VT_TRY(tensorClass(tx, call, call[0], false));
  const Operator detach{"Tensor.detach"_torch, Operator::Form::Function, nullptr, true};
  Var data = VT_TRY(recordOperator(tx, detach, {{VT_TRY(plainTensor(tx, call, call[1]))}}));
  auto *result = tx.make<TensorVariable>(cls, VT_TRY(as<TensorVariable>(data)->node(tx)));
  VT_TRY(setRequiresGrad(tx, result, requiresGrad == Py_True));
  return result;
}

// The parameters of Tensor._make_wrapper_subclass, as far as they are modelled.
constexpr std::string_view kParameters[] = {
    "cls",   "size",   "strides", "storage_offset", "memory_format",
    "dtype", "layout", "device",  "pin_memory",     "requires_grad"};

class Declaration {
public:
  Declaration(Trace &tx, const Call &call) : tx(tx), call_(call) {}

  Result<TensorMeta> read() {
    VT_TRY(checkParameters(tx, call_, kParameters, 2));
    const Modes modes = modesOf(tx).now();
    TensorMeta meta{
        .sizes = VT_TRY(extents("size")), .isInference = modes.inference, .wrapping = Py_None};
    meta.strides = given("strides") ? VT_TRY(extents("strides")) : contiguousStrides(meta.sizes);
    const std::optional<DType> dtype =
        given("dtype") ? dtypeFrom(constant("dtype")) : modes.defaultDtype;
    const std::optional<Device> device =
        given("device") ? deviceFrom(constant("device")) : Device();
    const auto isUsual = [&](std::string_view name, PyObject *usual) {
      return !given(name) || constant(name) == usual;
    };
    if (!dtype || !device ||
        (device->type != DeviceType::Cpu && device->type != DeviceType::Meta &&
         device->index < 0) ||
        meta.strides.size() != meta.dim() || !isUsual("layout", "strided"_torch) ||
        !isUsual("memory_format", "contiguous_format"_torch) || !isUsual("pin_memory", Py_False) ||
        !isUsual("requires_grad", Py_False) || modesOf(tx).hasActiveFunctionMode())
      return refuse(tx, TensorKind, call_.callee);
    meta.dtype = *dtype;
    meta.device = *device;
    give("dtype"_py, tx.pinned(dtypeObject(*dtype)));
    give("device"_py, tx.pinned(deviceObject(*device)));
    if (Var offset = given("storage_offset"))
      give("storage_offset"_py, offset);
    return meta;
  }

  // The pairs of names and values with which it is made for real.
  Var keywords() { return TupleVariable::create(tx, pairs_); }

private:
  void give(PyObject *name, Var value) {
    pairs_.push_back(TupleVariable::create(tx, {tx.pinned(name), value}));
  }

  Var given(std::string_view name) {
    Var value = call_.find(llvm::find(kParameters, name) - std::begin(kParameters), name);
    return value && !isNone(tx, value) ? value : nullptr;
  }

  PyObject *constant(std::string_view name) { return constantValue(given(name)); }

  Result<Sizes> extents(std::string_view name) {
    const VarList items = given(name) ? VT_TRY(unpack(tx, given(name))) : VarList{tx.none()};
    Sizes numbers;
    for (Var item : items) {
      if (exactType(tx, item) != &PyLong_Type)
        return refuse(tx, UnmodelledArguments, call_.callee);
      numbers.push_back(*symOf(tx, item));
    }
    give(intern(name), TupleVariable::create(tx, items));
    return numbers;
  }

  Trace &tx;
  const Call &call_;
  VarList pairs_;
};

Outcome makeWrapper(Trace &tx, const Call &call) {
  UserDefinedClassVariable *cls = VT_TRY(tensorClass(tx, call, call.find(0, "cls"), true));
  if (!cls->real() || tx.options.standsAlone)
    return refuse(tx, TensorKind, call.callee);
  Declaration declaration(tx, call);
  const TensorMeta *meta = graphOf(tx).keep(VT_TRY(declaration.read()));
  PyObject *make = tx.arena.keep(importFrom(torch_side::kWrappers, "empty_wrapper"));
  if (!make)
    return tx.fatal();
  Var keywords = declaration.keywords();
  auto *wrapper = tx.make<NewWrapper>(cls, meta, keywords);
  wrapper->constructWith(tx, make, {cls, keywords});
  return wrapsTensors(tx, wrapper) ? Outcome(wrapper) : refuse(tx, TensorKind, call.callee);
}

} // namespace

void addSubclassModels(ModelTable &table) {
  table.addMethods(asType(torch_private::tensorBase()),
                   {{"as_subclass", asSubclass, 2, 2},
                    {"__new__", newTensor, 1},
                    {"_make_subclass", makeSubclass, 2, 3, true},
                    {"_make_wrapper_subclass", makeWrapper, 0, std::size(kParameters), true}});
}

} // namespace vartrack
