// models/torch/differentiation.h: autograd.grad() and backward() as nodes of the graph.
//
// Invariant: such a node differentiates only what the graph itself has computed, and no hook would
// have seen it. What it gives is found by *rehearsing* the graph so far on FakeTensors.
#pragma once

#include "graph/graph.h"
#include "variables/core/trace.h"

namespace vartrack {

struct ExportedInput;

// Comes when all is rebuilt. Takes the history from the results whose autograd nodes the graph has
// freed. If it fails, CPython must run the instruction at `stepToEndAt`.
Status planDifferentiation(Trace &tx, Rebuilder &out, std::uint32_t &stepToEndAt);

// The callable, made to give those results a node that refuses a second backward pass.
Result<PyRef> withFreedHistories(Trace &tx, PyRef compiled, llvm::ArrayRef<ExportedInput> inputs);

} // namespace vartrack
