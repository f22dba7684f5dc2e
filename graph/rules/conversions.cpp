// graph/rules/conversions.cpp: changes of dtype, device or layout, which may be no change at all.
#include "graph/rules/rule.h"

namespace vartrack::rules {

namespace {

MemoryFormat formatOr(const Value &value, MemoryFormat absent) {
  return value ? *memoryFormatFrom(value.object) : absent;
}

bool givesCopy(Call &call, DType dtype, Device device, MemoryFormat format) {
  VT_NEED(isOrdinary(dtype) && suitsRank(format, call.self().dim()));
  // A meta tensor has no data to copy out.
  VT_NEED(call.device().type != DeviceType::Meta || device == call.device());
  TensorMeta result = call.like(call.self(), dtype, format);
  result.device = device;
  call.setRequiresGrad(result, call.self().requiresGrad);
  return call.gives(std::move(result));
}

bool givesConverted(Call &call, DType dtype, Device device, bool mustCopy = false,
                    MemoryFormat format = MemoryFormat::Preserve) {
  const TensorMeta &input = call.self();
  if (!mustCopy && dtype == input.dtype && device == input.device &&
      (format == MemoryFormat::Preserve || format == suggestedFormat(input)))
    return call.givesSelf();
  return givesCopy(call, dtype, device, format);
}

// The overloads of to() all end with copy and memory_format.
bool givesTo(Call &call, DType dtype, Device device) {
  const llvm::ArrayRef<Value> last = llvm::ArrayRef<Value>(call.values()).take_back(2);
  return givesConverted(call, dtype, device, last[0].flag(),
                        formatOr(last[1], MemoryFormat::Preserve));
}

Device deviceOr(const Value &value, Device absent) {
  return value ? *targetDevice(value.object) : absent;
}

bool toDevice(Call &call) {
  return givesTo(call, call[2].dtypeOr(call.self().dtype), deviceOr(call[1], call.device()));
}

bool toDtype(Call &call) { return givesTo(call, *call[1].dtype(), call.device()); }
bool toOther(Call &call) { return givesTo(call, call[1].tensor->dtype, call.device()); }
bool type(Call &call) {
  return givesConverted(call, VT_GET(dtypeFrom(call[1].object)), call.device());
}
bool typeAs(Call &call) { return givesConverted(call, call[1].tensor->dtype, call.device()); }
bool toCpu(Call &call) { return givesConverted(call, call.self().dtype, Device{}); }

template <DType Target> bool as(Call &call) { return givesConverted(call, Target, call.device()); }

bool asTensor(Call &call) {
  return givesConverted(call, call[1].dtypeOr(call.self().dtype), deviceOr(call[2], call.device()));
}

bool clone(Call &call) {
  return givesCopy(call, call.self().dtype, call.device(),
                   formatOr(call[1], MemoryFormat::Preserve));
}

bool contiguous(Call &call) {
  const MemoryFormat format = formatOr(call[1], MemoryFormat::Contiguous);
  VT_NEED(format != MemoryFormat::Preserve);
  if (isContiguous(call.self(), format))
    return call.givesSelf();
  return givesCopy(call, call.self().dtype, call.device(), format);
}

#define VT_COPY_OPTIONS " non_blocking:Flag= copy:Flag= * memory_format:Format?"

constexpr Rule kRules[] = {
    {"as_tensor", "data:Tensor * dtype:Dtype? device:Device?", asTensor},
    {"bfloat16", "input:Tensor", as<DType::BFloat16>},
    {"bool", "input:Tensor", as<DType::Bool>},
    {"byte", "input:Tensor", as<DType::UInt8>},
    {"clone", "input:Tensor * memory_format:Format?", clone},
    {"contiguous", "input:Tensor * memory_format:Format=", contiguous},
    {"cpu", "input:Tensor", toCpu},
    {"double", "input:Tensor", as<DType::Float64>},
    {"float", "input:Tensor", as<DType::Float32>},
    {"half", "input:Tensor", as<DType::Float16>},
    {"int", "input:Tensor", as<DType::Int32>},
    {"long", "input:Tensor", as<DType::Int64>},
    {"to", "input:Tensor device:Device? dtype:Dtype?" VT_COPY_OPTIONS, toDevice},
    {"to", "input:Tensor dtype:Dtype" VT_COPY_OPTIONS, toDtype},
    {"to", "input:Tensor tensor:Tensor" VT_COPY_OPTIONS, toOther},
    {"type", "input:Tensor dtype:Dtype", type},
    {"type_as", "input:Tensor other:Tensor", typeAs},
};
static_assert(isSortedByName(kRules));

} // namespace

llvm::ArrayRef<Rule> conversionRules() { return kRules; }

} // namespace vartrack::rules
