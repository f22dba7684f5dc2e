#include "models/torch/subgraph.h"

#include "graph/aliases.h"
#include "models/modelling.h"
#include "models/torch/operators.h"
#include "models/torch/state.h"
#include "models/torch/state_watch.h"
#include "sources/source.h"
#include "variables/dict.h"
#include "variables/sequence.h"
#include "variables/tensor.h"
#include "variables/tensor_inputs.h"

#include <llvm/ADT/DenseSet.h>

namespace vartrack {
namespace {

bool sameFreeValue(const Argument &left, const Argument &right) {
  return left.node() ? left.node() == right.node() : right.sym() && *left.sym() == *right.sym();
}

bool writesOnlyData(const Node &call, StorageId storage) {
  const Node *target = argumentWith(call, storage);
  const TensorMeta *result = call.meta.tensor;
  return target && target->meta.tensor &&
         (!result || result->storage != storage || *result == *target->meta.tensor);
}

} // namespace

SubgraphTrial::SubgraphTrial(Trace &tx, const char *name, Runs runs)
    : tx_(tx), runs_(runs), modesBefore_(modesOf(tx).snapshot()), firstSerial_(tx.nextSerial),
      oldestWrittenBefore_(tx.accesses.oldestWritten), effectsBefore_(tx.effects.log().size()),
      drawsBefore_(tx.effects.draws().size()), overwrittenBefore_(tx.reads.overwritten().size()),
      firstStorage_(graphOf(tx).newStorage()), anyStridesBefore_(torchState(tx).anyStrides),
      watcherBefore_(tx.accesses.watcher) {
  if (runs == Runs::Unknown || runs == Runs::Writing)
    tx.accesses.watcher = this;
  modesOf(tx).updateGraph();
  subgraph_ = graphOf(tx).beginSubgraph(name);
  tx.undo.assign(tx.accesses.oldestWritten, UINT32_MAX);
}

SubgraphTrial::~SubgraphTrial() {
  if (tx_.accesses.watcher == this)
    tx_.accesses.watcher = watcherBefore_;
}

Status SubgraphTrial::assume(Setting setting, PyObject *value) {
  assumed_.emplace_back(setting, VT_TRY(modesOf(tx_).get(setting)));
  return modesOf(tx_).assume(setting, value);
}

Status SubgraphTrial::assumeBackwardPass() {
  assumeAnyStrides();
  const Modes modes = modesOf(tx_).now();
  for (std::size_t type = 0; type < kDeviceTypes; ++type)
    if (modes.autocast[type].enabled)
      VT_TRY(assume(autocastEnabled(intern(nameOf(static_cast<DeviceType>(type)))), Py_False));
  return assume(gradSetting(), Py_False);
}

void SubgraphTrial::assumeAnyStrides() { tx_.undo.assign(torchState(tx_).anyStrides, true); }

TensorVariable *SubgraphTrial::parameter(TensorMeta meta, const char *name) {
  Graph &graph = graphOf(tx_);
  return TensorVariable::create(tx_,
                                graph.parameter(Meta::ofTensor(graph.keep(std::move(meta))), name));
}

Result<Var> SubgraphTrial::run(Outcome code) {
  const Result<Var> result = tx_.await(code);
  if (!result.failed() || result.failure().isFatal())
    return result;
  const Failure failure = result.failure();
  return tx_.unsupported(BreakReason::Subgraph, "in {}: {}", subgraph_->name,
                         failure.isBreak() ? std::string(failure.detail())
                                           : "raising " + failure.exception()->describe());
}

void SubgraphTrial::noteWrite(Var object) {
  if (watcherBefore_)
    watcherBefore_->noteWrite(object);
  if (!isOlderThan(object, firstSerial_))
    return;
  const auto frames = tx_.runner->frames();
  // The line in Module.__setattr__ would say nothing.
  const auto frame = llvm::find_if(llvm::reverse(frames), [](const FrameView &each) {
    return !isFunctionOf(each.function->real(), "torch.nn.modules.module");
  });
  if (frame != frames.rend())
    writes_.push_back({object, frame->code, frame->line});
}

std::string SubgraphTrial::describe(const Write &write, PyObject *name) const {
  Var whole = write.object->owner() ? write.object->owner() : write.object;
  return fmt::format("{}{} at {}:{}", name ? fmt::format("'{}' of ", textOf(name)) : "",
                     whole->source() ? tx_.sources.describe(whole->source()) : whole->describe(),
                     textOf(reinterpret_cast<PyCodeObject *>(write.code)->co_filename), write.line);
}

// Libraries set an attribute around a call and put it back, which does no harm.
std::optional<std::string> SubgraphTrial::changedPythonState() {
  const auto blame = [&](llvm::function_ref<bool(const Write &)> matches, PyObject *name) {
    const auto found = llvm::find_if(llvm::reverse(writes_), matches);
    return found == writes_.rend() ? "Python state" : describe(*found, name);
  };
  llvm::DenseSet<std::pair<Var, PyObject *>> seen;
  llvm::DenseSet<const Rebuildable *> dicts;
  for (const Read &before : tx_.reads.overwritten().drop_front(overwrittenBefore_)) {
    dicts.insert(before.object);
    if (isOlderThan(before.object, firstSerial_) &&
        seen.insert({before.object, before.key}).second && !isAsRead(tx_, before))
      return blame([&](const Write &write) { return write.object == before.object; }, before.key);
  }
  if (tx_.accesses.oldestWritten >= firstSerial_ && tx_.effects.draws().size() == drawsBefore_ &&
      llvm::all_of(tx_.effects.log().drop_front(effectsBefore_), [&](const Effect &logged) {
        const auto *store = get_if<effect::SetItem>(&logged);
        return store && dicts.contains(store->dict);
      }))
    return std::nullopt;
  return blame([&](const Write &write) { return !dicts.contains(write.object); }, nullptr);
}

Status SubgraphTrial::checkConfined() {
  if (const std::optional<std::string> changed = changedPythonState();
      changed && runs_ != Runs::Again)
    return tx_.unsupported(BreakReason::Subgraph, "{} changes {}", subgraph_->name, *changed);
  const TensorInputs &inputs = inputsOf(tx_);
  for (const Node *node : subgraph_->nodes)
    for (const StorageId storage : node->writes)
      if ((storage < firstStorage_ || inputs.ownsStorage(storage)) &&
          !(runs_ == Runs::Writing && writesOnlyData(*node, storage)))
        return tx_.unsupported(BreakReason::Subgraph, "{} changes a tensor in place",
                               subgraph_->name);
  return done;
}

Result<Subgraph *> SubgraphTrial::close(Argument result) {
  if (runs_ != Runs::Once)
    VT_TRY(checkConfined());
  TorchModes &modes = modesOf(tx_);
  modes.updateGraph();
  for (const auto &[setting, outside] : llvm::reverse(assumed_))
    VT_TRY(modes.assume(setting, outside));
  if (modes.snapshot() != modesBefore_)
    return tx_.unsupported(BreakReason::Subgraph, "{} leaves a mode changed", subgraph_->name);
  tx_.undo.assign(torchState(tx_).anyStrides, anyStridesBefore_);
  tx_.undo.assign(tx_.accesses.oldestWritten,
                  std::min(oldestWrittenBefore_, tx_.accesses.oldestWritten));
  return graphOf(tx_).endSubgraph(result);
}

void Body::bindTo(Trace &tx, const Node *node) const {
  for (std::size_t i = 0; i < tensors.size(); ++i)
    tensors[i]->rebind(tx, graphOf(tx).getItem(node, i));
}

Result<Body> traceBody(Trace &tx, const char *name, llvm::function_ref<Outcome()> code,
                       SubgraphTrial::Runs runs) {
  SubgraphTrial trial(tx, name, runs);
  Body body;
  body.result = VT_TRY(trial.run(code()));
  llvm::SmallVector<Argument, 4> outputs;
  for (TensorVariable *tensor : VT_TRY(newTensorsIn(tx, body.result))) {
    const Node *node = VT_TRY(tensor->node(tx));
    if (!trial.owns(node))
      continue;
    body.tensors.push_back(tensor);
    body.metas.push_back(node->meta);
    outputs.emplace_back(node);
  }
  body.changesPythonState = runs == SubgraphTrial::Runs::Again && trial.hasChangedPythonState();
  body.subgraph = VT_TRY(trial.close(graphOf(tx).tuple(outputs)));
  return body;
}

Result<const Node *> callHigherOrder(Trace &tx, Operation operation,
                                     llvm::ArrayRef<const Subgraph *> bodies) {
  llvm::SmallVector<StorageId, 4> writes;
  for (const Subgraph *body : bodies) {
    for (const Node *node : body->nodes) {
      if (node->purity != Purity::ModeChange)
        operation.purity = std::max(operation.purity, node->purity);
      llvm::append_range(writes, node->writes);
    }
  }
  operation.writes = writes;
  VT_TRY(modesOf(tx).checkCapturable());
  VT_TRY(admitOperator(tx, {operation.meta, operation.purity, {}, writes}));
  return graphOf(tx).callFunction(operation);
}

std::size_t placeAmong(std::vector<Argument> &freeValues, const Argument &value) {
  const auto isSame = [&](const Argument &known) { return sameFreeValue(known, value); };
  const std::size_t place = llvm::find_if(freeValues, isSame) - freeValues.begin();
  if (place == freeValues.size())
    freeValues.push_back(value);
  return place;
}

void shareFreeValues(llvm::ArrayRef<Subgraph *> subgraphs) {
  std::vector<Argument> all;
  for (const Subgraph *subgraph : subgraphs)
    for (const Argument &value : subgraph->freeValues)
      placeAmong(all, value);
  for (Subgraph *subgraph : subgraphs)
    subgraph->freeValues = all;
}

Result<llvm::SmallVector<TensorVariable *, 4>> newTensorsIn(Trace &tx, Var value) {
  llvm::SmallVector<TensorVariable *, 4> tensors;
  llvm::DenseSet<Var> seen;
  VarList pending = {value};
  for (std::size_t next = 0; next < pending.size(); ++next) {
    Var item = pending[next];
    if (!item || item->source() || !seen.insert(item).second)
      continue;
    if (auto *tensor = llvm::dyn_cast<TensorVariable>(item)) {
      tensors.push_back(tensor);
    } else if (auto *sequence = llvm::dyn_cast<SequenceVariable>(item)) {
      llvm::append_range(pending, sequence->items(tx));
    } else if (auto *dict = llvm::dyn_cast<DictVariable>(item)) {
      for (const DictVariable::Item &entry : VT_TRY(dict->items(tx)))
        pending.push_back(entry.second);
    } else if (llvm::isa<UserDefinedObjectVariable>(item) && !item->real()) {
      pending.append({item->payload(tx), item->instanceDict(tx)});
    }
  }
  return tensors;
}

Meta tupleMeta(Trace &tx, llvm::ArrayRef<Meta> items) {
  return Meta::ofTuple(tx.arena.copy(items));
}

} // namespace vartrack
