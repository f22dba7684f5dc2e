"""torch.compiler's controls apply to vartrack, and install() puts vartrack behind torch.compile."""

import pytest
import torch
from torch.testing import assert_close

import vartrack
from harness import OperatorLog
from harness.networks import Net, activation
from harness.processes import run_python

X = torch.tensor([1.0, -2.0, 3.0])


@pytest.fixture
def installed():
    vartrack.install()
    yield
    vartrack.uninstall()


@pytest.mark.parametrize("reset", [vartrack.reset, torch.compiler.reset])
def test_reset_forgets_compiled_code(reset, backend):
    fast = vartrack.compile(activation, backend=backend)
    fast(X)
    reset()
    assert vartrack.stats() == vartrack.Stats()
    assert_close(fast(X), activation(X))
    assert backend.graphs == 2


def test_disabled_function_runs_between_graphs():
    log, opaque = OperatorLog(), torch.compiler.disable(lambda x: x.cos())
    assert_close(vartrack.compile(lambda x: opaque(x.sin()).tanh(), backend=log)(X), X.sin().cos().tanh())
    assert log.ran == ["sin", "tanh"]


def test_is_compiling_is_true_only_inside(backend):
    assert vartrack.compile(lambda x: (x + 1, torch.compiler.is_compiling()), backend=backend)(X)[1]
    assert not torch.compiler.is_compiling()


def test_stances(backend):
    fast = vartrack.compile(activation, backend=backend)
    fast(X)
    with torch.compiler.set_stance("force_eager"):
        assert_close(fast(X), activation(X))
    assert backend.runs == 1
    with torch.compiler.set_stance("eager_on_recompile"):
        assert_close((fast(X), fast(X.double())), (activation(X), activation(X.double())))
    assert (backend.graphs, backend.runs) == (1, 2)
    with torch.compiler.set_stance("fail_on_recompile"), pytest.raises(RuntimeError, match="fail_on_recompile"):
        fast(X.double())
    fast(X.double())
    assert backend.graphs == 2


def test_default_limit_is_the_one_in_torchs_config(backend):
    with torch._dynamo.config.patch(recompile_limit=1):
        fast = vartrack.compile(activation, backend=backend)
    fast(X), fast(X.double())
    assert backend.graphs == 1


def test_install_reaches_every_spelling_of_compile(installed, backend):
    model = Net().eval()
    expected = model(batch := torch.randn(6, 8))
    model.compile(backend=backend)
    assert_close(model(batch), expected)
    torch.compile(activation, backend=backend)(X)
    torch.compiler.compile(lambda x: x * 2, backend=backend)(X)
    assert vartrack.stats().graphs == backend.runs == 3


def test_install_leaves_torchs_own_uses_to_dynamo(installed):
    assert_close(torch.cond(X.sum() > 0, torch.sin, torch.cos, (X,)), X.sin())
    assert vartrack.stats().regions == 0


def test_plain_capture_imports_neither_dynamo_nor_sympy_and_later_controls_still_arrive():
    script = """
import sys, torch, vartrack
fast = vartrack.compile(lambda x: x + 1, backend=lambda module, inputs: module.forward)
fast(torch.ones(1))
print(vartrack.stats().graphs, "torch._dynamo" in sys.modules, "sympy" in sys.modules)
torch.compiler.reset()
print(vartrack.stats().graphs)
"""
    assert run_python("-c", script).stdout == "1 False False\n0\n"
