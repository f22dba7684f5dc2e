// tests/graph/workbench.h: a graph with symbols, for tests that need no tracer.
#pragma once

#include "graph/graph.h"
#include "support/arena.h"
#include "support/undo_log.h"

#include <doctest/doctest.h>

namespace vartrack {

struct Workbench {
  Arena arena;
  UndoLog undo;
  Graph graph{arena, undo};
  ShapeEnv &env = graph.shapeEnv();

  PyObject *integer(std::int64_t value) {
    return arena.keep(PyRef::steal(PyLong_FromLongLong(value)));
  }
  Sym size(std::int64_t hint) {
    return env.newSymbol({.range = {2}, .hint = integer(hint), .isSize = true});
  }
  Sym number(std::int64_t hint) { return env.newSymbol({.hint = integer(hint)}); }
  Sym real(double hint) {
    return env.newSymbol(
        {.type = SymType::Float, .hint = arena.keep(PyRef::steal(PyFloat_FromDouble(hint)))});
  }
  Sym unbackedSize(std::int64_t value) {
    return env.newSymbol({.range = {0}, .hint = integer(value), .isSize = true, .hidesHint = true});
  }

  Meta tensor(Sizes sizes, bool requiresGrad = false) {
    return Meta::ofTensor(graph.keep({.sizes = sizes,
                                      .strides = contiguousStrides(sizes),
                                      .storage = graph.newStorage(),
                                      .requiresGrad = requiresGrad}));
  }

  template <class T> static T take(Result<T> result) {
    if (result.failed() && result.failure().isFatal())
      FAIL(show(result.failure().error()));
    REQUIRE(!result.failed());
    return result.take();
  }

  std::string assumptions() const {
    std::string text;
    for (const Assumption &assumption : env.assumptions())
      text += (text.empty() ? "" : "; ") + describe(assumption.condition);
    return text;
  }
};

} // namespace vartrack
