// side_effects/rebuilder.h: writes the plan that rebuilds values and replays effects.
#pragma once

#include "side_effects/plan.h"
#include "side_effects/side_effects.h"
#include "sources/source.h"

#include <memory>
#include <optional>

namespace vartrack {

struct Node;

// Provides some of a plan's values in another way than they would themselves.
class Supplier {
public:
  // Empty for a value that is to be rebuilt as usual.
  virtual std::optional<Result<ValueId>> supply(Rebuilder &out, Rebuildable *value) = 0;

protected:
  ~Supplier() = default;
};

class Rebuilder {
public:
  Rebuilder(Arena &arena, SourceTable &sources, Supplier *supplier = nullptr);
  ~Rebuilder();

  // The real object for a value: one per plan, however often it is asked for. Null gives nothing().
  Result<ValueId> value(Rebuildable *value);
  // The same, with its contents in place by the next step, as a key needs before it is hashed.
  Result<ValueId> completeValue(Rebuildable *value);
  // The same for a step that reads all the contents, as iter() does. Fails if they lead back here.
  Result<ValueId> readableValue(Rebuildable *value);
  template <class T> Result<llvm::SmallVector<ValueId, 4>> values(llvm::ArrayRef<T *> items) {
    llvm::SmallVector<ValueId, 4> ids;
    for (T *item : items)
      ids.push_back(VT_TRY(value(item)));
    return ids;
  }
  // Asks for value->fill() once the object has been allocated.
  void fillLater(Rebuildable *value, ValueId self);
  bool isRebuilt(Rebuildable *value) const;
  // The failure for a value that cannot be made real; the frontend has CPython make it instead.
  Failure cannotRebuild(std::string what);

  // Steps. Sources are read before the graph runs, and so before any effect.
  ValueId nothing();
  ValueId load(const Source *source);
  ValueId constant(PyObject *object); // Held strongly: for immutable data and C functions.
  ValueId graphOutput(const Node *node);
  ValueId tuple(llvm::ArrayRef<ValueId> items);
  ValueId list();
  ValueId dict();
  ValueId call(ValueId callable, llvm::ArrayRef<ValueId> args, PyObject *keywordNames = nullptr);
  ValueId call(PyObject *callable, llvm::ArrayRef<ValueId> args, PyObject *keywordNames = nullptr);
  ValueId compute(std::shared_ptr<const Computation> computation, llvm::ArrayRef<ValueId> args);
  // The same by a plain function, with one word of its own. The pattern shows the step: with {0} to
  // {2} or {all} for the arguments, and {word}.
  using Function = PyRef (*)(llvm::ArrayRef<PyObject *> args, Py_ssize_t word);
  ValueId compute(const char *pattern, Function function, llvm::ArrayRef<ValueId> args,
                  Py_ssize_t word = 0);
  ValueId instanceDict(ValueId object);
  void setItem(ValueId dict, ValueId key, ValueId value, bool ordered = false);
  void append(ValueId list, llvm::ArrayRef<ValueId> items);
  void setMember(ValueId object, Py_ssize_t offset, PyObject *name, ValueId value);

  // Emits the draws, then the logged effects in order.
  Status replay(const SideEffects &effects);

  // The nodes that the graph must return, in order. Final once everything else is rebuilt.
  llvm::ArrayRef<const Node *> graphOutputs() const;
  void replaceGraphOutput(std::size_t place, const Node *node);
  // Emits steps, to run before the graph, for its arguments. They may not use its outputs.
  Status setGraphInputs(llvm::ArrayRef<Rebuildable *> inputs);

  // The value that could not be rebuilt, after a failure.
  Rebuildable *unbuildable() const;
  Plan finish(llvm::ArrayRef<ValueId> results);

private:
  struct State;

  Status replayOne(const Effect &logged);

  std::unique_ptr<State> state_;
};

// What `function(*args)` gives at replay, for a value that has no tracker.
Rebuildable *callAtReplay(Arena &arena, PyObject *function, llvm::ArrayRef<Rebuildable *> args);

} // namespace vartrack
