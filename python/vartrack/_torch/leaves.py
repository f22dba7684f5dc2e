"""Finds what a leaf module or a shape rule gives. It is called under the FakeTensorMode of `fallback`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import _disable_current_modes

_PLAIN_RESULTS = (type(None), bool, int, float, str, torch.dtype)


def blank_like(tensor: Tensor, device: str) -> Tensor:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=device)


def map_tensors(value: Any, convert: Callable[[Tensor], Any]) -> Any:
    """The value with its tensors converted, through tuples, lists and dicts."""
    if isinstance(value, Tensor):
        return convert(value)
    if isinstance(value, (tuple, list)):
        items = [map_tensors(item, convert) for item in value]
        return getattr(type(value), "_make", type(value))(items)
    if isinstance(value, dict):
        return {key: map_tensors(item, convert) for key, item in value.items()}
    return value


def _fake_state(tensor: Tensor) -> Tensor:
    return blank_like(tensor, "cpu").requires_grad_(tensor.requires_grad)


def _fake_copy(module: nn.Module) -> nn.Module:
    """A copy with fakes for tensors, which takes whatever `forward` does to its module."""
    copy = object.__new__(type(module))
    state = vars(copy)
    for name, value in vars(module).items():
        if isinstance(value, Tensor) or type(value) in (tuple, list, dict):
            value = map_tensors(value, _fake_state)
        elif getattr(value, "__self__", None) is module:
            value = value.__func__.__get__(copy)
        state[name] = value
    state["_modules"] = {name: None if child is None else _fake_copy(child) for name, child in module._modules.items()}
    state.pop("_compiled_call_impl", None)
    return copy


def _fresh(tensor: Tensor) -> Tensor:
    """Never an argument itself, which would make later nodes bypass this one."""
    blank = blank_like(tensor, "cpu")
    return blank.requires_grad_().clone() if tensor.requires_grad else blank


def _describable(result: Any) -> Any:
    def check(value: Any) -> None:
        if isinstance(value, (tuple, list)):
            for item in value:
                check(item)
        elif not isinstance(value, (Tensor, *_PLAIN_RESULTS)):
            raise TypeError(f"its result holds a {type(value).__name__}")

    check(result)
    return map_tensors(result, _fresh)


def run_leaf(module: nn.Module, args: Any, kwargs: Any) -> Any:
    return _describable(_fake_copy(module)(*args, **kwargs))


def run_rule(rule: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    with _disable_current_modes():
        args, kwargs = map_tensors((args, kwargs), lambda tensor: blank_like(tensor, "meta"))
        result = rule(*args, **kwargs)
    return _describable(result)
