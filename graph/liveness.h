// graph/liveness.h: finds the calls that a backend would drop, though running them shows.
#pragma once

#include "graph/graph.h"

namespace vartrack {

// Appends and gives nodes for the graph to return besides `outputs`, so that every call that draws
// random numbers or may raise has a result that is used.
std::vector<const Node *> keepUnusedCalls(Graph &graph, llvm::ArrayRef<const Node *> outputs);

// Appends a node that gives the tensor without history, so that no gradient is made up for it.
const Node *detached(Graph &graph, const Node *tensor);

} // namespace vartrack
