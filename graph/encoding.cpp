#include "graph/encoding.h"

#include "graph/sym_node.h"

namespace vartrack {
namespace {

PyRef integer(std::int64_t value) { return PyRef::steal(PyLong_FromLongLong(value)); }
PyRef boolean(bool value) { return PyRef::borrow(value ? Py_True : Py_False); }
PyRef boundOrNone(std::int64_t bound) {
  return bound == INT64_MIN || bound == INT64_MAX ? PyRef::borrow(Py_None) : integer(bound);
}

} // namespace

Sym settled(Sym sym) { return sym.isStatic() || !sym.node()->isGuardable ? sym : simplify(sym); }

PyRef sequenceOf(arg::Sequence::Kind kind, llvm::MutableArrayRef<PyRef> items) {
  using Kind = arg::Sequence::Kind;
  PyRef tuple = tupleOfRefs(items);
  if (!tuple || kind == Kind::Tuple)
    return tuple;
  PyObject **item = PySequence_Fast_ITEMS(tuple.get());
  if (kind != Kind::Dict)
    return PyRef::steal(kind == Kind::List ? PySequence_List(tuple.get())
                                           : PySlice_New(item[0], item[1], item[2]));
  PyRef dict = PyRef::steal(PyDict_New());
  for (std::size_t i = 0; dict && i < items.size(); i += 2)
    if (PyDict_SetItem(dict.get(), item[i], item[i + 1]) < 0)
      return {};
  return dict;
}

PyRef Encoder::encode(Sym sym) {
  sym = settled(sym);
  if (isLiteral(sym))
    return valueOf(sym).toObject();
  if (const auto known = syms_.find(sym.node()); known != syms_.end())
    return known->second;
  PyRef encoded = encodeNode(*sym.node());
  return syms_[sym.node()] = encoded;
}

PyRef Encoder::encodeNode(const SymNode &node) {
  if (!isComputedInGraph(node))
    return node.type == SymType::Bool ? pack(PyRef::borrow("ne"_py), encodeLeaf(node), integer(0))
                                      : encodeLeaf(node);
  llvm::SmallVector<PyRef, 4> items = {PyRef::borrow(intern(infoOf(node.op).name))};
  for (Sym operand : node.operands)
    items.push_back(encode(operand));
  return tupleOfRefs(items);
}

PyRef Encoder::encodeLeaf(const SymNode &leaf) {
  const SymRange range = rangeOf(Sym::of(&leaf));
  PyRef raggedTag = PyRef::borrow(Py_None);
  for (const auto &[tag, size] : leaf.env->state().raggedSizes)
    if (size.node() == &leaf)
      raggedTag = integer(tag);
  return pack(PyRef::borrow("leaf"_py), integer(leaf.id), boolean(leaf.type == SymType::Float),
              leaf.value.isMissing() ? PyRef::borrow(Py_None) : leaf.value.toObject(),
              boolean(leaf.isBacked), boundOrNone(range.least), boundOrNone(range.most), raggedTag);
}

PyRef Encoder::encodeFacts(ShapeEnv &env, bool withChecked) {
  llvm::SmallVector<PyRef, 4> facts;
  if (withChecked)
    for (const Sym condition : env.state().checked)
      if (isComputedInGraph(*condition.node()))
        facts.push_back(encodeNode(*condition.node()));
  for (const Assumption &assumption : env.assumptions()) {
    const SymNode &condition = *assumption.condition.node();
    if (!condition.isBacked && isComputedInGraph(condition))
      facts.push_back(encodeNode(condition));
  }
  return tupleOfRefs(facts);
}

PyRef Encoder::encode(llvm::ArrayRef<Sym> syms) {
  llvm::SmallVector<PyRef, 6> items;
  for (Sym sym : syms)
    items.push_back(sym.isStatic() ? integer(sym.value()) : encode(sym));
  return tupleOfRefs(items);
}

PyRef Encoder::encode(const TensorMeta &meta) {
  llvm::SmallVector<PyRef, 2> inner;
  for (const TensorMeta &each : meta.inner)
    inner.push_back(encode(each));
  return pack(PyRef::borrow("tensor"_py), encode(meta.sizes), encode(meta.strides),
              encode(meta.storageOffset), integer(meta.storage),
              PyRef::borrow(dtypeObject(meta.dtype)), PyRef::borrow(deviceObject(meta.device)),
              boolean(meta.requiresGrad), boolean(meta.isLeaf), boolean(meta.isInference),
              boolean(meta.isConj), boolean(meta.isNeg),
              PyRef::borrow(meta.wrapping ? meta.wrapping : Py_None), tupleOfRefs(inner));
}

PyRef Encoder::encode(const Meta &meta) {
  switch (meta.kind) {
  case Meta::Kind::Unknown: break;
  case Meta::Kind::Tensor: return encode(*meta.tensor);
  case Meta::Kind::Number: return pack(PyRef::borrow("number"_py), encode(meta.number));
  case Meta::Kind::Constant: return pack(PyRef::borrow("constant"_py), PyRef::borrow(meta.object));
  case Meta::Kind::Tuple:
  case Meta::Kind::List:
    llvm::SmallVector<PyRef, 4> items;
    for (const Meta &item : meta.items)
      items.push_back(encode(item));
    PyObject *plain = asObject(meta.kind == Meta::Kind::List ? &PyList_Type : &PyTuple_Type);
    return pack(PyRef::borrow("sequence"_py), PyRef::borrow(meta.object ? meta.object : plain),
                tupleOfRefs(items));
  }
  return PyRef::borrow(Py_None);
}

Sym decodeSym(ShapeEnv &env, PyObject *encoded) {
  if (!PyTuple_Check(encoded))
    return env.literal(encoded);
  const auto item = [&](Py_ssize_t index) { return PyTuple_GET_ITEM(encoded, index); };
  if (item(0) == "ragged"_py)
    return env.raggedSize(PyLong_AsLongLong(item(1)));
  if (item(0) == "fresh"_py) {
    const auto [entry, isNew] = env.state().freshSizes.try_emplace(PyLong_AsLongLong(item(1)));
    if (isNew)
      entry->second = env.newDataSize({PyLong_AsLongLong(item(2)), PyLong_AsLongLong(item(3))});
    return entry->second;
  }
  const std::optional<SymOp> op = symOpNamed(textOf(item(0)));
  if (!op)
    return Sym::of(env.state().nodes[PyLong_AsSize_t(item(1))]);
  Sym result = decodeSym(env, item(1));
  if (isUnary(*op))
    return Sym::apply(*op, result);
  for (Py_ssize_t i = 2; i < PyTuple_GET_SIZE(encoded); ++i)
    result = Sym::apply(*op, result, decodeSym(env, item(i)));
  return result;
}

Status adoptConditions(ShapeEnv &env, PyObject *conditions) {
  Failure failure;
  for (Py_ssize_t i = 0; i < PyList_GET_SIZE(conditions); ++i) {
    const Sym condition = decodeSym(env, PyList_GET_ITEM(conditions, i));
    Result<bool> holds = env.require(condition);
    if (holds.failed())
      failure = holds.failure();
    else if (!*holds)
      failure = Failure::graphBreak(env.arena(), BreakReason::OperationFails,
                                    "torch expects " + describe(condition));
  }
  return failure ? Status(failure) : done;
}

} // namespace vartrack
