#include "models/numpy/functions.h"

#include "guards/guard.h"
#include "models/modelling.h"
#include "models/numpy/example_call.h"
#include "variables/array.h"

#include <llvm/ADT/StringExtras.h>

namespace vartrack {
namespace {

struct Family {
  const char *module;
  Operands operands;
  llvm::StringLiteral names;
};

// An `out` comes after the operands, and so is refused.
constexpr Family kFamilies[] = {
    {"numpy", 0,
     "allclose arange argwhere array_equal bartlett bincount blackman broadcast_shapes can_cast "
     "diag_indices empty eye flatnonzero full geomspace hamming hanning histogram identity indices "
     "intersect1d issubdtype kaiser linspace logspace nanmax nanmean nanmin nonzero ones "
     "promote_types "
     "result_type setdiff1d tri tril_indices triu_indices union1d unique unravel_index zeros"},
    {"numpy", 1,
     "all amax amin angle any argmax argmin argsort around array array_split asanyarray asarray "
     "ascontiguousarray astype average broadcast_to column_stack concatenate copy count_nonzero "
     "cumprod cumsum delete diag diagonal diff dstack empty_like expand_dims flip fliplr flipud "
     "hsplit hstack imag insert max mean min moveaxis nansum ones_like pad prod "
     "ptp ravel real repeat reshape roll rot90 round sinc sort split squeeze stack std sum "
     "swapaxes "
     "tile trace transpose tril triu var vsplit vstack zeros_like"},
    {"numpy", 2,
     "append convolve cross digitize dot full_like inner isclose isin kron outer polyval "
     "searchsorted take take_along_axis tensordot vdot"},
    {"numpy", 3, "clip interp"},
    {"numpy", kAllOperands, "atleast_1d atleast_2d atleast_3d einsum meshgrid"},
    {"numpy.linalg", 0, "cholesky inv matrix_power pinv solve"},
    {"numpy.linalg", 1, "det norm"},
    {"numpy.fft", 0, "fftfreq rfftfreq"},
    {"numpy.fft", 1, "fft fft2 fftshift ifft ifft2 ifftshift irfft rfft"},
};

// Most are instances of a C type, and so share the row of its __call__.
llvm::DenseMap<PyObject *, ModelRow> &instanceRows() {
  static auto &rows = *new llvm::DenseMap<PyObject *, ModelRow>;
  return rows;
}

Outcome listedFunction(Trace &tx, const Call &call) {
  return callOnExamples(tx, call.callee, call, rowData<Operands>(call));
}

// With the condition alone, it is nonzero().
Outcome where(Trace &tx, const Call &call) {
  return callOnExamples(tx, call.callee, call, call.size() == 3 ? 3 : 0);
}

// These write to their operand if a further argument says so.
Outcome withDefaults(Trace &tx, const Call &call) {
  if (call.size() > 2 || keyword(call, "copy") ||
      (call.size() == 2 && call.callee == loadedObject("numpy", "nan_to_num")))
    return notCovered(tx, call);
  return callOnExamples(tx, call.callee, call, 1);
}

// The row's data names the attribute of an array that answers.
Outcome askLayout(Trace &tx, const Call &call) {
  if (call.size() == 1 && call.keywords.empty() && as<ArrayVariable>(call[0]))
    return getAttr(tx, call[0], intern(nameInRow(call)));
  return callOnExamples(tx, call.callee, call, 0);
}

// The object itself, guarded, if `numpy` holds it under its name: frompyfunc() makes ufuncs too.
PyObject *numpysOwn(Trace &tx, Var object, PyObject *name) {
  if (!name || loadedObject("numpy", textOf(name).data()) != object->real())
    return nullptr;
  if (object->source())
    tx.guards.isObject(object->source(), object->real());
  return object->real();
}

PyObject *ownUfunc(Trace &tx, Var ufunc) {
  return numpysOwn(tx, ufunc, attributeOf(ufunc->real(), "__name__"_py).get());
}

Outcome callUfunc(Trace &tx, const Call &call) {
  PyObject *ufunc = ownUfunc(tx, call[0]);
  const std::size_t count = call.size() - 1;
  if (!ufunc || PyLong_AsSize_t(attributeOf(ufunc, "nin"_py).get()) != count)
    return refuse(tx, BreakReason::UnknownCall, call[0]->real());
  return callOnExamples(tx, ufunc, call.dropFirst(), static_cast<Operands>(count));
}

Outcome callBound(Trace &tx, const Call &call, PyObject *receiver, Operands operands) {
  if (!receiver)
    return notCovered(tx, call);
  PyObject *bound = tx.arena.keep(PyRef::steal(PyMethod_New(call.callee, receiver)));
  return bound ? callOnExamples(tx, bound, call.dropFirst(), operands) : tx.fatal();
}

Outcome ufuncMethod(Trace &tx, const Call &call) {
  return callBound(tx, call, ownUfunc(tx, call[0]), rowData<Operands>(call));
}

// mgrid[...] and its like. A text among the items would have r_ look at its caller's frame.
Outcome indexTrick(Trace &tx, const Call &call) {
  PyObject *receiver = nullptr;
  for (PyObject *name : {"mgrid"_py, "ogrid"_py, "r_"_py, "c_"_py})
    receiver = receiver ? receiver : numpysOwn(tx, call[0]->realized(), name);
  return callBound(tx, call, hasBuiltinType(tx, call[1], &PyUnicode_Type) ? nullptr : receiver, 0);
}

Outcome callInstance(Trace &tx, const Call &call) {
  Var function = call[0];
  if (function->source())
    tx.guards.isObject(function->source(), function->real());
  const auto row = instanceRows().find(function->real());
  if (row == instanceRows().end())
    return refuse(tx, BreakReason::UnknownCall, function->real());
  return row->second.model(tx, {call.dropFirst(), function->real(), row->second.data});
}

void addFunction(ModelTable &table, const char *module, llvm::StringRef name, Model model,
                 const void *data = nullptr) {
  PyRef function = importFrom(module, name);
  dismissRefusal();
  const ModelRow row = {textOf(intern(name)).data(), model, 0, kAnyNumber, true, data};
  if (function && (PyCFunction_Check(function.get()) || PyFunction_Check(function.get()) ||
                   PyType_Check(function.get())))
    table.add(function.get(), row);
  else if (function)
    instanceRows()[function.release()] = row;
}

template <NameLiteral Module> void addFamilies(ModelTable &table) {
  for (const Family &family : kFamilies)
    if (llvm::StringRef(family.module) == Module.text)
      for (const llvm::StringRef name : llvm::split(family.names, ' '))
        addFunction(table, family.module, name, listedFunction, &family.operands);
}

} // namespace

void addNumpyFunctions(ModelTable &table) {
  addFamilies<"numpy">(table);
  table.whenImported("numpy.linalg", addFamilies<"numpy.linalg">);
  table.whenImported("numpy.fft", addFamilies<"numpy.fft">);
  addFunction(table, "numpy", "dtype", listedFunction, &kRowData<Operands{0}>);
  addFunction(table, "numpy", "where", where);
  for (const char *name : {"median", "nan_to_num", "percentile", "quantile"})
    addFunction(table, "numpy", name, withDefaults);
  for (const char *name : {"ndim", "shape", "size"})
    addFunction(table, "numpy", name, askLayout, name);
  table.addFunctions("numpy", {{"mgrid.__class__.__getitem__", indexTrick, 2, 2},
                               {"r_.__class__.__getitem__", indexTrick, 2, 2}});
  table.addMethods(asType(importFrom("numpy", "ufunc").get()),
                   {{"__call__", callUfunc, 1, kAnyNumber, true},
                    {"reduce", ufuncMethod, 1, kAnyNumber, true, &kRowData<Operands{1}>},
                    {"accumulate", ufuncMethod, 1, kAnyNumber, true, &kRowData<Operands{1}>},
                    {"outer", ufuncMethod, 1, kAnyNumber, true, &kRowData<Operands{2}>}});
  if (const PyRef sample = importFrom("numpy", "sum"); !PyFunction_Check(sample.get()))
    table.addMethods(Py_TYPE(sample.get()), {{"__call__", callInstance, 1, kAnyNumber, true}});
}

} // namespace vartrack
