#include "capture/audit.h"

#include "variables/core/trace_graph.h"

namespace vartrack {
namespace {

// A node that a rollback has taken away must not be used again.
class DefinedNodes {
public:
  void define(llvm::ArrayRef<const Node *> nodes) {
    for (const Node *node : nodes) {
      for (const Argument &argument : node->args)
        use(argument);
      for (const KeywordArgument &keyword : node->keywords)
        use(keyword.value);
      defined_.insert(node);
    }
  }

  void use(const Argument &argument) {
    VT_VERIFY(!argument.node() || defined_.contains(argument.node()));
    if (const arg::Sequence *sequence = argument.sequence())
      for (const Argument &item : sequence->items())
        use(item);
    if (const auto *subgraph = get_if<const Subgraph *>(&argument.value)) {
      define((*subgraph)->parameters);
      define((*subgraph)->nodes);
      use((*subgraph)->result);
    }
  }

private:
  llvm::DenseSet<const Node *> defined_;
};

} // namespace

void verify(Trace &tx, llvm::ArrayRef<const Node *> outputs) {
  llvm::DenseSet<const Source *> typed;
  for (const Guard &guard : tx.guards.all())
    if (get_if<fact::HasType>(&guard.fact) || get_if<fact::Is>(&guard.fact)) {
      typed.insert(guard.source);
      // A renewed class is guarded through its instance.
      if (const auto *member = get_if<step::Member>(&guard.source->step);
          member && member->offset == offsetof(PyObject, ob_type))
        typed.insert(guard.source->base);
    }
  for (const auto &[object, tracker] : tx.records.trackers) {
    // The real type of a class that the trace made is a stand-in.
    VT_VERIFY(tracker->real() == object || (!tracker->real() && PyType_Check(object)));
    // That of a __dict__ is left free.
    const Source *source = tracker->source();
    VT_VERIFY(!source || isPinned(source) || typed.contains(source) || PyDict_CheckExact(object));
  }
  const Graph &graph = graphOf(tx);
  VT_VERIFY(!graph.openSubgraph() && !tx.reads.isOpen());
  DefinedNodes nodes;
  nodes.define(graph.placeholders());
  nodes.define(graph.nodes());
  for (const Node *output : outputs)
    nodes.use(output);
}

void verify(const Region &region) {
  const llvm::ArrayRef<const Source *> sources = region.sources.all();
  const auto isOwn = [&](const Source *source) {
    return !source || (source->id < sources.size() && sources[source->id] == source);
  };
  for (const Source *source : sources)
    VT_VERIFY(isOwn(source->base) && (!source->base || source->base->id < source->id));
  for (const Guard &guard : region.guards.all())
    VT_VERIFY(isOwn(guard.source));
  VT_VERIFY(llvm::all_of(region.plan.loads(), isOwn));
  region.plan.verify(static_cast<bool>(region.graph.callable));
}

void verifyRollback(Trace &tx) {
  tx.undo.rollBack(0);
  if (!tx.undo.reachesStart())
    return;
  VT_VERIFY(tx.effects.changes() == 0 && tx.effects.draws().empty());
  VT_VERIFY(graphOf(tx).nodes().empty() && !graphOf(tx).openSubgraph());
}

} // namespace vartrack
