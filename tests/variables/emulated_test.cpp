#include "tests/harness/scene.h"

namespace vartrack {

TEST_CASE("a half-used iterator is rebuilt as the C object, in the same state") {
  Scene scene("import itertools\ncount = itertools.count");
  Var counter = scene.value(call(scene.tx, scene.wrap("count"), {{scene.constant("5")}, {}}));
  CHECK(scene.repr(scene.value(counter->call_method(scene.tx, "__next__"_py, {}))) == "5");
  CHECK(scene.effects().empty());
  CHECK(scene.repr(counter) == "count(6)");
}

TEST_CASE("bad arguments are left to CPython, whose error it is") {
  Scene scene("from itertools import islice");
  CHECK(scene.failure(call(scene.tx, scene.wrap("islice"),
                           {{scene.constant("'ab'"), scene.constant("-1")}, {}})) ==
        "break: unmodelled-arguments");
}

TEST_CASE("a getter from outside is guarded by what it gets") {
  Scene scene("from operator import itemgetter\nget = itemgetter(1)");
  Var getter = scene.wrap("get")->realized();
  CHECK(scene.repr(scene.value(getter->call_function(scene.tx, {{scene.constant("'ab'")}, {}}))) ==
        "'b'");
  scene.run("get = itemgetter(1)");
  CHECK(scene.guardsHold());
  scene.run("get = itemgetter(0)");
  CHECK_FALSE(scene.guardsHold());
}

} // namespace vartrack
