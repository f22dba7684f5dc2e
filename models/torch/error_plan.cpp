#include "models/torch/error_plan.h"

#include "graph/aliases.h"
#include "graph/hazards.h"
#include "torch_abi/private_names.h"
#include "variables/core/trace_graph.h"
#include "variables/tensor_inputs.h"

namespace vartrack {
namespace {

// Sizes are in elements. An overwrite can be done again, so it is copied only where that is free.
constexpr std::int64_t kLargestCopyForOverwrite = 1 << 10;
// A copy is cheap if it is small, or not much larger than the write that it is made for.
constexpr std::int64_t kSmallCopy = 1 << 16;
constexpr std::int64_t kCopyPerWrite = 4;
constexpr std::int64_t kMostCopied = 1 << 26;
// What dispatching an operator costs.
constexpr std::int64_t kWorkOfAnyOperator = 1 << 12;

std::int64_t elementsIn(const TensorMeta &tensor) {
  double count = 1;
  for (const Sym size : tensor.sizes)
    count *= static_cast<double>(size.hint().value_or(kWorkOfAnyOperator));
  return static_cast<std::int64_t>(std::min(count, 0x1p40));
}

bool isView(const Meta &result, StorageId storage) {
  return result.tensor ? result.tensor->storage == storage
                       : !result.items.empty() && isView(result.items.front(), storage);
}

void noteReads(const Node &reader, const Argument &argument, llvm::DenseSet<StorageId> &read) {
  if (const arg::Sequence *sequence = argument.sequence())
    for (const Argument &item : sequence->items())
      noteReads(reader, item, read);
  const TensorMeta *tensor = argument.tensor();
  if (tensor && !llvm::is_contained(reader.writes, tensor->storage) &&
      !(reader.purity == Purity::Pure && isView(reader.meta, tensor->storage)))
    read.insert(tensor->storage);
}

bool isOnHost(const OperatorCall &call) {
  const TensorMeta *first = call.args.empty() ? nullptr : call.args[0].tensor();
  return first && first->device.type == DeviceType::Cpu;
}

// Whether it is a wrapper, or a view that a call has taken from one.
bool isOfWrapper(const Node &tensor) {
  const TensorMeta &meta = *tensor.meta.tensor;
  return meta.wrapping || comesThrough(tensor, [&](const Node &view) {
           const Node *base = argumentWith(view, meta.storage);
           return base && base->meta.tensor && base->meta.tensor->wrapping;
         });
}

void lower(std::uint32_t &step, std::uint32_t to) { step = std::min(step, to); }

} // namespace

bool ErrorPlanner::wasRead(StorageId storage) {
  const llvm::ArrayRef<const Node *> nodes = graphOf(tx_).nodes();
  for (const Node *node : nodes.drop_front(nodesSeen_)) {
    for (const Argument &argument : node->args)
      noteReads(*node, argument, read_);
    for (const KeywordArgument &keyword : node->keywords)
      noteReads(*node, keyword.value, read_);
  }
  tx_.undo.assign(nodesSeen_, nodes.size());
  return read_.contains(storage) || graphOf(tx_).openSubgraph();
}

std::int64_t ErrorPlanner::elementsOf(StorageId storage) {
  const llvm::ArrayRef<const Node *> inputs = graphOf(tx_).placeholders();
  for (const Node *input : inputs.drop_front(std::exchange(placeholdersSeen_, inputs.size())))
    if (input->meta.tensor)
      elements_[input->meta.tensor->storage] += elementsIn(*input->meta.tensor);
  return elements_.lookup(storage);
}

void ErrorPlanner::noteWrite(State &next, const Mutation &mutation, const OperatorCall &call) {
  const TensorMeta &before = *mutation.argument->meta.tensor, &after = *mutation.after;
  const StorageId storage = before.storage;
  const std::int64_t elements = elementsOf(storage);
  const bool repeats = overwritesTarget(call) && !wasRead(storage);
  // A wrapper is never copied.
  const bool keepsHistory = before == after && !isOfWrapper(*mutation.argument) &&
                            !(call.modes.grad && after.requiresGrad);
  ++next.writes;
  next.plan.changesOutside = true;
  if (repeats && !(keepsHistory && elements <= kLargestCopyForOverwrite && before.isStatic()))
    return;
  if (!repeats)
    lower(next.plan.firstChange, tx_.step);
  if (!keepsHistory || !mutation.changesData) {
    next.changesHistory = true;
    lower(next.plan.firstLastingChange, tx_.step);
  } else if (!copied_.lookup(storage)) {
    copied_.set(tx_.undo, storage, true);
    const std::int64_t written = writesByIndex(call) ? 0 : elementsIn(before);
    next.copiedElements += elements;
    next.copiesCostTooMuch |= next.copiedElements > kMostCopied ||
                              elements > std::max(kSmallCopy, written * kCopyPerWrite);
  }
}

Status ErrorPlanner::admit(const Inferred &inferred, const OperatorCall *call) {
  const std::size_t handlers = tx_.runner->openHandlers();
  const Surroundings surroundings = {handlers, tx_.effects.changes() + state_.writes};
  State next = state_;

  // A backend may launch the kernel ahead of the check that protects it.
  const bool canEndGraph = !tx_.options.fullgraph || !graphOf(tx_).openSubgraph();
  if (call && next.assertsOnHost && canEndGraph && mayStopDevice(*call))
    return tx_.unsupported(BreakReason::DeviceOrder, "an operator that must wait for a check");
  next.assertsOnHost |= call && call->callable == torch_private::assertAsync() && isOnHost(*call);

  // A handler shows that the program expects an error, whatever the operator.
  const bool follows = next.ofOutsideAction.has_value();
  const bool caught = handlers != 0 && (follows || !next.underHandler) && tx_.runner->mayCatch();
  const bool mayFail =
      caught || inferred.mayFail || (inferred.purity == Purity::Opaque && !inferred.actsOutside) ||
      (call && !inferred.actsOutside && (follows || !next.plan.mayFail) && mayFailOnData(*call));
  next.underHandler |= caught;
  next.plan.mayFail |= mayFail;

  for (const Mutation &mutation : inferred.mutations)
    if (call && inputsOf(tx_).ownsStorage(mutation.argument->meta.tensor->storage))
      noteWrite(next, mutation, *call);
  if (inferred.actsOutside && !follows) {
    next.ofOutsideAction = surroundings;
    next.plan.changesOutside = true;
    lower(next.plan.firstChange, tx_.step);
    lower(next.plan.firstLastingChange, tx_.step);
  }

  // An error that follows an outside action is raised at that action, which must look the same.
  const bool misplaced = follows && mayFail && (caught || surroundings != *next.ofOutsideAction);
  const bool lasting = next.plan.mayFail && (next.copiesCostTooMuch || next.changesHistory);
  if ((misplaced || lasting) && !tx_.options.fullgraph)
    return tx_.unsupported(next.underHandler ? BreakReason::MutationUnderHandler
                                             : BreakReason::Unrepeatable,
                           "an operator might raise in a graph that {}",
                           misplaced             ? "communicates or has other outside effects"
                           : next.changesHistory ? "changes an input's shape or autograd history"
                                                 : "updates a large input in place");
  if (next != state_)
    tx_.undo.assign(state_, next);

  operators_.push(tx_.undo, {tx_.step, tx_.effects.log().size()});
  Stretch &stretch = stretches_.insert({handlers, {tx_.step}}).first->second;
  stretch.work +=
      kWorkOfAnyOperator + (inferred.meta.tensor ? elementsIn(*inferred.meta.tensor) : 0);
  return done;
}

ErrorPlan ErrorPlanner::finish() const {
  ErrorPlan plan = state_.plan;
  Stretch busiest;
  for (const auto &[handlers, stretch] : stretches_)
    if (stretch.work > busiest.work)
      busiest = stretch;
  plan.busiest = busiest.firstStep;
  if (!operators().empty() && operators().front().effects > 0)
    plan.firstAfterEffects = operators().front().step;
  if (!plan.mayFail && state_.copiesCostTooMuch)
    plan.firstLastingChange = plan.firstChange;
  return plan;
}

bool ErrorPlanner::needsCopy(const Node &placeholder) const {
  const TensorMeta *tensor = placeholder.meta.tensor;
  return tensor && !tensor->wrapping && copied_.lookup(tensor->storage) &&
         (state_.plan.mayFail || !state_.copiesCostTooMuch);
}

} // namespace vartrack
