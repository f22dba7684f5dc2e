// graph/fx/tensor_arithmetic.h: how a graph computes with floats that it has read from data.
//
// It does so in float64 tensors, which round as Python does. Backends would do algebra on the
// floats themselves, as if there were no NaN.
#pragma once

#include "graph/symbolic.h"

namespace vartrack {

// The name of torch's function for an operator on such tensors; null if there is none.
const char *tensorFunctionFor(SymOp op);

// Whether the export can write a number that needs the graph. A subgraph has no tensors for it.
bool canComputeInGraph(Sym number, bool mayUseTensors);

// Whether the number multiplies ints somewhere.
bool hasProduct(Sym number);

} // namespace vartrack
