// python/module.cpp: vartrack._C.
#include "python/bindings.h"

#include "frontend/attempts.h"
#include "frontend/compile_lock.h"
#include "python/compiled_function.h"
#include "support/audit.h"
#include "support/faults.h"
#include "torch_abi/names.h"

#include <nanobind/stl/string_view.h>

namespace nb = nanobind;

NB_MODULE(_C, module) {
  using namespace vartrack;
  // Caches that modules hold may well outlive the interpreter's last collection.
  nb::set_leak_warnings(false);
  bindCache(module);
  bindCompiledFunction(module);
  bindInference(module);
  bindRecording(module);
  bindRules(module);
  bindShortcuts(module);
  bindStandalone(module);
  module.def("break_reasons", [] {
    nb::list reasons;
    for (const BreakReasonInfo &info : breakReasons())
      reasons.append(nb::make_tuple(info.id, info.explanation, info.hint));
    return reasons;
  });
  module.def("required_torch_paths", [] {
    nb::list paths;
    for (const char *path : requiredTorchPaths())
      paths.append(path);
    return paths;
  });
  module.def("force_break_at", forceBreakAt);
  module.def("set_patience", &CompileLock::setPatience);
  module.def("inject_fault", injectFault);
  module.def("audit", [](bool on) { auditing = on; });
}
