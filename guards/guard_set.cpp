// guards/guard_set.cpp: recording facts, each once.
#include "guards/guard.h"

#include "support/cpython.h"

namespace vartrack {
namespace {

// The bit that stands for a kind of fact in GuardSet::kindsBySource_.
template <class F> std::size_t kindOf() { return boost::mp11::mp_find<Fact, F>::value; }

} // namespace

std::string Predicate::found(llvm::ArrayRef<PyObject *> values) const {
  std::string text;
  for (PyObject *value : values)
    text += (text.empty() ? "" : ", ") + show(value);
  return text;
}

bool GuardSet::isNew(const Source *source, std::size_t kind, const Source *other) {
  if (other)
    return pairs_.insert({source, other, static_cast<unsigned>(kind)}).second;
  if (kindsBySource_.size() <= source->id)
    kindsBySource_.resize(std::size_t{source->id} * 2 + 1);
  std::uint16_t &kinds = kindsBySource_[source->id];
  const auto bit = static_cast<std::uint16_t>(1U << kind);
  return (std::exchange(kinds, kinds | bit) & bit) == 0;
}

void GuardSet::add(const Source *source, Fact fact) {
  if (reliance_.file && (guards_.empty() || guards_.back().reliance.file != reliance_.file))
    files_.try_emplace(reliance_.file, PyRef::borrow(reliance_.file));
  guards_.push_back({source, std::move(fact), reliance_});
}

void GuardSet::present(const Source *source) {
  if (isNew(source, kindOf<fact::Present>()))
    add(source, fact::Present{});
}

void GuardSet::absent(const Source *source) {
  if (isNew(source, kindOf<fact::Absent>()))
    add(source, fact::Absent{});
}

void GuardSet::notNone(const Source *source) {
  if (isNew(source, kindOf<fact::NotNone>()))
    add(source, fact::NotNone{});
}

void GuardSet::hasType(const Source *source, PyTypeObject *type) {
  if (isPinned(source) && cpython::isImmutableType(type))
    return;
  if (isNew(source, kindOf<fact::HasType>()))
    add(source, fact::HasType{sources_.pinned(asObject(type))});
}

void GuardSet::isObject(const Source *source, PyObject *object) {
  if (!isPinned(source) && isNew(source, kindOf<fact::Is>()))
    add(source, fact::Is{sources_.pinned(object)});
}

void GuardSet::same(const Source *source, const Source *other) {
  if (isPinned(source))
    std::swap(source, other);
  if (source != other && isNew(source, kindOf<fact::Is>(), other))
    add(source, fact::Is{other});
}

void GuardSet::different(const Source *source, const Source *other) {
  if (source->id < other->id)
    std::swap(source, other);
  if (!(isPinned(source) && isPinned(other)) && isNew(source, kindOf<fact::IsNot>(), other))
    add(source, fact::IsNot{other});
}

void GuardSet::equals(const Source *source, PyObject *constant) {
  if (!isPinned(source) && isNew(source, kindOf<fact::Equals>()))
    add(source, fact::Equals{PyRef::borrow(constant)});
}

void GuardSet::hasLength(const Source *source, Py_ssize_t length) {
  if (isNew(source, kindOf<fact::HasLength>()))
    add(source, fact::HasLength{length});
}

void GuardSet::hasKeys(const Source *source, PyObject *keys) {
  if (PyTuple_GET_SIZE(keys) == 0)
    hasLength(source, 0);
  else if (isNew(source, kindOf<fact::HasKeys>()))
    add(source, fact::HasKeys{PyRef::borrow(keys)});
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
  kindsBySource_ = {};
  pairs_ = {};
  reliance_ = {};
}

} // namespace vartrack
