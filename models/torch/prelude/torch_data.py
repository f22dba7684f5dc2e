"""Turns the data of tensors into Python's numbers, and into checks."""

from typing import Any

import torch
from torch import Tensor, _assert_async
from torch._C import DisableTorchFunction


def copy_for_reading(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """The graph reads a number where it first needs it, and by then the tensor may have changed."""
    with DisableTorchFunction():
        copy = Tensor.to(Tensor.detach(tensor), dtype, copy=True)
        return copy.flatten() if copy.dim() > 1 else copy


def elements_of(tensor: Tensor) -> list[Any]:
    with DisableTorchFunction():
        elements = Tensor.tolist(tensor if Tensor.dim(tensor) == 1 else Tensor.reshape(Tensor.detach(tensor), -1))
        return list(map(int, elements)) if tensor.dtype == torch.bool else elements


def check_truth(tensor: Tensor, wanted: bool) -> None:
    """It is made on the host: a check that fails on a GPU would leave that unusable."""
    holds = tensor.bool() if wanted else tensor.logical_not()
    _assert_async(holds.cpu(), "the data takes a branch that raises")


def unique_along(function: Any, dim: int, tensor: Tensor, /, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
    values, inverse, counts = function(tensor.movedim(dim, 0), *args, dim=0, **kwargs)
    return values.movedim(0, dim), inverse, counts


def are_equal(input: Tensor, other: Tensor) -> Any:
    if not isinstance(other, Tensor) or input.device != other.device:
        raise TypeError
    return input.shape == other.shape and torch.eq(input, other).all()


def are_close(input: Tensor, other: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return torch.isclose(input, other, *args, **kwargs).all()
