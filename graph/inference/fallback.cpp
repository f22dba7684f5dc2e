#include "graph/inference/fallback.h"

#include "graph/inference/call_key.h"
#include "graph/inference/fake.h"
#include "support/arena.h"
#include "support/text.h"
#include "torch_abi/private_names.h"

namespace vartrack {
namespace {

using Outline = Fallback::Outline;
using Answer = Fallback::Answer;

constexpr std::size_t kMostLastingAnswers = 4096;
// A run takes about a thousand times as long as an instruction.
constexpr std::size_t kMostRuns = 10'000;

llvm::StringMap<Answer> &lastingMemo() {
  // Never destroyed, as that would come after the interpreter's end.
  static auto &memo = *new llvm::StringMap<Answer>;
  return memo;
}

std::string operatorName(PyObject *callable) {
  const PyRef name = attributeOf(callable, "__name__"_py);
  dismissRefusal();
  return name && PyUnicode_Check(name.get()) ? std::string(textOf(name.get())) : show(callable);
}

// Turns what the operator did to fakes into outlines.
class Outliner {
public:
  Outliner(const CallKey &key, PyObject *fakes)
      : storages_(key.storages().vec()),
        fakes_(PySequence_Fast_ITEMS(fakes), key.tensors().size()) {}

  Outline outline(const Meta &meta, PyObject *object) {
    Outline made{.kind = meta.kind, .number = meta.number, .object = PyRef::borrow(meta.object)};
    if (meta.tensor) {
      made.tensor = *meta.tensor;
      forEachLayer(made.tensor, [&](TensorMeta &layer) {
        const StorageId storage = layer.storage;
        layer.storage = llvm::find(storages_, storage) - storages_.begin();
        if (layer.storage == storages_.size())
          storages_.push_back(storage);
      });
      if (const auto *found = llvm::find(fakes_, object); found != fakes_.end())
        made.argument = found - fakes_.begin();
    }
    for (std::size_t i = 0; i < meta.items.size(); ++i)
      made.items.push_back(outline(meta.items[i], PySequence_Fast_ITEMS(object)[i]));
    return made;
  }

private:
  std::vector<StorageId> storages_;
  llvm::ArrayRef<PyObject *> fakes_;
};

// Gives an answer the nodes and storages of one call.
class Instantiator {
public:
  Instantiator(Graph &graph, const CallKey &key)
      : graph_(graph), tensors_(key.tensors()), storages_(key.storages().vec()) {}

  Inferred instantiate(const Answer &answer) {
    llvm::SmallVector<Mutation, 2> mutations;
    for (const auto &[outline, changesData] : answer.changed)
      mutations.push_back({tensors_[*outline.argument], tensorOf(outline), changesData});
    const Meta meta = metaOf(answer.result);
    Inferred inferred =
        Inferred::make(graph_.arena(), meta, mutations, identities_, answer.isRandom);
    if (answer.isOpaque)
      inferred.purity = Purity::Opaque;
    inferred.actsOutside = answer.actsOutside;
    inferred.readsData = answer.readsData;
    return inferred;
  }

private:
  const TensorMeta *tensorOf(const Outline &outline) {
    TensorMeta tensor = outline.tensor;
    forEachLayer(tensor, [&](TensorMeta &layer) {
      while (layer.storage >= storages_.size())
        storages_.push_back(graph_.newStorage());
      layer.storage = storages_[layer.storage];
    });
    return graph_.keep(std::move(tensor));
  }

  Meta metaOf(const Outline &outline) {
    Meta meta{outline.kind, nullptr, outline.number, graph_.arena().keep(outline.object.get())};
    if (outline.kind == Meta::Kind::Tensor)
      meta.tensor = tensorOf(outline);
    if (outline.argument)
      identities_.push_back({meta.tensor, tensors_[*outline.argument]});
    const auto items = graph_.arena().array<Meta>(outline.items.size());
    for (std::size_t i = 0; i < items.size(); ++i)
      items[i] = metaOf(outline.items[i]);
    meta.items = items;
    return meta;
  }

  Graph &graph_;
  llvm::ArrayRef<const Node *> tensors_;
  std::vector<StorageId> storages_;
  llvm::SmallVector<Identity, 2> identities_;
};

PyRef modesObject(const Modes &modes) {
  PyRef autocast = PyRef::steal(PyDict_New());
  for (std::size_t type = 0; autocast && type < kDeviceTypes; ++type) {
    const PyRef name = stringOf(nameOf(static_cast<DeviceType>(type)));
    if (modes.autocast[type].enabled &&
        (!name ||
         PyDict_SetItem(autocast.get(), name.get(), dtypeObject(modes.autocast[type].dtype)) < 0))
      return {};
  }
  if (!autocast)
    return {};
  return tupleOf({modes.grad ? Py_True : Py_False, modes.inference ? Py_True : Py_False,
                  dtypeObject(modes.defaultDtype), autocast.get()});
}

Argument keywordsOf(Graph &graph, const OperatorCall &call) {
  llvm::SmallVector<Argument, 8> items;
  for (const KeywordArgument &keyword : call.keywords)
    items.append({arg::Constant{keyword.name}, keyword.value});
  return graph.sequence(arg::Sequence::Kind::Dict, items);
}

// What vartrack._torch.answers.ask() reports, in the order of its Report.
enum Field : std::uint8_t {
  Reason,
  Detail,
  Value,
  Written,
  Reshaped,
  IsRandom,
  IsOpaque,
  ActsOutside,
  ReadsData,
  IsLasting
};

BreakReason reasonNamed(std::string_view id) {
  return llvm::find_if(breakReasons(), [&](const auto &info) { return info.id == id; })->reason;
}

// An error in making the fakes is no fault of the program's, and so a break. An interrupt, or a
// torch that vartrack does not fit, must reach the user.
Failure failureFromError(Arena &arena) {
  PyRef error = fetchError();
  if (isInterrupt(error) ||
      asObject(Py_TYPE(error.get())) == loadedObject("vartrack._errors", "IncompatibleTorch")) {
    restoreError(std::move(error));
    return Failure::fatal(arena);
  }
  return Failure::graphBreak(arena, BreakReason::TensorOperation,
                             fmt::format("FakeTensor raised {}", Py_TYPE(error.get())->tp_name));
}

} // namespace

Result<Answer> Fallback::run(const OperatorCall &call, const CallKey &key) {
  if (++runs_ > kMostRuns)
    return Failure::graphBreak(
        graph_.arena(), BreakReason::TraceLimit,
        fmt::format("more than {} calls of FakeTensor in one region", kMostRuns));
  FakeBridge bridge(graph_);
  const std::vector<Argument> tensors(key.tensors().begin(), key.tensors().end());
  PyRef runner, converter, fakes, args, keywords, modes, report;
  if (!(runner = importFrom(torch_side::kAnswers, "ask")) ||
      !(converter = PyRef::borrow(bridge.converter())) ||
      !(fakes = bridge.argument(graph_.tuple(tensors))) ||
      !(args = bridge.argument(graph_.tuple(call.args))) ||
      !(keywords = bridge.argument(keywordsOf(graph_, call))) ||
      !(modes = modesObject(call.modes)) ||
      !(report = callObject(runner.get(), {converter.get(), modes.get(), call.callable, args.get(),
                                           keywords.get(), fakes.get()})))
    return failureFromError(graph_.arena());
  VT_TRY(bridge.adoptGuards());

  const auto field = [&](Field index) { return PyTuple_GET_ITEM(report.get(), index); };
  if (field(Reason) != Py_None)
    return Failure::graphBreak(
        graph_.arena(), reasonNamed(textOf(field(Reason))),
        fmt::format("{}: {}", operatorName(call.callable), textOf(field(Detail))));

  Outliner outliner(key, fakes.get());
  Answer answer{.callable = PyRef::borrow(call.callable),
                .isRandom = field(IsRandom) == Py_True,
                .isOpaque = field(IsOpaque) == Py_True,
                .actsOutside = field(ActsOutside) == Py_True,
                .readsData = field(ReadsData) == Py_True,
                .isLasting = field(IsLasting) == Py_True};
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    PyObject *fake = PyTuple_GET_ITEM(fakes.get(), i);
    const Meta after = VT_TRY(bridge.metaOf(fake));
    const bool isWritten = PyTuple_GET_ITEM(field(Written), i) == Py_True;
    if (isWritten || PyTuple_GET_ITEM(field(Reshaped), i) == Py_True)
      answer.changed.emplace_back(outliner.outline(after, fake), isWritten);
  }
  answer.result = outliner.outline(VT_TRY(bridge.metaOf(field(Value))), field(Value));
  return answer;
}

Result<Inferred> Fallback::infer(const OperatorCall &call) {
  ++inferenceCounts().fallback[operatorName(call.callable)];
  const CallKey key(call);
  if (key.scope() != CallKey::Scope::None)
    for (const llvm::StringMap<Answer> *memo : {&lastingMemo(), &memo_})
      if (const auto known = memo->find(key.bytes()); known != memo->end())
        return Instantiator(graph_, key).instantiate(known->second);

  const std::size_t symbols = graph_.shapeEnv().symbols().size();
  Answer answer = VT_TRY(run(call, key));
  const Inferred inferred = Instantiator(graph_, key).instantiate(answer);
  // The next call's sizes are others.
  if (graph_.shapeEnv().symbols().size() != symbols)
    return inferred;
  if (key.scope() == CallKey::Scope::Process && answer.isLasting) {
    if (lastingMemo().size() >= kMostLastingAnswers)
      lastingMemo().clear();
    lastingMemo().try_emplace(key.bytes(), std::move(answer));
  } else if (key.scope() != CallKey::Scope::None) {
    memo_.try_emplace(key.bytes(), std::move(answer));
  }
  return inferred;
}

InferenceCounts &inferenceCounts() {
  static InferenceCounts counts;
  return counts;
}

} // namespace vartrack
