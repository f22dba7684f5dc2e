#include "guards/tensor_check.h"

#include "guards/mode_check.h"
#include "guards/overlap.h"
#include "guards/program.h"
#include "tests/harness/scene.h"
#include "torch_abi/float_inputs.h"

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

TEST_CASE("a wrapper subclass is viewed directly, unless it answers for itself") {
  Scene scene(R"(
      import torch
      class Wrapper(torch.Tensor):
          __torch_dispatch__ = classmethod(lambda *_: NotImplemented)
      def wrapper(**options):
          return torch.Tensor._make_wrapper_subclass(Wrapper, (4, 5), **options)
      jagged = torch.nested.nested_tensor([torch.ones(2), torch.ones(3)], layout=torch.jagged)
  )");
  REQUIRE(allowDirectReads(true));
  TensorView view;
  const PyRef plain = scene.eval("wrapper()");
  REQUIRE(viewTensor(plain.get(), view));
  CHECK(view.sizes[1] == 5);
  for (const char *other : {"wrapper(dispatch_sizes_strides_policy='strides')",
                            "wrapper(dispatch_device=True)", "wrapper(dispatch_layout=True)",
                            "torch.Tensor._make_wrapper_subclass(Wrapper, jagged.shape, "
                            "jagged.stride(), storage_size=8)"})
    CHECK_FALSE(viewTensor(scene.eval(other).get(), view));
}

TEST_CASE("a float's tensor is refilled only if nothing has kept or changed it") {
  Scene scene("import torch, weakref; made = []");
  REQUIRE(allowDirectReads(true));
  const PyRef function = refillingFloatTensors(
      scene.eval("lambda x: made.append(x) or torch.scalar_tensor(x, dtype=torch.float64)"));
  REQUIRE(callObject(scene.eval("lambda f: globals().update(f=f)").get(), {function.get()}));
  CHECK(
      scene.isTrue("[f(x).item() for x in (1.0, 2.5, 3.0)] == [1.0, 2.5, 3.0] and made == [1.0]"));
  for (const char *use : {"t", "t.detach()", "t[None]", "t.numpy()", "t.untyped_storage()",
                          "torch.ones((), requires_grad=True) * t", "weakref.ref(t)",
                          "t.requires_grad_().dim()", "t.resize_(2).dim()"}) {
    INFO(std::string(use));
    scene.run(std::string("t = f(4.0); kept = ") + use + "; del t; made.clear()");
    CHECK(scene.isTrue("f(5.0).item() == 5.0 and made == [5.0]"));
  }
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

TEST_CASE("the check of storages notices each tensor that moves after it has passed") {
  inBothWays([](Scene &scene) {
    scene.run(R"(
        buffer = bytearray(64)
        def over(start):
            return torch.frombuffer(buffer, dtype=torch.float32, count=4, offset=start)
        a, b, c = over(0), over(16), over(32)
    )");
    const PyRef a = scene.eval("a"), b = scene.eval("b"), c = scene.eval("c");
    const auto check = storageSharedAs({a.get(), b.get(), c.get()}, 2);
    const std::pair<const char *, bool> moves[] = {
        {"c.data = over(48)", true}, {"c.data = over(24)", false}, {"b.data = over(36)", false},
        {"b.data = over(48)", true}, {"c.data = over(40)", false}, {"c.data = over(16)", true},
        {"a.data = over(8)", false}, {"a.data = over(32)", true},  {"c.data = b", false},
        {"b.data = over(0)", true},  {"a.data = over(4)", false},  {"a.data = b", false},
    };
    for (const auto &move : moves) {
      INFO(std::string(move.first));
      scene.run(move.first);
      CHECK(check->holds({a.get(), b.get(), c.get()}) == move.second);
    }
  });
}

TEST_CASE("a program blames the one of many like tensors that has changed") {
  inBothWays([](Scene &scene) {
    const PyRef list = scene.eval("(tensors := [torch.ones(2, 3 + i % 2) for i in range(6)])");
    SourceTable sources;
    GuardSet guards(sources);
    for (const auto &each : llvm::enumerate(itemsOf(list.get()))) {
      const Source *source = sources.item(sources.slot(0), static_cast<Py_ssize_t>(each.index()));
      guards.hasType(source, Py_TYPE(each.value()));
      guards.holds(tensorMatches(each.value(), fieldsOf(PyRef::borrow(each.value()))), {source});
    }
    GuardProgram program(guards, {});
    for (const char *other :
         {"None", "torch.nn.Parameter(old, False)", "torch.ones(2, 4)", "torch.ones(3, 2).T",
          "old[None]", "old.double()", "old.to('meta')", "old.clone().requires_grad_()",
          "old.clone().requires_grad_() * 2", "old.clone().requires_grad_()[:]"}) {
      INFO(std::string(other));
      CHECK(program.check({list.get()}, nullptr));
      scene.run(std::string("old = tensors[4]; tensors[4] = ") + other);
      REQUIRE_FALSE(program.check({list.get()}, nullptr));
      CHECK_FALSE(holds(*program.lastFailure(), {list.get()}));
      scene.run("tensors[4] = old");
    }
  });
}

TEST_CASE("a program reads .grad and is_leaf as their getters do") {
  inBothWays([](Scene &scene) {
    SourceTable sources;
    const GuardSet guards(sources);
    const Source *const paths[] = {
        sources.derived(sources.slot(0), Reader::of(ReaderId::TensorGrad)),
        sources.derived(sources.slot(0), Reader::of(ReaderId::TensorProperty), "is_leaf"_py)};
    GuardProgram program(guards, paths);
    for (const char *code :
         {"x = torch.ones(2)", "x.requires_grad_()", "(x * 2).sum().backward()", "x.grad = None",
          "x.grad = torch.ones(2)", "x = x * 2", "x = x[1:]", "x = None"}) {
      INFO(std::string(code));
      scene.run(code);
      const PyRef x = scene.eval("x");
      PyObject *gathered[2] = {};
      REQUIRE(program.check({x.get()}, gathered));
      for (const int i : {0, 1})
        CHECK(PyRef::steal(gathered[i]).get() == evaluate(paths[i], {x.get()}).get());
    }
  });
}

} // namespace
} // namespace vartrack
