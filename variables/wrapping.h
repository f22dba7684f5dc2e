// variables/wrapping.h: what lies inside a tensor subclass that has __tensor_flatten__.
//
// Invariant: such a class answers for its own dispatch. Given the tensors and the context that it
// names, an operator does the same each time, and nothing else.
#pragma once

#include "graph/graph.h"
#include "variables/core/trace.h"

namespace vartrack {

// What a function says of an object that has a source, with __torch_function__ off, and where
// guards get it again. `value` is null if it raises.
struct Answer {
  PyObject *value;
  const Source *source;
};
Answer askUnobserved(Trace &tx, PyObject *function, Var object);

// Whether the class of a tensor, which has a __torch_dispatch__, can be taken apart, and seems to
// have no effects. It guards the globals that a class of the user's reads.
bool wrapsTensors(Trace &tx, Var tensor);
// Guards the context of a real wrapper, admits its tensors, and completes `meta`.
Status admitWrapped(Trace &tx, Var tensor, bool isJagged, TensorMeta &meta);
// Has the graph find a ragged size at this input, unless it knows another place.
void readRaggedSize(const Node &placeholder);

// Breaks if the traced code has changed a real object, which a graph is about to be given as it
// was.
Status checkUnchanged(Trace &tx, llvm::ArrayRef<PyObject *> objects);
// The same for the outside state that the dispatch of the classes met so far reads.
Status checkStateUnchanged(Trace &tx);
// The same for a wrapper and its context.
Status checkWrapperUnchanged(Trace &tx, Var tensor);

// An attribute of a vartrack._torch.wrappers.Wrapping, which the arena keeps.
PyObject *fieldOf(Trace &tx, const TensorMeta &wrapper, PyObject *name);
// The tracker of an object that tracing has made, and that the region is to keep.
Var heldConstant(Trace &tx, PyObject *value);

// The metadata of a tensor that has a source. It is defined in variables/tensor.cpp.
Result<const TensorMeta *> metaOfInput(Trace &tx, Var tensor);

} // namespace vartrack
