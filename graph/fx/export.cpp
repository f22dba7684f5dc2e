#include "graph/fx/export.h"

#include "graph/aliases.h"
#include "graph/encoding.h"
#include "graph/fx/builder.h"
#include "graph/fx/tensor_arithmetic.h"
#include "graph/sym_node.h"
#include "sources/source.h"
#include "torch_abi/private_names.h"

#include <cmath>

namespace vartrack {
namespace {

using Op = FxEntry::Op;

PyObject *textKeyOf(const Source *source) {
  const auto *item = source ? get_if<step::DictItem>(&source->step) : nullptr;
  return item && PyUnicode_CheckExact(item->key) ? item->key : nullptr;
}

// As in L['self'].layers.0.linear, which less its root is the name that get_submodule() takes.
std::string modulePath(const SourceTable &sources, const Source *source) {
  std::string children;
  while (textKeyOf(source) && textKeyOf(source->base) &&
         textOf(textKeyOf(source->base)) == "_modules" &&
         get_if<step::InstanceDict>(&source->base->base->step)) {
    children.insert(0, fmt::format(".{}", textOf(textKeyOf(source))));
    source = source->base->base->base;
  }
  return sources.describe(source) + children;
}

// What the modules of one export share.
class Export {
public:
  Export(Graph &graph, const SourceTable &sources, PyObject *examples)
      : graph(graph), sources(sources), examples(examples) {}

  // (caller, code, line, path of the module or None, weak reference to its class or None,
  // annotations or None)
  PyObject *encodeFrame(const UserFrame *frame) {
    llvm::SmallVector<const UserFrame *, 8> missing;
    for (const UserFrame *outer = frame; outer && !frames_.count(outer); outer = outer->caller)
      missing.push_back(outer);
    for (const UserFrame *next : llvm::reverse(missing)) {
      const bool isModule = next->receiver && moduleType_ &&
                            PyType_IsSubtype(next->receiverType, asType(moduleType_.get()));
      PyRef encoded =
          pack(PyRef::borrow(known(next->caller)), PyRef::borrow(next->code),
               PyRef::steal(PyLong_FromLong(next->line)),
               isModule ? pathOf(next->receiver) : PyRef::borrow(Py_None),
               isModule ? PyRef::steal(PyWeakref_NewRef(asObject(next->receiverType), nullptr))
                        : PyRef::borrow(Py_None),
               PyRef::borrow(next->annotations ? next->annotations : Py_None));
      frames_[next] = std::move(encoded);
    }
    return known(frame);
  }

  Graph &graph;
  const SourceTable &sources;
  PyObject *examples;
  const BackendRewrites *rewrites = nullptr;
  Encoder encoder;
  std::vector<ExportedInput> inputs;
  std::vector<std::size_t> ends;

private:
  PyObject *known(const UserFrame *frame) const {
    const auto found = frames_.find(frame);
    return found != frames_.end() && found->second ? found->second.get() : Py_None;
  }

  PyRef pathOf(const Source *source) {
    PyRef &path = paths_[source];
    return path ? path : path = stringOf(modulePath(sources, source));
  }

  PyRef moduleType_ = importFrom("torch", "nn.Module");
  llvm::DenseMap<const UserFrame *, PyRef> frames_;
  llvm::DenseMap<const Source *, PyRef> paths_;
};

// Inductor computes with 64-bit ints, and sympy has no use for NaN or infinity.
void makeRepresentable(Sym sym) {
  if (isLiteral(sym) || sym.node()->isSizeLike)
    return;
  const SymNode &node = *sym.node();
  ShapeEnv &env = envOf(sym);
  if (isComputedInGraph(node))
    llvm::for_each(node.operands, makeRepresentable);
  if (node.value.isMissing() || node.type == SymType::Bool)
    return;
  if (node.value.isFloat() ? !std::isfinite(node.value.asFloat()) : !node.value.isInt()) {
    (void)env.specializeObject(sym);
  } else if (node.value.isInt()) {
    const SymRange range = env.rangeOf(sym);
    if (!range.hasLeast() || !range.hasMost())
      (void)env.expect(Sym::apply(SymOp::FitsInt64, sym));
  }
}

class ModuleWriter {
public:
  ModuleWriter(Export &shared, const Subgraph *subgraph) : shared_(shared), subgraph_(subgraph) {}

  PyRef write(llvm::ArrayRef<const Node *> nodes, const Argument &result) {
    if (subgraph_)
      declareParameters();
    for (const Node *node : nodes) {
      if (!writeCall(*node))
        return {};
      if (!subgraph_)
        shared_.ends.push_back(builder_.size());
    }
    return builder_.finish(convert(result), shared_.examples);
  }

private:
  // Where a float is used. A backend may take one use as a tensor, and bake another in.
  using Use = std::pair<PyObject *, std::size_t>;

  FxNote noteOf(const Node &node) {
    return {shared_.encoder.encode(node.meta), shared_.encodeFrame(node.frame),
            node.input && node.input->isStatic};
  }
  FxNote noteOf(Sym sym) { return {shared_.encoder.encode(Meta::ofNumber(sym))}; }

  std::string nameOf(const Node &node) const {
    if (!node.input)
      return "lifted";
    return node.input->source ? shared_.sources.describe(node.input->source) : node.input->nameHint;
  }

  std::string nameOf(Sym leaf) const {
    const Symbol *symbol = leaf.node()->symbol;
    return symbol && symbol->source ? shared_.sources.describe(symbol->source) : "number";
  }

  void declareParameters() {
    const auto declare = [&](const Node *node) {
      nodes_[node] = builder_.placeholder(nameOf(*node), noteOf(*node));
    };
    llvm::for_each(subgraph_->parameters, declare);
    for (const Argument &free : subgraph_->freeValues) {
      if (const Sym *sym = free.sym())
        numbers_[sym->node()] = builder_.placeholder("number", noteOf(*sym));
      else
        declare(free.node());
    }
  }

  bool writeCall(const Node &node) {
    llvm::SmallVector<PyRef, 8> args, keywords;
    if (shared_.rewrites && hasScalarIndex(node) && !selectScalars(node, args))
      return false;
    use_ = {node.target, args.size()};
    for (const Argument &argument : node.args.drop_front(args.size())) {
      if (!args.emplace_back(convert(argument)))
        return false;
      ++use_.second;
    }
    for (const KeywordArgument &keyword : node.keywords) {
      keywords.push_back(PyRef::borrow(keyword.name));
      use_.second = reinterpret_cast<std::size_t>(keyword.name);
      if (!keywords.emplace_back(convert(keyword.value)))
        return false;
    }
    PyObject *written = builder_.call(
        node.kind == Node::Kind::CallMethod ? Op::CallMethod : Op::CallFunction, node.target,
        tupleOfRefs(args),
        keywords.empty() ? PyRef() : sequenceOf(arg::Sequence::Kind::Dict, keywords), noteOf(node));
    return (nodes_[&node] = written) != nullptr;
  }

  PyRef writeFor(const Node &call, Op op, PyObject *target, PyRef args) {
    FxNote note = {PyRef::borrow(Py_None), shared_.encodeFrame(call.frame)};
    return PyRef::borrow(builder_.call(op, target, std::move(args), {}, std::move(note)));
  }

  // Gives the tensor and the index of x[index], once select() has applied the scalar tensors.
  bool selectScalars(const Node &call, llvm::SmallVectorImpl<PyRef> &args) {
    const PyRef select = importFrom("torch", "select");
    const llvm::ArrayRef<Argument> items = indexItems(call);
    PyRef tensor = convert(call.args[0]);
    llvm::SmallVector<PyRef, 4> rest;
    for (std::size_t item = 0; item < items.size(); ++item) {
      if (!isScalarIndex(items[item])) {
        rest.push_back(convert(items[item]));
        continue;
      }
      const std::size_t dim = indexedDim(call, item), selected = item - rest.size();
      PyRef index = readIndex(call, items[item], call.args[0].tensor()->sizes[dim]);
      tensor = writeFor(call, Op::CallFunction, select.get(),
                        pack(tensor, PyRef::steal(PyLong_FromSize_t(dim - selected)), index));
    }
    args.append({tensor, tupleOfRefs(rest)});
    return args[0] && args[1];
  }

  // Inductor checks no bounds here, and may assert late; the remainder keeps it inside the tensor.
  PyRef readIndex(const Node &call, const Argument &scalar, Sym size) {
    const auto apply = [&](SymOp op, const PyRef &left, const PyRef &right) {
      return writeFor(call, Op::CallFunction, functionOf(op), pack(left, right));
    };
    const PyRef check = PyRef::borrow(torch_private::assertScalar());
    const PyRef least = convert(-size), end = convert(size);
    // The graph has checked a number already.
    if (scalar.sym())
      return apply(SymOp::Modulo, convert(scalar), end);
    const PyRef index = writeFor(call, Op::CallMethod, "item"_py, pack(convert(scalar)));
    for (const PyRef &holds :
         {apply(SymOp::LessEqual, least, index), apply(SymOp::Less, index, end)})
      writeFor(call, Op::CallFunction, check.get(),
               pack(holds, stringOf("an index is out of bounds")));
    return apply(SymOp::Modulo, index, end);
  }

  PyRef convert(const Argument &argument) {
    return match(
        argument.value, [&](const Node *node) { return PyRef::borrow(valueOfNode(*node)); },
        [&](Sym sym) { return sym.isStatic() ? valueOf(sym).toObject() : convertNumber(sym); },
        [](arg::Constant constant) { return PyRef::borrow(constant.value); },
        [&](const arg::Sequence &sequence) {
          llvm::SmallVector<PyRef, 6> items;
          for (const Argument &item : sequence.items())
            if (!items.emplace_back(convert(item)))
              return PyRef();
          return sequenceOf(sequence.kind, items);
        },
        [&](const Subgraph *subgraph) {
          PyRef module = ModuleWriter(shared_, subgraph).write(subgraph->nodes, subgraph->result);
          return PyRef::borrow(builder_.submodule(subgraph->name, std::move(module)));
        });
  }

  static PyObject *outOfScope() {
    PyErr_SetString(PyExc_RuntimeError, "a traced value is used outside the graph that defines it");
    return nullptr;
  }

  PyObject *valueOfNode(const Node &node) {
    if (PyObject *known = nodes_.lookup(&node))
      return known;
    if (subgraph_ || !node.input || node.owner)
      return outOfScope();
    if (const Node *span = shared_.rewrites ? shared_.rewrites->spans.lookup(&node) : nullptr) {
      PyObject *view = viewOfSpan(node, *span);
      return nodes_[&node] = view;
    }
    if (node.meta.tensor && !node.meta.tensor->isStatic() && !declareSymbols(*node.meta.tensor))
      return nullptr;
    FxNote note = noteOf(node);
    shared_.inputs.push_back({&node, 0, note.value});
    PyObject *placeholder = builder_.placeholder(nameOf(node), std::move(note));
    return nodes_[&node] = placeholder;
  }

  PyObject *viewOfSpan(const Node &input, const Node &span) {
    const TensorMeta &meta = *input.meta.tensor;
    const auto tupleFrom = [&](const Sizes &extents) {
      return shared_.graph.tuple(std::vector<Argument>(extents.begin(), extents.end()));
    };
    const Argument args[] = {&span, tupleFrom(meta.sizes), tupleFrom(meta.strides),
                             meta.storageOffset};
    return builder_.call(Op::CallMethod, "as_strided"_py, convert(shared_.graph.tuple(args)), {},
                         noteOf(input));
  }

  // Backends expect every symbol in an input's metadata to be an input too.
  bool declareSymbols(const TensorMeta &meta) {
    llvm::SmallVector<Sym, 4> leaves;
    forEachLayer(meta, [&](const TensorMeta &layer) {
      for (Sym sym : llvm::concat<const Sym>(layer.sizes, layer.strides))
        collectLeaves(settled(sym), leaves);
      collectLeaves(settled(layer.storageOffset), leaves);
    });
    return llvm::all_of(leaves, [&](Sym leaf) { return leaf.node()->needsGraph || compute(leaf); });
  }

  PyRef convertNumber(Sym sym) {
    // A subgraph has the leaves that its expressions had when it was traced.
    makeRepresentable(subgraph_ ? sym : settled(sym));
    const Sym simplest = settled(sym);
    if (isLiteral(simplest))
      return valueOf(simplest).toObject(sym.type());
    return compute(subgraph_ ? sym : simplest);
  }

  PyRef compute(Sym sym) {
    if (PyObject *known = sym.isStatic() ? nullptr : numbers_.lookup(sym.node()))
      return PyRef::borrow(known);
    if (isLiteral(settled(sym)))
      return valueOf(settled(sym)).toObject(sym.type());
    if (sym.node()->needsGraph && !isComputedInGraph(*sym.node())) {
      // As in floatInput(), each use of a float has a node.
      PyObject *value = read(sym);
      return PyRef::borrow(sym.type() == SymType::Float ? value : numbers_[sym.node()] = value);
    }
    if (!subgraph_ && sym.type() == SymType::Float)
      return PyRef::borrow(floatInput(sym));
    PyObject *value = isComputedInGraph(*sym.node()) ? fold(*sym.node())
                      : subgraph_                    ? outOfScope()
                                                     : intInput(sym);
    return PyRef::borrow(numbers_[sym.node()] = value);
  }

  PyRef apply(Op op, PyObject *target, PyRef args, PyRef keywords = {}) {
    return PyRef::borrow(
        builder_.call(op, target, std::move(args), std::move(keywords), {PyRef::borrow(Py_None)}));
  }
  PyRef applyTorch(const char *name, PyRef args) {
    return apply(Op::CallFunction, torchObject(name), std::move(args));
  }

  // A leaf that only the graph can find.
  PyObject *read(Sym leaf) {
    const Symbol *symbol = leaf.node()->symbol;
    if (symbol && symbol->reading->node && !symbol->reading->node->meta.tensor)
      return valueOfNode(*symbol->reading->node);
    if (symbol && symbol->kind == Symbol::Kind::Ragged)
      return builder_.call(
          Op::CallMethod, "size"_py,
          convert(shared_.graph.tuple({symbol->reading->node, Sym(symbol->reading->index)})), {},
          noteOf(leaf));
    PyRef tensor = asTensor(leaf);
    if (!symbol && leaf.type() != SymType::Float)
      tensor = apply(Op::CallMethod, "long"_py, pack(tensor));
    if (leaf.type() != SymType::Bool)
      return builder_.call(Op::CallMethod, "item"_py, pack(tensor), {}, noteOf(leaf));
    const PyRef number = PyRef::borrow(builder_.call(
        Op::CallMethod, "item"_py, pack(tensor), {},
        {pack(PyRef::borrow("number"_py), shared_.encoder.encodeLeaf(*leaf.node()))}));
    return builder_.call(Op::CallFunction, functionOf(SymOp::NotEqual),
                         pack(number, valueOf(0).toObject()), {}, noteOf(leaf));
  }

  // With no dimensions: see graph/fx/tensor_arithmetic.h.
  PyRef asTensor(Sym number) {
    const SymNode *node = number.node();
    if (node && node->symbol && node->needsGraph && node->symbol->reading->node->meta.tensor &&
        node->symbol->kind == Symbol::Kind::Data) {
      const Reading &reading = *node->symbol->reading;
      return reading.index < 0
                 ? convert(reading.node)
                 : applyTorch("select", convert(shared_.graph.tuple(
                                            {reading.node, Sym(0), Sym(reading.index)})));
    }
    if (!isLiteral(number) && !node->needsGraph && node->type == SymType::Float)
      return PyRef::borrow(leafInput(number, "scalar"_py));
    if (isLiteral(number) || !node->needsGraph || node->symbol || isComputedInGraph(*node)) {
      PyRef dtype[] = {PyRef::borrow("dtype"_py), PyRef::borrow(dtypeObject(DType::Float64))};
      return apply(Op::CallFunction, torchObject("scalar_tensor"), pack(convert(number)),
                   sequenceOf(arg::Sequence::Kind::Dict, dtype));
    }
    llvm::SmallVector<PyRef, 2> operands;
    for (const Sym operand : node->operands) {
      operands.push_back(asTensor(operand));
      if (operand.type() != SymType::Float)
        operands.back() = apply(Op::CallMethod, "double"_py, pack(operands.back()));
    }
    if (node->op != SymOp::Min && node->op != SymOp::Max)
      return applyTorch(tensorFunctionFor(node->op), tupleOfRefs(operands));
    const PyRef isSecond = applyTorch(tensorFunctionFor(node->op), pack(operands[1], operands[0]));
    return applyTorch("where", pack(isSecond, operands[1], operands[0]));
  }

  PyObject *fold(const SymNode &node) {
    const PyRef function = PyRef::steal(PyObject_CallMethodOneArg(
        shared_.examples, "function_named"_py, intern(infoOf(node.op).name)));
    Sym partial = node.operands.front();
    PyRef result = function ? compute(partial) : PyRef();
    if (isUnary(node.op))
      return builder_.call(Op::CallFunction, function.get(), pack(result), {},
                           noteOf(Sym::of(&node)));
    for (Sym operand : node.operands.drop_front()) {
      if (!result)
        return nullptr;
      partial = node.operands.size() == 2 ? Sym::of(&node) : Sym::apply(node.op, partial, operand);
      PyRef args = pack(result, compute(operand));
      result = PyRef::borrow(
          builder_.call(Op::CallFunction, function.get(), std::move(args), {}, noteOf(partial)));
    }
    return result.get();
  }

  PyObject *leafInput(Sym leaf, PyObject *kind) {
    PyRef form = pack(PyRef::borrow(kind), shared_.encoder.encodeLeaf(*leaf.node()));
    shared_.inputs.push_back({nullptr, leaf, form});
    return builder_.placeholder(nameOf(leaf), {std::move(form)});
  }

  PyObject *intInput(Sym leaf) {
    PyObject *input = leafInput(leaf, "number"_py);
    if (leaf.type() != SymType::Bool)
      return input;
    return builder_.call(Op::CallFunction, functionOf(SymOp::NotEqual),
                         pack(PyRef::borrow(input), valueOf(0).toObject()), {}, noteOf(leaf));
  }

  // item() gives a Python float back, so type promotion is as in eager.
  PyObject *floatInput(Sym leaf) {
    PyObject *&value = floats_[{leaf.node(), use_}];
    if (!value)
      value = builder_.call(Op::CallMethod, "item"_py,
                            pack(PyRef::borrow(leafInput(leaf, "scalar"_py))), {}, noteOf(leaf));
    return value;
  }

  Export &shared_;
  const Subgraph *subgraph_;
  FxBuilder builder_;
  llvm::DenseMap<const Node *, PyObject *> nodes_;
  llvm::DenseMap<const SymNode *, PyObject *> numbers_;
  llvm::DenseMap<std::pair<const SymNode *, Use>, PyObject *> floats_;
  Use use_;
};

PyRef newExamples() {
  const PyRef type = importFrom(torch_side::kFake, "Examples");
  return type ? callObject(type.get(), {}) : PyRef();
}

} // namespace

Result<ExportedGraph> exportGraph(Graph &graph, llvm::ArrayRef<const Node *> outputs,
                                  const SourceTable &sources, const BackendRewrites *rewrites) {
  const std::vector<Argument> results(outputs.begin(), outputs.end());
  return exportGraph(graph, graph.tuple(results), sources, rewrites);
}

Result<ExportedGraph> exportGraph(Graph &graph, const Argument &result, const SourceTable &sources,
                                  const BackendRewrites *rewrites) {
  PyRef examples = newExamples();
  if (!examples)
    return Failure::fatal(graph.arena());
  Export shared(graph, sources, examples.get());
  shared.rewrites = rewrites;
  PyRef module = ModuleWriter(shared, nullptr).write(graph.nodes(), result);
  if (!module)
    return Failure::fatal(graph.arena());
  return ExportedGraph{std::move(module), std::move(examples), std::move(shared.inputs),
                       std::move(shared.ends)};
}

PyRef exportSubgraph(Graph &graph, const Subgraph &subgraph, const SourceTable &sources) {
  const PyRef examples = newExamples();
  if (!examples)
    return {};
  Export shared(graph, sources, examples.get());
  return ModuleWriter(shared, &subgraph).write(subgraph.nodes, subgraph.result);
}

PyRef placesOfTensors(llvm::ArrayRef<ExportedInput> inputs,
                      llvm::function_ref<bool(const Node &)> matches) {
  llvm::SmallVector<PyRef, 32> places;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    if (const Node *node = inputs[i].placeholder; node && node->meta.tensor && matches(*node))
      places.push_back(PyRef::steal(PyLong_FromSize_t(i)));
  return tupleOfRefs(places);
}

} // namespace vartrack
