#include "tests/harness/scene.h"

namespace vartrack {
namespace {

TEST_CASE("a constant is guarded by its type and value, not by its identity") {
  Scene scene("text = 'a b'; zero = 0.0; flag = True");
  for (const char *name : {"text", "zero", "flag"})
    CHECK(as<ConstantVariable>(scene.wrap(name)));
  CHECK(scene.guards().mention("L['text'] == 'a b'"));
  scene.run("text = ' '.join('ab')");
  CHECK(scene.guardsHold());
  SUBCASE("another value") { scene.run("text = 'a'"); }
  SUBCASE("a subclass") { scene.run("text = type('Text', (str,), {})(text)"); }
  SUBCASE("the other zero") { scene.run("zero = -0.0"); }
  SUBCASE("an equal int") { scene.run("flag = 1"); }
  CHECK_FALSE(scene.guardsHold());
}

TEST_CASE("CPython runs the methods of a constant, which need no guard") {
  Scene scene;
  Var text = scene.constant("'a,b'");
  CHECK(scene.repr(scene.value(
            text->call_method(scene.tx, "split"_py, {{scene.constant("','")}}))) == "['a', 'b']");
  CHECK(scene.repr(scene.value(scene.constant("3j")->var_getattr(scene.tx, "imag"_py))) == "3.0");
  CHECK(scene.guards().empty());
  CHECK(scene.effects().empty());
}

TEST_CASE("a constant raises CPython's errors") {
  Scene scene;
  Var text = scene.constant("'a'");
  CHECK(scene.failure(text->call_method(scene.tx, "index"_py, {{scene.constant("'b'")}})) ==
        "ValueError('substring not found')");
  CHECK(scene.failure(text->call_function(scene.tx, {})) ==
        R"(TypeError("'str' object is not callable"))");
  CHECK(scene.failure(text->var_getattr(scene.tx, "x"_py)) ==
        R"(AttributeError("'str' object has no attribute 'x'"))");
}

TEST_CASE("only an int that fits a machine word is a constant int") {
  Scene scene;
  CHECK(constantInt(scene.constant("-2**63")) == INT64_MIN);
  CHECK_FALSE(constantInt(scene.constant("2**63")));
  CHECK_FALSE(constantInt(scene.constant("1.0")));
  CHECK(constantName(scene.tx, scene.constant("''.join('up')")) == "up"_py);
}

} // namespace
} // namespace vartrack
