#include "graph/inference/inference.h"

#include "graph/rules/table.h"

namespace vartrack {

Result<Inferred> Inference::infer(const OperatorCall &call) {
  errorType_ = nullptr;
  ShapeEnv &env = graph_.shapeEnv();
  static_cast<void>(env.takeRequired());
  // Rules are not memoised: running one costs about as much as building its key would.
  std::optional<Result<Inferred>> answer = rules::inferNatively(graph_, call, errorType_);
  if (answer) {
    ++inferenceCounts().native;
  } else {
    static_cast<void>(env.takeRequired());
    answer = fallback_.infer(call);
  }
  if (!answer->failed())
    (**answer).conditions = env.takeRequired();
  return *answer;
}

} // namespace vartrack
