// graph/tensor_meta.h: all that tracing knows about a tensor, and the modes that shape results.
//
// Invariant: a TensorMeta describes a dense, strided tensor or one that wraps such, and never
// changes once a node has it.
#pragma once

#include "graph/symbolic.h"

#include <llvm/ADT/SmallVector.h>

#include <array>
#include <vector>

namespace vartrack {

// In the order of c10::ScalarType as far as BFloat16.
enum class DType : std::uint8_t {
  UInt8,
  Int8,
  Int16,
  Int32,
  Int64,
  Float16,
  Float32,
  Float64,
  Complex32,
  Complex64,
  Complex128,
  Bool,
  QInt8,
  QUInt8,
  QInt32,
  BFloat16,
  UInt16,
  UInt32,
  UInt64,
  Float8E5M2,
  Float8E4M3FN,
  Float8E5M2FNUZ,
  Float8E4M3FNUZ,
  Float8E8M0FNU,
};

// Empty for anything but a torch.dtype that is listed above.
std::optional<DType> dtypeFrom(PyObject *object);
// The torch.dtype, which lives as long as the process.
PyObject *dtypeObject(DType dtype);
std::string_view nameOf(DType dtype); // "float32"
int itemSize(DType dtype);
bool isFloating(DType dtype);
bool isComplex(DType dtype);
bool isIntegral(DType dtype); // Not Bool.

enum class DeviceType : std::uint8_t { Cpu, Cuda, Meta, Mps, Xpu };
constexpr std::size_t kDeviceTypes = 5;

struct Device {
  DeviceType type = DeviceType::Cpu;
  std::int8_t index = -1; // Negative if there is none.
  bool operator==(const Device &) const = default;
};

// Empty for anything but a torch.device of a listed type.
std::optional<Device> deviceFrom(PyObject *object);
// The torch.device, which lives as long as the process.
PyObject *deviceObject(Device device);
std::string_view nameOf(DeviceType type); // "cpu"

// Equal for tensors that are known to share memory. Graph::newStorage() gives a fresh one.
using StorageId = std::uint32_t;

using Sizes = llvm::SmallVector<Sym, 4>;

struct TensorMeta {
  Sizes sizes;
  Sizes strides;
  Sym storageOffset;
  StorageId storage = 0;
  DType dtype = DType::Float32;
  Device device;
  bool requiresGrad = false;
  bool isLeaf = true;
  bool isInference = false;
  bool isConj = false;
  bool isNeg = false;
  // Of a subclass that wraps other tensors: its vartrack._torch.wrappers.Wrapping, which the arena
  // keeps, and those tensors. It has the storage of the first.
  PyObject *wrapping = nullptr;
  std::vector<TensorMeta> inner;

  std::size_t dim() const { return sizes.size(); }
  Sym numel() const;
  bool isStatic() const;
  bool operator==(const TensorMeta &) const = default;
};

// Calls `visit` for the tensor, and then for all that it wraps.
template <class Tensor, class Visit> void forEachLayer(Tensor &tensor, Visit &&visit) {
  visit(tensor);
  for (Tensor &inner : tensor.inner)
    forEachLayer(inner, visit);
}

Sizes contiguousStrides(llvm::ArrayRef<Sym> sizes);

// For messages: float32[2, s0].
std::string describe(const TensorMeta &meta);

struct Autocast {
  bool enabled = false;
  DType dtype = DType::BFloat16;
  bool operator==(const Autocast &) const = default;
};

// The part of torch's thread state on which an operator's metadata depends.
struct Modes {
  bool grad = true;
  bool inference = false;
  DType defaultDtype = DType::Float32;
  std::array<Autocast, kDeviceTypes> autocast;

  Autocast &autocastOn(DeviceType type) { return autocast[static_cast<std::size_t>(type)]; }
  Autocast autocastOn(DeviceType type) const { return autocast[static_cast<std::size_t>(type)]; }
  bool operator==(const Modes &) const = default;
};

} // namespace vartrack
