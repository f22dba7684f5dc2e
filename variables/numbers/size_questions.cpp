#include "variables/numbers/size_questions.h"

#include "variables/models.h"
#include "variables/numbers/number.h"
#include "variables/trace.h"

namespace vartrack {
namespace {

constexpr const char *kModule = "torch.fx.experimental.symbolic_shapes";

// Eager's answer where a guard can give it. Callers promise to be right with the fallback too.
template <bool Fallback> Outcome answerOr(Trace &tx, const Call &call) {
  const Var condition = call[0]->realized();
  if (condition->pythonType() != &PyBool_Type)
    return tx.unsupported(BreakReason::UnmodelledArguments, "a condition that is not a bool");
  Result<bool> truth = decide(*symOf(tx, condition));
  return tx.boolean(truth.failed() ? Fallback : *truth);
}

void install(ModelTable &table) {
  table.addFunctions(kModule, {
                                  {"guard_or_false", answerOr<false>, 1, 1},
                                  {"guard_or_true", answerOr<true>, 1, 1},
                                  {"statically_known_true", answerOr<false>, 1, 1},
                              });
}

} // namespace

void addSizeQuestionModels(ModelTable &table) { table.whenImported(kModule, install); }

} // namespace vartrack
