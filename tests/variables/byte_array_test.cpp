#include "tests/harness/scene.h"

namespace vartrack {

TEST_CASE("a bytearray is guarded by its contents") {
  Scene scene("data = bytearray(b'ab')");
  CHECK(scene.repr(scene.value(getItem(scene.tx, scene.wrap("data"), scene.constant("1")))) ==
        "98");
  CHECK(scene.effects().empty());
  scene.run("data = bytearray(b'ab')");
  CHECK(scene.guardsHold());
  scene.run("data[1] = 0");
  CHECK_FALSE(scene.guardsHold());
}

TEST_CASE("a bytearray changes only at replay") {
  Scene scene("data = bytearray(b'ab')");
  Var data = scene.wrap("data")->realized();
  scene.value(data->call_method(scene.tx, "append"_py, {{scene.constant("99")}, {}}));
  CHECK(scene.isTrue("data == b'ab'"));
  scene.replay();
  CHECK(scene.isTrue("data == b'abc'"));
}

TEST_CASE("a bytearray with a view on it is left to CPython") {
  Scene scene("data = bytearray(b'ab')\nview = memoryview(data)");
  CHECK(scene.failure(callMethod(scene.tx, scene.wrap("data"), "clear"_py)) ==
        "break: unmodelled-arguments");
}

} // namespace vartrack
