// The counters and rates that torch.optim keeps in tensors, and does its arithmetic on in Python.
//
// Told that they are being compiled, optimizers compute with the tensors instead, in float32. Here
// they get Python floats, as in eager code: a counter is read before the graph runs, and the
// graph's updates of it are followed in a formula.
#include "graph/sym_node.h"
#include "guards/guard.h"
#include "models/modelling.h"
#include "models/torch/state.h"
#include "torch_abi/private_names.h"
#include "torch_abi/tensor_values.h"
#include "variables/number.h"
#include "variables/tensor.h"

#include <cmath>

namespace vartrack {
namespace {

PyObject *readItem(PyObject *tensor, PyObject *) {
  const std::optional<double> value = floatInTensor(tensor);
  return value ? PyFloat_FromDouble(*value) : nullptr;
}
const Reader kItem = {ReaderId::TensorItem, "{0}.item()", readItem};

// Takes a tensor and a float.
class HoldsValue final : public Predicate {
public:
  bool holds(llvm::ArrayRef<PyObject *> values) const override {
    return tensorHoldsFloat(values[0], PyFloat_AS_DOUBLE(values[1]));
  }
  std::string describe(llvm::ArrayRef<std::string> paths) const override {
    return fmt::format("{}.item() == {}", paths[0], paths[1]);
  }
};

bool isCounter(const TensorMeta &meta) {
  return meta.sizes.empty() && meta.device.type == DeviceType::Cpu && !meta.isNeg &&
         (meta.dtype == DType::Float32 || meta.dtype == DType::Float64);
}

struct Update {
  PyObject *target;
  SymOp op;
};

// The operation, if the node is `tensor op= number` or the same for a list of tensors.
std::optional<SymOp> updateBy(const Node &node) {
  static const Update kUpdates[] = {
      {libraryObject("operator", "iadd"), SymOp::Add},
      {libraryObject("operator", "imul"), SymOp::Multiply},
      {torch_private::foreachAddInPlace(), SymOp::Add},
      {torch_private::foreachMulInPlace(), SymOp::Multiply},
  };
  for (const Update &update : kUpdates)
    if (update.target == node.target && node.args.size() == 2 && node.keywords.empty())
      return update.op;
  return std::nullopt;
}

llvm::ArrayRef<Argument> itemsOf(const Argument &argument) {
  return argument.sequence() ? argument.sequence()->items() : argument;
}

} // namespace

// The values of counters, by their storages, after the nodes so far.
class Counters {
public:
  explicit Counters(Trace &tx) : tx_(tx) {}

  std::optional<Sym> valueOf(const Node &tensor) {
    catchUp();
    const TensorMeta &meta = *tensor.meta.tensor;
    if (!isCounter(meta) || metUnknownWrite_ || graphOf(tx_).openSubgraph())
      return std::nullopt;
    const Record &record = records_[meta.storage];
    if (!record.origin || record.isShared || *record.origin->meta.tensor != meta)
      return std::nullopt;
    std::optional<Sym> value = initialValue(*record.origin);
    for (const auto &[op, operand] : record.updates) {
      const std::optional<Sym> number = value && op ? floatIn(operand) : std::nullopt;
      if (!number)
        return std::nullopt;
      value = stored(meta, Sym::apply(*op, *value, stored(meta, *number)));
    }
    return value;
  }

private:
  struct Record {
    const Node *origin = nullptr;
    bool isShared = false; // With a tensor that may be another element.
    llvm::SmallVector<std::pair<std::optional<SymOp>, Argument>, 1> updates;
  };

  static Sym stored(const TensorMeta &meta, Sym value) {
    return meta.dtype == DType::Float32 ? Sym::apply(SymOp::ToSingle, value) : value;
  }

  std::optional<Sym> floatIn(const Argument &argument) {
    const Sym *sym = argument.sym();
    if (sym && sym->isStatic())
      return literalOf(shapeEnvOf(tx_), Scalar::ofFloat(static_cast<double>(sym->value())));
    if (sym && sym->type() == SymType::Float)
      return *sym;
    PyObject *constant = argument.constant();
    if (constant && PyFloat_CheckExact(constant))
      return shapeEnvOf(tx_).literal(constant);
    return std::nullopt;
  }

  std::optional<Sym> initialValue(const Node &origin) {
    if (origin.input)
      return origin.input->source ? inputValue(*origin.input) : std::nullopt;
    const bool isGiven = origin.target == "tensor"_torch || origin.target == "as_tensor"_torch;
    const std::optional<Sym> value = isGiven && origin.args.size() == 1 ? floatIn(origin.args[0])
                                     : origin.target == "zeros"_torch   ? floatIn(Sym(0))
                                     : origin.target == "ones"_torch    ? floatIn(Sym(1))
                                                                        : std::nullopt;
    return value ? std::optional(stored(*origin.meta.tensor, *value)) : std::nullopt;
  }

  // Counters that have always been equal share a symbol, and so all that is computed from it.
  std::optional<Sym> inputValue(const Input &input) {
    PyObject *value = tx_.arena.keep(PyRef::steal(readItem(input.example, nullptr)));
    if (!value || !PyFloat_CheckExact(value) || !std::isfinite(PyFloat_AS_DOUBLE(value)))
      return std::nullopt;
    const Source *source = tx_.sources.derived(input.source, kItem);
    const auto *twin = llvm::find_if(
        distinct_, [&](const auto &known) { return sameConstant(known.first, value); });
    const bool hasTwin = twin != distinct_.end() && twin->second != source;
    History *history = tx_.options.history;
    const bool hasParted = history && history->observe(source, {hasTwin}) != 0;
    if (twin == distinct_.end() && distinct_.size() < kMostDistinct)
      distinct_.emplace_back(value, source);
    if (!hasTwin || hasParted)
      return floatSymbol(tx_, value, source);
    if (tied_.insert(source).second)
      tx_.guards.holds(holdsValue_, {input.source, twin->second});
    return floatSymbol(tx_, value, twin->second);
  }

  void catchUp() {
    const Graph &graph = graphOf(tx_);
    // A rollback may take nodes away, so all are then read anew.
    tx_.undo.onRollback([this] { isStale_ = true; });
    if (std::exchange(isStale_, false)) {
      records_.clear();
      placeholdersSeen_ = nodesSeen_ = 0;
      metUnknownWrite_ = false;
    }
    for (const Node *input : graph.placeholders().drop_front(placeholdersSeen_))
      noteResult(*input);
    for (const Node *node : graph.nodes().drop_front(nodesSeen_)) {
      noteResult(*node);
      noteWrites(*node);
    }
    placeholdersSeen_ = graph.placeholders().size();
    nodesSeen_ = graph.nodes().size();
  }

  void noteResult(const Node &node) {
    const TensorMeta *meta = node.meta.tensor;
    if (!meta || !meta->sizes.empty())
      return;
    Record &record = records_[meta->storage];
    record.isShared |= record.origin && node.input;
    if (!record.origin)
      record.origin = &node;
  }

  void noteWrites(const Node &node) {
    metUnknownWrite_ |= node.purity == Purity::Mutating && node.writes.empty();
    const std::optional<SymOp> op = node.writes.empty() ? std::nullopt : updateBy(node);
    if (!op) {
      for (const StorageId storage : node.writes)
        records_[storage].updates.emplace_back();
      return;
    }
    const auto targets = itemsOf(node.args[0]), operands = itemsOf(node.args[1]);
    for (std::size_t i = 0; i < targets.size(); ++i)
      if (const TensorMeta *target = targets[i].tensor()) {
        Record &record = records_[target->storage];
        record.isShared |= !record.origin || *record.origin->meta.tensor != *target;
        record.updates.emplace_back(op, operands[node.args[1].sequence() ? i : 0]);
      }
  }

  static constexpr std::size_t kMostDistinct = 8;

  Trace &tx_;
  llvm::DenseMap<StorageId, Record> records_;
  std::size_t placeholdersSeen_ = 0, nodesSeen_ = 0;
  bool metUnknownWrite_ = false, isStale_ = false;
  llvm::SmallVector<std::pair<PyObject *, const Source *>, kMostDistinct> distinct_;
  llvm::DenseSet<const Source *> tied_;
  std::shared_ptr<const Predicate> holdsValue_ = std::make_shared<HoldsValue>();
};

namespace {

// _get_value(x). Where no break is allowed, an unknown value stays a tensor, as torch intends.
Outcome getValue(Trace &tx, const Call &call) {
  auto *tensor = as<TensorVariable>(call[0]);
  if (!tensor)
    return call[0];
  if (const std::optional<Sym> value =
          torchState(tx).counters.get(tx).valueOf(*VT_TRY(tensor->node(tx))))
    return numberFrom(tx, *value);
  if (tx.options.fullgraph)
    return call[0];
  return refuse(tx, BreakReason::TensorData, call.callee);
}

} // namespace

void addOptimizerModels(ModelTable &table) {
  table.addFunctions("torch.optim.optimizer",
                     {{"_get_value", getValue, 1, 1}, {"_stack_if_compiling", passThrough, 1, 1}});
}

} // namespace vartrack
