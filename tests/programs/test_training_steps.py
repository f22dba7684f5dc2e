"""What training code does around its forward pass: new leaves, backward passes, and updates by hand."""

import functools

import pytest
import torch
import torch._dynamo
from torch import nn
from torch.autograd import grad
from torch.utils.checkpoint import CheckpointPolicy, checkpoint, create_selective_checkpoint_contexts

import vartrack
from harness import case, same_as_eager


def leaf(*shape):
    return torch.rand(shape or (3,)).add(0.5).requires_grad_()


def small_net():
    return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))


def outcome(action):
    try:
        return action()
    except RuntimeError as error:
        return str(error)[:40]


def grads(net):
    return [parameter.grad for parameter in net.parameters()]


# --- Leaves.


@case(max_graphs=1)
def test_a_new_leaf_that_is_returned_gets_its_gradient(compile):
    def f(x):
        x = (x * 2).requires_grad_()
        return x, x.sin()

    x, y = compile(f)(torch.rand(3))
    y.sum().backward()
    return x, x.is_leaf, x.grad


@case(max_graphs=1)
def test_a_write_to_a_new_leaf_spoils_its_backward_pass(compile):
    x, y = compile(lambda x: ((x := x.clone().requires_grad_()), x.sin().sum()))(torch.rand(3))
    with torch.no_grad():
        x.add_(1)
    return outcome(y.backward)


@case(max_graphs=1)
def test_an_input_comes_to_require_grad(compile):
    weight = leaf()

    def f(x):
        before = x * weight
        x.requires_grad = True
        return before + x.exp()

    x = torch.rand(3)
    compile(f)(x).sum().backward()
    return x, x.grad, weight.grad


@case(max_graphs=1)
def test_second_derivative_by_an_input_that_came_to_require_grad(compile):
    x = torch.rand(3)
    (first,) = grad(compile(lambda x: (x * 2) * x.requires_grad_().pow(3))(x).sum(), x, create_graph=True)
    return first, grad(first.sum(), x)


@case(max_graphs=1)
def test_factories_make_leaves(compile):
    def f(x):
        made = torch.ones(3, requires_grad=True), x.new_zeros(3, requires_grad=True), torch.autograd.Variable(x)
        return made, torch.autograd.Variable(x, requires_grad=True) * made[0] + made[1]

    made, y = compile(f)(torch.rand(3))
    y.sum().backward()
    return [(each, each.grad) for each in made]


@case(max_graphs=1)
def test_parameters_are_frozen_and_thawed(compile):
    first, second = small_net(), nn.Linear(1, 1)

    def f(x):
        second.requires_grad_(False)
        loss = second(first(x)).sum()
        second.requires_grad_(True)
        return loss + second.bias.sum()

    compile(f)(torch.rand(2, 3)).backward()
    return grads(first), grads(second), second.weight


@case(whole=False)
def test_a_view_of_a_new_leaf_is_returned(compile):
    def f(x):
        x = x.detach().requires_grad_()
        return x, x[1:]

    x, view = compile(f)(torch.rand(3))
    view.sum().backward()
    return x.grad


@case(whole=False)
def test_an_earlier_view_comes_to_require_grad_with_its_base(compile):
    def f(x):
        base = x + 1
        view = base[0]
        base.requires_grad_()
        return base, view.requires_grad

    return compile(f)(torch.rand(3))


@case(whole=False)
def test_what_eager_refuses_of_leaves(compile):
    actions = (
        lambda x: (x + 1).requires_grad_().add_(1),
        lambda x: (x + 1).requires_grad_()[0].add_(1),
        lambda x: (x + 1).long().requires_grad_(),
        lambda x: (x + leaf()).requires_grad_(False),
    )
    return [outcome(functools.partial(compile(action), torch.rand(3))) for action in actions]


@case(max_graphs=2)
def test_a_new_leaf_of_varying_size(compile):
    def f(x):
        x = x.clone().requires_grad_()
        return x, grad(x.pow(2).sum(), x)

    f = compile(f)
    return [f(torch.rand(size, 2)) for size in (3, 4, 5)]


@case(whole=False)
def test_data_is_assigned_and_then_used(compile):
    layer = nn.Linear(3, 2)
    old = layer.weight.detach()

    def f(x):
        layer.weight.data = layer.weight.data.sign()
        return x * layer.weight

    y = compile(f)(x := leaf(2, 3))
    layer.weight.data = old
    y.sum().backward()
    return x.grad, layer.weight, layer.weight.grad


@case(whole=False)
def test_data_is_assigned_before_the_backward_pass(compile):
    weight, x = leaf(), leaf()

    def f(x):
        y = x * weight
        weight.data = weight.data + 1
        return y

    compile(f)(x).sum().backward()
    return x.grad


@case(max_graphs=1)
def test_assigned_data_is_shared(compile):
    def f(a, b):
        a.data = b
        a.add_(1)
        return b * 2

    a, b = torch.rand(3), torch.rand(3)
    return compile(f)(a, b), a, b, a.data_ptr() == b.data_ptr()


# --- Backward passes.


@pytest.mark.parametrize("optimizer", [torch.optim.SGD, torch.optim.AdamW])
@pytest.mark.parametrize("set_to_none", [True, False])
def test_a_whole_step_compiles_once_for_a_schedule(optimizer, set_to_none):
    def story(compile):
        net = nn.Sequential(nn.Dropout(0.5), small_net())
        update = optimizer(net.parameters(), lr=0.1)
        schedule = torch.optim.lr_scheduler.ExponentialLR(update, 0.9)

        def step(x):
            update.zero_grad(set_to_none)
            loss = net(x).square().mean()
            loss.backward()
            nn.utils.clip_grad_norm_(net.parameters(), 0.5)
            update.step()
            schedule.step()
            return loss

        step, losses = compile(step), []
        for count in range(9):
            net[0].p = 0.5 - count / 20
            losses.append(step(torch.rand(4, 3)))
        return losses, list(net.parameters()), grads(net)

    same_as_eager(story, min_runs=9, max_graphs=3, tolerance=1e-5)


@case(max_graphs=2)
def test_gradients_accumulate(compile):
    net, unused = small_net(), leaf()
    f = compile(lambda x: (net(x).sum() + unused.detach().sum()).backward())
    for _ in range(3):
        f(torch.rand(2, 3))
    return grads(net), unused.grad


@case(max_graphs=1)
def test_a_gradient_has_its_leafs_strides_and_its_own_memory(compile):
    a, b = torch.rand(2, 3).t().requires_grad_(), leaf(3, 2)
    compile(lambda: (a + b).sum().backward())()
    a.grad.add_(1)
    return a.grad, b.grad, a.grad.stride(), b.grad.stride()


@case(max_graphs=1)
def test_gradient_penalty(compile):
    net = small_net()

    def penalty(x):
        x = x.detach().requires_grad_()
        (slope,) = grad(net(x).sum(), x, create_graph=True)
        return slope.square().sum()

    loss = compile(penalty)(torch.rand(2, 3))
    loss.backward()
    return loss, grads(net)


@case(max_graphs=1)
def test_options_of_grad(compile):
    def f(x, unused, seed):
        middle = x.exp()
        y = middle * 2
        return (
            grad(y, [middle, unused], seed, retain_graph=True, allow_unused=True),
            grad([y, middle.sum()], (x, unused), [seed, None], materialize_grads=True),
        )

    return compile(f)(leaf(), leaf(), torch.rand(3))


@case(max_graphs=1)
def test_backward_to_some_inputs(compile):
    a, b = leaf(), leaf()
    compile(lambda: torch.autograd.backward((a * b).sum(), inputs=[b]))()
    return a.grad, b.grad


@case(whole=False, min_runs=0)
def test_what_eager_refuses_of_backward(compile):
    def twice(x):
        y = x.exp().sum()
        y.backward()
        y.backward()

    def changed(x):
        y = x.exp()
        y.add_(1)
        y.sum().backward()

    actions = twice, changed, lambda x: (x * 2).backward(), lambda x: grad(x.sum(), leaf())
    return [(outcome(functools.partial(compile(action), x := leaf())), x.grad) for action in actions]


@case(max_graphs=1)
def test_a_loss_is_not_differentiated_twice_but_another_result_can_be(compile):
    a, b = leaf(), leaf()

    def f():
        loss = a.exp().sum()
        loss.backward()
        return loss, loss / 2, b.exp()

    loss, half, other = compile(f)()
    other.sum().backward()
    return loss, outcome(loss.backward), outcome(lambda: grad(half + a.sum(), a)), a.grad, b.grad


@case(whole=False)
def test_a_result_has_lost_a_part_of_its_history(compile):
    a, b = leaf(), leaf()

    def f():
        loss = a.exp().sum()
        loss.backward()
        return loss + b.exp().sum()

    return grad(compile(f)(), b), a.grad


@case(whole=False)
def test_the_gradient_flows_on_into_earlier_code(compile):
    weight = leaf()
    compile(lambda h: (h * weight).sum().backward())(weight.exp())
    return weight.grad, compile(lambda h: grad((h * weight).sum(), weight))(weight.exp())


@pytest.mark.parametrize("kind", ["tensor", "accumulated", "node", "before node"])
def test_a_hook_that_is_added_later_runs(kind):
    def story(compile):
        weight, seen = leaf(), []
        f = compile(lambda x: (x * weight).sum().backward())
        f(torch.rand(3)), f(torch.rand(3))
        node = torch.autograd.graph.get_gradient_edge(weight).node
        register = {
            "tensor": weight.register_hook,
            "accumulated": weight.register_post_accumulate_grad_hook,
            "node": node.register_hook,
            "before node": node.register_prehook,
        }[kind]
        register(lambda *args: seen.append(len(args)))
        f(torch.rand(3))
        return seen, weight.grad

    same_as_eager(story, whole=False)


@case(whole=False)
def test_a_hook_that_the_step_adds_runs(compile):
    def f(x):
        x.register_hook(lambda gradient: gradient * 2)
        x.exp().sum().backward()

    compile(f)(x := leaf())
    return x.grad


class Reversed(torch.autograd.Function):
    factor = -2.0

    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return gradient * Reversed.factor


@case(max_graphs=1)
def test_a_step_by_hand_through_a_custom_function_and_a_hook(compile):
    weight = leaf()

    def f(x):
        y = Reversed.apply(x * weight)
        y.register_hook(lambda gradient: gradient + 1)
        y.sum().backward()
        weight.data = weight.data - weight.grad
        weight.grad = None

    f = compile(f)
    f(torch.rand(3)), f(torch.rand(3))
    return weight


@case(whole=False)
def test_a_custom_backward_sees_the_state_of_its_time(compile):
    def f(x):
        Reversed.factor = -2.0
        y = Reversed.apply(x)
        Reversed.factor = 3.0
        y.sum().backward()

    compile(f)(x := leaf())
    return x.grad


@case(max_graphs=1)
def test_vjp(compile):
    weight = leaf()

    def f(x, seed):
        y, pull, extra = torch.func.vjp(
            lambda a, b: ((a * b["b"] * weight).sin(), a + 1), x, {"b": x * 2}, has_aux=True
        )
        return y, extra, pull(seed), pull(seed * 2)

    results = compile(f)(torch.rand(3), torch.rand(3))
    results[2][0].sum().backward()
    return results, weight.grad


@case(whole=False)
def test_the_function_of_vjp_is_returned(compile):
    y, pull = compile(lambda x: torch.func.vjp(torch.sin, x * 2))(torch.rand(3))
    return y, pull(torch.ones(3))


# --- Selective checkpoints.


def saves_every_other_product():
    count = [0, 0]

    def policy(context, operator, *args, **kwargs):
        if operator != torch.ops.aten.mm.default or args[1].shape[0] != 3:
            return False
        count[context.is_recompute] += 1
        return CheckpointPolicy.MUST_SAVE if count[context.is_recompute] % 2 else CheckpointPolicy.MUST_RECOMPUTE

    return create_selective_checkpoint_contexts(policy)


@pytest.mark.parametrize(
    "contexts",
    [
        torch.utils.checkpoint.noop_context_fn,
        functools.partial(create_selective_checkpoint_contexts, [torch.ops.aten.mm.default]),
        saves_every_other_product,
    ],
)
def test_a_selective_checkpoint_recomputes_what_its_policy_says(contexts):
    def story(compile):
        def f(x):
            return checkpoint(lambda t: ((t @ t).sin() @ t).sin(), x, use_reentrant=False, context_fn=contexts)

        loss = compile(f)(x := leaf(3, 3)).sum()
        with torch.profiler.profile() as profile:
            loss.backward()
        # Only a product that is really computed calls this.
        return x.grad, sum(event.name == "aten::resolve_conj" for event in profile.events())

    same_as_eager(story, max_graphs=1, tolerance=1e-5)


def test_the_break_names_what_a_checkpoint_changes():
    class Counting(nn.Module):
        calls = None

        def forward(self, x):
            self.calls += 1
            return x.sin()

    block = Counting()
    block.calls = 0
    with pytest.raises(vartrack.Unsupported) as caught:
        vartrack.compile(lambda x: checkpoint(block, x, use_reentrant=False), fullgraph=True)(leaf())
    line = Counting.forward.__code__.co_firstlineno + 1
    assert "changes 'calls' of " in str(caught.value)
    assert f"{__file__}:{line}" in str(caught.value)


# --- Generators.


@case(max_graphs=1)
def test_draws_from_a_generator(compile):
    def f(x, generator):
        torch.rand(2, generator=generator)
        noise = torch.empty_like(x).uniform_(-1, 1, generator=generator)
        picked = torch.multinomial(x, 2, generator=generator)
        order = torch.randperm(5, generator=generator, dtype=torch.int32)
        return noise, picked, order, torch.rand(2), nn.init.normal_(x, std=2.0, generator=generator)

    f, generator = compile(f), torch.Generator().manual_seed(3)
    return [f(torch.rand(4), generator) for _ in range(2)], generator.get_state().sum()


@case(whole=False)
def test_generators_that_are_one_or_the_default(compile):
    f = compile(lambda a, b: (torch.rand(2, generator=a), torch.rand(2), torch.rand(2, generator=b)))
    first, second = torch.Generator().manual_seed(1), torch.Generator().manual_seed(2)
    return f(first, second), f(first, first), f(torch.default_generator, second)


@case(whole=False)
def test_a_draw_that_fails_has_drawn_as_much_as_in_eager_code(compile):
    f = compile(lambda x, g: torch.multinomial(x + torch.rand(2, generator=g), 1, generator=g))
    generator = torch.Generator().manual_seed(1)
    return [outcome(functools.partial(f, torch.full((2,), value), generator)) for value in (1.0, -9.0, 1.0)]


def test_a_checkpoint_may_change_state_if_torchs_flag_says_so():
    def story(compile):
        seen = {}

        def body(x):
            seen["rows"] = len(x)
            return x.sin()

        compile(lambda x: checkpoint(body, x, use_reentrant=False))(x := leaf()).sum().backward()
        return seen, x.grad

    with torch._dynamo.config.patch(skip_fwd_side_effects_in_bwd_under_checkpoint=True):
        same_as_eager(story, max_graphs=1)


@case(max_graphs=1)
def test_running_statistics_beside_several_results(compile):
    norm = nn.BatchNorm1d(3)
    hidden, loss = compile(lambda x: ((y := norm(x)), y.square().sum()))(torch.rand(4, 3).round())
    return hidden.requires_grad, loss.requires_grad, norm.num_batches_tracked
