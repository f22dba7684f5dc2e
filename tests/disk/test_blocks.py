"""What repeats in a graph is compiled once, and nothing else changes."""

import os
import random

import pytest
import torch
import torch._inductor.config
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

import vartrack
from harness import first_difference
from harness.stories import observe
from vartrack._backends import job
from vartrack._blocks.assembly import _accumulated
from vartrack._blocks.repeats import Run, find_runs


@pytest.fixture(autouse=True)
def _eagers_random_numbers():
    with torch._inductor.config.patch(fallback_random=True):
        yield


def blocks_in(story, **settings):
    """Asserts that the story equals eager, and gives how often each block repeats."""
    expected = observe(story, lambda target: target)
    with vartrack.watch() as seen:
        actual = observe(story, lambda target: vartrack.compile(target, fullgraph=True, **settings))
    assert not first_difference(expected, actual, tolerance=1e-4)
    assert all(block.cache != "not stored" for block in seen.blocks), seen.blocks
    return [block.repeats for block in seen.blocks]


def layer():
    return nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4), nn.Linear(4, 4))


def test_runs_are_found():
    tokens = [0, 1, *[2, 3, 4, 5, 6] * 4, 7, *[8, 9, 10, 11, 8, 9, 10, 12] * 3]
    assert find_runs(tokens, [48] * len(tokens)) == [Run(2, 22, 5), Run(23, 47, 8)]
    # Light calls are taken several repeats at a time.
    assert find_runs([1, 2] * 100, [1] * 200) == [Run(0, 200, 48)]


@torch.no_grad()
def test_another_depth_or_head_compiles_only_what_changed():
    def outcomes(depth, head):
        net = nn.Sequential(nn.Softplus(), *(layer() for _ in range(depth)), head)
        return [block.cache for block in vartrack.explain(net, backend="inductor")(torch.ones(4)).blocks]

    assert outcomes(3, nn.ReLU()) == ["miss"] * 3
    assert outcomes(7, nn.ReLU()) == ["hit"] * 3
    assert outcomes(3, nn.Sigmoid()) == ["hit", "hit", "miss"]


def test_the_option_keeps_the_graph_whole():
    def story(compile):
        return compile(nn.Sequential(*(layer() for _ in range(3))).requires_grad_(False))(torch.ones(4))

    assert (blocks_in(story), blocks_in(story, options={"split_repeats": False})) == ([3], [1])
    with pytest.raises(TypeError, match="split_repeats"):
        vartrack.compile(story, options={"split_repeats": "no"})


def test_a_marked_region_is_a_block_however_small():
    region = torch.compiler.nested_compile_region(lambda x: x.sin() * 2)
    assert 2 in blocks_in(lambda compile: compile(lambda x: region(region(x).cos()))(torch.ones(4)))


def test_varying_sizes_with_modes_and_checkpoints():
    def story(compile):
        layers = nn.ModuleList(layer() for _ in range(4))

        def f(x):
            with torch.autocast("cpu", torch.bfloat16, enabled=False), torch.enable_grad():
                for each in layers:
                    x = checkpoint(each, x, use_reentrant=False) / x.shape[0]
            return x

        f = compile(f)
        with torch.no_grad():
            results = [f(torch.rand(rows, 4, requires_grad=True)) for rows in (3, 5)]
        for result in results:
            result.sum().backward()
        return results, [parameter.grad for parameter in layers.parameters()]

    assert max(blocks_in(story, dynamic=True)) >= 2


@pytest.mark.parametrize("hold", [None, lambda t: t, lambda t: t[1:], torch.Tensor.detach])
def test_gradients_are_summed_in_place_only_where_nobody_sees_it(hold):
    box = [torch.ones(3)]
    held = hold and hold(box[0])
    total = _accumulated(box, torch.ones(3))
    assert total.tolist() == [2, 2, 2]
    assert total is box[0] if hold is None else held.eq(1).all()


def test_an_optimizers_update_repeats():
    def story(compile):
        parameters = [nn.Parameter(torch.rand(4)) for _ in range(16)]
        optimizer = torch.optim.Adam(parameters, foreach=False)
        for parameter in parameters:
            parameter.grad = torch.rand(4)
        optimizer.step()
        compile(optimizer.step)()
        return parameters

    assert max(blocks_in(story)) >= 2


# Each takes the running tensor, its layer's weight and buffer, and a list for further results.
STEPS = (
    lambda x, weight, buffer, results: x.tanh(),
    lambda x, weight, buffer, results: F.dropout(x, 0.3),
    lambda x, weight, buffer, results: x + torch.rand(4),
    lambda x, weight, buffer, results: (x * 2).add_(1),
    lambda x, weight, buffer, results: x.t(),
    lambda x, weight, buffer, results: x + buffer.mul_(0.5),
    lambda x, weight, buffer, results: (buffer[1:].add_(x.detach()[0, 1:]), x)[1],
    lambda x, weight, buffer, results: (results.append(x.sum(0)), x)[1],
    lambda x, weight, buffer, results: (results.append(x[0]), x)[1],
    lambda x, weight, buffer, results: x * results[0],
    lambda x, weight, buffer, results: x + (x.detach() @ weight).detach(),
    lambda x, weight, buffer, results: (torch.rand(2), x)[1],
)


def random_story(seed):
    choose = random.Random(seed)
    steps, depth, shares = choose.sample(STEPS, 4), choose.randint(3, 4), choose.random() < 0.3

    def story(compile):
        weights = [torch.rand(4, 4).sub(0.5).requires_grad_() for _ in range(1 if shares else depth)]
        buffers = [torch.rand(4) for _ in weights]

        def f(x):
            results = [x.cos()]
            for number in range(depth):
                weight, buffer = weights[number % len(weights)], buffers[number % len(weights)]
                x = x @ weight @ weight.t() @ weight
                for step in steps:
                    x = step(x, weight, buffer, results)
            return [*results, x]

        results = compile(f)(x := torch.rand(4, 4, requires_grad=True))
        used = [*random.Random(seed).sample(results, 2), results[-1]][: 1 + seed % 3]
        sum(result.sum() for result in used).backward()
        return results, x.grad, [weight.grad for weight in weights], buffers, torch.rand(1)

    return story


@pytest.mark.parametrize("seed", range(int(os.environ.get("VARTRACK_TEST_BLOCKS", 6))))
def test_random_graphs_with_repeats(seed, monkeypatch):
    if seed % 2:
        # Each piece is then an autograd node of its own.
        monkeypatch.setattr(job, "_bucket_bytes", lambda request: 1 << 30)
    assert max(blocks_in(random_story(seed))) >= 2
