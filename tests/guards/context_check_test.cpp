#include "guards/context_check.h"

#include "guards/marked_tensor_check.h"
#include "tests/harness/scene.h"

namespace vartrack {
namespace {

constexpr char kClasses[] = R"(
import dataclasses, fractions, torch
@dataclasses.dataclass
class Recipe:
    bits: object
class Handle:
    pass
handle = Handle()
handle.name = 'a'
)";

TEST_CASE("a context is told from every other") {
  constexpr const char *kContexts[] = {
      "None",
      "1",
      "True",
      "1.0",
      "0.0",
      "-0.0",
      "float('nan')",
      "(1,)",
      "[1]",
      "(1, 2)",
      "{'a': 1}",
      "{'b': 1}",
      "{'a': 1, 'b': 1}",
      "{}",
      "Recipe(4)",
      "Recipe([4])",
      "Recipe(8)",
      "fractions.Fraction(1, 2)",
      "fractions.Fraction(1, 3)",
      "torch.float16",
      "torch.Size([1])",
      "handle",
      "len",
  };
  Scene scene(kClasses);
  for (const char *expected : kContexts) {
    const ContextCheck check = contextMatches(scene.eval(expected).get());
    REQUIRE(check.predicate);
    for (const char *actual : kContexts) {
      INFO(std::string(expected), " against ", std::string(actual));
      CHECK(check.predicate->holds({scene.eval(actual).get()}) == (expected == actual));
    }
  }
}

TEST_CASE("a change in place fails a context's check") {
  Scene scene(kClasses);
  for (const char *change : {"context[0].bits.append(1)", "context[1].name += 'b'"}) {
    scene.run("context = Recipe([4]), handle");
    const PyRef context = scene.eval("context");
    const ContextCheck check = contextMatches(context.get());
    CHECK(check.mutableParts.size() == 3);
    scene.run(change);
    CHECK_FALSE(check.predicate->holds({context.get()}));
  }
}

TEST_CASE("a part of a context may follow the sizes") {
  Scene scene(kClasses);
  const ContextCheck check =
      contextMatches(scene.eval("((2, 3), 'a')").get(), {scene.eval("(2, 3)").get()});
  CHECK(check.predicate->holds({scene.eval("((4, 3), 'a')").get(), scene.eval("(4, 3)").get()}));
  CHECK_FALSE(
      check.predicate->holds({scene.eval("((2, 3), 'a')").get(), scene.eval("(4, 3)").get()}));
}

TEST_CASE("a context with a tensor or a cycle has no check") {
  Scene scene(kClasses);
  scene.run("cycle = []; cycle.append(cycle)");
  CHECK_FALSE(contextMatches(scene.eval("Recipe(torch.ones(1))").get()).predicate);
  CHECK_FALSE(contextMatches(scene.eval("cycle").get()).predicate);
}

TEST_CASE("a marked size may be anything") {
  Scene scene(kClasses);
  TensorFields fields;
  REQUIRE(readTensor(scene.eval("torch.ones(2, 5)").get(), fields));
  fields.sizes[1] = kAnyExtent;
  const auto check = packedTensorMatches(std::move(fields));
  for (const char *fitting : {"torch.ones(2, 0)", "torch.ones(2, 1)", "torch.ones(2, 9)"})
    CHECK(check->holds({scene.eval(fitting).get()}));
  for (const char *other : {"torch.ones(3, 5)", "torch.ones(5, 2).T", "torch.ones(2)",
                            "torch.ones(2, 5).long()", "None"})
    CHECK_FALSE(check->holds({scene.eval(other).get()}));
}

} // namespace
} // namespace vartrack
