#include "variables/user_defined_object.h"

#include "guards/guard.h"
#include "side_effects/rebuilder.h"
#include "support/cpython_classes.h"
#include "variables/core/protocols.h"
#include "variables/core/trace.h"
#include "variables/dict.h"
#include "variables/user_defined_class.h"

#include <structmember.h>

namespace vartrack {
namespace {

constexpr SideEffects::Index kNoEffect = UINT32_MAX;

PyObject *assignClass(PyObject *, PyObject *const *args, Py_ssize_t) {
  PyObject *descriptor = cpython::typeLookup(&PyBaseObject_Type, "__class__"_py);
  const int status = Py_TYPE(descriptor)->tp_descr_set(descriptor, args[0], args[1]);
  return status < 0 ? nullptr : Py_NewRef(Py_None);
}

PyObject *assignDict(PyObject *, PyObject *const *args, Py_ssize_t) {
  return cpython::replaceInstanceDict(args[0], args[1]) ? Py_NewRef(Py_None) : nullptr;
}

// One of the setters above, which run no override, as a callable for replay.
template <auto Function> PyObject *setterFor(const char *name) {
  static PyMethodDef definition = {
      name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(Function)), METH_FASTCALL};
  static PyObject *const setter = PyCFunction_New(&definition, nullptr);
  return setter;
}

} // namespace

Member Member::of(PyTypeObject *type, PyObject *name) {
  const auto *descriptor =
      reinterpret_cast<PyMemberDescrObject *>(PyDict_GetItem(cpython::typeDict(type), name));
  VT_VERIFY(descriptor && Py_IS_TYPE(descriptor, &PyMemberDescr_Type));
  return {type, descriptor->d_member->offset, name};
}

UserDefinedObjectVariable::UserDefinedObjectVariable(UserDefinedClassVariable *cls, Kind kind)
    : VariableTracker(kind, cls->type()), class_(cls) {}

UserDefinedClassVariable *UserDefinedObjectVariable::classOf(Trace &tx) {
  if (!class_) {
    class_ = tx.classFor(pythonType());
    tx.accesses.read(this, 0); // Members are keyed by offset, so this key is none of theirs.
  }
  return class_;
}

Var UserDefinedObjectVariable::payload(Trace &tx) {
  if (!payload_ && source()) {
    Var part = buildPayload(tx, real(), source());
    payload_ = part ? part : this;
    if (part && part->source())
      part->setOwner(this);
  }
  return payload_ ? payload_ : this;
}

void UserDefinedObjectVariable::setPayload(Var payload) { payload_ = payload; }

bool UserDefinedObjectVariable::hasAsDict(const VariableTracker *part) const {
  return part != payload_ && llvm::isa<DictVariable>(part);
}

DictVariable *UserDefinedObjectVariable::instanceDict(Trace &tx) {
  if (dict_ || !cpython::hasInstanceDict(pythonType()))
    return dict_;
  if (source()) {
    if (PyObject *dict = cpython::instanceDict(real()))
      dict_ = DictVariable::wrapStorage(tx, dict, tx.sources.instanceDict(source()));
  } else {
    dict_ = DictVariable::create(tx);
    dict_->setOwner(this);
  }
  return dict_;
}

UserDefinedObjectVariable::MemberState *UserDefinedObjectVariable::findMember(Py_ssize_t offset) {
  auto *found = llvm::find_if(members_, [&](auto &state) { return state.member.offset == offset; });
  return found == members_.end() ? nullptr : found;
}

Var UserDefinedObjectVariable::member(Trace &tx, Member member) {
  const auto logged = [&](Var value) {
    return tx.reads.read({Read::Kind::Member, this, value, member.name, member.offset});
  };
  if (const MemberState *state = findMember(member.offset))
    return logged(state->value);
  if (!source())
    return logged(nullptr);
  const Source *path = tx.sources.member(source(), member.owner, member.offset, member.name);
  Var value = tx.wrapIfPresent(cpython::memberAt(real(), member.offset), path);
  tx.accesses.read(this, member.offset);
  assumeMember(member, value);
  return logged(value);
}

void UserDefinedObjectVariable::assumeMember(Member member, Var value) {
  if (MemberState *state = findMember(member.offset))
    state->value = value;
  else
    members_.push_back({member, value, false, kNoEffect});
}

void UserDefinedObjectVariable::initializeMember(Member member, Var value) {
  assumeMember(member, value);
  findMember(member.offset)->written = true;
}

void UserDefinedObjectVariable::setMember(Trace &tx, Member member, Var value) {
  tx.accesses.write(this, member.offset);
  MemberState *state = findMember(member.offset);
  const std::optional<MemberState> old = state ? std::optional(*state) : std::nullopt;
  tx.undo.onRollback([this, old, offset = member.offset] {
    if (old)
      *findMember(offset) = *old;
    else
      members_.erase(findMember(offset));
  });
  if (!state)
    state = &members_.emplace_back(MemberState{member, nullptr, false, kNoEffect});
  state->value = value;
  state->written = true;
  if (!source())
    return;
  Var outgoing = old ? old->value : nullptr;
  tx.releases.note(outgoing ? outgoing->real() : cpython::memberAt(real(), member.offset));
  const effect::SetMember store = {this, member.offset, member.name, value};
  if (state->effect == kNoEffect)
    state->effect = tx.effects.record(store);
  else
    tx.effects.replace(state->effect, store);
}

void UserDefinedObjectVariable::constructWith(Trace &tx, PyObject *callable,
                                              llvm::ArrayRef<Var> args) {
  constructor_ = tx.arena.keep(callable);
  constructorArgs_ = tx.arena.copy(args);
}

void UserDefinedObjectVariable::setClass(Trace &tx, UserDefinedClassVariable *cls) {
  payload(tx);
  tx.accesses.write(this);
  classOf(tx);
  tx.undo.save(constructorArgs_);
  if (source()) {
    tx.effects.record(effect::Invoke{setterFor<assignClass>("set_class"), {this, cls}});
  } else if (!constructorArgs_.empty()) {
    const llvm::MutableArrayRef<Var> args = tx.arena.copy(constructorArgs_);
    args[0] = cls;
    constructorArgs_ = args;
  }
  tx.undo.assign(class_, cls);
  setPythonType(tx.undo, cls->type());
}

void UserDefinedObjectVariable::replaceDict(Trace &tx, DictVariable *dict) {
  DictVariable *old = instanceDict(tx);
  if (old == dict)
    return;
  tx.accesses.write(this);
  if (old->owner() == this && old != payload_ && !dictReplaced_)
    old->disown(tx.undo);
  tx.undo.assign(dict_, dict);
  tx.undo.assign(dictReplaced_, true);
  if (source())
    tx.effects.record(effect::Invoke{setterFor<assignDict>("set_dict"), {this, dict}});
}

Result<ValueId> UserDefinedObjectVariable::allocate(Rebuilder &out) {
  if (!constructor_)
    return out.cannotRebuild(describe());
  const ValueId self = out.call(constructor_, VT_TRY(out.values(constructorArgs_)));
  out.fillLater(this, self);
  return self;
}

Status UserDefinedObjectVariable::fill(Rebuilder &out, ValueId self) {
  for (const MemberState &state : members_)
    if (state.written)
      out.setMember(self, state.member.offset, state.member.name, VT_TRY(out.value(state.value)));
  if (dictReplaced_)
    out.call(setterFor<assignDict>("set_dict"), {self, VT_TRY(out.value(dict_))});
  else if (dict_ && dict_->isWritten())
    VT_TRY(dict_->fill(out, out.instanceDict(self)));
  if (payload_ && payload_->owner() == this)
    VT_TRY(payload_->fill(out, self));
  return done;
}

Var memberOrNone(Trace &tx, Var object, Member member) {
  Var value = llvm::cast<UserDefinedObjectVariable>(object)->member(tx, member);
  return value ? value : tx.none();
}

bool UserDefinedObjectVariable::isWritten() const {
  return dictReplaced_ || (dict_ && dict_->isWritten()) ||
         llvm::any_of(members_, [](const MemberState &state) { return state.written; });
}

std::uint64_t UserDefinedObjectVariable::fingerprint() const {
  std::uint64_t sum = fingerprintOf(pythonType(), dictReplaced_ ? dict_ : nullptr);
  for (const MemberState &state : members_)
    sum += state.written ? fingerprintOf(state.member.offset, state.value) : 0;
  return sum;
}

} // namespace vartrack
