#include "graph/inference/fake.h"

#include "graph/encoding.h"
#include "graph/sym_node.h"
#include "support/arena.h"
#include "torch_abi/private_names.h"

namespace vartrack {
namespace {

PyRef invoke(PyObject *object, PyObject *method, const PyRef &argument) {
  if (!object || !argument)
    return {};
  return PyRef::steal(PyObject_CallMethodOneArg(object, method, argument.get()));
}

// The items of a tensor's form, after its tag. Encoder::encode() writes them in this order.
enum TensorItem : std::uint8_t {
  kSizes = 1,
  kStrides,
  kOffset,
  kStorage,
  kDtype,
  kDevice,
  kRequiresGrad,
  kIsLeaf,
  kIsInference,
  kIsConj,
  kIsNeg,
  kWrapping,
  kInner
};

// Reads what Converter.describe() gave.
class Decoder {
public:
  Decoder(Graph &graph, llvm::DenseMap<long, StorageId> &newStorages)
      : graph_(graph), newStorages_(newStorages) {}

  Result<Meta> decode(PyObject *form) {
    const std::string_view kind = textOf(item(form, 0));
    if (kind == "tensor")
      return Meta::ofTensor(graph_.keep(VT_TRY(decodeTensor(form))));
    if (kind == "number")
      return Meta::ofNumber(decodeSym(graph_.shapeEnv(), item(form, 1)));
    if (kind == "constant")
      return Meta::ofConstant(graph_.arena().keep(item(form, 1)));
    if (kind == "sequence")
      return decodeSequence(item(form, 1), item(form, 2));
    return Failure::graphBreak(graph_.arena(),
                               kind == "unbacked" ? BreakReason::DataDependentShape
                                                  : BreakReason::TensorKind,
                               std::string(textOf(item(form, 1))));
  }

private:
  static PyObject *item(PyObject *tuple, Py_ssize_t index) {
    return PyTuple_GET_ITEM(tuple, index);
  }

  Result<Meta> decodeSequence(PyObject *type, PyObject *forms) {
    const auto items = graph_.arena().array<Meta>(PyTuple_GET_SIZE(forms));
    for (std::size_t i = 0; i < items.size(); ++i)
      items[i] = VT_TRY(decode(item(forms, i)));
    if (type == asObject(&PyList_Type))
      return Meta::ofList(items);
    return Meta::ofTuple(items,
                         type == asObject(&PyTuple_Type) ? nullptr : graph_.arena().keep(type));
  }

  Sizes decodeSizes(PyObject *forms) {
    Sizes sizes;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(forms); ++i)
      sizes.push_back(decodeSym(graph_.shapeEnv(), item(forms, i)));
    return sizes;
  }

  // A storage that the converter did not make has a negative number.
  StorageId decodeStorage(long number) {
    if (number >= 0)
      return number;
    StorageId &storage = newStorages_[number];
    return storage ? storage : storage = graph_.newStorage();
  }

  Result<TensorMeta> decodeTensor(PyObject *form) {
    const std::optional<DType> dtype = dtypeFrom(item(form, kDtype));
    const std::optional<Device> device = deviceFrom(item(form, kDevice));
    if (!dtype || !device)
      return Failure::graphBreak(graph_.arena(), BreakReason::TensorKind,
                                 "the result has a dtype or device that is not modelled");
    const auto flag = [&](TensorItem index) { return item(form, index) == Py_True; };
    TensorMeta tensor{
        .sizes = decodeSizes(item(form, kSizes)),
        .strides = decodeSizes(item(form, kStrides)),
        .storageOffset = decodeSym(graph_.shapeEnv(), item(form, kOffset)),
        .storage = decodeStorage(PyLong_AsLong(item(form, kStorage))),
        .dtype = *dtype,
        .device = *device,
        .requiresGrad = flag(kRequiresGrad),
        .isLeaf = flag(kIsLeaf),
        .isInference = flag(kIsInference),
        .isConj = flag(kIsConj),
        .isNeg = flag(kIsNeg),
    };
    for (PyObject *inner : itemsOf(item(form, kInner)))
      tensor.inner.push_back(VT_TRY(decodeTensor(inner)));
    if (!tensor.inner.empty())
      tensor.wrapping = graph_.arena().keep(item(form, kWrapping));
    return tensor;
  }

  Graph &graph_;
  llvm::DenseMap<long, StorageId> &newStorages_;
};

} // namespace

PyObject *sharedWithTorch(ShapeEnv &env) {
  PyRef &shared = env.state().torchSizes;
  if (!shared)
    shared = PyRef::steal(PyDict_New());
  return shared ? shared.get() : Py_None;
}

PyObject *FakeBridge::converter() {
  if (converter_)
    return converter_.get();
  ShapeEnv &env = graph_.shapeEnv();
  const PyRef make = importFrom(torch_side::kAnswers, "Deferring");
  const PyRef facts = make ? Encoder().encodeFacts(env, true) : PyRef();
  if (!facts)
    return nullptr;
  converter_ = callObject(
      make.get(), {sharedWithTorch(env), env.symbols().empty() ? Py_False : Py_True, facts.get()});
  return converter_.get();
}

PyRef FakeBridge::tensor(const TensorMeta &meta) { return value(Meta::ofTensor(&meta)); }

PyRef FakeBridge::number(Sym sym) {
  return sym.isStatic() ? valueOf(sym).toObject() : value(Meta::ofNumber(sym));
}

PyRef FakeBridge::value(const Meta &meta) {
  return converter() ? invoke(converter(), "value"_py, Encoder().encode(meta)) : PyRef();
}

PyRef FakeBridge::argument(const Argument &argument) {
  return match(
      argument.value,
      [&](const Node *node) {
        PyRef &known = nodes_[node];
        if (!known) {
          const bool isOpaque = node->meta.kind == Meta::Kind::Unknown && node->input;
          known = isOpaque ? PyRef::borrow(node->input->example) : value(node->meta);
        }
        return known;
      },
      [&](Sym sym) {
        const bool isKnownTruth = sym.type() == SymType::Bool && settled(sym).isStatic();
        return isKnownTruth ? valueOf(settled(sym)).toObject(SymType::Bool) : number(sym);
      },
      [](arg::Constant constant) { return PyRef::borrow(constant.value); },
      [&](const arg::Sequence &sequence) {
        llvm::SmallVector<PyRef, 6> items;
        for (const Argument &item : sequence.items())
          if (!items.emplace_back(this->argument(item)))
            return PyRef();
        return sequenceOf(sequence.kind, items);
      },
      [](const Subgraph *) {
        PyErr_SetString(PyExc_NotImplementedError, "a subgraph has no fake value");
        return PyRef();
      });
}

Result<Meta> FakeBridge::metaOf(PyObject *result) {
  const PyRef form = invoke(converter(), "describe"_py, PyRef::borrow(result));
  if (!form)
    return Failure::fatal(graph_.arena());
  // Describing may have pinned symbols.
  VT_TRY(adoptGuards());
  return Decoder(graph_, newStorages_).decode(form.get());
}

Status FakeBridge::adoptGuards() {
  if (!converter_ || graph_.shapeEnv().symbols().empty())
    return done;
  PyRef pending = PyErr_Occurred() ? fetchError() : PyRef();
  const PyRef guards = PyRef::steal(PyObject_CallMethodNoArgs(converter(), "guards"_py));
  const Status status =
      guards ? adoptConditions(graph_.shapeEnv(), guards.get()) : Failure::fatal(graph_.arena());
  // Torch's ShapeEnv now believes something that ours does not.
  if (status.failed())
    graph_.shapeEnv().state().torchSizes = {};
  else if (pending)
    restoreError(std::move(pending));
  return status;
}

} // namespace vartrack
