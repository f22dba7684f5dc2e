#include "guards/sizes.h"
#include "support/cpython_dialect.h"
#include "tests/harness/scene.h"
#include "variables/number.h"

namespace vartrack {
namespace {

const TraceOptions kDynamic{.dynamic = true};

TEST_CASE("a number is a guarded constant until it has changed") {
  History history;
  Scene first("n = 3", {.history = &history});
  CHECK(as<ConstantVariable>(first.wrap("n")));
  first.run("n = 4");
  CHECK_FALSE(first.guardsHold());

  Scene second("n = 4", {.history = &history});
  CHECK(as<NumberVariable>(second.wrap("n")));
  second.run("n = 5");
  CHECK(second.guardsHold());
  second.run("n = 5.0");
  CHECK_FALSE(second.guardsHold());

  Scene fixed("n = 6", {.dynamic = false, .history = &history});
  CHECK(as<ConstantVariable>(fixed.wrap("n")));
}

TEST_CASE("with dynamic=True arguments vary at once, but attributes do not") {
  Scene scene(R"(
    class Config: pass
    config, rates = Config(), [0.5]
    config.heads = 4
  )",
              kDynamic);
  Trace &tx = scene.tx;
  CHECK(as<NumberVariable>(scene.value(getItem(tx, scene.wrap("rates"), tx.integer(0)))));
  CHECK(as<ConstantVariable>(scene.value(getAttr(tx, scene.wrap("config"), "heads"_py))));
}

TEST_CASE("arithmetic is replayed on the values of each call") {
  Scene scene("n = 7", kDynamic);
  Trace &tx = scene.tx;
  const Var n = scene.wrap("n");
  const Var square = scene.value(binaryOp(tx, BinaryOp::Multiply, n, n));
  const Var pair = scene.value(binaryOp(tx, BinaryOp::Divmod, square, tx.integer(-5)));
  const Var half = scene.value(binaryOp(tx, BinaryOp::TrueDivide, n, tx.integer(2)));
  const Var isSmall = scene.value(compare(tx, CompareOp::Less, n, tx.integer(10)));
  CHECK(half->pythonType() == &PyFloat_Type);
  CHECK(scene.repr(pair) == "(-10, -1)");
  CHECK(scene.repr(isSmall) == "True");
  scene.run("n = 2 ** 40 + 1");
  CHECK(scene.repr(square) == "1208925819616828197961729");
  CHECK(scene.repr(half) == "549755813888.5");
  CHECK(scene.repr(isSmall) == "False");
}

TEST_CASE("a zero divisor is decided by a guard, and raises CPython's error") {
  Scene scene("n, zero = 3, 0.0", kDynamic);
  Trace &tx = scene.tx;
  scene.value(binaryOp(tx, BinaryOp::FloorDivide, tx.integer(6), scene.wrap("n")));
  CHECK(scene.failure(binaryOp(tx, BinaryOp::TrueDivide, tx.integer(6), scene.wrap("zero"))) ==
        std::string(cpython::since(14) ? "ZeroDivisionError('division by zero')"
                                       : "ZeroDivisionError('float division by zero')"));
  guardAssumptions(shapeEnvOf(tx), tx.guards);
  scene.run("n = -8");
  CHECK(scene.guardsHold());
  scene.run("n = 0");
  CHECK_FALSE(scene.guardsHold());
}

TEST_CASE("a branch guards its condition, and specialising guards the value") {
  Scene scene("n, x = 12, -0.0", kDynamic);
  Trace &tx = scene.tx;
  const Var isLarge = scene.value(compare(tx, CompareOp::Greater, scene.wrap("n"), tx.integer(8)));
  CHECK(scene.take(truth(tx, isLarge)));
  CHECK(scene.repr(scene.take(as<NumberVariable>(scene.wrap("x"))->specialize(tx))) == "-0.0");
  guardAssumptions(shapeEnvOf(tx), tx.guards);
  CHECK(scene.guards().mention("L['n'] >= 9"));
  scene.run("n = 10 ** 30");
  CHECK(scene.guardsHold());
  scene.run("x = 0.0");
  CHECK_FALSE(scene.guardsHold());
}

TEST_CASE("a branch on an unbacked number breaks, but a check guards") {
  Scene scene("n = 3");
  Trace &tx = scene.tx;
  const Var lazy = scene.wrap("n");
  auto *n = as<NumberVariable>(unbackedNumber(tx, lazy->real(), lazy->source(), true));
  CHECK(n->hint() == nullptr);
  CHECK(numberTruth(tx, n).failure().reason() == BreakReason::RuntimeValue);
  CHECK(scene.take(numberCheck(tx, n->sym().gt(0))));
  CHECK(scene.take(numberTruth(tx, n)));
  guardAssumptions(shapeEnvOf(tx), tx.guards);
  scene.run("n = 0");
  CHECK_FALSE(scene.guardsHold());
}

} // namespace
} // namespace vartrack
