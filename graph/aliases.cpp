#include "graph/aliases.h"

#include "torch_abi/private_names.h"

namespace vartrack {
namespace {

void forEachLeafOf(const Node &call, llvm::function_ref<void(const Argument &)> visit) {
  for (const Argument &argument : call.args)
    forEachLeaf(argument, visit);
  for (const KeywordArgument &keyword : call.keywords)
    forEachLeaf(keyword.value, visit);
}

bool holdsStorage(const Meta &meta, StorageId storage) {
  if (meta.tensor)
    return meta.tensor->storage == storage;
  return llvm::any_of(meta.items, [&](const Meta &item) { return holdsStorage(item, storage); });
}

std::size_t dimsTakenBy(llvm::ArrayRef<Argument> index) {
  std::size_t taken = 0;
  for (const Argument &item : index) {
    const TensorMeta *tensor = item.tensor();
    const bool isMask = tensor && (tensor->dtype == DType::Bool || tensor->dtype == DType::UInt8);
    taken += isMask ? tensor->dim() : item.constant() ? 0 : 1;
  }
  return taken;
}

} // namespace

void forEachLeaf(const Argument &argument, llvm::function_ref<void(const Argument &)> visit) {
  if (const arg::Sequence *sequence = argument.sequence())
    for (const Argument &item : sequence->items())
      forEachLeaf(item, visit);
  else
    visit(argument);
}

void forEachArgument(const Node &call, llvm::function_ref<void(const Node &)> visit) {
  forEachLeafOf(call, [&](const Argument &leaf) {
    if (const Node *node = leaf.node())
      visit(*node);
  });
}

void forEachCall(const Node &call, llvm::function_ref<void(const Node &)> visit) {
  visit(call);
  forEachLeafOf(call, [&](const Argument &leaf) {
    if (const auto *subgraph = get_if<const Subgraph *>(&leaf.value))
      for (const Node *inner : (*subgraph)->nodes)
        forEachCall(*inner, visit);
  });
}

const Node *argumentWith(const Node &call, StorageId storage) {
  const Node *found = nullptr;
  forEachArgument(call, [&](const Node &argument) {
    if (!found && holdsStorage(argument.meta, storage))
      found = &argument;
  });
  return found;
}

bool comesThrough(const Node &tensor, llvm::function_ref<bool(const Node &)> matches) {
  if (!tensor.meta.tensor)
    return false;
  const StorageId storage = tensor.meta.tensor->storage;
  for (const Node *node = &tensor; node && node->target; node = argumentWith(*node, storage))
    if (matches(*node))
      return true;
  return false;
}

Sym endOf(const TensorMeta &tensor) {
  Sym end = tensor.storageOffset + 1;
  for (const auto &[size, stride] : llvm::zip(tensor.sizes, tensor.strides))
    end += (size - 1) * stride;
  return tensor.numel().is(0) ? 0 : end;
}

llvm::StringRef calleeName(const Node &call) {
  PyObject *target = call.target;
  if (PyUnicode_Check(target))
    return textOf(target);
  if (PyCFunction_Check(target))
    return reinterpret_cast<PyCFunctionObject *>(target)->m_ml->ml_name;
  if (Py_IS_TYPE(target, &PyMethodDescr_Type))
    return textOf(PyDescr_NAME(target));
  // One of torch.ops keeps its name in its dict.
  if (PyObject *type = asObject(Py_TYPE(target));
      type != torch_private::opOverload() && type != torch_private::opOverloadPacket())
    return {};
  const PyRef name = attributeOf(target, "__name__"_py);
  return llvm::StringRef(textOf(name.get())).split('.').first;
}

bool isScalarIndex(const Argument &index) {
  if (const Sym *number = index.sym())
    return isFromData(*number) && number->type() == SymType::Int;
  const TensorMeta *tensor = index.tensor();
  return tensor && tensor->dim() == 0 && isIntegral(tensor->dtype) && tensor->dtype != DType::UInt8;
}

bool hasScalarIndex(const Node &call) {
  return call.args.size() >= 2 && call.args[0].tensor() &&
         llvm::any_of(indexItems(call), isScalarIndex) &&
         (calleeName(call) == "getitem" || calleeName(call) == "setitem");
}

llvm::ArrayRef<Argument> indexItems(const Node &call) {
  const arg::Sequence *items = call.args[1].sequence();
  return items && items->kind == arg::Sequence::Kind::Tuple ? items->items()
                                                            : call.args.slice(1, 1);
}

std::size_t indexedDim(const Node &call, std::size_t item) {
  const llvm::ArrayRef<Argument> items = indexItems(call), before = items.take_front(item);
  if (llvm::none_of(before, [](const Argument &each) { return each.constant() == Py_Ellipsis; }))
    return dimsTakenBy(before);
  return call.args[0].tensor()->dim() - dimsTakenBy(items.drop_front(item));
}

} // namespace vartrack
