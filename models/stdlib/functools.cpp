// functools: partial, cmp_to_key, reduce, cached_property and singledispatch.
#include "guards/guard.h"
#include "models/builtins/reprs.h"
#include "models/modelling.h"
#include "support/cpython_library_dialect.h"
#include "support/cpython_stdlib.h"
#include "variables/cell.h"
#include "variables/core/attributes.h"
#include "variables/dict.h"
#include "variables/function.h"
#include "variables/method.h"
#include "variables/tuple.h"
#include "variables/user_defined_class.h"

namespace vartrack {
namespace {

PyObject *placeholder() {
  static PyObject *const object = libraryObject("_functools", "Placeholder");
  return object;
}

bool isPlaceholder(Trace &tx, Var argument) {
  return cpython::kPartialHasPlaceholders && exactType(tx, argument) == Py_TYPE(placeholder());
}

// A call with its arguments, which others can be added to.
struct BoundCall {
  Var function = nullptr;
  VarList positional;
  llvm::SmallVector<Keyword, 4> keywords;

  std::size_t placeholders(Trace &tx) const {
    return llvm::count_if(positional, [&](Var argument) { return isPlaceholder(tx, argument); });
  }

  void extend(Trace &tx, CallArgs args) {
    for (Var &argument : positional)
      if (args.size() != 0 && isPlaceholder(tx, argument)) {
        argument = args[0];
        args = args.dropFirst();
      }
    llvm::append_range(positional, args.positional);
    for (const Keyword &given : args.keywords) {
      auto *known = llvm::find_if(keywords, [&](const Keyword &entry) {
        return PyUnicode_Compare(entry.name, given.name) == 0;
      });
      if (known == keywords.end())
        keywords.push_back(given);
      else
        known->value = given.value;
    }
  }
};

Result<BoundCall> contentsOf(Trace &tx, Var partial) {
  BoundCall bound;
  bound.function = memberOf(tx, partial, partialType(), "func"_py);
  auto *args = as<TupleVariable>(memberOf(tx, partial, partialType(), "args"_py));
  auto *keywords = as<DictVariable>(memberOf(tx, partial, partialType(), "keywords"_py));
  if (!bound.function || !args || !keywords)
    return tx.unsupported(BreakReason::OpaqueObject, "a partial that is not initialised");
  llvm::append_range(bound.positional, args->items(tx));
  for (const auto &[key, value] : VT_TRY(keywords->items(tx))) {
    PyObject *name = constantName(tx, key);
    if (!name)
      return tx.raise(PyExc_TypeError, "keywords must be strings");
    bound.keywords.push_back({name, value});
  }
  return bound;
}

bool hasDict(Trace &tx, UserDefinedObjectVariable *partial) {
  return partial->member(tx, partialDictMember()) ||
         (!partial->source() && partial->instanceDict(tx)->isWritten());
}

// Whether a partial of this function takes over its arguments instead of calling it.
bool flattens(Trace &tx, Var function) {
  return hasBuiltinType(tx, function, partialType()) &&
         (cpython::kPartialFlattensAnySubclass ||
          exactType(tx, function)->tp_call == partialType()->tp_call) &&
         !hasDict(tx, as<UserDefinedObjectVariable>(function));
}

Outcome newPartial(Trace &tx, const Call &call) {
  if (call.size() < 2)
    return tx.raise(PyExc_TypeError, "type 'partial' takes at least one argument");
  if (!isCallable(tx, call[1]))
    return tx.raise(PyExc_TypeError, "the first argument must be callable");
  if (isPlaceholder(tx, call.positional.back()) ||
      llvm::any_of(call.keywords,
                   [&](const Keyword &given) { return isPlaceholder(tx, given.value); }))
    return notCovered(tx, call);
  BoundCall bound = flattens(tx, call[1]) ? VT_TRY(contentsOf(tx, call[1])) : BoundCall{call[1]};
  bound.extend(tx, call.dropFirst().dropFirst());
  auto *partial =
      as<UserDefinedObjectVariable>(VT_TRY(instantiate(tx, call[0], partialType(), nullptr)));
  // Only the constructor counts placeholders, and it takes none in the last place.
  VarList recipe = {call[0], bound.function};
  if (const std::size_t count = bound.placeholders(tx)) {
    recipe.append(count, tx.pinned(placeholder()));
    recipe.push_back(tx.none());
  }
  partial->constructWith(tx, call.callee, recipe);
  partial->setMember(tx, Member::of(partialType(), "func"_py), bound.function);
  partial->setMember(tx, Member::of(partialType(), "args"_py), newTuple(tx, bound.positional));
  partial->setMember(tx, Member::of(partialType(), "keywords"_py), newDict(tx, bound.keywords));
  return partial;
}

Outcome callPartial(Trace &tx, const Call &given) {
  VT_TRY(tx.limit.check());
  BoundCall bound = VT_TRY(contentsOf(tx, given[0]));
  if (const std::size_t needed = bound.placeholders(tx); given.size() - 1 < needed)
    return tx.raise(PyExc_TypeError,
                    "missing positional arguments in 'partial' call; expected at least {}, got {}",
                    needed, given.size() - 1);
  bound.extend(tx, given.dropFirst());
  return call(tx, bound.function, {bound.positional, bound.keywords});
}

Outcome describePartial(Trace &tx, const Call &call) {
  return reprOnce(tx, call[0], "...", [&] {
    Var name = cpython::kPartialShowsFullName ? tx.none() : tx.string(typeName(tx, call[0]));
    return tx.await(callHelper(tx, "callables.describe_partial"_helper, {{name, call[0]}}));
  });
}

Outcome describePlaceholder(Trace &tx, const Call &) { return tx.string("Placeholder"); }

Outcome bindPartial(Trace &tx, const Call &call) {
  if (isNone(tx, call[1]))
    return call[0];
  if (!cpython::kPartialBinds)
    return tx.unsupported(BreakReason::SideEffectCall,
                          "a partial used as a method gives a warning");
  return tx.make<MethodVariable>(&PyMethod_Type, call[0], call[1]);
}

Outcome reduce(Trace &tx, const Call &call) {
  VarList args(call.positional.begin(), call.positional.end());
  if (Var initial = keyword(call, "initial"); initial && cpython::kReduceTakesKeyword)
    args.push_back(initial);
  if (args.size() > 3 || args.size() != call.size() + call.keywords.size())
    return notCovered(tx, call);
  return callHelper(tx, "reductions.reduce"_helper, {args});
}

struct KeyClass {
  PyObject *factory = libraryObject("_functools", "cmp_to_key");
  PyTypeObject *type = Py_TYPE(callObject(factory, {Py_None}).get());
  Member compare = {type, offsetof(ComparisonKeyObject, compare), "cmp"_py};
  Member wrapped = {type, offsetof(ComparisonKeyObject, wrapped), "obj"_py};
};

const KeyClass &keyClass() {
  static const KeyClass keys;
  return keys;
}

UserDefinedObjectVariable *newKey(Trace &tx, Var compare) {
  auto *key = tx.make<UserDefinedObjectVariable>(tx.classFor(keyClass().type));
  key->constructWith(tx, keyClass().factory, {compare});
  key->assumeMember(keyClass().compare, compare);
  return key;
}

Outcome comparisonToKey(Trace &tx, const Call &call) { return newKey(tx, call[0]); }

Var keyPart(Trace &tx, Var key, Member part) {
  return as<UserDefinedObjectVariable>(key)->member(tx, part);
}

Outcome wrapInKey(Trace &tx, const Call &call) {
  UserDefinedObjectVariable *key = newKey(tx, keyPart(tx, call[0], keyClass().compare));
  key->setMember(tx, keyClass().wrapped, call[1]);
  return key;
}

// The row's data names the comparison in the operator module.
Outcome compareKeys(Trace &tx, const Call &call) {
  if (exactType(tx, call[1]) != keyClass().type)
    return tx.raise(PyExc_TypeError, "other argument must be K instance");
  Var left = keyPart(tx, call[0], keyClass().wrapped);
  Var right = keyPart(tx, call[1], keyClass().wrapped);
  if (!left || !right)
    return tx.raise(PyExc_AttributeError, "object");
  Var comparison = tx.pinned(importFrom("_operator", nameInRow(call)));
  return callHelper(tx, "callables.compare_keys"_helper,
                    {{comparison, keyPart(tx, call[0], keyClass().compare), left, right}});
}

// Without the lock, which only keeps two threads from computing the same value.
Outcome getCachedProperty(Trace &tx, const Call &call) {
  if (isNone(tx, call[1]))
    return call[0];
  PyObject *name = constantName(tx, VT_AWAIT(getAttr(tx, call[0], "attrname"_py)));
  auto *cache = as<DictVariable>(VT_AWAIT(getAttrOr(tx, call[1], "__dict__"_py, tx.none())));
  if (!name || !cache)
    return notCovered(tx, call);
  if (Var known = cache->lookupName(tx, name))
    return known;
  Var function = VT_AWAIT(getAttr(tx, call[0], "func"_py));
  return continueWith(tx, vartrack::call(tx, function, {{call[1]}}), "callables.remember"_helper,
                      {cache, tx.pinned(name)});
}

// A generic function's dispatch(), without its cache: that holds weak references with callbacks,
// and a region that had missed it would not fit the next call.
Outcome dispatchByClass(Trace &tx, const Call &call) {
  auto *dispatch = as<FunctionVariable>(tx.records.trackers.lookup(call.callee));
  PyCodeObject *code = dispatch->guardedCode(tx);
  auto *cells = as<TupleVariable>(dispatch->part(tx, FunctionVariable::kClosure));
  const int firstFree = cpython::localCount(code) - code->co_nfreevars;
  for (int i = 0; i < code->co_nfreevars && as<UserDefinedClassVariable>(call[0]); ++i)
    if (cpython::localName(code, firstFree + i) == "registry"_py)
      return callHelper(tx, "callables.implementation_for"_helper,
                        {{call[0], as<CellVariable>(cells->itemAt(tx, i))->contents(tx)}});
  return dispatch->inlineCall(tx, call);
}

// The row is that of the code, which all generic functions share.
void addSingleDispatch(ModelTable &table) {
  const PyRef constants =
      attributeOf(libraryObject("functools", "singledispatch.__code__"), "co_consts"_py);
  for (PyObject *constant : itemsOf(constants.get()))
    if (PyCode_Check(constant) &&
        textOf(reinterpret_cast<PyCodeObject *>(constant)->co_name) == "dispatch")
      table.add(constant, {"dispatch", dispatchByClass, 1, 1});
}

} // namespace

void addFunctoolsModels(ModelTable &table) {
  table.addMethods(partialType(), {{"__new__", newPartial, 1, kAnyNumber, true},
                                   {"__call__", callPartial, 1, kAnyNumber, true},
                                   {"__get__", bindPartial, 2, 3},
                                   {"__repr__", describePartial, 1, 1}});
  if (cpython::kPartialHasPlaceholders)
    table.addMethods(Py_TYPE(placeholder()), {{"__repr__", describePlaceholder, 1, 1}});
  table.addFunctions("_functools",
                     {{"reduce", reduce, 2, 3, true}, {"cmp_to_key", comparisonToKey, 1, 1}});
  table.addMethods(keyClass().type, {{"__call__", wrapInKey, 2, 2},
                                     {"__eq__", compareKeys, 2, 2, false, "eq"},
                                     {"__ge__", compareKeys, 2, 2, false, "ge"},
                                     {"__gt__", compareKeys, 2, 2, false, "gt"},
                                     {"__le__", compareKeys, 2, 2, false, "le"},
                                     {"__lt__", compareKeys, 2, 2, false, "lt"},
                                     {"__ne__", compareKeys, 2, 2, false, "ne"}});
  table.addFunctions("functools", {{"cached_property.__get__", getCachedProperty, 2, 3}});
  addSingleDispatch(table);
}

} // namespace vartrack
