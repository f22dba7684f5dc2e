"""Sizes and numbers that come from the data of tensors stay in the graph, whatever they turn out to be."""

import math
import random
import warnings

import pytest
import torch
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import vartrack
from harness import CountingBackend, same_as_eager
from harness.values import ramp

# All, some, one and none of the elements are positive.
BATCHES = [torch.tensor(row) for row in ([1.0, 2, 3, 4], [3.0, -1, 2, -2], [-1.0, -2, 4, 0], [-1.0, -2, -3, 0])]


def outcome(f, *args):
    try:
        return f(*args)
    except Exception as error:
        return type(error), str(error)


def on_batches(f):
    def story(compile):
        compiled = compile(f)
        return [outcome(compiled, x.clone()) for x in BATCHES]

    return story


def count(x):
    return (x > 0).sum().item()


def write_after_reading(x):
    total = x.sum()
    number = total.item()
    total.add_(100)
    return x * number, total


def split_by_sign(x):
    sizes = torch.stack([(x > 0).sum(), (x <= 0).sum()]).tolist()
    return [part.sum() for part in x.split(sizes)], sizes


def asserted(x):
    if not (x > -3).all():
        raise AssertionError("too small")
    if x.sum() > 9 or x.isnan().any():
        raise ValueError(f"the sum is {x.sum():.1f}" if x.dim() else "no dimensions")
    return x + 1


def checked_number(x):
    if count(x) == 1:
        raise KeyError("one")
    return x * 2


def written_then_refused(x):
    x.add_(1)
    if (x > 4).any():
        raise ValueError(x.tolist())
    return x * 2


WHOLE = {
    "mask": lambda x: (x[x > 0] * 2, x.outer(x)[x > 0].t().sum(1), x.outer(x)[:, x > 0]),
    "two masks": lambda x: x[x > 0] + x.flip(0)[x > 0],
    "mask of two dimensions": lambda x: x.view(2, 2)[x.view(2, 2) > 0].mean(),
    "nonzero": lambda x: ((x > 0).nonzero(), x.view(2, 2).relu().nonzero(as_tuple=True), torch.where(x > 0)),
    "unique": lambda x: torch.unique(x.relu(), return_inverse=True, return_counts=True),
    "runs": lambda x: torch.stack([x, x]).sign().unique_consecutive(dim=-1, return_counts=True),
    "rows": lambda x: (rows := torch.stack([x, -x]).view(2, 2, 2).sign().unique(dim=2), rows.stride()),
    "repeat_interleave": lambda x: x.repeat_interleave(x.relu().long()).cumsum(0),
    "masked_select": lambda x: torch.cat([x.masked_select(x > 0), x]),
    "bincount": lambda x: x.abs().long().bincount() + 1,
    "length": lambda x: (len(x[x > 0]), x[x > 0].shape, x / max(x[x > 0].numel(), 1)),
    "size": lambda x: (torch.ones(count(x), 2), torch.arange(count(x)), x[: count(x)], x[count(x) - 2 :]),
    "tensor as a size": lambda x: torch.arange((x > 0).sum()),
    "index": lambda x: x[count(x) - 1] + 1,
    "arithmetic": lambda x: (x + count(x) * 3 // 2, count(x) % 2, count(x) > 1, count(x) / 8),
    "float": lambda x: (x * x.max().item(), x - (x.sum().item() * 0.5 + 1), x.min().item() ** 2),
    "float functions": lambda x: x * math.sqrt(abs(float(x.sum()))) + max(x[0].item(), 2.0) + int(x.mean()),
    "bool": lambda x: (bool(x.sum() > 1), torch.equal(x, x.abs()), x.allclose(x.relu()), x + (x[0] > 0).item()),
    "input": lambda x: (x.tolist(), x * x.tolist()[1]),
    "nested list": lambda x: ((x + 1).view(2, 1, 2).tolist(), (x > 0).tolist(), x[:0].tolist()),
    "write after reading": write_after_reading,
    "split": split_by_sign,
    "assignment": lambda x: x.index_put((torch.where(x > 0)[0],), x[x > 0] * 2),
}

# For some batch, eager code raises or gives a result of another rank.
WITH_CHECKS = {
    "max of none": lambda x: x[x > 0].max(),
    "first of none": lambda x: x[x > 0][0] * 2,
    "index past the end": lambda x: x[count(x)] + 1,
    "negative size": lambda x: torch.ones(count(x) - 1),
    "sizes that differ": lambda x: x[x > 0] + x,
    "view": lambda x: x[x > 0].view(-1, 2),
    "division": lambda x: x + 4 // count(x) + 1 / x[3].neg().item(),
    "root": lambda x: x * math.sqrt(x.sum().item()),
    "int of nan": lambda x: x + int(x.sqrt().sum()),
    "item of several": lambda x: x[x > 0].item(),
    "assert": asserted,
    "raise on a number": checked_number,
    "written then refused": written_then_refused,
    "check": lambda x: (torch._check(count(x) < 4, lambda: "all"), x + 1),
}

NEEDING_VALUES = {
    "branch": lambda x: x + 1 if count(x) > 1 else x - 1,
    "squeeze": lambda x: (x > 0).nonzero().squeeze() + 1,
    "loop": lambda x: [row * 2 for row in x[x > 0]],
    "range": lambda x: [x + step for step in range(count(x))],
    "list index": lambda x: x * [1, 2, 3, 4, 5][count(x)],
    "key": lambda x: x * {0: 1}.get(count(x), 2),
    "sort key": lambda x: x * sorted([1, 2], key=lambda n: abs(count(x) - n))[0],
    "text": lambda x: (x + 1, f"{x.sum().item():.2f} of {count(x)}"),
    "bits": lambda x: x + (count(x) & 1),
}


@pytest.mark.parametrize("name", WHOLE)
def test_one_graph_serves_all_data(name):
    same_as_eager(on_batches(WHOLE[name]), min_runs=len(BATCHES), max_graphs=1, tolerance=1e-6)


@pytest.mark.parametrize("name", WITH_CHECKS)
def test_a_check_that_fails_gives_what_eager_does(name):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        same_as_eager(on_batches(WITH_CHECKS[name]), tolerance=1e-6)


@pytest.mark.parametrize("name", NEEDING_VALUES)
def test_code_that_needs_the_value_breaks(name):
    same_as_eager(on_batches(NEEDING_VALUES[name]), whole=False)


def test_without_breaks_a_shape_that_depends_on_data_is_checked():
    f = vartrack.compile(NEEDING_VALUES["squeeze"], backend=CountingBackend(), fullgraph=True)
    for x in BATCHES:
        torch.testing.assert_close(f(x), NEEDING_VALUES["squeeze"](x))


def test_a_check_that_only_the_graph_needs_gives_way_to_a_break():
    def f(x):
        return x[x > 0] + x

    counter = CountingBackend()
    compiled = vartrack.compile(f, backend=counter)
    for x in (BATCHES[0], BATCHES[2], BATCHES[2]):
        runs = counter.runs
        torch.testing.assert_close(compiled(x), f(x))
    assert counter.runs == runs + 2 and set(vartrack.stats().graph_breaks) == {"data-dependent-shape"}


@pytest.mark.parametrize("lay_out", [torch.Tensor.contiguous, torch.flatten])
@pytest.mark.parametrize("written", [0, 1])
def test_a_copy_is_a_view_where_the_size_is_one(lay_out, written):
    def f(x):
        rows = torch.stack([x, x], 1)[x > 0]
        both = rows, lay_out(rows.t())
        both[written].add_(1)
        return both[1 - written] * 2

    same_as_eager(on_batches(f), whole=False, backend="aot_eager")


def count_is_length(x, y):
    if count(x) != len(y):
        raise ValueError("another number")
    return y * 2


@pytest.mark.parametrize("f", [count_is_length, lambda x, y: x[x > 0] * y])
def test_a_check_against_a_size_that_varies_survives_the_backend(f):
    def story(compile):
        compiled, results = compile(f, dynamic=True), []
        for batch in BATCHES[1:]:
            x, y = batch.clone().requires_grad_(), ramp(2).requires_grad_()
            results.append((outcome(lambda x, y: compiled(x, y).sum().backward(), x, y), x.grad, y.grad))
        return results

    same_as_eager(story, backend="aot_eager")


@pytest.mark.parametrize("other", [len, lambda y: y.item()])
def test_a_check_of_a_number_in_an_input_survives_the_backend(other):
    def f(number, y, x):
        if number.item() != other(y):
            raise ValueError("another number")
        return x * 2

    def story(compile):
        compiled, y = compile(f, dynamic=True), ramp(2) if other is len else torch.tensor(2)
        return [outcome(compiled, torch.tensor(number), y, ramp(3)) for number in (2, 3)]

    same_as_eager(story, backend="aot_eager")


def test_results_share_memory_where_one_row_is_picked():
    def f(x):
        picked = torch.stack([x, x], 1)[x > 0].t()
        return picked, picked.flatten()

    def story(compile):
        compiled = compile(f)
        pairs = [compiled(x) for x in BATCHES]
        return [(flat.add_(1).tolist(), picked.tolist()) for picked, flat in pairs]

    same_as_eager(story)


def route(x, weight):
    choice, out = x.argmax(-1), torch.zeros_like(x)
    for expert in range(x.shape[1]):
        (rows,) = torch.where(choice == expert)
        out = out.index_add(0, rows, (x[rows] @ weight[expert]).relu())
    return out


def with_backward_inside(x, weight):
    route(x, weight).sum().backward()
    return x * 1


@pytest.mark.parametrize(
    "f", [route, lambda *args: checkpoint(route, *args, use_reentrant=False), with_backward_inside]
)
def test_experts_are_trained(f):
    def story(compile):
        weight, results, compiled = ramp(3, 3, 3).requires_grad_(), [], compile(f)
        for x in (torch.eye(3), torch.ones(3, 3), torch.eye(3)[[0, 0, 2]]):
            weight.grad = None
            compiled(x.requires_grad_(), weight).square().sum().backward()
            results.append((x.grad, weight.grad))
        return results

    same_as_eager(story, min_runs=3, max_graphs=1)


def test_distributions_validate_their_arguments():
    def story(compile):
        f = compile(lambda scale, x: torch.distributions.Normal(0, scale).log_prob(x))
        return [outcome(f, scale, x) for scale, x in zip(BATCHES, BATCHES[::-1], strict=True)]

    same_as_eager(story, min_runs=len(BATCHES), max_graphs=1, tolerance=1e-6)


def test_a_loop_that_reads_in_each_round_is_not_unrolled():
    def f(x):
        losses = []
        for _ in range(300):
            x = x * 0.5 + 1
            losses.append(x.sum().item())
        return losses

    counter = CountingBackend()
    assert vartrack.compile(f, backend=counter)(ramp(2)) == f(ramp(2))
    assert counter.nodes < 50 and counter.runs >= 300


@pytest.mark.runs_once
def test_reading_an_input_needs_no_graph():
    counter = CountingBackend()
    f = vartrack.compile(lambda x: x.item() + 1, backend=counter, fullgraph=True)
    assert [f(torch.tensor(2)), f(torch.tensor(5)), counter.graphs] == [3, 6, 0]


@pytest.mark.parametrize(
    ("f", "graphs"),
    [
        (lambda x: (x * 2).sum(0) + x.t().contiguous().sum(1) / (len(x) + 1), 1),
        (lambda x: x.squeeze() * 2, 2),
        (lambda x: x + 1 if len(x) > 2 else x - 1, 2),
        (lambda x: x + torch.ones(5, 2), 4),
    ],
)
def test_a_size_that_is_marked_unbacked(f, graphs):
    def story(compile):
        compiled, batches = compile(f), [ramp(rows, 2) for rows in (5, 1, 0, 3)]
        for x in batches:
            torch._dynamo.decorators.mark_unbacked(x, 0)
        return [outcome(compiled, x) for x in batches]

    same_as_eager(story, whole=False, min_runs=2, max_graphs=graphs)


STEPS = [
    lambda y, x: y[y > y.mean()],
    lambda y, x: torch.cat([y, x[x < 0]]),
    lambda y, x: y.unsqueeze(1).mul(x).sum(1),
    lambda y, x: y - y.amin(0),
    lambda y, x: y[1:] * 2,
    lambda y, x: y + y.flip(0),
    lambda y, x: y * x[x > 0],
    lambda y, x: y[: count(x)],
    lambda y, x: y.unique() + len(y),
    lambda y, x: y[:, None].squeeze().reshape(-1),
    lambda y, x: y.topk(2).values,
    lambda y, x: functional.pad(y, (0, count(y))),
]


@pytest.mark.parametrize("seed", range(12))
def test_random_chains_of_operators(seed):
    steps = random.Random(seed).choices(STEPS, k=4)

    def f(x):
        y = x[x > 0]
        for step in steps:
            y = step(y, x)
        return y

    same_as_eager(on_batches(f), whole=False, min_runs=0, tolerance=1e-6)
