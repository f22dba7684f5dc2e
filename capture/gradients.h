// capture/gradients.h: has vartrack._gradients watch a graph whose results require grad, since a
// backend may make one autograd node of it, with one fixed backward pass.
#pragma once

#include "graph/fx/export.h"

namespace vartrack {

class Trace;

// What the region calls in place of the backend's callable.
Result<PyRef> withEagerGradients(Trace &tx, PyRef compiled, const ExportedGraph &exported,
                                 llvm::ArrayRef<const Node *> outputs, PyObject *watch);

} // namespace vartrack
