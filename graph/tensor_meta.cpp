#include "graph/tensor_meta.h"

#include "support/text.h"
#include "torch_abi/private_names.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/STLExtras.h>

#include <functional>

namespace vartrack {
namespace {

enum class Category : std::uint8_t { Other, Integral, Floating, Complex };

struct DTypeInfo {
  const char *name;
  int itemSize;
  Category category;
};

// In the order of DType.
constexpr DTypeInfo kDTypes[] = {
    {"uint8", 1, Category::Integral},
    {"int8", 1, Category::Integral},
    {"int16", 2, Category::Integral},
    {"int32", 4, Category::Integral},
    {"int64", 8, Category::Integral},
    {"float16", 2, Category::Floating},
    {"float32", 4, Category::Floating},
    {"float64", 8, Category::Floating},
    {"complex32", 4, Category::Complex},
    {"complex64", 8, Category::Complex},
    {"complex128", 16, Category::Complex},
    {"bool", 1, Category::Other},
    {"qint8", 1, Category::Other},
    {"quint8", 1, Category::Other},
    {"qint32", 4, Category::Other},
    {"bfloat16", 2, Category::Floating},
    {"uint16", 2, Category::Integral},
    {"uint32", 4, Category::Integral},
    {"uint64", 8, Category::Integral},
    {"float8_e5m2", 1, Category::Floating},
    {"float8_e4m3fn", 1, Category::Floating},
    {"float8_e5m2fnuz", 1, Category::Floating},
    {"float8_e4m3fnuz", 1, Category::Floating},
    {"float8_e8m0fnu", 1, Category::Floating},
};
static_assert(std::size(kDTypes) == static_cast<std::size_t>(DType::Float8E8M0FNU) + 1);

constexpr const char *kDeviceNames[kDeviceTypes] = {"cpu", "cuda", "meta", "mps", "xpu"};

const DTypeInfo &infoOf(DType dtype) { return kDTypes[static_cast<std::size_t>(dtype)]; }

// Null for a dtype that this release of torch lacks.
llvm::ArrayRef<PyObject *> dtypeObjects() {
  static PyObject *objects[std::size(kDTypes)];
  if (!objects[0]) {
    for (std::size_t i = std::size(kDTypes); i-- > 0;)
      if (!(objects[i] = importFrom("torch", kDTypes[i].name).release()))
        dismissRefusal();
  }
  return objects;
}

} // namespace

std::optional<DType> dtypeFrom(PyObject *object) {
  const llvm::ArrayRef<PyObject *> objects = dtypeObjects();
  const auto *found = llvm::find(objects, object);
  if (!object || found == objects.end())
    return std::nullopt;
  return static_cast<DType>(found - objects.begin());
}

PyObject *dtypeObject(DType dtype) { return dtypeObjects()[static_cast<std::size_t>(dtype)]; }
std::string_view nameOf(DType dtype) { return infoOf(dtype).name; }
int itemSize(DType dtype) { return infoOf(dtype).itemSize; }
bool isFloating(DType dtype) { return infoOf(dtype).category == Category::Floating; }
bool isComplex(DType dtype) { return infoOf(dtype).category == Category::Complex; }
bool isIntegral(DType dtype) { return infoOf(dtype).category == Category::Integral; }

std::string_view nameOf(DeviceType type) { return kDeviceNames[static_cast<std::size_t>(type)]; }

PyObject *deviceObject(Device device) {
  static auto &objects = *new llvm::DenseMap<int, PyObject *>;
  const int key = static_cast<int>(device.type) * 256 + device.index;
  if (PyObject *known = objects.lookup(key))
    return known;
  const std::string_view type = nameOf(device.type);
  const PyRef name = stringOf(device.index < 0 ? std::string(type)
                                               : fmt::format("{}:{}", type, int{device.index}));
  const PyRef make = importFrom(torch_side::kPlain, "device_named");
  PyObject *object = make && name ? callObject(make.get(), {name.get()}).release() : nullptr;
  return objects[key] = object;
}

std::optional<Device> deviceFrom(PyObject *object) {
  PyObject *cpu = deviceObject({});
  if (!object || Py_TYPE(object) != Py_TYPE(cpu))
    return std::nullopt;
  if (PyObject_RichCompareBool(object, cpu, Py_EQ) == 1)
    return Device{};
  const PyRef type = attributeOf(object, "type"_py);
  const PyRef index = attributeOf(object, "index"_py);
  const auto *found = llvm::find(kDeviceNames, textOf(type.get()));
  if (found == std::end(kDeviceNames))
    return std::nullopt;
  // A tensor that is made on "cpu:0" has no index.
  if (static_cast<DeviceType>(found - kDeviceNames) == DeviceType::Cpu)
    return Device{};
  return Device{static_cast<DeviceType>(found - kDeviceNames),
                static_cast<std::int8_t>(index.get() == Py_None ? -1 : PyLong_AsLong(index.get()))};
}

Sym TensorMeta::numel() const {
  Sym count = 1;
  for (Sym size : sizes)
    count *= size;
  return count;
}

bool TensorMeta::isStatic() const {
  const auto isFixed = [](Sym sym) { return sym.isStatic(); };
  return storageOffset.isStatic() && llvm::all_of(sizes, isFixed) &&
         llvm::all_of(strides, isFixed) && llvm::all_of(inner, std::mem_fn(&TensorMeta::isStatic));
}

Sizes contiguousStrides(llvm::ArrayRef<Sym> sizes) {
  Sizes strides(sizes.size(), 1);
  for (std::size_t dim = sizes.size(); dim-- > 1;) {
    const Sym size = sizes[dim];
    strides[dim - 1] = strides[dim] * (size.isStatic() ? std::max<std::int64_t>(size.value(), 1)
                                                       : symMax(size, 1));
  }
  return strides;
}

std::string describe(const TensorMeta &meta) {
  std::string sizes;
  for (Sym size : meta.sizes)
    sizes += (sizes.empty() ? "" : ", ") + describe(size);
  return fmt::format("{}[{}]", nameOf(meta.dtype), sizes);
}

} // namespace vartrack
