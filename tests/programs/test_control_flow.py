"""Control flow as operators, and the masks of attention that are built from functions of positions."""

import pytest
import torch
from torch import nn
from torch._dynamo._trace_wrapped_higher_order_op import TransformGetItemToIndex
from torch._higher_order_ops import associative_scan, scan
from torch._higher_order_ops import map as map_rows
from torch.nn.attention.flex_attention import and_masks, create_block_mask

from harness import case
from harness.values import ramp


@pytest.fixture(autouse=True)
def _fresh_dynamo():
    """Outside a compiler, each of these operators starts Dynamo, which would take earlier tests' sizes to vary."""
    torch._dynamo.reset()


@case(min_runs=3, max_graphs=1)
def test_while_loop_runs_as_often_as_the_data_says(compile):
    def f(limit, x):
        def step(count, state):
            return count + 1, {"sum": state["sum"] + x, "last": state["sum"] * 2}

        return torch.while_loop(lambda count, _: count < limit, step, (torch.tensor(0), {"sum": x, "last": -x}))

    f = compile(f)
    return [f(torch.tensor(limit), ramp(3)) for limit in (2, 0, 5)]


@case(max_graphs=1)
def test_while_loop_is_differentiated(compile):
    def f(x):
        return torch.while_loop(lambda i, _: i < 3, lambda i, v: (i + 1, v * gain), (torch.tensor(0), x))[1]

    x, gain = ramp(2, grad=True), torch.tensor([2.0, -1.0], requires_grad=True)
    result = compile(f)(x)
    result.sum().backward()
    return result, x.grad, gain.grad


@case(min_runs=2, max_graphs=1)
def test_while_loop_counts_with_an_int(compile):
    def f(x):
        steps, last = torch.while_loop(lambda _, v: v.sum() < 40, lambda i, v: (i + 1, v * 2 + i), (0, x))
        return steps, last * steps

    f = compile(f)
    return f(torch.ones(2)), f(torch.full((2,), 9.0))


@pytest.mark.skipif(torch.__version__ < "2.13", reason="earlier releases refuse such writes")
@case(min_runs=2, max_graphs=1)
def test_a_decoding_loop_fills_a_cache(compile):
    @torch.no_grad()
    def f(cache, count):
        def step(place, token):
            cache.index_copy_(0, place[None], token[None])
            return place + 1, cache.sum(0)

        _, last = torch.while_loop(lambda place, _: place < count, step, (torch.tensor(0), torch.ones(2)))
        return torch.cond(count > 2, lambda x: x + cache.mul_(2)[0], torch.neg, (last,))

    f, caches = compile(f), [torch.zeros(4, 2) for _ in range(2)]
    return f(caches[0], torch.tensor(3)), f(caches[1], torch.tensor(1)), caches


@case(max_graphs=1)
def test_scan_trains_a_recurrent_cell(compile):
    def f(xs):
        def cell(state, x):
            state = (state @ weight + x).relu()
            return state, {"doubled": state * 2, "total": state.sum()}

        return scan(cell, torch.zeros(2, 2), xs, dim=1, reverse=True)

    xs, weight = torch.arange(12.0).view(2, 3, 2).requires_grad_(), nn.Parameter(torch.tensor([[1.0, -1], [2, 0]]))
    last, outputs = compile(f)(xs)
    (last.sum() + outputs["total"].sum()).backward()
    return last, outputs, xs.grad, weight.grad


@case(min_runs=3, max_graphs=2)
def test_scan_takes_any_length_and_width(compile):
    f = compile(lambda xs: scan(lambda total, x: (total + x, total * len(x)), xs[0], xs))
    return [f(ramp(length, width)) for length, width in ((2, 3), (4, 5), (7, 2))]


@case(max_graphs=1)
def test_map_takes_trees_and_further_arguments(compile):
    def f(xs, ys, gain):
        return map_rows(lambda row, gain, count: [row["x"] * gain + count, row["y"].sum()], {"x": xs, "y": ys}, gain, 2)

    return compile(f)(ramp(3, 2), ramp(2, 3).T, ramp(2))


@case(max_graphs=1)
def test_associative_scan_solves_a_linear_recurrence(compile):
    def combine(earlier, later):
        return earlier[0] * later[0], earlier[1] * later[0] + later[1]

    f = compile(lambda a, b: associative_scan(combine, (a, b), dim=1, combine_mode="generic")[1])
    a, b = torch.full((2, 5), 2.0, requires_grad=True), torch.arange(10.0).view(2, 5)
    states = f(a, b)
    states.sum().backward()
    return states, a.grad


@case(min_runs=2, max_graphs=1)
def test_a_block_mask_is_built_from_document_ids(compile):
    def f(documents):
        visible = and_masks(lambda b, h, q, k: documents[b, q] == documents[b, k], lambda b, h, q, k: q >= k)
        mask = create_block_mask(visible, 2, None, 6, 6, "cpu", BLOCK_SIZE=2)
        return mask.as_tuple()[:-1], mask.to_dense()

    f, positions = compile(f), torch.arange(12).view(2, 6)
    return f(positions // 4), f(positions // 3)


@case(min_runs=2, max_graphs=1)
def test_a_bias_is_gathered_under_vmap_and_trained(compile):
    def f(table):
        places = torch.arange(3)
        with TransformGetItemToIndex():
            by_column = torch.vmap(lambda row, column: table[1, (row - column).abs()], (None, 0))
            return torch.vmap(by_column, (0, None))(places, places)

    f, table = compile(f), ramp(2, 3, grad=True)
    results = f(table), f(table)
    results[0].sum().backward()
    return results, table.grad
