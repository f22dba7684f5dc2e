// The C functions behind Module.to(), float() and their like, for parameters that stay as they are.
#include "models/modelling.h"
#include "models/torch/overrides.h"
#include "torch_abi/names.h"
#include "variables/tensor.h"

namespace vartrack {
namespace {

// A tensor stands for its device and dtype.
Outcome parseTarget(Trace &tx, const Call &call) {
  if (call.size() == 0 || !hasBuiltinType(tx, call[0], asType("Tensor"_torch)))
    return pureFunction(tx, call);
  if (call.size() > 2 || overridesTorchFunction(tx, call[0]) ||
      !keywordsAmong(call, {"non_blocking", "memory_format"}))
    return notCovered(tx, call);
  VarList args = {VT_AWAIT(getAttr(tx, call[0], "device"_py)),
                  VT_AWAIT(getAttr(tx, call[0], "dtype"_py))};
  llvm::append_range(args, call.positional.drop_front());
  return runPure(tx, call, args);
}

// A conversion that changes a parameter is left to CPython.
Outcome canTakeData(Trace &tx, const Call &call) {
  auto *tensor = as<TensorVariable>(call[0]);
  if (!tensor || call[1]->realized() != tensor)
    return notCovered(tx, call);
  return tx.boolean(true);
}

} // namespace

void addModuleConversionModels(ModelTable &table) {
  table.addFunctions("torch",
                     {{"_C._nn._parse_to", parseTarget, 0, kAnyNumber, true},
                      {"_has_compatible_shallow_copy_type", overridable<canTakeData>, 2, 2}});
}

} // namespace vartrack
