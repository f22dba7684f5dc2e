#include "torch_abi/saving_hooks.h"

#include "torch_abi/names.h"

namespace vartrack {

bool hasSavingHooks() {
  const PyRef hooks = callObject("_C._autograd._top_saved_tensors_default_hooks"_torch, {Py_True});
  if (!hooks)
    dismissRefusal();
  return hooks.get() != Py_None;
}

} // namespace vartrack
