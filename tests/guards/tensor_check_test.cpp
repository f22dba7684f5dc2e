#include "guards/tensor_check.h"

#include "guards/mode_check.h"
#include "tests/harness/scene.h"

namespace vartrack {
namespace {

// Runs a test with direct reads, and again with the public getters.
template <class Test> void inBothWays(Test test) {
  for (const bool direct : {false, true}) {
    CAPTURE(direct);
    Scene scene("import torch");
    REQUIRE(allowDirectReads(direct) == direct);
    test(scene);
  }
}

TensorFields fieldsOf(const PyRef &tensor) {
  TensorFields fields;
  REQUIRE(readTensor(tensor.get(), fields));
  return fields;
}

TEST_CASE("a tensor check tells apart every kind of metadata") {
  constexpr const char *kTensors[] = {
      "torch.ones(2, 3)",
      "torch.ones(3, 2).T",
      "torch.ones(2, 4)",
      "torch.ones(2, 3, 1)",
      "torch.ones(())",
      "torch.ones(2, 1, 2, 1, 2, 3)",
      "torch.ones(2, 1, 2, 1, 3, 2).mT",
      "torch.ones(2, 3).double()",
      "torch.ones(2, 3, device='meta')",
      "torch.ones(2, 3, requires_grad=True)",
      "torch.ones(2, 3).cfloat()",
      "torch.ones(2, 3).cfloat().conj()",
      "torch.ones(2, 3)._neg_view()",
      "torch.inference_mode()(torch.ones)(2, 3)",
  };
  inBothWays([&](Scene &scene) {
    for (const char *expected : kTensors) {
      const PyRef example = scene.eval(expected);
      const auto check = tensorMatches(example.get(), fieldsOf(example));
      for (const char *actual : kTensors) {
        INFO(std::string(expected), " against ", std::string(actual));
        CHECK(check->holds({scene.eval(actual).get()}) == (actual == expected));
      }
      CHECK_FALSE(check->holds({scene.eval("torch.ones(2, 3).to_sparse()").get()}));
      CHECK_FALSE(check->holds({Py_None}));
    }
  });
}

TEST_CASE("a wildcard takes any size from two up, with the strides that follow from it") {
  inBothWays([](Scene &scene) {
    const PyRef example = scene.eval("torch.ones(2, 5)");
    TensorFields fields = fieldsOf(example);
    fields.sizes[1] = kAnyExtent;
    fields.strides[0] = strideSpanning(1);
    const auto check = tensorMatches(example.get(), fields);
    CHECK(check->holds({scene.eval("torch.ones(2, 9)").get()}));
    CHECK_FALSE(check->holds({scene.eval("torch.ones(2, 1)").get()}));
    CHECK_FALSE(check->holds({scene.eval("torch.ones(3, 9)").get()}));
    CHECK_FALSE(check->holds({scene.eval("torch.ones(2, 9)[:, :5]").get()}));
  });
}

TEST_CASE("reading a tensor runs no __torch_function__") {
  inBothWays([](Scene &scene) {
    scene.run(R"(
        class Loud(torch.Tensor):
            calls = 0
            @classmethod
            def __torch_function__(cls, *args, **kwargs):
                Loud.calls += 1
    )");
    CHECK(fieldsOf(scene.eval("torch.ones(4).as_subclass(Loud)")).sizes[0] == 4);
    CHECK(scene.isTrue("Loud.calls == 0"));
  });
}

TEST_CASE("the check of the modes fails inside each of them") {
  inBothWays([](Scene &scene) {
    const auto check = modesAre(readGlobalModes());
    for (const char *mode : {"torch.no_grad()", "torch.inference_mode()", "torch.autocast('cpu')",
                             "torch.device('meta')", "torch._C.DisableTorchFunctionSubclass()",
                             "torch._subclasses.FakeTensorMode()"}) {
      INFO(std::string(mode));
      scene.run(std::string("mode = ") + mode + "; mode.__enter__()");
      CHECK_FALSE(check->holds({Py_None}));
      scene.run("mode.__exit__(None, None, None)");
      CHECK(check->holds({Py_None}));
    }
    scene.run("torch.set_default_dtype(torch.float64)");
    CHECK(check->found({Py_None}) == "a change of the default dtype");
    scene.run("torch.set_default_dtype(torch.float32)");
  });
}

TEST_CASE("only sharing memory with a mutated tensor matters") {
  inBothWays([](Scene &scene) {
    const PyRef a = scene.eval("(a := torch.ones(4))"), view = scene.eval("a[1:]");
    const PyRef b = scene.eval("torch.ones(4)"), c = scene.eval("torch.ones(4)");
    const auto apart = storageSharedAs({a.get(), b.get(), c.get()}, 1);
    CHECK(apart->holds({c.get(), a.get(), view.get()}));
    CHECK_FALSE(apart->holds({a.get(), b.get(), view.get()}));
    CHECK_FALSE(apart->holds({a.get(), a.get(), b.get()}));
    CHECK_FALSE(storageSharedAs({a.get(), view.get()}, 2)->holds({a.get(), b.get()}));
  });
}

} // namespace
} // namespace vartrack
