#include "variables/objects/class_dict.h"

#include "side_effects/rebuilder.h"
#include "support/cpython.h"
#include "variables/constant.h"
#include "variables/containers/dict.h"
#include "variables/trace.h"
#include "variables/user_defined_class.h"

namespace vartrack {
namespace {

class DictOfClass final : public Computation {
public:
  PyRef run(llvm::ArrayRef<PyObject *> args) const override {
    return PyRef::borrow(cpython::typeDict(asType(args[0])));
  }
  std::string describe(llvm::ArrayRef<std::string> args) const override {
    return args[0] + ".__dict__";
  }
};

} // namespace

Var ClassDictVariable::lookupName(Trace &tx, PyObject *name) {
  return class_->ownEntry(tx, constantName(tx, tx.pinned(name)));
}

Result<DictVariable *> ClassDictVariable::snapshot(Trace &tx) {
  DictVariable *copy = DictVariable::create(tx);
  for (PyObject *name : VT_TRY(class_->ownNames(tx)))
    copy->storeName(tx, name, class_->ownEntry(tx, name));
  return copy;
}

Var ClassDictVariable::payload(Trace &tx) {
  Result<DictVariable *> copy = snapshot(tx);
  return copy.failed() ? static_cast<Var>(this) : *copy;
}

Result<ValueId> ClassDictVariable::allocate(Rebuilder &out) {
  return out.compute(std::make_shared<DictOfClass>(), {VT_TRY(out.value(class_))});
}

} // namespace vartrack
