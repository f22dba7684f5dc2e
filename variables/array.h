// variables/array.h: NumPy's arrays, and the scalars computed from them.
//
// Invariant: NumPy itself does the work, at replay: before the graph if the graph needs the value,
// else after it. Tracing knows only shapes and dtypes, from the same calls on example arrays. A
// call that may warn or raise on some values runs first of all, so that CPython can still take
// over. Replay changes no array: a write gives a changed copy, which the tracker then stands for.
#pragma once

#include "variables/core/variable_tracker.h"

namespace vartrack {

// What a call of NumPy's gives at replay. Traced code never sees one.
class ArrayCall final : public ExtensionVariable<ArrayCall> {
public:
  // The last arguments are those that `keywordNames` names.
  ArrayCall(PyObject *function, llvm::ArrayRef<Var> args, PyObject *keywordNames = nullptr)
      : ExtensionVariable(&PyBaseObject_Type), function_(function), args_(args),
        keywordNames_(keywordNames) {}

protected:
  Result<ValueId> allocate(Rebuilder &out) override;

private:
  PyObject *function_;
  llvm::ArrayRef<Var> args_;
  PyObject *keywordNames_;
};

class ArrayVariable final : public ExtensionVariable<ArrayVariable> {
public:
  // The latest thing that its values come from.
  enum class Origin : std::uint8_t { Constants, Inputs, Graph };

  struct Contents {
    PyObject *example;
    Var made; // What replay rebuilds.
    Origin origin;
  };

  ArrayVariable(PyObject *value, const Source *source)
      : ExtensionVariable(Py_TYPE(value), value, source), contents_{value, this, Origin::Inputs},
        isShared_(true) {}
  // `viewed` is an array whose memory it may share.
  explicit ArrayVariable(Contents contents, ArrayVariable *viewed = nullptr)
      : ExtensionVariable(Py_TYPE(contents.example)), contents_(contents),
        root_(viewed ? viewed->root_ : this), seenWrites_(root_->writes_) {}

  // An array of the same shape, strides and dtype, which are guarded. Its values are the array's
  // own only if they come from constants.
  Result<PyObject *> example(Trace &tx);
  Origin origin() const { return contents_.origin; }
  // For an operand of an ArrayCall: the array as it is now, whatever is written to it later.
  Var snapshot() const { return contents_.made; }

  // Says that a tensor, or an array that is not known as its view, may see its memory.
  void share() { root_->isShared_ = true; }
  bool isShared() const { return root_->isShared_; }
  // Of it and its views.
  std::uint32_t writes() const { return root_->writes_; }
  // For one that is not shared. Its views, and what it is a view of, can no longer be used.
  void write(Trace &tx, Contents contents);

  std::uint64_t fingerprint() const override { return fingerprintOf(contents_.made); }

protected:
  Result<ValueId> allocate(Rebuilder &out) override;

private:
  bool isOutdated() const { return seenWrites_ != root_->writes_; }

  Contents contents_;
  ArrayVariable *root_ = this; // The first of the arrays that share its memory.
  std::uint32_t writes_ = 0, seenWrites_ = 0;
  bool isShared_ = false;
};

// numpy.ndarray, which NumPy must have been imported for.
PyTypeObject *arrayType();
// Whether it is one of NumPy's arrays or scalars; or a scalar of the class that is named.
bool isNumpyType(PyTypeObject *type, const char *scalars = nullptr);

} // namespace vartrack
