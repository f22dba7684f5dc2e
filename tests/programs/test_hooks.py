"""Hooks and their removable handles: made, removed and kept, inside and outside the compiled function."""

import torch
from torch import nn

from harness import case
from harness.values import numbered, ramp, vector


def leaf():
    return vector().requires_grad_()


def gradient(loss, tensor):
    tensor.grad = None
    loss.backward()
    return tensor.grad


@case(min_runs=3, max_graphs=1)
def test_hook_on_an_input_is_added_by_every_call(compile):
    def f(x):
        x.register_hook(lambda grad: grad * 2)
        return (x * x).sum()

    f, x, other = compile(f), leaf(), leaf()
    return gradient(f(x), x), gradient(f(x), x), gradient(f(other), other), gradient(x.sum(), x)


@case(min_runs=2)
def test_hooks_on_a_parameter_run_in_order_and_only_in_backward(compile):
    log = []

    def shift(grad):
        log.append(("shift", grad.tolist()))
        return grad + 1

    def f(layer, x):
        gain = x.abs().sum()
        layer.bias.register_hook(shift)
        layer.bias.register_hook(lambda grad: grad * gain)
        layer.bias.register_post_accumulate_grad_hook(lambda parameter: log.append(("done", parameter.grad.tolist())))
        return layer(x).sum()

    f, seen = compile(f), []
    for layer in (nn.Linear(3, 2), nn.Linear(3, 2)):
        loss = f(layer, vector())
        seen.append((len(log), gradient(loss, layer.bias), layer.weight.grad))
    return seen, log


@case(min_runs=2)
def test_hook_on_an_intermediate_changes_what_flows_back(compile):
    def f(x, limit):
        hidden = x * 3
        hidden.register_hook(lambda grad: grad.clamp(-limit, limit))
        return (hidden * hidden).sum() + x.sum()

    f, x = compile(f), leaf()
    return gradient(f(x, 1), x), gradient(f(x, 10), x)


@case(min_runs=2)
def test_tensor_hook_registered_inside_fires_in_backward(compile):
    def f(x):
        hidden = x * 2
        hidden.register_hook(lambda grad: grad.clamp(max=1))
        return hidden.square().sum()

    f, x = compile(f), ramp(5, grad=True)
    for _ in range(2):
        f(x).backward()
    return x.grad


@case(whole=False, min_runs=2)
def test_hook_on_an_intermediate_records_gradients(compile):
    grads = {}

    def f(x, name):
        hidden = x * 3
        hidden.register_hook(lambda grad: grads.update({name: grad.tolist()}))
        return (hidden * hidden).sum()

    f, x = compile(f), leaf()
    losses = f(x, "first"), f(x * 2, "second")
    before = dict(grads)
    return before, gradient(losses[1], x), gradient(losses[0], x), grads


@case(min_runs=2)
def test_handle_is_removed_inside_at_once_and_twice(compile):
    def f(x):
        dropped = x.register_hook(lambda grad: grad * 100)
        x.register_hook(lambda grad: grad + 1)
        loss = (x * x).sum()
        return loss, dropped.remove(), dropped.remove()

    f, seen = compile(f), []
    for x in (leaf(), leaf()):
        loss, *removed = f(x)
        seen.append((gradient(loss, x), removed))
    return seen


@case(min_runs=2)
def test_handle_is_returned_and_stored_then_removed_outside(compile):
    def f(handles, x):
        handles["add"] = x.register_hook(lambda grad: grad + 1)
        handle = handles["scale"] = x.register_hook(lambda grad: grad * 10)
        return (x * x).sum(), handle

    f, seen = compile(f), []
    for x in (leaf(), leaf()):
        loss, handle = f(handles := {}, x)
        seen += [gradient(loss, x), type(handle), handle is handles["scale"], handle.id - handles["add"].id]
        handle.remove()
        seen.append(gradient(x.sum(), x))
        handles["add"].remove()
        seen.append(gradient(x.sum(), x))
    return seen


@case(min_runs=2)
def test_handle_made_outside_is_removed_inside(compile):
    def f(handle, x):
        handle.remove()
        return (x * x).sum()

    f, x = compile(f), leaf()
    handles = x.register_hook(lambda grad: grad + 1), x.register_hook(lambda grad: grad * 10)
    return gradient(x.sum(), x), [gradient(f(handle, x), x) for handle in handles]


@case(whole=False, min_runs=2)
def test_handle_as_a_context_manager_spans_one_backward(compile):
    def f(x):
        with x.register_hook(lambda grad: grad * 10):
            (inside,) = torch.autograd.grad((x * x).sum(), x)
        return inside, (x * x).sum()

    f, x, seen = compile(f), leaf(), []
    for _ in range(2):
        inside, loss = f(x)
        seen.append((inside, gradient(loss, x)))
    return seen


@case(min_runs=5, max_graphs=2)
def test_forward_hook_captures_an_activation_and_is_removed(compile):
    def f(model, x):
        captured = []
        handle = model[0].register_forward_hook(lambda module, inputs, output: captured.append(output))
        with model[1].register_forward_pre_hook(lambda module, inputs: -inputs[0]):
            hooked = model(x)
        handle.remove()
        return hooked, model(x), captured

    f, model = compile(f), nn.Sequential(nn.Linear(3, 2), nn.ReLU())
    return [f(model, vector() + step) for step in range(5)], model(vector()), len(model[0]._forward_hooks)


@case(min_runs=2)
def test_forward_hook_added_inside_outlives_the_call(compile):
    def f(layer, x):
        handle = layer.register_forward_hook(lambda module, inputs, output: output + x[0])
        return layer(x), handle

    f, layer = compile(f), nn.Tanh()
    (once, first), (twice, second) = f(layer, vector()), f(layer, vector() * 10)
    seen = [once, twice, layer(vector())]
    for handle in (first, second):
        handle.remove()
        seen.append(layer(vector()))
    return seen


@case(min_runs=3)
def test_forward_hook_comes_and_goes(compile):
    net = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Tanh(), torch.nn.Linear(3, 1))
    probes = {}

    def probe(module, args, output):
        probes["hidden"] = output.detach()
        return output * 0.5

    f, x = compile(net), numbered(2, 3)
    seen = [f(x)]
    handle = net[1].register_forward_hook(probe)
    seen.append(f(x + 1))
    handle.remove()
    seen.append(f(x + 2))
    return seen, probes
