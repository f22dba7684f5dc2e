// guards/plain_check.cpp: checking and describing one fact at a time.
#include "guards/guard.h"

#include "guards/keys.h"
#include "support/text.h"

#include <llvm/ADT/STLExtras.h>

namespace vartrack {
namespace {

constexpr std::size_t kMostPathsShown = 6;

struct Values {
  Values(llvm::ArrayRef<const Source *> sources, llvm::ArrayRef<PyObject *> slots) {
    for (const Source *source : sources)
      borrowed.push_back(owned.emplace_back(evaluate(source, slots)).get());
  }
  bool complete() const { return !llvm::is_contained(borrowed, nullptr); }

  llvm::SmallVector<PyRef, 4> owned;
  llvm::SmallVector<PyObject *, 4> borrowed;
};

bool allDistinct(const fact::Distinct &distinct, llvm::ArrayRef<PyObject *> slots) {
  const Values subjects(distinct.subjects, slots);
  const Values others(distinct.others, slots);
  if (!subjects.complete() || !others.complete())
    return false;
  const llvm::DenseSet<PyObject *> seen(subjects.borrowed.begin(), subjects.borrowed.end());
  return seen.size() == subjects.borrowed.size() &&
         llvm::none_of(others.borrowed, [&](PyObject *other) { return seen.contains(other); });
}

std::string listPaths(llvm::ArrayRef<const Source *> list, const SourceTable &sources) {
  std::string text;
  for (const Source *source : list.take_front(kMostPathsShown))
    text += (text.empty() ? "" : ", ") + sources.describe(source);
  if (list.size() > kMostPathsShown)
    text += fmt::format(", ... {} more", list.size() - kMostPathsShown);
  return text;
}

} // namespace

bool holds(const Guard &guard, llvm::ArrayRef<PyObject *> slots) {
  const PyRef held = evaluate(guard.source, slots);
  PyObject *value = held.get();
  const auto at = [&](const Source *source) { return evaluate(source, slots); };
  return match(
      guard.fact, [&](const fact::Present &) { return value != nullptr; },
      [&](const fact::Absent &) { return value == nullptr; },
      [&](const fact::NotNone &) { return value && value != Py_None; },
      [&](const fact::HasType &f) { return value && asObject(Py_TYPE(value)) == at(f.type).get(); },
      [&](const fact::Is &f) { return value && value == at(f.other).get(); },
      [&](const fact::IsNot &f) { return value != at(f.other).get(); },
      [&](const fact::Equals &f) { return sameConstant(f.value.get(), value); },
      [&](const fact::HasLength &f) { return value && storedLength(value) == f.length; },
      [&](const fact::HasKeys &f) { return hasKeysInOrder(value, f.keys.get()); },
      [&](const fact::Distinct &f) { return allDistinct(f, slots); },
      [&](const fact::Holds &f) {
        const Values values(f.sources, slots);
        return values.complete() && f.predicate->holds(values.borrowed);
      });
}

std::string describe(const Guard &guard, const SourceTable &sources) {
  const std::string path = sources.describe(guard.source);
  const auto of = [&](const Source *source) { return sources.describe(source); };
  return match(
      guard.fact, [&](const fact::Present &) { return fmt::format("exists({})", path); },
      [&](const fact::Absent &) { return fmt::format("not exists({})", path); },
      [&](const fact::NotNone &) { return fmt::format("{} is not None", path); },
      [&](const fact::HasType &f) { return fmt::format("type({}) is {}", path, of(f.type)); },
      [&](const fact::Is &f) { return fmt::format("{} is {}", path, of(f.other)); },
      [&](const fact::IsNot &f) { return fmt::format("{} is not {}", path, of(f.other)); },
      [&](const fact::Equals &f) {
        const bool singleton = f.value.get() == Py_None || PyBool_Check(f.value.get());
        return fmt::format("{} {} {}", path, singleton ? "is" : "==", show(f.value.get()));
      },
      [&](const fact::HasLength &f) { return fmt::format("len({}) == {}", path, f.length); },
      [&](const fact::HasKeys &f) {
        return fmt::format("tuple({}) == {}", path, show(f.keys.get()));
      },
      [&](const fact::Distinct &f) {
        const std::string subjects = listPaths(f.subjects, sources);
        if (f.others.empty())
          return fmt::format("distinct({})", subjects);
        return fmt::format("distinct({}, others=[{}])", subjects, listPaths(f.others, sources));
      },
      [&](const fact::Holds &f) {
        llvm::SmallVector<std::string, 2> paths;
        for (const Source *source : f.sources)
          paths.push_back(of(source));
        return f.predicate->describe(paths);
      });
}

std::string describeFound(const Guard &guard, llvm::ArrayRef<PyObject *> slots) {
  if (const auto *custom = get_if<fact::Holds>(&guard.fact)) {
    const Values values(custom->sources, slots);
    return values.complete() ? custom->predicate->found(values.borrowed) : "nothing";
  }
  if (get_if<fact::Distinct>(&guard.fact))
    return "one object in two of these places";
  const PyRef value = evaluate(guard.source, slots);
  if (value && get_if<fact::HasType>(&guard.fact))
    return Py_TYPE(value.get())->tp_name;
  if (value && get_if<fact::HasLength>(&guard.fact))
    return fmt::format("{}", storedLength(value.get()));
  if (value && get_if<fact::HasKeys>(&guard.fact))
    return show(keysInOrder(value.get()).get());
  return show(value.get());
}

} // namespace vartrack
