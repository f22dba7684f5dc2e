#include "interpreter/bytecode.h"
#include "tests/harness/scene.h"

namespace vartrack {
namespace {

const Code &decode(Scene &scene, const std::string &function) {
  return Code::of(reinterpret_cast<PyCodeObject *>(scene.eval(function + ".__code__").get()));
}

const Instruction &first(const Code &code, Op op) {
  const auto found = llvm::find_if(code.instructions, [&](auto &each) { return each.op == op; });
  REQUIRE(found != code.instructions.end());
  return *found;
}

TEST_CASE("an instruction carries its operand and its line") {
  Scene scene("def f(a):\n  b = a.size\n  return print(b, end=7)");
  const Code &code = decode(scene, "f");
  CHECK(&code == &decode(scene, "f"));
  CHECK(code.localCount == 2);
  CHECK(first(code, Op::LoadAttr).operand == "size"_py);
  CHECK(first(code, Op::LoadAttr).line == 2);
  CHECK(show(first(code, Op::LoadConst).operand) == "7");
  CHECK(first(code, Op::Call).arg == 2);
  CHECK(show(first(code, Op::Call).operand) == "('end',)");
  CHECK(first(code, Op::Call).line == 3);
}

TEST_CASE("long jumps and large arguments are decoded through their prefixes") {
  Scene scene(R"(
      body = "".join(f"\n    total += {1000 + n}" for n in range(300))
      exec(f"def f(total):\n  for _ in 'ab':{body}\n  return total")
  )");
  const Code &code = decode(scene, "f");
  const Instruction &loop = first(code, Op::ForIter);
  CHECK(loop.firstUnit < loop.unit);
  CHECK(code.instructions[loop.target].line == 303);
  CHECK(&code.instructions[first(code, Op::Jump).target] == &loop);
  CHECK(&code.instructions[code.indexAt(loop.firstUnit)] == &loop);
  CHECK(constantInt(scene.value(
            scene.wrap("f")->call_function(scene.tx, {{scene.constant("0")}}))) == 689700);
}

TEST_CASE("code that CPython has specialized decodes as it was written") {
  Scene scene(R"(
      def hot(items): return len(items) + items[0].real
      def cold(items): return len(items) + items[0].real
      for _ in range(500): hot([1])
  )");
  const auto &hot = decode(scene, "hot").instructions;
  const auto &cold = decode(scene, "cold").instructions;
  CHECK(std::equal(hot.begin(), hot.end(), cold.begin(), cold.end(),
                   [](auto &a, auto &b) { return a.op == b.op && a.arg == b.arg; }));
}

TEST_CASE("a handler knows whether it may swallow an exception") {
  Scene scene(R"(
      def swallows(a):
          try: a.x
          except KeyError: pass
      def reraises(a):
          try: a.x
          except KeyError: raise
      def cleans(a):
          try: a.x
          finally: a = None
      def manages(a):
          with a: a.x
      def plain(a): a.x
  )");
  const auto handlerIn = [&](const char *function) {
    const Code &code = decode(scene, function);
    return code.handlerOf(first(code, Op::LoadAttr));
  };
  CHECK(handlerIn("swallows")->maySwallow);
  CHECK_FALSE(handlerIn("reraises")->maySwallow);
  CHECK_FALSE(handlerIn("cleans")->maySwallow);
  CHECK(handlerIn("manages")->isWith);
  CHECK(handlerIn("plain") == nullptr);
}

TEST_CASE("only the opcodes that do nothing are passed over") {
  Scene scene(R"(
      import opcode
      idle = "NOP RESUME COPY_FREE_VARS RETURN_GENERATOR NOT_TAKEN".split()
      def f(a): return a.b, 1
  )");
  PyCodeObject *code = decode(scene, "f").object;
  for (int opcode = 1; opcode <= UINT8_MAX; ++opcode) {
    CAPTURE(opcode);
    const PyRef isIdle = scene.eval(fmt::format("opcode.opname[{}] in idle", opcode));
    CHECK((bytecode::translate({opcode}, code).op == Op::Nop) == (isIdle.get() == Py_True));
  }
}

TEST_CASE("the set-up of a frame is data") {
  Scene scene("def outer(a, b):\n  yield lambda: b\ninner = next(outer(1, 2))");
  CHECK(decode(scene, "outer").isGenerator());
  CHECK(decode(scene, "outer").cells == std::vector<std::uint32_t>{1});
  CHECK(decode(scene, "inner").freeCount == 1);
}

} // namespace
} // namespace vartrack
