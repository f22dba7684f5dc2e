// graph/rules/value.h: an argument, as shape rules see it.
//
// Invariant: a Value borrows from the call's arguments, and None is the same as no argument.
#pragma once

#include "graph/graph.h"

namespace vartrack::rules {

struct Value {
  enum class Kind : std::uint8_t { Absent, Tensor, Bool, Int, Float, Sequence, Slice, Object };

  Kind kind = Kind::Absent;
  const TensorMeta *tensor = nullptr;
  const Node *node = nullptr;         // Of a tensor.
  Sym number;                         // An int or a bool.
  PyObject *object = nullptr;         // Of any constant; null for a number known only at run time.
  llvm::ArrayRef<Argument> arguments; // Of a sequence or a slice.
  bool isList = false;

  static Value of(const Argument &argument);

  explicit operator bool() const { return kind != Kind::Absent; }
  bool isInt() const { return kind == Kind::Int; }
  bool isNumber() const { return kind == Kind::Bool || kind == Kind::Int || kind == Kind::Float; }
  bool isSequence() const { return kind == Kind::Sequence; }

  Sym intOr(Sym absent) const { return *this ? number : absent; }
  bool flag(bool absent = false) const { return *this ? number.is(1) : absent; }
  // Empty if the number is not known while tracing.
  std::optional<double> real() const;
  std::optional<double> realOr(double absent) const { return *this ? real() : absent; }
  std::string_view text(std::string_view absent = "") const;
  // Of a torch.dtype, or of bool, int or float, which torch takes for one.
  std::optional<DType> dtype() const;
  DType dtypeOr(DType absent) const { return dtype().value_or(absent); }
  // A sequence's ints, or the one int.
  Sizes ints() const;
  llvm::SmallVector<Value, 4> items() const;
};

enum class MemoryFormat : std::uint8_t { Contiguous, Preserve, ChannelsLast, ChannelsLast3d };

// Empty for anything but a torch.memory_format.
std::optional<MemoryFormat> memoryFormatFrom(PyObject *object);
// The device of tensors made with this argument; empty unless it says so in full.
std::optional<Device> targetDevice(PyObject *object);

} // namespace vartrack::rules
