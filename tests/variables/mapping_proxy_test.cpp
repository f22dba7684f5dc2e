#include "tests/harness/scene.h"

namespace vartrack {

TEST_CASE("a proxy reads through to its mapping, and refuses writes") {
  Scene scene("import types\nd = {'a': 1}\nproxy = types.MappingProxyType(d)");
  Var proxy = scene.wrap("proxy")->realized();
  Var key = scene.constant("'a'");
  CHECK(constantInt(scene.value(proxy->call_method(scene.tx, "get"_py, {{key}}))) == 1);
  CHECK(scene.failure(setItem(scene.tx, proxy, key, key)) ==
        R"(TypeError("'mappingproxy' object does not support item assignment"))");
  CHECK(scene.effects().empty());
  scene.run("d['a'] = 2");
  CHECK_FALSE(scene.guardsHold());
}

TEST_CASE("a class's __dict__ guards only the name asked for") {
  Scene scene("class Point: x = 1");
  Var names = scene.value(scene.wrap("Point")->var_getattr(scene.tx, "__dict__"_py));
  CHECK(scene.repr(scene.take(contains(scene.tx, names, scene.constant("'y'")))) == "False");
  scene.run("Point.z = 0");
  CHECK(scene.guardsHold());
  scene.run("Point.y = 0");
  CHECK_FALSE(scene.guardsHold());
}

} // namespace vartrack
