// python/compiled_function.h: the callable that compile() returns. Calling it runs no Python frame.
#pragma once

#include <nanobind/nanobind.h>

namespace vartrack {

void bindCompiledFunction(nanobind::module_ &module);

// Teaches the tracer to go through a compiled function to its target. Later calls do nothing.
void addCompiledFunctionModels();

} // namespace vartrack
