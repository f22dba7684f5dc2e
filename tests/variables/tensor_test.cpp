#include "variables/tensor.h"

#include "graph/graph.h"
#include "models/torch/region.h"
#include "tests/harness/scene.h"
#include "variables/number.h"

namespace vartrack {
namespace {

constexpr const char *kTensors = R"(
    import torch
    x, y = torch.ones(2, 3), torch.ones(2, 3)
    weight = torch.nn.Parameter(torch.ones(3))
    x.label = "input"
)";

std::size_t countNodes(Scene &scene) { return graphOf(scene.tx).nodes().size(); }

TEST_CASE("a tensor's metadata is guarded only once it is needed") {
  Scene scene(kTensors);
  Var x = scene.wrap("x")->realized();
  CHECK(scene.repr(scene.value(x->var_getattr(scene.tx, "label"_py))) == "'input'");
  CHECK_FALSE(scene.guards().mention("check_tensor"));
  CHECK(graphOf(scene.tx).placeholders().empty());

  CHECK(scene.repr(scene.value(x->var_getattr(scene.tx, "shape"_py))) == "torch.Size([2, 3])");
  CHECK(scene.guards().mention("check_tensor(L['x'], size=(2, 3), stride=(3, 1)"));
  scene.run("x.unsqueeze_(0)");
  CHECK_FALSE(scene.guardsHold());
}

TEST_CASE("a method is a node, and a question about metadata is not") {
  Scene scene(kTensors);
  Var flipped = scene.value(scene.wrap("x")->call_method(scene.tx, "t"_py, {}));
  CHECK(scene.repr(scene.value(flipped->call_method(scene.tx, "stride"_py, {}))) == "(1, 3)");
  CHECK(scene.repr(scene.value(flipped->call_method(scene.tx, "is_contiguous"_py, {}))) == "False");
  CHECK(countNodes(scene) == 1);
  CHECK(scene.failure(flipped->call_method(scene.tx, "size"_py, {{scene.constant("2")}})) ==
        "IndexError('Dimension out of range (expected to be in range of [-2, 1], but got 2)')");
}

TEST_CASE("an operator that returns its argument gives the same tracker") {
  Scene scene(kTensors);
  Var x = scene.wrap("x")->realized();
  CHECK(scene.value(x->call_method(scene.tx, "contiguous"_py, {})) == x);
  CHECK(countNodes(scene) == 0);
  CHECK(scene.value(x->call_method(scene.tx, "mul_"_py, {{scene.wrap("weight")}})) == x);
  CHECK(scene.value(x->var_getattr(scene.tx, "requires_grad"_py)) == scene.tx.boolean(true));
  CHECK(scene.isTrue("not x.requires_grad"));
}

TEST_CASE("mutating an input guards its overlap with the others") {
  Scene scene(kTensors);
  scene.value(scene.wrap("x")->call_method(scene.tx, "add_"_py, {{scene.wrap("y")}}));
  scene.take(finishTorchState(scene.tx));
  CHECK(scene.guardsHold());
  scene.run("y = x.view(2, 3)");
  CHECK_FALSE(scene.guardsHold());
}

TEST_CASE("sizes are symbolic under dynamic=True, bar those of parameters") {
  Scene scene(kTensors, {.dynamic = true});
  CHECK_FALSE(scene.take(as<TensorVariable>(scene.wrap("x"))->meta(scene.tx))->isStatic());
  CHECK(scene.take(as<TensorVariable>(scene.wrap("weight"))->meta(scene.tx))->isStatic());
  scene.run("x = torch.ones(7, 5)");
  CHECK(scene.guardsHold());
}

TEST_CASE("setting .grad is an effect, which later reads see") {
  Scene scene(std::string(kTensors) + "    weight.grad = torch.ones(3)\n");
  Var weight = scene.wrap("weight");
  CHECK(as<TensorVariable>(scene.value(getAttr(scene.tx, weight, "grad"_py))));
  scene.value(setAttr(scene.tx, weight, "grad"_py, scene.tx.none()));
  CHECK(scene.value(getAttr(scene.tx, weight, "grad"_py)) == scene.tx.none());
  CHECK(scene.isTrue("weight.grad is not None"));
  scene.replay();
  CHECK(scene.isTrue("weight.grad is None"));
}

TEST_CASE("what needs a tensor's data breaks for its own reason") {
  Scene scene(std::string(kTensors) + "    sparse = x.to_sparse()\n");
  const auto reason = [&](const char *tensor, PyObject *method) {
    return scene.failure(scene.wrap(tensor)->call_method(scene.tx, method, {}));
  };
  CHECK(reason("x", "data_ptr"_py) == "break: tensor-data");
  CHECK(reason("x", "__bool__"_py) == "break: data-dependent-branch");
  CHECK(reason("x", "backward"_py) == "break: autograd");
  CHECK(reason("x", "share_memory_"_py) == "break: tensor-data");
  CHECK(reason("sparse", "neg"_py) == "break: tensor-kind");
}

TEST_CASE("a change of grad mode is an effect, and reaches the graph only around operators") {
  Scene scene(std::string(kTensors) + "    set_grad = torch._C._set_grad_enabled\n");
  scene.value(scene.wrap("set_grad")->call_function(scene.tx, {{scene.tx.boolean(false)}}));
  SUBCASE("with no operator") {
    scene.take(finishTorchState(scene.tx));
    CHECK(countNodes(scene) == 0);
  }
  SUBCASE("with one") {
    Var result = scene.value(scene.wrap("weight")->call_method(scene.tx, "neg"_py, {}));
    CHECK(scene.value(result->var_getattr(scene.tx, "requires_grad"_py)) ==
          scene.tx.boolean(false));
    scene.take(finishTorchState(scene.tx));
    CHECK(countNodes(scene) == 3);
  }
  CHECK(scene.effects().mention("_set_grad_enabled"));
  CHECK(scene.isTrue("torch.is_grad_enabled()"));
}

} // namespace
} // namespace vartrack
