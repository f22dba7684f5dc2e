// python/bindings.h: the parts of vartrack._C. Each is defined in the *_bindings.cpp of its name.
#pragma once

#include <nanobind/nanobind.h>

namespace vartrack {

void bindCache(nanobind::module_ &module);
void bindInference(nanobind::module_ &module);
void bindRecording(nanobind::module_ &module);
void bindRules(nanobind::module_ &module);
void bindShortcuts(nanobind::module_ &module);
void bindStandalone(nanobind::module_ &module);

} // namespace vartrack
