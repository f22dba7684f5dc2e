#include "guards/program.h"

#include "guards/keys.h"
#include "guards/sieve.h"
#include "sources/follow.h"
#include "support/audit.h"
#include "support/cpython_stdlib.h"
#include "support/hashing.h"
#include "torch_abi/tensor_layout.h"

#include <llvm/ADT/STLExtras.h>

#include <bit>

namespace vartrack {
namespace {

// It runs in less time than the plain evaluator takes for one guard.
constexpr std::size_t kShortProgram = 32;

std::uint64_t deaths = 1;

PyObject *countDeath(PyObject *, PyObject *) {
  ++deaths;
  Py_RETURN_NONE;
}

PyObject *objectAt(const void *pointer) {
  return static_cast<PyObject *>(const_cast<void *>(pointer));
}

std::uint64_t versionOfDict(PyObject *dict) {
  return dict && PyDict_Check(dict) ? cpython::dictVersion(dict) : 0;
}

std::uint64_t versionOfType(PyObject *type) {
  return type && PyType_Check(type) ? cpython::typeVersion(asType(type)) : 0;
}

bool hasLength(PyObject *container, Py_ssize_t length) {
  return container &&
         (PyDict_Check(container) ? PyDict_GET_SIZE(container) : storedLength(container)) == length;
}

} // namespace

PyRef watchForDeath(PyObject *object) {
  static PyMethodDef definition = {"count_death", countDeath, METH_O, nullptr};
  static PyObject *const callback = PyCFunction_New(&definition, nullptr);
  PyRef reference = PyRef::steal(PyWeakref_NewRef(object, callback));
  if (!reference)
    Py_FatalError("vartrack: out of memory for a weak reference");
  return reference;
}

bool GuardProgram::isDead() const {
  return llvm::any_of(watched_, [](const PyRef &reference) {
    return !reference || referentOf(reference.get()) == Py_None;
  });
}

bool GuardProgram::noticeDeaths() {
  if (deathsSeen_ != deaths && !isDead())
    deathsSeen_ = deaths;
  return deathsSeen_ != deaths;
}

// Regions of one model differ in a fact or two, which may come after thousands that they share.
bool GuardProgram::failsAsBefore(llvm::ArrayRef<PyObject *> slots) const {
  const Guard *guard = ops_.size() > kShortProgram ? lastFailure() : nullptr;
  if (!guard)
    return false;
  const auto *custom = get_if<fact::Holds>(&guard->fact);
  const bool isSafeAlone = custom ? custom->sources.size() == 1 && isPlainPath(custom->sources[0])
                                  : guard->source && isPlainPath(guard->source);
  return isSafeAlone && !holds(*guard, slots);
}

const Guard *GuardProgram::lastFailure() const {
  return lastFailure_ < guards_->all().size() ? &guards_->all()[lastFailure_] : nullptr;
}

bool GuardProgram::checkPlainly(llvm::ArrayRef<PyObject *> slots, PyObject **gathered) const {
  if (isDead() || !llvm::all_of(guards_->all(), [&](const Guard &g) { return holds(g, slots); }))
    return false;
  for (std::size_t i = 0; gathered && i < gatheredSources_.size(); ++i)
    gathered[i] = evaluate(gatheredSources_[i], slots).release();
  return true;
}

bool GuardProgram::check(llvm::ArrayRef<PyObject *> slots, PyObject **gathered) {
  // A reader let another thread in, and the registers are in use.
  if (running_)
    return checkPlainly(slots, gathered);
  if (noticeDeaths()) {
    lastFailure_ = UINT32_MAX;
    return false;
  }

  // A collection could run finalizers, which could free what the registers borrow.
  const bool collecting = mayAllocate_ && PyGC_Disable() != 0;
  running_ = true;
  const bool passed = !(failedLast_ && failsAsBefore(slots)) && run(slots);
  failedLast_ = !passed;
  if (passed)
    for (const std::uint32_t reg : gatheredRegisters_)
      *gathered++ = Py_XNewRef(registers_[reg]);
  VT_VERIFY(passed == checkPlainly(slots, nullptr));
  for (PyObject *value : owned_)
    Py_DECREF(value);
  owned_.clear();
  running_ = false;
  if (collecting)
    PyGC_Enable();
  return passed;
}

PyObject *GuardProgram::derive(const Op &op) {
  const auto &derived = *static_cast<const step::Derived *>(op.pointer);
  PyObject *value = followDerived(registers_[op.base], Reader::of(derived.reader), derived.key);
  if (value)
    owned_.push_back(value);
  return value;
}

// An unchanged dict keeps alive a key that it holds by identity, so that key finds the same item.
void GuardProgram::loadItemAt(Op &op) {
  PyObject *dict = registers_[op.base], *key = registers_[op.guard];
  const std::uint64_t version = versionOfDict(dict);
  if (key == op.pointer && version == op.number)
    return;
  PyObject *item = registers_[op.reg] = followDictItemAt(dict, key);
  const bool lasts = item && version != 0 && !PyLong_CheckExact(key) && !PyUnicode_CheckExact(key);
  op.pointer = key;
  op.number = lasts ? version : kNoVersion;
}

bool GuardProgram::holdsOver(const Op &op) const {
  llvm::SmallVector<PyObject *, 8> values;
  values.resize_for_overwrite(op.reg);
  for (std::uint32_t i = 0; i < op.reg; ++i)
    if (!(values[i] = registers_[operands_[op.base + i]]))
      return false;
  return static_cast<const Predicate *>(op.pointer)->holds(values);
}

// Their types have been checked. A tight loop lets the processor fetch many of them at once.
bool GuardProgram::allEmpty(Op &op) const {
  for (std::uint32_t i = op.base; i < op.base + op.reg; i += 2)
    if (PyDict_GET_SIZE(registers_[operands_[i]]) != 0) {
      op.guard = operands_[i + 1];
      return false;
    }
  return true;
}

// The first `number` operands are the subjects.
bool GuardProgram::distinctOver(const Op &op) {
  const std::size_t size = std::bit_ceil(op.number * 4);
  addresses_.assign(size, nullptr);
  for (std::uint32_t i = 0; i < op.reg; ++i) {
    PyObject *value = registers_[operands_[op.base + i]];
    if (!value)
      return false;
    std::size_t place = hashAddress(value) & (size - 1);
    for (; addresses_[place]; place = (place + 1) & (size - 1))
      if (addresses_[place] == value)
        return false;
    if (i < op.number)
      addresses_[place] = value;
  }
  return true;
}

bool GuardProgram::run(llvm::ArrayRef<PyObject *> slots) {
  PyObject **r = registers_.data();
  const auto enterBlock = [&](Op *begin, std::uint64_t version) {
    if (version == begin->number) [[likely]]
      return begin;
    begin->number = kNoVersion;
    return &bodies_[begin->base];
  };
  const auto endBlock = [&](const Op *end, std::uint64_t version) {
    ops_[end->base].number = version ? version : kNoVersion;
    return &ops_[end->base];
  };
  const auto peek = [&](const Op &op, auto read) {
    const TensorLayout *layout = TensorLayout::known;
    PyObject *value = layout && r[op.base] ? read(*layout, r[op.base]) : nullptr;
    r[op.reg] = value ? value : derive(op);
  };

  for (Op *op = ops_.data();; ++op) {
    bool ok = true;
    switch (op->code) {
    case Code::Slot: r[op->reg] = op->number < slots.size() ? slots[op->number] : nullptr; continue;
    case Code::DictItem: r[op->reg] = followDictItem(r[op->base], objectAt(op->pointer)); continue;
    case Code::DictItemAt: loadItemAt(*op); continue;
    case Code::Item:
      r[op->reg] = followItem(r[op->base], static_cast<Py_ssize_t>(op->number));
      continue;
    case Code::InstanceDict:
      r[op->reg] = r[op->base] ? cpython::instanceDict(r[op->base]) : nullptr;
      continue;
    case Code::TypeAttr: r[op->reg] = followTypeAttr(r[op->base], objectAt(op->pointer)); continue;
    case Code::Member:
      r[op->reg] =
          followMember(r[op->base], objectAt(op->pointer), static_cast<Py_ssize_t>(op->number));
      continue;
    case Code::Derived: r[op->reg] = derive(*op); continue;
    case Code::IsLeaf:
      peek(*op, [](auto &layout, PyObject *tensor) { return layout.peekIsLeaf(tensor); });
      continue;
    case Code::Grad:
      peek(*op, [](auto &layout, PyObject *tensor) { return layout.peekGradOfLeaf(tensor); });
      continue;

    case Code::DictBlock: op = enterBlock(op, versionOfDict(r[op->reg])); continue;
    case Code::DictBlockEnd: op = endBlock(op, versionOfDict(r[op->reg])); continue;
    case Code::TypeBlock: op = enterBlock(op, versionOfType(r[op->reg])); continue;
    case Code::TypeBlockEnd: op = endBlock(op, versionOfType(r[op->reg])); continue;
    case Code::ObjectBlock: {
      PyObject *object = r[op->reg];
      ok = object && Py_TYPE(object) == op->pointer;
      if (!ok)
        break;
      PyObject *dict = cpython::instanceDict(object);
      op = enterBlock(op, dict ? cpython::dictVersion(dict) : 0);
      continue;
    }

    case Code::Present: ok = r[op->reg] != nullptr; break;
    case Code::Absent: ok = r[op->reg] == nullptr; break;
    case Code::NotNone: ok = r[op->reg] && r[op->reg] != Py_None; break;
    case Code::HasType: ok = r[op->reg] && Py_TYPE(r[op->reg]) == op->pointer; break;
    case Code::IsObject: ok = r[op->reg] == op->pointer; break;
    case Code::Is: ok = r[op->reg] && r[op->reg] == r[op->base]; break;
    case Code::IsNot: ok = r[op->reg] != r[op->base]; break;
    case Code::Equals:
      ok = r[op->reg] == op->pointer || sameConstant(objectAt(op->pointer), r[op->reg]);
      break;
    case Code::HasLength: ok = hasLength(r[op->reg], static_cast<Py_ssize_t>(op->number)); break;
    case Code::HasKeys: ok = hasKeysInOrder(r[op->reg], objectAt(op->pointer)); break;
    case Code::Distinct: ok = distinctOver(*op); break;
    case Code::EmptyDicts: ok = allEmpty(*op); break;
    case Code::Tensors: ok = batches_[op->base].holds(r, op->guard); break;
    case Code::Holds: ok = holdsOver(*op); break;
    case Code::HoldsOne:
      ok = r[op->reg] && static_cast<const Predicate *>(op->pointer)->holds({r + op->reg, 1});
      break;
    case Code::HoldsTwo: {
      PyObject *const both[] = {r[op->reg], r[op->base]};
      ok = both[0] && both[1] && static_cast<const Predicate *>(op->pointer)->holds(both);
      break;
    }
    case Code::Pass: return true;
    }
    if (!ok) {
      lastFailure_ = op->guard;
      return false;
    }
  }
}

} // namespace vartrack
