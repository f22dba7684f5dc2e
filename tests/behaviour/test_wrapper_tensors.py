"""Tensor subclasses that wrap others enter graphs; and subclasses are made in traced code."""

import random

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import vartrack
from harness import CountingBackend, case, same_as_eager
from harness.values import ramp
from harness.wrappers import Pair, Quantized, Recipe, opened


def pair(*sizes):
    return Pair(ramp(*sizes), -ramp(*sizes))


def quantized(offset=0.0, rows=2):
    return Quantized(ramp(rows, 2).to(torch.int8), torch.tensor(0.5), Recipe(offset))


@case(min_runs=2, max_graphs=1)
def test_input_and_result(compile):
    f = compile(lambda x, y: ((x * y).relu().t(), x.sum(), x.shape, type(x + 1), x.chunk(2)))
    return opened([f(pair(2, 3), ramp(3)) for _ in range(2)])


@case(min_runs=4, max_graphs=2)
def test_sizes_vary(compile):
    f = compile(lambda x, w: (x.flatten() * x.shape[0], w + 1))
    return opened([f(pair(rows, 2), quantized(rows=rows)) for rows in (2, 3, 4, 5)])


@case(min_runs=2, max_graphs=1)
def test_gradients(compile):
    f, results = compile(lambda x, w: ((x @ w).square(), x.sum(0) * 2)), []
    for uses_both in (True, False):
        x, w = pair(2, 3).requires_grad_(), nn.Parameter(pair(3, 2))
        first, second = f(x * 2, w)
        (first.sum() + second.sum() if uses_both else first.sum()).backward()
        results.append((first, x.grad, w.grad))
    return opened(results)


@case(min_runs=2, max_graphs=1)
def test_a_wrapper_in_a_wrapper(compile):
    f = compile(lambda x: (x + 1, (x * 2).second.first + x.first.second))
    return opened([f(Pair(pair(2), pair(2) * 3)) for _ in range(2)])


@case(min_runs=5, max_graphs=4)
def test_the_context_and_the_tensors_inside_are_guarded(compile):
    f, weight = compile(lambda w: w + 1), quantized()
    results = [f(weight), f(quantized()), f(quantized(1.0))]
    weight.recipe.offset = 2.0
    results.append(f(weight))
    weight.integers = weight.integers.to(torch.int16) * 100
    return results, f(weight)


@case(min_runs=2, max_graphs=2)
def test_the_dispatch_is_guarded(compile):
    f, original = compile(lambda w: w + 1), vars(Quantized)["__torch_dispatch__"]
    first = f(quantized())
    Quantized.__torch_dispatch__ = classmethod(lambda cls, func, types, args, kwargs=None: args[0].integers * 7.0)
    try:
        return first, f(quantized())
    finally:
        Quantized.__torch_dispatch__ = original


def change_recipe(w):
    before = w + 1
    w.recipe.offset += 3
    return before, w + 1


def change_scale(w):
    before = w + 1
    w.scale = w.scale * 4
    return before, w + 1


def write_inside(w):
    w.scale.mul_(2)
    return w + 1


@pytest.mark.parametrize("f", [change_recipe, change_scale, write_inside])
def test_a_change_before_an_operator_is_seen(f):
    def story(compile):
        compiled, weight = compile(f), quantized()
        return compiled(weight), compiled(weight)

    same_as_eager(story, whole=False)


@case(min_runs=2, max_graphs=1)
def test_written_in_place(compile):
    x = pair(2, 2)
    f = compile(lambda: x.mul_(2).add_(1))
    return f() is x, opened(f())


@case(whole=False)
def test_wrappers_that_share_a_tensor_are_written(compile):
    shared = ramp(2)
    x, y = Pair(shared, ramp(2)), Pair(ramp(2), shared)
    return opened(compile(lambda: (x * 2, x.add_(1), y * 2))())


@pytest.mark.parametrize("name", ["first", "second"])
def test_a_write_shows_in_a_tensor_that_the_wrapper_holds(name):
    def story(compile):
        x = pair(2)
        return compile(lambda x, inner: (x.add_(1).sum(), inner * 2)[1])(x, getattr(x, name))

    same_as_eager(story, whole=False, backend="aot_eager")


@pytest.mark.parametrize("values_of", [lambda x: x.values(), lambda x: x._values])
def test_the_values_of_a_jagged_tensor_are_written_once(values_of):
    def story(compile):
        x = torch.nested.nested_tensor([ramp(1, 2), ramp(2, 2)], layout=torch.jagged)
        return compile(lambda x: (values_of(x).mul_(2), x + 1)[1].values())(x), x.values().clone()

    same_as_eager(story, whole=False)


@case(min_runs=2, max_graphs=1)
def test_made_in_traced_code(compile):
    recipe = Recipe(1.0)

    def f(x):
        weight = Quantized(x.to(torch.int8), x.amax(), recipe)
        before = weight + 1
        weight.scale = weight.scale * 2
        return before, weight * 2, weight, Pair(x, x + 1).t(), Quantized(x, x.sum(), Recipe(2.0)) + 1

    f = compile(f)
    results = [f(ramp(2, 2)) for _ in range(2)]
    return opened(results), results[0][2].recipe is recipe


@case(max_graphs=1)
def test_attributes_of_a_result(compile):
    def f(w):
        result = w.detach()
        return result.plain(), result.recipe.offset, result.scale is result.scale, hasattr(result, "other")

    return compile(f)(quantized(2.0))


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return Pair(x * 1, x * 2)

    @staticmethod
    def backward(ctx, gradient):
        return gradient.first + gradient.second * 2


class Summed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.first + x.second

    @staticmethod
    def backward(ctx, gradient):
        return Pair(gradient * 1, gradient * 1)


@case(max_graphs=1)
def test_custom_functions_wrap_and_unwrap(compile):
    x = ramp(3).requires_grad_()
    result = compile(lambda x: Summed.apply(Doubled.apply(x).square()))(x)
    result.sum().backward()
    return result, x.grad


@case(max_graphs=1)
def test_under_a_checkpoint(compile):
    x = pair(3).requires_grad_()
    result = compile(lambda x: checkpoint(lambda y: y.square() * y, x, use_reentrant=False) + 1)(x)
    result.sum().backward()
    return opened((result, x.grad))


SHIFT = 0


def shifted(tensor):
    return tensor + SHIFT


@case(whole=False, min_runs=5)
def test_state_that_a_dispatch_reads_is_guarded(compile):
    global SHIFT
    recipe = Recipe()

    class Shifted(Quantized):
        factor = 1

        def plain(self):
            return shifted(self.integers * self.factor) + recipe.offset

    def shifting(w):
        global SHIFT
        before = w + 1
        SHIFT += 10
        return before, w + 1

    f, weight = compile(lambda w: w + 1), Shifted(ramp(2), torch.tensor(1.0), None)
    results = [f(weight)]
    SHIFT = 2
    results.append(f(weight))
    Shifted.factor = 3
    results.append(f(weight))
    recipe.offset = 4.0
    return results, f(weight), compile(shifting)(weight)


@case(whole=False, min_runs=0)
def test_a_subclass_that_is_put_together_as_its_base(compile):
    class Negated(Quantized):
        __tensor_unflatten__ = staticmethod(Quantized.__tensor_unflatten__)

        def plain(self):
            return -self.integers

    return compile(lambda w: w + 1)(Negated(ramp(2), torch.tensor(1.0), Recipe()))


@pytest.mark.parametrize("effect", ["log", "count", "print"])
def test_a_dispatch_with_effects_runs_in_cpython(effect):
    def story(compile):
        log = []

        class Logged(Quantized):
            def plain(self):
                log.append(type(self.integers).__name__)
                return self.integers

        class Counted(Quantized):
            count = 0

            def plain(self):
                Counted.count += 1
                return self.integers

        class Printed(Quantized):
            def plain(self):
                print("plain")
                return self.integers

        weight = {"log": Logged, "count": Counted, "print": Printed}[effect](ramp(2), torch.tensor(1.0), None)
        f = compile(lambda w: (w + 1) * 2)
        return f(weight), f(weight), log, Counted.count

    same_as_eager(story, whole=False)


@pytest.mark.runs_once
def test_a_dispatch_that_cannot_be_taken_apart_runs_in_cpython():
    seen = []

    class Logged(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
            seen.append(func.__name__)
            return torch.ones(2)

    f = vartrack.compile(lambda x: x + 1, backend=CountingBackend())
    for _ in range(2):
        f(torch.Tensor._make_wrapper_subclass(Logged, (2,)))
    assert seen == ["add.Tensor"] * 2


STEPS = [
    lambda x, y: x + y,
    lambda x, y: (x * 2).t(),
    lambda x, y: x @ y,
    lambda x, y: x.clone().add_(y),
    lambda x, y: x.flip(0) - y.second,
    lambda x, y: Pair(x.second, y.first) * 1,
    lambda x, y: torch.cat([x, y])[1 : len(x) + 1],
    lambda x, y: x.detach().first * y,
]


@pytest.mark.parametrize("seed", range(5))
def test_random_chains_of_operators(seed):
    steps = random.Random(seed).choices(STEPS, k=4)

    def f(x, y):
        for step in steps:
            x = step(x, y)
        return x

    def story(compile):
        compiled = compile(f)
        return opened([compiled(pair(size, size), pair(size, size) + 1) for size in (2, 3, 4)])

    same_as_eager(story, min_runs=3, max_graphs=2)


# Jagged tensors.


def jagged(*lengths, requires_grad=False):
    rows = [ramp(length, 4) / 8 for length in lengths]
    return torch.nested.nested_tensor(rows, layout=torch.jagged, requires_grad=requires_grad)


@case(min_runs=3, max_graphs=2, tolerance=1e-5)
def test_jagged_batches(compile):
    linear = nn.Linear(4, 4)

    def f(x):
        batch, length, width = x.shape
        y = functional.layer_norm(linear(x) + x, (width,)).reshape(batch, length, 2, 2)
        return y.values(), y.offsets(), y.is_nested, y.layout, y.dim(), x.detach().sum(-1, keepdim=True).values()

    f, results = compile(f), []
    for lengths in ((2, 3), (4, 2), (3, 5, 2)):
        x = jagged(*lengths, requires_grad=True)
        results.append(f(x))
        results[-1][0].square().mul(ramp(2, 2)).sum().backward()
        results.append(x.grad.values())
    return opened(results)[1::2], [result[0].detach() for result in results[::2]], [r[1:5] for r in results[::2]]


@case(min_runs=2, max_graphs=2)
def test_jagged_tensors_are_made_and_returned(compile):
    def f(x, values):
        return torch.nested.nested_tensor_from_jagged(values * 2, x.offsets()) + x

    f, results = compile(f), []
    for lengths in ((2, 3), (4, 2)):
        x = jagged(*lengths)
        result = f(x, ramp(sum(lengths), 4))
        results.append(((result + x).values(), result.shape == x.shape))
    return results


@case(min_runs=1, whole=False)
def test_jagged_tensors_of_other_lengths_are_refused(compile):
    f, x = compile(lambda x, y: (x + y).values()), jagged(2, 3)
    with pytest.raises(RuntimeError):
        f(x, x * 2), f(x, jagged(3, 2))
    return f(x, x * 2)


# Subclasses that wrap nothing.


class Tagged(torch.Tensor):
    pass


@case(max_graphs=1)
def test_plain_subclasses_are_constructed(compile):
    def f(x):
        return Tagged(x + 1).abs(), Tagged([1.0, 2.0]), torch.Tensor._make_subclass(Tagged, x * 2)

    return compile(f)(ramp(2))


@case(min_runs=2, max_graphs=1)
def test_parameters_are_constructed(compile):
    def f(x):
        weight = nn.Parameter(x * 2)
        return weight, (weight * x).sum(), nn.Parameter(x + 1, requires_grad=False)

    f, results = compile(f), []
    for _ in range(2):
        weight, loss, frozen = f(ramp(2))
        loss.backward()
        results.append((weight, weight.grad, weight.is_leaf, frozen, frozen._base))
    return results
