// models/torch/overrides.h: the __torch_function__ protocol, as torch's C code follows it.
//
// Invariant: overrides and modes are traced, so a graph runs with the protocol switched off.
#pragma once

#include "variables/core/model_table.h"

#include <optional>

namespace vartrack {

// Whether the value's type has a __torch_function__ that torch would call.
bool overridesTorchFunction(Trace &tx, Var value);

// The same, where it may also change what a property of the tensor does.
bool overridesProperties(Trace &tx, Var value);

// If an argument or a mode overrides torch functions, the outcome of handing them the call under
// the name of `function`. For a property, that is its descriptor.
std::optional<Outcome> callOverride(Trace &tx, PyObject *function, CallArgs args);

// A model that overrides come before.
template <Model Plain> Outcome overridable(Trace &tx, const Call &call) {
  const std::optional<Outcome> overridden = callOverride(tx, call.callee, call);
  return overridden ? *overridden : Plain(tx, call);
}

} // namespace vartrack
