#include "variables/core/hashing.h"

#include "guards/guard.h"
#include "side_effects/rebuilder.h"
#include "support/cpython_containers.h"
#include "support/cpython_library_dialect.h"
#include "torch_abi/private_names.h"
#include "variables/constant.h"
#include "variables/core/model_table.h"
#include "variables/core/plain_data.h"
#include "variables/core/real_objects.h"
#include "variables/dict.h"
#include "variables/dict_table.h"
#include "variables/identity.h"
#include "variables/method.h"
#include "variables/number.h"
#include "variables/set.h"
#include "variables/set_table.h"
#include "variables/slice.h"
#include "variables/tuple.h"
#include "variables/user_defined_class.h"
#include "variables/user_defined_object.h"

#include <bit>
#include <cmath>

namespace vartrack {

// hash() of a value that hashes by address is a number that only replay knows.
struct AddressHashes {
  llvm::DenseMap<Var, Key> standInOf;
  UndoableMap<std::uint64_t, Var> numberOf;
};

namespace {

using Kind = VariableTracker::Kind;

// The call of a type's __hash__, at replay.
class HashCall final : public Rebuildable {
public:
  HashCall(PyObject *function, Var value) : function_(function), value_(value) {}
  Result<ValueId> reconstruct(Rebuilder &out) override {
    return out.call(function_, {VT_TRY(out.completeValue(value_))});
  }

private:
  PyObject *function_;
  Var value_;
};

const void *addressOf(Var object) {
  return object->real() ? static_cast<const void *>(object->real()) : object;
}

PyObject *hashMethodOf(PyTypeObject *type) { return methodOf(type, "__hash__"_py); }

// Tensor.__hash__ is Python, and gives id(self).
bool isTensorHash(Var method) { return isFunctionOf(method->real(), torch_private::kTensorModule); }

// The hashes of tuples and frozensets must be CPython's, as they decide the order of sets.
Py_hash_t combineOrdered(llvm::ArrayRef<Key> parts, bool withLength = true) {
  constexpr Py_uhash_t kPrime1 = 11400714785074694791ULL, kPrime2 = 14029467366897019727ULL,
                       kPrime5 = 2870177450012600261ULL;
  Py_uhash_t hash = kPrime5;
  for (const Key &part : parts)
    hash = std::rotl(hash + static_cast<Py_uhash_t>(part.hash) * kPrime2, 31) * kPrime1;
  if (withLength)
    hash += parts.size() ^ (kPrime5 ^ 3527539UL);
  return hash == ~Py_uhash_t() ? 1546275796 : static_cast<Py_hash_t>(hash);
}

Py_hash_t combineUnordered(llvm::ArrayRef<Key> parts) {
  Py_uhash_t hash = (parts.size() + 1) * 1927868237UL;
  for (const Key &part : parts) {
    const auto bits = static_cast<Py_uhash_t>(part.hash);
    hash ^= ((bits ^ 89869747UL) ^ (bits << 16)) * 3644798167UL;
  }
  hash = (hash ^ (hash >> 11) ^ (hash >> 25)) * 69069U + 907133923UL;
  return hash == ~Py_uhash_t() ? 590923713 : static_cast<Py_hash_t>(hash);
}

bool isNan(PyObject *constant) {
  if (PyComplex_Check(constant))
    return std::isnan(PyComplex_RealAsDouble(constant)) ||
           std::isnan(PyComplex_ImagAsDouble(constant));
  return PyFloat_Check(constant) && std::isnan(PyFloat_AS_DOUBLE(constant));
}

PyObject *readId(PyObject *object, PyObject *) { return PyLong_FromVoidPtr(object); }
const Reader kId = {ReaderId::Id, "id({0})", readId};

// An int's hash is its value. Objects are aligned, and none lies in the lowest pages.
bool couldBeId(PyObject *constant, Py_hash_t hash) {
  constexpr Py_hash_t kLowestAddress = 1 << 22;
  return PyLong_CheckExact(constant) && hash >= kLowestAddress && hash % alignof(PyObject) == 0;
}

// The key of a value whose hash is made from those of its parts.
Key compound(Trace &tx, Var value, Py_hash_t hash, llvm::ArrayRef<Key> parts) {
  Key key{value, hash};
  VarList addressed;
  for (const Key &part : parts) {
    key.byAddress |= part.byAddress;
    key.mayHideAddress |= part.mayHideAddress;
    key.mayHoldId |= part.mayHoldId;
    key.byNewAddress |= part.byNewAddress;
    key.hashActs |= part.hashActs;
    llvm::append_range(addressed, part.addressed);
    if (part.byAddress && part.byIdentity && part.value->source())
      addressed.push_back(part.value);
  }
  if (!addressed.empty())
    key.addressed = tx.arena.copy<Var>(addressed);
  return key;
}

// DenseSet reserves the two greatest values.
std::uint64_t bucketOf(Py_hash_t hash) { return static_cast<std::uint64_t>(hash) >> 1; }

// That no other object than the traced one hashes as one of a table's keys does.
class HashesApart final : public Predicate {
public:
  HashesApart(const void *traced, std::shared_ptr<const llvm::DenseSet<std::uint64_t>> hashes)
      : traced_(traced), hashes_(std::move(hashes)) {}

  bool holds(llvm::ArrayRef<PyObject *> values) const override {
    return values[0] == traced_ || !(hashes_->contains(bucketOf(cpython::addressHash(values[0]))) ||
                                     hashes_->contains(bucketOf(cpython::idHash(values[0]))));
  }
  std::string describe(llvm::ArrayRef<std::string> paths) const override {
    return fmt::format("hash({}) not in hashes_of_other_keys", paths[0]);
  }

private:
  const void *traced_;
  std::shared_ptr<const llvm::DenseSet<std::uint64_t>> hashes_;
};

class Hasher {
public:
  Hasher(Trace &tx, bool mayCall) : tx(tx), mayCall_(mayCall) {}

  Result<Key> of(Var value) {
    value = value->realized();
    if (value->kind() == Kind::Constant || value->kind() == Kind::Number)
      return ofConstant(value, VT_TRY(concreteValue(tx, value)));
    if (auto *id = llvm::dyn_cast<IdentityVariable>(value)) {
      tx.accesses.identity(id->subject());
      Key subject{id->subject(), cpython::idHash(addressOf(id->subject())), nullptr, true, true};
      subject.byNewAddress = !id->subject()->real();
      return compound(tx, value, subject.hash, subject);
    }
    if (value->kind() == Kind::Tuple)
      return ofTuple(value);
    Var method = lookupSpecial(tx, value, "__hash__"_py);
    if (!method || isNone(tx, method))
      return tx.raise(PyExc_TypeError, "unhashable type: '{}'", typeName(tx, value));
    return by(method, value);
  }

  Result<Key> by(Var method, Var value) {
    PyObject *function = method->real();
    if (function == hashMethodOf(&PyBaseObject_Type))
      return ofObject(value, cpython::addressHash(addressOf(value)));
    if (value->kind() == Kind::Tensor && isTensorHash(method))
      return ofObject(value, cpython::idHash(addressOf(value)));
    if (function == hashMethodOf(&PyTuple_Type) && payloadAs<TupleVariable>(tx, value))
      return ofTuple(value);
    if (function == hashMethodOf(&PyFrozenSet_Type) && payloadAs<SetVariable>(tx, value))
      return ofFrozenSet(value);
    if (auto *slice = llvm::dyn_cast<SliceVariable>(value))
      return ofSlice(slice);
    if (function == hashMethodOf(&Py_GenericAliasType) &&
        hasBuiltinType(tx, value, &Py_GenericAliasType))
      return ofAlias(llvm::cast<UserDefinedObjectVariable>(value));
    if (value->kind() == Kind::Range)
      return ofConstant(value, tx.arena.keep(VT_TRY(reify(tx, value))));
    if (value->kind() == Kind::Builtin)
      return Key{value, PyObject_Hash(value->real())};
    if (auto *bound = llvm::dyn_cast<MethodVariable>(value))
      return ofMethod(bound);
    if (!mayCall_)
      return tx.unsupported(BreakReason::OpaqueObject, "a stored key has a __hash__ of its own");
    const ChangeWatch watch(tx);
    Key key = VT_TRY(ofResult(value, VT_AWAIT(callSpecial(tx, method, value))));
    key.hashActs |= watch.sawChange(value);
    return key;
  }

private:
  Result<Key> ofConstant(Var value, PyObject *constant) {
    const Py_hash_t hash = PyObject_Hash(constant);
    if (hash == -1)
      return tx.raisePending();
    // A NaN hashes by address, which the guard on its value does not fix.
    if (isNan(constant)) {
      if (value->kind() == Kind::Number)
        return tx.unsupported(BreakReason::RuntimeValue, "a key is a NaN that is made at run time");
      tx.accesses.identity(value->source()
                               ? value
                               : tx.make<ConstantVariable>(constant, tx.sources.pinned(constant)));
      return Key{.value = value, .hash = hash, .byAddress = true, .byNewAddress = true};
    }
    const bool mayBeId = couldBeId(constant, hash);
    return Key{value, hash, constant, false, false, mayBeId, mayBeId};
  }

  Key ofObject(Var value, Py_hash_t hash) {
    // These are guarded by identity, so that their addresses are constants.
    const bool fixed =
        value->real() && (value->kind() == Kind::Builtin ||
                          (value->kind() == Kind::Class && isPinned(value->source())));
    tx.accesses.identity(value);
    return {.value = value,
            .hash = hash,
            .byAddress = !fixed,
            .byIdentity = true,
            .byNewAddress = !value->real()};
  }

  Result<Key> ofTuple(Var value) {
    llvm::SmallVector<Key, 4> parts;
    llvm::SmallVector<PyObject *, 4> constants;
    for (Var item : payloadAs<TupleVariable>(tx, value)->items(tx)) {
      VT_TRY(tx.limit.check());
      parts.push_back(VT_TRY(of(item)));
      constants.push_back(parts.back().constant);
    }
    const bool isConstant = value->kind() == Kind::Tuple && !llvm::is_contained(constants, nullptr);
    Key key = compound(tx, value, combineOrdered(parts), parts);
    key.constant = isConstant ? tx.arena.keep(tupleOf(constants)) : nullptr;
    return key;
  }

  Result<Key> ofSlice(SliceVariable *slice) {
    VT_TRY(tx.limit.check());
    llvm::SmallVector<Key, 3> parts;
    for (Var part : slice->parts())
      parts.push_back(VT_TRY(of(part)));
    return compound(tx, slice, combineOrdered(parts, false), parts);
  }

  Result<Key> ofAlias(UserDefinedObjectVariable *alias) {
    const auto part = [&](PyObject *name) {
      return of(alias->member(tx, Member::of(&Py_GenericAliasType, name)));
    };
    const Key origin = VT_TRY(part("__origin__"_py));
    const Key args = VT_TRY(part("__args__"_py));
    return compound(tx, alias, origin.hash ^ args.hash, {origin, args});
  }

  Result<Key> ofFrozenSet(Var value) {
    const auto parts = VT_TRY(payloadAs<SetVariable>(tx, value)->table(tx))->keys();
    return compound(tx, value, combineUnordered(parts), parts);
  }

  Result<Key> ofMethod(MethodVariable *method) {
    Var receiver = method->receiver()->realized();
    const Key self = ofObject(receiver, cpython::addressHash(addressOf(receiver)));
    const Key function = VT_TRY(of(method->function()));
    const Py_hash_t hash = self.hash ^ function.hash;
    Key key = compound(tx, method, hash == -1 ? -2 : hash, {self, function});
    key.byAddress = true;
    return key;
  }

  // What a __hash__ returned for the value.
  Result<Key> ofResult(Var value, Var result) {
    result = result->realized();
    if (auto *id = llvm::dyn_cast<IdentityVariable>(result)) {
      const Key part = VT_TRY(of(id));
      if (id->subject() != value)
        return compound(tx, value, part.hash, part);
      return Key{.value = value,
                 .hash = part.hash,
                 .byAddress = true,
                 .byIdentity = true,
                 .byNewAddress = part.byNewAddress};
    }
    const auto &standIns = tx.components.addressHashes.get(tx).standInOf;
    if (const auto found = standIns.find(result); found != standIns.end())
      return compound(tx, value, found->second.hash, found->second);
    if (!hasBuiltinType(tx, result, &PyLong_Type))
      return tx.raise(PyExc_TypeError, "__hash__ method should return an integer");
    PyObject *integer = VT_TRY(concreteValue(tx, result->payload(tx)));
    if (!integer)
      return tx.unsupported(BreakReason::OpaqueObject, "__hash__ gives {}", result->describe());
    Py_hash_t hash = PyLong_AsSsize_t(integer);
    if (hash == -1) {
      dismiss({PyExc_OverflowError});
      hash = PyLong_Type.tp_hash(integer);
    }
    return Key{.value = value, .hash = hash, .mayHideAddress = true};
  }

  Trace &tx;
  bool mayCall_;
};

// `function` gives the same hash at replay.
Var numberForHash(Trace &tx, const Key &key, PyObject *function) {
  if (!key.byAddress)
    return tx.integer(key.hash);
  auto &hashes = tx.components.addressHashes.get(tx);
  const std::uint64_t bucket = bucketOf(key.hash);
  if (Var known = hashes.numberOf.lookup(bucket); known && hashes.standInOf[known].hash == key.hash)
    return known;
  Var number = unbackedNumber(tx, SymType::Int, tx.arena.make<HashCall>(function, key.value));
  hashes.numberOf.set(tx.undo, bucket, number);
  hashes.standInOf[number] = key;
  return number;
}

Outcome hashMethodRow(Trace &tx, const Call &call) {
  const Key key = VT_TRY(Hasher(tx, true).by(tx.pinned(call.callee), call[0]));
  return numberForHash(tx, key, call.callee);
}

Outcome hashRow(Trace &tx, const Call &call) { return hashOf(tx, call[0]); }

} // namespace

const Source *sourceOfId(Trace &tx, Var object) {
  SourceTable &sources = tx.sources;
  return sources.derived(object->source() ? object->source() : sources.pinned(object->real()), kId);
}

void guardAddress(Trace &tx, Var object) {
  tx.guards.equals(sourceOfId(tx, object), readNow(tx, kId, object->real()));
}

void AddressWatch::meet(Trace &tx, const Key &key) {
  guardAgainstProxies(tx, key);
  llvm::append_range(unguarded_, key.addressed);
  if (!key.addressed.empty()) {
    metTwoAddressed_ |= firstAddressed_.value_or(key.hash) != key.hash;
    firstAddressed_ = firstAddressed_.value_or(key.hash);
  }
  metSavedId_ |= key.mayHoldId;
  metHidden_ |= (key.mayHideAddress && !key.byAddress) || (metSavedId_ && metTwoAddressed_);
  if (!metHidden_)
    return;
  for (Var object : unguarded_)
    guardAddress(tx, object);
  unguarded_.clear();
}

void AddressWatch::guardAgainstProxies(Trace &tx, const Key &key) {
  if (key.byIdentity && key.byAddress && key.value->source()) {
    plainObjects_.push_back(key.value);
  } else if (key.mayHideAddress && !key.byAddress && !key.constant) {
    if (!borrowedHashes_)
      borrowedHashes_ = std::make_shared<llvm::DenseSet<std::uint64_t>>();
    borrowedHashes_->insert(bucketOf(key.hash));
  }
  if (!borrowedHashes_)
    return;
  for (Var object : plainObjects_)
    tx.guards.holds(std::make_shared<HashesApart>(object->real(), borrowedHashes_),
                    {object->source()});
  plainObjects_.clear();
}

ChangeWatch::ChangeWatch(Trace &tx)
    : tx_(tx), firstSerial_(tx.nextSerial),
      oldestWrittenBefore_(std::exchange(tx.accesses.oldestWritten, UINT32_MAX)) {}

ChangeWatch::~ChangeWatch() {
  tx_.accesses.oldestWritten = std::min(tx_.accesses.oldestWritten, oldestWrittenBefore_);
}

bool ChangeWatch::sawChange(Var key) const {
  return tx_.accesses.oldestWritten < firstSerial_ && tx_.accesses.oldestWritten != key->serial();
}

Status refuseActingKey(Trace &tx) {
  if (tx.options.fullgraph)
    return done;
  return tx.unsupported(BreakReason::SideEffectCall, "a key whose __hash__ or __eq__ has effects");
}

Result<Var> hashOf(Trace &tx, Var value) {
  static PyObject *const hash = importFrom("builtins", "hash").release();
  return numberForHash(tx, VT_TRY(keyOf(tx, value)), hash);
}

Result<Key> keyOf(Trace &tx, Var value) { return Hasher(tx, true).of(value); }

Result<Key> keyOf(Trace &tx, Var value, KeyUse use) {
  Result<Key> key = keyOf(tx, value);
  if (!cpython::kUnhashableErrorNamesUse || use == KeyUse::Other || !key.failed() ||
      !tx.matches(key.failure(), PyExc_TypeError))
    return key;
  Var role = tx.string(use == KeyUse::DictKey ? "dict key" : "set element");
  return tx.await(continueWith(tx, key.failure(), "containers.refuse_key"_helper, {value, role}))
      .failure();
}

Key storedKey(Trace &tx, Var value, Py_hash_t hash, const Source *hashSource) {
  Result<Key> key = Hasher(tx, false).of(value);
  if (!key.failed() && ((*key).hash == hash || (*key).byAddress))
    return *key;
  tx.guards.equals(hashSource, tx.arena.keep(PyRef::steal(PyLong_FromSsize_t(hash))));
  tx.accesses.identity(value->realized());
  return {.value = value->realized(), .hash = hash, .mayHideAddress = true};
}

Result<bool> forEachStoredKey(Trace &tx, Var container, KeyVisitor visit) {
  auto *dict = payloadAs<DictVariable>(tx, container);
  SetTable *set = dict ? nullptr : VT_TRY(payloadAs<SetVariable>(tx, container)->table(tx));
  SetTable::Keys keys = set ? set->keys() : SetTable::Keys();
  if (dict)
    for (DictEntry *entry : VT_TRY(dict->indexedTable(tx))->entries())
      keys.push_back(entry->hashedKey());
  const auto version = [&] { return dict ? dict->keysVersion() : set->version(); };
  const std::uint32_t before = version();
  for (const Key &key : keys) {
    VT_TRY(tx.limit.check());
    if (!VT_TRY(visit(key)))
      return false;
    if (version() != before)
      return tx.unsupported(BreakReason::UnmodelledArguments, "an operation changes its operand");
  }
  return true;
}

bool sameSimpleKey(const Key &left, const Key &right) {
  if (left.hash != right.hash)
    return false;
  if (left.constant && right.constant)
    return PyObject_RichCompareBool(left.constant, right.constant, Py_EQ) > 0;
  auto *leftId = as<IdentityVariable>(left.value);
  auto *rightId = as<IdentityVariable>(right.value);
  if (leftId && rightId)
    return leftId->subject() == rightId->subject();
  return left.value && right.value && left.value->realized() == right.value->realized();
}

Result<bool> sameKey(Trace &tx, const Key &stored, const Key &probe) {
  if (sameSimpleKey(stored, probe))
    return true;
  if (stored.hash != probe.hash || (stored.constant && probe.constant))
    return false;
  VT_TRY(tx.limit.check());
  return sameOrEqual(tx, stored.value, probe.value);
}

void addHashModels(ModelTable &table) {
  table.addFunctions("builtins", {{"hash", hashRow, 1, 1}});
  for (PyTypeObject *type :
       {&PyBaseObject_Type, &PyTuple_Type, &PyFrozenSet_Type, &PyRange_Type, &PySlice_Type,
        &Py_GenericAliasType, &PyMethod_Type, &PyCFunction_Type})
    table.addMethods(type, {{"__hash__", hashMethodRow, 1, 1}});
}

} // namespace vartrack
