"""The corners of while_loop, scan, associative_scan, map and cond, against Python's own loops and torch's errors."""

import random

import pytest
import torch
from torch._higher_order_ops import associative_scan, scan
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops.associative_scan import associative_scan_op
from torch.testing import assert_close

import vartrack
from harness import CountingBackend
from harness.values import ramp


def whole(f):
    return vartrack.compile(f, backend=CountingBackend(), fullgraph=True)


def with_gradients(f, *tensors):
    leaves = [tensor.detach().requires_grad_() for tensor in tensors]
    results = f(*leaves)
    return results, torch.autograd.grad(sum(result.sin().sum() for result in results), leaves)


STEPS = [
    lambda state, x, weight: (state * weight + x).tanh(),
    lambda state, x, weight: torch.maximum(state, x) - weight,
    lambda state, x, weight: (state + x * weight).softmax(-1),
]


@pytest.mark.parametrize("seed", range(3))
def test_scan_is_a_loop_over_slices(seed):
    chooser, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    shape = [chooser.randint(1, 4) for _ in range(chooser.randint(2, 3))]
    step, dim, reverse = STEPS[seed % len(STEPS)], chooser.randrange(len(shape) - 1), chooser.random() < 0.5
    xs = torch.randn(shape[::-1], generator=generator).permute(*reversed(range(len(shape))))
    start, weight = torch.randn(2, *xs.select(dim, 0).shape, generator=generator)

    def by_operator(start, xs, weight):
        return scan(lambda state, x: (step(state, x, weight), state * x), start, xs, dim=dim, reverse=reverse)

    def by_hand(state, xs, weight):
        outputs = {}
        for place in sorted(range(shape[dim]), reverse=reverse):
            state, outputs[place] = step(state, xs.select(dim, place), weight), state * xs.select(dim, place)
        # Earlier releases leave the outputs' new dimension in front.
        return state, torch.stack([outputs[place] for place in sorted(outputs)], dim * (torch.__version__ >= "2.13"))

    assert_close(with_gradients(whole(by_operator), start, xs, weight), with_gradients(by_hand, start, xs, weight))


def test_map_differentiates_what_it_closes_over():
    mapped = whole(lambda xs, weight: [map_rows(lambda x: (x @ weight).cos(), xs)])
    tensors = ramp(3, 2), ramp(2, 2)
    assert_close(with_gradients(mapped, *tensors), with_gradients(lambda xs, weight: [(xs @ weight).cos()], *tensors))


def test_operators_nest():
    def halve(x):
        return torch.while_loop(lambda x: x.sum() > 1, lambda x: (x / 2,), (x,))[0]

    def f(xs):
        return map_rows(lambda x: torch.cond(x[0] > 0, halve, torch.neg, (x,)), xs)

    assert whole(f)(torch.tensor([[4.0, 4], [-1, 3], [0.5, 0]])).tolist() == [[0.5, 0.5], [1, -3], [0.5, 0]]


def test_a_loop_indexes_with_its_counter():
    def f(rows, count):
        start = torch.tensor(0), torch.zeros(2)
        return torch.while_loop(lambda i, _: i < count, lambda i, total: (i + 1, total + rows[i]), start)[1]

    f, rows = whole(f), ramp(4, 2)
    for count in (3, 0):
        assert_close(f(rows, torch.tensor(count)), rows[:count].sum(0))


def test_an_int_counter_is_checked_in_each_step():
    def f(rows, count):
        return torch.while_loop(lambda i, _: i < count, lambda i, total: (i + 1, total + rows[i]), (0, torch.zeros(2)))

    rows = ramp(3, 2)
    assert_close(whole(f)(rows, 3), (3, rows.sum(0)))
    with pytest.raises((IndexError, RuntimeError)):
        whole(f)(rows, 4)


def test_a_step_may_have_sizes_from_data_but_not_give_them():
    rows = ramp(3, 3)
    assert_close(whole(lambda xs: map_rows(lambda x: x[x > 0].sum(), xs))(rows), rows.relu().sum(1))
    with pytest.raises(vartrack.Unsupported, match="runtime-value"):
        whole(lambda xs: map_rows(lambda x: x[x > 0], xs))(rows)


def test_what_a_branch_checks_is_not_known_outside_it():
    def f(x):
        count = (x > 0).sum().item()

        def checked(x):
            torch._check(count == 2)
            return x * 2

        return torch.cond(x[0] > 0, checked, torch.neg, (x,)) * count

    with pytest.raises(vartrack.Unsupported, match="in cond_true: it is not known that"):
        whole(f)(torch.tensor([-1.0, 1, 2, 3]))


def test_a_scan_is_batched_and_differentiated_inside_the_graph():
    def f(xs):
        totals = torch.vmap(lambda rows: scan(lambda total, x: (total + x, total * x), rows[0], rows)[0])(xs.detach())
        last, _ = scan(lambda total, x: (total + x * x, total * x), torch.zeros_like(xs[0]), xs)
        return totals, torch.autograd.grad(last.sum(), xs)[0]

    xs = ramp(2, 3, 2, grad=True)
    assert_close(whole(f)(xs), (xs.sum(1) + xs[:, 0], 2 * xs))


def test_the_operators_themselves_can_be_compiled():
    last, outputs = whole(scan)(lambda total, x: (total + x, None), torch.zeros(2), ramp(3, 2))
    assert_close((last, outputs), (ramp(3, 2).sum(0), None))


def test_a_pointwise_associative_scan_is_one_node():
    f = whole(lambda xs: associative_scan_op(lambda a, b: [a + b], [xs], ())[0])
    for shape in ((5, 2), (4, 3), (1, 3)):
        assert_close(f(ramp(*shape)), ramp(*shape).cumsum(0))
    with pytest.raises(vartrack.Unsupported, match="not pointwise"):
        whole(lambda xs: associative_scan_op(lambda a, b: [a.flip(0) + b], [xs], ()))(ramp(4, 2))


def test_an_associative_scan_takes_any_length():
    f = whole(lambda xs: associative_scan(torch.maximum, xs, 0, reverse=True, combine_mode="generic"))
    for length in (1, 2, 7):
        xs = ramp(length, 2).mul(9).sin()
        assert_close(f(xs), xs.flip(0).cummax(0).values.flip(0))


@pytest.mark.runs_once("the operator is left to torch")
def test_a_break_in_a_function_leaves_the_whole_call_to_torch():
    def doubled(x):
        return x * 2

    def f(xs, weight):
        last, rows = scan(lambda state, x: ({"sum": state["sum"] + doubled(x) * weight}, -x), {"sum": xs[0]}, xs)
        return last["sum"], rows, torch.cond(xs.sum() > 0, lambda x: doubled(x) * weight, torch.sin, (xs,))

    expected = with_gradients(f, ramp(3, 2) + 1, ramp(2))
    vartrack.skip(doubled)
    assert_close(with_gradients(vartrack.compile(f, backend=CountingBackend()), ramp(3, 2) + 1, ramp(2)), expected)
    assert vartrack.stats().graph_breaks["subgraph"] == 2


REFUSED = {
    "a state that grows": lambda x: torch.while_loop(lambda v: v.sum() < 9, lambda v: (v.repeat(2),), (x,)),
    "a condition of many values": lambda x: torch.while_loop(lambda v: v < 9, lambda v: (v + 1,), (x,)),
    "an endless loop": lambda x: torch.while_loop(lambda v: True, lambda v: (v + 1,), (x,)),
    "a result that is an input": lambda x: scan(lambda state, row: (state, row + 1), x[0] + 1, x),
    "a write to a row": lambda x: map_rows(lambda row: row.add_(1) * 2, x.clone().requires_grad_().clone()),
    "a predicate that is no number": lambda x: torch.cond(None, torch.sin, torch.cos, (x,)),
    "no rows": lambda x: map_rows(torch.sin, x[:0]),
}


@pytest.mark.runs_once("the operator is left to torch")
@pytest.mark.parametrize("name", REFUSED)
def test_what_torch_refuses_raises_its_error(name):
    with pytest.raises(RuntimeError) as eager:
        REFUSED[name](ramp(3))
    with pytest.raises(eager.type):
        vartrack.compile(REFUSED[name], backend=CountingBackend())(ramp(3))
