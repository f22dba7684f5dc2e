#include "tests/harness/scene.h"

namespace vartrack {

TEST_CASE("a range guards the bounds that are used") {
  Scene scene("r = range(2, 10, 3)");
  Var r = scene.wrap("r")->realized();
  CHECK(constantInt(scene.value(r->var_getattr(scene.tx, "step"_py))) == 3);
  scene.run("r = range(0, 1, 3)");
  CHECK(scene.guardsHold());
  CHECK(constantInt(scene.value(r->call_method(scene.tx, "index"_py, {{scene.constant("8")}}))) ==
        2);
  CHECK_FALSE(scene.guardsHold());
}

TEST_CASE("a range checks its arguments") {
  Scene scene;
  Var zero = scene.constant("0");
  CHECK(scene.failure(scene.constant("range")->call_function(scene.tx, {{zero, zero, zero}})) ==
        "ValueError('range() arg 3 must not be zero')");
}

} // namespace vartrack
