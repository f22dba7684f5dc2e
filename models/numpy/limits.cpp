// numpy.finfo and numpy.iinfo, whose attributes are constants.
#include "models/modelling.h"
#include "side_effects/rebuilder.h"
#include "variables/core/plain_data.h"
#include "variables/user_defined_class.h"

namespace vartrack {
namespace {

class LimitsVariable final : public ExtensionVariable<LimitsVariable> {
public:
  LimitsVariable(PyObject *sample, Var dtype)
      : ExtensionVariable(Py_TYPE(sample)), sample_(sample), dtype_(dtype) {}

  Outcome var_getattr(Trace &tx, PyObject *name) override {
    constexpr llvm::StringLiteral kLimits[] = {"bits",
                                               "dtype",
                                               "eps",
                                               "epsneg",
                                               "iexp",
                                               "kind",
                                               "machep",
                                               "max",
                                               "maxexp",
                                               "min",
                                               "minexp",
                                               "negep",
                                               "nexp",
                                               "nmant",
                                               "precision",
                                               "resolution",
                                               "smallest_normal",
                                               "smallest_subnormal",
                                               "tiny"};
    const PyRef value = llvm::is_contained(kLimits, llvm::StringRef(textOf(name)))
                            ? attributeOf(sample_, name)
                            : PyRef();
    dismiss({PyExc_AttributeError});
    if (!value || !isConstantType(Py_TYPE(value.get())))
      return tx.unsupported(BreakReason::OpaqueObject, "{} of {}", textOf(name), describe());
    return tx.pinned(value);
  }

protected:
  Result<ValueId> allocate(Rebuilder &out) override {
    return out.call(asObject(pythonType()), {VT_TRY(out.value(dtype_))});
  }

private:
  PyObject *sample_;
  Var dtype_;
};

Outcome newLimits(Trace &tx, const Call &call) {
  Var dtype = call.size() == 1 ? call[0] : call.keywords.empty() ? nullptr : call.keywords[0].value;
  if (call.size() + call.keywords.size() != 1)
    return notCovered(tx, call);
  // Another class could have any attribute `dtype`.
  if (auto *cls = as<UserDefinedClassVariable>(dtype); cls && !cls->isBuiltin())
    return notCovered(tx, call);
  const PyRef given = VT_TRY(reify(tx, dtype));
  PyObject *sample =
      given.get() == Py_None
          ? nullptr
          : tx.arena.keep(callWithKeywords(call.callee, {given.get()}, call.keywords));
  dismissRefusal();
  return sample ? Outcome(tx.make<LimitsVariable>(sample, dtype)) : notCovered(tx, call);
}

} // namespace

void addNumpyLimitModels(ModelTable &table) {
  table.whenImported("numpy", [](ModelTable &models) {
    addEach(models, "numpy", "finfo iinfo", newLimits, 0, 1);
  });
}

} // namespace vartrack
