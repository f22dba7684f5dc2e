// Functions that look at the frames of their callers.
#include "models/builtins/frames.h"

#include "models/modelling.h"
#include "support/cpython.h"
#include "support/cpython_dialect.h"
#include "support/cpython_stdlib.h"
#include "variables/cell.h"
#include "variables/dict.h"
#include "variables/function.h"
#include "variables/generator.h"

#include <frameobject.h>

namespace vartrack {
namespace {

bool isSnapshot(const Frame *frame) {
  return cpython::kLocalsAreSnapshots && (frame->code->co_flags & CO_OPTIMIZED) != 0;
}

// A traced frame, for code that asks which module or function called it. It cannot be rebuilt, so
// any other use has CPython fetch the real frame.
class RunningFrameVariable final : public ExtensionVariable<RunningFrameVariable> {
public:
  explicit RunningFrameVariable(llvm::ArrayRef<FrameView> stack)
      : ExtensionVariable(&PyFrame_Type), stack_(stack) {}

  Outcome var_getattr(Trace &tx, PyObject *name) override {
    if (name == "f_globals"_py)
      return as<FunctionVariable>(stack_.back().function)->globals(tx);
    if (name == "f_locals"_py && !isSnapshot(stack_.back().frame))
      return localsOf(tx, stack_.back().frame);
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

Outcome builtinLocals(Trace &tx, const Call &) { return localsOf(tx, VT_TRY(callingFrame(tx))); }

Result<llvm::ArrayRef<FrameView>> stackUpTo(Trace &tx, const Call &call) {
  const auto stack = tx.runner->frames();
  const std::int64_t depth = call.size() == 1 ? constantInt(call[0]).value_or(-1) : 0;
  if (depth < 0 || depth >= static_cast<std::int64_t>(stack.size()))
    return needsRealFrames(tx, call).failure();
  return llvm::ArrayRef<FrameView>(
      tx.arena.copy(llvm::ArrayRef<FrameView>(stack).drop_back(depth)));
}

Outcome getFrame(Trace &tx, const Call &call) {
  return tx.make<RunningFrameVariable>(VT_TRY(stackUpTo(tx, call)));
}

Outcome getModuleName(Trace &tx, const Call &call) {
  return getAttr(tx, VT_TRY(stackUpTo(tx, call)).back().function, "__module__"_py);
}

} // namespace

Result<Frame *> callingFrame(Trace &tx) {
  const auto stack = tx.runner->frames();
  if (stack.empty())
    return tx.unsupported(BreakReason::FrameAccess, "the frame of the caller");
  return stack.back().frame;
}

Result<Var> localsOf(Trace &tx, Frame *frame) {
  if (isSnapshot(frame) && Frame::ifBound(tx, frame->object) && frame->object->source())
    return tx.unsupported(BreakReason::FrameAccess, "the locals of a frame that others can write");
  if (!isSnapshot(frame) && !Frame::ifBound(tx, frame->names))
    tx.undo.assign(frame->names, DictVariable::create(tx));
  Var names = isSnapshot(frame) ? DictVariable::create(tx) : frame->names;
  const int count = cpython::localCount(frame->code);
  auto *dict = as<DictVariable>(names);
  if (count > 0 && (!dict || !(frame->code->co_flags & CO_OPTIMIZED)))
    return tx.unsupported(BreakReason::FrameAccess, "the locals of a class body that has cells");
  for (int i = 0; i < count; ++i) {
    Var value = Frame::ifBound(tx, frame->slots[i]);
    // An inlined comprehension may keep a plain value where the function keeps a cell.
    if (auto *cell = holdsCell(frame->code, i) ? as<CellVariable>(value) : nullptr)
      value = cell->contents(tx);
    if (value)
      dict->storeName(tx, cpython::localName(frame->code, i), value);
    else
      dict->eraseName(tx, cpython::localName(frame->code, i));
  }
  return names;
}

void addFrameModels(ModelTable &table) {
  table.addFunctions("builtins", {{"locals", builtinLocals, 0, 0}});
  table.addFunctions("sys",
                     {{"_getframe", getFrame, 0, 1}, {"_getframemodulename", getModuleName, 0, 1}});
}

} // namespace vartrack
