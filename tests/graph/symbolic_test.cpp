#include "graph/sym_node.h"
#include "graph/sym_program.h"
#include "tests/graph/workbench.h"

#include <random>

namespace vartrack {
namespace {

TEST_CASE("static Syms follow Python's division, and saturate instead of wrapping") {
  CHECK(floorDiv(-7, 2).is(-4));
  CHECK(floorMod(-7, 2).is(1));
  CHECK(floorMod(7, -2).is(-1));
  CHECK((Sym(INT64_MAX) * 2).is(INT64_MAX));
  CHECK((Sym(INT64_MIN) - 1).is(INT64_MIN));
}

TEST_CASE_FIXTURE(Workbench, "equal polynomials are one expression") {
  const Sym a = size(3), b = size(5);
  CHECK((a + b) * (a - b) == a * a - b * b);
  CHECK((a + 1 - a).is(1));
  CHECK(floorDiv(a * b * 32, b * 8) == a * 4);
  CHECK(floorDiv((a + 1) * b * 4, a + 1) == b * 4);
  CHECK(floorMod(a * 6 + 1, 3).is(1));
  CHECK(symMax(a, 1) == a);
  CHECK(describe(a * 2 - b - 1) == "2 * s0 - s1 - 1");
  CHECK(assumptions() == "");
}

TEST_CASE_FIXTURE(Workbench, "a branch records the weakest assumption, once") {
  const Sym a = size(12);
  CHECK_FALSE(take(decide(a.eq(1))));
  CHECK(assumptions() == "");
  CHECK(take(decide((a * 2).gt(16))));
  CHECK(take(decide(a.gt(5))));
  CHECK_FALSE(take(decide(floorMod(a, 2))));
  CHECK(knownTrue(floorMod(a, 2).eq(0)));
  CHECK_FALSE(knownTrue(a.gt(10)));
  CHECK(assumptions() == "9 <= s0; s0 % 2 == 0");
}

TEST_CASE_FIXTURE(Workbench, "sizes are tied by an assumption, never by chance") {
  const Sym a = size(4), b = size(4), c = size(5);
  CHECK_FALSE(knownTrue(a.eq(b)));
  CHECK(take(decide((a * c).eq(b * c))));
  CHECK(take(decide(c.eq(b + 1))));
  CHECK(simplify(c * b) == a * a + a);
  CHECK(take(specialize(c)) == 5);
  CHECK(simplify(b).is(4));
  CHECK(assumptions() == "s0 - s1 == 0; s0 - s2 == -1; s0 == 4");
}

TEST_CASE_FIXTURE(Workbench, "an unbacked size allows expectations but no branch") {
  const Sym total = size(7), first = unbackedSize(3), second = unbackedSize(4);
  CHECK(decide(first.eq(0)).failure().reason() == BreakReason::DataDependentShape);
  CHECK(take(decide(first.ge(0))));
  CHECK(take(expect((first + second).eq(total))));
  CHECK(knownTrue(total.eq(second + first)));
  CHECK(expect(first.gt(second)).failed());
  CHECK(env.hintOf(first) == nullptr);
}

TEST_CASE_FIXTURE(Workbench, "ints never wrap") {
  const Sym n = number(std::int64_t{1} << 40);
  CHECK(show(env.hintOf(n * n)) == "1208925819614629174706176");
  CHECK(take(decide((n * n).gt(0))));
  CHECK(show(env.hintOf(n * INT64_MAX * 4 - n * INT64_MAX * 4 + 1)) == "1");
}

TEST_CASE_FIXTURE(Workbench, "floats are not rearranged") {
  const Sym x = real(0.1), one = 1;
  CHECK((x + one) - one != x);
  CHECK(show(env.hintOf((x + one) - one)) == "0.10000000000000009");
  CHECK(take(decide(symNot(x.gt(one)))));
  CHECK(assumptions() == "not (1 < f0)");
}

// A formula, kept as a tree so that it can be computed without the simplifier.
struct Formula {
  SymOp op = SymOp::Literal;
  std::int64_t value = 0; // A literal, or the index of a symbol.
  std::vector<Formula> operands;

  static Formula random(std::mt19937 &random, int depth) {
    constexpr SymOp kOps[] = {SymOp::Add,    SymOp::Subtract, SymOp::Multiply, SymOp::FloorDivide,
                              SymOp::Modulo, SymOp::Min,      SymOp::Max};
    if (depth > 0 && random() % 4 != 0)
      return {kOps[random() % std::size(kOps)],
              0,
              {Formula::random(random, depth - 1), Formula::random(random, depth - 1)}};
    if (random() % 3 == 0)
      return {SymOp::Literal, static_cast<std::int64_t>(random() % 9) - 3};
    return {SymOp::Symbol, static_cast<std::int64_t>(random() % 3)};
  }

  // Empty on a division by zero.
  std::optional<Sym> over(llvm::ArrayRef<Sym> symbols) const {
    if (operands.empty())
      return op == SymOp::Symbol ? symbols[value] : value;
    const std::optional<Sym> a = operands[0].over(symbols), b = operands[1].over(symbols);
    const bool divides = op == SymOp::FloorDivide || op == SymOp::Modulo;
    if (!a || !b || (divides && *decide(b->eq(0))))
      return std::nullopt;
    return Sym::apply(op, *a, *b);
  }
};

std::optional<std::int64_t> evaluate(Workbench &bench, Sym sym, llvm::ArrayRef<Sym> values) {
  llvm::SmallVector<const Symbol *, 3> symbols;
  const SymProgram program(sym, symbols);
  llvm::SmallVector<PyObject *, 3> args;
  for (const Symbol *symbol : symbols)
    args.push_back(bench.integer(values[symbol->index].value()));
  const Scalar result = program.run(args);
  PyErr_Clear();
  return result.isInt() ? std::optional(result.asInt()) : std::nullopt;
}

TEST_CASE("wherever the assumptions hold, simplified formulas and decisions are right") {
  constexpr SymOp kComparisons[] = {SymOp::Equal, SymOp::NotEqual, SymOp::Less, SymOp::LessEqual};
  std::mt19937 random(5);
  const auto draw = [&] {
    return std::vector<Sym>{Sym(2 + random() % 4), Sym(2 + random() % 4), Sym(random() % 7) - 3};
  };
  int accepted = 0;
  for (int round = 0; round < 600; ++round) {
    Workbench bench;
    const std::vector<Sym> hints = draw();
    const Sym symbols[] = {bench.size(hints[0].value()), bench.size(hints[1].value()),
                           bench.number(hints[2].value())};
    std::vector<std::pair<Formula, Sym>> results;
    for (int step = 0; step < 3; ++step) {
      const Formula value = Formula::random(random, 3);
      const Formula test{
          kComparisons[random() % 4], 0, {Formula::random(random, 2), Formula::random(random, 1)}};
      if (const std::optional<Sym> sym = value.over(symbols))
        results.emplace_back(value, *sym);
      if (const std::optional<Sym> sym = test.over(symbols))
        results.emplace_back(test, Workbench::take(decide(*sym)));
    }
    for (int trial = 0; trial < 12; ++trial) {
      const std::vector<Sym> values = trial == 0 ? hints : draw();
      const bool holds = llvm::all_of(bench.env.assumptions(), [&](const Assumption &assumption) {
        return evaluate(bench, assumption.condition, values) == 1;
      });
      REQUIRE((holds || trial > 0));
      accepted += holds && values != hints;
      for (const auto &[formula, sym] : holds ? results : decltype(results){}) {
        const std::int64_t expected = formula.over(values).value().value();
        const SymRange range = rangeOf(sym);
        const std::string context = describe(sym) + " under " + bench.assumptions();
        INFO(context);
        REQUIRE(evaluate(bench, simplify(sym), values) == expected);
        REQUIRE((range.least <= expected && expected <= range.most));
      }
    }
  }
  CHECK(accepted > 1000);
}

} // namespace
} // namespace vartrack
