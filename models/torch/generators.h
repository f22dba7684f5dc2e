// models/torch/generators.h: random numbers from a torch.Generator of the program's own.
//
// Its state is an input of the graph, and each draw a pure node that gives the next state. So the
// numbers are eager's under any backend, and a graph that fails has drawn nothing.
#pragma once

#include "variables/core/model_table.h"

namespace vartrack {

// The model of a call of an operator with `generator=`.
Outcome drawFrom(Trace &tx, Var generator, const Call &call);

} // namespace vartrack
