"""Sizes and numbers that vary from call to call, within a bound on recompilation.

PYTEST_DONT_REWRITE, since an assert statement here is part of its program.
"""

import importlib

import torch
from torch import nn

import vartrack
from harness import CountingBackend, case
from harness.values import numbered


@case(min_runs=12, max_graphs=2)
def test_batch_size_varies(compile):
    f = compile(nn.Sequential(nn.Linear(4, 3), nn.ReLU()))
    return [f(numbered(n, 4)) for n in range(2, 14)]


@case(min_runs=6, max_graphs=3)
def test_two_dimensions_vary_in_turn(compile):
    f = compile(lambda x: x.reshape(x.shape[0] * x.shape[1]) / x.size(1))
    return [f(numbered(*sizes)) for sizes in ((2, 3), (4, 3), (5, 3), (5, 6), (7, 2), (3, 3))]


@case(min_runs=6, max_graphs=4)
def test_sizes_zero_and_one(compile):
    f = compile(lambda x: (x.squeeze(0) + 1, x.squeeze(0).dim(), x.sum(0), bool(len(x))))
    return [f(numbered(n, 2)) for n in (3, 4, 1, 0, 5, 1)]


@case(min_runs=5, max_graphs=3)
def test_size_one_starts_to_broadcast(compile):
    f = compile(lambda a, b: (a + b, (a + b).shape))
    return [f(numbered(m), numbered(n)) for m, n in ((2, 2), (3, 3), (1, 4), (5, 5), (1, 6))]


@case(min_runs=12, max_graphs=4)
def test_branches_on_a_size(compile):
    def f(x):
        if x.shape[0] > 8:
            return x * 2
        return x + 1 if len(x) % 2 else x - 1

    f = compile(f)
    return [f(numbered(n)) for n in range(2, 14)]


@case(min_runs=10, max_graphs=2)
def test_size_arithmetic_is_returned_as_python_numbers(compile):
    def f(x):
        n = x.shape[0]
        return x[: n // 2] * n, -n // 3, -n % 3, n / 4, max(n, 7), x.shape

    f = compile(f)
    return [f(numbered(n)) for n in range(4, 14)]


@case(min_runs=12, max_graphs=2)
def test_int_argument_varies(compile):
    f = compile(lambda x, n: (x * n, n + 1))
    return [f(numbered(3), n) for n in (2, 3, 4, 5, 6, 7, 8, 9, 10, -4, 2**40, 11)]


@case(min_runs=4)
def test_int_argument_outgrows_64_bits(compile):
    f = compile(lambda x, n: (x + n * n % 7, n * n))
    return [f(numbered(3), n) for n in (2, 3, 2**40, 2**70)]


@case(min_runs=12, max_graphs=2)
def test_float_argument_varies(compile):
    f = compile(lambda x, rate: (x * rate, rate / 3))
    return [f(numbered(3), 0.1 * step) for step in range(1, 13)]


@case(min_runs=12, max_graphs=2)
def test_cache_grows_by_one_row(compile):
    def f(state, x):
        state["rows"] = torch.cat([state["rows"], x])
        return state["rows"].mean(0)

    f, state = compile(f), {"rows": numbered(2, 3)}
    return [f(state, numbered(1, 3) + step) for step in range(12)], state


@case(min_runs=4, max_graphs=1)
def test_dynamic_true_compiles_once(compile):
    f = compile(lambda x: (x @ x.t()).softmax(-1) * x.shape[1], dynamic=True)
    return [f(numbered(*sizes) / 10) for sizes in ((2, 3), (4, 5), (7, 2), (3, 3))]


@case(min_runs=3, max_graphs=2)
def test_dynamic_true_with_sizes_equal_by_chance(compile):
    f = compile(lambda a, b: (a.sum() * len(b), torch.ones(len(b)), len(a) - len(b)), dynamic=True)
    return [f(numbered(m), numbered(n)) for m, n in ((3, 3), (4, 6), (7, 2))]


@case(whole=False, min_runs=2)
def test_assert_on_a_size_holds_for_every_call(compile):
    def f(x):
        assert x.shape[0] % 4 == 0, "rows come in fours"
        return x + 1

    f = compile(f, dynamic=True)
    seen = []
    for rows in (8, 12, 6):
        try:
            seen.append(f(numbered(rows)))
        except AssertionError as error:
            seen.append(error)
    return seen


@case(min_runs=12, max_graphs=3)
def test_module_counts_its_own_calls(compile):
    class Counted(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.calls = 0

        def forward(self, x):
            self.calls += 1
            return x * 2

    module = Counted()
    f = compile(module)
    return [f(numbered(2)) for _ in range(12)], module.calls


@case(min_runs=12, max_graphs=2)
def test_float_argument_follows_a_schedule(compile):
    def step(weight, grad, rate):
        return weight - rate * grad

    step, weight = compile(step), numbered(3)
    for index in range(12):
        weight = step(weight, numbered(3) + 1, 0.75 - index / 32)
    return weight


def marked(mark, rows):
    tensor = numbered(rows, 3)
    getattr(importlib.import_module("torch._dynamo"), mark)(tensor, 0)
    return tensor


@case(min_runs=4, max_graphs=1)
def test_a_size_marked_dynamic_varies_from_the_first_call(compile):
    f = compile(lambda x: x.sum(0) / x.shape[0], dynamic=False)
    return [f(marked("mark_dynamic", rows)) for rows in range(2, 6)]


def test_a_size_marked_static_never_varies():
    backend = CountingBackend()
    f = vartrack.compile(lambda x: x.sum(0), backend=backend, dynamic=True)
    for rows in range(2, 6):
        assert torch.equal(f(marked("mark_static", rows)), numbered(rows, 3).sum(0))
    assert backend.graphs == 4
