// python/compiled_function.h: the callable that compile() returns. Calling it runs no Python frame.
#pragma once

#include <nanobind/nanobind.h>

namespace vartrack {

void bindCompiledFunction(nanobind::module_ &module);

// Teaches the tracer to go through a compiled function to its target. Later calls do nothing.
void addCompiledFunctionModels();

// From now on `choose(cache)` gives the cache that serves a call instead, or None for CPython. If
// that is only for each cache's first call, the cache is shown that call. Null ends the detour.
void setDetour(PyObject *choose, bool isForFirstCalls);

} // namespace vartrack
