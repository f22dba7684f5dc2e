// item(), tolist() and their kin, and branches on what they give.
#include "variables/core/tensor_truth.h"

#include "graph/sym_node.h"
#include "models/modelling.h"
#include "models/torch/data_sizes.h"
#include "models/torch/modes.h"
#include "models/torch/operators.h"
#include "models/torch/overrides.h"
#include "models/torch/state.h"
#include "side_effects/rebuilder.h"
#include "torch_abi/private_names.h"
#include "torch_abi/tensor_fields.h"
#include "variables/function.h"
#include "variables/list.h"
#include "variables/number.h"
#include "variables/tensor.h"
#include "variables/tensor_inputs.h"
#include "variables/user_defined_class.h"

namespace vartrack {
namespace {

using enum BreakReason;

// Each number costs a symbol, and a read of its own if the graph takes it.
constexpr std::int64_t kMostListed = 256, kMostListedWithoutBreaks = 1 << 14;

// The elements of a tensor, as a flat list that replay makes before or after the graph.
class Elements final : public ExtensionVariable<Elements> {
public:
  explicit Elements(const Node *copy) : ExtensionVariable(&PyList_Type), copy_(copy) {}

protected:
  Result<ValueId> allocate(Rebuilder &out) override {
    if (!copy_ || copy_->owner)
      return out.cannotRebuild("a number that a subgraph has read");
    return out.call(preludeObject("torch_data.elements_of"_helper), {out.graphOutput(copy_)});
  }

private:
  const Node *copy_;
};

// An input is read before the graph, which then need not exist.
bool canReadEarly(Trace &tx, TensorVariable &tensor, const TensorMeta &meta) {
  return tensor.isUnchangedInput() && !graphOf(tx).openSubgraph() &&
         !llvm::is_contained(inputsOf(tx).written(), meta.storage);
}

void countRound(Trace &tx) {
  const auto frames = tx.runner->frames();
  if (frames.empty())
    return;
  auto &[count, first] = torchState(tx).readingLines[{frames.back().code, frames.back().line}];
  if (count++ == 0)
    first = tx.step;
}

Result<VarList> readElements(Trace &tx, const Call &call, TensorVariable *tensor,
                             std::int64_t count) {
  const TensorMeta &meta = *VT_TRY(tensor->meta(tx));
  const bool isFloat = isFloating(meta.dtype), isBool = meta.dtype == DType::Bool;
  const DeviceType device = meta.device.type;
  if (meta.wrapping || !(isFloat || isBool || isIntegral(meta.dtype)) ||
      meta.dtype == DType::UInt64 || device == DeviceType::Meta ||
      (isFloat && device == DeviceType::Mps) ||
      count > (tx.options.fullgraph ? kMostListedWithoutBreaks : kMostListed))
    return refuse(tx, TensorData, call.callee);
  VT_TRY(modesOf(tx).checkCapturable());
  VT_TRY(admitDataRead(tx, TensorData, call.callee));
  countRound(tx);

  const Node *copy = nullptr;
  if (!canReadEarly(tx, *tensor, meta)) {
    const Var args[] = {tensor, tx.pinned(dtypeObject(isFloat ? DType::Float64 : DType::Int64))};
    copy = VT_TRY(
        as<TensorVariable>(VT_TRY(awaitHelper(tx, "torch_data.copy_for_reading"_helper, {args})))
            ->node(tx));
  }
  auto *elements = tx.make<Elements>(copy);
  if (!copy)
    tx.effects.recordDraw({{preludeObject("torch_data.elements_of"_helper), {tensor}, elements}});

  static PyObject *const getItem = importFrom("operator", "getitem").release();
  VarList numbers;
  for (std::int64_t index = 0; index < count; ++index) {
    const Sym number = shapeEnvOf(tx).newSymbol(
        {.type = isFloat ? SymType::Float : SymType::Int,
         .range = isBool ? SymRange{0, 1} : SymRange{},
         .origin = callAtReplay(tx.arena, getItem, {elements, tx.integer(index)}),
         .kind = Symbol::Kind::Data,
         .reading =
             copy ? tx.arena.make<Reading>(Reading{copy, meta.dim() > 0 ? index : -1}) : nullptr});
    numbers.push_back(numberFrom(tx, isBool ? number.ne(0) : number));
  }
  return numbers;
}

Result<TensorVariable *> receiverOf(Trace &tx, const Call &call) {
  auto *tensor = as<TensorVariable>(call[0]);
  if (!tensor)
    return refuse(tx, UnmodelledArguments, call.callee);
  return tensor;
}

Outcome item(Trace &tx, const Call &call) {
  TensorVariable *tensor = VT_TRY(receiverOf(tx, call));
  if (!VT_TRY(numberCheck(tx, VT_TRY(tensor->meta(tx))->numel().eq(1))))
    return refuse(tx, OperationFails, call.callee);
  return VT_TRY(readElements(tx, call, tensor, 1))[0];
}

Var nest(Trace &tx, llvm::ArrayRef<Var> numbers, llvm::ArrayRef<std::int64_t> sizes) {
  if (sizes.empty())
    return numbers[0];
  VarList rows;
  for (std::int64_t row = 0; row < sizes[0]; ++row) {
    const std::size_t length = numbers.size() / sizes[0];
    rows.push_back(nest(tx, numbers.slice(row * length, length), sizes.drop_front()));
  }
  return ListVariable::create(tx, rows);
}

Outcome toList(Trace &tx, const Call &call) {
  TensorVariable *tensor = VT_TRY(receiverOf(tx, call));
  const TensorMeta &meta = *VT_TRY(tensor->meta(tx));
  // Pinning a size that varies would cost a graph for each.
  llvm::SmallVector<std::int64_t, 4> sizes;
  for (const Sym size : meta.sizes) {
    if (!simplify(size).isStatic() && !tx.options.fullgraph)
      return refuse(tx, TensorData, call.callee);
    if (sizes.emplace_back(VT_TRY(specialize(size))) > kMostListedWithoutBreaks)
      return refuse(tx, TensorData, call.callee);
  }
  return nest(tx, VT_TRY(readElements(tx, call, tensor, VT_TRY(specialize(meta.numel())))), sizes);
}

template <PyTypeObject *Type> Outcome convert(Trace &tx, const Call &call) {
  // Torch warns.
  if (VT_TRY(VT_TRY(receiverOf(tx, call))->meta(tx))->requiresGrad && modesOf(tx).now().grad &&
      Type != &PyBool_Type)
    return refuse(tx, TensorData, call.callee);
  return vartrack::call(tx, tx.classFor(Type), {{VT_AWAIT(item(tx, call))}});
}

Outcome index(Trace &tx, const Call &call) {
  if (const DType dtype = VT_TRY(VT_TRY(receiverOf(tx, call))->meta(tx))->dtype;
      !isIntegral(dtype) && dtype != DType::Bool)
    return refuse(tx, OperationFails, call.callee);
  return convert<&PyLong_Type>(tx, call);
}

// Its helper gives the answer as a tensor.
Outcome comparison(Trace &tx, const Call &call) {
  Var answer = VT_TRY(awaitHelper(tx, helperInRow(call), call));
  return as<TensorVariable>(answer) ? item(tx, {{{answer}}, call.callee}) : answer;
}

// CPython's iterator serves any number of rows, where a trace that knew the number would serve one.
Outcome iterate(Trace &tx, const Call &call) {
  auto *tensor = as<TensorVariable>(call[0]);
  const TensorMeta *meta = tensor && !tensor->source() ? VT_TRY(tensor->meta(tx)) : nullptr;
  if (meta && meta->dim() > 0 && isFromData(simplify(meta->sizes[0])))
    return tx.unsupported(TensorData, "a loop over a tensor whose length comes from data");
  return as<FunctionVariable>(tx.pinned(call.callee))->inlineCall(tx, call);
}

bool hasOwnTruth(Trace &tx, Var value) {
  return as<TensorVariable>(value) && !overridesTorchFunction(tx, value) &&
         !modesOf(tx).hasActiveFunctionMode() &&
         lookupSpecial(tx, value, "__bool__"_py)->real() == "Tensor.__bool__"_torch;
}

} // namespace

Result<Var> truthOfTensor(Trace &tx, Var value) {
  if (!hasOwnTruth(tx, value))
    return Var(nullptr);
  return tx.await(convert<&PyBool_Type>(tx, {{{value}}, "Tensor.__bool__"_torch}));
}

Result<bool> checkTruth(Trace &tx, Var value, bool wanted) {
  auto *number = as<NumberVariable>(value);
  if (number ? !isFromData(simplify(number->sym())) : !hasOwnTruth(tx, value))
    return false;
  // A handler shows that the program expects the other arm.
  if (torchState(tx).avoidsData || tx.options.standsAlone ||
      (!tx.options.fullgraph && tx.runner->mayCatch()))
    return false;
  if (number) {
    const Sym truth = number->pythonType() == &PyBool_Type ? number->sym() : number->sym().ne(0);
    VT_TRY(checkAtRunTime(tx, wanted ? truth : symNot(truth)));
    return true;
  }
  const TensorMeta &meta = *VT_TRY(as<TensorVariable>(value)->meta(tx));
  if (!knownTrue(meta.numel().eq(1)) || meta.wrapping || meta.device.type == DeviceType::Meta)
    return false;
  VT_TRY(admitDataRead(tx, DataDependentBranch, "Tensor.__bool__"_torch));
  VT_TRY(awaitHelper(tx, "torch_data.check_truth"_helper, {{value, tx.boolean(wanted)}}));
  torchState(tx).checksData = true;
  return true;
}

void addDataValueModels(ModelTable &table) {
  table.addMethods(asType(torch_private::tensorBase()),
                   {{"item", overridable<item>, 1, 1},
                    {"tolist", overridable<toList>, 1, 1},
                    {"__int__", overridable<convert<&PyLong_Type>>, 1, 1},
                    {"__float__", overridable<convert<&PyFloat_Type>>, 1, 1},
                    {"__index__", overridable<index>, 1, 1}});
  const ModelRow alsoFunctions[] = {
      {"is_nonzero", overridable<convert<&PyBool_Type>>, 1, 1},
      {"equal", overridable<comparison>, 1, 2, true, "torch_data.are_equal"_helper},
      {"allclose", overridable<comparison>, 1, 5, true, "torch_data.are_close"_helper},
  };
  table.addMethods(asType(torch_private::tensorBase()), alsoFunctions);
  table.addFunctions("torch", alsoFunctions);
  table.addFunctions("torch", {{"Tensor.__iter__", iterate, 1, 1}});
}

} // namespace vartrack
