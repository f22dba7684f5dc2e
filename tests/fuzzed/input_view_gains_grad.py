"""An input that is a view of another comes to require grad along with it."""

import torch


def f(x, y, w):
    x.add_(w)
    return y.requires_grad


w = torch.ones(2, requires_grad=True)
x = torch.ones(2)
check(f, x, x.detach(), w)
x = torch.ones(2)
check(f, x, x.view(2), w)
x = torch.ones(2)
check(f, x, x, w)


def f(x, y, w):
    x.add_(w)
    return y.requires_grad


w = torch.ones(2, requires_grad=True)
x = torch.ones(2)
check(f, x, x.view(2), w)
