#include "tests/harness/scene.h"

namespace vartrack {

TEST_CASE("a real iterator is read relative to its position") {
  Scene scene("it = iter([1, 2, 3])");
  Var item = scene.value(scene.wrap("it")->realized()->call_method(scene.tx, "__next__"_py, {}));
  for (const char *expected : {"item == 1", "item == 2", "item == 3"}) {
    CHECK(scene.guardsHold());
    scene.replayAs("item", item);
    CHECK(scene.isTrue(expected));
  }
  CHECK_FALSE(scene.guardsHold());
}

TEST_CASE("an enumerate moves with the iterators inside it") {
  Scene scene("it = enumerate(zip('abc', {1: 2, 3: 4}.items()), 7)");
  Var item = scene.value(advance(scene.tx, scene.wrap("it")));
  scene.replayAs("first", item);
  scene.replayAs("second", item);
  CHECK(scene.isTrue("(first, second) == ((7, ('a', (1, 2))), (8, ('b', (3, 4))))"));
  CHECK_FALSE(scene.guardsHold());
}

TEST_CASE("a real iterator over a changed container is left to CPython") {
  Scene scene("xs = [1, 2]\nit = iter(xs)");
  scene.value(callMethod(scene.tx, scene.wrap("xs"), "reverse"_py));
  CHECK(scene.failure(advance(scene.tx, scene.wrap("it"))) == "break: opaque-object");
}

TEST_CASE("a new iterator is rebuilt half used, and still follows its list") {
  Scene scene("xs = [1, 2]");
  Var iterator = scene.value(scene.constant("iter")->call_function(scene.tx, {{scene.wrap("xs")}}));
  scene.value(advance(scene.tx, iterator));
  CHECK(scene.effects().empty());
  scene.replayAs("it", iterator);
  scene.run("xs.append(3)");
  CHECK(scene.isTrue("list(it) == [2, 3]"));
}

} // namespace vartrack
