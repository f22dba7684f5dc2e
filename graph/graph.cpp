#include "graph/graph.h"

#include "graph/sym_node.h"
#include "support/arena.h"

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/STLExtras.h>

namespace vartrack {
namespace {

bool liesWithin(const Subgraph *inner, const Subgraph *outer) {
  while (inner && inner != outer)
    inner = inner->parent;
  return inner == outer;
}

// Finds what a subgraph uses but does not define.
class FreeValues {
public:
  explicit FreeValues(Subgraph &subgraph) : subgraph_(subgraph) {}

  void find() {
    for (const Node *parameter : subgraph_.parameters)
      useSizes(*parameter);
    for (const Node *node : subgraph_.nodes) {
      for (const Argument &argument : node->args)
        use(argument);
      for (const KeywordArgument &keyword : node->keywords)
        use(keyword.value);
    }
    use(subgraph_.result);
  }

private:
  void use(const Argument &argument) {
    if (const Node *node = argument.node()) {
      if (node->owner != &subgraph_ && nodes_.insert(node).second) {
        useSizes(*node);
        subgraph_.freeValues.emplace_back(node);
      }
    } else if (const Sym *sym = argument.sym()) {
      use(*sym);
    } else if (const arg::Sequence *sequence = argument.sequence()) {
      for (const Argument &item : sequence->items())
        use(item);
    }
  }

  // Inductor compiles a subgraph by itself, and needs the symbols of its inputs.
  void useSizes(const Node &node) {
    if (node.meta.tensor)
      for (Sym size : node.meta.tensor->sizes)
        use(size);
  }

  void use(Sym sym) {
    const std::size_t known = leaves_.size();
    collectLeaves(sym, leaves_);
    // Higher-order operators take no floats or bools, so those are pinned where they can be.
    for (Sym leaf : llvm::drop_begin(leaves_, known))
      if (comesFromOutside(leaf) &&
          (leaf.type() == SymType::Int || envOf(leaf).specializeObject(leaf).failed()))
        subgraph_.freeValues.emplace_back(leaf);
  }

  bool comesFromOutside(Sym leaf) const {
    const Reading *reading = leaf.node()->symbol ? leaf.node()->symbol->reading : nullptr;
    return !reading || (reading->node && liesWithin(subgraph_.parent, reading->node->owner));
  }

  Subgraph &subgraph_;
  llvm::DenseSet<const Node *> nodes_;
  llvm::SmallVector<Sym, 4> leaves_;
};

} // namespace

Graph::Graph(Arena &arena, UndoLog &undo, Locator *locator)
    : arena_(arena), undo_(undo), locator_(locator), shapeEnv_(arena, locator) {}

Node *Graph::make(Node::Kind kind, const Operation &operation) {
  const UserFrame *frame = locator_ ? locator_->innermostFrame() : nullptr;
  Node *node = arena_.make<Node>(Node{operation, kind, nextId_++, open_, frame, nullptr});
  node->args = arena_.copy(operation.args);
  node->keywords = arena_.copy(operation.keywords);
  node->writes = arena_.copy(operation.writes);
  return node;
}

const Node *Graph::append(Node *node) {
  UndoableList<const Node *> &nodes = open_ ? open_->nodes : nodes_;
  arena_.keep(node->target);
  nodes.push(undo_, node);
  return node;
}

const Node *Graph::placeholder(Input input, Meta meta) {
  Node *node = make(Node::Kind::Placeholder, {nullptr, {}, {}, meta});
  arena_.keep(input.example);
  node->owner = nullptr;
  node->input = arena_.make<Input>(input);
  placeholders_.push_back(node);
  return node;
}

const Node *Graph::callFunction(const Operation &operation) {
  return append(make(Node::Kind::CallFunction, operation));
}

const Node *Graph::callMethod(const Operation &operation) {
  return append(make(Node::Kind::CallMethod, operation));
}

const Node *Graph::getItem(const Node *sequence, std::size_t index) {
  static PyObject *const getitem = importFrom("operator", "getitem").release();
  const llvm::ArrayRef<Meta> items = sequence->meta.items;
  return callFunction(
      {getitem, {sequence, Sym(index)}, {}, index < items.size() ? items[index] : Meta{}});
}

bool Graph::sees(const Node &node) const { return liesWithin(open_, node.owner); }

Subgraph *Graph::beginSubgraph(const char *name) {
  undo_.assign(open_, arena_.make<Subgraph>(Subgraph{name, open_}));
  return open_;
}

const Node *Graph::parameter(Meta meta, const char *nameHint) {
  Node *node = make(Node::Kind::Placeholder, {nullptr, {}, {}, meta});
  node->input = arena_.make<Input>(Input{.nameHint = nameHint});
  open_->parameters.push_back(node);
  return node;
}

Subgraph *Graph::endSubgraph(Argument result) {
  Subgraph *subgraph = open_;
  subgraph->result = result;
  subgraph->freeValues.clear();
  FreeValues(*subgraph).find();
  undo_.assign(open_, subgraph->parent);
  return subgraph;
}

const TensorMeta *Graph::keep(TensorMeta meta) { return arena_.make<TensorMeta>(std::move(meta)); }

Argument Graph::sequence(arg::Sequence::Kind kind, llvm::ArrayRef<Argument> items) {
  return arg::Sequence{kind, static_cast<std::uint32_t>(items.size()), arena_.copy(items).data()};
}

Argument Graph::constant(PyObject *value) { return arg::Constant{arena_.keep(value)}; }

} // namespace vartrack
