"""Torch parses an operator's arguments before it asks __torch_function__."""

import torch


class Swallowing(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, kinds, args=(), kwargs=None):
        return "asked"


x = torch.ones(2).as_subclass(Swallowing)
check(lambda x: x.masked_fill_(), x)
check(lambda x: x.masked_fill_(Swallowing, 1), x)
check(lambda x: torch.sum(x, dim=[0], wrong=1), x)
check(lambda x: torch.sum(x, dim=[0], dtype=float), x)
