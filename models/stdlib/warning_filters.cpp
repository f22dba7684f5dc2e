#include "models/stdlib/warning_filters.h"

#include <llvm/ADT/STLExtras.h>

namespace vartrack {
namespace {

enum class Applies : std::uint8_t { No, Maybe, Yes };

// A set of these holds what the filters may decide.
constexpr unsigned kIgnore = 1, kError = 2, kAlways = 4, kUnlessRepeated = 8, kInvalid = 16;

unsigned actionNamed(PyObject *name) {
  constexpr std::pair<std::string_view, unsigned> kActions[] = {
      {"ignore", kIgnore},        {"default", kUnlessRepeated}, {"always", kAlways},
      {"error", kError},          {"once", kUnlessRepeated},    {"all", kAlways},
      {"module", kUnlessRepeated}};
  const std::string_view text = name && PyUnicode_CheckExact(name) ? textOf(name) : "";
  const auto *found = llvm::find_if(kActions, [&](const auto &row) { return row.first == text; });
  return found == std::end(kActions) ? kInvalid : found->second;
}

Applies surely(bool answer) { return answer ? Applies::Yes : Applies::No; }

Applies matchesText(PyObject *pattern, PyObject *text) {
  if (pattern == Py_None)
    return Applies::Yes;
  if (!text)
    return Applies::Maybe;
  if (PyUnicode_CheckExact(pattern))
    return surely(PyUnicode_Compare(pattern, text) == 0);
  if (asObject(Py_TYPE(pattern)) != loadedObject("re", "Pattern"))
    return Applies::Maybe;
  const PyRef match = PyRef::steal(PyObject_CallMethodOneArg(pattern, "match"_py, text));
  dismissRefusal();
  return match ? surely(match.get() != Py_None) : Applies::Maybe;
}

Applies matchesLine(PyObject *wanted, std::optional<long> line) {
  int overflow = 0;
  const long number = PyLong_AsLongAndOverflow(wanted, &overflow);
  return number == 0 ? Applies::Yes : line ? surely(number == *line) : Applies::Maybe;
}

class FilterWalk {
public:
  FilterWalk(PyTypeObject *category, const WarningFacts &facts)
      : category_(category), facts_(facts) {}

  void visit(PyObject *filter) {
    if (settled_)
      return;
    const llvm::ArrayRef<PyObject *> parts =
        PyTuple_Check(filter) ? itemsOf(filter) : llvm::ArrayRef<PyObject *>();
    if (parts.size() != 5 || !PyType_Check(parts[2]) || !PyLong_Check(parts[4]))
      return settle(kInvalid);
    // A metaclass may have a __subclasscheck__.
    Applies applies = Py_IS_TYPE(parts[2], &PyType_Type)
                          ? surely(PyType_IsSubtype(category_, asType(parts[2])) != 0)
                          : Applies::Maybe;
    if (applies != Applies::No)
      applies = std::min({applies, matchesLine(parts[4], facts_.line),
                          matchesText(parts[3], facts_.module.get()),
                          matchesText(parts[1], facts_.text.get())});
    if (applies != Applies::No)
      actions_ |= actionNamed(parts[0]);
    settled_ = applies == Applies::Yes;
  }

  void settle(unsigned action) {
    if (!std::exchange(settled_, true))
      actions_ |= action;
  }

  unsigned actions() const { return actions_; }

private:
  PyTypeObject *category_;
  const WarningFacts &facts_;
  unsigned actions_ = 0;
  bool settled_ = false;
};

PyObject *setting(PyObject *name) { return PyDict_GetItem(warningSettings(), name); }

unsigned possibleActions(PyTypeObject *category, const WarningFacts &facts,
                         const FilterChanges &changes) {
  FilterWalk walk(category, facts);
  for (const PyRef &filter : llvm::reverse(changes.before))
    walk.visit(filter.get());
  const PyRef real = PyRef::borrow(setting("filters"_py));
  if (!real || !PyList_Check(real.get()))
    return kInvalid;
  // A match can run a signal handler, and that can change the list.
  for (Py_ssize_t i = 0; !changes.dropsRealFilters && i < PyList_GET_SIZE(real.get()); ++i)
    walk.visit(PyRef::borrow(PyList_GET_ITEM(real.get(), i)).get());
  for (const PyRef &filter : changes.after)
    walk.visit(filter.get());
  walk.settle(actionNamed(setting("defaultaction"_py)));
  return walk.actions();
}

bool isPythonsOwn(PyObject *function) {
  return isFunctionOf(function, "warnings") || isFunctionOf(function, "_py_warnings");
}

// Traced code cannot see what a stream or a logger was given, so those may get it late.
bool showsPlainly() {
  PyObject *show = setting("showwarning"_py);
  if (!isPythonsOwn(show))
    return isFunctionOf(show, "logging");
  return isPythonsOwn(setting("_showwarnmsg_impl"_py)) || realWarningLog();
}

} // namespace

PyObject *warningSettings() {
  static PyObject *const settings = libraryObject("warnings", "__dict__");
  return settings;
}

PyObject *realWarningLog() {
  PyObject *sink = setting("_showwarnmsg_impl"_py);
  PyObject *owner = sink && PyCFunction_Check(sink) ? PyCFunction_GET_SELF(sink) : nullptr;
  return owner && PyList_CheckExact(owner) ? owner : nullptr;
}

WarningCourse courseOf(PyTypeObject *category, const WarningFacts &facts,
                       const FilterChanges &changes) {
  using enum WarningCourse;
  const unsigned actions = possibleActions(category, facts, changes);
  if ((actions & (kError | kInvalid)) != 0)
    return actions == kError ? Raise : Unknown;
  if (changes.records)
    return actions == kIgnore ? Nothing : actions == kAlways ? Record : Unknown;
  // Python asks the filters again at replay, so one region serves whether or not they ignore it.
  return actions == kIgnore || showsPlainly() ? Show : ShowByHook;
}

} // namespace vartrack
