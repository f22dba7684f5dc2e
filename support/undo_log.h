// support/undo_log.h: takes a trace back to an earlier state.
//
// Invariant: whatever changes the traced program's state (a tracker's contents, the graph,
// the effects) logs its inverse here first. Facts learnt about the real heap are not state.
#pragma once

#include <llvm/ADT/FunctionExtras.h>

#include <cstddef>
#include <vector>

namespace vartrack {

class UndoLog {
public:
  using Mark = std::size_t;

  void onRollback(llvm::unique_function<void()> inverse);

  // Remembers the present value of a field whose address is stable.
  template <class T> void save(T &field) {
    onRollback([&field, old = field]() mutable { field = std::move(old); });
  }
  template <class T, class U> void assign(T &field, U &&value) {
    save(field);
    field = std::forward<U>(value);
  }

  Mark mark() const { return inverses_.size(); }
  void rollBack(Mark mark);
  // Forgets the history, when no mark is held any more.
  void commit() { inverses_.clear(); }

private:
  std::vector<llvm::unique_function<void()>> inverses_;
};

} // namespace vartrack
