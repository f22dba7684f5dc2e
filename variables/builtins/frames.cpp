// Functions that look at the frames of their callers.
#include "variables/builtins/modelling.h"
#include "variables/builtins/parts.h"

namespace vartrack {
namespace {

Outcome needsRealFrames(Trace &tx, const Call &call) {
  return tx.unsupported(BreakReason::FrameAccess, "{}()", show(call.callee));
}

} // namespace

void addFrameModels(ModelTable &table) {
  addEach(table, "builtins", "eval exec locals", needsRealFrames);
  addEach(table, "sys", "_getframe", needsRealFrames);
  addEach(table, "_warnings", "warn warn_explicit", needsRealFrames);
}

} // namespace vartrack
