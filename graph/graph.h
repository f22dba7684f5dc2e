// graph/graph.h: the tensor operations of one region, in program order.
//
// Invariant: nodes and all that they point to live in the trace's arena. Appending is logged for
// rollback; placeholders are not, and those that end up unused are left out of the export.
#pragma once

#include "graph/tensor_meta.h"
#include "support/overloaded.h"
#include "support/undoable.h"

#include <vector>

namespace vartrack {

struct Argument;
struct Node;
struct Subgraph;

namespace arg {
// An object that is the same on every call, and that the arena keeps alive.
struct Constant {
  PyObject *value;
};
struct Sequence {
  // A slice has three items. A dict's items are its keys and values in turn.
  enum class Kind : std::uint8_t { Tuple, List, Slice, Dict };
  Kind kind;
  std::uint32_t size;
  const Argument *data;
  llvm::ArrayRef<Argument> items() const;
};
} // namespace arg

// Trivially destructible. A static Sym is an int; True, False and known floats are Constants.
struct Argument {
  Variant<const Node *, Sym, arg::Constant, arg::Sequence, const Subgraph *> value;

  Argument() : value(arg::Constant{Py_None}) {}
  Argument(const Node *node) : value(node) {}
  Argument(Sym sym) : value(sym) {}
  Argument(arg::Constant constant) : value(constant) {}
  Argument(arg::Sequence sequence) : value(sequence) {}
  Argument(const Subgraph *subgraph) : value(subgraph) {}

  // Each is null for an argument of another kind.
  const Node *node() const {
    const auto *node = get_if<const Node *>(&value);
    return node ? *node : nullptr;
  }
  const Sym *sym() const { return get_if<Sym>(&value); }
  PyObject *constant() const {
    const auto *constant = get_if<arg::Constant>(&value);
    return constant ? constant->value : nullptr;
  }
  const arg::Sequence *sequence() const { return get_if<arg::Sequence>(&value); }
  const TensorMeta *tensor() const;
};

inline llvm::ArrayRef<Argument> arg::Sequence::items() const { return {data, size}; }

struct KeywordArgument {
  PyObject *name;
  Argument value;
};

// What a node gives.
struct Meta {
  enum class Kind : std::uint8_t { Unknown, Tensor, Number, Constant, Tuple, List };
  Kind kind = Kind::Unknown;
  const TensorMeta *tensor = nullptr;
  Sym number;
  // A constant's value (None too), or the class of a tuple that is not exactly a tuple.
  PyObject *object = nullptr;
  llvm::ArrayRef<Meta> items;

  static Meta ofTensor(const TensorMeta *tensor) { return {Kind::Tensor, tensor}; }
  static Meta ofNumber(Sym number) { return {Kind::Number, nullptr, number}; }
  static Meta ofConstant(PyObject *value) { return {Kind::Constant, nullptr, 0, value}; }
  // The items must be in the arena.
  static Meta ofTuple(llvm::ArrayRef<Meta> items, PyObject *type = nullptr) {
    return {Kind::Tuple, nullptr, 0, type, items};
  }
  static Meta ofList(llvm::ArrayRef<Meta> items) {
    return {Kind::List, nullptr, 0, nullptr, items};
  }
};

enum class Purity : std::uint8_t { Pure, Random, ModeChange, Mutating, Opaque };

// One frame of the user's stack. Nodes share these.
struct UserFrame {
  const UserFrame *caller;
  PyObject *code;
  int line;
  const Source *receiver;          // Where the first argument came from, or null.
  PyTypeObject *receiverType;      // Null if there is no first argument.
  PyObject *annotations = nullptr; // What torch.fx.traceback.annotate asks for: a dict, or null.
};

// What a caller says about a call. The arrays are copied, but not the sequences inside them.
struct Operation {
  PyObject *target; // The callable, or the name of a method of args[0].
  llvm::ArrayRef<Argument> args;
  llvm::ArrayRef<KeywordArgument> keywords;
  Meta meta;
  Purity purity = Purity::Pure;
  // What a mutating call changes, in data or metadata. If empty, that may be any input.
  llvm::ArrayRef<StorageId> writes;
};

// A value that a graph is called with.
struct Input {
  Rebuildable *origin = nullptr; // Null for a subgraph's parameter.
  PyObject *example = nullptr;   // The real object in this call, kept by the arena.
  // The node is named after the source, if any, else after the hint.
  const Source *source = nullptr;
  const char *nameHint = "input";
  bool isStatic = false; // A parameter or buffer, whose address stays the same.
};

struct Node : Operation {
  enum class Kind : std::uint8_t { Placeholder, CallFunction, CallMethod };
  Kind kind;
  std::uint32_t id;      // Dense, and greater than those of the nodes that it uses.
  const Subgraph *owner; // Null at the top level.
  const UserFrame *frame;
  const Input *input; // Of a placeholder.
};

inline const TensorMeta *Argument::tensor() const { return node() ? node()->meta.tensor : nullptr; }

// The body of a higher-order operator. It is exported as a GraphModule that takes `parameters`
// and then `freeValues`, so the operator's node must pass those on. Until export, the caller may
// edit the lists, as when two branches must share a signature.
struct Subgraph {
  const char *name;
  Subgraph *parent;
  std::vector<const Node *> parameters;
  std::vector<Argument> freeValues; // Outer nodes and symbols, in order of first use.
  UndoableList<const Node *> nodes;
  Argument result;
};

class Graph {
public:
  Graph(Arena &arena, UndoLog &undo, Locator *locator = nullptr);

  // Always at the top level.
  const Node *placeholder(Input input, Meta meta);
  // These append to the innermost open subgraph, or else to the top level.
  const Node *callFunction(const Operation &operation);
  const Node *callMethod(const Operation &operation);
  // One of several results.
  const Node *getItem(const Node *sequence, std::size_t index);

  // Opens a subgraph; a rollback past this point closes it again.
  Subgraph *beginSubgraph(const char *name);
  const Node *parameter(Meta meta, const char *nameHint = "arg");
  // Closes the innermost subgraph, and finds its free values.
  Subgraph *endSubgraph(Argument result);
  Subgraph *openSubgraph() const { return open_; }
  // Whether a node that is appended now may take this one.
  bool sees(const Node &node) const;

  // Copies into the arena.
  const TensorMeta *keep(TensorMeta meta);
  Argument sequence(arg::Sequence::Kind kind, llvm::ArrayRef<Argument> items);
  Argument tuple(llvm::ArrayRef<Argument> items) {
    return sequence(arg::Sequence::Kind::Tuple, items);
  }
  Argument constant(PyObject *value);
  StorageId newStorage() { return ++lastStorage_; }

  llvm::ArrayRef<const Node *> placeholders() const { return placeholders_; }
  llvm::ArrayRef<const Node *> nodes() const { return nodes_; } // The top level's calls.

  Arena &arena() const { return arena_; }
  ShapeEnv &shapeEnv() { return shapeEnv_; }

private:
  Node *make(Node::Kind kind, const Operation &operation);
  const Node *append(Node *node);

  Arena &arena_;
  UndoLog &undo_;
  Locator *locator_;
  ShapeEnv shapeEnv_;
  std::vector<const Node *> placeholders_;
  UndoableList<const Node *> nodes_;
  Subgraph *open_ = nullptr;
  std::uint32_t nextId_ = 0;
  StorageId lastStorage_ = 0;
};

} // namespace vartrack
