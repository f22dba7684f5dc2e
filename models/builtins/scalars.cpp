// The constant types, and the conversions that their constructors make.
#include "models/builtins/draining.h"
#include "models/builtins/text.h"
#include "models/modelling.h"
#include "support/cpython.h"
#include "variables/byte_array.h"
#include "variables/core/tensor_truth.h"
#include "variables/number.h"
#include "variables/user_defined_class.h"

namespace vartrack {
namespace {

// Gives `base(*args)`, for arguments without the class.
using Conversion = Outcome (*)(Trace &, const Call &);

bool isSingle(const Call &call) { return call.size() == 1 && call.keywords.empty(); }

// Calls a method such as __int__, and leaves any result of an unusual type to CPython.
Outcome convertThrough(Trace &tx, const Call &call, Var method, PyTypeObject *wanted) {
  Var result = VT_AWAIT(callSpecial(tx, method, call[0]));
  return exactType(tx, result) == wanted ? Outcome(result) : notCovered(tx, call);
}

// Runs the constructor for real, with instances of subclasses of str and bytes as their text.
Outcome convertPlain(Trace &tx, const Call &call) {
  VarList args;
  for (Var arg : call.positional) {
    const bool isText =
        hasBuiltinType(tx, arg, &PyUnicode_Type) || hasBuiltinType(tx, arg, &PyBytes_Type);
    const bool overridden = isText && !isScalar(tx, arg) &&
                            (lookupSpecial(tx, arg, "__complex__"_py) || args.size() > 0);
    args.push_back(isText && !overridden ? arg->realized()->payload(tx) : arg);
  }
  return runPure(tx, call, args);
}

Outcome convertToInt(Trace &tx, const Call &call) {
  if (!isSingle(call))
    return convertPlain(tx, call);
  if (exactType(tx, call[0]) == &PyLong_Type)
    return call[0];
  if (auto *number = as<NumberVariable>(call[0]))
    return numberFunction(tx, SymOp::Truncate, number);
  if (!isScalar(tx, call[0]))
    for (PyObject *name : {"__int__"_py, "__index__"_py})
      if (Var method = lookupSpecial(tx, call[0], name))
        return convertThrough(tx, call, method, &PyLong_Type);
  return lookupSpecial(tx, call[0], "__trunc__"_py) ? runPure(tx, call) : convertPlain(tx, call);
}

Outcome convertToFloat(Trace &tx, const Call &call) {
  if (!isSingle(call))
    return runPure(tx, call);
  if (exactType(tx, call[0]) == &PyFloat_Type)
    return call[0];
  if (auto *number = as<NumberVariable>(call[0]))
    return numberFunction(tx, SymOp::ToFloat, number);
  if (isScalar(tx, call[0]))
    return runPure(tx, call);
  if (Var method = lookupSpecial(tx, call[0], "__float__"_py))
    return convertThrough(tx, call, method, &PyFloat_Type);
  if (lookupSpecial(tx, call[0], "__index__"_py))
    return vartrack::call(tx, tx.classFor(&PyFloat_Type), {{VT_TRY(toIndex(tx, call[0]))}});
  return convertPlain(tx, call);
}

Outcome convertToComplex(Trace &tx, const Call &call) {
  if (!isSingle(call) || isScalar(tx, call[0]))
    return runPure(tx, call);
  if (Var method = lookupSpecial(tx, call[0], "__complex__"_py))
    return convertThrough(tx, call, method, &PyComplex_Type);
  if (lookupSpecial(tx, call[0], "__float__"_py))
    return runPure(tx, call, {VT_AWAIT(convertToFloat(tx, call))});
  return runPure(tx, call);
}

Outcome convertToStr(Trace &tx, const Call &call) {
  if (call.size() + call.keywords.size() == 1)
    if (Var value = call.find(0, "object"))
      return toStr(tx, value);
  return runPure(tx, call);
}

Outcome convertToBytes(Trace &tx, const Call &call) {
  if (!isSingle(call) || isScalar(tx, call[0]))
    return runPure(tx, call);
  if (Var method = lookupSpecial(tx, call[0], "__bytes__"_py))
    return convertThrough(tx, call, method, &PyBytes_Type);
  if (auto *array = payloadAs<ByteArrayVariable>(tx, call[0]))
    return tx.pinned(VT_TRY(array->contents(tx)));
  const PyBufferProcs *buffer = exactType(tx, call[0])->tp_as_buffer;
  const bool onlyIterable = !buffer || !buffer->bf_getbuffer;
  if (onlyIterable && lookupSpecial(tx, call[0], "__iter__"_py) &&
      !lookupSpecial(tx, call[0], "__index__"_py) &&
      !hasBuiltinType(tx, call[0], &PyUnicode_Type)) {
    Result<Var> items = askingLengthHint(tx, call[0]);
    if (!items.failed())
      items = drainWhile(tx, *items, isByte);
    if (items.failed() && tx.matches(items.failure(), PyExc_TypeError))
      return notCovered(tx, call); // CPython may word it anew.
    return runPure(tx, call, {VT_TRY(items)});
  }
  return runPure(tx, call);
}

Outcome convertToBool(Trace &tx, const Call &call) {
  if (!isSingle(call))
    return runPure(tx, call);
  if (exactType(tx, call[0]) == &PyBool_Type)
    return call[0];
  if (auto *number = as<NumberVariable>(call[0]))
    return numberCompare(tx, CompareOp::NotEqual, number, tx.integer(0));
  if (Var number = VT_TRY(truthOfTensor(tx, call[0])))
    return number;
  return tx.boolean(VT_TRY(truth(tx, call[0])));
}

// Where None has comparisons of its own they are object's, which look at no value.
Outcome compareNone(Trace &tx, const Call &call) {
  return callModel(tx, cpython::typeLookup(&PyBaseObject_Type, PyDescr_NAME(call.callee)), call);
}

struct ScalarType {
  PyTypeObject *type;
  Conversion convert;
};

Outcome newScalar(Trace &tx, const Call &call) {
  const auto &scalar = *static_cast<const ScalarType *>(call.data);
  const Call conversion{call.dropFirst(), asObject(scalar.type), nullptr};
  if (call[0]->realized()->real() == asObject(scalar.type))
    return scalar.convert(tx, conversion);
  Var value = VT_AWAIT(scalar.convert(tx, conversion))->realized()->payload(tx)->realized();
  if (auto *number = llvm::dyn_cast<NumberVariable>(value))
    value = VT_TRY(number->specialize(tx));
  return instantiate(tx, call[0], scalar.type, value);
}

} // namespace

void addScalarModels(ModelTable &table) {
  for (PyTypeObject *type :
       {&PyUnicode_Type, &PyBytes_Type, &PyBool_Type, &PyComplex_Type, Py_TYPE(Py_None),
        &PyEllipsis_Type, Py_TYPE(Py_NotImplemented), &PyCode_Type})
    table.addType(type, {.constant = true});
  static const ScalarType scalars[] = {
      {&PyLong_Type, convertToInt},        {&PyFloat_Type, convertToFloat},
      {&PyComplex_Type, convertToComplex}, {&PyUnicode_Type, convertToStr},
      {&PyBytes_Type, convertToBytes},     {&PyBool_Type, convertToBool},
  };
  for (const ScalarType &scalar : scalars)
    table.addMethods(scalar.type, {{"__new__", newScalar, 1, kAnyNumber, true, &scalar}});
  for (PyTypeObject *type : {Py_TYPE(Py_None), &PyEllipsis_Type, Py_TYPE(Py_NotImplemented)})
    table.addMethods(type, {{"__new__", pureFunction, 1, kAnyNumber, true}});
  for (const char *name : {"__eq__", "__ge__", "__gt__", "__le__", "__lt__", "__ne__"})
    table.addMethods(Py_TYPE(Py_None), {{name, compareNone, 2, 2}});
  for (PyTypeObject *type : {&PyLong_Type, &PyFloat_Type})
    table.addType(type, {.wrap = wrapNumber, .constant = true, .byValue = true});
}

} // namespace vartrack
