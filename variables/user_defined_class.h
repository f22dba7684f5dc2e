// variables/user_defined_class.h: a class as a value, builtin or not.
//
// Invariant: a class that existed before the region is guarded by identity, or else is renewed
// (core/renewed_class.h). One that the traced code makes has a stand-in type, which answers for its
// layout and nothing else.
#pragma once

#include "variables/core/variable_tracker.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/MapVector.h>

namespace vartrack {

class UserDefinedClassVariable final : public VariableTracker {
public:
  UserDefinedClassVariable(PyTypeObject *type, const Source *source)
      : VariableTracker(Kind::Class, Py_TYPE(type), asObject(type), source), type_(type) {}
  // A class that the traced code makes.
  UserDefinedClassVariable(UserDefinedClassVariable *metaclass, PyTypeObject *standIn,
                           llvm::ArrayRef<Var> bases, PyObject *layout);
  static bool classof(const VariableTracker *v) { return v->kind() == Kind::Class; }

  // The type itself, or the stand-in.
  PyTypeObject *type() const { return type_; }
  bool isVirtual() const { return real() == nullptr; }
  // Written in C, and beyond change.
  bool isBuiltin() const;
  UserDefinedClassVariable *classOf(Trace &tx) override;

  // What the MRO holds under a name, realized, with no descriptor applied; null if nothing.
  Var lookup(Trace &tx, PyObject *name);
  // The same, possibly lazy.
  Var lookupLazily(Trace &tx, PyObject *name);
  // The entry of the class's own dict, possibly lazy; null if there is none.
  Var ownEntry(Trace &tx, PyObject *name);
  // The class's own dict, which follows later changes to the class, and is only to be read.
  DictVariable *ownDict(Trace &tx);
  // A null value deletes.
  void setOwnEntry(Trace &tx, PyObject *name, Var value);
  // Deletes the entry if there is one.
  void dropOwnEntry(Trace &tx, PyObject *name);

  llvm::ArrayRef<UserDefinedClassVariable *> mro(Trace &tx);
  // __mro__, which is one tuple however often it is read.
  Var mroTuple(Trace &tx);
  bool derivesFrom(Trace &tx, UserDefinedClassVariable *base);
  llvm::ArrayRef<Var> virtualBases() const { return bases_; }
  // The type's name as CPython's messages show it, guarded.
  std::string_view messageName(Trace &tx);

  Outcome call_function(Trace &tx, CallArgs args) override;
  std::string describe() const override;
  std::uint64_t fingerprint() const override;
  Status fill(Rebuilder &out, ValueId self) override;

protected:
  Result<ValueId> allocate(Rebuilder &out) override;

private:
  const Source *dictSource(Trace &tx) const;
  Var lookupThroughWrites(Trace &tx, PyObject *name);

  PyTypeObject *type_;
  UserDefinedClassVariable *metaclass_ = nullptr;
  llvm::ArrayRef<Var> bases_;
  PyObject *layout_ = nullptr; // The arguments that made the stand-in.
  llvm::ArrayRef<UserDefinedClassVariable *> mro_;
  Var mroTuple_ = nullptr;
  DictVariable *ownDict_ = nullptr; // Of a virtual or builtin class, once it is asked for.
  llvm::SmallDenseMap<PyObject *, Var, 8> found_;
  llvm::MapVector<PyObject *, Var> written_;
};

// The name of an object's type as CPython's messages show it, guarded.
std::string_view typeName(Trace &tx, Var object);

} // namespace vartrack
