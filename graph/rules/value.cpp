#include "graph/rules/value.h"

namespace vartrack::rules {

namespace {

using Kind = Value::Kind;

Value numberValue(Sym number) {
  const SymType type = number.isStatic() ? SymType::Int : number.type();
  const Kind kind = type == SymType::Int     ? Kind::Int
                    : type == SymType::Float ? Kind::Float
                                             : Kind::Bool;
  return {.kind = kind, .number = number};
}

Value constantValue(PyObject *object) {
  if (object == Py_None)
    return {};
  if (PyBool_Check(object))
    return {.kind = Kind::Bool, .number = object == Py_True, .object = object};
  if (PyFloat_CheckExact(object))
    return {.kind = Kind::Float, .object = object};
  if (PyLong_CheckExact(object)) {
    int overflow = 0;
    const std::int64_t number = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow == 0)
      return {.kind = Kind::Int, .number = number, .object = object};
  }
  return {.kind = Kind::Object, .object = object};
}

} // namespace

Value Value::of(const Argument &argument) {
  if (const Node *node = argument.node()) {
    if (node->meta.kind == Meta::Kind::Tensor)
      return {.kind = Kind::Tensor, .tensor = node->meta.tensor, .node = node};
    if (node->meta.kind == Meta::Kind::Number)
      return numberValue(node->meta.number);
  } else if (const Sym *number = argument.sym()) {
    return numberValue(*number);
  } else if (PyObject *object = argument.constant()) {
    return constantValue(object);
  } else if (const arg::Sequence *sequence = argument.sequence()) {
    if (sequence->kind == arg::Sequence::Kind::Slice)
      return {.kind = Kind::Slice, .arguments = sequence->items()};
    if (sequence->kind != arg::Sequence::Kind::Dict)
      return {.kind = Kind::Sequence,
              .arguments = sequence->items(),
              .isList = sequence->kind == arg::Sequence::Kind::List};
  }
  // A dict, a subgraph or another kind of node: a stand-in that no rule can read.
  return {.kind = Kind::Object, .object = Py_NotImplemented};
}

std::optional<double> Value::real() const {
  if (kind == Kind::Float)
    return object ? std::optional(PyFloat_AS_DOUBLE(object)) : std::nullopt;
  if (isNumber() && number.isStatic())
    return static_cast<double>(number.value());
  return std::nullopt;
}

std::string_view Value::text(std::string_view absent) const {
  return *this ? textOf(object) : absent;
}

std::optional<DType> Value::dtype() const {
  if (object == asObject(&PyBool_Type))
    return DType::Bool;
  if (object == asObject(&PyLong_Type))
    return DType::Int64;
  if (object == asObject(&PyFloat_Type))
    return DType::Float64;
  return object ? dtypeFrom(object) : std::nullopt;
}

Sizes Value::ints() const {
  if (isInt())
    return {number};
  Sizes numbers;
  for (const Argument &item : arguments)
    numbers.push_back(of(item).number);
  return numbers;
}

llvm::SmallVector<Value, 4> Value::items() const {
  llvm::SmallVector<Value, 4> values;
  for (const Argument &item : arguments)
    values.push_back(of(item));
  return values;
}

std::optional<MemoryFormat> memoryFormatFrom(PyObject *object) {
  static PyObject *const formats[] = {importFrom("torch", "contiguous_format").release(),
                                      importFrom("torch", "preserve_format").release(),
                                      importFrom("torch", "channels_last").release(),
                                      importFrom("torch", "channels_last_3d").release()};
  const auto *found = llvm::find(formats, object);
  if (found == std::end(formats))
    return std::nullopt;
  return static_cast<MemoryFormat>(found - formats);
}

std::optional<Device> targetDevice(PyObject *object) {
  if (PyUnicode_CheckExact(object)) {
    for (DeviceType type : {DeviceType::Cpu, DeviceType::Meta})
      if (textOf(object) == nameOf(type))
        return Device{type};
    return std::nullopt;
  }
  const std::optional<Device> device = deviceFrom(object);
  if (!device)
    return std::nullopt;
  // A move to "cpu:0" copies.
  if (device->type == DeviceType::Cpu &&
      PyObject_RichCompareBool(object, deviceObject(*device), Py_EQ) != 1)
    return std::nullopt;
  // Without an index, an accelerator means whichever one is current.
  const bool needsIndex = device->type != DeviceType::Cpu && device->type != DeviceType::Meta;
  return needsIndex == (device->index >= 0) ? device : std::nullopt;
}

} // namespace vartrack::rules
