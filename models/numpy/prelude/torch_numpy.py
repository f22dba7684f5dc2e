"""Runs NumPy: on example arrays while tracing, to learn the shapes and dtypes of its results, and at replay."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

_RAISING = ("error", None, Warning, None, 0)


def _is_numeric(value: Any) -> bool:
    if type(value) in (tuple, list):
        return all(map(_is_numeric, value))
    if isinstance(value, (np.ndarray, np.generic)):
        return value.dtype.kind in "biufc"
    return isinstance(value, (int, float, complex, np.dtype))


def evaluate(function: Callable[..., Any], args: list[Any], kwargs: dict[str, Any], values_are_real: bool) -> Any:
    """What the call gives, or the IndexError of a subscript, or None if CPython should make the call."""
    # catch_warnings would make Python forget which warnings it has shown.
    filters: Any = warnings.filters
    filters.insert(0, _RAISING)
    try:
        with np.errstate(all="raise" if values_are_real else "ignore"):
            result = function(*args, **kwargs)
    except Exception as error:
        return error if function is np.ndarray.__getitem__ and type(error) is IndexError else None
    finally:
        filters.remove(_RAISING)
    return result if _is_numeric(result) or result is NotImplemented else None


def read_only(example: Any) -> Any:
    if isinstance(example, np.generic):
        return example
    view = example.view()
    view.flags.writeable = False
    return view


def on_a_copy(method: Callable[..., Any]) -> Callable[..., Any]:
    def changed_copy(array: Any, *args: Any) -> Any:
        if not (array.flags.writeable and array.flags.forc):
            raise ValueError("a copy would not stand for this array")
        copy = array.copy(order="A")
        if method(copy, *args) is NotImplemented:
            raise TypeError("another operand takes over")
        return copy

    return changed_copy


def call(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return function(*args, **kwargs)


def call_strictly(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Raises wherever the program's own call would report a floating-point error in any way."""
    reported: dict[str, Any] = {kind: "raise" for kind, action in np.geterr().items() if action != "ignore"}
    with np.errstate(**reported):
        return function(*args, **kwargs)


def example_of_tensor(dtype: torch.dtype, *extents: int) -> Any:
    sizes, strides = extents[: len(extents) // 2], extents[len(extents) // 2 :]
    return torch.empty_strided(sizes, strides, dtype=dtype, device="cpu").zero_().numpy()


def copy_to_tensor(data: Any, dtype: Any = None, device: Any = None) -> torch.Tensor:
    return torch.from_numpy(data).to(dtype=dtype, device=device, copy=True)


def share_with_tensor(data: Any, dtype: Any = None, device: Any = None) -> torch.Tensor:
    return torch.from_numpy(data).to(dtype=dtype, device=device)


def as_index(index: Any) -> Any:
    """A tensor's index, with tensors in the place of arrays."""
    if type(index) is tuple:
        return tuple([as_index(item) for item in index])
    if type(index) is not np.ndarray:
        return index
    if index.ndim == 0 or index.dtype.kind not in "ib":
        raise TypeError
    tensor = torch.from_numpy(index)
    return tensor if tensor.dtype == torch.bool else tensor.long()
