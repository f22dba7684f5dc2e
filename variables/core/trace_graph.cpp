// The graph of a trace, and the stacks that its nodes record.
#include "variables/core/trace_graph.h"

#include "variables/core/annotations.h"
#include "variables/core/trace.h"

namespace vartrack {

class TraceGraph final : public Locator {
public:
  explicit TraceGraph(Trace &tx) : graph(tx.arena, tx.undo, this), tx_(tx) {}

  // Frames that have not moved since the last node are shared with it. Two calls share none.
  const UserFrame *innermostFrame() override {
    steps.resize(graph.nodes().size());
    steps.push_back(tx_.step);
    if (tx_.runner && tx_.runner->position() != position_) {
      position_ = tx_.runner->position();
      const auto views = tx_.runner->frames();
      std::size_t same = 0;
      while (same < std::min(views.size(), stack_.size()) && matches(stack_[same], views[same]))
        ++same;
      stack_.truncate(same);
      for (const FrameView &view : llvm::ArrayRef<FrameView>(views).drop_front(same))
        stack_.push_back({record(view), view.frame});
      current_ = innermost();
      annotate();
    }
    return current_;
  }

  void refreshAnnotations() {
    if (nodeMeta_ && !tx_.reads.isOpen())
      annotations_ = annotationsIn(tx_, nodeMeta_.get());
  }

  Graph graph;
  llvm::DenseMap<const Source *, Sym> symbols;
  std::vector<std::uint32_t> steps; // Of each call, which asks for its frame as it is made.

private:
  struct Recorded {
    const UserFrame *place;
    const Frame *call;
  };

  const UserFrame *innermost() const { return stack_.empty() ? nullptr : stack_.back().place; }

  // Only a node's own frame has annotations, so that the callers stay shared.
  void annotate() {
    refreshAnnotations();
    if (!current_ || !annotations_)
      return;
    auto *annotated = tx_.arena.make<UserFrame>(*current_);
    annotated->annotations = annotations_;
    current_ = annotated;
  }

  static const Source *receiverOf(const FrameView &view) {
    return view.firstArgument && view.firstArgument->pythonType() ? view.firstArgument->source()
                                                                  : nullptr;
  }

  static bool matches(const Recorded &recorded, const FrameView &view) {
    const UserFrame &place = *recorded.place;
    return recorded.call == view.frame && place.code == view.code && place.line == view.line &&
           place.receiver == receiverOf(view);
  }

  const UserFrame *record(const FrameView &view) {
    return tx_.arena.make<UserFrame>(
        UserFrame{innermost(), view.code, view.line, receiverOf(view),
                  view.firstArgument ? view.firstArgument->pythonType() : nullptr});
  }

  Trace &tx_;
  const PyRef nodeMeta_ = PyRef::borrow(currentNodeMeta());
  PyObject *annotations_ = nullptr;
  std::optional<std::uint64_t> position_;
  const UserFrame *current_ = nullptr;
  llvm::SmallVector<Recorded, 16> stack_;
};

Graph &graphOf(Trace &tx) { return tx.components.graph.get(tx).graph; }
ShapeEnv &shapeEnvOf(Trace &tx) { return graphOf(tx).shapeEnv(); }

void refreshAnnotations(Trace &tx) { tx.components.graph.get(tx).refreshAnnotations(); }

std::uint32_t stepOfCall(Trace &tx, std::size_t place) {
  return tx.components.graph.get(tx).steps[place];
}

Sym symbolAt(Trace &tx, const Symbol &symbol) {
  const auto [entry, isNew] = tx.components.graph.get(tx).symbols.try_emplace(symbol.source);
  if (isNew)
    entry->second = shapeEnvOf(tx).newSymbol(symbol);
  return entry->second;
}

} // namespace vartrack
