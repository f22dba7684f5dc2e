#include "models/torch/data_sizes.h"

#include "graph/aliases.h"
#include "graph/fx/tensor_arithmetic.h"
#include "graph/sym_node.h"
#include "models/modelling.h"
#include "models/torch/modes.h"
#include "models/torch/state.h"

#include "torch_abi/private_names.h"
#include "variables/number.h"

#include <llvm/ADT/SetVector.h>

namespace vartrack {
namespace {

using enum BreakReason;

// Only joins and foreach operators have more, and those treat all their tensors alike.
constexpr std::size_t kMostTriedSymbols = 16;
// A loop that reads a number in each round is not unrolled past these.
constexpr std::size_t kMostRounds = 64, kMostOperationsInRounds = 20'000;

// Subgraphs that run exactly once and in their place, and those of control flow, which run in their
// place any number of times.
constexpr llvm::StringLiteral kInLine[] = {"checkpointed", "forward"};
constexpr llvm::StringLiteral kOfControlFlow[] = {"cond_false", "cond_true",  "map",
                                                  "scan",       "while_loop", "while_test"};

// Whether what is traced now runs in the forward pass, and on plain tensors.
bool runsInPlace(const Graph &graph) {
  for (const auto *open = graph.openSubgraph(); open; open = open->parent)
    if (!llvm::is_contained(kInLine, open->name) && !llvm::is_contained(kOfControlFlow, open->name))
      return false;
  return true;
}

// Whether a check made now has run wherever the symbols of its condition can be used. In a branch
// or a loop, that is so only for those which it has read itself.
bool holdsEverywhere(const Graph &graph, Sym condition) {
  llvm::SmallVector<const vartrack::Subgraph *, 2> within;
  const auto *open = graph.openSubgraph();
  for (; open && llvm::is_contained(kInLine, open->name); open = open->parent)
    within.push_back(open);
  if (!open)
    return true;
  within.push_back(open);
  bool areOwn = runsInPlace(graph);
  forEachSymbol(condition, [&](const SymNode &node) {
    const Reading *reading = node.symbol->reading;
    areOwn &= node.isBacked ||
              (reading && reading->node && llvm::is_contained(within, reading->node->owner));
  });
  return areOwn;
}

bool isUnread(Sym sym) {
  const Symbol *symbol = sym.isStatic() ? nullptr : sym.node()->symbol;
  return symbol && symbol->reading && !symbol->reading->node;
}

// The symbols of a call for which no guard tells 0 and 1 from other values.
class OpenSymbols {
public:
  explicit OpenSymbols(const OperatorCall &call) {
    const auto add = [this](const Argument &leaf) {
      if (const Sym *number = leaf.sym(); number && number->type() == SymType::Int)
        addFrom(*number);
      else if (const TensorMeta *tensor = leaf.tensor(); tensor && !tensor->wrapping)
        llvm::for_each(tensor->sizes, [this](Sym size) { addFrom(size); });
    };
    for (const Argument &argument : call.args)
      forEachLeaf(argument, add);
    for (const KeywordArgument &keyword : call.keywords)
      forEachLeaf(keyword.value, add);
  }

  llvm::ArrayRef<const SymNode *> all() const { return found_.getArrayRef(); }

private:
  void addFrom(Sym number) {
    if (number.isStatic() || number.node()->isBacked)
      return;
    forEachSymbol(simplify(number), [this](const SymNode &node) {
      const Symbol::Kind kind = node.symbol->kind;
      if (node.type == SymType::Int && (kind == Symbol::Kind::Data || kind == Symbol::Kind::Marked))
        found_.insert(&node);
    });
  }

  llvm::SmallSetVector<const SymNode *, 4> found_;
};

// The same call with one value for a symbol.
class Trial {
public:
  Trial(Trace &tx, const SymNode &symbol, std::int64_t value)
      : tx_(tx), graph_(graphOf(tx)), symbol_(symbol), value_(value) {}

  Result<Inferred> infer(const OperatorCall &call) {
    llvm::SmallVector<Argument, 6> args;
    llvm::SmallVector<KeywordArgument, 2> keywords;
    for (const Argument &argument : call.args)
      args.push_back(with(argument));
    for (const KeywordArgument &keyword : call.keywords)
      keywords.push_back({keyword.name, with(keyword.value)});
    return torchState(tx_).inference.infer({call.callable, args, keywords, call.modes});
  }

  bool agrees(const Meta &general, const Meta &tried) {
    if (general.kind != tried.kind || general.items.size() != tried.items.size() ||
        (general.tensor && general.tensor->dim() != tried.tensor->dim()))
      return false;
    for (std::size_t dim = 0; general.tensor && dim < general.tensor->dim(); ++dim)
      if (knownTrue(numberWith(general.tensor->sizes[dim]).ne(tried.tensor->sizes[dim])))
        return false;
    return llvm::all_of(llvm::zip(general.items, tried.items),
                        [this](auto pair) { return agrees(std::get<0>(pair), std::get<1>(pair)); });
  }

private:
  Sym numberWith(Sym number) const { return substituted(simplify(number), symbol_, value_); }

  const Node *with(const Node &node) {
    const Node *&known = nodes_[&node];
    if (known)
      return known;
    TensorMeta meta = *node.meta.tensor;
    for (Sym &number : llvm::concat<Sym>(meta.sizes, meta.strides))
      number = numberWith(number);
    meta.storageOffset = numberWith(meta.storageOffset);
    Node *copy = tx_.arena.make<Node>(node);
    copy->meta.tensor = graph_.keep(std::move(meta));
    return known = copy;
  }

  Argument with(const Argument &argument) {
    if (const Sym *number = argument.sym(); number && number->type() == SymType::Int)
      return numberWith(*number);
    if (argument.tensor())
      return with(*argument.node());
    const arg::Sequence *sequence = argument.sequence();
    if (!sequence)
      return argument;
    llvm::SmallVector<Argument, 6> items;
    for (const Argument &item : sequence->items())
      items.push_back(with(item));
    return graph_.sequence(sequence->kind, items);
  }

  Trace &tx_;
  Graph &graph_;
  const SymNode &symbol_;
  const std::int64_t value_;
  llvm::SmallDenseMap<const Node *, const Node *> nodes_;
};

// Rules and FakeTensor take a size that they know nothing of to be neither 0 nor 1.
Status checkEdge(Trace &tx, const OperatorCall &call, Inferred &inferred, const SymNode &symbol,
                 std::int64_t value) {
  const Sym isOther = Sym::of(&symbol).ne(value);
  if (knownTrue(isOther))
    return done;
  Trial trial(tx, symbol, value);
  Result<Inferred> tried = trial.infer(call);
  if (tried.failed() && tried.failure().isFatal())
    return tried.failure();
  const bool raises = tried.failed() && tried.failure().reason() == OperationFails;
  if (!raises && (tried.failed() || trial.agrees(inferred.meta, (*tried).meta)))
    return done;
  if (!raises && symbol.isFromData && !tx.options.fullgraph)
    return tx.unsupported(DataDependentShape, "the shape of {}() depends on whether {} is {}",
                          show(call.callable), describe(Sym::of(&symbol)), value);
  // A marked size is now guarded to be that value.
  if (!VT_TRY(numberCheck(tx, isOther)))
    inferred = VT_TRY(tried);
  return done;
}

bool isOpen(Sym size) { return !size.isStatic() && !size.node()->isBacked; }

bool hasOpenSize(const Node &node) {
  return node.meta.tensor && llvm::any_of(node.meta.tensor->sizes, isOpen);
}

// The tensor that a call has copied only because its layout would not do, or null.
const TensorMeta *copiedForLayout(const Node &call) {
  constexpr llvm::StringLiteral kNames[] = {"contiguous", "flatten", "ravel", "reshape",
                                            "reshape_as"};
  const TensorMeta *source = call.args.empty() ? nullptr : call.args[0].tensor();
  return source && call.meta.tensor && call.meta.tensor->storage != source->storage &&
                 llvm::is_contained(kNames, calleeName(call))
             ? source
             : nullptr;
}

// Where a size is 1, such a call may give a view, and a write to either tensor then changes both.
Status checkCopiesStayApart(Trace &tx, const Node &written) {
  if (!hasOpenSize(written) && !comesThrough(written, hasOpenSize))
    return done;
  const StorageId storage = written.meta.tensor->storage;
  llvm::SmallVector<Sym, 2> sizes;
  // True once the call that makes the storage is met.
  const auto search = [&](llvm::ArrayRef<const Node *> calls) {
    return llvm::any_of(llvm::reverse(calls), [&](const Node *call) {
      const bool gives = call->meta.tensor && call->meta.tensor->storage == storage;
      if (const TensorMeta *source = copiedForLayout(*call);
          source && (gives || source->storage == storage))
        llvm::copy_if(source->sizes, std::back_inserter(sizes), isOpen);
      return gives && !argumentWith(*call, storage);
    });
  };
  const Graph &graph = graphOf(tx);
  const auto *open = graph.openSubgraph();
  while (open && !search(open->nodes))
    open = open->parent;
  if (!open)
    search(graph.nodes());
  for (const Sym size : sizes)
    VT_TRY(numberCheck(tx, simplify(size.ne(1))));
  return done;
}

} // namespace

Status admitDataRead(Trace &tx, BreakReason reason, PyObject *callee) {
  TorchState &state = torchState(tx);
  if (state.avoidsData || tx.options.standsAlone || !runsInPlace(graphOf(tx)))
    return refuse(tx, reason, callee);
  state.dataReads.push(tx.undo, tx.step);
  return done;
}

Status checkReadable(Trace &tx, Sym number) {
  if (!isFromData(number))
    return done;
  const Graph &graph = graphOf(tx);
  const SymNode &whole = *number.node();
  bool isReadable = !whole.needsGraph || canComputeInGraph(number, graph.openSubgraph() == nullptr);
  llvm::SmallVector<Sym, 2> factors;
  forEachSymbol(number, [&](const SymNode &node) {
    const Reading *reading = node.symbol->reading;
    isReadable &= !reading || (reading->node && graph.sees(*reading->node));
    if (node.isFromData && node.type == SymType::Int && !node.isSizeLike && hasProduct(number))
      factors.push_back(Sym::of(&node));
  });
  if (!isReadable)
    return tx.unsupported(RuntimeValue, "the graph cannot compute {}", describe(number));
  // Backends compute in 64 bits.
  for (const Sym factor : factors)
    for (const Sym fits : {factor.ge(INT32_MIN), factor.le(INT32_MAX)})
      VT_TRY(numberCheck(tx, simplify(fits)));
  return done;
}

Status checkAtRunTime(Trace &tx, Sym condition) {
  ShapeEnv &env = shapeEnvOf(tx);
  condition = env.simplify(condition);
  if (!isFromData(condition))
    if (Result<bool> holds = env.expect(condition); !holds.failed())
      return *holds ? Status(done) : tx.unsupported(OperationFails, "sizes that do not agree");
  Graph &graph = graphOf(tx);
  const bool teaches = holdsEverywhere(graph, condition);
  // Nothing could take the graph back once its backward pass runs.
  if (isFromData(condition) && (!teaches || torchState(tx).avoidsData))
    return tx.unsupported(DataDependentShape, "it is not known that {}", describe(condition));
  VT_TRY(checkReadable(tx, condition));
  VT_TRY(modesOf(tx).checkCapturable());
  const Meta nothing = Meta::ofConstant(Py_None);
  VT_TRY(torchState(tx).errors.admit({.meta = nothing, .mayFail = true}, nullptr));
  PyObject *message = tx.arena.keep(stringOf("a number that comes from data is not as expected"));
  graph.callFunction(
      {torch_private::assertScalar(), {condition, arg::Constant{message}}, {}, nothing});
  torchState(tx).checksData = true;
  if (teaches) {
    env.state().checked.push_back(condition);
    env.learn(condition);
  }
  return done;
}

Status checkConditions(Trace &tx, const OperatorCall &call, Inferred &inferred) {
  const bool readsData = inferred.readsData || hasNewSize(inferred.meta);
  if (readsData)
    VT_TRY(admitDataRead(tx, DataDependentShape, call.callable));
  else if (shapeEnvOf(tx).symbols().empty())
    return done;
  for (const Sym condition : inferred.conditions)
    VT_TRY(checkAtRunTime(tx, condition));
  for (const Mutation &mutation : inferred.mutations)
    VT_TRY(checkCopiesStayApart(tx, *mutation.argument));
  const OpenSymbols open(call);
  if (inferred.purity != Purity::Opaque)
    for (const SymNode *symbol : open.all().take_front(kMostTriedSymbols))
      for (const std::int64_t value : {0, 1})
        VT_TRY(checkEdge(tx, call, inferred, *symbol, value));
  // A backend adds checks of its own.
  inferred.mayFail =
      readsData || llvm::any_of(open.all(), [](const SymNode *node) { return node->isFromData; });
  torchState(tx).checksData |= inferred.mayFail;
  return done;
}

Status checkResultsStayApart(Trace &tx, llvm::ArrayRef<const Node *> results) {
  if (!tx.components.torch.made || torchState(tx).dataReads.empty())
    return done;
  llvm::DenseSet<StorageId> leaving;
  for (const Node *result : results)
    if (result->meta.tensor)
      leaving.insert(result->meta.tensor->storage);
  llvm::SmallVector<Sym, 2> sizes;
  for (const Node *call : graphOf(tx).nodes())
    if (const TensorMeta *source = copiedForLayout(*call);
        source && leaving.contains(source->storage) && leaving.contains(call->meta.tensor->storage))
      llvm::copy_if(source->sizes, std::back_inserter(sizes), isFromData);
  for (const Sym size : sizes)
    VT_TRY(numberCheck(tx, simplify(size.ne(1))));
  return done;
}

bool hasNewSize(const Meta &meta) {
  const auto isNew = [](Sym size) {
    return isUnread(size) && size.node()->symbol->kind == Symbol::Kind::Data;
  };
  bool found = isNew(meta.number) || llvm::any_of(meta.items, hasNewSize);
  if (meta.tensor)
    forEachLayer(*meta.tensor,
                 [&](const TensorMeta &layer) { found |= llvm::any_of(layer.sizes, isNew); });
  return found;
}

void readNewSizes(Trace &tx, const Node &result) {
  const auto readAt = [&](Sym size, Reading reading) {
    Reading &place = *size.node()->symbol->reading;
    tx.undo.assign(place.node, reading.node);
    place.index = reading.index;
  };
  if (isUnread(result.meta.number))
    readAt(result.meta.number, {&result});
  const TensorMeta *tensor = result.meta.tensor;
  for (std::int64_t dim = 0; tensor && std::cmp_less(dim, tensor->dim()); ++dim) {
    const Sym size = tensor->sizes[dim];
    if (!isUnread(size))
      continue;
    if (size.node()->symbol->kind == Symbol::Kind::Ragged)
      readAt(size, {&result, dim});
    else
      readAt(size,
             {graphOf(tx).callMethod({"size"_py, {&result, Sym(dim)}, {}, Meta::ofNumber(size)})});
  }
}

std::uint32_t readToBreakAt(Trace &tx, Failure failure, bool isClean) {
  const TorchState *state = tx.components.torch.made;
  if (!state || state->dataReads.empty() || tx.options.fullgraph)
    return 0;
  const auto isFor = [&](BreakReason reason) {
    return failure && failure.isBreak() && failure.reason() == reason;
  };
  if (isFor(TraceLimit))
    return state->dataReads[0];
  std::uint32_t step = UINT32_MAX;
  for (const auto &[line, reads] : state->readingLines)
    if (reads.first > (state->operations > kMostOperationsInRounds ? 2 : kMostRounds))
      step = std::min(step, reads.second);
  if (step != UINT32_MAX)
    return step;
  // CPython would run a whole call for want of the number.
  return !isClean && (isFor(RuntimeValue) || isFor(DataDependentShape)) ? state->dataReads.back()
                                                                        : 0;
}

} // namespace vartrack
