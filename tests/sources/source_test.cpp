#include "sources/source.h"
#include "tests/harness/scene.h"

namespace vartrack {
namespace {

TEST_CASE("equal paths are one source, and hash alike in another table") {
  Scene scene;
  const auto path = [&](SourceTable &sources, const char *key) {
    return sources.item(sources.dictItem(sources.slot(0), scene.eval(key).get()), 1);
  };
  SourceTable first, second;
  const Source *source = path(first, "'two words'");
  CHECK(source == path(first, "' '.join(['two', 'words'])"));
  CHECK(source != path(first, "'other'"));
  CHECK(source->id > source->base->id);
  CHECK(path(second, "'other'")->pathHash != source->pathHash);
  CHECK(path(second, "'two words'")->pathHash == source->pathHash);
}

TEST_CASE("a path reads as Python, and is followed past every override") {
  Scene scene(R"(
      class Hostile:
          def __getitem__(self, key): raise SystemExit
          def __getattribute__(self, name): raise SystemExit
          def __len__(self): raise SystemExit
      class Items(Hostile, list): pass
      root = Hostile()
      root.layers = Items([1, 2, 3])
  )");
  SourceTable sources;
  sources.nameSlot(0, "L['root']");
  const Source *layers = sources.dictItem(sources.instanceDict(sources.slot(0)), "layers"_py);
  const PyRef root = scene.eval("root");
  const auto read = [&](const Source *source) {
    return show(evaluate(source, {root.get()}).get());
  };
  CHECK(sources.describe(sources.item(layers, -1)) == "L['root'].layers[-1]");
  CHECK(read(sources.item(layers, -1)) == "3");
  CHECK(read(sources.length(layers)) == "3");
}

TEST_CASE("every step leads nowhere from an object of the wrong kind") {
  Scene scene;
  SourceTable sources;
  const Source *root = sources.slot(0);
  const Source *const paths[] = {
      sources.item(root, 0),
      sources.item(root, -1),
      sources.dictItem(root, "x"_py),
      sources.dictItemAt(root, root),
      sources.instanceDict(root),
      sources.typeAttr(root, "x"_py),
      sources.member(root, &PyCell_Type, offsetof(PyCellObject, ob_ref), "cell_contents"_py)};
  for (const char *text : {"None", "1", "[]", "{}", "object()"})
    for (const Source *path : paths) {
      CHECK_FALSE(evaluate(path, {scene.eval(text).get()}));
      CHECK_FALSE(evaluate(sources.item(path, 0), {scene.eval(text).get()}));
      CHECK_FALSE(PyErr_Occurred());
    }
}

TEST_CASE("a pinned object is not kept alive") {
  Scene scene("value = set()");
  SourceTable sources;
  const Source *pinned = sources.pinned(scene.eval("value").get());
  CHECK(evaluate(pinned, {}).get() == scene.eval("value").get());
  scene.run("del value");
  CHECK_FALSE(evaluate(pinned, {}));
}

} // namespace
} // namespace vartrack
