// interpreter/object_instructions.cpp: attributes, items, operators and calls.
#include "interpreter/instructions.h"

#include "variables/constant.h"
#include "variables/containers/dict.h"
#include "variables/objects/function.h"
#include "variables/protocols.h"

namespace vartrack {
namespace {

Status loadAttr(Interpreter &in, const Instruction &i) {
  return in.deliver(1, getAttr(in.tx(), in.peek(), i.operand));
}

Status storeAttr(Interpreter &in, const Instruction &i) {
  return in.deliver(2, setAttr(in.tx(), in.peek(), i.operand, in.peek(2)));
}

Status deleteAttr(Interpreter &in, const Instruction &i) {
  return in.deliver(1, setAttr(in.tx(), in.peek(), i.operand, nullptr));
}

Status loadItem(Interpreter &in, const Instruction &) {
  return in.deliver(2, getItem(in.tx(), in.peek(2), in.peek()));
}

Status storeItem(Interpreter &in, const Instruction &) {
  return in.deliver(3, setItem(in.tx(), in.peek(2), in.peek(), in.peek(3)));
}

Status deleteItem(Interpreter &in, const Instruction &) {
  return in.deliver(2, setItem(in.tx(), in.peek(2), in.peek(), nullptr));
}

Status unary(Interpreter &in, const Instruction &i) {
  return in.deliver(1, unaryOp(in.tx(), static_cast<UnaryOp>(i.arg), in.peek()));
}

Status negate(Interpreter &in, const Instruction &) {
  return in.produce(1, in.tx().boolean(!VT_TRY(truth(in.tx(), in.peek()))));
}

template <class Kind, Outcome (*Apply)(Trace &, Kind, Var, Var)>
Status binary(Interpreter &in, const Instruction &i) {
  return in.deliver(2, Apply(in.tx(), static_cast<Kind>(i.arg), in.peek(2), in.peek()));
}

Status is(Interpreter &in, const Instruction &i) {
  return in.produce(
      2, in.tx().boolean(VT_TRY(identical(in.tx(), in.peek(2), in.peek())) != (i.arg != 0)));
}

Status isIn(Interpreter &in, const Instruction &i) {
  Var found = VT_TRY(contains(in.tx(), in.peek(), in.peek(2)));
  return in.produce(2, in.tx().boolean(VT_TRY(truth(in.tx(), found)) != (i.arg != 0)));
}

// The stack holds NULL and the callable, or a method and its receiver; then the arguments.
Status callWithStack(Interpreter &in, const Instruction &i) {
  llvm::ArrayRef<Var> values = in.peekMany(i.arg + 2);
  if (!values[0])
    values = values.drop_front();
  const std::size_t named = i.operand ? PyTuple_GET_SIZE(i.operand) : 0;
  llvm::SmallVector<Keyword, 8> keywords;
  for (std::size_t k = 0; k < named; ++k)
    keywords.push_back({PyTuple_GET_ITEM(i.operand, k), values[values.size() - named + k]});
  return in.deliver(i.arg + 2,
                    call(in.tx(), values[0], {values.drop_front().drop_back(named), keywords}));
}

Status callUnpacked(Interpreter &in, const Instruction &i) {
  Trace &tx = in.tx();
  const std::uint32_t dicts = i.arg & 1;
  Var positional = in.peek(1 + dicts);
  if (!isIterable(tx, positional))
    return tx.unsupported(BreakReason::UnmodelledArguments, "* on what is not iterable");
  const VarList args = VT_TRY(unpack(tx, positional));
  llvm::SmallVector<Keyword, 8> keywords;
  if (dicts != 0)
    for (const auto &[key, value] : VT_TRY(as<DictVariable>(in.peek())->items(tx))) {
      if (!constantValue(key) || !constantName(tx, key))
        return tx.unsupported(BreakReason::UnmodelledArguments, "a keyword that is no plain str");
      keywords.push_back({constantName(tx, key), value});
    }
  return in.deliver(3 + dicts, call(tx, in.peek(2 + dicts), {args, keywords}));
}

Status makeFunction(Interpreter &in, const Instruction &i) {
  using F = FunctionVariable;
  auto *code = reinterpret_cast<PyCodeObject *>(constantValue(in.peek()));
  auto *function = in.tx().make<F>(in.tx(), code, in.function());
  const std::pair<std::uint32_t, Member> parts[] = {
      {8, F::kClosure}, {4, F::kAnnotations}, {2, F::kKeywordDefaults}, {1, F::kDefaults}};
  std::uint32_t used = 1;
  for (const auto &[flag, member] : parts)
    if ((i.arg & flag) != 0)
      function->initializeMember(member, in.peek(++used));
  return in.produce(used, function);
}

constexpr InstructionRow kRows[] = {
    {Op::LoadAttr, loadAttr},
    {Op::LoadMethod, loadAttr},
    {Op::StoreAttr, storeAttr},
    {Op::DeleteAttr, deleteAttr},
    {Op::GetItem, loadItem},
    {Op::StoreItem, storeItem},
    {Op::DeleteItem, deleteItem},
    {Op::Unary, unary},
    {Op::Not, negate},
    {Op::Binary, binary<BinaryOp, binaryOp>},
    {Op::InPlace, binary<BinaryOp, inPlaceOp>},
    {Op::Compare, binary<CompareOp, compare>},
    {Op::Is, is},
    {Op::Contains, isIn},
    {Op::Call, callWithStack},
    {Op::CallUnpacked, callUnpacked},
    {Op::MakeFunction, makeFunction},
};

} // namespace

llvm::ArrayRef<InstructionRow> objectInstructions() { return kRows; }

} // namespace vartrack
