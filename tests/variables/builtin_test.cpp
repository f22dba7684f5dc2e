#include "tests/harness/scene.h"
#include "variables/builtin.h"

namespace vartrack {
namespace {

TEST_CASE("a C function is guarded by identity, and called through its model") {
  Scene scene("function = len; items = [1, 2]");
  auto *function = as<BuiltinVariable>(scene.wrap("function"));
  REQUIRE(function);
  CHECK(constantInt(scene.value(function->call_function(scene.tx, {{scene.wrap("items")}}))) == 2);
  CHECK(scene.repr(scene.value(function->var_getattr(scene.tx, "__name__"_py))) == "'len'");
  CHECK(scene.guards().mention("L['function'] is len"));
  scene.run("items = 'a b'.split()");
  CHECK(scene.guardsHold());
  scene.run("function = abs");
  CHECK_FALSE(scene.guardsHold());
}

TEST_CASE("a C function with no model is never run") {
  Scene scene("import binascii; function = binascii.crc_hqx; text = []");
  CHECK(scene.failure(scene.wrap("function")->call_function(scene.tx, {{scene.wrap("text")}})) ==
        "break: unknown-call");
  CHECK_FALSE(scene.guards().mention("text"));
}

TEST_CASE("a method descriptor binds, and checks its receiver") {
  Scene scene("items = []");
  Var append = scene.constant("list.append");
  Var one = scene.constant("1");
  Var bound = scene.value(append->call_method(scene.tx, "__get__"_py, {{scene.wrap("items")}}));
  scene.value(bound->call_function(scene.tx, {{one}}));
  CHECK(scene.effects() == Lines{"L['items'].append(1)"});
  CHECK(scene.failure(append->call_function(scene.tx, {{one, one}})) ==
        R"(TypeError("descriptor 'append' for 'list' objects doesn't apply to a 'int' object"))");
}

TEST_CASE("the wrong number of arguments gets CPython's own message") {
  Scene scene;
  CHECK(scene.failure(scene.constant("len")->call_function(scene.tx, {})) ==
        "TypeError('len() takes exactly one argument (0 given)')");
}

} // namespace
} // namespace vartrack
