// torch_abi/saving_hooks.h: the hooks through which autograd saves tensors.
#pragma once

namespace vartrack {

// Whether this thread is inside a `saved_tensors_hooks` block, as under a checkpoint.
bool hasSavingHooks();

} // namespace vartrack
