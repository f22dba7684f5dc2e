// The attributes of tensors, and the methods that ask about metadata or read data.
#include "graph/aliases.h"
#include "graph/sym_node.h"
#include "models/modelling.h"
#include "models/torch/backward_steps.h"
#include "models/torch/data_sizes.h"
#include "models/torch/leaves.h"
#include "models/torch/modes.h"
#include "models/torch/operators.h"
#include "models/torch/overrides.h"
#include "models/torch/standalone.h"
#include "models/torch/state.h"

#include "side_effects/rebuilder.h"
#include "torch_abi/private_names.h"
#include "variables/named_tuple.h"
#include "variables/number.h"
#include "variables/tensor.h"
#include "variables/tensor_inputs.h"
#include "variables/tuple.h"
#include "variables/user_defined_class.h"

#include <llvm/ADT/SetVector.h>

namespace vartrack {
namespace {

using enum BreakReason;

Var wrapTensor(Trace &tx, PyObject *value, const Source *source) {
  return tx.make<TensorVariable>(value, source);
}

VarList numbersFrom(Trace &tx, const Sizes &extents) {
  VarList numbers;
  for (const Sym extent : extents)
    numbers.push_back(numberFrom(tx, extent));
  return numbers;
}

// --- Questions that the metadata answers.

using Query = Var (*)(Trace &, const TensorMeta &);

Var shape(Trace &tx, const TensorMeta &m) {
  return makeTupleOfType(tx, asType("Size"_torch), numbersFrom(tx, m.sizes));
}
Var rank(Trace &tx, const TensorMeta &m) { return tx.integer(m.dim()); }
Var numel(Trace &tx, const TensorMeta &m) { return numberFrom(tx, m.numel()); }
Var elementSize(Trace &tx, const TensorMeta &m) { return tx.integer(itemSize(m.dtype)); }
Var byteCount(Trace &tx, const TensorMeta &m) {
  return numberFrom(tx, m.numel() * itemSize(m.dtype));
}
Var dtype(Trace &tx, const TensorMeta &m) { return tx.pinned(dtypeObject(m.dtype)); }
Var device(Trace &tx, const TensorMeta &m) { return tx.pinned(deviceObject(m.device)); }
Var deviceIndex(Trace &tx, const TensorMeta &m) { return tx.integer(m.device.index); }
bool isJagged(const TensorMeta &m) {
  return m.wrapping && llvm::any_of(m.sizes, [](Sym size) {
           return isFromData(size) && size.node()->symbol &&
                  size.node()->symbol->kind == Symbol::Kind::Ragged;
         });
}
Var layout(Trace &tx, const TensorMeta &m) {
  return tx.pinned(isJagged(m) ? "jagged"_torch : "strided"_torch);
}
Var nested(Trace &tx, const TensorMeta &m) { return tx.boolean(isJagged(m)); }
Var never(Trace &tx, const TensorMeta &) { return tx.boolean(false); }
Var floating(Trace &tx, const TensorMeta &m) { return tx.boolean(isFloating(m.dtype)); }
Var complex(Trace &tx, const TensorMeta &m) { return tx.boolean(isComplex(m.dtype)); }
Var hasSign(Trace &tx, const TensorMeta &m) {
  return tx.pinned(attributeOf(dtypeObject(m.dtype), "is_signed"_py));
}
template <DeviceType Type> Var isOn(Trace &tx, const TensorMeta &m) {
  return tx.boolean(m.device.type == Type);
}
template <bool TensorMeta::*Flag> Var flag(Trace &tx, const TensorMeta &m) {
  return tx.boolean(m.*Flag);
}

// A tensor that graphs do not take can still be asked what it is, as code that checks is_sparse
// does.
Outcome answer(Trace &tx, TensorVariable *tensor, Query query, PyObject *name) {
  Result<const TensorMeta *> meta = tensor->meta(tx);
  if (!meta.failed())
    return query(tx, **meta);
  if (!tensor->source() || !textOf(name).starts_with("is_") ||
      !isPlainTensorType(tensor->pythonType()))
    return meta.failure();
  return readProperty(tx, tensor, name);
}

using Getter = Outcome (*)(Trace &, TensorVariable *, PyObject *descriptor);

template <Getter Get> Outcome property(Trace &tx, Var self, PyObject *descriptor) {
  if (const std::optional<Outcome> overridden = callOverride(tx, descriptor, {{self}}))
    return *overridden;
  return Get(tx, as<TensorVariable>(self), descriptor);
}

template <Query Ask> Outcome askProperty(Trace &tx, TensorVariable *tensor, PyObject *descriptor) {
  return answer(tx, tensor, Ask, PyDescr_NAME(descriptor));
}

template <Query Ask> constexpr auto metaProperty = property<askProperty<Ask>>;

Outcome deviceProperty(Trace &tx, TensorVariable *tensor, PyObject *descriptor) {
  Standalone *standalone = standaloneOf(tx);
  return standalone ? standalone->deviceOf(tensor) : askProperty<device>(tx, tensor, descriptor);
}

Result<const TensorMeta *> metaOf(Trace &tx, const Call &call) {
  auto *tensor = as<TensorVariable>(call.find(0, "input"));
  if (!tensor)
    return refuse(tx, UnmodelledArguments, call.callee);
  return tensor->meta(tx);
}

// Whether a parameter of the subgraph has a say in the tensor's strides.
bool followsParameter(const Node &tensor) {
  llvm::SmallSetVector<const Node *, 8> sources;
  sources.insert(&tensor);
  for (std::size_t next = 0; next < sources.size(); ++next) {
    const Node &node = *sources[next];
    if (node.owner && node.kind == Node::Kind::Placeholder)
      return true;
    // contiguous() leaves the stride of a dimension with one element as it finds it.
    if (node.owner &&
        !(calleeName(node) == "contiguous" && llvm::all_of(node.meta.tensor->sizes, [](Sym size) {
            Result<bool> isSeveral = expect(size.gt(1));
            return !isSeveral.failed() && *isSeveral;
          })))
      forEachArgument(node, [&](const Node &argument) { sources.insert(&argument); });
  }
  return false;
}

// For a question about strides. Those of a gradient are known only when it arrives.
Status checkStridesAreKnown(Trace &tx, TensorVariable *asked) {
  if (!torchState(tx).anyStrides)
    return done;
  const Node &tensor = *VT_TRY(asked->node(tx));
  if (isInBackwardStep(tx) ? followsParameter(tensor) : tensor.owner != nullptr)
    return tx.unsupported(BreakReason::Subgraph,
                          "the strides of a gradient or of a transformed tensor");
  return done;
}

// Each kernel has its own way with the strides of a result that has no elements.
bool hasArbitraryStrides(const TensorVariable &tensor, const TensorMeta &meta) {
  if (tensor.isUnchangedInput())
    return false;
  Result<bool> hasElements = expect(meta.numel().ne(0));
  return hasElements.failed() || !*hasElements;
}

class StrideOfOutput final : public Rebuildable {
public:
  StrideOfOutput(const Node *tensor, Var dim) : tensor_(tensor), dim_(dim) {}

  Result<ValueId> reconstruct(Rebuilder &out) override {
    return out.call(torch_private::strideMethod(),
                    {out.graphOutput(tensor_), VT_TRY(out.value(dim_))});
  }

private:
  const Node *tensor_;
  Var dim_;
};

// Those of a gradient are known only when it arrives, so nodes read them.
VarList stridesAtRunTime(Trace &tx, const Node &tensor) {
  VarList strides;
  for (std::size_t dim = 0; dim < tensor.meta.tensor->dim(); ++dim) {
    const Sym stride = shapeEnvOf(tx).newDataSize({0});
    readNewSizes(tx, *graphOf(tx).callMethod(
                         {"stride"_py, {&tensor, Sym(dim)}, {}, Meta::ofNumber(stride)}));
    strides.push_back(numberFrom(tx, stride));
  }
  return strides;
}

Result<VarList> stridesOf(Trace &tx, TensorVariable *tensor, const TensorMeta &meta) {
  if (const Status known = checkStridesAreKnown(tx, tensor); known.failed()) {
    if (!isInBackwardStep(tx) || torchState(tx).transforms.any())
      return known.failure();
    return stridesAtRunTime(tx, *VT_TRY(tensor->use(tx)));
  }
  if (!hasArbitraryStrides(*tensor, meta) || standaloneOf(tx))
    return numbersFrom(tx, meta.strides);
  if (graphOf(tx).openSubgraph())
    return tx.unsupported(BreakReason::Subgraph, "the strides of a tensor with no elements");
  // They are read after the graph, from an alias that later changes in place leave alone.
  const Operator detach{"Tensor.detach"_torch, Operator::Form::Method, "detach"_py, true};
  auto *alias = as<TensorVariable>(VT_TRY(recordOperator(tx, detach, {{Var(tensor)}})));
  VarList strides;
  for (std::size_t dim = 0; dim < meta.dim(); ++dim)
    strides.push_back(unbackedNumber(
        tx, SymType::Int, tx.arena.make<StrideOfOutput>(VT_TRY(alias->node(tx)), tx.integer(dim)),
        {.least = 0}));
  return strides;
}

template <Query Ask> Outcome askMethod(Trace &tx, const Call &call) {
  return Ask(tx, *VT_TRY(metaOf(tx, call)));
}

template <Query Ask> constexpr Model metaMethod = overridable<askMethod<Ask>>;

// size() and stride(), of all dimensions or of one.
template <Sizes TensorMeta::*Extents> Outcome extents(Trace &tx, const Call &call) {
  const TensorMeta &meta = *VT_TRY(metaOf(tx, call));

  Var given = call.find(1, "dim");
  if (call.size() + call.keywords.size() != (given ? 2U : 1U))
    return refuse(tx, UnmodelledArguments, call.callee);
  auto *tensor = as<TensorVariable>(call.find(0, "input"));
  if (!given || isNone(tx, given))
    return Extents == &TensorMeta::sizes
               ? shape(tx, meta)
               : TupleVariable::create(tx, VT_TRY(stridesOf(tx, tensor, meta)));
  if (!hasBuiltinType(tx, given, &PyLong_Type) || hasBuiltinType(tx, given, &PyBool_Type))
    return refuse(tx, UnmodelledArguments, call.callee);
  const Py_ssize_t dim = VT_TRY(toConcreteIndex(tx, given));
  const auto count = static_cast<Py_ssize_t>(meta.dim());
  if (count == 0)
    return tx.raise(PyExc_IndexError, "Dimension specified as {} but tensor has no dimensions",
                    dim);
  if (dim < -count || dim >= count)
    return tx.raise(PyExc_IndexError,
                    "Dimension out of range (expected to be in range of [{}, {}], but got {})",
                    -count, count - 1, dim);
  const Py_ssize_t place = dim < 0 ? dim + count : dim;
  return Extents == &TensorMeta::sizes ? numberFrom(tx, meta.sizes[place])
                                       : VT_TRY(stridesOf(tx, tensor, meta))[place];
}

// Whether the dimensions lie densely in this order, the innermost first.
Result<bool> isDenseIn(const TensorMeta &meta, llvm::ArrayRef<std::size_t> order) {
  Sym expected = 1;
  for (const std::size_t dim : order) {
    if (VT_TRY(decide(meta.sizes[dim].eq(1))))
      continue;
    if (!VT_TRY(decide(meta.strides[dim].eq(expected))))
      return false;
    expected *= meta.sizes[dim];
  }
  return true;
}

Outcome isContiguous(Trace &tx, const Call &call) {
  const TensorMeta &meta = *VT_TRY(metaOf(tx, call));
  VT_TRY(checkStridesAreKnown(tx, as<TensorVariable>(call[0])));
  Var given = call.find(1, "memory_format");
  PyObject *format = given ? constantValue(given) : "contiguous_format"_torch;
  if (call.keywords.size() != (given ? 1U : 0U))
    return refuse(tx, UnmodelledArguments, call.callee);
  if (format != "contiguous_format"_torch &&
      hasArbitraryStrides(*as<TensorVariable>(call[0]), meta))
    return tx.unsupported(RuntimeValue, "the layout of a tensor with no elements");
  if (format == "channels_last"_torch)
    return tx.boolean(meta.dim() == 4 && VT_TRY(isDenseIn(meta, {1, 3, 2, 0})));
  if (format == "channels_last_3d"_torch)
    return tx.boolean(meta.dim() == 5 && VT_TRY(isDenseIn(meta, {1, 4, 3, 2, 0})));
  if (format != "contiguous_format"_torch)
    return refuse(tx, UnmodelledArguments, call.callee);
  llvm::SmallVector<std::size_t, 5> order;
  for (std::size_t dim = meta.dim(); dim-- > 0;)
    order.push_back(dim);
  return tx.boolean(VT_TRY(decide(meta.numel().eq(0))) || VT_TRY(isDenseIn(meta, order)));
}

Outcome storageOffset(Trace &tx, const Call &call) {
  const TensorMeta &meta = *VT_TRY(metaOf(tx, call));
  if (meta.wrapping)
    return refuse(tx, TensorKind, call.callee);
  if (comesThrough(*VT_TRY(as<TensorVariable>(call[0])->node(tx)), hasScalarIndex))
    return tx.unsupported(TensorData, "the storage offset of a view that a tensor has picked");
  VT_TRY(inputsOf(tx).guardOffsets(meta.storage));
  return numberFrom(tx, meta.storageOffset);
}

Outcome isSameSize(Trace &tx, const Call &call) {
  auto *other = as<TensorVariable>(call[1]);
  if (!other)
    return refuse(tx, UnmodelledArguments, call.callee);
  return compare(tx, CompareOp::Equal, shape(tx, *VT_TRY(metaOf(tx, call))),
                 shape(tx, *VT_TRY(other->meta(tx))));
}

// With no argument it names the legacy type, such as torch.FloatTensor; else it converts.
Outcome legacyType(Trace &tx, const Call &call) {
  // A node cannot hold such a class, which torch knows by its name anyway.
  if (PyObject *cls = call.size() == 2 ? call[1]->realized()->real() : nullptr;
      cls && Py_TYPE(cls) == Py_TYPE("FloatTensor"_torch))
    return legacyType(tx,
                      {{{call[0], tx.string(asType(cls)->tp_name)}, call.keywords}, call.callee});
  if (call.size() > 1 || !call.keywords.empty())
    return torchOperator(tx, call);
  constexpr const char *kNames[] = {"Byte",        "Char",         "Short",         "Int",
                                    "Long",        "Half",         "Float",         "Double",
                                    "ComplexHalf", "ComplexFloat", "ComplexDouble", "Bool",
                                    "QInt8",       "QUInt8",       "QInt32",        "BFloat16"};
  const TensorMeta &meta = *VT_TRY(metaOf(tx, call));
  const auto index = static_cast<std::size_t>(meta.dtype);
  if (index >= std::size(kNames))
    return refuse(tx, UnmodelledArguments, call.callee);
  const bool onCpu = meta.device.type == DeviceType::Cpu;
  return tx.string(fmt::format("torch.{}{}{}Tensor", onCpu ? "" : nameOf(meta.device.type),
                               onCpu ? "" : ".", kNames[index]));
}

// --- Views and autograd.

Outcome viewProperty(Trace &tx, TensorVariable *tensor, PyObject *descriptor) {
  if (tensor->redefines(tx, PyDescr_NAME(descriptor)))
    return refuse(tx, TensorKind, descriptor);
  return recordOperator(tx, {descriptor, Operator::Form::Property, PyDescr_NAME(descriptor)},
                        {{Var(tensor)}});
}

Outcome data(Trace &tx, TensorVariable *tensor, PyObject *) {
  const Operator op{"Tensor.detach"_torch, Operator::Form::Function, torch_private::getDataAttr(),
                    true};
  return recordOperator(tx, op, {{Var(tensor)}});
}

Outcome grad(Trace &tx, TensorVariable *tensor, PyObject *) {
  if (isInBackwardStep(tx) && tensor->source())
    return tx.unsupported(BreakReason::Subgraph, "reading .grad, which the backward pass changes");
  return tensor->grad(tx);
}

Outcome requiresGrad(Trace &tx, TensorVariable *tensor, PyObject *descriptor) {
  noteQuestionAboutGrad(tx);
  return askProperty<flag<&TensorMeta::requiresGrad>>(tx, tensor, descriptor);
}

Outcome leaf(Trace &tx, TensorVariable *tensor, PyObject *) {
  noteQuestionAboutGrad(tx);
  return tx.boolean(VT_TRY(isLeaf(tx, tensor)));
}

// The node must be the operator's own, and not that of a backend's whole graph.
Outcome gradFunction(Trace &tx, TensorVariable *tensor, PyObject *descriptor) {
  noteQuestionAboutGrad(tx);
  if (VT_TRY(isLeaf(tx, tensor)))
    return tx.none();
  tensor->keepOutOfGraph();
  return refuse(tx, Autograd, descriptor);
}

Outcome autogradState(Trace &tx, Var, PyObject *descriptor) {
  return refuse(tx, Autograd, descriptor);
}

Status checkNotOverridden(Trace &tx, Var self, PyObject *descriptor) {
  if (modesOf(tx).hasActiveFunctionMode() || overridesProperties(tx, self))
    return refuse(tx, UnmodelledArguments, descriptor);
  return done;
}

Status setGrad(Trace &tx, Var self, PyObject *descriptor, Var value) {
  VT_TRY(checkNotOverridden(tx, self, descriptor));
  return as<TensorVariable>(self)->setGrad(tx, value ? value : tx.none());
}

Status assignRequiresGrad(Trace &tx, Var self, PyObject *descriptor, Var value) {
  VT_TRY(checkNotOverridden(tx, self, descriptor));
  PyObject *wanted = value ? constantValue(value) : nullptr;
  if (!wanted || !PyBool_Check(wanted) || !VT_TRY(isLeaf(tx, as<TensorVariable>(self))))
    return refuse(tx, Autograd, descriptor);
  return setRequiresGrad(tx, as<TensorVariable>(self), wanted == Py_True);
}

Status assignData(Trace &tx, Var self, PyObject *descriptor, Var value) {
  VT_TRY(checkNotOverridden(tx, self, descriptor));
  auto *given = as<TensorVariable>(value);
  return given ? setData(tx, as<TensorVariable>(self), given) : refuse(tx, Autograd, descriptor);
}

void addProperties(ModelTable &table, PyTypeObject *base) {
  table.addAttributes(base, {
                                {"shape", metaProperty<shape>},
                                {"ndim", metaProperty<rank>},
                                {"dtype", metaProperty<dtype>},
                                {"device", property<deviceProperty>},
                                {"layout", metaProperty<layout>},
                                {"is_nested", metaProperty<nested>},
                                {"itemsize", metaProperty<elementSize>},
                                {"nbytes", metaProperty<byteCount>},
                                {"is_cpu", metaProperty<isOn<DeviceType::Cpu>>},
                                {"is_cuda", metaProperty<isOn<DeviceType::Cuda>>},
                                {"is_meta", metaProperty<isOn<DeviceType::Meta>>},
                                {"is_mps", metaProperty<isOn<DeviceType::Mps>>},
                                {"is_xpu", metaProperty<isOn<DeviceType::Xpu>>},
                                {"requires_grad", property<requiresGrad>, assignRequiresGrad},
                                {"is_leaf", property<leaf>},
                                {"grad", property<grad>, setGrad},
                                {"_grad", property<grad>, setGrad},
                                {"grad_fn", property<gradFunction>},
                                {"data", property<data>, assignData},
                            });
  for (const char *name : {"is_sparse", "is_sparse_csr", "is_mkldnn", "is_quantized", "is_xla",
                           "is_ipu", "is_mtia", "is_maia", "is_vulkan"})
    table.addAttributes(base, {{name, metaProperty<never>}});
  for (const char *name : {"T", "mT", "H", "mH", "real", "imag"})
    table.addAttributes(base, {{name, property<viewProperty>}});
  for (const char *name : {"_base", "_version", "output_nr", "retains_grad", "_backward_hooks"})
    table.addAttributes(base, {{name, autogradState}});
}

void addBreaks(ModelTable &table) {
  const auto add = [&](Model model, std::initializer_list<const char *> names) {
    for (const char *name : names)
      table.addFunctions("torch", {{name, model, 0, kAnyNumber, true}});
  };
  add(breaks<DataDependentBranch>, {"Tensor.__bool__"});
  add(breaks<TensorData>,
      {"Tensor.__complex__", "Tensor.__repr__", "Tensor.__format__", "Tensor.__array__",
       "Tensor.__contains__", "Tensor.__reduce_ex__", "Tensor.__deepcopy__", "Tensor.data_ptr",
       "Tensor.untyped_storage", "Tensor.storage"});
}

} // namespace

void addTensorModels(ModelTable &table) {
  PyTypeObject *base = asType(torch_private::tensorBase());
  table.addType(base, {wrapTensor, true});
  addProperties(table, base);
  addBreaks(table);

  const ModelRow alsoFunctions[] = {
      {"numel", metaMethod<numel>, 1, 1},
      {"get_device", metaMethod<deviceIndex>, 1, 1},
      {"is_floating_point", metaMethod<floating>, 1, 1},
      {"is_complex", metaMethod<complex>, 1, 1},
      {"is_signed", metaMethod<hasSign>, 1, 1},
      {"is_conj", metaMethod<flag<&TensorMeta::isConj>>, 1, 1},
      {"is_neg", metaMethod<flag<&TensorMeta::isNeg>>, 1, 1},
      {"is_inference", metaMethod<flag<&TensorMeta::isInference>>, 1, 1},
      {"is_same_size", overridable<isSameSize>, 2, 2},
  };
  table.addMethods(base, alsoFunctions);
  table.addFunctions("torch", alsoFunctions);
  // It asks about the fakes that are written in C++, which enter no graph.
  table.addFunctions("torch._C", {{"_is_fake_tensor", askMethod<never>, 1, 1}});
  table.addMethods(base, {
                             {"size", overridable<extents<&TensorMeta::sizes>>, 1, 2, true},
                             {"stride", overridable<extents<&TensorMeta::strides>>, 1, 2, true},
                             {"dim", metaMethod<rank>, 1, 1},
                             {"ndimension", metaMethod<rank>, 1, 1},
                             {"nelement", metaMethod<numel>, 1, 1},
                             {"element_size", metaMethod<elementSize>, 1, 1},
                             {"is_contiguous", overridable<isContiguous>, 1, 1, true},
                             {"storage_offset", overridable<storageOffset>, 1, 1},
                             {"type", overridable<legacyType>, 1, kAnyNumber, true},

                         });
}

} // namespace vartrack
