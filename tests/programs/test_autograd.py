"""Gradients: custom functions, checkpoints, torch.func, and backward passes and optimizers inside the call."""

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from harness import case
from harness.values import gradients, numbered, ramp


@case(min_runs=2)
def test_custom_backward_is_used(compile):
    class ReverseGradient(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, strength):
            ctx.save_for_backward(x)
            ctx.strength = strength
            return x.round()

        @staticmethod
        def backward(ctx, grad):
            (x,) = ctx.saved_tensors
            return -ctx.strength * grad * (x.abs() < 1), None

    f, seen = compile(lambda x, strength: ReverseGradient.apply(x * 2, strength).sum()), []
    for strength in (2, 3):
        x = ramp(9, grad=True)
        f(x, strength).backward()
        seen.append(x.grad)
    return seen


@case()
def test_setup_context_marks_an_output_non_differentiable(compile):
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(x, weight):
            return x * weight, x.sign()

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(*inputs)
            ctx.mark_non_differentiable(output[1])

        @staticmethod
        def backward(ctx, grad, _):
            x, weight = ctx.saved_tensors
            return grad * weight * 10, grad * x if ctx.needs_input_grad[1] else None

    x, weight = ramp(4, grad=True), ramp(4)
    scaled, sign = compile(lambda x, weight: Scale.apply(x + 1, weight))(x, weight)
    scaled.sum().backward()
    return scaled, sign, x.grad, weight.grad


@case()
def test_in_place_function_whose_result_is_ignored(compile):
    class DoubleInPlace(torch.autograd.Function):
        @staticmethod
        def forward(ctx, activations):
            ctx.mark_dirty(activations)
            return activations.add_(activations)

        @staticmethod
        def backward(ctx, grad):
            return grad * 10

    def f(weight):
        hidden = weight + 1
        DoubleInPlace.apply(hidden)
        return hidden.square().sum()

    weight = numbered(3).requires_grad_()
    loss = compile(f)(weight)
    loss.backward()
    return loss, weight.grad


@case()
def test_unused_output_gets_no_gradient(compile):
    class Fork(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.set_materialize_grads(False)
            signs = x.sign()
            ctx.mark_non_differentiable(signs)
            return x * 2, x * 3, signs

        @staticmethod
        def backward(ctx, left, right, signs):
            return left * 100 if right is None else left * 2 + right * 3

    def f(x):
        left, _, signs = Fork.apply(x)
        return left.sum(), signs

    x = numbered(3).requires_grad_()
    loss, signs = compile(f)(x)
    loss.backward()
    return loss, signs, x.grad


@case()
def test_checkpoint_replays_dropout_in_backward(compile):
    block = nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Dropout(0.5), nn.Linear(64, 4))
    f, x = compile(lambda x: checkpoint(block, x * 2, use_reentrant=False).square().sum()), ramp(3, 4, grad=True)
    loss = f(x)
    loss.backward()
    return loss, x.grad, gradients(block)


@case(min_runs=2, max_graphs=1)
def test_vmap_of_grad_gives_per_sample_gradients(compile):
    layer = nn.Linear(4, 2)

    def loss(parameters, x):
        return torch.func.functional_call(layer, parameters, (x,)).square().sum()

    f = compile(lambda parameters, batch: torch.func.vmap(torch.func.grad(loss), in_dims=(None, 0))(parameters, batch))
    parameters = {name: parameter.detach() for name, parameter in layer.named_parameters()}
    return f(parameters, ramp(3, 4)), f(parameters, ramp(3, 4) + 1), type(layer.weight)


@case(whole=False, min_runs=6, max_graphs=3)
def test_backward_is_called_inside_and_accumulates(compile):
    model = nn.Sequential(nn.Linear(4, 3), nn.Tanh())

    def step(x):
        loss = model(x).square().mean()
        loss.backward()
        return loss.detach(), model[0].weight.grad.norm()

    step = compile(step)
    return [step(ramp(2, 4) + shift) for shift in range(6)], gradients(model)


@case(whole=False, min_runs=12, max_graphs=4)
def test_clipping_optimizer_and_scheduler_do_not_recompile_every_step(compile):
    model = nn.Linear(4, 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5, momentum=0.5)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)

    def update():
        norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return norm

    update, norms = compile(update), []
    for _ in range(12):
        model(ramp(3, 4)).square().sum().backward()
        norms.append(round(update().item(), 3))
        scheduler.step()
    return norms, [round(w, 3) for w in model.weight.flatten().tolist()], gradients(model), scheduler.get_last_lr()
