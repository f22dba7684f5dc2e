#include "tests/harness/scene.h"

namespace vartrack {

TEST_CASE("a bounded deque takes items without a guard on its length") {
  Scene scene("import collections\nq = collections.deque([1], 2)");
  Var q = scene.wrap("q")->realized();
  scene.value(q->call_method(scene.tx, "append"_py, {{scene.constant("5")}}));
  CHECK(constantInt(scene.value(q->var_getattr(scene.tx, "maxlen"_py))) == 2);
  scene.run("q.append(2)");
  CHECK(scene.guardsHold());
  scene.replay();
  CHECK(scene.isTrue("list(q) == [2, 5]"));
  scene.run("q = collections.deque([1], 3)");
  CHECK_FALSE(scene.guardsHold());
}

TEST_CASE("a new deque is built in its final state") {
  Scene scene("from collections import deque");
  Var q = scene.value(scene.wrap("deque")->call_function(
      scene.tx, {{scene.constant("'abcd'"), scene.constant("3")}}));
  Var iterator = scene.value(getIter(scene.tx, q));
  scene.value(q->call_method(scene.tx, "rotate"_py, {}));
  CHECK(scene.repr(q) == "deque(['d', 'b', 'c'], maxlen=3)");
  CHECK(scene.effects().empty());
  CHECK(scene.failure(advance(scene.tx, iterator)) ==
        "RuntimeError('deque mutated during iteration')");
}

} // namespace vartrack
