#include "models/torch/backward_steps.h"

#include "graph/fx/export.h"
#include "models/torch/standalone.h"
#include "models/torch/state.h"
#include "models/torch/state_watch.h"
#include "models/torch/subgraph.h"
#include "side_effects/rebuilder.h"
#include "variables/core/annotations.h"
#include "variables/core/prelude.h"
#include "variables/tensor.h"

#include <llvm/ADT/DenseSet.h>

namespace vartrack {

struct BackwardSteps {
  UndoableList<BackwardStep *> all;
  std::uint32_t questions = 0;
  bool areDropped = false;

  // Set when the region ends.
  PyRef mailbox;                           // Carries a run from the graph to the plan's last step.
  llvm::DenseSet<const Node *> lateInputs; // Only steps use them.
  bool mayGoStale = false;
};

namespace {

using Kind = BackwardStep::Kind;

BackwardSteps &stepsOf(Trace &tx) { return torchState(tx).backwardSteps.get(tx); }

// --- A step in one run of the region: see torch_backward.Step.

struct Program {
  std::shared_ptr<const Recipe> recipe;
  std::size_t captured; // The watched objects come after those.
  StateWatch watch;
  bool isCheckpoint;
};

// The functions' receiver is a tuple, which the collector can see into: a capsule with the
// program, the snapshot, and the objects. The capsule also stands for an object that is null.
class Receiver {
public:
  explicit Receiver(PyObject *tuple) : items_(itemsOf(tuple)) {}

  const Program &program() const {
    return **static_cast<std::shared_ptr<const Program> *>(
        PyCapsule_GetPointer(items_[0], nullptr));
  }
  PyObject *snapshot() const { return items_[1]; }
  llvm::ArrayRef<PyObject *> watched() const { return items_.drop_front(2 + program().captured); }
  llvm::SmallVector<PyObject *, 16> captured() const {
    llvm::SmallVector<PyObject *, 16> values;
    for (PyObject *item : items_.slice(2, program().captured))
      values.push_back(item == items_[0] ? nullptr : item);
    return values;
  }

private:
  llvm::ArrayRef<PyObject *> items_;
};

PyObject *rebuild(PyObject *self, PyObject *tensors) {
  const Receiver receiver(self);
  return receiver.program().recipe->run(receiver.captured(), tensors).release();
}

PyObject *hasChanged(PyObject *self, PyObject *) {
  const Receiver receiver(self);
  const PyRef now = receiver.program().watch.snapshot(receiver.watched());
  return now ? PyBool_FromLong(!StateWatch::areSame(receiver.snapshot(), now.get())) : nullptr;
}

class MakeStep final : public Computation {
public:
  explicit MakeStep(Program program) : program_(std::make_shared<Program>(std::move(program))) {}

  PyRef run(llvm::ArrayRef<PyObject *> args) const override {
    static PyMethodDef rebuilding{"rebuild", rebuild, METH_O, nullptr};
    static PyMethodDef checking{"has_changed", hasChanged, METH_NOARGS, nullptr};
    const PyRef snapshot = program_->watch.snapshot(args.drop_front(program_->captured));
    const PyRef capsule = snapshot ? newCapsule() : PyRef();
    if (!capsule)
      return {};
    llvm::SmallVector<PyObject *, 32> items = {capsule.get(), snapshot.get()};
    for (PyObject *argument : args)
      items.push_back(argument ? argument : capsule.get());
    const PyRef self = tupleOf(items);
    return PyRef::steal(self ? Py_BuildValue("(NNO)", PyCFunction_New(&rebuilding, self.get()),
                                             PyCFunction_New(&checking, self.get()),
                                             program_->isCheckpoint ? Py_True : Py_False)
                             : nullptr);
  }

  std::string describe(llvm::ArrayRef<std::string> args) const override {
    return fmt::format("backward_step(<{} objects>)", args.size());
  }

private:
  // A step may outlive its region.
  PyRef newCapsule() const {
    using Shared = std::shared_ptr<const Program>;
    auto shared = std::make_unique<Shared>(program_);
    PyRef capsule = PyRef::steal(PyCapsule_New(shared.get(), nullptr, [](PyObject *dying) {
      delete static_cast<Shared *>(PyCapsule_GetPointer(dying, nullptr));
    }));
    if (capsule)
      static_cast<void>(shared.release());
    return capsule;
  }

  std::shared_ptr<const Program> program_;
};

// --- The end of the region.

// What the forward pass does with each node and storage.
class Uses {
public:
  Uses(Graph &graph, llvm::ArrayRef<BackwardStep *> steps) {
    for (const BackwardStep *step : steps)
      if (step->kind != Kind::Checkpoint)
        steps_[step->node] = step;
    visit(graph.nodes());
  }

  bool isUsed(const Node *node) const { return used_.contains(node); }
  bool isWrittenAfter(const Argument &value, const Node *node) const {
    return value.tensor() && lastWriters_.lookup(value.tensor()->storage) > node->id;
  }

private:
  void visit(llvm::ArrayRef<const Node *> nodes) {
    for (const Node *node : nodes) {
      const BackwardStep *step = steps_.lookup(node);
      for (const Argument &argument : step ? step->operands : node->args)
        visit(argument);
      if (!step)
        for (const KeywordArgument &keyword : node->keywords)
          visit(keyword.value);
      // A higher-order operator only repeats what its subgraphs' nodes say.
      if (node->args.empty() || !get_if<const Subgraph *>(&node->args[0].value))
        for (const StorageId storage : node->writes)
          lastWriters_[storage] = node->id;
    }
  }

  void visit(const Argument &argument) {
    if (const Node *node = argument.node())
      used_.insert(node);
    else if (const auto *subgraph = get_if<const Subgraph *>(&argument.value))
      visit((*subgraph)->nodes);
    else if (const arg::Sequence *sequence = argument.sequence())
      for (const Argument &item : sequence->items())
        visit(item);
  }

  llvm::DenseMap<const Node *, const BackwardStep *> steps_;
  llvm::DenseSet<const Node *> used_;
  llvm::DenseMap<StorageId, std::uint32_t> lastWriters_;
};

// A hook on a result must run before those that the caller adds, so it is registered for real.
Result<bool> moveHookOut(Trace &tx, Rebuilder &out, const BackwardStep &step, const Uses &uses) {
  if (!step.hooked || step.node->owner || !out.isRebuilt(step.hooked))
    return false;
  const Node *result = VT_TRY(step.hooked->node(tx));
  if (uses.isUsed(result) || result->args.empty() || result->args[0].node() != step.node)
    return false;
  out.call("Tensor.register_hook"_torch,
           {VT_TRY(out.value(step.hooked)), VT_TRY(out.value(step.code))});
  // The node becomes ((x,),)[0].
  Graph &graph = graphOf(tx);
  const Argument args[] = {graph.tuple({graph.tuple({step.operands.back()})}), Sym(0)};
  Node &node = const_cast<Node &>(*step.node);
  node.target = result->target;
  node.args = tx.arena.copy(llvm::ArrayRef<Argument>(args));
  node.keywords = {};
  return true;
}

Failure refusal(Trace &tx, const BackwardStep &step, const char *what) {
  constexpr const char *kNames[] = {"backward()", "a hook", "a checkpoint"};
  return tx.unsupported(BreakReason::Subgraph, "{} {}", kNames[static_cast<int>(step.kind)], what);
}

Status checkStillAsTraced(Trace &tx, const BackwardStep &step, const Uses &uses) {
  for (const Argument &value : step.needs)
    if (uses.isWrittenAfter(value, step.node))
      return refusal(tx, step, "needs a tensor that is then changed in place");
  std::vector<Read> reads = step.reads;
  dropFixedReads(tx, reads);
  for (const Read &read : reads)
    if (vartrack::hasChanged(tx, read, step.time))
      return refusal(tx, step, "reads Python state that is then changed");
  return done;
}

Result<ValueId> planStep(Trace &tx, Rebuilder &out, BackwardStep &step, const Uses &uses) {
  BackwardSteps &steps = stepsOf(tx);
  VT_TRY(checkStillAsTraced(tx, step, uses));
  for (const Argument &value : step.needs) {
    const Node *node = value.node();
    if (node && node->input && !node->owner && !uses.isUsed(node)) {
      steps.lateInputs.insert(node);
      steps.mayGoStale = true;
    }
  }

  dropFixedReads(tx, step.reads);
  llvm::erase_if(step.reads, [&](const Read &read) {
    Var whole = read.object->owner() ? read.object->owner() : read.object;
    return !read.object->source() && !out.isRebuilt(whole);
  });
  // A backend's own random numbers cannot be drawn again, as a change of the state would call for.
  if (step.kind != Kind::Checkpoint && !tx.options.fullgraph &&
      !torchState(tx).randomDevices.empty() && llvm::any_of(step.reads, isOfData))
    return refusal(tx, step, "reads Python state, in a graph that draws random numbers");

  llvm::SmallVector<ValueId, 16> args;
  VarList watched;
  auto recipe = VT_TRY(Recipe::write(tx, step.code, step.tensors, out, args));
  Program program{std::move(recipe), args.size(), StateWatch(step.reads, watched),
                  step.kind == Kind::Checkpoint};
  llvm::append_range(args, VT_TRY(out.values(llvm::ArrayRef<Var>(watched))));
  steps.mayGoStale |= !program.watch.isEmpty();
  return out.compute(std::make_shared<MakeStep>(std::move(program)), args);
}

ReadLog::Mark beginReading(Trace &tx) {
  refreshAnnotations(tx);
  return tx.reads.begin(tx.nextSerial);
}

} // namespace

StepTrial::StepTrial(Trace &tx, Kind kind)
    : tx_(tx), kind_(kind), isOwnStep_(!standaloneOf(tx)), mark_(beginReading(tx)),
      questionsBefore_(stepsOf(tx).questions) {
  const Subgraph *open = graphOf(tx).openSubgraph();
  // A backward or a hook is traced inside its forward.
  for (open = kind == Kind::Checkpoint ? open : open->parent; open; open = open->parent)
    isOwnStep_ &=
        open->name == kCheckpointed || (open->name == kTransformed && kind == Kind::Function);
}

bool StepTrial::asksAboutGrad() const { return stepsOf(tx_).questions != questionsBefore_; }

BackwardStep *StepTrial::end(bool runsLater) {
  ReadLog &log = tx_.reads;
  std::vector<Read> reads = log.end(mark_);
  if (!isOwnStep_ || !runsLater)
    return nullptr;
  auto *step =
      tx_.arena.make<BackwardStep>(BackwardStep{kind_, tx_.step, std::move(reads), log.time()});
  stepsOf(tx_).all.push(tx_.undo, step);
  return step;
}

Result<llvm::SmallVector<Argument, 4>> setCode(Trace &tx, BackwardStep &step, Var code) {
  step.code = code;
  step.tensors = tensorsNeededFor(tx, code);
  llvm::SmallVector<Argument, 4> nodes;
  for (TensorVariable *tensor : step.tensors)
    nodes.emplace_back(VT_TRY(tensor->use(tx)));
  return nodes;
}

Argument indexOf(Trace &tx, const BackwardStep &step) {
  const llvm::ArrayRef<BackwardStep *> all = stepsOf(tx).all;
  Var index = tx.integer(llvm::find(all, &step) - all.begin());
  PyObject *type = preludeObject("torch_backward.StepIndex"_helper);
  const PyRef marked = type ? callObject(type, {index->real()}) : PyRef();
  dismiss({PyExc_MemoryError});
  return graphOf(tx).constant(marked ? marked.get() : index->real());
}

bool isInBackwardStep(Trace &tx) { return tx.reads.isOpen(); }

void noteQuestionAboutGrad(Trace &tx) { ++stepsOf(tx).questions; }

bool hasBackwardSteps(Trace &tx) { return !stepsOf(tx).all.empty(); }

Status admitStepsInGraph(Trace &tx, bool reachesAllLeaves) {
  const llvm::ArrayRef<BackwardStep *> all = stepsOf(tx).all;
  if (all.empty())
    return done;
  const Uses uses(graphOf(tx), all);
  for (const BackwardStep *step : all) {
    if (step->kind == Kind::Checkpoint && !tx.options.fullgraph)
      return refusal(tx, *step, "saves no memory if its backward pass is in the same graph");
    if (step->isReentrant && !reachesAllLeaves)
      return refusal(tx, *step, "that is reentrant serves only a plain backward()");
    VT_TRY(checkStillAsTraced(tx, *step, uses));
  }
  return done;
}

void dropBackwardSteps(Trace &tx) { stepsOf(tx).areDropped = true; }

Status planBackwardSteps(Trace &tx, Rebuilder &out, std::uint32_t &stepToEndAt) {
  BackwardSteps &steps = stepsOf(tx);
  if (steps.all.empty() || steps.areDropped)
    return done;
  const auto blame = [&](const BackwardStep &step, Failure failure) {
    stepToEndAt = step.step;
    return failure;
  };
  const Uses uses(graphOf(tx), steps.all);
  llvm::DenseSet<const BackwardStep *> moved;
  for (const BackwardStep *step : steps.all) {
    Result<bool> isMoved = moveHookOut(tx, out, *step, uses);
    if (isMoved.failed())
      return blame(*step, isMoved.failure());
    if (*isMoved)
      moved.insert(step);
  }
  if (moved.size() == steps.all.size())
    return done;

  static PyObject *const newMailbox = importFrom("threading", "local").release();
  PyObject *bind = preludeObject("torch_backward.bind"_helper);
  if (!bind || !(steps.mailbox = callObject(newMailbox, {})))
    return tx.fatal();
  llvm::SmallVector<ValueId, 8> args = {out.constant(steps.mailbox.get())};
  for (BackwardStep *step : steps.all) {
    Result<ValueId> planned =
        moved.contains(step) ? out.constant(Py_None) : planStep(tx, out, *step, uses);
    if (planned.failed())
      return blame(*step, planned.failure());
    args.push_back(*planned);
  }
  out.call(bind, args);
  return done;
}

StepFacts factsAboutSteps(Trace &tx, llvm::ArrayRef<ExportedInput> inputs) {
  const BackwardSteps &steps = stepsOf(tx);
  return {
      PyRef::borrow(steps.mailbox ? preludeObject("torch_backward.current_run"_helper) : Py_None),
      placesOfTensors(inputs, [&](const Node &node) { return steps.lateInputs.contains(&node); }),
      steps.mayGoStale};
}

Result<PyRef> withBackwardSteps(Trace &tx, PyRef compiled) {
  const BackwardSteps &steps = stepsOf(tx);
  if (!steps.mailbox)
    return compiled;
  PyRef wrapped = callObject(preludeObject("torch_backward.Region"_helper),
                             {compiled.get(), steps.mailbox.get()});
  if (!wrapped)
    return tx.fatal();
  return wrapped;
}

} // namespace vartrack
