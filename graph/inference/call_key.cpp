#include "graph/inference/call_key.h"

#include "graph/rules/value.h"

namespace vartrack {

namespace {

template <class T> std::size_t indexIn(std::vector<T> &seen, T item) {
  const std::size_t index = llvm::find(seen, item) - seen.begin();
  if (index == seen.size())
    seen.push_back(item);
  return index;
}

} // namespace

CallKey::CallKey(const OperatorCall &call) {
  addBits(call.callable);
  const Modes &modes = call.modes;
  addBits(std::array{modes.grad, modes.inference});
  addBits(modes.defaultDtype);
  addBits(modes.autocast);
  addBits(call.args.size());
  for (const Argument &argument : call.args)
    addArgument(argument);
  for (const KeywordArgument &keyword : call.keywords) {
    addText(textOf(keyword.name));
    addArgument(keyword.value);
  }
}

void CallKey::addText(std::string_view text) {
  addBits(text.size());
  bytes_ += text;
}

void CallKey::addNumber(Sym number) {
  addBits(number.isStatic());
  if (number.isStatic())
    return addBits(number.value());
  addBits(number.node());
  limitTo(Scope::Trace);
}

void CallKey::addTensor(const Node *node) {
  addBits(indexIn(tensors_, node));
  forEachLayer(*node->meta.tensor, [&](const TensorMeta &layer) { addLayer(layer); });
}

void CallKey::addLayer(const TensorMeta &tensor) {
  addBits(std::array{indexIn(storages_, tensor.storage), tensor.dim()});
  addBits(tensor.wrapping);
  if (tensor.wrapping)
    limitTo(Scope::Trace);
  for (std::size_t dim = 0; dim < tensor.dim(); ++dim) {
    addNumber(tensor.sizes[dim]);
    addNumber(tensor.strides[dim]);
  }
  addNumber(tensor.storageOffset);
  addBits(tensor.dtype);
  addBits(tensor.device);
  addBits(std::array{tensor.requiresGrad, tensor.isLeaf, tensor.isInference, tensor.isConj,
                     tensor.isNeg});
}

void CallKey::addConstant(PyObject *object) {
  addBits(Py_TYPE(object));
  const rules::Value value = rules::Value::of(arg::Constant{object});
  if (value.isInt())
    addNumber(value.number);
  else if (PyFloat_CheckExact(object))
    addBits(PyFloat_AS_DOUBLE(object));
  else if (PyUnicode_CheckExact(object))
    addText(textOf(object));
  else if (const std::optional<Device> device = rules::targetDevice(object))
    addBits(*device);
  else if (!value || value.isNumber() || object == Py_Ellipsis || dtypeFrom(object) ||
           rules::memoryFormatFrom(object))
    addBits(object); // These never die, so their addresses are not reused.
  else
    limitTo(Scope::None);
}

void CallKey::addArgument(const Argument &argument) {
  addBits(argument.value.index());
  match(
      argument.value,
      [&](const Node *node) {
        addBits(node->meta.kind);
        if (node->meta.kind == Meta::Kind::Tensor)
          addTensor(node);
        else if (node->meta.kind == Meta::Kind::Number)
          addNumber(node->meta.number);
        else
          limitTo(Scope::None);
      },
      [&](Sym number) { addNumber(number); },
      [&](arg::Constant constant) { addConstant(constant.value); },
      [&](const arg::Sequence &sequence) {
        addBits(sequence.kind);
        addBits(sequence.size);
        for (const Argument &item : sequence.items())
          addArgument(item);
      },
      [&](const Subgraph *) { limitTo(Scope::None); });
}

} // namespace vartrack
