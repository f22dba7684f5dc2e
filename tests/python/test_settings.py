"""Each of torch's settings is obeyed, refused by name, or known to be needless. PYTEST_DONT_REWRITE"""

import functools
import logging
import pickle
import warnings

import pytest
import torch
from torch._dynamo import config
from torch.testing import assert_close

import vartrack
from harness import CountingBackend
from harness.networks import activation
from harness.processes import run_python
from tools import settings_page
from vartrack._torch import policy, settings

X = torch.tensor([1.0, -2.0, 3.0])
TABLES = settings.OBEYED, settings.NEEDLESS, settings.REFUSED


def own_names(module):
    """Less those of torch.compiler.config that only stand for one of Dynamo's."""
    return {name for name, entry in module._config.items() if module is config or not entry.alias}


@pytest.mark.parametrize(
    ("module", "names"),
    [
        (settings.DYNAMO, own_names(config)),
        (settings.COMPILER, own_names(torch.compiler.config)),
        (settings.FUNCTIONS, set(torch.compiler.__all__)),
    ],
)
def test_every_name_of_torchs_is_in_one_row(module, names):
    listed = [name for table in TABLES for row in table[module] for name in row.names.split()]
    assert not names - set(listed), names - set(listed)
    assert len(listed) == len(set(listed))


def test_page_is_current():
    assert settings_page.PAGE.read_text() == settings_page.render()


REFUSED = [
    (module, name, row)
    for module in (config, torch.compiler.config)
    for name, row in settings.rows_by_name(settings.REFUSED, module.__name__).items()
    if name in module._config
]


@pytest.mark.parametrize(("module", "name", "row"), REFUSED, ids=[name for _, name, _ in REFUSED])
def test_refused_setting_is_named_once_from_the_callers_line(module, name, row, backend, monkeypatch):
    monkeypatch.setattr(policy, "_refused", set())
    fast = vartrack.compile(activation, backend=backend)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fast(X)
        assert not caught
        with module.patch(name, "something else"):
            assert_close(fast(X.double()), activation(X.double()))
        with module.patch(name, "a third thing"):
            fast(X.half())
    (warning,) = caught
    assert f"{module.__name__}.{name} = 'something else'. {row.text}" in str(warning.message)
    assert (warning.filename, backend.graphs) == (__file__, 3)


def test_environment_is_obeyed_and_errors_pass_for_torchs_without_importing_dynamo_first():
    script = """
import sys, torch, vartrack
graphs = []
def failing(module, inputs):
    graphs.append(module)
    raise ValueError("no")
fast = vartrack.compile(lambda x: x + 1, backend=failing)
print([fast(torch.ones(size)).sum().item() for size in (2, 3, 4)], len(graphs), "torch._dynamo" in sys.modules)
try:
    vartrack.compile(lambda x: print(x), fullgraph=True, backend=failing)(torch.ones(1))
except torch._dynamo.exc.Unsupported as error:
    print(type(error) is vartrack.Unsupported)
"""
    variables = {"TORCHDYNAMO_SUPPRESS_ERRORS": "1", "TORCH_DYNAMO_AUTOMATIC_DYNAMIC_SHAPES": "0"}
    finished = run_python("-c", script, TORCHDYNAMO_REPRO_AFTER="aot", **variables)
    assert finished.stdout == "[4.0, 6.0, 8.0] 3 False\nTrue\n"
    assert "does not obey torch._dynamo.config.repro_after" in finished.stderr


def failing_backend(module, example_inputs):
    raise ValueError("not today")


def test_suppress_errors_runs_the_graph_uncompiled_unless_it_must_be_whole(caplog):
    fast, whole = (vartrack.compile(activation, backend=failing_backend, fullgraph=each) for each in (False, True))
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed) as caught:
        fast(X)
    assert str(caught.value.inner_exception) == "not today"
    with config.patch(suppress_errors=True):
        assert_close(fast(X), activation(X))
        with pytest.raises(vartrack.BackendError):
            whole(X)
    assert "not today" in caplog.text


def test_unsupported_is_torchs_and_pickles(backend):
    with pytest.raises(torch._dynamo.exc.Unsupported) as caught:
        vartrack.compile(lambda x: print(x), backend=backend, fullgraph=True)(X)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (type(error), error.graph_break) == (vartrack.Unsupported, caught.value.graph_break)
    assert error.msg == str(error) and error.real_stack[-1].filename == __file__


@pytest.mark.parametrize(
    ("changes", "dynamic", "graphs"),
    [
        ({}, None, 2),
        ({"automatic_dynamic_shapes": False}, None, 4),
        ({"automatic_dynamic_shapes": False}, True, 1),
        ({"assume_static_by_default": False}, None, 1),
        ({"assume_static_by_default": False}, False, 4),
        ({"accumulated_recompile_limit": 3}, False, 3),
    ],
)
def test_settings_that_come_after_compile_decide_the_graphs(changes, dynamic, graphs, backend):
    fast = vartrack.compile(activation, backend=backend, dynamic=dynamic)
    with config.patch(changes):
        for size in range(2, 6):
            assert_close(fast(torch.ones(size)), activation(torch.ones(size)))
    assert backend.graphs == graphs


class Scaler(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("table", torch.ones(7))

    def forward(self, x, y, count, rate):
        return x.sum() * count + y.sum() * rate + self.table.sum()


def varying_inputs(module):
    """The dimensions of each tensor that are symbols, and how many other inputs are numbers."""
    nodes = module.graph.find_nodes(op="placeholder")
    values = {node.name.rpartition("_")[2]: node.meta["example_value"] for node in nodes if "size" not in node.name}
    tensors = {name: values.pop(name).shape for name in ("x", "y", "table")}
    found = [f"{name}{dim}" for name, shape in tensors.items() for dim, n in enumerate(shape) if type(n) is not int]
    return " ".join([*found, *values])


@pytest.mark.parametrize("as_method", [False, True])
@pytest.mark.parametrize(
    ("changes", "dynamic", "varying"),
    [
        ({}, None, ""),
        ({}, True, "x0 x1 y0 count rate"),
        ({"dynamic_sources": "L['x']"}, None, "x0 x1"),
        ({"dynamic_sources": "L['x']:1, L['count']"}, False, "x1 count"),
        ({"dynamic_sources": r"L\['[xy]'\]:0"}, None, "x0 y0"),
        ({"dynamic_sources": "L['self']._buffers['table']"}, None, "table0"),
        ({"unbacked_sources": "L['y']"}, None, "y0"),
        ({"dynamic_values": "3, 5, 7"}, None, "x1 count"),
        ({"specialize_int": True}, True, "x0 x1 y0 rate"),
        ({"specialize_float": True}, True, "x0 x1 y0 count"),
        ({"force_parameter_static_shapes": False}, True, "x0 x1 y0 table0 count rate"),
    ],
)
def test_settings_choose_the_inputs_that_vary(changes, dynamic, varying, as_method):
    modules, model, inputs = [], Scaler(), (torch.ones(2, 3), torch.ones(4), 5, 0.5)
    target = model.forward if as_method else model
    fast = vartrack.compile(target, backend=lambda module, _: modules.append(module) or module, dynamic=dynamic)
    with (config if changes.keys() <= config._config.keys() else torch.compiler.config).patch(changes):
        assert_close(fast(*inputs), model(*inputs))
    assert varying_inputs(*modules) == varying


def test_unbacked_source_has_one_graph_for_sizes_0_and_1_too(backend):
    fast = vartrack.compile(lambda x: x * 2, backend=backend)
    with torch.compiler.config.patch(unbacked_sources="L['x']"):
        assert [fast(torch.ones(size)).sum().item() for size in (3, 1, 0)] == [6, 2, 0]
    assert backend.graphs == 1


@pytest.mark.parametrize(("name", "value"), [("dynamic_sources", "L['x'](("), ("dynamic_values", "3, many")])
def test_malformed_setting_is_named(name, value, backend):
    with torch.compiler.config.patch(name, value), pytest.raises(ValueError, match=name):
        vartrack.compile(activation, backend=backend)(X)


def test_reorderable_calls_keep_their_order_among_effects(backend, capsys):
    seen = []

    def report(*values, **named):
        seen.append((values, named))

    def f(x, step):
        x = x + 1
        print(f"step {step}", x, sep=": ")
        seen.append("before")
        report(x.sum(), step=step)
        seen.append("after")
        return x * 2

    def play(function):
        results = [function(X + step, step) for step in range(3)]
        return results, capsys.readouterr().out, [seen.pop() for _ in seen.copy()]

    fast, expected = vartrack.compile(f, backend=backend, fullgraph=True), play(f)
    with config.patch(reorderable_logging_functions={print, report}):
        assert str(play(fast)) == str(expected)
    assert (backend.graphs, backend.runs) == (1, 3)


def test_reorderable_call_is_made_once_if_the_graph_raises(backend, capsys):
    def f(x, index):
        print("before")
        x = x[index]
        print("after")
        return x

    with config.patch(reorderable_logging_functions={print}):
        fast = vartrack.compile(f, backend=backend)
        fast(X, torch.tensor([0]))
        with pytest.raises(IndexError):
            fast(X, torch.tensor([7]))
    assert capsys.readouterr().out == "before\nafter\nbefore\n"


QUIET, LOUD = logging.getLogger("settings.quiet"), logging.getLogger("settings.loud")


@pytest.mark.parametrize(("listed", "heard"), [(logging.Logger.warning, []), (QUIET.warning, [LOUD.name])])
def test_ignored_logging_is_left_out_for_as_long_as_it_is_listed(listed, heard, backend, caplog):
    def f(x, logger):
        x = x + 1
        logger.warning("at %s", x)
        return x * 2

    fast = vartrack.compile(f, backend=backend)
    with config.patch(ignore_logging_functions=set()):
        config.ignore_logging_functions.add(listed)
        assert_close(fast(X, QUIET), (X + 1) * 2)
        assert backend.runs == 1
        fast(X, LOUD)
        assert [record.name for record in caplog.records] == heard
        config.ignore_logging_functions.clear()
        fast(X, QUIET)
    assert [record.name for record in caplog.records] == [*heard, QUIET.name]


@pytest.mark.parametrize("stance", ["eager_then_compile", "aot_eager_then_compile"])
def test_delaying_stance_compiles_once_for_the_sizes_of_two_calls(stance, backend):
    log = []

    def f(x, *, gain):
        log.append(torch.compiler.is_compiling())
        return x.sin() * gain

    fast = vartrack.compile(f, backend=backend)
    with torch.compiler.set_stance(stance):
        for _ in range(2):
            log.clear()
            before = backend.graphs
            for size in range(2, 6):
                assert_close(fast(torch.ones(size), gain=2), torch.ones(size).sin() * 2)
                assert backend.graphs - before == (size > 2)
            assert log == [stance != "eager_then_compile", True, True, True]
            vartrack.reset()


def test_forced_backend_stands_in_while_the_stance_lasts(backend):
    fast, forced = vartrack.compile(activation, backend=backend), CountingBackend()
    for _ in range(2):
        fast(X)
        with torch.compiler.set_stance(force_backend=forced):
            assert_close(fast(X), activation(X))
    assert [(each.graphs, each.runs) for each in (backend, forced)] == [(1, 2), (1, 2)]


@pytest.mark.parametrize("arguments", [{"stance": "no_such"}, {"force_backend": "no_such"}])
def test_unknown_stance_raises_and_leaves_the_last(arguments, backend):
    with torch.compiler.set_stance("force_eager"):
        with pytest.raises((ValueError, RuntimeError), match="no_such"):
            torch.compiler.set_stance(**arguments)
        vartrack.compile(activation, backend=backend)(X)
        assert (backend.graphs, torch._dynamo.eval_frame._stance.stance) == (0, "force_eager")


@pytest.fixture
def heard():
    """What the compile callbacks were called with."""
    calls = []
    torch._dynamo.on_compile_start(lambda args: calls.append(("start", args.callback_trigger.name, args.compile_id)))
    torch._dynamo.on_compile_end(lambda args: calls.append(("end", args.callback_trigger.name, args.compile_id)))
    yield calls
    torch._dynamo.callback_handler.clear()


def test_callbacks_enclose_each_compilation_even_one_that_fails(heard):
    fast = vartrack.compile(activation, backend=lambda module, inputs: heard.append(("backend",)) or module.forward)
    fast(X), fast(X)
    with pytest.raises(vartrack.BackendError):
        vartrack.compile(activation, backend=failing_backend)(X)
    assert [call[0] for call in heard] == ["start", "backend", "end", "start", "end"]
    assert heard[0][1] == "DYNAMO" and heard[0][2].startswith("activation (")


def test_callbacks_enclose_a_backward_graph_that_is_compiled_later(heard):
    vartrack.compile(lambda x: x @ x)(torch.ones(3, 3, requires_grad=True)).sum().backward()
    assert [call[1] for call in heard] == ["DYNAMO"] * 2 + ["LAZY_BACKWARD"] * 2


def test_error_of_a_callback_reaches_the_caller(heard, backend):
    torch._dynamo.on_compile_start(lambda args: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        vartrack.compile(activation, backend=backend)(X)


def test_aot_compile_says_what_to_use(backend):
    compile = functools.partial(vartrack.compile, backend=backend, fullgraph=True)
    module = compile(torch.nn.ReLU())
    for refusing in (compile(activation).aot_compile, module.forward.aot_compile, module._aot_compile):
        with pytest.raises(NotImplementedError, match="VARTRACK_CACHE_DIR"):
            refusing(((X,), {}))


def test_compiled_autograd_says_what_to_use():
    x = X.clone().requires_grad_()
    loss = vartrack.compile(lambda x: x.sin().sum(), backend="aot_eager")(x)
    compiler = torch.compile(backend="eager")
    with torch._dynamo.compiled_autograd._enable(compiler), pytest.raises(NotImplementedError, match="inside the"):
        loss.backward()
    loss.backward()
    assert_close(x.grad, X.cos())


def test_profile_names_the_compilation_the_guards_and_the_region():
    fast = vartrack.compile(lambda x: x.sin(), backend="eager")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        fast(X)
    parents = {each.name: each.cpu_parent and each.cpu_parent.name for each in profile.events()}
    code = fast.__code__
    title = f"{code.co_qualname} ({__file__}:{code.co_firstlineno})"
    assert parents["vartrack backend: eager"] == f"vartrack compile: {title}"
    assert parents["aten::sin"] == f"vartrack compiled region: {title}"
    assert parents[f"vartrack guards: {title}"] is None
