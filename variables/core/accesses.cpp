#include "variables/core/accesses.h"

#include "guards/guard.h"

#include <llvm/ADT/MapVector.h>

namespace vartrack {
namespace {

std::uint64_t maskOf(std::optional<Py_hash_t> key) {
  return key ? std::uint64_t{1} << (scatter(static_cast<std::uint64_t>(*key)) >> 58) : UINT64_MAX;
}

bool areNamesakes(PyObject *one, PyObject *other) {
  const auto nameOf = [](PyObject *type) {
    return reinterpret_cast<PyHeapTypeObject *>(type)->ht_qualname;
  };
  return other && PyType_Check(other) && PyType_HasFeature(asType(other), Py_TPFLAGS_HEAPTYPE) &&
         PyUnicode_Compare(nameOf(one), nameOf(other)) == 0;
}

// Classes that are guarded by name and layout must be told from their namesakes: see
// variables/core/renewed_class.h.
void guardRenewedClasses(GuardSet &guards, llvm::ArrayRef<Var> classes) {
  SourceList renewed, pinned;
  for (Var cls : classes)
    renewed.push_back(cls->source());
  for (const Source *source : guards.sources().all().vec()) {
    const auto *pin = get_if<step::Pinned>(&source->step);
    PyObject *object = pin ? pin->object.get() : nullptr;
    if (const auto *same = llvm::find_if(classes, [&](Var cls) { return cls->real() == object; });
        same != classes.end())
      guards.same((*same)->source(), source);
    else if (llvm::any_of(classes, [&](Var cls) { return areNamesakes(cls->real(), object); }))
      pinned.push_back(source);
  }
  guards.distinct(std::move(renewed), std::move(pinned));
}

} // namespace

// Null for what the trace made, which nothing outside can alias.
Accesses::Access *Accesses::accessOf(Var object) {
  if (!object->source())
    return nullptr;
  if (object->accessIndex_ == 0) {
    accesses_.push_back({object});
    object->accessIndex_ = static_cast<std::uint32_t>(accesses_.size());
  }
  return &accesses_[object->accessIndex_ - 1];
}

void Accesses::read(Var object, std::optional<Py_hash_t> key) {
  if (!key)
    log_.readContents(object);
  if (Access *access = accessOf(object))
    access->read |= maskOf(key);
}

void Accesses::write(Var object, std::optional<Py_hash_t> key) {
  if (auditing && auditsLeft_-- > 0)
    undo_.onRollback(
        [object, before = object->fingerprint()] { VT_VERIFY(object->fingerprint() == before); });
  // A part that is made on first use is as old as its whole; a real object is older than all.
  const VariableTracker *whole = object->owner() ? object->owner() : object;
  oldestWritten = std::min(oldestWritten, whole->source() ? 0 : whole->serial());
  if (watcher)
    watcher->noteWrite(object);
  log_.write(object, key);
  if (Access *access = accessOf(object))
    access->written |= maskOf(key);
}

void Accesses::identity(Var object) {
  if (Access *access = accessOf(object->realized()))
    access->identity = true;
}

void Accesses::guardAliasing() {
  guardExactDicts();
  guardDistinctObjects();
  VarList renewed;
  for (const Access &access : accesses_)
    if (access.object->kind() == VariableTracker::Kind::Class && !isPinned(access.object->source()))
      renewed.push_back(access.object);
  if (!renewed.empty())
    guardRenewedClasses(guards_, renewed);
}

// The type of a __dict__ is mostly left free, so it could turn out to be a subclass's instance.
void Accesses::guardExactDicts() {
  Access ofSubclasses{nullptr};
  for (const Access &access : accesses_)
    if (PyObject *real = access.object->real();
        real && PyDict_Check(real) && !PyDict_CheckExact(real)) {
      ofSubclasses.read |= access.read;
      ofSubclasses.written |= access.written;
    }
  for (const Access &access : accesses_)
    if (((access.read | access.written) & ofSubclasses.written) ||
        (access.written & ofSubclasses.read))
      if (PyObject *real = access.object->real(); real && PyDict_CheckExact(real))
        guards_.hasType(access.object->source(), &PyDict_Type);
}

void Accesses::guardDistinctObjects() {
  // Only objects of one type can turn out to be one object.
  llvm::MapVector<PyTypeObject *, llvm::MapVector<PyObject *, Access>> byType;
  llvm::SmallDenseSet<PyTypeObject *, 8> atRisk;
  for (const Access &access : accesses_)
    if ((access.written || access.identity) && access.object->real())
      atRisk.insert(Py_TYPE(access.object->real()));
  for (const Access &access : accesses_) {
    PyObject *real = access.object->real();
    if (!real || !atRisk.contains(Py_TYPE(real)) || PyType_Check(real))
      continue;
    Access &merged = byType[Py_TYPE(real)].insert({real, access}).first->second;
    guards_.same(access.object->source(), merged.object->source());
    merged.read |= access.read;
    merged.written |= access.written;
    merged.identity |= access.identity;
  }

  for (const auto &[type, objects] : byType) {
    std::uint64_t everWritten = 0;
    for (const auto &[real, access] : objects)
      everWritten |= access.written;
    SourceList written, read, identities;
    for (const auto &[real, access] : objects) {
      if (access.written || (access.read & everWritten))
        (access.written ? written : read).push_back(access.object->source());
      if (access.identity)
        identities.push_back(access.object->source());
    }
    guards_.distinct(std::move(written), std::move(read));
    guards_.distinct(std::move(identities), {});
  }
}

} // namespace vartrack
