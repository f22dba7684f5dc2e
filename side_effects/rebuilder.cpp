#include "side_effects/rebuilder.h"

#include "support/faults.h"
#include "support/headroom.h"

#include <llvm/ADT/STLExtras.h>

#include <llvm/ADT/StringExtras.h>

namespace vartrack {
namespace {

// Until the plan is finished, an id holds its group in the low bits and its index above them.
enum class Group : std::uint8_t { Load, Constant, Output, Step };
constexpr int kGroupBits = 2;

ValueId idOf(Group group, std::size_t index) {
  return static_cast<ValueId>(index << kGroupBits | static_cast<std::size_t>(group));
}
Group groupOf(std::uint32_t id) { return static_cast<Group>(id & ((1U << kGroupBits) - 1)); }
std::uint32_t indexOf(std::uint32_t id) { return id >> kGroupBits; }

// Marks a value whose reconstruct() has not returned yet.
constexpr auto kUnderWay = static_cast<ValueId>(UINT32_MAX);

bool isLeftOut(const Effect &logged) {
  const Rebuildable *subject = nullptr;
  if (const auto *call = get_if<effect::Invoke>(&logged); call && !call->args.empty())
    subject = call->args.front();
  else if (const auto *writeBack = get_if<effect::WriteBack>(&logged))
    subject = writeBack->object;
  return vartrack::isLeftOut(*match(logged, [](const auto &e) { return &typeid(e); }),
                             subject ? typeid(*subject) : typeid(void));
}

class FunctionStep final : public Computation {
public:
  FunctionStep(const char *pattern, Rebuilder::Function function, Py_ssize_t word)
      : pattern_(pattern), function_(function), word_(word) {}
  PyRef run(llvm::ArrayRef<PyObject *> args) const override { return function_(args, word_); }
  std::string describe(llvm::ArrayRef<std::string> args) const override {
    const auto at = [&](std::size_t index) { return index < args.size() ? args[index] : ""; };
    return fmt::format(fmt::runtime(pattern_), at(0), at(1), at(2),
                       fmt::arg("all", llvm::join(args, ", ")), fmt::arg("word", word_));
  }

private:
  const char *pattern_;
  Rebuilder::Function function_;
  Py_ssize_t word_;
};

struct CallAtReplay final : Rebuildable {
  CallAtReplay(PyObject *function, llvm::ArrayRef<Rebuildable *> args)
      : function(function), args(args) {}
  Result<ValueId> reconstruct(Rebuilder &out) override {
    return out.call(function, VT_TRY(out.values(args)));
  }
  PyObject *function;
  llvm::ArrayRef<Rebuildable *> args;
};

} // namespace

struct Rebuilder::State {
  State(Arena &arena, SourceTable &sources, Supplier *supplier)
      : arena(arena), sources(sources), supplier(supplier) {}

  Arena &arena;
  SourceTable &sources;
  Supplier *supplier;
  Plan plan;
  llvm::DenseMap<const void *, ValueId> values; // By rebuildable, source, constant or node.
  std::vector<std::pair<Rebuildable *, ValueId>> unfilled;
  llvm::DenseMap<std::uint32_t, std::size_t> waiting; // By id: the place in `unfilled`.
  llvm::SmallVector<ValueId, 4> filling;              // Those whose fill() is under way.
  std::vector<const Node *> outputs;
  std::vector<bool> early; // By step: whether it runs before the graph.
  Rebuildable *unbuildable = nullptr;
  int depth = 0; // Of reconstruct() and fill() calls under way. The queue is drained at 0.

  ValueId emit(Plan::Code code, llvm::ArrayRef<ValueId> operands, std::uint32_t detail = 0,
               Py_ssize_t offset = 0) {
    const ValueId result = idOf(Group::Step, plan.steps_.size());
    plan.steps_.push_back({code, static_cast<std::uint32_t>(result),
                           static_cast<std::uint32_t>(plan.operands_.size()),
                           static_cast<std::uint32_t>(operands.size()), detail, offset});
    for (const ValueId operand : operands)
      plan.operands_.push_back(static_cast<std::uint32_t>(operand));
    early.push_back(false);
    return result;
  }

  std::uint32_t keepName(PyObject *name) {
    if (name)
      plan.names_.push_back(PyRef::borrow(name));
    return name ? plan.names_.size() - 1 : 0;
  }

  Failure blame(Rebuildable *value, Failure failure) {
    if (!unbuildable)
      unbuildable = value;
    return failure;
  }

  // Fills, first come first served, what was queued from `first` on.
  Status fillFrom(Rebuilder &out, std::size_t first) {
    ++depth;
    for (std::size_t i = first; i < unfilled.size(); ++i) {
      const auto [value, id] = unfilled[i];
      if (!value)
        continue;
      waiting.erase(static_cast<std::uint32_t>(id));
      filling.push_back(id);
      const Status status = value->fill(out, id);
      filling.pop_back();
      if (status.failed())
        return blame(value, status.failure());
    }
    --depth;
    unfilled.resize(first);
    return done;
  }

  Result<ValueId> invoke(Rebuilder &out, Plan::Code code, const effect::Invoke &call) {
    llvm::SmallVector<ValueId, 4> operands = {out.constant(call.callable)};
    for (Rebuildable *arg : call.args)
      operands.push_back(VT_TRY(out.completeValue(arg)));
    const ValueId result = emit(code, operands);
    if (call.result)
      values[call.result] = result;
    return result;
  }

  // Moves the steps from `first` on, and all that they or `needed` use, before the graph.
  bool hoist(std::size_t first, llvm::ArrayRef<std::uint32_t> needed) {
    std::vector<std::uint32_t> pending(needed.begin(), needed.end());
    for (std::size_t i = first; i < plan.steps_.size(); ++i)
      pending.push_back(plan.steps_[i].result);
    while (!pending.empty()) {
      const std::uint32_t id = pending.back();
      pending.pop_back();
      if (groupOf(id) == Group::Output)
        return false;
      if (groupOf(id) != Group::Step || early[indexOf(id)])
        continue;
      early[indexOf(id)] = true;
      llvm::append_range(pending, plan.operandsOf(plan.steps_[indexOf(id)]));
    }
    return true;
  }
};

Rebuilder::Rebuilder(Arena &arena, SourceTable &sources, Supplier *supplier)
    : state_(std::make_unique<State>(arena, sources, supplier)) {
  state_->plan.constants_.emplace_back();
}

Rebuilder::~Rebuilder() = default;

Result<ValueId> Rebuilder::value(Rebuildable *value) {
  if (!value)
    return nothing();
  State &s = *state_;
  if (const auto [known, isNew] = s.values.try_emplace(value, kUnderWay); !isNew) {
    if (known->second == kUnderWay)
      return s.blame(value, cannotRebuild("an object that is needed for its own construction"));
    return known->second;
  }
  if (stackIsLow())
    return s.blame(value, cannotRebuild("data that is nested too deeply"));
  ++s.depth;
  const auto supplied = s.supplier ? s.supplier->supply(*this, value) : std::nullopt;
  Result<ValueId> id = supplied ? *supplied : value->reconstruct(*this);
  --s.depth;
  if (id.failed())
    return s.blame(value, id.failure());
  s.values[value] = *id;
  if (s.depth == 0)
    VT_TRY(s.fillFrom(*this, 0));
  return id;
}

Result<ValueId> Rebuilder::completeValue(Rebuildable *wanted) {
  State &s = *state_;
  const std::size_t first = s.unfilled.size();
  const ValueId id = VT_TRY(value(wanted));
  // Allocated earlier and still waiting for its contents, it jumps the queue.
  if (const auto waiting = s.waiting.find(static_cast<std::uint32_t>(id));
      waiting != s.waiting.end() && waiting->second < first)
    fillLater(std::exchange(s.unfilled[waiting->second].first, nullptr), id);
  VT_TRY(s.fillFrom(*this, first));
  return id;
}

Result<ValueId> Rebuilder::readableValue(Rebuildable *wanted) {
  const ValueId id = VT_TRY(completeValue(wanted));
  if (llvm::is_contained(state_->filling, id))
    return cannotRebuild("an object that is made from a container which holds it");
  return id;
}

void Rebuilder::fillLater(Rebuildable *value, ValueId self) {
  state_->waiting[static_cast<std::uint32_t>(self)] = state_->unfilled.size();
  state_->unfilled.emplace_back(value, self);
}

bool Rebuilder::isRebuilt(Rebuildable *value) const { return state_->values.count(value) != 0; }

Failure Rebuilder::cannotRebuild(std::string what) {
  return Failure::graphBreak(state_->arena, BreakReason::Escape, std::move(what));
}

ValueId Rebuilder::nothing() { return idOf(Group::Constant, 0); }

ValueId Rebuilder::load(const Source *source) {
  std::vector<const Source *> &loads = state_->plan.loads_;
  const auto [known, isNew] = state_->values.try_emplace(source, idOf(Group::Load, loads.size()));
  if (isNew)
    loads.push_back(source);
  return known->second;
}

ValueId Rebuilder::constant(PyObject *object) {
  std::vector<PyRef> &all = state_->plan.constants_;
  const auto [known, isNew] = state_->values.try_emplace(object, idOf(Group::Constant, all.size()));
  if (isNew)
    all.push_back(PyRef::borrow(object));
  return known->second;
}

ValueId Rebuilder::graphOutput(const Node *node) {
  std::vector<const Node *> &outputs = state_->outputs;
  const auto [known, isNew] = state_->values.try_emplace(node, idOf(Group::Output, outputs.size()));
  if (isNew)
    outputs.push_back(node);
  return known->second;
}

void Rebuilder::replaceGraphOutput(std::size_t place, const Node *node) {
  state_->outputs[place] = node;
}

ValueId Rebuilder::tuple(llvm::ArrayRef<ValueId> items) {
  return state_->emit(Plan::Code::Tuple, items);
}

ValueId Rebuilder::list() { return state_->emit(Plan::Code::List, {}); }
ValueId Rebuilder::dict() { return state_->emit(Plan::Code::Dict, {}); }

ValueId Rebuilder::call(ValueId callable, llvm::ArrayRef<ValueId> args, PyObject *keywordNames) {
  llvm::SmallVector<ValueId, 8> operands = {callable};
  operands.append(args.begin(), args.end());
  return state_->emit(Plan::Code::Call, operands, state_->keepName(keywordNames));
}

ValueId Rebuilder::call(PyObject *callable, llvm::ArrayRef<ValueId> args, PyObject *keywordNames) {
  return call(constant(callable), args, keywordNames);
}

ValueId Rebuilder::compute(std::shared_ptr<const Computation> computation,
                           llvm::ArrayRef<ValueId> args) {
  state_->plan.computations_.push_back(std::move(computation));
  return state_->emit(Plan::Code::Compute, args, state_->plan.computations_.size() - 1);
}

ValueId Rebuilder::instanceDict(ValueId object) {
  return state_->emit(Plan::Code::InstanceDict, {object});
}

void Rebuilder::setItem(ValueId dict, ValueId key, ValueId value, bool ordered) {
  state_->emit(ordered ? Plan::Code::SetOrderedItem : Plan::Code::SetItem, {dict, key, value});
}

void Rebuilder::append(ValueId list, llvm::ArrayRef<ValueId> items) {
  llvm::SmallVector<ValueId, 8> operands = {list};
  operands.append(items.begin(), items.end());
  if (!items.empty())
    state_->emit(Plan::Code::Append, operands);
}

void Rebuilder::setMember(ValueId object, Py_ssize_t offset, PyObject *name, ValueId value) {
  state_->emit(Plan::Code::SetMember, {object, value}, state_->keepName(name), offset);
}

Status Rebuilder::replay(const SideEffects &effects) {
  State &s = *state_;
  const std::size_t firstDraw = s.plan.steps_.size();
  for (const Draw &draw : effects.draws())
    VT_TRY(s.invoke(*this, Plan::Code::Draw, draw.call));
  if (!s.hoist(firstDraw, {}))
    return cannotRebuild("a random draw that depends on the graph");

  for (const Effect &logged : effects.log())
    if (!isLeftOut(logged))
      VT_TRY(replayOne(logged));
  return done;
}

Status Rebuilder::replayOne(const Effect &logged) {
  State &s = *state_;
  return match(
      logged,
      [&](const effect::SetItem &e) -> Status {
        const ValueId dict = VT_TRY(value(e.dict));
        const ValueId key = VT_TRY(value(e.key));
        setItem(dict, key, VT_TRY(value(e.value)), e.ordered);
        return done;
      },
      [&](const effect::Append &e) -> Status {
        const ValueId list = VT_TRY(value(e.list));
        append(list, VT_TRY(value(e.item)));
        return done;
      },
      [&](const effect::SetMember &e) -> Status {
        const ValueId object = VT_TRY(value(e.object));
        setMember(object, e.offset, e.name, VT_TRY(value(e.value)));
        return done;
      },
      [&](const effect::Invoke &e) -> Status {
        VT_TRY(s.invoke(*this, Plan::Code::Call, e));
        return done;
      },
      [&](const effect::WriteBack &e) -> Status {
        fillLater(e.object, VT_TRY(value(e.object)));
        return s.fillFrom(*this, 0);
      },
      [&](const effect::Cancelled &) -> Status { return done; });
}

llvm::ArrayRef<const Node *> Rebuilder::graphOutputs() const { return state_->outputs; }

Status Rebuilder::setGraphInputs(llvm::ArrayRef<Rebuildable *> inputs) {
  State &s = *state_;
  const std::size_t first = s.plan.steps_.size();
  for (Rebuildable *input : inputs)
    s.plan.graphInputs_.push_back(static_cast<std::uint32_t>(VT_TRY(value(input))));
  if (!s.hoist(first, s.plan.graphInputs_))
    return cannotRebuild("an input of the graph that depends on its outputs");
  return done;
}

Rebuildable *Rebuilder::unbuildable() const { return state_->unbuildable; }

Plan Rebuilder::finish(llvm::ArrayRef<ValueId> results) {
  Plan plan = std::move(state_->plan);
  plan.outputCount_ = static_cast<std::uint32_t>(state_->outputs.size());
  const std::size_t sizes[] = {plan.loads_.size(), plan.constants_.size(), plan.outputCount_,
                               plan.steps_.size()};
  std::uint32_t starts[std::size(sizes)] = {};
  for (std::size_t group = 0; group < std::size(sizes); ++group)
    starts[group] = std::exchange(plan.registerCount_, plan.registerCount_ + sizes[group]);
  const auto toRegister = [&](std::uint32_t &id) {
    id = starts[static_cast<int>(groupOf(id))] + indexOf(id);
  };

  const auto late = std::stable_partition(plan.steps_.begin(), plan.steps_.end(), [&](auto &step) {
    return state_->early[indexOf(step.result)];
  });
  plan.stepsBeforeGraph_ = static_cast<std::size_t>(late - plan.steps_.begin());
  for (const ValueId result : results)
    plan.results_.push_back(static_cast<std::uint32_t>(result));
  for (Plan::Step &step : plan.steps_)
    toRegister(step.result);
  for (auto *ids : {&plan.operands_, &plan.graphInputs_, &plan.results_})
    llvm::for_each(*ids, toRegister);
  return plan;
}

ValueId Rebuilder::compute(const char *pattern, Function function, llvm::ArrayRef<ValueId> args,
                           Py_ssize_t word) {
  return compute(std::make_shared<FunctionStep>(pattern, function, word), args);
}

Rebuildable *callAtReplay(Arena &arena, PyObject *function, llvm::ArrayRef<Rebuildable *> args) {
  return arena.make<CallAtReplay>(function, arena.copy(args));
}

} // namespace vartrack
