"""The README's table: where vartrack gives what eager code gives, and torch.compile does not."""

import functools

import pytest
import torch

import vartrack


def leaf(value):
    return torch.tensor([value], requires_grad=True)


def unused_root_of_zero(compile):
    x = leaf(0.0)
    compile(lambda x: (x * 2, x.sqrt()))(x)[0].backward()
    return x.grad


def parameter_of_an_unused_result(compile):
    used, unused = leaf(1.0), leaf(1.0)
    compile(lambda a, b: (a * 2, b * 2))(used, unused)[0].backward()
    return unused.grad


def second_derivative(compile):
    x = leaf(1.0)
    (slope,) = torch.autograd.grad(compile(lambda x: x**3)(x), x, create_graph=True)
    return torch.autograd.grad(slope, x)


def retained_gradient(compile):
    hidden, loss = compile(lambda x: (hidden := x * 2, hidden * 3))(leaf(1.0))
    hidden.retain_grad()
    loss.backward()
    return hidden.grad


def late_hook(compile):
    model = torch.nn.Sequential(torch.nn.Tanh())
    fast = compile(model)
    fast(torch.ones(1))
    model[0].register_forward_hook(lambda module, args, output: output * 0)
    return fast(torch.ones(1))


def caught_factorization(compile):
    def factor(matrix):
        try:
            return torch.linalg.cholesky(matrix)
        except torch.linalg.LinAlgError:
            return matrix * 0

    return compile(factor)(-torch.eye(2))


def outcome(story, compile):
    try:
        return repr(story(compile))
    except RuntimeError as error:
        return type(error)


@pytest.mark.parametrize(
    "story",
    [
        unused_root_of_zero,
        parameter_of_an_unused_result,
        second_derivative,
        retained_gradient,
        late_hook,
        caught_factorization,
    ],
)
def test_only_vartrack_equals_eager(story):
    expected = outcome(story, lambda target: target)
    assert outcome(story, functools.partial(vartrack.compile, backend="aot_eager")) == expected
    assert outcome(story, functools.partial(torch.compile, backend="aot_eager")) != expected
