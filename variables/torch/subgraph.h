// variables/torch/subgraph.h: traces Python code into the body of a higher-order operator.
//
// Invariant: a trial that fails is a break, and so is undone with its instruction. A tensor made in
// a subgraph can neither be used nor rebuilt outside it, unless it is rebound to a result.
#pragma once

#include "graph/graph.h"
#include "variables/torch/modes.h"

namespace vartrack {

class TensorVariable;

class SubgraphTrial {
public:
  // How often torch runs the code, compared with the once that tracing does.
  enum class Runs : std::uint8_t {
    Once,   // So it may change anything.
    Unknown // So it may change nothing that it did not make.
  };

  SubgraphTrial(Trace &tx, const char *name, Runs runs);

  // torch calls the subgraph with this setting.
  Status assume(Setting setting, PyObject *value);
  // The autograd engine calls the subgraph: without grad or autocast, on any strides.
  Status assumeBackwardPass();
  void assumeAnyStrides();

  TensorVariable *parameter(TensorMeta meta, const char *name = "arg");
  // Traces the code. An exception in it is a break, as eager may raise it later or never.
  Result<Var> run(Outcome code);
  Result<Subgraph *> close(Argument result);
  // Whether the tensor is a parameter of this subgraph, or is computed in it.
  bool owns(const Node *node) const { return node->owner == subgraph_; }

private:
  Status checkConfined();

  Trace &tx_;
  Runs runs_;
  Subgraph *subgraph_;
  std::vector<const void *> modesBefore_;
  llvm::SmallVector<std::pair<Setting, PyObject *>, 2> assumed_;
  std::uint32_t firstSerial_, oldestWrittenBefore_;
  std::size_t effectsBefore_;
  StorageId firstStorage_;
  bool anyStridesBefore_;
};

// Appends the call of a higher-order operator, as impure as the subgraph that runs with it.
Result<const Node *> callHigherOrder(Trace &tx, Operation operation,
                                     llvm::ArrayRef<const Subgraph *> bodies);

// Gives all the subgraphs the free values of any of them.
void shareFreeValues(llvm::ArrayRef<Subgraph *> subgraphs);

// The tensors that the traced code made and that a value holds, at any depth, each once.
Result<llvm::SmallVector<TensorVariable *, 4>> newTensorsIn(Trace &tx, Var value);

Meta tupleMeta(Trace &tx, llvm::ArrayRef<Meta> items);

} // namespace vartrack
