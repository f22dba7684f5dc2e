// while_loop, scan, associative_scan and map: one node of torch's operator over the subgraph of
// one step. The prelude's torch_control_flow.py flattens their arguments and results.
#include "graph/fx/export.h"
#include "models/modelling.h"
#include "models/torch/arguments.h"
#include "models/torch/control_flow.h"
#include "models/torch/data_sizes.h"
#include "models/torch/operators.h"
#include "models/torch/subgraph.h"
#include "variables/core/trace_graph.h"
#include "variables/number.h"
#include "variables/tensor.h"
#include "variables/tensor_inputs.h"

#include <fmt/ranges.h>
#include <llvm/ADT/DenseSet.h>

namespace vartrack {
namespace {

using Arguments = llvm::SmallVector<Argument, 4>;
using Metas = llvm::SmallVector<TensorMeta, 4>;

TensorMeta withSizes(TensorMeta tensor, Sizes sizes) {
  tensor.strides = contiguousStrides(sizes);
  tensor.sizes = std::move(sizes);
  return tensor;
}

TensorMeta rowOf(const TensorMeta &tensor) {
  return withSizes(tensor, Sizes(tensor.sizes.begin() + 1, tensor.sizes.end()));
}

TensorMeta stackOf(const TensorMeta &row, Sym height) {
  Sizes sizes = {height};
  sizes.append(row.sizes);
  return withSizes(row, std::move(sizes));
}

// The traced side of a _Loop of the prelude.
class Loop {
public:
  Loop(Trace &tx, const char *name, SubgraphTrial::Runs runs = SubgraphTrial::Runs::Unknown)
      : tx(tx), graph_(graphOf(tx)), name_(name), runs_(runs) {}

  // Of the operator's __call__, whose row names the class.
  Status begin(const Call &call);
  // `rows` says how many of each sliced tensor the function takes.
  Result<Subgraph *> traceStep(int rows = 1);
  Result<Subgraph *> traceTest();
  // The first outputs of the step must be able to take the places of these tensors.
  Status checkGivesBack(const Metas &taken);
  Outcome finish(PyObject *target, llvm::ArrayRef<Argument> args,
                 llvm::ArrayRef<const Subgraph *> bodies,
                 llvm::ArrayRef<KeywordArgument> keywords = {});

  Metas parameters(int rows) const;
  std::size_t outputCount() const { return outputs_.size(); }
  Argument carried() const { return graph_.tuple(carried_); }
  Argument sliced() const { return graph_.sequence(arg::Sequence::Kind::List, sliced_); }

private:
  Result<Arguments> tensorsIn(Var sequence);
  Result<Var> run(SubgraphTrial &trial, PyObject *method, int rows);
  Status takeOutputs(Var tensors, StorageId firstOwn);
  Failure refuseSharing();

  Trace &tx;
  Graph &graph_;
  const char *name_;
  SubgraphTrial::Runs runs_;
  Var object_ = nullptr, form_ = nullptr;
  Arguments carried_, sliced_, shared_, outputs_;
};

Result<Arguments> Loop::tensorsIn(Var sequence) {
  Arguments nodes;
  for (Var item : VT_TRY(unpack(tx, sequence))) {
    auto *tensor = as<TensorVariable>(item);
    if (!tensor || !isPlainTensorType(tensor->pythonType()))
      return tx.unsupported(BreakReason::Subgraph, "{} over {}", name_, item->describe());
    nodes.emplace_back(VT_TRY(tensor->use(tx)));
  }
  return nodes;
}

Status Loop::begin(const Call &call) {
  object_ =
      VT_TRY(awaitHelper(tx, helperInRow(call), {call.positional.drop_front(), call.keywords}));
  carried_ = VT_TRY(tensorsIn(VT_AWAIT(getAttr(tx, object_, "carried"_py))));
  sliced_ = VT_TRY(tensorsIn(VT_AWAIT(getAttr(tx, object_, "sliced"_py))));
  shared_ = VT_TRY(tensorsIn(VT_AWAIT(getAttr(tx, object_, "shared"_py))));
  if (carried_.empty() && sliced_.empty())
    return tx.unsupported(BreakReason::Subgraph, "{} over no tensor", name_);
  return done;
}

// Each keeps its operand's storage, so that a write to it shows.
Metas Loop::parameters(int rows) const {
  Metas metas;
  for (const Argument &tensor : carried_)
    metas.push_back(*tensor.tensor());
  for (int row = 0; row < rows; ++row)
    for (const Argument &tensor : sliced_)
      metas.push_back(rowOf(*tensor.tensor()));
  return metas;
}

Result<Var> Loop::run(SubgraphTrial &trial, PyObject *method, int rows) {
  VarList given;
  for (TensorMeta &meta : parameters(rows))
    given.push_back(trial.parameter(std::move(meta)));
  return trial.run(call(tx, VT_AWAIT(getAttr(tx, object_, method)), {given}));
}

// torch refuses such a function, with or without a compiler.
Failure Loop::refuseSharing() {
  return tx.unsupported(BreakReason::Subgraph, "inputs or results of a step of {} share memory",
                        name_);
}

// A loop's backward pass makes what it saves a further result of the step, which must not be one
// already. And the operator's results begin at the start of their storages.
Status Loop::takeOutputs(Var tensors, StorageId firstOwn) {
  outputs_ = VT_TRY(tensorsIn(tensors));
  if (outputs_.empty())
    return tx.unsupported(BreakReason::Subgraph, "a step of {} gives no tensor", name_);
  llvm::DenseSet<StorageId> storages;
  for (const auto &[output, tensor] : llvm::zip(outputs_, VT_TRY(unpack(tx, tensors)))) {
    const TensorMeta &meta = *output.tensor();
    if (meta.storage < firstOwn || inputsOf(tx).ownsStorage(meta.storage) ||
        !storages.insert(meta.storage).second)
      return refuseSharing();
    if (meta.requiresGrad || !meta.storageOffset.is(0))
      output = VT_TRY(NodeArguments(tx).convert(
          VT_TRY(awaitHelper(tx, "torch_control_flow.copy_of"_helper, {{tensor}}))));
  }
  return done;
}

Result<Subgraph *> Loop::traceStep(int rows) {
  const StorageId firstOwn = graph_.newStorage();
  SubgraphTrial trial(tx, name_, runs_);
  const VarList traced = VT_TRY(unpack(tx, VT_TRY(run(trial, "step"_py, rows))));
  VT_TRY(takeOutputs(traced[0], firstOwn));
  form_ = traced[1];
  // An additional input gets a gradient even if the step has no use for it.
  const Argument result = graph_.tuple(outputs_);
  Subgraph *body = VT_TRY(trial.close(graph_.tuple({result, graph_.tuple(shared_)})));
  body->result = result;
  llvm::DenseSet<StorageId> storages;
  for (const Argument &value : body->freeValues)
    if (value.tensor() && !storages.insert(value.tensor()->storage).second)
      return refuseSharing();
  return body;
}

Result<Subgraph *> Loop::traceTest() {
  SubgraphTrial trial(tx, "while_test", SubgraphTrial::Runs::Unknown);
  Var answer = VT_TRY(run(trial, "test"_py, 0));
  const Argument result = VT_TRY(NodeArguments(tx).convert(answer));
  const TensorMeta *tensor = result.tensor();
  if (tensor ? tensor->dtype != DType::Bool || tensor->dim() != 0
             : !as<NumberVariable>(answer) || answer->pythonType() != &PyBool_Type)
    return tx.unsupported(BreakReason::Subgraph, "the condition of while_loop is {}",
                          answer->describe());
  return trial.close(result);
}

Status Loop::checkGivesBack(const Metas &taken) {
  if (outputs_.size() < taken.size())
    return tx.unsupported(BreakReason::Subgraph, "a step of {} gives too few tensors", name_);
  for (const auto &[before, after] : llvm::zip(taken, outputs_))
    if (!VT_TRY(areInterchangeable(before, *after.tensor())))
      return tx.unsupported(BreakReason::Subgraph,
                            "a step of {} turns {} into {}, or changes its strides", name_,
                            describe(before), describe(*after.tensor()));
  return done;
}

// To autograd the operator is one custom function, so all its results have a history or none has.
Outcome Loop::finish(PyObject *target, llvm::ArrayRef<Argument> args,
                     llvm::ArrayRef<const Subgraph *> bodies,
                     llvm::ArrayRef<KeywordArgument> keywords) {
  const Modes modes = modesOf(tx).now();
  const auto needsGrad = [](const Argument &value) {
    return value.tensor() && value.tensor()->requiresGrad;
  };
  const bool recorded =
      modes.grad && (llvm::any_of(carried_, needsGrad) || llvm::any_of(sliced_, needsGrad) ||
                     llvm::any_of(bodies.front()->freeValues, needsGrad));
  llvm::SmallVector<Meta, 4> metas;
  for (const Argument &output : outputs_) {
    TensorMeta meta = *output.tensor();
    // A size that a step has read from data may differ from step to step.
    for (Sym &size : meta.sizes)
      VT_TRY(checkReadable(tx, size = simplify(size)));
    if (metas.size() >= carried_.size())
      meta = stackOf(meta, sliced_.front().tensor()->sizes.front());
    else if (recorded && sliced_.empty())
      meta = withSizes(meta, meta.sizes);
    meta.storage = graph_.newStorage();
    meta.storageOffset = 0;
    meta.requiresGrad = recorded && (isFloating(meta.dtype) || isComplex(meta.dtype));
    meta.isLeaf = !meta.requiresGrad;
    meta.isInference = modes.inference;
    metas.push_back(Meta::ofTensor(graph_.keep(std::move(meta))));
  }
  const Node *node =
      VT_TRY(callHigherOrder(tx, {target, args, keywords, tupleMeta(tx, metas)}, bodies));
  Var results = VT_TRY(
      trackResult(tx, node, [&](const Node *item) { return TensorVariable::create(tx, item); }));
  return VT_AWAIT(call(tx, VT_AWAIT(getAttr(tx, object_, "finish"_py)), {{results, form_}}));
}

bool writesTo(const Subgraph &step, const Argument &value) {
  return value.tensor() && llvm::any_of(step.nodes, [&](const Node *node) {
           return llvm::is_contained(node->writes, value.tensor()->storage);
         });
}

// The places of the operands that the step changes, as the operator is told them.
Result<std::string> placesOfWritten(Trace &tx, const Subgraph &step) {
  // The loop has been given copies of its starts.
  if (llvm::any_of(step.parameters, [&](const Node *carried) { return writesTo(step, carried); }))
    return tx.unsupported(BreakReason::Subgraph, "while_loop changes a carried tensor in place");
  llvm::SmallVector<std::size_t, 2> places;
  for (const auto &free : llvm::enumerate(step.freeValues))
    if (writesTo(step, free.value()))
      places.push_back(step.parameters.size() + free.index());
  return fmt::format("{}", fmt::join(places, ","));
}

Outcome whileLoop(Trace &tx, const Call &call) {
  Loop loop(tx, "while_loop", runsOfBranch(tx));
  VT_TRY(loop.begin(call));
  Subgraph *test = VT_TRY(loop.traceTest());
  Subgraph *step = VT_TRY(loop.traceStep());
  VT_TRY(loop.checkGivesBack(loop.parameters(0)));
  shareFreeValues({test, step});
  llvm::SmallVector<KeywordArgument, 1> keywords;
  if (const std::string written = VT_TRY(placesOfWritten(tx, *step)); !written.empty())
    keywords.push_back({"mutated_arg_indices"_py, arg::Constant{intern(written)}});
  return loop.finish("ops.higher_order.while_loop"_torch,
                     {test, step, loop.carried(), graphOf(tx).tuple(step->freeValues)},
                     {test, step}, keywords);
}

Outcome scan(Trace &tx, const Call &call) {
  Loop loop(tx, "scan");
  VT_TRY(loop.begin(call));
  const Subgraph *step = VT_TRY(loop.traceStep());
  VT_TRY(loop.checkGivesBack(loop.parameters(0)));
  return loop.finish("ops.higher_order.scan"_torch,
                     {step, loop.carried(), loop.sliced(), graphOf(tx).tuple(step->freeValues)},
                     {step});
}

Outcome map(Trace &tx, const Call &call) {
  Loop loop(tx, "map");
  VT_TRY(loop.begin(call));
  const Subgraph *step = VT_TRY(loop.traceStep());
  return loop.finish("ops.higher_order.map_impl"_torch,
                     {step, loop.sliced(), graphOf(tx).tuple(step->freeValues)}, {step});
}

Status checkPointwise(Trace &tx, const Subgraph &step) {
  Graph &graph = graphOf(tx);
  PyObject *module = tx.arena.keep(exportSubgraph(graph, step, tx.sources));
  if (!module)
    return tx.fatal();
  Arguments inputs(step.parameters.begin(), step.parameters.end());
  llvm::append_range(inputs, step.freeValues);
  const Argument args[] = {arg::Constant{module}, graph.tuple(inputs)};
  VT_TRY(inferCall(tx, preludeObject("torch_control_flow.check_pointwise"_helper), args));
  return done;
}

bool takesVaryingNumber(const Node *node) {
  const auto varies = [](const Argument &value) { return value.sym() && !value.sym()->isStatic(); };
  return llvm::any_of(node->args, varies) ||
         llvm::any_of(node->keywords, [&](const auto &named) { return varies(named.value); });
}

Outcome associativeScan(Trace &tx, const Call &call) {
  Loop loop(tx, "associative_scan");
  VT_TRY(loop.begin(call));
  Subgraph *step = VT_TRY(loop.traceStep(2));
  const Metas rows = loop.parameters(1);
  if (loop.outputCount() != rows.size())
    return refuse(tx, BreakReason::Subgraph, call.callee);
  VT_TRY(loop.checkGivesBack(rows));
  VT_TRY(checkPointwise(tx, *step));
  // torch neither differentiates nor lowers it with additional inputs, and needs no sizes.
  if (llvm::none_of(step->nodes, takesVaryingNumber))
    llvm::erase_if(step->freeValues, [](const Argument &value) { return value.sym() != nullptr; });
  return loop.finish("ops.higher_order.associative_scan"_torch,
                     {step, loop.sliced(), graphOf(tx).tuple(step->freeValues)}, {step});
}

void addLoop(ModelTable &table, const char *module, const char *function, const char *method,
             Model model, const Helper *arguments) {
  table.addFunctions(module, {{function, traceWhole, 0, kAnyNumber, true},
                              {method, model, 1, kAnyNumber, true, arguments}});
}

} // namespace

void addLoopModels(ModelTable &table) {
  addLoop(table, "torch._higher_order_ops.while_loop", "while_loop", "WhileLoopOp.__call__",
          whileLoop, "torch_control_flow.WhileLoop"_helper);
  addLoop(table, "torch._higher_order_ops.scan", "scan", "ScanOp.__call__", scan,
          "torch_control_flow.Scan"_helper);
  addLoop(table, "torch._higher_order_ops.map", "map", "MapImpl.__call__", map,
          "torch_control_flow.Map"_helper);
  addLoop(table, "torch._higher_order_ops.associative_scan", "associative_scan",
          "AssociativeScanOp.__call__", associativeScan,
          "torch_control_flow.AssociativeScan"_helper);
}

} // namespace vartrack
