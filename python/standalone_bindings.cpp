// python/standalone_bindings.cpp: the entry point of vartrack.symbolic_trace().
#include "python/bindings.h"

#include "frontend/standalone_trace.h"
#include "python/compiled_function.h"
#include "support/thread_exit.h"

namespace nb = nanobind;

namespace vartrack {

void bindStandalone(nb::module_ &module) {
  module.def("trace_standalone", [](nb::handle client, nb::handle function, const nb::tuple &args,
                                    const nb::dict &kwargs) {
    addCompiledFunctionModels();
    PyRef result;
    withoutUnwinding(
        [&] { result = traceStandalone(client.ptr(), function.ptr(), args.ptr(), kwargs.ptr()); });
    if (!result)
      throw nb::python_error();
    return nb::steal(result.release());
  });
}

} // namespace vartrack
