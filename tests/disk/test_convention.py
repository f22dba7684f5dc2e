"""Compiled code that is called without AOTAutograd's wrappers gets, and gives, what eager code does."""

import pytest
import torch
import torch._functorch.config
from torch.autograd import forward_ad
from torch.utils.flop_counter import FlopCounterMode

import vartrack
from harness import first_difference
from harness.stories import observe
from vartrack._backends import native


def leaf(*shape):
    return torch.rand(shape).requires_grad_()


def product(x, weight):
    return x @ weight


def gradients_have_their_own_memory(compile):
    a, b = leaf(3), leaf(3)
    step = compile(lambda: (a + b).sin().sum().backward())
    step(), step()
    return a.grad, b.grad


def copies_have_their_own_memory(compile):
    results = compile(lambda x: ((y := x.sin()).clone(), y.clone(), y.detach().clone()))(leaf(3))
    return len({result.data_ptr() for result in results})


def odd_gradients(compile):
    f, x, weight = compile(product), leaf(2, 2), leaf(2, 2)
    f(x, weight).sgn().sum().backward()
    f(x, weight).backward(torch.rand(2, 2, dtype=torch.complex64).conj().imag)
    y = f(x, weight)
    with forward_ad.dual_level():
        (found,) = torch.autograd.grad(y, x, forward_ad.make_dual(torch.rand(2, 2), torch.rand(2, 2)))
        return x.grad, weight.grad, forward_ad.unpack_dual(found).tangent


def hooks_change_what_is_saved(compile):
    f, x, weight = compile(product), leaf(2, 2), leaf(2, 2)
    with torch.autograd.graph.saved_tensors_hooks(lambda t: t.t().contiguous(), torch.t):
        f(x, weight).sum().backward()
    with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.half, lambda t: t), pytest.raises(RuntimeError):
        f(x, weight).sum().backward()
    return x.grad


def a_mode_sees_the_backward_pass(compile):
    loss = compile(product)(leaf(2, 2), leaf(2, 2)).sum()
    with FlopCounterMode(display=False) as counter:
        loss.backward()
    return counter.get_total_flops()


def an_input_is_negated_lazily(compile):
    return compile(lambda x: x * 2)(torch.rand(3, dtype=torch.complex64).conj().imag)


def a_view_without_grad_is_used_in_blocks(compile):
    def f(x, table):
        with torch.no_grad():
            weight = table[:2]
        for _ in range(3):
            x = (x @ weight @ weight @ weight).tanh()
        return x

    compile(f)(x := leaf(2, 2), table := leaf(3, 2)).sum().backward()
    return x.grad, table.grad


def settings_change_before_a_late_backward_graph(compile):
    for runs_backward in (False, True):
        vartrack.reset()
        with torch._functorch.config.patch(activation_memory_budget=0):
            loss = compile(lambda x: (x @ x).sin().sum())(x := leaf(2, 2))
        if runs_backward:
            with torch.inference_mode():
                loss.backward()
    return x.grad


@pytest.mark.parametrize(
    "story",
    [
        gradients_have_their_own_memory,
        copies_have_their_own_memory,
        odd_gradients,
        hooks_change_what_is_saved,
        a_mode_sees_the_backward_pass,
        an_input_is_negated_lazily,
        a_view_without_grad_is_used_in_blocks,
        settings_change_before_a_late_backward_graph,
    ],
)
def test_story(story):
    expected = observe(story, lambda target: target)
    assert not first_difference(expected, observe(story, vartrack.compile), tolerance=1e-5)


def test_a_backward_kernel_that_does_not_build_runs_uncompiled(monkeypatch):
    loss = vartrack.compile(lambda x: x.exp2().sum())(x := leaf(3))
    monkeypatch.setattr(native, "_BINDINGS", "#error %s")
    with pytest.warns(RuntimeWarning, match="runs uncompiled"):
        loss.backward()
    torch.testing.assert_close(x.grad, torch.autograd.grad(x.exp2().sum(), x)[0])
