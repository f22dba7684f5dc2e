#include "sources/source.h"

#include "sources/follow.h"
#include "support/text.h"

#include <llvm/ADT/Hashing.h>

namespace vartrack {
namespace {

template <class T> std::uintptr_t bits(T *pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

// Tells the kinds of step apart in the interning key. Readers stand for themselves.
enum Tag : std::uintptr_t {
  kSlot = 1,
  kPinned,
  kDictItem,
  kDictItemAt,
  kItem,
  kDict,
  kTypeAttr,
  kMember
};

std::uint64_t hashOfKey(PyObject *key) {
  const Py_hash_t hash = key ? PyObject_Hash(key) : 0;
  if (hash == -1)
    PyErr_Clear();
  return static_cast<std::uint64_t>(hash);
}

} // namespace

const Source *SourceTable::add(const Source *base, Step step, std::uint64_t stepHash) {
  constexpr std::uint64_t kOdd = 0x9E3779B97F4A7C15;
  const std::uint64_t mixed = ((base ? base->pathHash : 0) + step.index() + 1) * kOdd ^ stepHash;
  // The top bit stays clear, because DenseMap reserves the largest keys.
  const std::uint64_t pathHash = ((mixed ^ (mixed >> 29)) * kOdd) >> 1;
  const auto id = static_cast<std::uint32_t>(sources_.size());
  return sources_.emplace_back(arena_.make<Source>(Source{base, std::move(step), id, pathHash}));
}

// One object for all equal keys, so that their addresses can be compared.
PyObject *SourceTable::canonical(PyObject *key) {
  if (!key || (PyUnicode_CheckExact(key) && PyUnicode_CHECK_INTERNED(key)))
    return key;
  if (PyUnicode_CheckExact(key)) {
    PyObject *interned = Py_NewRef(key);
    PyUnicode_InternInPlace(&interned);
    return arena_.keep(PyRef::steal(interned));
  }
  if (!canonicalKeys_)
    canonicalKeys_ = PyRef::steal(PyDict_New());
  PyObject *known = canonicalKeys_ ? PyDict_SetDefault(canonicalKeys_.get(), key, key) : nullptr;
  if (!known)
    PyErr_Clear();
  // 1, 1.0 and True are equal, yet a function may tell them apart.
  return known && sameConstant(known, key) ? known : key;
}

const Source *SourceTable::slot(std::uint32_t index) {
  const Source *&known = interned_[{nullptr, kSlot, index}];
  if (!known) {
    const bool named = index < slotNames_.size();
    const std::size_t name = named ? std::hash<std::string>()(slotNames_[index]) : 0;
    known = add(nullptr, step::Slot{index}, name + index);
  }
  return known;
}

const Source *SourceTable::pinned(PyObject *object) {
  const Source *&known = interned_[{nullptr, kPinned, bits(object)}];
  // An object that died while tracing may have left its address to another.
  if (!known || get_if<step::Pinned>(&known->step)->object.get() != object)
    known = add(nullptr, step::Pinned{WeakRef(object)}, bits(object));
  return known;
}

const Source *SourceTable::dictItem(const Source *dict, PyObject *key) {
  key = canonical(key);
  const Source *&known = interned_[{dict, kDictItem, bits(key)}];
  if (!known)
    known = add(dict, step::DictItem{arena_.keep(key)}, hashOfKey(key));
  return known;
}

const Source *SourceTable::dictItemAt(const Source *dict, const Source *key) {
  const Source *&known = interned_[{dict, kDictItemAt, bits(key)}];
  if (!known)
    known = add(dict, step::DictItemAt{key}, key->pathHash);
  return known;
}

const Source *SourceTable::item(const Source *sequence, Py_ssize_t index) {
  const auto code = static_cast<std::uintptr_t>(index);
  const Source *&known = interned_[{sequence, kItem, code}];
  if (!known)
    known = add(sequence, step::Item{index}, code);
  return known;
}

const Source *SourceTable::instanceDict(const Source *object) {
  const Source *&known = interned_[{object, kDict, 0}];
  if (!known)
    known = add(object, step::InstanceDict{}, 0);
  return known;
}

const Source *SourceTable::typeAttr(const Source *type, PyObject *name) {
  name = canonical(name);
  const Source *&known = interned_[{type, kTypeAttr, bits(name)}];
  if (!known)
    known = add(type, step::TypeAttr{arena_.keep(name)}, hashOfKey(name));
  return known;
}

const Source *SourceTable::member(const Source *object, PyTypeObject *owner, Py_ssize_t offset,
                                  PyObject *name) {
  const Source *ownerSource = pinned(asObject(owner));
  const auto code = static_cast<std::uintptr_t>(offset);
  const Source *&known = interned_[{object, kMember, code}];
  if (!known)
    known = add(object, step::Member{ownerSource, offset, arena_.keep(name)}, code);
  return known;
}

const Source *SourceTable::derived(const Source *base, const Reader &reader, PyObject *key) {
  key = canonical(key);
  const Source *&known = interned_[{base, bits(&reader), bits(key)}];
  if (!known)
    known = add(base, step::Derived{&reader, arena_.keep(key)}, bits(&reader) + hashOfKey(key));
  return known;
}

const Source *SourceTable::call(const Source *function, PyObject *args) {
  const PyRef none = args ? PyRef() : tupleOf({});
  return derived(function, kCallReader, args ? args : none.get());
}

const Source *SourceTable::typeOf(const Source *object) { return derived(object, kTypeReader); }

const Source *SourceTable::length(const Source *container) {
  return derived(container, kLengthReader);
}

void SourceTable::nameSlot(std::uint32_t index, std::string name) {
  if (slotNames_.size() <= index)
    slotNames_.resize(index + 1);
  slotNames_[index] = std::move(name);
}

void SourceTable::relabelSlot(std::uint32_t index, std::string name) {
  slot(index);
  nameSlot(index, std::move(name));
}

void SourceTable::seal() {
  interned_.shrink_and_clear();
  canonicalKeys_ = {};
}

int SourceTable::traverse(visitproc visit, void *arg) const {
  for (const Source *source : sources_)
    if (const auto *pin = get_if<step::Pinned>(&source->step))
      if (!PyWeakref_CheckRefExact(pin->object.holder()))
        Py_VISIT(pin->object.holder());
  return 0;
}

} // namespace vartrack
