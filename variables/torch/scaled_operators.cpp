// Operators with a scalar factor, such as addcdiv_(a, b, value=v), when the factor is a tensor.
//
// Eager reads such a tensor's value, as optimizers rely on. A graph multiplies by it instead.
// An optimizer's changing learning rate is treated alike, as backends would bake it in.
#include "guards/tensor_fields.h"
#include "variables/containers/sequence.h"
#include "variables/numbers/number.h"
#include "variables/torch/parts.h"
#include "variables/torch/tensor.h"
#include "variables/trace.h"

namespace vartrack {
namespace {

struct Scaled {
  const char *name;
  std::string_view factor;
  // The number of operands, after which a foreach operator takes its factors by position.
  std::size_t operands;
};

constexpr Scaled kMethods[] = {
    {"add", "alpha", 2},     {"add_", "alpha", 2},     {"sub", "alpha", 2},
    {"sub_", "alpha", 2},    {"addcmul", "value", 3},  {"addcmul_", "value", 3},
    {"addcdiv", "value", 3}, {"addcdiv_", "value", 3},
};
constexpr Scaled kForeach[] = {
    {"_foreach_add", "alpha", 2},     {"_foreach_add_", "alpha", 2},
    {"_foreach_addcmul", "value", 3}, {"_foreach_addcmul_", "value", 3},
    {"_foreach_addcdiv", "value", 3}, {"_foreach_addcdiv_", "value", 3},
};

// Whether the value is a tensor, or a list that starts with one.
bool holdsTensors(Trace &tx, Var value) {
  auto *sequence = as<SequenceVariable>(value);
  return as<TensorVariable>(sequence ? sequence->itemAt(tx, 0) : value) != nullptr;
}

// The product rounds once more than the fused operator does, so the user's own code keeps that.
bool isChangingRate(Trace &tx, Var value) {
  return as<NumberVariable>(value) && value->pythonType() == &PyFloat_Type && isInOptimizer(tx);
}

template <bool Foreach> Outcome scaledOperator(Trace &tx, const Call &call) {
  const auto &row = *static_cast<const Scaled *>(call.data);
  const bool wellFormed = call.size() + call.keywords.size() == row.operands + 1 &&
                          (call.size() == row.operands || (Foreach && call.keywords.empty()));
  Var factor = wellFormed ? call.find(row.operands, row.factor) : nullptr;
  if (!factor || !(holdsTensors(tx, factor) || isChangingRate(tx, factor)))
    return torchOperator(tx, call);
  VarList args = {tx.pinned(call.callee), factor};
  llvm::append_range(args, call.positional.take_front(row.operands));
  return awaitHelper(tx, Foreach ? "torch_protocols.scale_each" : "torch_protocols.scale", {args});
}

} // namespace

void addScaledOperatorModels(ModelTable &table) {
  for (const Scaled &row : kMethods)
    table.addMethods(asType("_C.TensorBase"_torch),
                     {{row.name, scaledOperator<false>, 1, kAnyNumber, true, &row}});
  for (const Scaled &row : kForeach)
    table.addFunctions("torch", {{row.name, scaledOperator<true>, 0, kAnyNumber, true, &row}});
}

} // namespace vartrack
