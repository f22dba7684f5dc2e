#include "tests/harness/scene.h"
#include "variables/lazy.h"

namespace vartrack {
namespace {

TEST_CASE("a value that is only passed along has no guard") {
  Scene scene("value = 1");
  Var value = scene.wrap("value");
  CHECK(llvm::isa<LazyVariable>(value));
  CHECK(scene.guards().empty());
  scene.run("value = 'other'");
  CHECK(scene.repr(value) == "'other'");
}

TEST_CASE("each operation on a lazy value realizes it, once") {
  Scene scene("text = 'a'; function = abs; number = 2j");
  auto *text = llvm::cast<LazyVariable>(scene.wrap("text"));
  CHECK(text->target() == nullptr);
  CHECK(scene.repr(scene.value(text->call_method(scene.tx, "upper"_py, {}))) == "'A'");
  CHECK(text->target() == text->realized());
  CHECK(scene.repr(scene.value(scene.wrap("number")->var_getattr(scene.tx, "imag"_py))) == "2.0");
  CHECK(constantInt(scene.value(
            scene.wrap("function")->call_function(scene.tx, {{scene.constant("-1")}}))) == 1);
  CHECK(scene.guards() == Lines{"L['text'] == 'a'", "L['number'] == 2j", "L['function'] is abs"});
  CHECK(scene.effects().empty());
}

TEST_CASE("a question about a lazy value guards no more than its answer") {
  Scene scene("a = 'a'; b = 'b'");
  CHECK_FALSE(isNone(scene.tx, scene.wrap("a")));
  CHECK(hasBuiltinType(scene.tx, scene.wrap("b"), &PyUnicode_Type));
  scene.run("a = []; b = 'other'");
  CHECK(scene.guardsHold());
  SUBCASE("None") { scene.run("a = None"); }
  SUBCASE("another type") { scene.run("b = b'b'"); }
  CHECK_FALSE(scene.guardsHold());
}

TEST_CASE("two paths to one mutable object realize to one tracker") {
  Scene scene("a = b = []");
  CHECK(scene.wrap("a")->realized() == scene.wrap("b")->realized());
  scene.run("a = b = [1]");
  CHECK(scene.guardsHold());
  scene.run("b = [1]");
  CHECK_FALSE(scene.guardsHold());
}

TEST_CASE("a derived value is computed again until it is looked at") {
  Scene scene("text = 'a'");
  Var upper = LazyVariable::derived(scene.tx, scene.eval("'A'"), scene.eval("str.upper").get(),
                                    {scene.wrap("text")});
  scene.run("text = 'b'");
  CHECK(scene.guardsHold());
  CHECK(scene.repr(upper) == "'B'");
  CHECK(scene.repr(upper->realized()) == "'A'");
  CHECK_FALSE(scene.guardsHold());
}

} // namespace
} // namespace vartrack
