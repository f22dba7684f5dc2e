"""Small inputs that many stories use. Each call makes a new one."""

import torch


class Box:
    def __init__(self, **fields):
        for name, value in fields.items():
            setattr(self, name, value)


def vector():
    return torch.tensor([1.0, -2.0, 3.0])


def ramp(*sizes, grad=False):
    """Even steps from -2 to 2."""
    return torch.linspace(-2, 2, torch.Size(sizes).numel()).view(sizes).requires_grad_(grad)


def numbered(*sizes):
    """0, 1, 2 and so on, as floats."""
    return torch.arange(torch.Size(sizes).numel(), dtype=torch.float32).view(sizes)


def gradients(module):
    return {name: parameter.grad for name, parameter in module.named_parameters()}
