// The iterators of itertools.
#include "models/modelling.h"
#include "side_effects/rebuilder.h"
#include "support/cpython_library_dialect.h"
#include "variables/core/plain_data.h"
#include "variables/emulated.h"
#include "variables/iterator.h"
#include "variables/number.h"

namespace vartrack {
namespace {

PyTypeObject *toolType(llvm::StringRef name) { return asType(libraryObject("itertools", name)); }

// product, permutations and combinations. The real tool, run over positions, picks the items.
class SelectionIterator final : public IteratorVariable {
public:
  SelectionIterator(PyTypeObject *type, PyRef picker, VarList items, CallArgs args)
      : IteratorVariable(type), picker_(std::move(picker)), items_(std::move(items)),
        args_(args.positional.begin(), args.positional.end()) {
    for (const Keyword &given : args.keywords) {
      args_.push_back(given.value);
      keywordNames_.push_back(given.name);
    }
  }

  Result<Var> next(Trace &tx) override {
    tx.accesses.write(this);
    if (position_ == picked_.size()) {
      PyRef pick = PyRef::steal(PyIter_Next(picker_.get()));
      if (!pick)
        return PyErr_Occurred() ? Result<Var>(tx.fatal()) : nullptr;
      picked_.push_back(std::move(pick));
    }
    PyObject *pick = picked_[position_].get();
    tx.undo.assign(position_, position_ + 1);
    VarList row;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(pick); ++i)
      row.push_back(items_[PyLong_AsSize_t(PyTuple_GET_ITEM(pick, i))]);
    return newTuple(tx, row);
  }

protected:
  Result<ValueId> allocate(Rebuilder &out) override {
    const PyRef names = keywordNames_.empty() ? PyRef() : tupleOf(keywordNames_);
    const PyRef count = PyRef::steal(PyLong_FromSize_t(position_));
    PyObject *skip = preludeObject("iterator_tools.skipped"_helper);
    if (!count || !skip) {
      dismissRefusal();
      return out.cannotRebuild(describe());
    }
    const ValueId fresh =
        out.call(asObject(pythonType()), VT_TRY(out.values<VariableTracker>(args_)), names.get());
    return out.call(skip, {fresh, out.constant(count.get())});
  }

private:
  PyRef picker_;
  VarList items_;
  VarList args_;
  llvm::SmallVector<PyObject *, 1> keywordNames_;
  std::vector<PyRef> picked_;
  std::size_t position_ = 0;
};

// The row's data is the number of leading arguments that are iterables.
Outcome newSelection(Trace &tx, const Call &call) {
  const std::size_t poolCount = std::min<std::size_t>(call.size(), rowData<int>(call));
  const bool needsLength =
      rowData<int>(call) == 1 && call.callee != loadedObject("itertools", "permutations");
  // CPython looks at the count before it consumes an iterable, and consumes none for repeat=0.
  Var count = needsLength ? call.find(1, "r") : keyword(call, "repeat");
  if (auto *number = as<NumberVariable>(count))
    count = VT_TRY(number->specialize(tx));
  const std::optional<std::int64_t> known = count ? constantInt(count) : std::nullopt;
  const bool isSound = count ? known && (needsLength || *known > 0) : !needsLength;
  if (!keywordsAmong(call, {rowData<int>(call) > 1 ? "repeat" : "r"}) || !isSound)
    return notCovered(tx, call);
  VarList args(call.positional.begin(), call.positional.end());
  VarList items;
  llvm::SmallVector<PyObject *, 4> values;
  for (std::size_t i = 0; i < args.size(); ++i) {
    if (i >= poolCount) {
      values.push_back(tx.arena.keep(VT_TRY(reify(tx, args[i]))));
      continue;
    }
    const auto first = static_cast<Py_ssize_t>(items.size());
    const VarList pool = VT_TRY(collectAsTuple(tx, args[i]));
    llvm::append_range(items, pool);
    args[i] = newTuple(tx, pool);
    values.push_back(tx.arena.keep(PyRef::steal(PyObject_CallFunction(
        asObject(&PyRange_Type), "nn", first, static_cast<Py_ssize_t>(items.size())))));
  }
  llvm::SmallVector<PyObject *, 1> names;
  for (const Keyword &given : call.keywords) {
    values.push_back(tx.arena.keep(VT_TRY(reify(tx, given.value))));
    names.push_back(given.name);
  }
  PyRef picker = PyRef::steal(
      PyObject_Vectorcall(call.callee, values.data(), args.size(), tupleOf(names).get()));
  if (!picker)
    return tx.raisePending();
  return tx.make<SelectionIterator>(asType(call.callee), std::move(picker), std::move(items),
                                    CallArgs{args, call.keywords});
}

Outcome chainFromIterable(Trace &tx, const Call &call) {
  static PyTypeObject *const chain = toolType("chain");
  if (call[0]->realized()->real() != asObject(chain))
    return notCovered(tx, call);
  return emulate(tx, chain, "iterator_tools.FlatChain"_helper, call.dropFirst());
}

Outcome nextGroup(Trace &tx, const Call &call) {
  static PyTypeObject *const grouper = toolType("_grouper");
  const VarList pair = VT_TRY(unpack(tx, VT_AWAIT(forwardToEngine(tx, call))));
  return newTuple(tx, {pair[0], EmulatedVariable::create(tx, grouper, pair[1])});
}

// One that is older than the region has no engine.
Outcome nextCount(Trace &tx, const Call &call) {
  auto *older = as<IteratorVariable>(call[0]);
  return older ? Outcome(older->next(tx)) : forwardToEngine(tx, call);
}

Outcome tee(Trace &tx, const Call &call) {
  static PyTypeObject *const branch = toolType("_tee");
  VarList branches =
      VT_TRY(unpack(tx, VT_TRY(makeEngine(tx, branch, "iterator_tools.tee"_helper, call))));
  for (Var &engine : branches)
    engine = EmulatedVariable::create(tx, branch, engine);
  return newTuple(tx, branches);
}

struct Tool {
  const char *name;
  const Helper *engine;
};

constexpr Tool kTools[] = {
    {"accumulate", "iterator_tools.Accumulate"_helper},
    {"chain", "iterator_tools.chain"_helper},
    {"compress", "iterator_tools.Compress"_helper},
    {"count", "iterator_tools.Count"_helper},
    {"cycle", "iterator_tools.Cycle"_helper},
    {"dropwhile", "iterator_tools.DropWhile"_helper},
    {"filterfalse", "iterator_tools.FilterFalse"_helper},
    {"groupby", "iterator_tools.GroupBy"_helper},
    {"islice", "iterator_tools.Slice"_helper},
    {"pairwise", "iterator_tools.Pairwise"_helper},
    {"repeat", "iterator_tools.Repeat"_helper},
    {"starmap", "iterator_tools.StarMap"_helper},
    {"takewhile", "iterator_tools.TakeWhile"_helper},
    {"zip_longest", "iterator_tools.ZipLongest"_helper},
};

constexpr ModelRow kSelections[] = {
    {"product", newSelection, 0, kAnyNumber, true, &kRowData<kAnyNumber>},
    {"permutations", newSelection, 0, 2, true, &kRowData<1>},
    {"combinations", newSelection, 0, 2, true, &kRowData<1>},
    {"combinations_with_replacement", newSelection, 0, 2, true, &kRowData<1>},
};

void addTool(ModelTable &table, const Tool &tool) {
  table.addFunctions("itertools", {{tool.name, newEmulated, 0, kAnyNumber, true, tool.engine}});
  addEmulatedIterator(table, toolType(tool.name));
}

} // namespace

void addItertoolsModels(ModelTable &table) {
  for (const Tool &tool : kTools)
    addTool(table, tool);
  if (cpython::kItertoolsHasBatched)
    addTool(table, {"batched", "iterator_tools.Batched"_helper});
  table.addFunctions("itertools", kSelections);
  for (const ModelRow &row : kSelections)
    addIteratorRows(table, toolType(row.name));
  table.addFunctions("itertools", {{"tee", tee, 1, 2}});
  addEmulatedIterator(table, toolType("_tee"));
  addEmulatedIterator(table, toolType("_grouper"));
  table.addMethods(toolType("chain"), {{"from_iterable", chainFromIterable, 2, 2}});
  table.addMethods(toolType("count"), {{"__next__", nextCount, 1, 1, false, "__next__"}});
  table.addMethods(toolType("groupby"), {{"__next__", nextGroup, 1, 1, false, "__next__"}});
  table.addMethods(toolType("repeat"),
                   {{"__length_hint__", forwardToEngine, 1, 1, false, "__length_hint__"}});
}

} // namespace vartrack
