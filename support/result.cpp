#include "support/result.h"

#include "support/arena.h"

namespace vartrack {

Failure Failure::raised(Arena &arena, VariableTracker *exception) {
  auto *cause = arena.make<Cause>();
  cause->exception = exception;
  return Failure(cause);
}

Failure Failure::graphBreak(Arena &arena, BreakReason reason, std::string detail) {
  auto *cause = arena.make<Cause>();
  cause->reason = reason;
  cause->detail = *arena.make<std::string>(std::move(detail));
  return Failure(cause);
}

Failure Failure::fatal(Arena &arena) {
  if (!PyErr_Occurred())
    PyErr_SetString(PyExc_SystemError, "vartrack: tracing failed without an error");
  auto *cause = arena.make<Cause>();
  cause->error = arena.keep(fetchError());
  return Failure(cause);
}

} // namespace vartrack
