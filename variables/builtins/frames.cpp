// Functions that look at the frames of their callers.
#include "variables/builtins/modelling.h"
#include "variables/builtins/parts.h"
#include "variables/containers/dict.h"
#include "variables/objects/function.h"

#include <frameobject.h>

namespace vartrack {
namespace {

// A traced frame, for code that asks which module or function called it. It cannot be rebuilt, so
// any other use has CPython fetch the real frame.
class RunningFrameVariable final : public ExtensionVariable<RunningFrameVariable> {
public:
  explicit RunningFrameVariable(llvm::ArrayRef<FrameView> stack)
      : ExtensionVariable(&PyFrame_Type), stack_(stack) {}

  Outcome var_getattr(Trace &tx, PyObject *name) override {
    if (name == "f_globals"_py)
      return as<FunctionVariable>(stack_.back().function)->globals(tx);
    if (name == "f_code"_py)
      return tx.pinned(stack_.back().code);
    if (name == "f_back"_py && stack_.size() > 1)
      return tx.make<RunningFrameVariable>(stack_.drop_back());
    return tx.unsupported(BreakReason::FrameAccess, "a frame's {}", textOf(name));
  }

private:
  llvm::ArrayRef<FrameView> stack_; // This frame is the last.
};

Outcome needsRealFrames(Trace &tx, const Call &call) {
  return tx.unsupported(BreakReason::FrameAccess, "{}()", show(call.callee));
}

Outcome getFrame(Trace &tx, const Call &call) {
  llvm::SmallVector<FrameView, 16> stack;
  tx.runner().frames(stack);
  const std::int64_t depth = call.size() == 1 ? constantInt(call[0]).value_or(-1) : 0;
  if (depth < 0 || depth >= static_cast<std::int64_t>(stack.size()))
    return needsRealFrames(tx, call);
  return tx.make<RunningFrameVariable>(tx.arena().copy(llvm::makeArrayRef(stack).drop_back(depth)));
}

} // namespace

void addFrameModels(ModelTable &table) {
  addEach(table, "builtins", "locals", needsRealFrames);
  addEach(table, "_warnings", "warn warn_explicit", needsRealFrames);
  table.addFunctions("sys", {{"_getframe", getFrame, 0, 1}});
}

} // namespace vartrack
