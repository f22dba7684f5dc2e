#include "models/numpy/example_call.h"

#include "models/modelling.h"
#include "side_effects/rebuilder.h"
#include "torch_abi/names.h"
#include "variables/array.h"
#include "variables/core/plain_data.h"
#include "variables/dict.h"
#include "variables/list.h"

namespace vartrack {
namespace {

using enum BreakReason;
using Origin = ArrayVariable::Origin;

// Each write keeps a copy until the region ends. This is 64 MiB, in the units of costOfBuffer().
constexpr std::size_t kMostCopied = 1 << 16;

// Functions, methods and operators that neither warn nor raise, whatever the values of their
// arrays.
constexpr llvm::StringLiteral kQuiet =
    " __abs__ __and__ __eq__ __ge__ __getitem__ __gt__ __invert__ __le__ __lt__ __ne__ __neg__ "
    "__or__ __xor__ absolute all amax amin any argmax argmin argsort array_split atleast_1d "
    "atleast_2d atleast_3d broadcast_to copy count_nonzero diag diagonal expand_dims flatten flip "
    "fliplr flipud hsplit imag max maximum meshgrid min minimum moveaxis negative ones_like ravel "
    "real repeat reshape roll rot90 sort split squeeze swapaxes tile transpose tril triu vsplit "
    "where zeros_like ";

bool isQuiet(PyObject *function) {
  const PyRef name = attributeOf(function, "__name__"_py);
  dismiss({PyExc_AttributeError});
  return name && kQuiet.contains(fmt::format(" {} ", textOf(name.get())));
}

bool isArray(PyObject *object) { return Py_IS_TYPE(object, arrayType()); }

// A function as an argument of an effect, held strongly.
class HeldFunction final : public Rebuildable {
public:
  explicit HeldFunction(PyObject *function) : function_(function) {}
  Result<ValueId> reconstruct(Rebuilder &out) override { return out.constant(function_); }

private:
  PyObject *function_;
};

class ExampleCall {
public:
  ExampleCall(Trace &tx, PyObject *function, CallArgs args, Operands operands)
      : tx(tx), function_(function), args_(args), operands_(operands) {}

  Outcome run() {
    const PyRef result = VT_TRY(evaluate());
    if (result.get() == Py_NotImplemented)
      return tx.notImplemented();
    if (Py_IS_TYPE(result.get(), asType(PyExc_IndexError)) && !indexVaries_)
      return tx.raise(PyExc_IndexError, "{}",
                      textOf(PyRef::steal(PyObject_Str(result.get())).get()));
    return track(result.get(), [&] { return replayed(); });
  }

  // The function gives a changed copy of the array.
  Status write(ArrayVariable *array) {
    PyObject *result = tx.arena.keep(VT_TRY(evaluate()));
    if (!isArray(result) || (array->writes() + 1) * (costOfBuffer(result) + 1) > kMostCopied)
      return refuse(tx, UnmodelledArguments, function_);
    array->write(tx, {result, VT_TRY(replayed()), origin_});
    return done;
  }

private:
  // An argument as the example call gets it, and as replay does. That is late, so it must see
  // containers and arrays as they are now.
  struct Given {
    PyRef example;
    Var kept;
  };

  Result<Given> convertArray(ArrayVariable *array, bool isOperand) {
    PyObject *example = VT_TRY(array->example(tx));
    if (!isOperand && array->origin() != Origin::Constants)
      return refuse(tx, UnmodelledArguments, function_);
    indexVaries_ |= !arrays_.empty() && array->origin() != Origin::Constants;
    arrays_.emplace_back(example, array);
    origin_ = std::max(origin_, array->origin());
    PyRef given = isOperand ? PyRef::borrow(example)
                            : callObject(preludeObject("torch_numpy.read_only"_helper), {example});
    return given ? Result<Given>({std::move(given), array->snapshot()}) : tx.fatal();
  }

  Result<Given> convert(Var value, bool isOperand) {
    if (auto *array = as<ArrayVariable>(value))
      return convertArray(array, isOperand);
    if (value->realized()->pythonType() == asType("Size"_torch))
      value = value->realized()->payload(tx);
    auto *sequence = as<SequenceVariable>(value);
    if (!sequence) {
      const PyRef plain = VT_TRY(reify(tx, value));
      return Given{plain, VT_TRY(adopt(tx, plain))};
    }
    llvm::SmallVector<PyRef, 6> examples;
    VarList kept;
    for (Var item : sequence->items(tx)) {
      VT_TRY(tx.limit.check());
      Given given = VT_TRY(convert(item, isOperand));
      examples.push_back(std::move(given.example));
      kept.push_back(given.kept);
    }
    const bool isTuple = sequence->kind() == VariableTracker::Kind::Tuple;
    PyRef example = tupleOfRefs(examples);
    if (example && !isTuple)
      example = PyRef::steal(PySequence_List(example.get()));
    if (!example)
      return tx.fatal();
    return Given{example, isTuple ? newTuple(tx, kept) : ListVariable::create(tx, kept)};
  }

  Result<PyRef> evaluate() {
    const PyRef positional = PyRef::steal(PyList_New(0)), keywords = PyRef::steal(PyDict_New());
    PyObject *helper = preludeObject("torch_numpy.evaluate"_helper);
    if (!positional || !keywords || !helper)
      return tx.fatal();
    for (std::size_t i = 0; i < args_.size(); ++i) {
      const Given given = VT_TRY(convert(args_[i], i < operands_ || operands_ == kAllOperands));
      positional_.push_back(given.kept);
      if (PyList_Append(positional.get(), given.example.get()) < 0)
        return tx.fatal();
    }
    for (const Keyword &keyword : args_.keywords) {
      const Given given = VT_TRY(convert(keyword.value, false));
      keywords_.push_back({keyword.name, given.kept});
      if (PyDict_SetItem(keywords.get(), keyword.name, given.example.get()) < 0)
        return tx.fatal();
    }
    PyRef result = callObject(helper, {function_, positional.get(), keywords.get(),
                                       origin_ == Origin::Constants ? Py_True : Py_False});
    if (!result)
      return tx.fatal();
    std::size_t cost = kCostOfPython + costOfBuffer(result.get());
    for (const auto &[example, array] : arrays_)
      cost += costOfBuffer(example);
    VT_TRY(tx.limit.check(cost));
    return result;
  }

  // The tracker of a result, or of a part of one. `made` is asked only if replay must make that.
  Result<Var> track(PyObject *result, llvm::function_ref<Result<Var>()> made) {
    if (result == Py_None || PyExceptionInstance_Check(result))
      return refuse(tx, UnmodelledArguments, function_);
    for (const auto &[example, array] : arrays_)
      if (example == result && isArray(example))
        return Var(array);
    if (origin_ == Origin::Constants && isConstantType(Py_TYPE(result)))
      return tx.pinned(PyRef::borrow(result));
    if (PyTuple_CheckExact(result) || PyList_CheckExact(result))
      return trackItems(result, made);
    if (!isNumpyType(Py_TYPE(result)))
      return refuse(tx, TensorData, function_);
    return newArray({tx.arena.keep(result), VT_TRY(made()), origin_});
  }

  Result<Var> trackItems(PyObject *result, llvm::function_ref<Result<Var>()> made) {
    static PyObject *const itemAt = libraryObject("operator", "getitem");
    VT_TRY(tx.limit.check(Py_SIZE(result)));
    Var whole = nullptr;
    VarList items;
    for (PyObject *item : itemsOf(result))
      items.push_back(VT_TRY(track(item, [&]() -> Result<Var> {
        whole = whole ? whole : VT_TRY(made());
        Var index = tx.integer(static_cast<std::int64_t>(items.size()));
        return Var(tx.make<ArrayCall>(itemAt, tx.arena.copy<Var>({whole, index})));
      })));
    return PyTuple_CheckExact(result) ? newTuple(tx, items) : ListVariable::create(tx, items);
  }

  Var newArray(ArrayVariable::Contents contents) {
    const bool isView =
        isArray(contents.example) && attributeOf(contents.example, "base"_py).get() != Py_None;
    auto *array = tx.make<ArrayVariable>(
        contents, isView && arrays_.size() == 1 ? arrays_.front().second : nullptr);
    // Which of several it shares memory with is not known.
    if (isView && (arrays_.size() > 1 || lastView_)) {
      for (const auto &[example, operand] : arrays_)
        operand->share();
      (lastView_ ? lastView_ : array)->share();
      array->share();
    }
    lastView_ = isView ? array : lastView_;
    return array;
  }

  Result<Var> replayed() {
    VarList all = positional_;
    llvm::SmallVector<PyObject *, 2> names;
    for (const Keyword &keyword : keywords_) {
      all.push_back(keyword.value);
      names.push_back(keyword.name);
    }
    Var call = tx.make<ArrayCall>(function_, tx.arena.copy<Var>(all),
                                  names.empty() ? nullptr : tx.arena.keep(tupleOf(names)));
    const bool picks = indexVaries_ && show(function_).ends_with("__getitem__");
    if (origin_ != Origin::Constants && (!isQuiet(function_) || picks || keyword(args_, "dtype")))
      VT_TRY(placeSignals(call));
    return call;
  }

  // After the graph it is too late for CPython to take over. Where no break is allowed either, the
  // call at least keeps its place among the effects.
  Status placeSignals(Var result) {
    const bool isLate = origin_ == Origin::Graph;
    if (isLate && !tx.options.fullgraph)
      return refuse(tx, TensorData, function_);
    effect::Invoke call = {
        preludeObject(isLate ? "torch_numpy.call"_helper : "torch_numpy.call_strictly"_helper),
        {tx.arena.make<HeldFunction>(function_), newTuple(tx, positional_), newDict(tx, keywords_)},
        result};
    if (isLate)
      tx.effects.record(std::move(call));
    else
      tx.effects.recordDraw({std::move(call)});
    return done;
  }

  Trace &tx;
  PyObject *function_;
  CallArgs args_;
  Operands operands_;
  VarList positional_;
  llvm::SmallVector<Keyword, 2> keywords_;
  llvm::SmallVector<std::pair<PyObject *, ArrayVariable *>, 2> arrays_; // With their examples.
  Origin origin_ = Origin::Constants;
  bool indexVaries_ = false; // An array after the first holds more than constants.
  ArrayVariable *lastView_ = nullptr;
};

} // namespace

Outcome callOnExamples(Trace &tx, PyObject *function, CallArgs args, Operands operands) {
  // With one of these, a function may write to its operand.
  if (keyword(args, "overwrite_input") || keyword(args, "out"))
    return refuse(tx, UnmodelledArguments, function);
  return ExampleCall(tx, function, args, operands).run();
}

Status writeToExample(Trace &tx, PyObject *method, CallArgs args, Operands operands) {
  auto *array = as<ArrayVariable>(args[0]);
  if (!array || array->isShared())
    return tx.unsupported(OpaqueObject, "writing to an array that others can see");
  PyObject *bind = preludeObject("torch_numpy.on_a_copy"_helper);
  PyObject *function = bind ? tx.arena.keep(callObject(bind, {method})) : nullptr;
  return function ? ExampleCall(tx, function, args, operands).write(array) : tx.fatal();
}

} // namespace vartrack
