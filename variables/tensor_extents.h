// variables/tensor_extents.h: decides which sizes and strides of an input are symbols.
#pragma once

#include "graph/tensor_meta.h"
#include "torch_abi/tensor_fields.h"
#include "variables/core/trace.h"

namespace vartrack {

// Gives `meta` the sizes and strides of a tensor that has a source, and guards all its fields.
// Those of a model's state are static unless they are marked.
void guardExtents(Trace &tx, Var tensor, TensorFields fields, bool isState, TensorMeta &meta);

// Whether mark_static_address() was given the tensor.
bool hasStaticAddress(PyObject *tensor);

} // namespace vartrack
