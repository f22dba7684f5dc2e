#include "variables/number.h"

#include "graph/encoding.h"
#include "graph/sym_node.h"
#include "graph/sym_program.h"
#include "guards/guard.h"
#include "side_effects/rebuilder.h"
#include "variables/constant.h"
#include "variables/core/trace.h"
#include "variables/size_choices.h"

#include <cmath>

namespace vartrack {
namespace {

PyTypeObject *pythonTypeOf(Sym sym) {
  const SymType type = sym.type();
  return type == SymType::Int     ? &PyLong_Type
         : type == SymType::Float ? &PyFloat_Type
                                  : &PyBool_Type;
}

class Evaluation final : public Computation {
public:
  explicit Evaluation(SymProgram program) : program_(std::move(program)) {}

  PyRef run(llvm::ArrayRef<PyObject *> args) const override {
    return program_.run(args).toObject(program_.type());
  }
  std::string describe(llvm::ArrayRef<std::string> args) const override {
    return program_.describe(args);
  }

private:
  SymProgram program_;
};

Result<ValueId> rebuildSymbol(Rebuilder &out, const Symbol &symbol) {
  if (symbol.source || symbol.origin)
    return symbol.source ? out.load(symbol.source) : out.value(symbol.origin);
  const Node *node = symbol.reading->node;
  if (!node || node->owner || symbol.kind == Symbol::Kind::Ragged)
    return out.cannotRebuild("a size that the graph cannot return");
  return out.graphOutput(node);
}

SymType typeOfNumber(PyObject *value) {
  return PyFloat_CheckExact(value) ? SymType::Float : SymType::Int;
}

// An argument, or an item of one. What objects, classes and functions hold is mostly configuration.
bool isPassedIn(const Source *source) {
  for (; source->base; source = source->base)
    if (!get_if<step::Item>(&source->step) && !get_if<step::DictItem>(&source->step))
      return false;
  return get_if<step::Slot>(&source->step) != nullptr;
}

bool shouldVary(Trace &tx, PyObject *value, const Source *source) {
  const TraceOptions &options = tx.options;
  if (PyFloat_Check(value) && !std::isfinite(PyFloat_AS_DOUBLE(value)))
    return false;
  if (const SizeChoice choice = choiceForNumber(tx, source, value); choice.pinned || choice.dynamic)
    return !choice.pinned;
  if (options.dynamic == false)
    return false;
  const Scalar number = Scalar::from(value);
  const std::int64_t key = number.isInt() ? number.asInt() : PyObject_Hash(value);
  const bool hasChanged = options.history && options.history->observe(source, {key}) != 0;
  return hasChanged || (options.dynamic == true && isPassedIn(source));
}

bool isUnbackedSize(Trace &tx, PyObject *value, const Source *source) {
  if (!get_if<step::Item>(&source->step) || !tx.records.unbackedSizes.contains(source->base))
    return false;
  const Scalar number = Scalar::from(value);
  return number.isInt() && number.asInt() >= 0;
}

} // namespace

Var wrapNumber(Trace &tx, PyObject *value, const Source *source) {
  // The payload of an instance of a subclass is only ever a constant.
  if (PyLong_CheckExact(value) || PyFloat_CheckExact(value)) {
    if (isUnbackedSize(tx, value, source))
      return unbackedNumber(tx, value, source, true);
    if (shouldVary(tx, value, source))
      return tx.make<NumberVariable>(
          symbolAt(tx, {.type = typeOfNumber(value), .hint = value, .source = source}), value,
          source);
  }
  tx.guards.equals(source, value);
  return tx.make<ConstantVariable>(value, source);
}

NumberVariable::NumberVariable(Sym sym, PyObject *real, const Source *source)
    : VariableTracker(Kind::Number, pythonTypeOf(sym), real, source), sym_(sym) {}

NumberVariable::NumberVariable(Sym sym, Choice choice) : NumberVariable(sym) { choice_ = choice; }

PyObject *NumberVariable::hint() const { return envOf(sym_).hintOf(sym_); }

Result<Var> NumberVariable::specialize(Trace &tx) {
  Result<PyObject *> value = shapeEnvOf(tx).specializeObject(sym_);
  if (value.failed() && value.failure().isBreak())
    return tx.unsupported(BreakReason::RuntimeValue, "the value of {} is needed", describe());
  return tx.pinned(VT_TRY(value));
}

std::string NumberVariable::describe() const {
  return fmt::format("the run-time {} {}", pythonType()->tp_name, vartrack::describe(sym_));
}

Result<ValueId> NumberVariable::allocate(Rebuilder &out) {
  if (choice_)
    return out.call(functionOf(choice_->op),
                    {VT_TRY(out.value(choice_->left)), VT_TRY(out.value(choice_->right))});
  const Sym sym = settled(sym_);
  if (isLiteral(sym))
    return out.constant(valueOf(sym).toObject(sym_.type()).get());
  if (const Symbol *symbol = sym.node()->symbol)
    return rebuildSymbol(out, *symbol);
  llvm::SmallVector<const Symbol *, 4> symbols;
  SymProgram program(sym, symbols);
  llvm::SmallVector<ValueId, 4> args;
  for (const Symbol *symbol : symbols)
    args.push_back(VT_TRY(rebuildSymbol(out, *symbol)));
  return out.compute(std::make_shared<Evaluation>(std::move(program)), args);
}

Var numberFrom(Trace &tx, Sym sym) {
  if (sym.isStatic())
    return tx.integer(sym.value());
  const Sym simplest = simplify(sym);
  if (isLiteral(simplest))
    return tx.pinned(valueOf(simplest).toObject(sym.type()));
  return tx.make<NumberVariable>(simplest);
}

Var boolFrom(Trace &tx, Sym condition) {
  return condition.isStatic() ? tx.boolean(condition.value() != 0) : numberFrom(tx, condition);
}

std::optional<Sym> symOf(Trace &tx, Var value) {
  value = value->realized();
  if (const auto *number = llvm::dyn_cast<NumberVariable>(value))
    return number->sym();
  if (!isPlainNumber(value))
    return std::nullopt;
  const Scalar known = Scalar::from(value->real());
  return known.isInt() ? known.asInt() : literalOf(shapeEnvOf(tx), known);
}

Sym sizeSymbol(Trace &tx, const Source *source, std::int64_t value, std::int64_t least) {
  PyObject *hint = tx.integer(value)->real();
  if (value < least) {
    tx.guards.equals(source, hint);
    return value;
  }
  return symbolAt(tx, {.range = {least}, .hint = hint, .source = source, .isSize = true});
}

Sym markedSize(Trace &tx, const Source *source, std::int64_t value) {
  return symbolAt(tx, {.range = {0},
                       .hint = tx.integer(value)->real(),
                       .source = source,
                       .isSize = true,
                       .hidesHint = true,
                       .kind = Symbol::Kind::Marked});
}

Sym floatSymbol(Trace &tx, PyObject *value, const Source *source) {
  return symbolAt(tx, {.type = SymType::Float, .hint = value, .source = source});
}

Var unbackedNumber(Trace &tx, PyObject *value, const Source *source, bool isSize) {
  const Symbol symbol{.type = typeOfNumber(value),
                      .range = isSize ? SymRange{0} : SymRange{},
                      .hint = value,
                      .source = source,
                      .isSize = isSize,
                      .hidesHint = true};
  return tx.make<NumberVariable>(symbolAt(tx, symbol), value, source);
}

Var unbackedNumber(Trace &tx, SymType type, Rebuildable *origin, SymRange range) {
  return tx.make<NumberVariable>(
      shapeEnvOf(tx).newSymbol({.type = type, .range = range, .origin = origin}));
}

bool isPlainNumber(Var realized) {
  const PyTypeObject *type = realized->pythonType();
  return llvm::isa<NumberVariable>(realized) ||
         (llvm::isa<ConstantVariable>(realized) &&
          (type == &PyLong_Type || type == &PyFloat_Type || type == &PyBool_Type));
}

} // namespace vartrack
