#include "variables/wrapping.h"

#include "tests/harness/scene.h"
#include "variables/dict.h"
#include "variables/tensor.h"

namespace vartrack {
namespace {

constexpr char kBox[] = R"(
import torch
class Box(torch.Tensor):
    def __new__(cls, inner, label):
        self = cls._make_wrapper_subclass(cls, inner.shape)
        self.inner, self.label = inner, label
        return self
    def __tensor_flatten__(self):
        return ['inner'], self.label
    @classmethod
    def __torch_dispatch__(cls, *args, **kwargs):
        return NotImplemented
    __tensor_unflatten__ = staticmethod(lambda parts, label, *sizes: Box(parts['inner'], label))
box = Box(torch.ones(2, dtype=torch.int8), 'a')
)";

TEST_CASE("a wrapper has the metadata and the storage of the tensor inside") {
  Scene scene(kBox);
  const TensorMeta &meta = *scene.take(as<TensorVariable>(scene.wrap("box"))->meta(scene.tx));
  REQUIRE(meta.inner.size() == 1);
  CHECK(describe(meta) == "float32[2]");
  CHECK(describe(meta.inner[0]) == "int8[2]");
  CHECK(meta.storage == meta.inner[0].storage);

  scene.run("box = Box(torch.zeros(2, dtype=torch.int8), 'a')");
  CHECK(scene.guardsHold());
  for (const char *other :
       {"box = Box(torch.ones(2, dtype=torch.int8), 'b')", "box = Box(torch.ones(2), 'a')"}) {
    scene.run(other);
    CHECK_FALSE(scene.guardsHold());
  }
}

TEST_CASE("an operator does not take a wrapper whose attributes have changed") {
  Scene scene(kBox);
  auto *box = as<TensorVariable>(scene.wrap("box"));
  scene.take(box->use(scene.tx));
  box->instanceDict(scene.tx)->storeName(scene.tx, "label"_py, scene.constant("'b'"));
  CHECK(box->use(scene.tx).failure().reason() == BreakReason::TensorKind);
}

} // namespace
} // namespace vartrack
