// graph/fx/export.h: turns a Graph into a torch.fx.GraphModule.
//
// Invariant: the module depends on nothing in the trace's arena, holds no real tensor, and is the
// same, names included, whenever the same program is traced.
#pragma once

#include "graph/graph.h"

#include <llvm/ADT/DenseMap.h>

namespace vartrack {

class SourceTable;

// A parameter of the exported module: a placeholder, or else a leaf of a symbolic expression. An
// int or a condition is passed as an int, and a float as a float64 tensor with no dimensions.
struct ExportedInput {
  const Node *placeholder;
  Sym leaf;
  PyRef form; // Its value, encoded.
};

struct ExportedGraph {
  PyRef module;
  PyRef examples; // The vartrack._torch.fake.Examples that makes the module's fake values.
  std::vector<ExportedInput> inputs;
  // For each of Graph::nodes(), how many nodes the module had once that call was written.
  std::vector<std::size_t> ends;
};

// A tuple of the places of the tensors whose placeholders match.
PyRef placesOfTensors(llvm::ArrayRef<ExportedInput> inputs,
                      llvm::function_ref<bool(const Node &)> matches);

// What makes a graph one that torch's backends can take. A tensor that indexes as an int does is
// also read, checked and applied by nodes of its own.
struct BackendRewrites {
  // Inputs that overlap become views of the input that spans them.
  llvm::DenseMap<const Node *, const Node *> spans;
};

// The module returns a tuple of the outputs. Exporting may add assumptions: that an int fits in 64
// bits, or that a number which no backend can take has its present value.
Result<ExportedGraph> exportGraph(Graph &graph, llvm::ArrayRef<const Node *> outputs,
                                  const SourceTable &sources,
                                  const BackendRewrites *rewrites = nullptr);

// The same with any result.
Result<ExportedGraph> exportGraph(Graph &graph, const Argument &result, const SourceTable &sources,
                                  const BackendRewrites *rewrites = nullptr);

// A subgraph by itself, for running on fake tensors. Empty, with an error pending, on failure.
PyRef exportSubgraph(Graph &graph, const Subgraph &subgraph, const SourceTable &sources);

} // namespace vartrack
