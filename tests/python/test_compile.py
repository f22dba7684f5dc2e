"""The arguments of vartrack.compile, and the callable that it returns."""

import copy
import functools
import inspect
import pickle

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import vartrack
from harness import CountingBackend
from harness.backends import importable_backend
from harness.networks import Net, activation

X = torch.tensor([1.0, -2.0, 3.0])


@vartrack.compile(backend=importable_backend)
def decorated(x):
    return x * 2


def test_signature_is_that_of_torch_compile():
    def described(function):
        return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]

    of_the_other_release = "dynamic_shapes" if torch.__version__ < "2.14" else "shapes_spec"
    ours = [parameter for parameter in described(vartrack.compile) if parameter[0] != of_the_other_release]
    assert ours == described(torch.compile)


def test_decorator_keeps_name_docstring_and_signature(backend):
    @vartrack.compile(backend=backend)
    def shifted(x, *, shift=1):
        """Shift."""
        return x + shift

    assert_close(shifted(X, shift=2), X + 2)
    assert (shifted.__name__, shifted.__doc__) == ("shifted", "Shift.")
    assert str(inspect.signature(shifted)) == "(x, *, shift=1)"
    assert backend.runs == 1


def test_methods_bind_whichever_decorator_comes_first(backend):
    compile = vartrack.compile(backend=backend)

    class Scaler:
        def __init__(self, scale):
            self.scale = scale

        @compile
        def method(self, x):
            return x * self.scale

        @classmethod
        @compile
        def of_class(cls, x):
            return x * len(cls.__name__)

        @compile
        @staticmethod
        def static(x):
            return -x

    results = Scaler(2).method(X), Scaler.method(Scaler(3), X), Scaler.of_class(X), Scaler(2).static(X)
    assert_close(results, (X * 2, X * 3, X * 6, -X))
    assert backend.runs == 4


def test_decorated_module_class_compiles_every_instance(backend):
    @vartrack.compile(backend=backend)
    class Doubler(nn.Module):
        def forward(self, x):
            return x * 2

    assert_close((Doubler()(X), Doubler()(X)), (X * 2, X * 2))
    assert (backend.graphs, backend.runs) == (1, 2)


@pytest.mark.parametrize("target", [torch.sin, torch.Tensor.sin, functools.partial(torch.add, other=1)])
def test_callables_without_bytecode_are_compiled(target, backend):
    assert_close(vartrack.compile(target, backend=backend)(X), target(X))
    assert backend.runs == 1


def test_disable_returns_the_target(monkeypatch):
    assert vartrack.compile(activation, disable=True) is activation
    assert vartrack.compile(disable=True)(activation) is activation
    monkeypatch.setenv("TORCH_COMPILE_DISABLE", "1")
    assert vartrack.compile(activation) is activation


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"backend": "no_such_backend"}, "no_such_backend"),
        ({"mode": "default", "options": {}}, "mode or options"),
        ({"dynamic_shapes": object()}, "dynamic_shapes"),
        ({"shapes_spec": object()}, "shapes_spec"),
        ({"options": {"guard_filter_fn": all}}, "guard_filter_fn"),
        ({"recompile_limit": -1}, "recompile_limit"),
        ({"model": 3}, "not int"),
    ],
)
def test_bad_arguments_are_refused_by_name_before_any_call(arguments, named):
    with pytest.raises(Exception, match=named):
        vartrack.compile(**{"model": activation} | arguments)


def test_fullgraph_names_the_line_before_any_effect_and_leaves_the_function_usable(backend):
    calls = []

    def choose(x):
        if x.sum() > 0:
            return x.cos()
        return x

    def f(x, branch):
        calls.append(branch)
        return choose(x.sin()) if branch else x.sin()

    fast, line = vartrack.compile(f, backend=backend, fullgraph=True), choose.__code__.co_firstlineno + 1
    with pytest.raises(vartrack.Unsupported, match=rf'test_compile.py", line {line}, in choose') as refusal:
        fast(X, True)
    assert refusal.value.graph_break.id == "data-dependent-branch"
    assert str(pickle.loads(pickle.dumps(refusal.value))) == str(refusal.value)
    assert_close(fast(X, False), X.sin())
    assert (calls, backend.runs) == ([False], 1)


def test_past_the_limit_new_variants_run_eagerly_with_one_warning(backend, caplog):
    fast = vartrack.compile(lambda x, method: getattr(x, method)(), backend=backend, recompile_limit=3)
    for method in ("sin", "cos", "tanh", "exp", "abs", "neg", "sin"):
        assert_close(fast(X, method), getattr(X, method)())
    assert (backend.graphs, backend.runs) == (3, 4)
    assert caplog.text.count("recompile limit of 3") == vartrack.stats().limits_reached == 1
    assert "'tanh'" in caplog.text.partition("The latest entry")[2]


def test_with_fullgraph_the_limit_is_an_error(backend):
    strict = vartrack.compile(lambda x, name: getattr(x, name)(), backend=backend, fullgraph=True, recompile_limit=1)
    strict(X, "sin")
    with pytest.raises(vartrack.Unsupported, match="recompile-limit"):
        strict(X, "cos")


def test_compiling_again_finds_the_cache_unless_asked_not_to(backend):
    for _ in range(3):
        vartrack.compile(activation, backend=backend)(X)
    assert backend.graphs == 1
    vartrack.compile(activation, backend=backend, isolate_recompiles=True)(X)
    vartrack.compile(activation, backend=backend, name="other")(X)
    assert backend.graphs == 3
    other = CountingBackend()
    vartrack.compile(activation, backend=other)(X)
    assert other.runs == 1


def test_functions_under_one_decorator_have_limits_of_their_own(backend):
    def logged(function):
        @functools.wraps(function)
        def wrapper(x):
            return function(x)

        return wrapper

    for function in (lambda x: x + 1, lambda x: x * 2, lambda x: x - 3):
        assert_close(vartrack.compile(logged(function), backend=backend, recompile_limit=1)(X), function(X))
    assert backend.runs == 3


def test_compiled_functions_nest_and_recurse_into_one_graph(backend):
    inner = vartrack.compile(activation, backend=backend)

    @vartrack.compile(backend=backend, fullgraph=True)
    def power(x, n):
        return inner(x) if n == 0 else x * power(x, n - 1)

    assert_close(power(X, 3), X**3 * activation(X))
    assert backend.graphs == 1


def test_decorated_function_pickles_by_name():
    assert pickle.loads(pickle.dumps(decorated)) is decorated
    assert copy.deepcopy(decorated) is decorated


def test_other_functions_and_methods_pickle_by_parts(graph_runs):
    function = pickle.loads(pickle.dumps(vartrack.compile(activation, backend=importable_backend)))
    assert_close(function(X), activation(X))

    model, batch = Net().eval(), torch.randn(6, 8)
    model.forward = vartrack.compile(model.forward, backend=importable_backend)
    expected, twins = model(batch), (copy.deepcopy(model), pickle.loads(pickle.dumps(model)))
    nn.init.zeros_(model.body[0].weight)
    assert_close([twin(batch) for twin in twins], [expected, expected])
    assert len(graph_runs) == 4


def test_compiling_a_class_leaves_it_as_it_was(backend):
    class Plain:
        pass

    before = dict(vars(Plain))
    assert type(vartrack.compile(Plain, backend=backend)()) is Plain
    assert dict(vars(Plain)) == before
