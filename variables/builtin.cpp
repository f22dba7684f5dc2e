#include "variables/builtin.h"

#include "side_effects/rebuilder.h"
#include "support/text.h"
#include "variables/models.h"
#include "variables/protocols.h"

namespace vartrack {
namespace {

// Binds a descriptor that is written in C.
class Binding final : public Computation {
public:
  PyRef run(llvm::ArrayRef<PyObject *> args) const override {
    PyTypeObject *kind = Py_TYPE(args[0]);
    if (kind == &PyClassMethodDescr_Type)
      return PyRef::steal(kind->tp_descr_get(args[0], nullptr, args[1]));
    return PyRef::steal(kind->tp_descr_get(args[0], args[1], asObject(Py_TYPE(args[1]))));
  }
  std::string describe(llvm::ArrayRef<std::string> args) const override {
    return fmt::format("{}.__get__({})", args[0], args[1]);
  }
};

} // namespace

Outcome BuiltinVariable::call_function(Trace &tx, CallArgs args) {
  // What pybind11 makes of a method: a wrapper that only binds.
  const bool wraps = PyInstanceMethod_Check(real()) && !ModelTable::get().findCall(real());
  return callModel(tx, wraps ? PyInstanceMethod_GET_FUNCTION(real()) : real(), args);
}

std::string BuiltinVariable::describe() const { return show(real()); }

Outcome MethodVariable::call_function(Trace &tx, CallArgs args) {
  return callWithFirst(tx, function_, receiver_, args);
}

std::string MethodVariable::describe() const {
  return function_->real() ? show(function_->real()) : function_->describe();
}

Result<ValueId> MethodVariable::allocate(Rebuilder &out) {
  const ValueId parts[] = {VT_TRY(out.value(function_)), VT_TRY(out.value(receiver_))};
  if (pythonType() == &PyMethod_Type)
    return out.call(asObject(&PyMethod_Type), parts);
  return out.compute(std::make_shared<Binding>(), parts);
}

Outcome callWithFirst(Trace &tx, Var callable, Var first, CallArgs args) {
  VarList all = {first};
  all.append(args.positional.begin(), args.positional.end());
  return call(tx, callable, {all, args.keywords});
}

} // namespace vartrack
