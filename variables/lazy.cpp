#include "variables/lazy.h"

#include "side_effects/rebuilder.h"
#include "variables/core/protocols.h"
#include "variables/core/renewed_class.h"
#include "variables/core/trace.h"
#include "variables/number.h"

namespace vartrack {

LazyVariable *LazyVariable::derived(Trace &tx, PyRef value, PyObject *function,
                                    llvm::ArrayRef<Var> operands) {
  tx.limit.charge(costOfValue(value.get()));
  auto *lazy = tx.make<LazyVariable>(tx, tx.arena.keep(std::move(value)), nullptr);
  lazy->function_ = tx.arena.keep(function);
  lazy->operands_ = tx.arena.copy(operands);
  return lazy;
}

Var LazyVariable::realize() {
  if (target_)
    return target_;
  if (source())
    return target_ = buildTracker(tx_, real(), source());

  // Text that grows in a loop makes a chain as long as the loop, so this does not recurse.
  llvm::SmallVector<LazyVariable *, 8> pending = {this};
  while (!pending.empty()) {
    LazyVariable *lazy = pending.pop_back_val();
    if (lazy->target_)
      continue;
    lazy->target_ = tx_.pinned(lazy->real());
    for (Var operand : lazy->operands_) {
      if (auto *inner = llvm::dyn_cast<LazyVariable>(operand); inner && !inner->source())
        pending.push_back(inner);
      else if (auto *number = as<NumberVariable>(operand))
        static_cast<void>(number->specialize(tx_)); // It has a present value, so this succeeds.
    }
  }
  return target_;
}

PyTypeObject *LazyVariable::guardType() {
  if (source() && !target_)
    guardTypeAt(tx_, pythonType(), source());
  return pythonType();
}

Outcome LazyVariable::var_getattr(Trace &tx, PyObject *name) {
  return realize()->var_getattr(tx, name);
}

Outcome LazyVariable::call_method(Trace &tx, PyObject *name, CallArgs args) {
  return realize()->call_method(tx, name, args);
}

Outcome LazyVariable::call_function(Trace &tx, CallArgs args) {
  return realize()->call_function(tx, args);
}

Result<ValueId> LazyVariable::reconstruct(Rebuilder &out) {
  if (source())
    return out.load(source());
  if (target_)
    return out.value(target_);
  return out.call(function_, VT_TRY(out.values(operands_)));
}

} // namespace vartrack
