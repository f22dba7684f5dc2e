// guards/program_writer.cpp: orders loads and checks, and finds those that a version vouches for.
#include "guards/program.h"

#include "guards/tensor_check.h"
#include "sources/follow.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/STLExtras.h>

#include <cstddef>

namespace vartrack {
namespace {

constexpr std::uint32_t kNone = UINT32_MAX;

PyObject *pinnedObject(const Source *source) {
  const auto *pin = get_if<step::Pinned>(&source->step);
  return pin ? pin->object.get() : nullptr;
}

bool isMember(const Source *source, PyTypeObject *owner, std::size_t offset) {
  const auto *member = get_if<step::Member>(&source->step);
  return member && static_cast<std::size_t>(member->offset) == offset &&
         pinnedObject(member->owner) == asObject(owner);
}

bool isMro(const Source *source) {
  return isMember(source, &PyType_Type, offsetof(PyTypeObject, tp_mro));
}

bool isClosure(const Source *source) {
  return isMember(source, &PyFunction_Type, offsetof(PyFunctionObject, func_closure));
}

bool isReadOnlyMember(const Source *source) {
  return isClosure(source) ||
         isMember(source, &PyFunction_Type, offsetof(PyFunctionObject, func_globals)) ||
         isMember(source, &PyFunction_Type, offsetof(PyFunctionObject, func_builtins)) ||
         isMember(source, &PyMethod_Type, offsetof(PyMethodObject, im_func)) ||
         isMember(source, &PyMethod_Type, offsetof(PyMethodObject, im_self));
}

bool isReadBy(const Source *source, ReaderId reader) {
  const auto *derived = get_if<step::Derived>(&source->step);
  return derived && derived->reader == reader;
}

bool isGrad(const Source *source) { return isReadBy(source, ReaderId::TensorGrad); }

bool isLeafFlag(const Source *source) {
  return isReadBy(source, ReaderId::TensorProperty) &&
         sameConstant("is_leaf"_py, get_if<step::Derived>(&source->step)->key);
}

// `len(x) == 3` as a fact about `x`, for which a version can vouch.
std::optional<Guard> asLengthOfBase(const Guard &guard) {
  const auto *equals = get_if<fact::Equals>(&guard.fact);
  if (!equals || !isReadBy(guard.source, ReaderId::Length) ||
      !PyLong_CheckExact(equals->value.get()))
    return std::nullopt;
  return Guard{guard.source->base,
               fact::HasLength{PyNumber_AsSsize_t(equals->value.get(), nullptr)}};
}

} // namespace

// A source's register is its id. Sources form a forest, which is walked level by level: the checks
// of one level do not wait for each other, so the processor overlaps their reads of memory.
class ProgramWriter {
public:
  ProgramWriter(GuardProgram &program, const GuardSet &guards)
      : program_(program), guards_(guards.all()), sources_(guards.sources().all()),
        nodes_(sources_.size()), nextGuard_(guards_.size(), kNone) {}

  void write() {
    program_.registers_.resize(sources_.size());
    program_.bodies_.reserve(sources_.size() + guards_.size());
    program_.bodies_.push_back({Code::Pass}); // The first body starts after it.
    for (const Source *source : program_.gatheredSources_) {
      use(source);
      program_.gatheredRegisters_.push_back(source->id);
    }
    for (auto index = static_cast<std::uint32_t>(guards_.size()); index-- > 0;)
      place(index);
    buildForest();

    // Calls into C come first: one may let another thread change what registers would borrow.
    for (const bool calls : {true, false})
      for (const Source *root : roots_)
        if (isCalled(root) == calls)
          walk({root});
    for (llvm::ArrayRef<const Source *> rest = keyed_; !rest.empty();) {
      const auto ready = rest.take_while([&](const Source *source) { return canLoad(source); });
      rest = rest.drop_front(ready.size());
      walk(ready);
    }
    for (const std::uint32_t index : llvm::reverse(joint_))
      emitCheck(index);
    if (!emptyDicts_.empty()) {
      emit({Code::EmptyDicts, static_cast<std::uint32_t>(emptyDicts_.size()), listOperands({})});
      llvm::append_range(program_.operands_, emptyDicts_);
    }
    emit({Code::Pass});
  }

private:
  using Code = GuardProgram::Code;
  using Op = GuardProgram::Op;

  struct Node {
    std::uint32_t firstChild = kNone, nextSibling = kNone, firstGuard = kNone;
    PyTypeObject *type = nullptr; // As guarded.
    bool used = false;
    bool loaded = false;
    bool implied = false;       // Another check fails if the value is absent.
    bool isKnownLength = false; // A check of its base says which int it is.
  };

  Node &node(const Source *source) { return nodes_[source->id]; }
  void emit(Op op) { (inBlock_ ? program_.bodies_ : program_.ops_).push_back(op); }

  const Guard &guardAt(std::uint32_t index) const {
    const auto found = restated_.find(index);
    return found == restated_.end() ? guards_[index] : found->second;
  }

  // Marks a source, and all that its path goes through, as needing a register.
  void use(const Source *source) {
    for (; source && !std::exchange(node(source).used, true); source = source->base) {
      if (const auto *keyed = get_if<step::DictItemAt>(&source->step))
        use(keyed->key);
      if (const auto *member = get_if<step::Member>(&source->step))
        use(member->owner);
    }
  }

  // The one source that a guard looks at, apart from pinned ones; null if it needs several.
  const Source *subjectOf(const Guard &guard) {
    const auto useAll = [&](llvm::ArrayRef<const Source *> list) {
      llvm::for_each(list, [&](const Source *source) { use(source); });
    };
    use(guard.source);
    if (const auto *type = get_if<fact::HasType>(&guard.fact)) {
      use(type->type);
      node(guard.source).type = asType(pinnedObject(type->type));
    } else if (const auto *is = get_if<fact::Is>(&guard.fact)) {
      use(is->other);
      return pinnedObject(is->other) ? guard.source : nullptr;
    } else if (const auto *isNot = get_if<fact::IsNot>(&guard.fact)) {
      use(isNot->other);
      return nullptr;
    } else if (const auto *distinct = get_if<fact::Distinct>(&guard.fact)) {
      useAll(distinct->subjects);
      useAll(distinct->others);
    } else if (const auto *custom = get_if<fact::Holds>(&guard.fact)) {
      useAll(custom->sources);
      return custom->sources.size() == 1 ? custom->sources[0] : nullptr;
    }
    return guard.source;
  }

  // By a guard that has been placed.
  bool isImplied(const Guard &guard) {
    if (const auto *type = get_if<fact::HasType>(&guard.fact))
      return node(guard.source).isKnownLength && pinnedObject(type->type) == asObject(&PyLong_Type);
    if (get_if<fact::NotNone>(&guard.fact))
      return node(guard.source).type && node(guard.source).type != Py_TYPE(Py_None);
    return get_if<fact::Present>(&guard.fact) && node(guard.source).implied;
  }

  // Files a guard under its subject, or among the joint ones. Guards come last first.
  void place(std::uint32_t index) {
    if (std::optional<Guard> restated = asLengthOfBase(guards_[index])) {
      node(guards_[index].source).isKnownLength = node(guards_[index].source).implied = true;
      restated_.try_emplace(index, std::move(*restated));
    }
    const Guard &guard = guardAt(index);
    if (isImplied(guard))
      return;
    const Source *subject = subjectOf(guard);
    if (guard.source && !get_if<fact::Absent>(&guard.fact) && !get_if<fact::IsNot>(&guard.fact))
      node(guard.source).implied = true;
    if (subject)
      nextGuard_[index] = std::exchange(node(subject).firstGuard, index);
    else
      joint_.push_back(index);
  }

  void buildForest() {
    for (const Source *source : llvm::reverse(sources_))
      if (node(source).used && source->base && !get_if<step::DictItemAt>(&source->step))
        node(source).nextSibling = std::exchange(node(source->base).firstChild, source->id);
    for (const Source *source : sources_) {
      if (!node(source).used)
        continue;
      if (const auto *pin = get_if<step::Pinned>(&source->step))
        watch(source, pin->object);
      if (!source->base)
        roots_.push_back(source);
      else if (get_if<step::DictItemAt>(&source->step))
        keyed_.push_back(source);
    }
    // A slot is what most often tells one cache entry from another.
    std::stable_partition(roots_.begin(), roots_.end(),
                          [](const Source *root) { return get_if<step::Slot>(&root->step); });
  }

  void watch(const Source *source, const WeakRef &pin) {
    PyObject *object = program_.registers_[source->id] = pin.get();
    node(source).loaded = true;
    if (pin.holder() != object)
      program_.watched_.push_back(object ? watchForDeath(object) : PyRef());
  }

  template <class F> void forEachChild(const Source *source, F visit) {
    for (auto child = node(source).firstChild; child != kNone; child = nodes_[child].nextSibling)
      visit(sources_[child]);
  }

  // Emits, and unlinks, the source's checks that `wanted` picks.
  template <class F> void emitChecks(const Source *source, F wanted) {
    for (std::uint32_t *link = &node(source).firstGuard; *link != kNone;) {
      if (wanted(guardAt(*link).fact))
        emitCheck(std::exchange(*link, nextGuard_[*link]));
      else
        link = &nextGuard_[*link];
    }
  }

  // Unlinks the first of the source's guards that `wanted` picks, and gives it, or kNone.
  template <class F> std::uint32_t takeGuard(const Source *source, F wanted) {
    for (std::uint32_t *link = &node(source).firstGuard; *link != kNone; link = &nextGuard_[*link])
      if (wanted(guardAt(*link).fact))
        return std::exchange(*link, nextGuard_[*link]);
    return kNone;
  }

  std::uint32_t takeTypeGuard(const Source *source) {
    return takeGuard(source, [&](const Fact &fact) {
      const auto *type = get_if<fact::HasType>(&fact);
      return type && pinnedObject(type->type) == asObject(node(source).type);
    });
  }

  void emitTypeCheck(const Source *source) {
    emitChecks(source, [](const Fact &fact) { return get_if<fact::HasType>(&fact); });
  }

  // Puts off a tensor's check to the end of its level.
  void batchTensorCheck(const Source *source) {
    PyTypeObject *type = node(source).type;
    std::optional<TensorView> form;
    const std::uint32_t guard = takeGuard(source, [&](const Fact &fact) {
      const auto *custom = get_if<fact::Holds>(&fact);
      form = custom ? viewFixedBy(*custom->predicate) : std::nullopt;
      return form && TensorBatch::canTake(type, *form);
    });
    if (guard == kNone)
      return;
    std::vector<TensorBatch> &batches = program_.batches_;
    // The highest bit is cleared since the map keeps two such keys for itself.
    std::size_t &place =
        openBatches_.try_emplace(TensorBatch::hashOf(type, *form) >> 1, SIZE_MAX).first->second;
    if (place == SIZE_MAX || !batches[place].isFor(type, *form)) {
      place = batches.size();
      batches.emplace_back(type, *form);
    }
    const std::uint32_t typeGuard = dictWithBlock(source) ? kNone : takeTypeGuard(source);
    batches[place].add({source->id, typeGuard == kNone ? guard : typeGuard, guard});
  }

  void emitBatches() {
    for (; emittedBatches_ < program_.batches_.size(); ++emittedBatches_)
      emit({.code = Code::Tensors, .base = emittedBatches_});
    openBatches_.clear();
  }

  bool isCalled(const Source *root) {
    const std::uint32_t child = node(root).firstChild;
    return pinnedObject(root) && child != kNone && get_if<step::Derived>(&sources_[child]->step);
  }

  bool isTuple(const Source *source) {
    const PyTypeObject *type = node(source).type;
    return isMro(source) || isClosure(source) || type == &PyTuple_Type;
  }

  // The first of the keyed sources that are left always can be, since it only uses earlier ones.
  bool canLoad(const Source *keyed) {
    return node(keyed->base).loaded && node(get_if<step::DictItemAt>(&keyed->step)->key).loaded;
  }

  void walk(llvm::ArrayRef<const Source *> roots) {
    llvm::SmallVector<const Source *, 16> level(roots.begin(), roots.end()), next;
    for (; !level.empty(); level.swap(next), next.clear()) {
      for (const Source *source : level) {
        emitLoad(source);
        batchTensorCheck(source);
        if (!emitObjectBlock(source)) {
          emitDictBlock(source);
          emitTypeCheck(source);
          emitTypeBlock(source);
        }
        emitChecks(source, [](const Fact &) { return true; });
        forEachChild(source, [&](const Source *child) { next.push_back(child); });
      }
      emitBatches();
    }
  }

  // For an object that cannot have changed since the block last passed, emits its load and
  // whatever can only change with its identity.
  void emitVouched(const Source *source, int depth = 0) {
    constexpr int kDeepest = 16;
    emitLoad(source);
    emitChecks(source, [&](const Fact &fact) {
      if (get_if<fact::HasType>(&fact)) // A module's class can be assigned, though it is builtin.
        return node(source).type && cpython::isImmutableType(node(source).type) &&
               !PyType_IsSubtype(node(source).type, &PyModule_Type);
      if (get_if<fact::HasLength>(&fact))
        return isTuple(source);
      return !get_if<fact::HasKeys>(&fact) && !get_if<fact::Holds>(&fact);
    });
    forEachChild(source, [&](const Source *child) {
      const bool fixedItem = isTuple(source) && get_if<step::Item>(&child->step);
      if (depth < kDeepest && (fixedItem || isReadOnlyMember(child)))
        emitVouched(child, depth + 1);
    });
  }

  template <class F> void emitBlock(Op begin, Code end, const Source *versioned, F body) {
    const auto place = static_cast<std::uint32_t>(program_.ops_.size());
    begin.base = static_cast<std::uint32_t>(program_.bodies_.size() - 1);
    begin.number = GuardProgram::kNoVersion;
    emit(begin);
    inBlock_ = true;
    body();
    emit({.code = end, .reg = versioned->id, .base = place});
    inBlock_ = false;
  }

  bool hasUnloadedChild(const Source *source, bool (*wanted)(const Source *)) {
    bool found = false;
    forEachChild(source,
                 [&](const Source *child) { found |= wanted(child) && !node(child).loaded; });
    return found;
  }

  static bool isDictItem(const Source *source) { return get_if<step::DictItem>(&source->step); }

  // The checks that hold for as long as a dict's version does.
  void emitDictBody(const Source *source) {
    PyTypeObject *type = node(source).type;
    if (type && cpython::isImmutableType(type))
      emitTypeCheck(source);
    // An OrderedDict's version says nothing of its order.
    const bool plainOrder = type && !PyType_IsSubtype(type, &PyODict_Type);
    emitChecks(source, [&](const Fact &fact) {
      const auto *keys = get_if<fact::HasKeys>(&fact);
      return keys ? plainOrder || PyTuple_GET_SIZE(keys->keys.get()) == 1
                  : get_if<fact::HasLength>(&fact) || get_if<fact::Present>(&fact);
    });
    forEachChild(source, [&](const Source *child) {
      if (isDictItem(child))
        emitVouched(child);
    });
  }

  void emitDictBlock(const Source *source) {
    if (!hasUnloadedChild(source, isDictItem))
      return;
    if (node(source).type && !cpython::isImmutableType(node(source).type))
      emitTypeCheck(source);
    emitBlock({Code::DictBlock, source->id}, Code::DictBlockEnd, source,
              [&] { emitDictBody(source); });
  }

  void emitTypeBlock(const Source *source) {
    const auto vouched = [](const Source *child) {
      return get_if<step::TypeAttr>(&child->step) || isMro(child);
    };
    if (hasUnloadedChild(source, vouched))
      emitBlock({Code::TypeBlock, source->id}, Code::TypeBlockEnd, source, [&] {
        forEachChild(source, [&](const Source *child) {
          if (vouched(child))
            emitVouched(child);
        });
      });
  }

  const Source *dictWithBlock(const Source *object) {
    const Source *dict = nullptr;
    forEachChild(object, [&](const Source *child) {
      if (get_if<step::InstanceDict>(&child->step) && hasUnloadedChild(child, isDictItem))
        dict = child;
    });
    return dict;
  }

  // Fuses the commonest run of operations: an instance's type, its __dict__, and that one's block.
  bool emitObjectBlock(const Source *source) {
    const Source *dict = dictWithBlock(source);
    const std::uint32_t guard = dict && node(source).type ? takeTypeGuard(source) : kNone;
    if (guard == kNone)
      return false;
    emitBlock({Code::ObjectBlock, source->id, 0, guard, node(source).type}, Code::DictBlockEnd,
              dict, [&] {
                emitLoad(dict);
                emitDictBody(dict);
              });
    return true;
  }

  void emitLoad(const Source *source) {
    if (std::exchange(node(source).loaded, true))
      return;
    const auto load = [&](Code code, const void *pointer, std::int64_t number = 0) {
      emit({code, source->id, source->base ? source->base->id : 0, kNone, pointer,
            static_cast<std::uint64_t>(number)});
      program_.mayAllocate_ |= code == Code::InstanceDict || get_if<step::Derived>(&source->step);
    };
    match(
        source->step, [&](const step::Slot &slot) { load(Code::Slot, nullptr, slot.index); },
        [&](const step::Pinned &) {},
        [&](const step::DictItem &item) { load(Code::DictItem, item.key); },
        [&](const step::DictItemAt &item) {
          emit({Code::DictItemAt, source->id, source->base->id, item.key->id, nullptr,
                GuardProgram::kNoVersion});
        },
        [&](const step::Item &item) { load(Code::Item, nullptr, item.index); },
        [&](const step::InstanceDict &) { load(Code::InstanceDict, nullptr); },
        [&](const step::TypeAttr &attr) { load(Code::TypeAttr, attr.name); },
        [&](const step::Member &m) { load(Code::Member, pinnedObject(m.owner), m.offset); },
        [&](const step::Derived &derived) {
          load(isGrad(source)       ? Code::Grad
               : isLeafFlag(source) ? Code::IsLeaf
                                    : Code::Derived,
               &derived);
        });
  }

  std::uint32_t listOperands(llvm::ArrayRef<const Source *> list) {
    const auto first = static_cast<std::uint32_t>(program_.operands_.size());
    for (const Source *source : list)
      program_.operands_.push_back(source->id);
    return first;
  }

  void emitCheck(std::uint32_t index) {
    const Guard &guard = guardAt(index);
    const auto check = [&](Code code, const void *pointer = nullptr, std::uint32_t base = 0,
                           std::int64_t number = 0) {
      emit({code, guard.source->id, base, index, pointer, static_cast<std::uint64_t>(number)});
    };
    const auto count = [](std::size_t size) { return static_cast<std::uint32_t>(size); };
    match(
        guard.fact, [&](const fact::Present &) { check(Code::Present); },
        [&](const fact::Absent &) { check(Code::Absent); },
        [&](const fact::NotNone &) { check(Code::NotNone); },
        [&](const fact::HasType &f) { check(Code::HasType, pinnedObject(f.type)); },
        [&](const fact::Is &f) {
          PyObject *object = pinnedObject(f.other);
          check(object ? Code::IsObject : Code::Is, object, f.other->id);
        },
        [&](const fact::IsNot &f) { check(Code::IsNot, nullptr, f.other->id); },
        [&](const fact::Equals &f) { check(Code::Equals, f.value.get()); },
        [&](const fact::HasLength &f) {
          PyTypeObject *type = node(guard.source).type;
          if (f.length == 0 && type && PyType_IsSubtype(type, &PyDict_Type))
            emptyDicts_.insert(emptyDicts_.end(), {guard.source->id, index});
          else
            check(Code::HasLength, nullptr, 0, f.length);
        },
        [&](const fact::HasKeys &f) {
          program_.mayAllocate_ = true;
          check(Code::HasKeys, f.keys.get());
        },
        [&](const fact::Distinct &f) {
          const std::uint32_t first = listOperands(f.subjects);
          listOperands(f.others);
          emit({Code::Distinct, count(f.subjects.size() + f.others.size()), first, index, nullptr,
                f.subjects.size()});
        },
        [&](const fact::Holds &f) {
          if (f.sources.size() == 1)
            emit({Code::HoldsOne, f.sources[0]->id, 0, index, f.predicate.get()});
          else if (f.sources.size() == 2)
            emit({Code::HoldsTwo, f.sources[0]->id, f.sources[1]->id, index, f.predicate.get()});
          else
            emit({Code::Holds, count(f.sources.size()), listOperands(f.sources), index,
                  f.predicate.get()});
        });
  }

  GuardProgram &program_;
  llvm::ArrayRef<Guard> guards_;
  llvm::ArrayRef<const Source *> sources_;
  std::vector<Node> nodes_;
  std::vector<std::uint32_t> nextGuard_;  // By guard: the next one with the same subject.
  std::vector<std::uint32_t> joint_;      // Guards over several sources, last first.
  std::vector<std::uint32_t> emptyDicts_; // Pairs of a register and a guard.
  std::vector<const Source *> roots_;
  std::vector<const Source *> keyed_; // Loaded late, since each needs its key as well.
  llvm::DenseMap<std::uint32_t, Guard> restated_;
  llvm::DenseMap<std::uint64_t, std::size_t> openBatches_; // By the hash of their form.
  std::uint32_t emittedBatches_ = 0;
  bool inBlock_ = false;
};

GuardProgram::GuardProgram(const GuardSet &guards, llvm::ArrayRef<const Source *> gathered)
    : guards_(&guards), gatheredSources_(gathered.begin(), gathered.end()) {
  ProgramWriter(*this, guards).write();
}

} // namespace vartrack
