"""Older and defensive ways of using torch, which need no break."""

import random
import warnings

import numpy as np
import pytest
import torch

from harness import case, same_as_eager
from harness.snippets import snippet_same_as_eager
from harness.stages import attempt
from harness.values import gradients, ramp, vector


@pytest.mark.parametrize(
    "convert",
    [
        lambda net, x: net.to(x.dtype),
        lambda net, x: net.to(x),
        lambda net, x: net.to(device="cpu", dtype=torch.float32, non_blocking=True),
        lambda net, x: net.float().cpu(),
    ],
)
def test_a_conversion_that_changes_nothing(convert):
    def story(compile):
        net = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
        f, held = compile(lambda x: convert(net, x)(x)), list(net.parameters())
        for _ in range(3):
            f(ramp(3, 2)).pow(3).sum().backward()
        return gradients(net), net.state_dict(), held, list(net.parameters())

    same_as_eager(story, min_runs=3, max_graphs=2, tolerance=1e-4)


@case(whole=False)
def test_a_conversion_that_changes_the_dtype(compile):
    net = torch.nn.Linear(2, 2)
    f = compile(lambda x: net.to(x.dtype)(x))
    return f(ramp(2)), f(ramp(2).double()), f(ramp(2).double()), net.weight


@pytest.mark.parametrize(
    "snippet",
    [
        "torch.LongTensor(range(3)), torch.FloatTensor(range(1, 7, 2)), torch.Tensor(range(0))",
        "_x.type(torch.LongTensor), _x.type(torch.FloatTensor) is _x, _x.type(torch.BoolTensor, non_blocking=True)",
        "torch.Tensor(), torch.LongTensor(), torch.BoolTensor()",
        "torch.Tensor(torch.ones(2, 3).shape).zero_(), torch.IntTensor(_x.size()).zero_()",
        "y = torch.Tensor(_x); y.add_(1); _x, y is _x, torch.FloatTensor(_x), torch.Tensor(_x.long())",
        "torch.Tensor(np.arange(3)), torch.LongTensor(np.linspace(0, 3, 3)), torch.DoubleTensor(np.ones((2, 1)))",
    ],
)
def test_legacy_constructors(snippet):
    snippet_same_as_eager(snippet, {"np": np, "torch": torch})


@pytest.mark.parametrize(
    "snippet",
    [
        "torch.LongTensor(_x)",
        "torch.Tensor(np.array(3.0))",
        "array = np.zeros(2, np.float32); torch.Tensor(array).add_(1); array.tolist()",
    ],
)
def test_legacy_constructors_that_are_left_to_torch(snippet):
    snippet_same_as_eager(snippet, {"np": np, "torch": torch}, whole=False)


@case(min_runs=3, max_graphs=1)
def test_arrays_are_indices(compile):
    def f(x, rows):
        y = x * 2
        y[rows, 0] = 7
        return y[rows], y[:, np.array([2, 0], np.int32)], y[np.arange(3) > 0].sum(0)

    f = compile(f)
    return [attempt(f, ramp(3, 3), np.array(rows)) for rows in ([0, 2], [1, 1], [0, 9], [-1, 0])]


@pytest.mark.parametrize("seed", range(12))
def test_covariances(seed):
    def f(x, options):
        return torch.cov(x, **options), x.corrcoef()

    def story(compile):
        draw, g = random.Random(seed), compile(f)
        x = torch.randn(draw.choice([(5,), (1, 5), (3, 5)]), requires_grad=True)
        options = {"correction": draw.randint(0, 2), "fweights": torch.randint(1, 4, (5,)), "aweights": torch.rand(5)}
        options = dict(draw.sample(list(options.items()), seed % 4))
        results = g(x, options)
        return results, torch.autograd.grad(sum(each.sum() for each in results), x)

    same_as_eager(story, max_graphs=1, tolerance=1e-4)


@case(whole=False)
def test_covariances_that_torch_refuses_or_warns_of(compile):
    f = compile(lambda x, weights: torch.cov(x + 1, fweights=weights))
    given = ([1, 2, 1], [1, -1, 1], [0, 0, 0], [0, 1, 0], [1, 2], [1.0, 2.0, 1.0])
    with warnings.catch_warnings(record=True, action="always") as log:
        results = [attempt(f, ramp(2, 3), torch.tensor(weights)) for weights in given]
        return results, f(ramp(2, 1), None), [str(each.message) for each in log]


@case(max_graphs=1)
def test_combinations_have_a_known_size(compile):
    def f(x):
        results = [torch.combinations(x), torch.combinations(x, 3, True), torch.combinations(x, r=4)]
        return results, [len(each) > 1 for each in results]

    return compile(f)(vector())


def determinism():
    return torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()


@pytest.fixture
def restored_determinism():
    yield
    torch.use_deterministic_algorithms(False)


@pytest.mark.usefixtures("restored_determinism")
def test_determinism_around_operators(torch_backend):
    def f(x, index):
        before = torch.are_deterministic_algorithms_enabled()
        torch.use_deterministic_algorithms(True, warn_only=True)
        inside, unset = determinism(), torch.empty(2).isnan()
        y = torch.zeros(2).scatter_add(0, index, x)
        torch.use_deterministic_algorithms(before)
        return y + 1, inside, unset

    def story(compile):
        g = compile(f)
        return [(g(vector(), torch.tensor([0, 1, 0])), determinism()) for _ in range(2)]

    same_as_eager(story, min_runs=2, max_graphs=None if torch_backend else 1)


@pytest.mark.usefixtures("restored_determinism")
def test_determinism_stays_on_and_refuses_an_operator():
    def f(x):
        y = x + 1
        torch.use_deterministic_algorithms(True)
        return y.put_(torch.tensor([0, 0]), x[:2])

    def story(compile):
        torch.use_deterministic_algorithms(False)
        return attempt(compile(f), vector()), determinism(), torch._inductor.config.deterministic

    same_as_eager(story, whole=False, min_runs=0)


REFUSED = {
    "broadcast": lambda x, w: x + w,
    "product": lambda x, w: w @ x,
    "mixed dtypes": lambda x, w: torch.mm(x, x.T.double()),
    "view": lambda x, w: x.view(7, -1),
    "view of a transpose": lambda x, w: x.T.view(-1),
    "index": lambda x, w: x[:, 9],
    "dimension": lambda x, w: x.sum(dim=4),
    "join": lambda x, w: torch.cat([x, w]),
    "no rule": lambda x, w: torch.linalg.det(x),
    "signature": lambda x, w: torch.add(w, "one"),
    "leaf": lambda x, w: torch.linalg.cross(w, w),
}


@pytest.mark.parametrize("operation", REFUSED)
def test_a_refusal_has_eagers_class_and_message(operation):
    def story(compile):
        f = compile(lambda x, w: (x + 1, attempt(REFUSED[operation], x, w)))
        weight = torch.nn.Parameter(ramp(5, 13))
        return [f(ramp(rows, 3), weight) for rows in (2, 4, 6, 4)]

    same_as_eager(story, min_runs=4, max_graphs=3)


@pytest.mark.parametrize("inference", [False, True])
def test_a_refusal_keeps_the_writes_that_came_before_it(inference):
    def story(compile):
        f = compile(lambda x, y: attempt(torch._foreach_add_, [x, y], [x + 1, x]))
        with torch.inference_mode(inference):
            x = ramp(2, 3)
            return f(x, ramp(2)), f(x, ramp(2)), x

    same_as_eager(story, whole=False, min_runs=0)


@case(whole=False, min_runs=0)
def test_indices_are_refused_only_for_their_own_values(compile):
    def dense(indices, x):
        return torch.sparse_coo_tensor(indices, x, (3,), check_invariants=True, is_coalesced=True).to_dense()

    f = compile(lambda indices, x: attempt(dense, indices, x))
    return [f(torch.tensor([indices]), ramp(2)) for indices in ([0, 2], [1, 1], [1, 2])]


@case(whole=False, min_runs=0)
def test_an_expanded_tensor_refuses_a_write(compile):
    x = vector()
    f = compile(lambda x, rows: x.expand(rows, 3).add_(1) * 2)
    return [attempt(f, x, rows) for rows in (2, 1, 3)], x


@case(min_runs=5, max_graphs=3)
def test_a_message_that_is_not_read_guards_no_size(compile):
    def f(x, y):
        try:
            return x + y
        except RuntimeError:
            return x * 2

    f = compile(f)
    return [f(ramp(size), ramp(3)) for size in (4, 5, 6, 7, 3)], torch.rand(2)
