#include "tests/harness/scene.h"

namespace vartrack {
namespace {

constexpr const char *kPoint = R"(
    class Point:
        x = 1
    p = Point()
)";

TEST_CASE("a scene checks guards against what its names mean now") {
  Scene scene(kPoint);
  Var x = scene.value(getAttr(scene.tx, scene.wrap("p"), "x"_py));
  CHECK(constantInt(x) == 1);
  CHECK(scene.guards().mention("L['p']"));
  scene.run("p = Point()");
  CHECK(scene.guardsHold());
  scene.run("Point.x = 2");
  CHECK_FALSE(scene.guardsHold());
}

TEST_CASE("a scene changes real objects only when it replays") {
  Scene scene(kPoint);
  scene.value(setAttr(scene.tx, scene.wrap("p"), "y"_py, scene.constant("'up'")));
  CHECK(scene.effects().mention("'up'"));
  CHECK(scene.isTrue("vars(p) == {}"));
  scene.replayAs("q", scene.wrap("p"));
  CHECK(scene.isTrue("q is p and p.y == 'up'"));
}

TEST_CASE("a scene names the exception that an operation raises") {
  Scene scene(kPoint);
  CHECK(scene.failure(getAttr(scene.tx, scene.wrap("p"), "z"_py)) ==
        R"(AttributeError("'Point' object has no attribute 'z'"))");
}

} // namespace
} // namespace vartrack
