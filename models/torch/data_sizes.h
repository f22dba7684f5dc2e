// models/torch/data_sizes.h: sizes and numbers that come from the data of tensors.
//
// Invariant: whatever tracing or a backend takes for true of such a number is checked by a node. If
// that fails, the graph is taken back and CPython runs the region.
#pragma once

#include "graph/operator_call.h"
#include "variables/core/trace.h"

namespace vartrack {

// Takes note of a step that reads data, or gives the break for one that may not.
Status admitDataRead(Trace &tx, BreakReason reason, PyObject *callee);

// Comes before a number is given to a node. Breaks unless the graph can compute it there.
Status checkReadable(Trace &tx, Sym number);

// Comes before an operator is appended, and checks what its answer rests on. That includes sizes
// not being 0 or 1, where the operator would then raise or give another shape.
Status checkConditions(Trace &tx, const OperatorCall &call, Inferred &inferred);

// Comes after it, for each of its results: has the graph find the sizes that are new.
void readNewSizes(Trace &tx, const Node &result);

// Comes when the region ends. Checks that the sizes are not 1 at which two results would share
// memory.
Status checkResultsStayApart(Trace &tx, llvm::ArrayRef<const Node *> results);

// Whether an answer has a size from data that no node gives yet.
bool hasNewSize(const Meta &meta);

// For a trace that has ended: the read of data at which it had better break, or 0. `failure` is its
// break, if any, and `isClean` says that the region can end at the very instruction that met it.
std::uint32_t readToBreakAt(Trace &tx, Failure failure, bool isClean);

} // namespace vartrack
