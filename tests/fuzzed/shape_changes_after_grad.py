"""A tensor or its gradient changes shape after .grad is assigned."""

import torch


def f(x):
    x.grad = torch.ones(2, 3)
    x.t_()


check(f, torch.ones(2, 3))


def f(x, g):
    x.grad = g
    g.t_()


check(f, torch.ones(2, 3), torch.ones(2, 3))
