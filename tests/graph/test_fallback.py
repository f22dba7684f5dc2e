"""Operators that have no native rule are inferred on FakeTensors, unnoticed by the program."""

import logging
import operator
import subprocess
import sys
import warnings

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from graph.differential import MODES, compare
from vartrack import _C

Tensor = torch._C.TensorBase


def ones(*sizes, **options):
    return torch.ones(sizes, **options)


def infer(function, *args, **kwargs):
    return _C.infer(function, args, kwargs, "static", True)


CALLS = {
    "new tensor": lambda n: (torch.kron, [ones(n, 3), ones(3, 2, requires_grad=True)], {}),
    "view": lambda n: (torch.diagonal, [ones(n, n + 2)], {"offset": 1}),
    "argument itself": lambda n: (torch.resolve_conj, [ones(n)], {}),
    "named tuple": lambda n: (torch.aminmax, [ones(n, 3)], {"dim": 0}),
    "property": lambda n: (Tensor.real, [ones(n, dtype=torch.complex64)], {}),
    "in place": lambda n: (Tensor.cumsum_, [ones(n), 0], {}),
    "out": lambda n: (torch.add, [ones(n), 1], {"out": ones(n)}),
    "random": lambda n: (torch.bernoulli, [ones(n) / 2], {}),
    "overload": lambda n: (torch.ops.aten.mm.default, [ones(n, 3), ones(3, 2)], {}),
    "operator": lambda n: (operator.lshift, [ones(n, dtype=torch.int64), 1], {}),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", CALLS)
def test_answer_and_remembered_answer_agree_with_eager(name, mode):
    for _ in range(2):
        function, args, kwargs = CALLS[name](4)
        before = sum(_C.inference_counts()[1].values())
        assert "break" not in compare(function, args, kwargs, mode)
        assert sum(_C.inference_counts()[1].values()) == before + 1


@pytest.mark.parametrize("name", CALLS)
def test_symbolic_answer_covers_the_sizes_that_it_claims(name):
    function, args, kwargs = CALLS[name](4)
    resized = [CALLS[name](size)[1:] for size in (2, 7)]
    assert "break" not in compare(function, args, kwargs, sizes="symbolic", resized=resized)


def test_assumptions_are_read_back():
    report = _C.infer(torch.ops.aten.mm.default, (ones(2, 3), ones(3, 4)), {}, "symbolic", True)
    assert len(report["assumptions"]) == 1 and "==" in report["assumptions"][0]


@pytest.mark.parametrize(
    ("function", "args", "reason"),
    [
        (torch._C._nn.one_hot, (ones(3, dtype=torch.long),), "data-dependent-shape"),
        (torch.equal, (ones(3), ones(3)), "tensor-data"),
        (torch.kron, (ones(3), "text"), "operation-fails"),
        (torch.ops.aten.mm.default, (ones(2, 3), ones(4, 5)), "operation-fails"),
    ],
)
def test_failure_is_a_break_and_is_not_logged(function, args, reason, caplog, capfd):
    with caplog.at_level(logging.WARNING):
        assert infer(function, *args)["break"] == reason
    assert not caplog.records and capfd.readouterr() == ("", "")


def test_batch_norm_in_training_writes_its_statistics():
    args = ones(4, 3), ones(3), ones(3), ones(3), ones(3)
    for function, tail in ((torch.batch_norm, [False]), (torch.native_batch_norm, [])):
        assert infer(function, *args, True, 0.1, 1e-5, *tail)["written"] == [4, 5]
        assert infer(function, *args, False, 0.1, 1e-5, *tail)["written"] == []


def test_change_of_metadata_writes_no_data():
    report = infer(Tensor.as_strided_, ones(4), (2, 2), (2, 1))
    assert report["written"] == [] and report["changed"][1]["sizes"] == (2, 2)


def test_custom_operator_is_opaque_whatever_its_name():
    @torch.library.custom_op("vartrack_fallback::add", mutates_args=())
    def add(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        raise AssertionError("must not run")

    add.register_fake(lambda x, y: x.new_empty(7))
    report = infer(torch.ops.vartrack_fallback.add, ones(2), ones(2))
    assert report["opaque"] and report["result"]["sizes"] == (7,)


def test_program_sees_nothing():
    seen = []

    class Functions(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            seen.extend([func] * any(type(arg) not in (torch.Tensor, int) for arg in args))
            return func(*args, **(kwargs or {}))

    class Dispatches(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            seen.append(func)
            return func(*args, **(kwargs or {}))

    x, cube, state = ones(11, requires_grad=True), ones(2, 3, 11), torch.get_rng_state()
    hooks = torch.autograd.graph.saved_tensors_hooks(seen.append, seen.append)
    with warnings.catch_warnings(record=True, action="always") as caught, Functions(), Dispatches(), hooks:
        reports = infer(torch.digamma, x), infer(torch.randperm, 11), infer(Tensor.T, cube)
    assert [report["random"] for report in reports] == [False, True, False]
    assert not seen and not caught and torch.equal(state, torch.get_rng_state())


def test_native_rules_import_nothing_heavy():
    program = (
        "import sys, torch, vartrack._C as C\n"
        "assert C.infer(torch.max, (torch.ones(2, 3), 0), {}, 'symbolic', True)['result']\n"
        "assert not {'sympy', 'torch._dynamo'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
