#include "variables/array.h"

#include "guards/guard.h"
#include "side_effects/rebuilder.h"
#include "variables/core/real_objects.h"
#include "variables/tensor_inputs.h"

namespace vartrack {
namespace {

// (dtype.str, shape, strides)
PyObject *layoutOf(PyObject *array, PyObject *) {
  if (!Py_IS_TYPE(array, arrayType()))
    return nullptr;
  const PyRef dtype = attributeOf(attributeOf(array, "dtype"_py).get(), "str"_py);
  const PyRef shape = attributeOf(array, "shape"_py), strides = attributeOf(array, "strides"_py);
  return dtype && shape && strides ? tupleOf({dtype.get(), shape.get(), strides.get()}).release()
                                   : nullptr;
}

const Reader kLayout = {ReaderId::ArrayLayout, "array_layout({0})", layoutOf};

} // namespace

PyTypeObject *arrayType() {
  static PyObject *const type = importFrom("numpy", "ndarray").release();
  return asType(type);
}

bool isNumpyType(PyTypeObject *type, const char *scalars) {
  if (!cpython::isImmutableType(type))
    return false;
  PyObject *base = loadedObject("numpy", scalars ? scalars : "generic");
  return base && (PyType_IsSubtype(type, asType(base)) || (!scalars && type == arrayType()));
}

Result<PyObject *> ArrayVariable::example(Trace &tx) {
  if (isOutdated())
    return tx.unsupported(BreakReason::OpaqueObject, "an array that was written through another");
  if (!source())
    return contents_.example;
  PyObject *layout = readAndGuard(tx, kLayout, real(), source());
  if (!layout)
    return tx.unsupported(BreakReason::OpaqueObject, "a subclass of ndarray");
  // The dtype reads as in "<f4". Arrays of objects would run their code.
  if (!llvm::StringRef("biufc").contains(textOf(PyTuple_GET_ITEM(layout, 0))[1]))
    return tx.unsupported(BreakReason::OpaqueObject, "an array that does not hold numbers");
  VT_TRY(inputsOf(tx).freezeAll());
  return real();
}

void ArrayVariable::write(Trace &tx, Contents contents) {
  tx.accesses.write(root_);
  tx.undo.assign(contents_, contents);
  tx.undo.assign(root_->writes_, root_->writes_ + 1);
  tx.undo.assign(seenWrites_, root_->writes_);
}

Result<ValueId> ArrayVariable::allocate(Rebuilder &out) {
  if (isOutdated())
    return out.cannotRebuild("an array that was written through another");
  return out.value(contents_.made);
}

Result<ValueId> ArrayCall::allocate(Rebuilder &out) {
  llvm::SmallVector<ValueId, 4> args;
  for (Var argument : args_)
    args.push_back(VT_TRY(out.readableValue(argument)));
  return out.call(function_, args, keywordNames_);
}

} // namespace vartrack
