#include "models/stdlib/warnings.h"

#include "guards/guard.h"
#include "models/modelling.h"
#include "models/stdlib/state.h"
#include "models/stdlib/warning_filters.h"
#include "side_effects/rebuilder.h"
#include "support/cpython_library_dialect.h"
#include "variables/builtin.h"
#include "variables/core/plain_data.h"
#include "variables/dict.h"
#include "variables/exception.h"
#include "variables/function.h"
#include "variables/list.h"
#include "variables/tuple.h"
#include "variables/user_defined_class.h"

#include <llvm/ADT/StringExtras.h>

namespace vartrack {

// The filters as the traced program sees them. Each change makes a new one.
struct WarningScope {
  Var module; // A WarningsModule.
  FilterChanges changes;
  ListVariable *log = nullptr;
  // The innermost catch_warnings that the trace has entered, and what its exit goes back to.
  Var manager = nullptr;
  const WarningScope *outer = nullptr;
};

namespace {

using enum WarningCourse;

// --- Keeping replay's changes out of the trace's sight.

class AreOtherLists final : public Predicate {
public:
  bool holds(llvm::ArrayRef<PyObject *> values) const override {
    return !llvm::is_contained(values, realWarningLog()) &&
           !llvm::is_contained(values, PyDict_GetItem(warningSettings(), "filters"_py));
  }
  std::string describe(llvm::ArrayRef<std::string> paths) const override {
    return fmt::format("unknown_to_warnings({})", llvm::join(paths, ", "));
  }
};

// The first argument of each effect. It cannot be rebuilt if the traced code has itself looked at
// what those effects change, so that CPython then makes the calls.
class WarningsModule final : public ExtensionVariable<WarningsModule> {
public:
  explicit WarningsModule(Trace &tx) : ExtensionVariable(&PyModule_Type), tx(tx) {}

protected:
  Result<ValueId> allocate(Rebuilder &out) override {
    if (usesSettings() || !guardLists())
      return out.cannotRebuild("the state of warnings, which the code also reads or writes itself");
    return out.constant(libraryObject("warnings", ""));
  }

private:
  bool usesSettings() const {
    auto *settings = as<DictVariable>(tx.records.trackers.lookup(warningSettings()));
    PyObject *const changed[] = {"filters"_py, "showwarning"_py, "_showwarnmsg_impl"_py};
    const auto isSetting = [&](const Source *source) {
      const auto *item = get_if<step::DictItem>(&source->step);
      return item && source->base == settings->source() && llvm::is_contained(changed, item->key);
    };
    return settings && (settings->isWritten() || llvm::any_of(tx.sources.all(), isSetting));
  }

  bool guardLists() const {
    VarList lists;
    for (const auto &[object, tracker] : tx.records.trackers)
      if (llvm::isa_and_nonnull<ListVariable>(tracker) && tracker->source())
        lists.push_back(tracker);
    llvm::sort(lists, [](Var a, Var b) { return a->serial() < b->serial(); });
    SourceList sources;
    llvm::SmallVector<PyObject *, 6> objects;
    for (Var list : lists) {
      sources.push_back(list->source());
      objects.push_back(list->real());
    }
    auto predicate = std::make_shared<AreOtherLists>();
    if (!predicate->holds(objects))
      return false;
    if (!sources.empty())
      tx.guards.holds(std::move(predicate), sources);
    return true;
  }

  Trace &tx;
};

void enterScope(Trace &tx, WarningScope scope) {
  tx.undo.assign(stdlibState(tx).warnings, tx.arena.make<WarningScope>(std::move(scope)));
}

const WarningScope &scopeOf(Trace &tx) {
  if (!stdlibState(tx).warnings)
    enterScope(tx, {tx.make<WarningsModule>(tx)});
  return *stdlibState(tx).warnings;
}

Outcome replayCall(Trace &tx, const Helper *helper, llvm::ArrayRef<Var> args) {
  effect::Invoke call = {preludeObject(helper), {scopeOf(tx).module}};
  if (!call.callable)
    return tx.fatal();
  llvm::append_range(call.args, args);
  tx.effects.record(std::move(call));
  return tx.none();
}

// --- Filters.

// _add_filter(*item, append)
Outcome addFilter(Trace &tx, const Call &call) {
  Var item = newTuple(tx, call.positional), append = keyword(call, "append");
  if (!append)
    return notCovered(tx, call);
  const bool atEnd = VT_TRY(truth(tx, append));
  WarningScope scope = scopeOf(tx);
  (atEnd ? scope.changes.after : scope.changes.before).push_back(VT_TRY(reify(tx, item)));
  enterScope(tx, std::move(scope));
  return replayCall(tx, "warning_calls.add_filter"_helper, {item, tx.boolean(atEnd)});
}

Outcome resetFilters(Trace &tx, const Call &) {
  WarningScope scope = scopeOf(tx);
  scope.changes = {.dropsRealFilters = true, .records = scope.changes.records};
  enterScope(tx, std::move(scope));
  return replayCall(tx, "warning_calls.reset_filters"_helper, {});
}

Outcome enterManager(Trace &tx, const Call &call) {
  Var manager = call[0]->realized();
  const auto part = [&](PyObject *name) { return tx.await(getAttr(tx, manager, name)); };
  Var module = VT_TRY(part("_module"_py))->realized();
  auto &entered = stdlibState(tx).enteredWarningManagers;
  if (module->real() != loadedModule("warnings") || entered.lookup(manager) ||
      VT_TRY(truth(tx, VT_TRY(part("_entered"_py)))))
    return notCovered(tx, call);
  tx.guards.isObject(module->source(), module->real());
  tx.accesses.identity(manager);
  entered.set(tx.undo, manager, true);

  const WarningScope &outer = scopeOf(tx);
  WarningScope scope = outer;
  scope.manager = manager;
  scope.outer = &outer;
  Var result = tx.none();
  if (VT_TRY(truth(tx, VT_TRY(part("_record"_py))))) {
    result = scope.log = ListVariable::create(tx);
    scope.changes.records = true;
  }
  enterScope(tx, std::move(scope));
  VT_AWAIT(replayCall(tx, "warning_calls.enter"_helper, {manager, result}));
  // Replay adds this filter twice, which is as good as once.
  if (Var filter = VT_TRY(part("_filter"_py)); !isNone(tx, filter))
    VT_TRY(awaitHelper(tx, "warning_calls.add_simple_filter"_helper, {{filter}}));
  return result;
}

Outcome exitManager(Trace &tx, const Call &call) {
  const WarningScope &scope = scopeOf(tx);
  if (scope.manager != call[0]->realized())
    return tx.unsupported(BreakReason::OpaqueObject,
                          "leaving a catch_warnings that was entered earlier");
  tx.undo.assign(stdlibState(tx).warnings, scope.outer);
  return replayCall(tx, "warning_calls.leave"_helper, {scope.manager});
}

// --- Warnings.

// Takes the category.
class TakesCourse final : public Predicate {
public:
  TakesCourse(WarningFacts facts, FilterChanges changes, WarningCourse course)
      : facts_(std::move(facts)), changes_(std::move(changes)), course_(course) {}

  bool holds(llvm::ArrayRef<PyObject *> values) const override {
    return courseOf(asType(values[0]), facts_, changes_) == course_;
  }
  std::string describe(llvm::ArrayRef<std::string> paths) const override {
    // In the order of WarningCourse.
    constexpr const char *kNames[] = {"ignore", "raise", "record", "pass", "hook", "undecided"};
    return fmt::format("warning_filters({}) == '{}'", paths[0], kNames[static_cast<int>(course_)]);
  }
  std::string found(llvm::ArrayRef<PyObject *>) const override { return "other filters or hooks"; }

private:
  WarningFacts facts_;
  FilterChanges changes_;
  WarningCourse course_;
};

// One call of warnings.warn.
class WarningCall {
public:
  WarningCall(Trace &tx, const Call &call) : tx(tx), call_(call) {}

  Outcome run() {
    const std::string_view names[] = {"message", "category", "stacklevel", "source"};
    const CallArgs args = call_;
    auto keywords = llvm::to_vector<4>(args.keywords);
    if (cpython::kWarnSkipsFiles)
      llvm::erase_if(keywords, [](const Keyword &k) { return k.name == "skip_file_prefixes"_py; });
    VT_TRY(checkParameters(tx, {{args.positional, keywords}, call_.callee}, names, 1));
    Var source = args.find(3, "source");
    source_ = source ? source : tx.none();
    VT_TRY(readMessage());
    VT_TRY(findPlace());
    return follow(guardedCourse());
  }

private:
  Status readMessage() {
    message_ = call_.find(0, "message");
    Var category = call_.find(1, "category");
    if (exactType(tx, message_) == &PyUnicode_Type) {
      text_ = message_;
      category_ = category && !isNone(tx, category) ? as<UserDefinedClassVariable>(category)
                                                    : tx.classFor(asType(PyExc_UserWarning));
    } else if (auto *instance = as<ExceptionVariable>(message_)) {
      category_ = instance->classOf(tx);
      auto *args = as<TupleVariable>(instance->member(tx, ExceptionVariable::kArgs));
      if (args && sizeOf(tx, args) == 1 && exactType(tx, args->itemAt(tx, 0)) == &PyUnicode_Type)
        text_ = args->itemAt(tx, 0);
    }
    if (!text_ || !category_ || category_->isVirtual() ||
        category_->classOf(tx)->type() != &PyType_Type ||
        !category_->derivesFrom(tx, tx.classFor(asType(PyExc_Warning))))
      return notCovered(tx, call_);
    // Python makes an instance of a text, and a text of an instance.
    const auto inherits = [&](PyObject *name) {
      return llvm::isa_and_nonnull<BuiltinVariable>(category_->lookup(tx, name));
    };
    if (text_ == message_ ? inherits("__new__"_py) && inherits("__init__"_py)
                          : inherits("__str__"_py))
      return done;
    return notCovered(tx, call_);
  }

  Status findPlace() {
    Var given = call_.find(2, "stacklevel");
    level_ = given ? VT_TRY(sizeArgument(tx, given)) : 1;
    prefixes_ = keyword(call_, "skip_file_prefixes");
    const PyRef prefixes = prefixes_ ? VT_TRY(reify(tx, prefixes_)) : tupleOf({});
    const auto isText = [](PyObject *item) { return PyUnicode_CheckExact(item); };
    const auto frames = tx.runner->frames();
    if (frames.empty() || !PyTuple_Check(prefixes.get()) ||
        !llvm::all_of(itemsOf(prefixes.get()), isText))
      return notCovered(tx, call_);
    level_ = std::max<Py_ssize_t>(level_, itemsOf(prefixes.get()).empty() ? 1 : 2);
    for (const FrameView &frame : llvm::reverse(frames)) {
      const std::string_view file = textOf(fileOf(frame));
      if (&frame != &frames.back() && llvm::any_of(itemsOf(prefixes.get()), [&](PyObject *prefix) {
            return file.starts_with(textOf(prefix));
          }))
        continue;
      if (--level_ == 0)
        return placeIn(frame);
    }
    return done;
  }

  static PyObject *fileOf(const FrameView &frame) {
    return reinterpret_cast<PyCodeObject *>(frame.code)->co_filename;
  }

  Status placeIn(const FrameView &frame) {
    globals_ = as<FunctionVariable>(frame.function)->globals(tx);
    Var name = globals_->lookupName(tx, "__name__"_py);
    PyObject *module = name ? constantValue(name) : "<string>"_py;
    if (!module || !PyUnicode_Check(module))
      return notCovered(tx, call_);
    facts_ = {{}, PyRef::borrow(module), frame.line};
    file_ = fileOf(frame);
    return done;
  }

  WarningCourse guardedCourse() {
    const FilterChanges &changes = scopeOf(tx).changes;
    WarningCourse course = courseOf(category_->type(), facts_, changes);
    // The text may hold numbers that change, and is guarded only if a filter must see it.
    if (course == Unknown) {
      facts_.text = PyRef::borrow(constantValue(text_));
      course = courseOf(category_->type(), facts_, changes);
    }
    tx.guards.holds(std::make_shared<TakesCourse>(facts_, changes, course),
                    {tx.sources.pinned(category_->real())});
    return course;
  }

  Outcome follow(WarningCourse course) {
    if (course == Nothing)
      return tx.none();
    if (course == Raise) {
      tx.effects.record(effect::WriteBack{scopeOf(tx).module}); // Only for its check.
      return raiseInstance(tx, as<ExceptionVariable>(VT_TRY(instance())));
    }
    if (course == Record && globals_)
      return tx.await(callHelper(
          tx, "warning_calls.record"_helper,
          {{scopeOf(tx).log, VT_TRY(instance()), category_, tx.pinned(file_), line(), source_}}));
    if (course == Show || (course == ShowByHook && tx.options.fullgraph))
      return showAtReplay();
    return tx.unsupported(BreakReason::SideEffectCall, "a warning that {}",
                          course == ShowByHook ? "goes to the program's own showwarning"
                                               : "only Python can tell the fate of");
  }

  Outcome showAtReplay() {
    if (globals_)
      return replayCall(tx, "warning_calls.warn_at"_helper,
                        {message_, category_, source_, tx.pinned(file_), line(),
                         tx.pinned(facts_.module.get()), globals_});
    return replayCall(tx, "warning_calls.warn_in_caller"_helper,
                      {message_, category_, source_, tx.integer(level_),
                       prefixes_ ? prefixes_ : newTuple(tx, {})});
  }

  Result<Var> instance() {
    return text_ == message_ ? tx.await(call(tx, category_, {{text_}})) : message_;
  }
  Var line() { return tx.integer(facts_.line.value_or(0)); }

  Trace &tx;
  const Call &call_;
  Var message_ = nullptr, text_ = nullptr, source_ = nullptr, prefixes_ = nullptr;
  UserDefinedClassVariable *category_ = nullptr;
  WarningFacts facts_;
  // The frame that it names is a traced one if there are globals; else so many levels above those.
  DictVariable *globals_ = nullptr;
  PyObject *file_ = nullptr;
  Py_ssize_t level_ = 0;
};

Outcome warn(Trace &tx, const Call &call) { return WarningCall(tx, call).run(); }

// Python 3.14 can keep the filters in a context variable, which is left to it.
bool filtersAreGlobal() {
  const PyRef flag = attributeOf(PySys_GetObject("flags"), "context_aware_warnings"_py);
  dismiss({PyExc_AttributeError});
  return !flag || PyObject_IsTrue(flag.get()) == 0;
}

} // namespace

bool changedWarningFilters(Trace &tx) {
  const StdlibState *state = tx.components.stdlib.made;
  return state && state->warnings && state->warnings->changes.any();
}

void addWarningModels(ModelTable &table) {
  addEach(table, "_warnings", "warn warn_explicit", sideEffectFunction);
  if (filtersAreGlobal())
    table.addFunctions("warnings", {{"warn", warn, 0, kAnyNumber, true},
                                    {"_add_filter", addFilter, 5, 5, true},
                                    {"resetwarnings", resetFilters, 0, 0},
                                    {"catch_warnings.__enter__", enterManager, 1, 1},
                                    {"catch_warnings.__exit__", exitManager, 1}});
}

} // namespace vartrack
