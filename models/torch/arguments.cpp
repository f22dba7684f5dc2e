#include "models/torch/arguments.h"

#include "models/torch/data_sizes.h"
#include "variables/array.h"
#include "variables/builtin.h"
#include "variables/core/trace.h"
#include "variables/dict.h"
#include "variables/list.h"
#include "variables/named_tuple.h"
#include "variables/number.h"
#include "variables/slice.h"
#include "variables/tensor.h"
#include "variables/tuple.h"
#include "variables/wrapping.h"

namespace vartrack {
namespace {

using SequenceKind = arg::Sequence::Kind;

Argument fromConstant(Graph &graph, PyObject *value) {
  int overflow = 0;
  const long long number =
      PyLong_CheckExact(value) ? PyLong_AsLongLongAndOverflow(value, &overflow) : 0;
  return PyLong_CheckExact(value) && !overflow ? Argument(Sym(number)) : graph.constant(value);
}

// torch takes these in the place of dtypes.
bool isNumberType(PyObject *object) {
  return object == asObject(&PyLong_Type) || object == asObject(&PyFloat_Type) ||
         object == asObject(&PyBool_Type) || object == asObject(&PyComplex_Type);
}

// torch reads a subclass of a builtin as that builtin, but on some paths goes through its slots.
bool overridesConversion(Trace &tx, Var value) {
  static PyObject *const kNames[] = {"__len__"_py,     "__getitem__"_py,        "__iter__"_py,
                                     "__bool__"_py,    "__index__"_py,          "__float__"_py,
                                     "__complex__"_py, "__torch_function__"_py, "__int__"_py};
  return llvm::any_of(kNames, [&](PyObject *name) {
    Var method = lookupSpecial(tx, value, name);
    return method && !as<BuiltinVariable>(method);
  });
}

Var sequenceLike(Trace &tx, const Meta &meta, llvm::ArrayRef<Var> items) {
  if (meta.kind == Meta::Kind::List)
    return ListVariable::create(tx, items);
  return meta.object ? makeTupleOfType(tx, asType(meta.object), items)
                     : TupleVariable::create(tx, items);
}

} // namespace

llvm::SmallVector<Keyword, 4> keywordsWithout(CallArgs args, std::string_view name) {
  llvm::SmallVector<Keyword, 4> others;
  llvm::copy_if(args.keywords, std::back_inserter(others),
                [&](const Keyword &keyword) { return textOf(keyword.name) != name; });
  return others;
}

Status NodeArguments::add(CallArgs args) {
  for (Var value : args.positional)
    positional_.push_back(VT_TRY(convert(value)));
  for (const Keyword &keyword : args.keywords)
    keywords_.push_back({tx_.arena.keep(keyword.name), VT_TRY(convert(keyword.value))});
  return done;
}

Result<Argument> NodeArguments::convert(Var value) {
  using Kind = VariableTracker::Kind;
  value = value->realized();
  switch (value->kind()) {
  case Kind::Tensor: {
    auto *tensor = llvm::cast<TensorVariable>(value);
    const Node *node = VT_TRY(tensor->use(tx_));
    tensors_.emplace_back(node, tensor);
    return Argument(node);
  }
  case Kind::Constant:
    if (isNumpyType(value->pythonType()))
      return convertNumpyScalar(value);
    return fromConstant(graphOf(tx_), value->real());
  case Kind::Number: {
    const Sym number = simplify(llvm::cast<NumberVariable>(value)->sym());
    VT_TRY(checkReadable(tx_, number));
    return Argument(number);
  }
  case Kind::Tuple:
    return convertItems(SequenceKind::Tuple, llvm::cast<TupleVariable>(value)->items(tx_));
  case Kind::List:
    return convertItems(SequenceKind::List, llvm::cast<ListVariable>(value)->items(tx_));
  case Kind::Slice:
    return convertItems(SequenceKind::Slice, llvm::cast<SliceVariable>(value)->parts());
  case Kind::Range: return convertItems(SequenceKind::List, VT_TRY(unpack(tx_, value)));
  case Kind::Dict: {
    VarList items;
    for (const auto &[key, item] : VT_TRY(llvm::cast<DictVariable>(value)->items(tx_)))
      items.append({key, item});
    return convertItems(SequenceKind::Dict, items);
  }
  default: return convertObject(value);
  }
}

Result<Argument> NodeArguments::convertItems(SequenceKind kind, llvm::ArrayRef<Var> items) {
  VT_TRY(tx_.limit.check(items.size()));
  llvm::SmallVector<Argument, 6> converted;
  for (Var item : items)
    converted.push_back(VT_TRY(convert(item)));
  return graphOf(tx_).sequence(kind, converted);
}

Result<Argument> NodeArguments::convertNumpyScalar(Var value) {
  const PyRef number = PyRef::steal(PyObject_CallMethodNoArgs(value->real(), "item"_py));
  dismissRefusal();
  // torch takes NumPy's bool for a float, and a list of its bytes for a mask.
  if (!number || PyBool_Check(number.get()) || isNumpyType(value->pythonType(), "uint8"))
    return tx_.unsupported(BreakReason::UnmodelledArguments, "{} as an argument of an operator",
                           value->describe());
  hasNumpyScalar_ = true;
  return fromConstant(graphOf(tx_), number.get());
}

Result<Argument> NodeArguments::convertObject(Var value) {
  if (isNumberType(value->real()))
    return graphOf(tx_).constant(value->real());
  Var payload = value->payload(tx_);
  if (payload && payload != value && !llvm::isa<DictVariable>(payload->realized()) &&
      !overridesConversion(tx_, value))
    return convert(payload);
  return tx_.unsupported(BreakReason::UnmodelledArguments, "{} as an argument of an operator",
                         value->describe());
}

TensorVariable *NodeArguments::tensorOf(const Node *node) const {
  for (const auto &[candidate, tensor] : tensors_)
    if (candidate == node)
      return tensor;
  return nullptr;
}

TensorVariable *NodeArguments::tensorWith(StorageId storage) const {
  for (const auto &[node, tensor] : tensors_)
    if (node->meta.tensor->storage == storage)
      return tensor;
  return nullptr;
}

Var withoutNode(Trace &tx, const Meta &meta) {
  switch (meta.kind) {
  case Meta::Kind::Number: return hasNewSize(meta) ? nullptr : numberFrom(tx, meta.number);
  case Meta::Kind::Constant: return heldConstant(tx, meta.object);
  case Meta::Kind::Tensor:
  case Meta::Kind::Unknown: return nullptr;
  case Meta::Kind::Tuple:
  case Meta::Kind::List: break;
  }
  VarList items;
  for (const Meta &item : meta.items)
    if (!items.emplace_back(withoutNode(tx, item)))
      return nullptr;
  return sequenceLike(tx, meta, items);
}

Result<Var> trackResult(Trace &tx, const Node *node,
                        llvm::function_ref<Var(const Node *)> tensorFor) {
  const Meta &meta = node->meta;
  readNewSizes(tx, *node);
  switch (meta.kind) {
  case Meta::Kind::Tensor: return tensorFor(node);
  case Meta::Kind::Number: return numberFrom(tx, meta.number);
  case Meta::Kind::Constant: return heldConstant(tx, meta.object);
  case Meta::Kind::Unknown:
    return tx.unsupported(BreakReason::TensorOperation, "the result of {}", show(node->target));
  case Meta::Kind::Tuple:
  case Meta::Kind::List: break;
  }
  VarList items;
  for (std::size_t i = 0; i < meta.items.size(); ++i)
    items.push_back(meta.items[i].kind == Meta::Kind::Constant
                        ? heldConstant(tx, meta.items[i].object)
                        : VT_TRY(trackResult(tx, graphOf(tx).getItem(node, i), tensorFor)));
  return sequenceLike(tx, meta, items);
}

} // namespace vartrack
