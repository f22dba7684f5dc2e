// guards/program_writer.cpp: orders loads and checks, and finds those that a version vouches for.
#include "guards/program.h"

#include "sources/follow.h"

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

} // namespace

// A source's register is its id. Sources form a forest, which is walked depth first, so that the
// checks of one object stand together.
class ProgramWriter {
public:
  ProgramWriter(GuardProgram &program, const GuardSet &guards)
      : program_(program), guards_(guards.all()), sources_(guards.sources().all()),
        nodes_(sources_.size()), nextGuard_(guards_.size(), kNone) {}

  void write() {
    program_.registers_.resize(sources_.size());
    program_.ops_.reserve(sources_.size() + guards_.size());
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
          walk(root);
    for (std::size_t i = 0; i < keyed_.size(); ++i)
      walk(keyed_[i]);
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
    bool implied = false; // Another check fails if the value is absent.
  };

  Node &node(const Source *source) { return nodes_[source->id]; }
  void emit(Op op) { program_.ops_.push_back(op); }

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

  // Files a guard under its subject, or among the joint ones. Guards come last first.
  void place(std::uint32_t index) {
    const Guard &guard = guards_[index];
    if (guard.source && get_if<fact::Present>(&guard.fact) && node(guard.source).implied)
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
      if (wanted(guards_[*link].fact))
        emitCheck(std::exchange(*link, nextGuard_[*link]));
      else
        link = &nextGuard_[*link];
    }
  }

  void emitTypeCheck(const Source *source) {
    emitChecks(source, [](const Fact &fact) { return get_if<fact::HasType>(&fact); });
  }

  bool isCalled(const Source *root) {
    const std::uint32_t child = node(root).firstChild;
    return pinnedObject(root) && child != kNone && get_if<step::Derived>(&sources_[child]->step);
  }

  bool isTuple(const Source *source) {
    const PyTypeObject *type = node(source).type;
    return isMro(source) || isClosure(source) || type == &PyTuple_Type;
  }

  void walk(const Source *root) {
    llvm::SmallVector<const Source *, 32> pending = {root};
    while (!pending.empty()) {
      const Source *source = pending.pop_back_val();
      emitLoad(source);
      if (!emitObjectBlock(source)) {
        emitTypeCheck(source);
        emitDictBlock(source);
        emitTypeBlock(source);
      }
      emitChecks(source, [](const Fact &) { return true; });
      const std::size_t first = pending.size();
      forEachChild(source, [&](const Source *child) { pending.push_back(child); });
      std::reverse(pending.begin() + static_cast<std::ptrdiff_t>(first), pending.end());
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

  template <class F> void emitBlock(const Source *source, Code begin, Code end, F body) {
    std::vector<Op> &ops = program_.ops_;
    const std::size_t start = ops.size();
    emit({.code = begin, .reg = source->id, .number = GuardProgram::kNoVersion});
    body();
    const auto length = static_cast<std::uint32_t>(ops.size() - start);
    if (length == 1)
      return ops.pop_back();
    ops[start].base = length;
    emit({.code = end, .reg = source->id, .base = length});
  }

  bool hasUnloadedChild(const Source *source, bool (*wanted)(const Source *)) {
    bool found = false;
    forEachChild(source,
                 [&](const Source *child) { found |= wanted(child) && !node(child).loaded; });
    return found;
  }

  static bool isDictItem(const Source *source) { return get_if<step::DictItem>(&source->step); }

  void emitDictBlock(const Source *source) {
    if (!hasUnloadedChild(source, isDictItem))
      return;
    // An OrderedDict's version says nothing of its order.
    PyTypeObject *type = node(source).type;
    const bool plainOrder = type && !PyType_IsSubtype(type, &PyODict_Type);
    emitBlock(source, Code::DictBlock, Code::DictBlockEnd, [&] {
      emitChecks(source, [&](const Fact &fact) {
        const auto *keys = get_if<fact::HasKeys>(&fact);
        return keys ? plainOrder || PyTuple_GET_SIZE(keys->keys.get()) == 1
                    : get_if<fact::HasLength>(&fact) || get_if<fact::Present>(&fact);
      });
      forEachChild(source, [&](const Source *child) {
        if (isDictItem(child))
          emitVouched(child);
      });
    });
  }

  void emitTypeBlock(const Source *source) {
    const auto vouched = [](const Source *child) {
      return get_if<step::TypeAttr>(&child->step) || isMro(child);
    };
    if (hasUnloadedChild(source, vouched))
      emitBlock(source, Code::TypeBlock, Code::TypeBlockEnd, [&] {
        forEachChild(source, [&](const Source *child) {
          if (vouched(child))
            emitVouched(child);
        });
      });
  }

  // Fuses the commonest run of operations: an instance's type, its __dict__, and that one's block.
  bool emitObjectBlock(const Source *source) {
    const Source *dict = nullptr;
    forEachChild(source, [&](const Source *child) {
      if (get_if<step::InstanceDict>(&child->step) && hasUnloadedChild(child, isDictItem))
        dict = child;
    });
    const std::size_t start = program_.ops_.size();
    if (dict)
      emitTypeCheck(source);
    if (program_.ops_.size() == start)
      return false;
    program_.ops_.back().code = Code::ObjectBlock;
    program_.mayAllocate_ = true;
    node(dict).loaded = true;
    emitDictBlock(dict);
    return true;
  }

  void emitLoad(const Source *source) {
    if (std::exchange(node(source).loaded, true))
      return;
    const auto load = [&](Code code, const void *pointer, std::int64_t number = 0) {
      emit({code, source->id, source->base ? source->base->id : 0, kNone, pointer,
            static_cast<std::uint64_t>(number)});
      program_.mayAllocate_ |= code == Code::Derived || code == Code::InstanceDict;
    };
    match(
        source->step, [&](const step::Slot &slot) { load(Code::Slot, nullptr, slot.index); },
        [&](const step::Pinned &) {},
        [&](const step::DictItem &item) { load(Code::DictItem, item.key); },
        [&](const step::DictItemAt &item) { load(Code::DictItemAt, nullptr, item.key->id); },
        [&](const step::Item &item) { load(Code::Item, nullptr, item.index); },
        [&](const step::InstanceDict &) { load(Code::InstanceDict, nullptr); },
        [&](const step::TypeAttr &attr) { load(Code::TypeAttr, attr.name); },
        [&](const step::Member &m) { load(Code::Member, pinnedObject(m.owner), m.offset); },
        [&](const step::Derived &derived) { load(Code::Derived, &derived); });
  }

  std::uint32_t listOperands(llvm::ArrayRef<const Source *> list) {
    const auto first = static_cast<std::uint32_t>(program_.operands_.size());
    for (const Source *source : list)
      program_.operands_.push_back(source->id);
    return first;
  }

  void emitCheck(std::uint32_t index) {
    const Guard &guard = guards_[index];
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
};

GuardProgram::GuardProgram(const GuardSet &guards, llvm::ArrayRef<const Source *> gathered)
    : guards_(&guards), gatheredSources_(gathered.begin(), gathered.end()) {
  ProgramWriter(*this, guards).write();
}

} // namespace vartrack
