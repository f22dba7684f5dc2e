// torch_abi/determinism.h: the C functions that report what use_deterministic_algorithms() has set.
#pragma once

#include "torch_abi/names.h"

namespace vartrack::torch_private {

inline constexpr auto isDeterministic = required<"_C._get_deterministic_algorithms">;
inline constexpr auto onlyWarnsOfDeterminism =
    required<"_C._get_deterministic_algorithms_warn_only">;

} // namespace vartrack::torch_private
