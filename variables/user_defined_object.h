// variables/user_defined_object.h: any instance, as its class, its __dict__, its members, and
// the payload of a builtin base.
#pragma once

#include "variables/core/variable_tracker.h"

namespace vartrack {

// An object pointer inside an instance: a slot, or a field of a C struct.
struct Member {
  PyTypeObject *owner;
  Py_ssize_t offset;
  PyObject *name;

  // The member that a type's own member descriptor of this name exposes.
  static Member of(PyTypeObject *type, PyObject *name);
};

class UserDefinedObjectVariable : public VariableTracker {
public:
  // An instance that existed before the region.
  UserDefinedObjectVariable(PyObject *value, const Source *source, Kind kind = Kind::Object)
      : VariableTracker(kind, Py_TYPE(value), value, source) {}
  // An instance that the traced code makes, with every member empty.
  explicit UserDefinedObjectVariable(UserDefinedClassVariable *cls, Kind kind = Kind::Object);
  static bool classof(const VariableTracker *v) { return v->kind() >= Kind::Object; }

  UserDefinedClassVariable *classOf(Trace &tx) override;
  Var payload(Trace &tx) override;
  void setPayload(Var payload);
  // Whether a part that this instance owns is its __dict__, and not its payload.
  bool hasAsDict(const VariableTracker *part) const;
  DictVariable *instanceDict(Trace &tx) override;

  // Null if the member is empty.
  Var member(Trace &tx, Member member);
  // A null value empties it. The store is replayed straight into the instance.
  void setMember(Trace &tx, Member member, Var value);
  // Gives a new instance a member that its construction (see constructWith) will set.
  void assumeMember(Member member, Var value);
  // Gives an instance that is being made a member, which replay then stores.
  void initializeMember(Member member, Var value);
  // Has a new instance rebuilt by this call, instead of being allocated empty.
  void constructWith(Trace &tx, PyObject *callable, llvm::ArrayRef<Var> args);

  // `object.__class__ = cls`, once the layouts are known to agree.
  void setClass(Trace &tx, UserDefinedClassVariable *cls);
  // `object.__dict__ = dict`
  void replaceDict(Trace &tx, DictVariable *dict);

  // Whether the traced code has changed a member or the __dict__.
  bool isWritten() const;
  std::uint64_t fingerprint() const override;
  // Fills the payload, the members and the __dict__.
  Status fill(Rebuilder &out, ValueId self) override;

protected:
  Result<ValueId> allocate(Rebuilder &out) override;

private:
  struct MemberState {
    Member member;
    Var value;
    bool written;
    SideEffects::Index effect;
  };
  MemberState *findMember(Py_ssize_t offset);

  UserDefinedClassVariable *class_ = nullptr;
  Var payload_ = nullptr;
  DictVariable *dict_ = nullptr;
  bool dictReplaced_ = false;
  llvm::SmallVector<MemberState, 0> members_;
  PyObject *constructor_ = nullptr;
  llvm::ArrayRef<Var> constructorArgs_;
};

// The second half of `base.__new__(cls)`: the payload itself if `cls` is `base`, else a new
// instance of the subclass that holds it. Checks `cls` as CPython does. A null payload is for
// bases that have no tracker of their own, and always gives a UserDefinedObjectVariable.
//
// The instance is rebuilt as base.__new__(cls), then payload->fill(); or, for an immutable base,
// as base.__new__(cls, payload).
Result<Var> instantiate(Trace &tx, Var cls, PyTypeObject *base, Var payload);

// A member of a realized instance, with None for an empty one.
Var memberOrNone(Trace &tx, Var object, Member member);

} // namespace vartrack
