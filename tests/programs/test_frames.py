"""A frame that CPython runs costs no other: its callers go on compiled, and its callees are captured."""

import functools

import numpy
import torch
from torch import nn

import vartrack
from harness import case


def block():
    return nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 4))


def whole(*shape):
    return torch.randint(-3, 4, shape).float()


def trained(f, net, steps=3):
    outputs = [f(whole(3, 4)) for _ in range(steps)]
    for output in outputs:
        output.sum().backward()
    return outputs, [parameter.grad for parameter in net.parameters()]


@case(whole=False, min_runs=3, max_graphs=1)
def test_a_module_below_torchs_disable_without_recursion(compile):
    net = block()
    dispatch = torch.compiler.disable(lambda x: net(x + 1), recursive=False)
    return trained(compile(lambda x: dispatch(x)), net)


@case(whole=False, min_runs=3, max_graphs=1)
def test_a_module_below_our_disable_without_recursion(compile):
    net = block()
    dispatch = vartrack.disable(lambda x: net(x + 1), recursive=False)
    return trained(compile(dispatch), net)


@case(whole=False, min_runs=3, max_graphs=1)
def test_a_module_below_a_custom_function_that_breaks(compile):
    net = block()

    class Frozen(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            print("forward")
            return net(x)

        @staticmethod
        def backward(ctx, grad):
            return grad * 2

    f, inputs = compile(lambda x: Frozen.apply(x)), [whole(3, 4).requires_grad_() for _ in range(3)]
    outputs = [f(x) for x in inputs]
    torch.stack(outputs).sum().backward()
    return outputs, [x.grad for x in inputs]


@case(whole=False, min_runs=3, max_graphs=1)
def test_a_callback_of_a_function_written_in_c(compile):
    net = block()
    each = numpy.frompyfunc(lambda batch: {"output": net(batch["x"]) * 2}, 1, 1)
    given = numpy.array([{"x": whole(3, 4)} for _ in range(3)])
    return compile(lambda: each(given))().tolist()


@case(whole=False, min_runs=6, max_graphs=2)
def test_a_callee_breaks_and_has_a_callee_of_its_own(compile):
    def inner(x):
        return x.sin()

    middle = vartrack.disable(lambda x: inner(x) + 1, recursive=False)

    def outer(x):
        return middle(x * 2)

    f = compile(vartrack.disable(lambda x: outer(x), recursive=False))
    return [f(whole(4)) for _ in range(3)]


@case(whole=False, min_runs=12, max_graphs=9)
def test_layers_after_a_callee_at_its_recompile_limit(compile):
    net, seen = block(), {}
    fetch = torch.compiler.disable(lambda: f"request {len(seen)}")

    def record():
        seen[fetch().upper()] = True

    def serve(x):
        record()
        return net(x)

    f = compile(serve)
    return [f(whole(3, 4)) for _ in range(12)], seen


@case(whole=False, min_runs=12)
def test_a_handler_and_a_loop_go_on_after_a_generator_at_its_recompile_limit(compile):
    names = map("request {}".format, range(100))
    fetch = torch.compiler.disable(lambda: next(names))

    def requests():
        yield fetch().upper()
        raise KeyError(fetch().title())

    def serve(x, log):
        try:
            for name in requests():
                log.append(name)
                x = x * 2
        except KeyError as error:
            log.append(error.args)
        return x + 1

    f, log = compile(serve, recompile_limit=2), []
    return [f(whole(4), log) for _ in range(8)], log


@case(whole=False, min_runs=7, max_graphs=4)
def test_the_siblings_of_a_module_that_takes_the_model_to_its_recompile_limit(compile):
    class Tagged(nn.Module):
        def forward(self, x, tag):
            return x + len(tag.upper())

    def logged(forward):
        @functools.wraps(forward)
        def wrapper(*args):
            return forward(*args)

        return wrapper

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.tagged, self.layers = Tagged(), block()

        @logged
        def forward(self, x, tag):
            return self.layers(self.tagged(x, tag))

    f = compile(Model(), recompile_limit=3)
    return [f(whole(3, 4), "x" * length) for length in range(1, 8)]
