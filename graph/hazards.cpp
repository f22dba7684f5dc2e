#include "graph/hazards.h"

#include "graph/aliases.h"

#include <llvm/ADT/STLExtras.h>

namespace vartrack {
namespace {

// Operators with one of these in their names check values of any dtype.
constexpr llvm::StringLiteral kCheckingValues[] = {"assert",
                                                   "bernoulli",
                                                   "binary_cross_entropy",
                                                   "binomial",
                                                   "cholesky",
                                                   "ctc_loss",
                                                   "dirichlet",
                                                   "eig",
                                                   "hist",
                                                   "inv",
                                                   "linalg_l",
                                                   "lu_",
                                                   "matrix_",
                                                   "masked_scatter",
                                                   "normal",
                                                   "multinomial",
                                                   "poisson",
                                                   "quantile",
                                                   "solve",
                                                   "svd",
                                                   "cond",
                                                   "nuclear",
                                                   "linalg_norm"};

// Any other operator may take an integer for an index, a length or a divisor.
constexpr llvm::StringLiteral kTakingAnyInteger[] = {
    "abs",         "add",         "all",         "amax",     "amin",       "and",
    "any",         "argmax",      "argmin",      "argsort",  "bfloat16",   "bitwise_and",
    "bitwise_not", "bitwise_or",  "bitwise_xor", "bool",     "cat",        "chunk",
    "clamp",       "clamp_max",   "clamp_min",   "clone",    "contiguous", "copy",
    "cumsum",      "detach",      "diff",        "double",   "eq",         "expand",
    "expand_as",   "fill",        "flatten",     "flip",     "float",      "full_like",
    "ge",          "gt",          "half",        "iadd",     "iand",       "imul",
    "int",         "invert",      "ior",         "isub",     "ixor",       "le",
    "logical_and", "logical_not", "logical_or",  "long",     "lt",         "masked_fill",
    "max",         "maximum",     "min",         "minimum",  "mul",        "ne",
    "neg",         "new_empty",   "new_full",    "new_ones", "new_zeros",  "ones_like",
    "or",          "pad",         "permute",     "repeat",   "reshape",    "roll",
    "select",      "sort",        "split",       "squeeze",  "stack",      "sub",
    "sum",         "t",           "to",          "topk",     "transpose",  "tril",
    "triu",        "truediv",     "type_as",     "unbind",   "unsqueeze",  "view",
    "view_as",     "where",       "xor",         "zero",     "zeros_like"};

constexpr llvm::StringLiteral kOverwriting[] = {"copy", "fill",        "index_copy", "index_fill",
                                                "zero", "masked_fill", "setitem"};

// Without the marks of a variant: `add` for add_, _foreach_add_ and aten.add_.Tensor.
std::string nameOf(PyObject *callable) {
  PyRef held;
  llvm::StringRef name;
  if (PyCFunction_Check(callable)) {
    name = reinterpret_cast<PyCFunctionObject *>(callable)->m_ml->ml_name;
  } else if (Py_IS_TYPE(callable, &PyMethodDescr_Type)) {
    name = textOf(PyDescr_NAME(callable));
  } else {
    held = attributeOf(callable, "__name__"_py);
    dismissRefusal();
    name = held && PyUnicode_Check(held.get()) ? textOf(held.get()) : "";
  }
  name.consume_front("_foreach_");
  return name.split('.').first.trim('_').str();
}

using TensorTest = llvm::function_ref<bool(const TensorMeta &)>;

bool holdsTensor(const Argument &argument, TensorTest test) {
  if (const arg::Sequence *sequence = argument.sequence())
    return llvm::any_of(sequence->items(), [&](auto &item) { return holdsTensor(item, test); });
  return argument.tensor() && test(*argument.tensor());
}

bool takesTensor(const OperatorCall &call, std::size_t from, TensorTest test) {
  return llvm::any_of(call.args.drop_front(std::min(from, call.args.size())),
                      [&](const Argument &argument) { return holdsTensor(argument, test); }) ||
         llvm::any_of(call.keywords,
                      [&](const KeywordArgument &named) { return holdsTensor(named.value, test); });
}

// index_put_ adds if it is asked to, and scatter_ if it is given a reduction.
bool storesPlainly(llvm::StringRef name, const OperatorCall &call) {
  if (name == "index_put")
    return call.args.size() + call.keywords.size() == 3 ||
           (call.args.size() == 4 && call.args[3].constant() == Py_False);
  if (name == "scatter")
    return call.args.size() + call.keywords.size() == 4;
  return llvm::is_contained(kOverwriting, name);
}

// As in torch, which only judges tensors without gaps.
Result<bool> overlapPartly(const TensorMeta &a, const TensorMeta &b) {
  for (const auto &[one, other] : {std::pair(&a, &b), std::pair(&b, &a)})
    if (!VT_TRY(decide(one->storageOffset.lt(endOf(*other)))) ||
        !VT_TRY(decide(one->numel().gt(0))) ||
        !VT_TRY(decide(endOf(*one).eq(one->storageOffset + one->numel()))))
      return false;
  return a.strides != b.strides || !VT_TRY(decide(a.storageOffset.eq(b.storageOffset))) ||
         !VT_TRY(decide(endOf(a).eq(endOf(b))));
}

// Whether the operator checks values, or may take one of these tensors for an index or a length.
bool checksData(const OperatorCall &call, TensorTest counts) {
  if (Py_IS_TYPE(call.callable, &PyGetSetDescr_Type))
    return false;
  const std::string name = nameOf(call.callable);
  if (name == "getitem" || name == "setitem")
    return holdsTensor(call.args[1], counts);
  if (llvm::any_of(kCheckingValues,
                   [&](auto part) { return llvm::StringRef(name).contains(part); }))
    return true;
  return takesTensor(call, 0, [&](auto &t) { return isIntegral(t.dtype) && counts(t); }) &&
         !llvm::is_contained(kTakingAnyInteger, name);
}

// The host reads a single number. A kernel that reads more can raise nothing.
bool isReadByKernel(const TensorMeta &tensor) {
  return tensor.device.type == DeviceType::Cuda && tensor.dim() > 0;
}

} // namespace

bool mayFailOnData(const OperatorCall &call) {
  return checksData(call, [](const TensorMeta &tensor) { return !isReadByKernel(tensor); });
}

bool mayStopDevice(const OperatorCall &call) {
  return takesTensor(call, 0, isReadByKernel) && checksData(call, isReadByKernel);
}

bool overwritesTarget(const OperatorCall &call) {
  const TensorMeta *target = call.args.empty() ? nullptr : call.args[0].tensor();
  return target && storesPlainly(nameOf(call.callable), call) &&
         !takesTensor(call, 1, [&](auto &other) { return other.storage == target->storage; });
}

Result<bool> overlapsItsOperand(const OperatorCall &call, const Inferred &inferred) {
  const TensorMeta *target = inferred.meta.tensor;
  if (!target || !llvm::is_contained(inferred.writes, target->storage))
    return false;
  const std::string name = nameOf(call.callable);
  if (llvm::StringRef(name).contains("fill") || llvm::StringRef(name).contains("zero_"))
    return false;
  for (const auto [size, stride] : llvm::zip(target->sizes, target->strides))
    if (stride.is(0) && !size.is(1))
      return true;
  for (const Argument &argument : call.args) {
    const TensorMeta *operand = argument.tensor();
    if (!operand || operand->storage != target->storage || operand->dtype != target->dtype ||
        argument.node() == inferred.argumentFor(target))
      continue;
    if (VT_TRY(overlapPartly(*target, *operand)))
      return true;
  }
  return false;
}

bool writesByIndex(const OperatorCall &call) {
  const std::string name = nameOf(call.callable);
  return llvm::any_of(std::array{"index", "put", "scatter", "setitem", "embedding"},
                      [&](const char *part) { return llvm::StringRef(name).contains(part); });
}

} // namespace vartrack
