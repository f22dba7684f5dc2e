#include "support/cpython_dialect.h"
#include "tests/harness/scene.h"
#include "variables/user_defined_object.h"

namespace vartrack {
namespace {

constexpr const char *kAccount = R"(
    class Account:
        fee = 1
        def __init__(self, balance):
            self.balance = balance
        @property
        def net(self):
            return self.balance - self.fee
        def pay(self, amount):
            self.balance -= amount
        def __call__(self, factor):
            return self.balance * factor
    account, other = Account(10), Account(10)
)";

TEST_CASE("an instance is guarded by its type and by the attributes that are read") {
  Scene scene(kAccount);
  auto *account = as<UserDefinedObjectVariable>(scene.wrap("account"));
  REQUIRE(account);
  CHECK(constantInt(scene.value(account->var_getattr(scene.tx, "net"_py))) == 9);
  CHECK(scene.guards().mention("type(L['account']) is Account"));
  CHECK(scene.guards().mention("L['account'].balance == 10"));
  CHECK(scene.guards().mention("not exists(L['account'].fee)"));
  CHECK(scene.effects().empty());
  scene.run("account = other; account.unread = 1");
  CHECK(scene.guardsHold());
  SUBCASE("the value") { scene.run("account.balance = 11"); }
  SUBCASE("a shadowing entry") { scene.run("account.fee = 1"); }
  SUBCASE("the property") { scene.run("Account.net = property(id)"); }
  SUBCASE("a hook") { scene.run("Account.__getattribute__ = lambda self, name: 0"); }
  SUBCASE("the class") { scene.run("account.__class__ = type('Other', (Account,), {})"); }
  CHECK_FALSE(scene.guardsHold());
}

TEST_CASE("a method's writes are read back, and replayed once") {
  Scene scene(kAccount);
  Var account = scene.wrap("account");
  for (const char *amount : {"3", "4"})
    scene.value(account->call_method(scene.tx, "pay"_py, {{scene.constant(amount)}}));
  CHECK(constantInt(scene.value(account->var_getattr(scene.tx, "balance"_py))) == 3);
  CHECK(scene.effects() == Lines{"L['account'].__dict__['balance'] = 3"});
  CHECK(scene.guardsHold());
  scene.run("account.pay = print");
  CHECK_FALSE(scene.guardsHold());
  scene.replay();
  CHECK(scene.isTrue("account.balance == 3"));
}

TEST_CASE("calling an instance goes by its type alone") {
  Scene scene(kAccount);
  CHECK(constantInt(scene.value(
            scene.wrap("account")->call_function(scene.tx, {{scene.constant("2")}}))) == 20);
  scene.run("account = other; account.__call__ = None");
  CHECK(scene.guardsHold());
  scene.run("del Account.__call__");
  CHECK_FALSE(scene.guardsHold());
}

TEST_CASE("an instance that is written must stay apart from one that is read") {
  Scene scene(kAccount);
  scene.value(setAttr(scene.tx, scene.wrap("account"), "balance"_py, scene.constant("0")));
  CHECK(constantInt(scene.value(scene.wrap("other")->var_getattr(scene.tx, "balance"_py))) == 10);
  CHECK(scene.guardsHold());
  SUBCASE("one object") { scene.run("other = account"); }
  SUBCASE("one dict") { scene.run("other.__dict__ = account.__dict__"); }
  CHECK_FALSE(scene.guardsHold());
}

TEST_CASE("__getattr__ answers for what is missing, and hasattr() catches its error") {
  Scene scene(R"(
      class Fallback:
          def __getattr__(self, name):
              if name == "absent":
                  raise AttributeError(name)
              return name
      value = Fallback()
  )");
  Var value = scene.wrap("value");
  CHECK(scene.repr(scene.value(value->var_getattr(scene.tx, "x"_py))) == "'x'");
  CHECK(scene.value(hasAttr(scene.tx, value, "absent"_py)) == scene.tx.boolean(false));
  CHECK(scene.guardsHold());
  scene.run("value.absent = 1");
  CHECK_FALSE(scene.guardsHold());
}

TEST_CASE("slots are read, written and emptied in place") {
  Scene scene("class Pair: __slots__ = 'a', 'b'\npair = Pair(); pair.a = 1");
  Var pair = scene.wrap("pair");
  CHECK(scene.failure(pair->var_getattr(scene.tx, "b"_py)) ==
        std::string(cpython::since(13)
                        ? R"(AttributeError("'scene.Pair' object has no attribute 'b'"))"
                        : R"(AttributeError("'Pair' object has no attribute 'b'"))"));
  scene.value(setAttr(scene.tx, pair, "b"_py, scene.value(pair->var_getattr(scene.tx, "a"_py))));
  scene.value(setAttr(scene.tx, pair, "a"_py, nullptr));
  CHECK(scene.effects() == Lines{"L['pair'].b = L['pair'].a", "del L['pair'].a"});
  CHECK(scene.guardsHold());
  scene.replay();
  CHECK(scene.isTrue("pair.b == 1 and not hasattr(pair, 'a')"));
  CHECK_FALSE(scene.guardsHold());
}

TEST_CASE("an instance of a subclass of list holds a list") {
  Scene scene("class Stack(list): pass\nstack = Stack([1])");
  Var stack = scene.wrap("stack")->realized();
  CHECK(stack->payload(scene.tx)->kind() == VariableTracker::Kind::List);
  scene.value(stack->call_method(scene.tx, "append"_py, {{scene.constant("2")}}));
  CHECK(scene.effects() == Lines{"L['stack'].append(2)"});
  scene.run("stack.append(0)");
  CHECK(scene.guardsHold());
  scene.run("Stack.append = print");
  CHECK_FALSE(scene.guardsHold());
}

} // namespace
} // namespace vartrack
