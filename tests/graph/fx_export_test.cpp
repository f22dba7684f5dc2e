#include "graph/fx/export.h"
#include "graph/inference/fake.h"
#include "sources/source.h"
#include "tests/graph/workbench.h"

namespace vartrack {
namespace {

struct ExportBench : Workbench {
  SourceTable sources;
  PyRef scope = PyRef::steal(PyDict_New());

  ExportBench() { run("import copy, pickle, torch"); }

  PyObject *execute(const char *code, int mode) {
    PyRef result = PyRef::steal(PyRun_String(code, mode, scope.get(), scope.get()));
    if (!result)
      PyErr_Print();
    REQUIRE(result);
    return arena.keep(std::move(result));
  }
  void run(const char *statements) { execute(statements, Py_file_input); }
  PyObject *eval(const char *expression) { return execute(expression, Py_eval_input); }
  std::string text(const char *expression) { return std::string(textOf(eval(expression))); }
  void bind(const char *name, const PyRef &value) {
    if (!value)
      PyErr_Print();
    REQUIRE(value);
    PyDict_SetItemString(scope.get(), name, value.get());
  }

  const Node *input(const char *name, Meta meta) {
    return graph.placeholder({.nameHint = name}, meta);
  }
  ExportedGraph exportAsModule(llvm::ArrayRef<const Node *> outputs) {
    ExportedGraph exported = take(exportGraph(graph, outputs, sources));
    bind("module", exported.module);
    return exported;
  }
};

TEST_CASE_FIXTURE(ExportBench,
                  "an exported module runs, and can be regenerated, copied and pickled") {
  input("unused", tensor({1}));
  const Node *x = input("x", tensor({2, 3}));
  const UndoLog::Mark mark = undo.mark();
  graph.callMethod({"cos"_py, {x}, {}, tensor({2, 3})});
  undo.rollBack(mark);
  const Node *sum = graph.callMethod(
      {"sum"_py, {x, Sym(1)}, {{"dtype"_py, graph.constant(eval("torch.float64"))}}, tensor({2})});
  const Node *both = graph.callFunction({eval("torch.cat"),
                                         {graph.sequence(arg::Sequence::Kind::List, {sum, sum})},
                                         {},
                                         tensor({4})});
  CHECK(exportAsModule({both}).inputs.size() == 1);
  CHECK(text("module.code") == "def forward(self, x):\n"
                               "    sum_1 = x.sum(1, dtype = torch.float64);  x = None\n"
                               "    cat = torch.cat([sum_1, sum_1]);  sum_1 = None\n"
                               "    return (cat,)\n");
  run("twins = [module, copy.deepcopy(module), pickle.loads(pickle.dumps(module))]\n"
      "module.graph.lint()");
  CHECK(text("str([twin(torch.ones(2, 3))[0].tolist() for twin in twins] == [[3.0] * 4] * 3)") ==
        "True");
}

TEST_CASE_FIXTURE(ExportBench, "int arithmetic is in the graph, and float arithmetic outside it") {
  const Sym n = size(4), rate = real(0.5);
  const Node *x = input("x", tensor({n, 3}, true));
  const Node *flat = graph.callMethod({"view"_py, {x, n * 3}, {}, tensor({n * 3})});
  const Node *scaled = graph.callMethod({"mul"_py, {flat, rate * n}, {}, tensor({n * 3})});
  const ExportedGraph exported = exportAsModule({scaled});
  REQUIRE(exported.inputs.size() == 3);
  CHECK(exported.inputs[0].leaf == n);
  CHECK(exported.inputs[2].leaf == rate * n);
  CHECK(text("str(module(2, torch.ones(2, 3), torch.tensor(1.5))[0].tolist())") ==
        "[1.5, 1.5, 1.5, 1.5, 1.5, 1.5]");
  run("n, x, *_, last, _ = [node.meta.get('example_value') for node in module.graph.nodes]");
  CHECK(
      text("str((x.requires_grad, x.shape[0].node.hint, last.shape[0].node.expr / n.node.expr))") ==
      "(True, 4, 3)");
}

TEST_CASE_FIXTURE(ExportBench, "a subgraph takes its free values as parameters") {
  const Node *x = input("x", tensor({2})), *y = input("y", tensor({2}));
  graph.beginSubgraph("body");
  const Node *parameter = graph.parameter(tensor({2}));
  const Subgraph *body = graph.endSubgraph(
      graph.tuple({graph.callMethod({"sub"_py, {parameter, y}, {}, tensor({2})})}));
  REQUIRE(body->freeValues.size() == 1);
  exportAsModule(
      {graph.callFunction({eval("torch.ops.higher_order.wrap"), {body, x, body->freeValues[0]}})});
  CHECK(text("str(module(torch.ones(2), torch.arange(2.0))[0][0].tolist())") == "[1.0, 0.0]");
}

TEST_CASE_FIXTURE(ExportBench, "fake results come back with their aliasing, symbols and guards") {
  const Sym m = size(4), n = size(4);
  const Meta a = tensor({m, 6}, true), b = tensor({n, 6});
  FakeBridge bridge(graph);
  bind("deferring", PyRef::borrow(bridge.converter()));
  bind("a", bridge.value(a));
  bind("b", bridge.value(b));
  run("with deferring.made().mode: result = a[:, 1::2], a + b");
  const Meta result = take(bridge.metaOf(eval("result")));
  const TensorMeta &view = *result.items[0].tensor, &sum = *result.items[1].tensor;
  CHECK(describe(view) == "float32[s0, 3]");
  CHECK(view.storageOffset.is(1));
  CHECK(view.storage == a.tensor->storage);
  CHECK(sum.storage > b.tensor->storage);
  CHECK((sum.requiresGrad && !sum.isLeaf));
  CHECK(knownTrue(m.eq(n)));

  FakeBridge again(graph);
  TensorMeta copy = *take(again.metaOf(again.tensor(view).get())).tensor;
  copy.sizes[0] = view.sizes[0];
  CHECK(copy == view);
}

} // namespace
} // namespace vartrack
