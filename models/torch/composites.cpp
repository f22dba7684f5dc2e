// Operators whose C code reads data, though the layout of their results does not depend on it.
#include "models/modelling.h"

#include "models/torch/operators.h"
#include "models/torch/overrides.h"
#include "torch_abi/private_names.h"
#include "torch_abi/tensor_fields.h"
#include "variables/tensor.h"

namespace vartrack {
namespace {

// The row's data is the helper that takes the operator apart.
Outcome composite(Trace &tx, const Call &call) {
  const auto *input = as<TensorVariable>(call.find(0, "input"));
  if (!input || !isPlainTensorType(input->pythonType()))
    return notCovered(tx, call);
  return awaitHelper(tx, helperInRow(call), call);
}

Outcome combinations(Trace &tx, const Call &call) {
  VarList args = {VT_AWAIT(torchOperator(tx, call))};
  llvm::append_range(args, call.positional);
  return awaitHelper(tx, "torch_composites.count_combinations"_helper, {args, call.keywords});
}

} // namespace

void addCompositeModels(ModelTable &table) {
  const ModelRow rows[] = {
      {"cov", overridable<composite>, 0, 1, true, "torch_composites.cov"_helper},
      {"corrcoef", overridable<composite>, 0, 1, true, "torch_composites.corrcoef"_helper},
      {"combinations", overridable<combinations>, 0, 3, true}};
  table.addFunctions("torch", rows);
  table.addMethods(asType(torch_private::tensorBase()), rows);
}

} // namespace vartrack
