// models/torch/subgraph.h: traces Python code into the body of a higher-order operator.
//
// Invariant: a trial that fails is a break, and so is undone with its instruction. A tensor made in
// a subgraph can neither be used nor rebuilt outside it, unless it is rebound to a result.
#pragma once

#include "graph/graph.h"
#include "models/torch/modes.h"

#include <llvm/ADT/STLExtras.h>

namespace vartrack {

class TensorVariable;

class SubgraphTrial final : WriteWatcher {
public:
  // How often torch runs the code, compared with the once that tracing does.
  enum class Runs : std::uint8_t {
    Once,    // So it may change anything.
    Unknown, // So it must leave all that it did not make as it was.
    Writing, // As Unknown, but the operator lets it change the data of older tensors.
    Again,   // But the user has said that Python state need change only once.
  };

  SubgraphTrial(Trace &tx, const char *name, Runs runs);
  SubgraphTrial(const SubgraphTrial &) = delete;
  SubgraphTrial &operator=(const SubgraphTrial &) = delete;
  ~SubgraphTrial();

  // torch calls the subgraph with this setting.
  Status assume(Setting setting, PyObject *value);
  // The autograd engine calls the subgraph: without grad or autocast, on any strides.
  Status assumeBackwardPass();
  void assumeAnyStrides();

  TensorVariable *parameter(TensorMeta meta, const char *name = "arg");
  // Traces the code. An exception in it is a break, as eager may raise it later or never.
  Result<Var> run(Outcome code);
  Result<Subgraph *> close(Argument result);
  bool hasChangedPythonState() { return changedPythonState().has_value(); }
  // Whether the tensor is a parameter of this subgraph, or is computed in it.
  bool owns(const Node *node) const { return node->owner == subgraph_; }

private:
  struct Write {
    Var object;
    PyObject *code;
    int line;
  };

  void noteWrite(Var object) override;
  std::string describe(const Write &write, PyObject *name) const;
  std::optional<std::string> changedPythonState();
  Status checkConfined();

  Trace &tx_;
  Runs runs_;
  Subgraph *subgraph_;
  std::vector<const void *> modesBefore_;
  llvm::SmallVector<std::pair<Setting, PyObject *>, 2> assumed_;
  std::uint32_t firstSerial_, oldestWrittenBefore_;
  std::size_t effectsBefore_, drawsBefore_, overwrittenBefore_;
  StorageId firstStorage_;
  bool anyStridesBefore_;
  WriteWatcher *watcherBefore_;
  std::vector<Write> writes_; // To objects that are older than the trial.
};

// A subgraph without parameters, which gives the tensors that it made for a call's result.
struct Body {
  Subgraph *subgraph = nullptr;
  Var result = nullptr;
  llvm::SmallVector<TensorVariable *, 4> tensors;
  llvm::SmallVector<Meta, 4> metas;
  bool changesPythonState = false;

  // Makes the result's tensors those that the operator's node gives.
  void bindTo(Trace &tx, const Node *node) const;
};

Result<Body> traceBody(Trace &tx, const char *name, llvm::function_ref<Outcome()> code,
                       SubgraphTrial::Runs runs = SubgraphTrial::Runs::Unknown);

// The names of a checkpoint's body and of a transform's, which are compared by address.
inline constexpr char kCheckpointed[] = "checkpointed", kTransformed[] = "transformed";

// Appends the call of a higher-order operator, as impure as the subgraph that runs with it.
Result<const Node *> callHigherOrder(Trace &tx, Operation operation,
                                     llvm::ArrayRef<const Subgraph *> bodies);

// The position of a node or symbol, which is appended if it is not there.
std::size_t placeAmong(std::vector<Argument> &freeValues, const Argument &value);
// Gives all the subgraphs the free values of any of them.
void shareFreeValues(llvm::ArrayRef<Subgraph *> subgraphs);

// The tensors that the traced code made and that a value holds, at any depth, each once.
Result<llvm::SmallVector<TensorVariable *, 4>> newTensorsIn(Trace &tx, Var value);

Meta tupleMeta(Trace &tx, llvm::ArrayRef<Meta> items);

} // namespace vartrack
