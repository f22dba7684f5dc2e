#include "graph/liveness.h"

#include "graph/aliases.h"
#include "graph/hazards.h"
#include "torch_abi/private_names.h"

#include <llvm/ADT/BitVector.h>

namespace vartrack {
namespace {

bool showsWhenRun(const Node &call) {
  if (call.purity != Purity::Pure)
    return call.purity != Purity::ModeChange;
  if (call.kind == Node::Kind::CallFunction)
    return mayFailOnData({call.target, call.args, call.keywords});
  const PyRef method =
      importFrom(torch_private::kExtensionModule, "TensorBase." + calleeName(call).str());
  dismissRefusal();
  return method && mayFailOnData({method.get(), call.args, call.keywords});
}

// The argument of which a call reads only the metadata, if any.
const Node *modelOf(const Node &call) {
  const llvm::StringRef name = calleeName(call);
  const std::string_view text = name;
  if (!call.args.empty() && (text.ends_with("_like") || text.starts_with("new_")))
    return call.args[0].node();
  const bool followsOther = call.args.size() > 1 && (text.ends_with("_as") || text == "to");
  return followsOther && call.args[0].node() != call.args[1].node() ? call.args[1].node() : nullptr;
}

// Grows to any index.
class Marks {
public:
  bool has(std::uint32_t index) const { return index < bits_.size() && bits_[index]; }
  void add(std::uint32_t index) {
    if (index >= bits_.size())
      bits_.resize(index * 2 + 1);
    bits_.set(index);
  }

private:
  llvm::BitVector bits_;
};

// A tensor that depends on the call; null if it gives and writes none.
const Node *witnessOf(Graph &graph, const Node *call) {
  if (call->meta.tensor)
    return call;
  for (std::size_t i = 0; i < call->meta.items.size(); ++i)
    if (call->meta.items[i].tensor)
      return graph.getItem(call, i);
  const Node *written = call->writes.empty() ? nullptr : argumentWith(*call, call->writes.front());
  return written && written->meta.tensor ? written : nullptr;
}

} // namespace

const Node *detached(Graph &graph, const Node *tensor) {
  TensorMeta meta = *tensor->meta.tensor;
  meta.requiresGrad = false;
  meta.isLeaf = true;
  return graph.callMethod(
      {"detach"_py, {Argument(tensor)}, {}, Meta::ofTensor(graph.keep(std::move(meta)))});
}

std::vector<const Node *> keepUnusedCalls(Graph &graph, llvm::ArrayRef<const Node *> outputs) {
  Marks nodes, storages;
  const auto use = [&](const Node &node) {
    nodes.add(node.id);
    if (node.meta.tensor)
      storages.add(node.meta.tensor->storage);
  };
  for (const Node *node : llvm::concat<const Node *const>(outputs, graph.placeholders()))
    use(*node);

  std::vector<const Node *> unused;
  for (const Node *call : llvm::reverse(graph.nodes())) {
    if (!nodes.has(call->id) &&
        llvm::none_of(call->writes, [&](StorageId storage) { return storages.has(storage); })) {
      if (!showsWhenRun(*call))
        continue;
      unused.push_back(call);
    }
    const Node *model = modelOf(*call);
    forEachArgument(*call, [&](const Node &argument) {
      if (&argument != model)
        use(argument);
    });
  }

  std::vector<const Node *> kept;
  for (const Node *call : llvm::reverse(unused))
    if (const Node *witness = witnessOf(graph, call))
      kept.push_back(detached(graph, witness));
  return kept;
}

} // namespace vartrack
