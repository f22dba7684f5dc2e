// python/inference_bindings.h: inference on its own, for tests and for measuring the rules' reach.
#pragma once

#include <nanobind/nanobind.h>

namespace vartrack {

void bindInference(nanobind::module_ &module);

} // namespace vartrack
