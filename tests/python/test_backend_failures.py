"""What becomes of a program when one of torch's own backends fails on it, and of a graph when settings change."""

import warnings

import pytest
import torch
from torch._dynamo import lookup_backend
from torch._dynamo.backends.common import aot_autograd
from torch.nn.attention import SDPBackend, sdpa_kernel

import vartrack
from harness import CountingBackend
from harness.processes import run_python
from harness.settings import changed


def calls_in(module):
    return [getattr(node.target, "__name__", node.target) for node in module.graph.nodes if node.op.startswith("call")]


class Failing:
    """aot_eager, with a compiler that refuses some graphs without saying where."""

    def __init__(self, refuses):
        self.refuses, self.offers, self.taken = refuses, 0, []

    def __call__(self, module, inputs):
        self.offers += 1
        compiled = lookup_backend("aot_eager")(module, inputs, fw_compiler=self.compile)
        self.taken += calls_in(module)
        return compiled

    def compile(self, graph, inputs):
        if self.refuses(calls_in(graph)):
            raise NotImplementedError("no kernel")
        return torch._functorch.aot_autograd.make_boxed_func(graph.forward)


def chain(x):
    return x.abs().neg().exp().sin().cos().tanh().relu().sqrt()


def run_and_list_warnings(function, x):
    with warnings.catch_warnings(record=True, action="always") as seen:
        results = [function(x) for _ in range(2)]
    return results, [str(warning.message) for warning in seen if "vartrack" in str(warning.message)]


def test_graph_breaks_at_the_operator_that_cannot_be_traced():
    @torch.compiler.allow_in_graph
    def awkward(x):
        if type(x).__name__ == "FunctionalTensor":
            raise NotImplementedError("not functional")
        return x * 2

    def f(x):
        return awkward(awkward(x.sin()).cos()).exp()

    backend, x = CountingBackend("aot_eager"), torch.ones(2)
    results, told = run_and_list_warnings(vartrack.compile(f, backend=backend), x)
    assert all(torch.equal(result, f(x)) for result in results)
    assert len(told) == 1 and "NotImplementedError: not functional" in told[0]
    assert backend.runs == 6
    with pytest.raises(vartrack.BackendError, match="not functional"):
        vartrack.compile(f, backend="aot_eager", fullgraph=True)(x)


def test_error_that_names_no_node_is_found_by_halving():
    backend, x = Failing(lambda calls: "neg.default" in calls), torch.ones(2)
    results, told = run_and_list_warnings(vartrack.compile(chain, backend=backend), x)
    assert all(torch.equal(result, chain(x)) for result in results)
    assert len(told) == 1 and "no kernel" in told[0]
    assert backend.taken == ["abs", "exp", "sin", "cos", "tanh", "relu", "sqrt"]


def test_backend_that_takes_nothing_is_soon_left_alone():
    def f(x):
        for _ in range(50):
            x = chain(x)
        return x

    backend, x = Failing(lambda calls: True), torch.ones(2)
    results, told = run_and_list_warnings(vartrack.compile(f, backend=backend), x)
    assert all(torch.equal(result, f(x)) for result in results)
    assert len(told) == 1 and backend.offers < 20


def test_users_own_compiler_under_aot_autograd_is_an_error():
    with pytest.raises(vartrack.BackendError, match="no kernel"):
        vartrack.compile(chain, backend=aot_autograd(fw_compiler=Failing(lambda calls: True).compile))(torch.ones(2))


@pytest.fixture
def without_lowering(monkeypatch):
    from torch._inductor import config, lowering

    def refuse(*args):
        raise NotImplementedError("no lowering")

    with config.patch(fx_graph_cache=False):
        yield lambda operator: monkeypatch.setitem(lowering.lowerings, operator, refuse)


def test_graph_breaks_at_the_operator_that_inductor_cannot_lower(without_lowering):
    without_lowering(torch.ops.aten.erf.default)
    x = torch.ones(2)
    with vartrack.watch() as seen:
        results, told = run_and_list_warnings(vartrack.compile(lambda x: x.neg().erf().abs().sin().cos().exp()), x)
    torch.testing.assert_close(results[1], x.neg().erf().abs().sin().cos().exp())
    assert len(told) == 1 and "no lowering" in told[0]
    assert [calls_in(graph) for graph in seen.graphs] == [["neg"], ["abs", "sin", "cos", "exp"]]


def test_backward_graph_that_inductor_cannot_compile_runs_as_it_is(without_lowering):
    without_lowering(torch.ops.aten.cos.default)
    f, x = vartrack.compile(lambda x: x.sin().sum()), torch.ones(2, requires_grad=True)
    results, told = run_and_list_warnings(lambda x: torch.autograd.grad(f(x), x)[0], x)
    torch.testing.assert_close(results[1], x.cos())
    assert len(told) == 1 and "no lowering" in told[0]


def attribute(owner, name, value):
    return lambda: changed(lambda: getattr(owner, name), lambda new: setattr(owner, name, new), value)


SETTINGS = {
    "threads": lambda: changed(torch.get_num_threads, torch.set_num_threads, torch.get_num_threads() + 1),
    "cuda_matmul": attribute(torch.backends.cuda.matmul, "fp32_precision", "tf32"),
    "mkldnn_matmul": attribute(torch.backends.mkldnn.matmul, "fp32_precision", "bf16"),
    "mkldnn_conv": attribute(torch.backends.mkldnn.conv, "fp32_precision", "bf16"),
    "fp16_reduction": attribute(torch.backends.cuda.matmul, "allow_fp16_reduced_precision_reduction", False),
    "bf16_reduction": attribute(torch.backends.cuda.matmul, "allow_bf16_reduced_precision_reduction", False),
    "fp16_accumulation": attribute(torch.backends.cuda.matmul, "allow_fp16_accumulation", True),
    "cudnn": attribute(torch.backends.cudnn, "enabled", False),
    "mkldnn": attribute(torch.backends.mkldnn, "enabled", False),
    "fill_uninitialized_memory": attribute(torch.utils.deterministic, "fill_uninitialized_memory", False),
    "deterministic_warn_only": lambda: changed(
        torch.is_deterministic_algorithms_warn_only_enabled,
        lambda value: torch.use_deterministic_algorithms(False, warn_only=value),
        True,
    ),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_setting_that_a_backend_bakes_in_is_guarded(name):
    backend, x = CountingBackend(), torch.ones(2)
    f = vartrack.compile(lambda x: x + 1, backend=backend)
    f(x), f(x)
    with SETTINGS[name](), vartrack.watch() as seen:
        f(x)
    f(x)
    assert backend.graphs == 2
    assert seen.recompile_reasons[0].found.startswith(f"{name}=")


def test_choice_of_attention_kernel_is_guarded_only_where_there_is_attention():
    backend, q = CountingBackend(), torch.ones(1, 2, 3, 4)
    attend = vartrack.compile(lambda q: torch.ops.aten.scaled_dot_product_attention(q, q, q), backend=backend)
    add = vartrack.compile(lambda q: q + 1, backend=backend)
    for kernel in (SDPBackend.FLASH_ATTENTION, SDPBackend.MATH):
        with sdpa_kernel(kernel):
            attend(q), add(q)
    assert backend.graphs == 3


def test_threads_are_added_between_the_passes():
    script = (
        "import os, torch, vartrack\n"
        "f, gain = vartrack.compile(lambda x, gain: (x * gain).sum()), torch.ones((), requires_grad=True)\n"
        "for late in (1, 16):\n"
        "    torch.set_num_threads(os.cpu_count())\n"
        "    loss = f(torch.ones(1 << 20), gain)\n"
        "    torch.set_num_threads(late * os.cpu_count())\n"
        "    loss.backward()\n"
        "print(int(gain.grad) >> 20, int(f(torch.ones(1 << 20), gain)) >> 20)"
    )
    assert run_python("-c", script).stdout == "2 1\n"


def keys_of(function, *calls):
    keys = []

    def backend(module, inputs):
        torch._guards.detect_fake_mode()
        keys.append(torch.compiler.config.cache_key_tag)
        return module

    for args in calls:
        vartrack.compile(function, backend=backend, dynamic=True, isolate_recompiles=True)(*args)
    return keys


def test_cache_key_has_the_guarded_facts_and_nothing_that_is_particular_to_a_call():
    def f(x, settings):
        return x * settings["gain"], "few" if len(x) < 8 else "many"

    def g(other, gain):
        return other * gain, "few" if len(other) < 8 else "many"

    small, again, large = keys_of(f, *[(torch.ones(size), {"gain": size / 2}) for size in (3, 5, 9)])
    assert small == again != large
    assert keys_of(g, (torch.ones(3), 0.5)) == [small]
    assert not torch.compiler.config.cache_key_tag


def test_graph_that_raises_prints_nothing(capfd):
    fast = vartrack.compile(lambda x, index: (x + 1)[index], backend="aot_eager")
    with pytest.raises(IndexError):
        fast(torch.ones(3), torch.tensor([7]))
    assert capfd.readouterr().err == ""


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_fused_optimizer_needs_no_failure_of_the_backend():
    def trained(compile):
        weight = torch.nn.Parameter(torch.ones(3))
        step = compile(torch.optim.AdamW([weight], fused=True).step)
        for _ in range(3):
            weight.grad = weight.detach().sin()
            step()
        return weight

    assert torch.equal(trained(lambda step: vartrack.compile(step, backend="aot_eager")), trained(lambda step: step))
