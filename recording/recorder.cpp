#include "recording/recorder.h"

#include "guards/guard.h"
#include "recording/operations.h"
#include "side_effects/plan.h"
#include "variables/containers/dict.h"
#include "variables/containers/sequence.h"
#include "variables/containers/set.h"
#include "variables/containers/slice.h"
#include "variables/containers/tuple.h"
#include "variables/numbers/number.h"

#include <llvm/ADT/STLExtras.h>

namespace vartrack {
namespace {

using Action = Recorder::Action;

constexpr int kDeepestDisplay = 8;
constexpr std::size_t kLongestDisplay = 10'000;

PyObject *writerFactory = nullptr;

PyRef orNone(PyObject *object) { return PyRef::borrow(object ? object : Py_None); }

PyRef number(std::uint32_t value) { return PyRef::steal(PyLong_FromUnsignedLong(value)); }

// Empty if an item is.
PyRef pack(llvm::ArrayRef<PyRef> items) {
  llvm::SmallVector<PyObject *, 8> objects;
  for (const PyRef &item : items)
    objects.push_back(item.get());
  return llvm::is_contained(objects, nullptr) ? PyRef() : tupleOf(objects);
}

// The writer keeps its own errors for later, so this is an interrupt or a lack of memory.
void passOnError() {
  if (PyErr_ExceptionMatches(PyExc_KeyboardInterrupt))
    PyErr_SetInterrupt();
  PyErr_Clear();
}

// The value in this call, if it is there without being rebuilt.
PyObject *presentValue(Var value) {
  const auto *symbolic = llvm::dyn_cast<NumberVariable>(value);
  return symbolic ? symbolic->hint() : value->real();
}

// ("gives", type, value or None), ("raises", type, None), ("breaks", reason, None) or the like.
PyRef outcomeOf(Var value, Failure failure) {
  if (failure && failure.isBreak())
    return pack({stringOf("breaks"), stringOf(infoOf(failure.reason()).id), orNone(nullptr)});
  if (failure && failure.isRaised())
    value = failure.exception();
  if (!value || !value->pythonType())
    return pack({stringOf("unfinished"), orNone(nullptr), orNone(nullptr)});
  return pack({stringOf(failure ? "raises" : "gives"), orNone(asObject(value->pythonType())),
               orNone(presentValue(value))});
}

Action callOnStack(Interpreter &in, const Instruction &i) {
  Action call = {"call_function"};
  llvm::copy_if(in.peekMany(i.arg + 2), std::back_inserter(call.operands),
                [](Var value) { return value != nullptr; });
  for (Py_ssize_t k = 0; i.operand && k < PyTuple_GET_SIZE(i.operand); ++k)
    call.keywords.push_back(PyTuple_GET_ITEM(i.operand, k));
  return call;
}

// Arguments that only running code could list are left unknown.
Action unpackedCallOnStack(Interpreter &in, const Instruction &i) {
  const std::uint32_t dicts = i.arg & 1;
  Action call = {"call_function", {in.peek(2 + dicts) ? in.peek(2 + dicts) : in.peek(3 + dicts)}};
  if (auto *sequence = as<SequenceVariable>(in.peek(1 + dicts)))
    llvm::append_range(call.operands, sequence->items(in.tx()));
  else
    return {call.operation, {call.operands[0], nullptr}};
  if (dicts == 0 || !in.peek())
    return call;
  Result<DictVariable::Items> items = as<DictVariable>(in.peek())->items(in.tx());
  if (items.failed())
    return {call.operation, {call.operands[0], nullptr}};
  for (const auto &[key, value] : *items) {
    if (!key->real() || !PyUnicode_CheckExact(key->real()))
      return {call.operation, {call.operands[0], nullptr}};
    call.operands.push_back(value);
    call.keywords.push_back(key->real());
  }
  return call;
}

// The display that would make a container which the traced code has made.
Action displayOf(Trace &tx, Var value) {
  const PyTypeObject *type = value->owner() ? nullptr : value->pythonType();
  if (auto *slice = llvm::dyn_cast<SliceVariable>(value))
    return {"slice", {slice->start(), slice->stop(), slice->step()}};
  if (auto *sequence = llvm::dyn_cast<SequenceVariable>(value);
      sequence && (type == &PyTuple_Type || type == &PyList_Type)) {
    const llvm::ArrayRef<Var> items = sequence->items(tx);
    return {type == &PyList_Type ? "list" : "tuple", VarList(items.begin(), items.end())};
  }
  if (auto *set = llvm::dyn_cast<SetVariable>(value); set && type == &PySet_Type) {
    Result<VarList> items = set->items(tx);
    return items.failed() ? Action() : Action{"set", items.take()};
  }
  auto *dict = llvm::dyn_cast<DictVariable>(value);
  if (!dict || type != &PyDict_Type)
    return {};
  Result<DictVariable::Items> items = dict->items(tx);
  if (items.failed())
    return {};
  Action display = {"dict"};
  for (const auto &[key, item] : *items)
    display.operands.append({key, item});
  return display;
}

bool isPlainCondition(Var value) { return value->real() && !value->source(); }

bool hasJumped(Interpreter &in, const Instruction &i) { return &in.top().instruction() != &i + 1; }

// The result of the operation of an instruction that has just ended.
Var resultOf(Interpreter &in, const Instruction &i) {
  Trace &tx = in.tx();
  const auto negated = [&] { return tx.boolean(in.peek()->real() != Py_True); };
  switch (i.op) {
  case Op::JumpIfTrue:
  case Op::JumpIfTrueOrPop: return tx.boolean(hasJumped(in, i));
  case Op::JumpIfFalse:
  case Op::JumpIfFalseOrPop: return tx.boolean(!hasJumped(in, i));
  case Op::Not: return negated();
  case Op::Is:
  case Op::Contains: return i.arg != 0 ? negated() : in.peek();
  default:
    return i.completion == Completion::Discard
               ? tx.none()
               : in.peek(i.completion == Completion::PushBeforeNull ? 2 : 1);
  }
}

} // namespace

void Recorder::setWriterFactory(PyObject *factory) {
  Py_XSETREF(writerFactory, Py_XNewRef(factory));
}

std::unique_ptr<Recorder> Recorder::attach(Trace &tx) {
  if (!writerFactory)
    return nullptr;
  const std::optional<bool> dynamic = tx.options().dynamic;
  PyObject *setting = dynamic.value_or(false) ? Py_True : Py_False;
  PyRef writer = callObject(PyRef::borrow(writerFactory).get(), {setting});
  if (!writer)
    passOnError();
  return writer && writer.get() != Py_None ? std::make_unique<Recorder>(tx, writer) : nullptr;
}

Recorder::Recorder(Trace &tx, PyRef writer) : tx_(tx), writer_(std::move(writer)) {
  observerOf(tx) = this;
}

Recorder::~Recorder() {
  observerOf(tx_) = nullptr;
  PyRef error = PyErr_Occurred() ? fetchError() : PyRef();
  tell("close"_py, {});
  if (error)
    restoreError(std::move(error));
}

void Recorder::tell(PyObject *method, llvm::ArrayRef<PyRef> args) {
  const PyRef packed = pack(args);
  const PyRef bound = PyRef::steal(packed ? PyObject_GetAttr(writer_.get(), method) : nullptr);
  if (!bound || !PyRef::steal(PyObject_CallObject(bound.get(), packed.get())))
    passOnError();
}

void Recorder::beginCall(Var callable, CallArgs args) {
  Action call = {"call_function", {callable}};
  llvm::append_range(call.operands, args.positional);
  for (const Keyword &keyword : args.keywords) {
    call.operands.push_back(keyword.value);
    call.keywords.push_back(keyword.name);
  }
  tell("begin_with_call"_py, {});
  pending_.push_back(prepare(std::move(call)));
  announce();
}

Action Recorder::actionOf(Interpreter &in, const Instruction &i) {
  const auto top = [&](std::uint32_t count) {
    return VarList(in.peekMany(count).begin(), in.peekMany(count).end());
  };
  switch (i.op) {
  case Op::LoadAttr:
  case Op::LoadSpecial: return {"var_getattr", top(1), i.operand};
  case Op::StoreAttr: return {"setattr", {in.peek(), in.peek(2)}, i.operand};
  case Op::DeleteAttr: return {"delattr", top(1), i.operand};
  case Op::GetItem: return {"getitem", top(2)};
  case Op::StoreItem: return {"setitem", {in.peek(2), in.peek(), in.peek(3)}};
  case Op::DeleteItem: return {"delitem", top(2)};
  case Op::Unary: return {operationName(static_cast<UnaryOp>(i.arg)), top(1)};
  case Op::Binary:
  case Op::InPlace:
    return {operationName(static_cast<BinaryOp>(i.arg), i.op == Op::InPlace), top(2)};
  case Op::Compare: return {operationName(static_cast<CompareOp>(i.arg)), top(2)};
  case Op::Is: return {"is", top(2)};
  case Op::Contains: return {"contains", {in.peek(), in.peek(2)}};
  case Op::JumpIfTrue:
  case Op::JumpIfFalse:
  case Op::JumpIfTrueOrPop:
  case Op::JumpIfFalseOrPop:
  case Op::ToBool:
  case Op::Not: return isPlainCondition(in.peek()) ? Action() : Action{"truth", top(1)};
  case Op::GetIter: return {"iter", top(1)};
  case Op::ForIter: return {"next", top(1)};
  case Op::Unpack: return {"unpack", top(1)};
  case Op::BeforeWith: return {"call_method", top(1), "__enter__"_py};
  case Op::Call:
  case Op::CallUnpacked: {
    Action call = i.op == Op::Call ? callOnStack(in, i) : unpackedCallOnStack(in, i);
    nameCallee(in, call);
    return call;
  }
  default: return {};
  }
}

// Joins a call with the lookup of its method, and spells out what super() takes from the frame.
void Recorder::nameCallee(Interpreter &in, Action &call) {
  const auto loaded = llvm::find_if(llvm::reverse(methods_), [&](const LoadedMethod &m) {
    return m.frame == &in.frame() && m.method == call.operands[0];
  });
  if (loaded != methods_.rend()) {
    call.operation = "call_method";
    call.operands[0] = loaded->receiver;
    call.name = loaded->name;
    methods_.erase(std::next(loaded).base());
  } else if (call.operands.size() == 1 && call.operands[0]->real() == asObject(&PySuper_Type)) {
    Result<std::pair<Var, Var>> implied = in.superArguments();
    call.operands.append(implied.failed() ? VarList{nullptr}
                                          : VarList{(*implied).first, (*implied).second});
  }
}

Recorder::Pending Recorder::prepare(Action action) {
  Pending pending = {std::move(action)};
  llvm::SmallVector<PyRef, 6> forms;
  for (Var value : pending.action.operands) {
    Operand operand = operandFor(value);
    pending.operandsKnown &= operand.known;
    forms.push_back(std::move(operand.form));
  }
  pending.operands = pack(forms);
  pending.firstSerial = tx_.nextSerial();
  return pending;
}

// ("result", id), ("object", value), ("constant", value) or ("unknown", type or None).
Recorder::Operand Recorder::operandFor(Var value, int depth) {
  const auto form = [](const char *tag, PyRef detail) {
    return pack({stringOf(tag), std::move(detail)});
  };
  if (!value)
    return {form("unknown", orNone(nullptr)), false};
  if (const auto origin = origins_.find(value);
      origin != origins_.end() && std::binary_search(live_.begin(), live_.end(), origin->second))
    return {form("result", number(origin->second)), true};
  if (PyObject *real = presentValue(value))
    return {form(value->source() ? "object" : "constant", PyRef::borrow(real)), true};
  if (const std::optional<Id> display = buildDisplay(value, depth))
    return {form("result", number(*display)), true};
  return {form("unknown", orNone(asObject(value->pythonType()))), false};
}

// A container that no operation gave is written when it is first used, with what it holds then.
std::optional<Recorder::Id> Recorder::buildDisplay(Var value, int depth) {
  Pending display = {depth < kDeepestDisplay ? displayOf(tx_, value) : Action()};
  if (!display.action.operation || display.action.operands.size() > kLongestDisplay)
    return std::nullopt;
  llvm::SmallVector<PyRef, 6> forms;
  for (Var item : display.action.operands) {
    Operand operand = operandFor(item, depth + 1);
    if (!operand.known)
      return std::nullopt;
    forms.push_back(std::move(operand.form));
  }
  display.operands = pack(forms);
  announce();
  live_.push_back(write(display, outcomeOf(value, {})));
  return origins_[value] = live_.back();
}

// An operation with none inside it takes one line, so the first line waits until it is needed.
void Recorder::announce() {
  if (!pending_.empty() && !pending_.back().id)
    pending_.back().id = write(pending_.back(), orNone(nullptr));
}

Recorder::Id Recorder::write(const Pending &pending, const PyRef &outcome) {
  const Action &action = pending.action;
  tell("operation"_py, {number(written_), stringOf(action.operation), orNone(action.name),
                        pending.operands, tupleOf(action.keywords), outcome});
  return written_++;
}

Status Recorder::execute(Interpreter &in, const Instruction &instruction, Execute run) {
  const std::size_t depth = in.stack().size();
  const auto isUserFunction = [&] { return !in.top().hidden && !in.top().generator; };
  if (!std::exchange(started_, true) && !pending_.empty())
    pending_.back().direct = isUserFunction();
  // An exception has unwound the frames that these were waiting for.
  while (!pending_.empty() && !pending_.back().executing && pending_.back().depth >= depth)
    finish(nullptr, lastFailure_);

  Action action = in.top().hidden ? Action() : actionOf(in, instruction);
  const bool isOperation = action.operation != nullptr;
  if (isOperation) {
    announce();
    pending_.push_back(prepare(std::move(action)));
    pending_.back().instruction = &instruction;
    pending_.back().depth = depth;
    pending_.back().executing = true;
  }
  const std::size_t count = pending_.size();
  const Status status = run(in, instruction);
  if (isOperation) {
    finishDownTo(count);
    pending_.back().executing = false;
    pending_.back().direct = in.stack().size() > depth && isUserFunction() && !pending_.back().id;
  }
  if (status.failed())
    lastFailure_ = status.failure();
  else if (!pending_.empty() && pending_.back().instruction && !pending_.back().executing &&
           pending_.back().depth == in.stack().size())
    completeInstruction(in);
  if (status.failed() && isOperation)
    finish(nullptr, lastFailure_);
  return status;
}

void Recorder::completeInstruction(Interpreter &in) {
  const Pending &pending = pending_.back();
  const Instruction &i = *pending.instruction;
  if ((i.completion == Completion::PushAfterNull || i.completion == Completion::PushBeforeNull) &&
      !pending.id) {
    methods_.push_back(
        {&in.frame(), resultOf(in, i), pending.action.operands[0], pending.action.name});
    pending_.pop_back();
  } else if (i.op == Op::Unpack) {
    noteUnpacked(in, i);
  } else if (i.op == Op::ForIter && hasJumped(in, i)) {
    finish(nullptr, tx_.raiseWith(PyExc_StopIteration, {}));
  } else {
    finish(resultOf(in, i));
  }
}

// One operation gives a tuple, and one more each of its items.
void Recorder::noteUnpacked(Interpreter &in, const Instruction &instruction) {
  const auto pushed = llvm::reverse(in.peekMany(instruction.arg));
  const VarList items(pushed.begin(), pushed.end());
  Var tuple = TupleVariable::create(tx_, items);
  const bool replayable = pending_.back().operandsKnown;
  finish(tuple);
  for (std::size_t i = 0; replayable && i < items.size(); ++i) {
    pending_.push_back(prepare({"getitem", {tuple, tx_.integer(static_cast<std::int64_t>(i))}}));
    finish(items[i]);
  }
}

void Recorder::finishDownTo(std::size_t count) {
  while (pending_.size() > count)
    finish(nullptr, lastFailure_);
}

void Recorder::finish(Var value, Failure failure) {
  bool inlined = pending_.back().direct && pending_.back().complete;
  // A raise statement is no operation, so the steps would not show how the exception came about.
  inlined &= !(failure && failure.isRaised() && pending_.back().instruction &&
               pending_.back().operandsKnown);
  if (inlined && value && pending_.back().instruction) {
    announce();
    inlined = operandFor(value).known || !pending_.back().operandsKnown;
  }
  const Pending pending = std::move(pending_.back());
  pending_.pop_back();
  inlined &= pending.id.has_value();
  const PyRef outcome = outcomeOf(value, failure);
  if (pending.id)
    tell("end_operation"_py, {number(*pending.id), outcome, orNone(inlined ? Py_True : Py_False)});
  const Id id = pending.id ? *pending.id : write(pending, outcome);
  if (inlined)
    return;

  live_.erase(llvm::lower_bound(live_, id), live_.end());
  if (!pending.operandsKnown) {
    if (!pending_.empty())
      pending_.back().complete = false;
    return;
  }
  live_.push_back(id);
  Var result = failure && failure.isRaised() ? failure.exception() : value;
  // Constants such as None are shared, and another use of one owes nothing to this operation.
  if (result && (!result->real() || result->source() || result->serial() >= pending.firstSerial))
    origins_[result] = id;
}

void Recorder::endTrace(const Ending &ending) {
  const bool hasCall = !pending_.empty() && !pending_.front().instruction;
  if (ending.kind != Ending::Kind::Raised)
    lastFailure_ = ending.failure;
  else
    lastFailure_ = Failure::raised(tx_.arena(), ending.value);
  finishDownTo(hasCall ? 1 : 0);
  if (hasCall)
    finish(lastFailure_ ? nullptr : ending.value, lastFailure_);
}

void Recorder::noteProducts(const GuardSet &guards, const Plan &plan) {
  llvm::SmallVector<PyRef, 32> facts, steps;
  for (const Guard &guard : guards.all())
    facts.push_back(stringOf(describe(guard, guards.sources())));
  for (const std::string &step : plan.describe(guards.sources()))
    steps.push_back(stringOf(step));
  tell("products"_py, {pack(facts), pack(steps)});
}

} // namespace vartrack
