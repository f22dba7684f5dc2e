#include "support/undo_log.h"

namespace vartrack {

void UndoLog::onRollback(llvm::unique_function<void()> inverse) {
  inverses_.push_back(std::move(inverse));
}

void UndoLog::rollBack(Mark mark) {
  while (inverses_.size() > mark) {
    inverses_.back()();
    inverses_.pop_back();
  }
}

} // namespace vartrack
