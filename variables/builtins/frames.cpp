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
class FrameVariable final : public ExtensionVariable<FrameVariable> {
public:
  explicit FrameVariable(llvm::ArrayRef<FrameView> stack)
      : ExtensionVariable(&PyFrame_Type), stack(stack) {}

  const llvm::ArrayRef<FrameView> stack; // This frame is the last.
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
  return tx.make<FrameVariable>(tx.arena().copy(llvm::makeArrayRef(stack).drop_back(depth)));
}

Outcome frameAttribute(Trace &tx, Var self, PyObject *descriptor) {
  PyObject *name = PyDescr_NAME(descriptor);
  auto *frame = llvm::dyn_cast<FrameVariable>(self);
  auto *function = frame ? as<FunctionVariable>(frame->stack.back().function) : nullptr;
  if (function && name == "f_globals"_py)
    return function->globals(tx);
  if (function && name == "f_code"_py)
    return tx.pinned(frame->stack.back().code);
  if (function && name == "f_back"_py && frame->stack.size() > 1)
    return tx.make<FrameVariable>(frame->stack.drop_back());
  return tx.unsupported(BreakReason::FrameAccess, "a frame's {}", textOf(name));
}

} // namespace

void addFrameModels(ModelTable &table) {
  addEach(table, "builtins", "eval exec locals", needsRealFrames);
  addEach(table, "_warnings", "warn warn_explicit", needsRealFrames);
  table.addFunctions("sys", {{"_getframe", getFrame, 0, 1}});
  table.addAttributes(&PyFrame_Type, {{"f_back", frameAttribute},
                                      {"f_code", frameAttribute},
                                      {"f_globals", frameAttribute},
                                      {"f_lineno", frameAttribute},
                                      {"f_locals", frameAttribute}});
}

} // namespace vartrack
