"""A graph that a backend has made one autograd node of gives eager's gradients, however they are asked for."""

import gc
import logging
import random
import weakref

import pytest
import torch
from torch import nn
from torch.autograd import grad
from torch.utils.checkpoint import checkpoint

import vartrack
from harness import same_as_eager

pytestmark = pytest.mark.runs_once("it names its backends")


def fused(*reasons, backends=("aot_eager",)):
    """The story equals eager, and the backward pass runs a graph again for these reasons and no others."""

    def decorate(story):
        @pytest.mark.parametrize("backend", backends)
        def test(backend):
            with vartrack.watch() as seen:
                same_as_eager(story, backend=backend, whole=False, tolerance=1e-5)
            found = {rerun.reason for rerun in seen.backward_reruns}
            assert len(found) == len(reasons) and all(any(part in text for text in found) for part in reasons), found

        return test

    return decorate


ALSO_INDUCTOR = ("aot_eager", "inductor")


def leaf(*shape):
    return torch.rand(shape or (3,)).add(0.5).requires_grad_()


def outcome(action):
    try:
        return action()
    except RuntimeError as error:
        return str(error)[:40]


def classify(x, weight):
    hidden = (x * weight).tanh()
    logits = hidden * weight
    return hidden, logits, logits.square().sum()


@fused()
def test_an_ordinary_step_stays_fused(compile):
    x, weight, f = leaf(), leaf(), compile(classify)
    for _ in range(2):
        results = f(x, weight)
        results[2].backward(retain_graph=True)
        (results[0].sum() + results[2]).backward()
    return x.grad, weight.grad


@fused("create_graph", backends=ALSO_INDUCTOR)
def test_a_gradient_penalty(compile):
    x, weight = leaf(), leaf()
    score = compile(lambda x: (x * weight).sin().sum())(x)
    (slope,) = grad(score, x, create_graph=True)
    (score + slope.square().sum()).backward()
    return x.grad, weight.grad


@fused("create_graph")
def test_a_penalty_through_statistics_that_the_graph_updates(compile):
    net = nn.Sequential(nn.utils.parametrizations.spectral_norm(nn.Linear(3, 3)), nn.BatchNorm1d(3), nn.Tanh())
    x, f = leaf(4, 3), compile(net)
    first, second = f(x).square().sum(), f(x * 2).sum()
    (slope,) = grad(first + second, x, create_graph=True)
    slope.square().sum().backward()
    return net[1].weight.grad, x.grad, list(net.buffers())


@fused("earlier backward", backends=ALSO_INDUCTOR)
def test_two_losses_with_an_update_between_their_backward_passes(compile):
    a, b = leaf(), leaf()
    first, second = compile(lambda a, b: (a.exp().sum(), b.sin().sum()))(a, b)
    first.backward()
    untouched = b.grad is None
    with torch.no_grad():
        a.mul_(2)
    second.backward()
    return untouched, a.grad, b.grad, outcome(second.backward)


@fused()
def test_two_losses_cannot_both_free_what_they_share(compile):
    x = leaf()
    first, second = compile(lambda x: (lambda shared: (shared.sin().sum(), shared.cos().sum()))(x.exp()))(x)
    first.backward()
    return outcome(second.backward), x.grad


@fused("earlier backward")
def test_a_pass_that_saves_nothing_can_run_twice(compile):
    x = leaf()
    total = compile(lambda x: (x + 1).sum())(x)
    total.backward()
    total.backward()
    return x.grad


@fused("earlier backward")
def test_each_loss_frees_only_the_eager_nodes_that_it_reaches(compile):
    a, b = leaf(), leaf()
    for loss in compile(lambda a, b: (a.sin().sum(), b.sin().sum()))(a.exp(), b.exp()):
        loss.backward()
    return a.grad, b.grad


@fused("earlier backward")
def test_two_losses_through_two_graphs(compile):
    def f(a, b):
        a, b = a.exp(), b.exp()
        print("between")
        return a.sin().sum(), b.sin().sum()

    a, b = leaf(), leaf()
    for loss in compile(f)(a, b):
        loss.backward()
    return a.grad, b.grad


@fused("is asked for", backends=ALSO_INDUCTOR)
def test_hooks_and_retained_gradients_of_results_that_feed_others(compile):
    x, weight = leaf(), leaf()
    hidden, logits, loss = compile(classify)(x, weight)
    hidden.retain_grad()
    logits.register_hook(lambda gradient: gradient.clamp(max=1))
    del logits
    (loss + hidden.sum()).backward()
    return hidden.grad, x.grad, weight.grad


@fused("is asked for", "may ask")
def test_the_gradient_of_one_result_by_another(compile):
    x, weight = leaf(), leaf()
    hidden, logits, loss = compile(classify)(x, weight)
    return grad(loss, hidden, retain_graph=True), grad(loss + logits.sum(), (logits, weight))


@fused("is asked for")
def test_results_that_are_views_of_each_other(compile):
    def f(x):
        grid = x.exp()
        flat = grid.view(-1)
        return grid, flat, grid[0], flat.square().sum()

    x = leaf(2, 3)
    grid, flat, row, loss = compile(f)(x)
    grid.retain_grad()
    flat.retain_grad()
    (loss + row.sum()).backward()
    return grid.grad, flat.grad, x.grad, row._base is grid


@fused("is asked for")
def test_a_retained_gradient_below_a_reentrant_checkpoint(compile):
    def f(x):
        hidden = x.exp()
        return hidden, checkpoint(torch.sin, hidden, use_reentrant=True).sum()

    x = leaf()
    hidden, loss = compile(f)(x)
    hidden.retain_grad()
    loss.backward()
    return hidden.grad, x.grad


@fused()
def test_what_feeds_only_an_unused_result_gets_no_gradient(compile):
    x, head, seen = leaf(), leaf(), []
    head.register_hook(lambda gradient: seen.append(gradient.sum()))
    f = compile(lambda x: (lambda hidden: (hidden.sum(), (hidden * head).tanh()))(x.exp()))
    f(x)[0].backward()
    before = head.grad, len(seen)
    f(x)[1].sum().backward()
    return before, x.grad, head.grad, seen


@fused()
def test_a_result_that_is_visited_without_a_gradient(compile):
    class First(torch.autograd.Function):
        @staticmethod
        def forward(ctx, used, unused):
            return used.clone()

        @staticmethod
        def backward(ctx, gradient):
            return gradient, None

    a, b = leaf(), leaf()
    First.apply(*compile(lambda a, b: (a.sin(), b.sin()))(a, b)).sum().backward()
    return a.grad, b.grad


@fused()
def test_an_input_that_reaches_no_result_is_not_visited(compile):
    x, teacher, seen = leaf(), leaf(), []
    teacher.register_hook(seen.append)
    compile(lambda x: (x * teacher.detach()).sum())(x).backward()
    return x.grad, teacher.grad, seen


@fused("NaN", backends=ALSO_INDUCTOR)
def test_an_unused_result_with_an_infinite_derivative(compile):
    error = torch.zeros(3, requires_grad=True)
    compile(lambda error: ((error * 2).sum(), error.square().mean().sqrt()))(error)[0].backward()
    return error.grad


@fused("NaN")
def test_an_unused_result_beside_an_input_that_is_changed_in_place(compile):
    def f(hidden):
        hidden += weight
        return hidden.tanh(), (hidden * 0).sqrt()

    x, weight = leaf(), leaf()
    compile(f)(x * 2)[0].sum().backward()
    return x.grad, weight.grad


@fused("create_graph", backends=ALSO_INDUCTOR)
def test_a_builtin_with_a_namesake_in_python_runs_again(compile):
    x = leaf()
    total = compile(lambda x: torch.broadcast_tensors(x.exp(), x[:1])[0].sum())(x)
    return grad(total, x, create_graph=True)


@fused("batched", backends=ALSO_INDUCTOR)
def test_a_vectorized_jacobian(compile):
    return torch.autograd.functional.jacobian(compile(lambda x: x.sin() * x.sum()), leaf(), vectorize=True)


@fused(backends=(None, "aot_eager"))
def test_a_checkpoint_around_a_compiled_call_stops_it_early(compile):
    def counted(x, weight):
        calls.append(None)
        return classify(x, weight)

    x, weight, calls, f = leaf(), leaf(), [], compile(counted)
    for _ in range(2):
        checkpoint(f, x, weight, use_reentrant=False)[2].backward()
    return x.grad, weight.grad, calls


@fused("is asked for")
def test_sizes_and_floats_that_vary(compile):
    f, found = compile(lambda x, gain: (lambda hidden: (hidden, hidden.exp().sum()))(x * gain)), []
    for size, gain in ((3, 0.5), (4, 0.25), (5, 0.125)):
        hidden, loss = f(leaf(size), gain)
        hidden.retain_grad()
        loss.backward()
        found.append(hidden.grad)
    return found


def test_inductors_own_random_numbers_serve_two_backward_passes():
    a, b = torch.ones(64, requires_grad=True), torch.ones(64, requires_grad=True)
    first, second = vartrack.compile(lambda a, b: (nn.functional.dropout(a), nn.functional.dropout(b)))(a, b)
    first.sum().backward()
    second.sum().backward()
    assert torch.equal(a.grad, first) and torch.equal(b.grad, second)


def test_a_second_derivative_that_cannot_be_had_is_an_error_and_later_calls_have_it():
    def penalty():
        x = torch.ones(64, requires_grad=True)
        y = f(x)
        (slope,) = grad(y.sum(), x, create_graph=True)
        assert torch.equal(slope, 2 * y)
        return grad(slope.sum(), x)[0], 2 * y

    f = vartrack.compile(lambda x: nn.functional.dropout(x * x))
    with pytest.raises(RuntimeError, match=r"create_graph=True, but .* random numbers"):
        penalty()
    assert torch.equal(*penalty())


def test_a_stored_loss_keeps_no_input_alive():
    f = vartrack.compile(classify, backend="aot_eager")
    f(leaf() + 1, leaf())
    x = leaf() + 1
    watcher = weakref.ref(x)
    gc.disable()
    try:
        results = f(x, leaf())
        results[2].backward()
        del x
        assert watcher() is None
    finally:
        gc.enable()


def test_a_rerun_is_logged_with_its_line_and_reason(caplog):
    x = leaf()
    with caplog.at_level(logging.DEBUG, "vartrack.backward_reruns"), vartrack.watch() as seen:
        grad(vartrack.compile(lambda x: x.sin().sum(), backend="aot_eager")(x), x, create_graph=True)
    (message,) = filter(None, caplog.messages)
    assert __file__ in message and "create_graph=True" in message and message in str(seen)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: (x @ y).softmax(-1),
        lambda x, y: (nn.functional.layer_norm(x * y, (2,)), x.cumsum(0).sigmoid()),
        lambda x, y: (nn.functional.conv1d(x[None], y[:, :, None]), torch.logsumexp(x / y, 0), x.pow(y).prod()),
        lambda x, y: (nn.functional.gelu(x)[torch.tensor([1, 1])], torch.cat([x, y]).var(0), x.clamp(max=y).amax()),
    ],
)
def test_gradcheck_through_inductor(function):
    inputs, compiled = [leaf(2, 2).detach().double().requires_grad_() for _ in range(2)], vartrack.compile(function)
    assert torch.autograd.gradcheck(compiled, inputs, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(compiled, inputs)


# --- Random programs, whose gradients are used in random ways.

STEPS = (
    lambda a, b: a * b,
    lambda a, b: a + b,
    lambda a, b: a.tanh(),
    lambda a, b: a.detach() * b.sin(),
    lambda a, b: (a * 0).square().sqrt(),
    lambda a, b: a.flip(0) - b.mean(),
    lambda a, b: (a + 1).mul_(b),
    lambda a, b: a.t(),
    lambda a, b: (a @ b).softmax(0),
)


def copies(gradients):
    return [None if each is None else each.clone() for each in gradients]


def use_gradients(choice, inputs, results):
    """Gives all that the uses show."""
    seen, watched = [], choice.sample(results, choice.choice((0, 0, 1, min(2, len(results)))))
    for result in watched:
        if choice.random() < 0.5:
            result.register_hook(lambda gradient: gradient * 3)
        result.retain_grad()
    uses = ["backward", "retain", "grad"] + ([] if watched else ["second"])
    for _ in range(choice.randint(1, 3)):
        loss = sum(result.sum() for result in choice.sample(results, choice.randint(1, len(results))))
        use = choice.choice(uses)
        if use == "grad":
            targets = choice.choice(inputs), choice.choice(results)
            seen.append(copies(grad(loss, targets, retain_graph=True, allow_unused=True)))
        elif use == "second":
            slopes = [slope for slope in grad(loss, inputs, create_graph=True, allow_unused=True) if slope is not None]
            sum((slope.square().sum() for slope in slopes), loss).backward(retain_graph=True)
        elif outcome(lambda loss=loss, use=use: loss.backward(retain_graph=use == "retain")):
            return seen, "raised"
        seen.append(copies(each.grad for each in (*inputs, *watched)))
        if use == "backward":
            uses = uses[:2]  # Eager code may still take a gradient within a part that saved nothing.
    return seen


@pytest.mark.parametrize("seed", range(60))
def test_random_uses_of_random_programs(seed):
    choice = random.Random(seed)
    steps = [(choice.choice(STEPS), choice.randrange(3 + done), choice.randrange(3 + done)) for done in range(6)]
    returned = choice.sample(range(3, 9), choice.randint(1, 4))

    def program(*inputs):
        values = list(inputs)
        for step, left, right in steps:
            values.append(step(values[left], values[right]))
        return [values[place] for place in returned]

    def story(compile):
        inputs = [leaf(2, 2).detach().double().requires_grad_() for _ in range(3)]
        results = compile(program)(*inputs)
        return outcome(lambda: use_gradients(random.Random(seed), inputs, results))

    same_as_eager(story, backend="aot_eager", whole=False, tolerance=1e-4)
