"""Python that torch calls back: custom gradients, hooks, checkpoints, cond and torch.func."""

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import vartrack
from harness import case, same_as_eager
from harness.processes import run_python
from harness.values import ramp


def gradient(f, *args):
    x = ramp(4, grad=True)
    result = f(x, *args)
    result.sum().backward()
    return result, x.grad


class Scaled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, gain, y):
        ctx.gain, ctx.hidden = gain, x * x
        return x * y * gain, "label", x

    @staticmethod
    def backward(ctx, grad, _, passed):
        return grad.contiguous().view(-1) * ctx.hidden + passed, None, grad * ctx.gain


@case(min_runs=3)
def test_a_function_with_mixed_arguments_and_results(compile):
    def f(x):
        product, label, same = Scaled.apply(x, 3, x)
        return product + same * len(label)

    f = compile(f)
    with torch.no_grad():
        unrecorded = f(ramp(4, grad=True))
    return gradient(f), unrecorded, f(ramp(4))


@case()
def test_forward_gets_its_arguments_themselves(compile):
    class Asks(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.x, x.seen = x, True
            return x * getattr(x, "gain", 1), isinstance(x, nn.Parameter), x is weight, x.grad is None

        @staticmethod
        def backward(ctx, grad, *_):
            return grad * getattr(ctx.x, "gain", 1) * weight

    weight = nn.Parameter(ramp(4))
    weight.gain, weight.grad = 3, ramp(4)
    results = compile(lambda x: (*Asks.apply(x), x + 1))(weight)
    results[0].sum().backward()
    return results, weight.grad, weight.seen


@case()
def test_a_named_tuple_from_forward_becomes_a_tuple(compile):
    class Largest(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.max(0)

    return compile(lambda x: Largest.apply(x))(ramp(4))


@case(whole=False)
def test_backward_sees_the_strides_of_its_gradient(compile):
    class Flattens(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 2

        @staticmethod
        def backward(ctx, grad):
            return grad * grad.is_contiguous() + grad.stride(0) + 5

    return gradient(compile(lambda x: Flattens.apply(x + 1)))


@case(whole=False)
def test_a_backward_with_side_effects_runs_in_the_backward_pass(compile):
    class Counted(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            events.append("forward")
            return x * 2

        @staticmethod
        def backward(ctx, grad):
            events.append("backward")
            return grad

    events = []
    loss = compile(lambda x: Counted.apply(x + 1).sum())(ramp(4, grad=True))
    events.append("between")
    loss.backward()
    return events


@pytest.mark.parametrize("used", [0, 1])
def test_gradients_that_are_not_materialized_are_none(used):
    class Fork(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.set_materialize_grads(False)
            return x * 2, x * 3

        @staticmethod
        def backward(ctx, left, right):
            return left * 5 if right is None else right * 7 if left is None else left + right

    same_as_eager(lambda compile: gradient(compile(lambda x: Fork.apply(x)[used] + 1)))


@case(whole=False)
def test_a_hook_sees_uses_that_came_before_it(compile):
    def f(x):
        hidden = x * 2
        early = hidden.square()
        hidden.register_hook(lambda grad: grad.clamp(max=1))
        return early + hidden

    return gradient(compile(f))


@case(whole=False)
def test_hooks_run_in_order_and_see_their_closures_late(compile):
    def f(x):
        hidden, gain = x * 2, 1
        hidden.register_hook(lambda grad: grad * gain)
        hidden.register_hook(lambda grad: grad + 1)
        gain = 10
        return hidden.square()

    return gradient(compile(f))


@case(whole=False)
def test_a_view_of_an_input_stays_one_with_a_hook(compile):
    def f(x):
        view = x[1:]
        view.register_hook(lambda grad: grad * 2)
        return view, view * 2

    x = ramp(4, grad=True)
    results = compile(f)(x)
    x.detach().add_(1)
    return results


@case(whole=False)
def test_a_hook_on_an_intermediate_can_be_removed(compile):
    def f(x):
        hidden = x * 2
        handle = hidden.register_hook(lambda grad: grad * 100)
        result = hidden.square()
        handle.remove()
        return result

    return gradient(compile(f))


@case(whole=False)
def test_the_gradient_of_an_intermediate_can_be_asked_for(compile):
    def f(x):
        hidden = x * 2
        return torch.autograd.grad(hidden.square().sum(), hidden)

    return compile(f)(ramp(4, grad=True))


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_is_a_higher_order_operator(reentrant):
    targets = []

    def backend(module, inputs):
        targets.extend(node.target for node in module.graph.nodes)
        return module

    layer = nn.Linear(4, 4)

    def f(x):
        hidden, same = checkpoint(lambda x: (layer(x).tanh(), x), x * 2, use_reentrant=reentrant)
        return hidden * same

    torch.testing.assert_close(gradient(vartrack.compile(f, backend=backend, fullgraph=True)), gradient(f))
    assert torch.ops.higher_order.vartrack_checkpoint in targets


@case(whole=False)
def test_a_reentrant_checkpoint_cuts_the_history_of_nested_results(compile):
    def f(x):
        outer, (inner,) = checkpoint(lambda y: (y * 2, [y * 3]), x + 1, use_reentrant=True)
        return outer + inner

    return gradient(compile(f))


@case(whole=False)
def test_side_effects_in_a_checkpoint_happen_again(compile):
    def block(x):
        calls.append(len(calls))
        return x.sin()

    calls = []
    return gradient(compile(lambda x: checkpoint(block, x * 2, use_reentrant=False) + 1)), calls


@case(min_runs=2, max_graphs=1)
def test_cond_closes_over_tensors_and_gives_structures(compile):
    def f(x, shift):
        return torch.cond(x.sum() > 0, lambda x: {"a": x + shift, "b": x * 2}, lambda x: {"a": -x, "b": x.cos()}, (x,))

    f = compile(f)
    return f(ramp(3) + 1, ramp(3)), f(ramp(3) - 1, ramp(3))


def curve(x):
    return (x.sin() * x.sum()).contiguous().view(-1)


TRANSFORMS = {
    "vmap": lambda x: torch.vmap(lambda row, both: {"y": curve(row) + both[0]}, (1, None), 1)(x, x[:, 0]),
    "grad": lambda x: torch.func.grad_and_value(lambda a, b: ((a * b).sum(), a + 1), (0, 1), has_aux=True)(x, x * 2),
    "jvp": lambda x: torch.func.jvp(curve, (x,), (x + 1,)),
    "jacrev": lambda x: torch.func.jacrev(curve)(x),
    "hessian": lambda x: torch.func.hessian(lambda x: curve(x).sum())(x[0]),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_are_captured(name):
    same_as_eager(lambda compile: compile(TRANSFORMS[name])(ramp(2, 3)))


@case(whole=False)
def test_a_compiled_function_is_right_under_transforms(compile):
    f = compile(curve)
    return f(ramp(3)), torch.vmap(f)(ramp(2, 3)), torch.func.jacrev(f)(ramp(3))


@pytest.mark.parametrize(
    "wrong",
    [
        torch.func.grad(lambda x: x.sum(), argnums=(0, -1)),
        torch.func.grad(lambda x: (x.sum(),)),
        torch.func.grad(lambda x: [x.sum(), x], has_aux=True),
    ],
)
def test_a_wrong_use_of_grad_raises(wrong):
    with pytest.raises(RuntimeError, match=r"argnums|grad_and_value"):
        vartrack.compile(lambda x: wrong(x), backend="eager")(ramp(3))


@case()
def test_vmap_over_an_empty_batch(compile):
    return compile(lambda x: torch.vmap(lambda row: row * 2 + 1)(x))(torch.ones(0, 3))


def test_flex_attention_takes_its_functions_as_subgraphs():
    from torch.nn.attention.flex_attention import flex_attention

    def f(q):
        return flex_attention(q, q, q, lambda score, batch, head, row, column: score + slopes[head] * (row - column))

    q, slopes, positions = ramp(1, 2, 4, 16), ramp(2, grad=True), torch.arange(4)
    bias = slopes[:, None, None] * (positions[:, None] - positions)
    result = vartrack.compile(f, backend=lambda module, inputs: module, fullgraph=True)(q)
    torch.testing.assert_close(result, nn.functional.scaled_dot_product_attention(q, q, q, bias))
    gradients = [torch.autograd.grad(each.square().sum(), slopes) for each in (result, f(q))]
    torch.testing.assert_close(*gradients)


@pytest.mark.runs_once("it names its backend")
def test_the_first_block_mask_of_a_process_is_captured():
    program = """
import torch, vartrack
from torch.nn.attention.flex_attention import create_block_mask
build = vartrack.compile(create_block_mask, backend=lambda module, inputs: module, fullgraph=True)
print(build(lambda b, h, q, k: q >= k, None, None, 4, 4, "cpu", 2).to_dense().tolist())
"""
    assert run_python("-c", program).stdout == "[[[[1, 0], [1, 1]]]]\n"


@case(min_runs=2)
def test_backward_raises_only_when_a_gradient_that_it_needs_is_missing(compile):
    class Fork(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.set_materialize_grads(False)
            return x * 2, x * 3

        @staticmethod
        def backward(ctx, left, right):
            return left * 2 if right is None else left * 2 + right * 3

    f, x = compile(lambda x: Fork.apply(x)), torch.ones(2, requires_grad=True)
    f(x)[0].sum().backward()
    try:
        f(x)[1].sum().backward()
    except TypeError as error:
        return x.grad, error
