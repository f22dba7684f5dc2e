// The C half of abc.
//
// An ABC caches every answer. A yes stands for good, and a no until abc.get_cache_token() changes,
// so an answer that is in the cache needs no other guard. Any import may change the token, so a
// no is then confirmed from the registries instead of being traced again.
#include "guards/guard.h"
#include "models/modelling.h"
#include "models/stdlib/state.h"
#include "support/cpython_stdlib.h"
#include "variables/user_defined_class.h"

#include <llvm/ADT/DenseSet.h>

namespace vartrack {
namespace {

struct Abc {
  PyObject *token = libraryObject("_abc", "get_cache_token");
  PyObject *dump = libraryObject("_abc", "_get_dump");
  PyObject *check = libraryObject("_abc", "_abc_subclasscheck");
  PyObject *subclasses = libraryObject("builtins", "type.__subclasses__");
  PyObject *metaclassCheck = libraryObject("abc", "ABCMeta.__subclasscheck__");
  PyObject *stateType = asObject(Py_TYPE(libraryObject("abc", "ABC._abc_impl")));
};

const Abc &abc() {
  static const Abc objects;
  return objects;
}

void guardToken(Trace &tx) {
  PyObject *token = tx.arena.keep(callObject(abc().token, {}));
  tx.wrap(token, tx.sources.call(tx.sources.pinned(abc().token)))->realized();
}

bool inheritsGetAttribute(PyTypeObject *metaclass) {
  return cpython::typeLookup(metaclass, "__getattribute__"_py) ==
         cpython::typeLookup(&PyType_Type, "__getattribute__"_py);
}

// The items of a dump. All but the token are sets of weak references to classes.
constexpr Py_ssize_t kRegistry = 0, kYesCache = 1, kNoCache = 2, kNoCacheToken = 3;

// What _abc._get_dump() gives, or empty if the class is no ABC.
PyRef dumpOf(PyTypeObject *cls) {
  PyObject *state = cpython::typeLookup(cls, "_abc_impl"_py);
  const bool plain =
      Py_TYPE(cls)->tp_getattro == PyType_Type.tp_getattro || inheritsGetAttribute(Py_TYPE(cls));
  PyRef dump = plain && state && asObject(Py_TYPE(state)) == abc().stateType
                   ? callObject(abc().dump, {asObject(cls)})
                   : PyRef();
  dismissRefusal();
  return dump;
}

llvm::SmallVector<PyObject *, 8> liveClasses(PyObject *weakSet) {
  llvm::SmallVector<PyObject *, 8> classes;
  const PyRef references = PyRef::steal(PySequence_List(weakSet));
  for (Py_ssize_t i = 0; references && i < PyList_GET_SIZE(references.get()); ++i)
    if (PyObject *cls = referentOf(PyList_GET_ITEM(references.get(), i)); cls != Py_None)
      classes.push_back(cls);
  return classes;
}

bool isFromStandardLibrary(PyObject *function) {
  constexpr const char *kModules[] = {"_collections_abc", "contextlib",       "io", "os",
                                      "typing",           "typing_extensions"};
  return llvm::any_of(kModules, [&](const char *module) { return isFunctionOf(function, module); });
}

bool hasHarmlessHook(PyTypeObject *cls) {
  PyObject *hook = cpython::typeLookup(cls, "__subclasshook__"_py);
  if (hook && Py_IS_TYPE(hook, &PyClassMethod_Type))
    return isFromStandardLibrary(attributeOf(hook, "__func__"_py).get());
  return hook && (Py_IS_TYPE(hook, &PyClassMethodDescr_Type) || isFromStandardLibrary(hook));
}

PyObject *subclassCheckOf(PyTypeObject *cls) {
  return cpython::typeLookup(Py_TYPE(cls), "__subclasscheck__"_py);
}

bool checksByInheritance(PyTypeObject *cls) {
  return subclassCheckOf(cls) == subclassCheckOf(&PyBaseObject_Type);
}

// Whether the class's part in a check runs nothing but the standard library's own pure code.
bool isHarmless(PyTypeObject *cls) {
  PyObject *check = subclassCheckOf(cls);
  return checksByInheritance(cls) ||
         ((check == abc().metaclassCheck || isFromStandardLibrary(check)) && dumpOf(cls) &&
          hasHarmlessHook(cls) && !cpython::typeLookup(cls, "__subclasses__"_py));
}

// Tests every class that issubclass(..., root) may consult. Runs no Python code.
bool allConsulted(PyTypeObject *root, llvm::function_ref<bool(PyTypeObject *)> test) {
  llvm::SmallVector<PyRef, 32> classes = {PyRef::borrow(asObject(root))};
  llvm::DenseSet<PyObject *> seen = {asObject(root)};
  const auto add = [&](PyObject *cls) {
    if (seen.insert(cls).second)
      classes.push_back(PyRef::borrow(cls));
  };
  for (std::size_t next = 0; next < classes.size(); ++next) {
    PyTypeObject *cls = asType(classes[next].get());
    if (!test(cls))
      return false;
    const PyRef dump = checksByInheritance(cls) ? PyRef() : dumpOf(cls);
    if (!dump)
      continue;
    llvm::for_each(liveClasses(PyTuple_GET_ITEM(dump.get(), kRegistry)), add);
    const PyRef subclasses = callObject(abc().subclasses, {asObject(cls)});
    for (Py_ssize_t i = 0; subclasses && i < PyList_GET_SIZE(subclasses.get()); ++i)
      add(PyList_GET_ITEM(subclasses.get(), i));
  }
  return true;
}

// `not issubclass(values[1], values[0])`, for two pinned classes.
class StaysUnrelated final : public Predicate {
public:
  StaysUnrelated(PyTypeObject *cls, PyTypeObject *subclass)
      : token_(presentToken()), version_(assignedVersion(subclass)),
        hooks_(hooksAmong(cls, subclass)) {}

  bool holds(llvm::ArrayRef<PyObject *> values) const override {
    const long token = presentToken();
    if (token == token_)
      return true;
    PyTypeObject *subclass = asType(values[1]);
    if (!hooks_ || version_ == 0 || cpython::typeVersion(subclass) != version_)
      return false;
    const std::optional<Hooks> hooks = hooksAmong(asType(values[0]), subclass);
    const auto isOld = [&](const WeakRef &hook) {
      return llvm::any_of(*hooks_, [&](const WeakRef &old) { return old.get() == hook.get(); });
    };
    if (!hooks || !llvm::all_of(*hooks, isOld))
      return false;
    token_ = token;
    return true;
  }

  std::string describe(llvm::ArrayRef<std::string> paths) const override {
    return fmt::format("not issubclass({}, {})", paths[1], paths[0]);
  }

private:
  using Hooks = std::vector<WeakRef>;

  // A lookup gives a version to a class that has none.
  static std::uint64_t assignedVersion(PyTypeObject *cls) {
    cpython::typeLookup(cls, "__class__"_py);
    return cpython::typeVersion(cls);
  }

  static long presentToken() { return PyLong_AsLong(callObject(abc().token, {}).get()); }

  // The consulted classes with a hook of their own: those that have said no once do so again.
  // Empty if a consulted class is a base of `subclass`, or might run the user's code.
  static std::optional<Hooks> hooksAmong(PyTypeObject *root, PyTypeObject *subclass) {
    Hooks hooks;
    const bool isUnrelated = allConsulted(root, [&](PyTypeObject *cls) {
      if (!checksByInheritance(cls) &&
          PyDict_GetItem(cpython::typeDict(cls), "__subclasshook__"_py))
        hooks.emplace_back(asObject(cls));
      return isHarmless(cls) && !PyType_IsSubtype(subclass, cls);
    });
    return isUnrelated ? std::optional(std::move(hooks)) : std::nullopt;
  }

  mutable long token_;
  std::uint64_t version_;
  std::optional<Hooks> hooks_;
};

void guardUnrelated(Trace &tx, PyTypeObject *cls, PyTypeObject *subclass) {
  if (stdlibState(tx).unrelatedClasses.insert({cls, subclass}).second)
    tx.guards.holds(std::make_shared<StaysUnrelated>(cls, subclass),
                    {tx.sources.pinned(asObject(cls)), tx.sources.pinned(asObject(subclass))});
}

std::optional<bool> cachedAnswer(PyObject *dump, PyObject *subclass) {
  if (llvm::is_contained(liveClasses(PyTuple_GET_ITEM(dump, kYesCache)), subclass))
    return true;
  const PyRef token = callObject(abc().token, {});
  if (PyObject_RichCompareBool(PyTuple_GET_ITEM(dump, kNoCacheToken), token.get(), Py_EQ) == 1 &&
      llvm::is_contained(liveClasses(PyTuple_GET_ITEM(dump, kNoCache)), subclass))
    return false;
  return std::nullopt;
}

// That values[0], an ABC, has no answer for values[1] in its caches.
class IsUnasked final : public Predicate {
public:
  bool holds(llvm::ArrayRef<PyObject *> values) const override {
    const PyRef dump = dumpOf(asType(values[0]));
    return dump && !cachedAnswer(dump.get(), values[1]);
  }
  std::string describe(llvm::ArrayRef<std::string> paths) const override {
    return fmt::format("{} not in caches_of({})", paths[1], paths[0]);
  }
};

// The user's hook runs once, and its answer stands whatever changes later.
Failure leaveFirstAnswerToCPython(Trace &tx, Var cls, Var subclass) {
  tx.guards.holds(std::make_shared<IsUnasked>(), {cls->source(), subclass->source()});
  return tx.unsupported(BreakReason::SideEffectCall, "{} caches what its __subclasshook__ answers",
                        cls->describe());
}

// The answer for two real classes, put in the cache now if that runs none of the user's code.
std::optional<bool> settledAnswer(PyObject *dump, PyTypeObject *cls, PyTypeObject *subclass) {
  if (const std::optional<bool> known = cachedAnswer(dump, asObject(subclass)))
    return known;
  PyTypeObject *metaclass = Py_TYPE(subclass);
  const bool plain = metaclass->tp_hash == PyType_Type.tp_hash && inheritsGetAttribute(metaclass);
  if (!plain || !allConsulted(cls, isHarmless))
    return std::nullopt;
  const PyRef answer = callObject(abc().check, {asObject(cls), asObject(subclass)});
  dismissRefusal();
  return answer ? std::optional(answer.get() == Py_True) : std::nullopt;
}

// Asking the real classes would miss the special methods and subclasses that the trace has added.
bool mayHaveChangedAnswer(Trace &tx, UserDefinedClassVariable *cls) {
  const auto isSpecial = [](PyObject *name) {
    return textOf(name).starts_with("__") && name != "__annotations__"_py;
  };
  const auto hasHook = [&](Var child) {
    return llvm::cast<UserDefinedClassVariable>(child)->ownEntry(tx, "__subclasshook__"_py);
  };
  return llvm::any_of(tx.records.writtenClassNames, isSpecial) ||
         llvm::any_of(virtualSubclasses(tx, cls), hasHook);
}

Outcome subclassCheck(Trace &tx, const Call &call) {
  auto *cls = as<UserDefinedClassVariable>(call[0]);
  auto *subclass = as<UserDefinedClassVariable>(call[1]);
  if (!subclass)
    return tx.raise(PyExc_TypeError, "issubclass() arg 1 must be a class");
  const PyRef dump = cls && !cls->isVirtual() ? dumpOf(cls->type()) : PyRef();
  if (!cls || (!cls->isVirtual() && !dump))
    return notCovered(tx, call);
  // The caches know a class by its identity.
  for (UserDefinedClassVariable *each : {cls, subclass})
    if (!each->isVirtual())
      tx.guards.isObject(each->source(), each->real());
  VarList registered;
  if (dump) {
    if (!subclass->isVirtual() && !cachedAnswer(dump.get(), subclass->real()) &&
        mayHaveChangedAnswer(tx, cls))
      return notCovered(tx, call);
    const std::optional<bool> answer =
        subclass->isVirtual() ? std::nullopt
                              : settledAnswer(dump.get(), cls->type(), subclass->type());
    if (answer == false)
      guardUnrelated(tx, cls->type(), subclass->type());
    if (answer)
      return tx.boolean(*answer);
    if (!subclass->isVirtual() && !hasHarmlessHook(cls->type()) && !tx.options.fullgraph)
      return leaveFirstAnswerToCPython(tx, cls, subclass);
    guardToken(tx);
    auto classes = liveClasses(PyTuple_GET_ITEM(dump.get(), kRegistry));
    llvm::stable_sort(classes, [](PyObject *a, PyObject *b) {
      return std::string_view(asType(a)->tp_name) < asType(b)->tp_name;
    });
    for (PyObject *entry : classes)
      registered.push_back(tx.pinned(PyRef::borrow(entry)));
  }
  return callHelper(tx, "abstract_classes.is_subclass"_helper,
                    {{cls, subclass, newTuple(tx, registered)}});
}

Outcome instanceCheck(Trace &tx, const Call &call) {
  Var type = typeOf(tx, call[1]);
  Var shown = isScalar(tx, call[1]) ? type : VT_AWAIT(getAttr(tx, call[1], "__class__"_py));
  if (shown->realized() != type)
    return callHelper(tx, "abstract_classes.is_either_subclass"_helper, {{call[0], shown, type}});
  return callMethod(tx, call[0], "__subclasscheck__"_py, {{type}, {}});
}

Outcome initialise(Trace &tx, const Call &call) {
  auto *cls = as<UserDefinedClassVariable>(call[0]);
  if (!cls || !cls->isVirtual() || cls->ownEntry(tx, "__abc_tpflags__"_py))
    return notCovered(tx, call);
  auto *state = tx.make<UserDefinedObjectVariable>(tx.classFor(asType(abc().stateType)));
  state->constructWith(tx, abc().stateType, {});
  return callHelper(tx, "abstract_classes.initialise"_helper, {{cls, state}});
}

} // namespace

void addAbstractClassModels(ModelTable &table) {
  table.addFunctions("_abc", {{"_abc_init", initialise, 1, 1},
                              {"_abc_instancecheck", instanceCheck, 2, 2},
                              {"_abc_subclasscheck", subclassCheck, 2, 2},
                              {"_abc_register", sideEffectFunction},
                              {"get_cache_token", stateReader, 0, 0}});
}

} // namespace vartrack
