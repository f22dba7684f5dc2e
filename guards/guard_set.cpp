// guards/guard_set.cpp: recording facts, each once.
#include "guards/guard.h"

#include "support/cpython.h"
#include "support/faults.h"

namespace vartrack {
namespace {

constexpr auto kAny = [](const auto &) { return true; };

template <class F> unsigned kindOf() { return boost::mp11::mp_find<Fact, F>::value; }

bool pins(const Source *source, PyObject *object) {
  return get_if<step::Pinned>(&source->step)->object.get() == object;
}

const std::type_info &classOf(const Fact &fact) {
  if (const auto *custom = get_if<fact::Holds>(&fact)) {
    const Predicate &predicate = *custom->predicate;
    return typeid(predicate);
  }
  return *match(fact, [](const auto &plain) { return &typeid(plain); });
}

} // namespace

std::string Predicate::found(llvm::ArrayRef<PyObject *> values) const {
  std::string text;
  for (PyObject *value : values)
    text += (text.empty() ? "" : ", ") + show(value);
  return text;
}

template <class F, class Fits> bool GuardSet::has(const Source *source, Fits fits) const {
  std::uint32_t link = source->id < lastBySource_.size() ? lastBySource_[source->id] : 0;
  for (; link != 0; link = earlierByGuard_[link - 1])
    if (const F *known = get_if<F>(&guards_[link - 1].fact); known && fits(*known))
      return true;
  return false;
}

void GuardSet::addAbout(const Source *source, Fact fact) {
  const std::size_t place = guards_.size();
  add(source, std::move(fact));
  if (guards_.size() == place)
    return;
  if (lastBySource_.size() <= source->id)
    lastBySource_.resize(std::size_t{source->id} * 2 + 1);
  if (earlierByGuard_.size() <= place)
    earlierByGuard_.resize(place * 2 + 1);
  earlierByGuard_[place] = std::exchange(lastBySource_[source->id], place + 1);
}

void GuardSet::add(const Source *source, Fact fact) {
  if (isLeftOut(classOf(fact)))
    return;
  if (reliance_.file && (guards_.empty() || guards_.back().reliance.file != reliance_.file))
    files_.try_emplace(reliance_.file, PyRef::borrow(reliance_.file));
  guards_.push_back({source, std::move(fact), reliance_});
}

void GuardSet::present(const Source *source) {
  if (!has<fact::Present>(source, kAny))
    addAbout(source, fact::Present{});
}

void GuardSet::absent(const Source *source) {
  if (!has<fact::Absent>(source, kAny))
    addAbout(source, fact::Absent{});
}

void GuardSet::notNone(const Source *source) {
  if (!has<fact::NotNone>(source, kAny))
    addAbout(source, fact::NotNone{});
}

void GuardSet::hasType(const Source *source, PyTypeObject *type) {
  if (isPinned(source) && cpython::isImmutableType(type))
    return;
  if (!has<fact::HasType>(source, [&](auto &known) { return pins(known.type, asObject(type)); }))
    addAbout(source, fact::HasType{sources_.pinned(asObject(type))});
}

void GuardSet::isObject(const Source *source, PyObject *object) {
  if (!isPinned(source) &&
      !has<fact::Is>(source, [&](auto &known) { return pins(known.other, object); }))
    addAbout(source, fact::Is{sources_.pinned(object)});
}

void GuardSet::same(const Source *source, const Source *other) {
  if (isPinned(source))
    std::swap(source, other);
  if (source != other && pairs_.insert({source, other, kindOf<fact::Is>()}).second)
    add(source, fact::Is{other});
}

void GuardSet::different(const Source *source, const Source *other) {
  if (source->id < other->id)
    std::swap(source, other);
  if (!(isPinned(source) && isPinned(other)) &&
      pairs_.insert({source, other, kindOf<fact::IsNot>()}).second)
    add(source, fact::IsNot{other});
}

void GuardSet::equals(const Source *source, PyObject *constant) {
  if (!isPinned(source) && !has<fact::Equals>(source, [&](auto &known) {
        return sameConstant(known.value.get(), constant);
      }))
    addAbout(source, fact::Equals{PyRef::borrow(constant)});
}

void GuardSet::hasLength(const Source *source, Py_ssize_t length) {
  if (!has<fact::HasLength>(source, [&](auto &known) { return known.length == length; }))
    addAbout(source, fact::HasLength{length});
}

void GuardSet::hasKeys(const Source *source, PyObject *keys) {
  if (PyTuple_GET_SIZE(keys) == 0)
    hasLength(source, 0);
  else if (!has<fact::HasKeys>(source,
                               [&](auto &known) { return sameConstant(known.keys.get(), keys); }))
    addAbout(source, fact::HasKeys{PyRef::borrow(keys)});
}

void GuardSet::distinct(SourceList subjects, SourceList others) {
  if (!subjects.empty() && subjects.size() + others.size() > 1)
    add(nullptr, fact::Distinct{std::move(subjects), std::move(others)});
}

void GuardSet::holds(std::shared_ptr<const Predicate> predicate,
                     llvm::ArrayRef<const Source *> sources) {
  add(nullptr, fact::Holds{std::move(predicate), {sources.begin(), sources.end()}});
}

void GuardSet::seal() {
  lastBySource_ = std::vector<std::uint32_t>();
  earlierByGuard_ = std::vector<std::uint32_t>();
  pairs_ = {};
  reliance_ = {};
}

} // namespace vartrack
