// variables/torch/array.h: NumPy's arrays, and the scalars computed from them.
//
// Invariant: NumPy itself does the work, at replay: before the graph if the graph needs the value,
// else after it. Tracing knows only shapes and dtypes, from the same calls on example arrays.
#pragma once

#include "variables/variable_tracker.h"

namespace vartrack {

class ArrayVariable final : public ExtensionVariable<ArrayVariable> {
public:
  ArrayVariable(PyObject *value, const Source *source)
      : ExtensionVariable(Py_TYPE(value), value, source), example_(value) {}
  // What `function` gives. The last arguments are those that `keywordNames` names.
  ArrayVariable(PyObject *example, Var function, llvm::ArrayRef<Var> args, PyObject *keywordNames,
                bool followsGraph)
      : ExtensionVariable(Py_TYPE(example)), example_(example), function_(function), args_(args),
        keywordNames_(keywordNames), followsGraph_(followsGraph) {}

  // An array of the same shape, strides and dtype, which are guarded. Its values mean nothing.
  Result<PyObject *> example(Trace &tx);
  // Whether it is computed from an output of the graph.
  bool followsGraph() const { return followsGraph_; }

protected:
  Result<ValueId> allocate(Rebuilder &out) override;

private:
  PyObject *example_;
  Var function_ = nullptr;
  llvm::ArrayRef<Var> args_;
  PyObject *keywordNames_ = nullptr;
  bool followsGraph_ = false;
};

// numpy.ndarray, which NumPy must have been imported for.
PyTypeObject *arrayType();
// Empty if the object is null, or with an error pending if it lacks the attribute.
PyRef attributeIfAny(PyObject *object, PyObject *name);
// Whether it is one of NumPy's arrays or scalars.
bool isNumpyType(PyTypeObject *type);

} // namespace vartrack
