"""Operators whose C code reads data, though the layout of their results does not depend on it.

A helper raises for a call that it does not cover. If one of its checks fails, CPython runs the region.
"""

from math import comb

import torch
from torch import Tensor, _assert_async


def _check(condition: Tensor) -> None:
    _assert_async(condition.cpu(), "torch would refuse these weights, or warn of them")


def _check_weights(weights: Tensor, count: int, are_floats: bool) -> None:
    if weights.dim() != 1 or len(weights) != count or weights.is_floating_point() != are_floats:
        raise TypeError
    if weights.is_complex() or weights.dtype == torch.bool:
        raise TypeError
    _check(weights.min() >= 0)


def cov(
    input: Tensor, *, correction: int = 1, fweights: Tensor | None = None, aweights: Tensor | None = None
) -> Tensor:
    if input.dim() > 2 or not input.is_floating_point() or type(correction) is not int:
        raise TypeError
    rows = input if input.dim() == 2 else input.view(1, -1)
    count = rows.size(1)
    weights = None
    if fweights is not None:
        _check_weights(fweights, count, are_floats=False)
        weights = fweights
    if aweights is not None:
        _check_weights(aweights, count, are_floats=True)
        weights = aweights if weights is None else weights * aweights
    if weights is None:
        if count <= max(correction, 1):
            raise ValueError
        centred = rows - (rows.sum(1) / count).unsqueeze(1)
        return (torch.mm(centred, centred.t()) / (count - correction)).squeeze()
    total = weights.sum()
    lost = correction if aweights is None or correction == 0 else correction * (weights * aweights).sum() / total
    freedom = total - lost
    _check((total != 0) & (freedom > 0))
    centred = rows - ((rows * weights).sum(1) / total).unsqueeze(1)
    return (torch.mm(centred, (centred * weights).t()) / freedom).squeeze()


def corrcoef(input: Tensor) -> Tensor:
    covariance = cov(input)
    if covariance.dim() == 0:
        return covariance / covariance
    deviations = covariance.diagonal().sqrt()
    return (covariance / deviations.view(-1, 1) / deviations.view(1, -1)).clip(-1, 1)


def count_combinations(result: Tensor, input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    """Inference takes the number of rows for one that comes from data."""
    if r == 0:
        return result
    count = comb(len(input) + r - 1 if with_replacement else len(input), r)
    torch._check(result.size(0) == count)
    return result.view(count, r)
