"""What torch's C code does when it calls back into Python."""

from collections.abc import Callable, Sequence
from typing import Any
from weakref import ref

import torch
from torch import Tensor, _assert_async
from torch._C import DisableTorchFunctionSubclass, _pop_torch_function_stack, _push_on_torch_function_stack
from torch.overrides import (  # type: ignore[attr-defined]
    _get_overloaded_args,
    _is_torch_function_mode_enabled,
    _pop_mode_temporarily,
    handle_torch_function,
)
from torch.utils._device import DeviceContext, _device_constructors

_FACTORIES = _device_constructors()


def override(function: Any, overriders: Sequence[Any], args: Sequence[Any], kwargs: dict[str, Any] | None) -> Any:
    """torch's C code leaves `kwargs` out if the call has none."""
    if kwargs is not None:
        return handle_torch_function(function, overriders, *args, **kwargs)
    overloaded = _get_overloaded_args(overriders) if overriders else ()
    types = tuple([type(each) for each in overloaded])
    if _is_torch_function_mode_enabled():
        with _pop_mode_temporarily() as mode:
            result = mode.__torch_function__(function, types, args)
        if result is not NotImplemented:
            return result
    for each in overloaded:
        result = each.__torch_function__(function, types, args)
        if result is not NotImplemented:
            return result
    owner = getattr(function, "__module__", None) or "torch.Tensor"
    declined = "".join([f"  - tensor subclass {kind}\n" for kind in types])
    raise TypeError(
        f"Multiple dispatch failed for '{owner}.{function.__name__}'; all __torch_function__ handlers returned "
        f"NotImplemented:\n\n{declined}\nFor more information, try re-running with TORCH_LOGS=not_implemented"
    )


def override_property(descriptor: Any, overriders: Sequence[Any], args: Sequence[Any], kwargs: Any) -> Any:
    return override(descriptor.__get__, overriders, args, kwargs)


def decline_on_type_error(pending: Callable[[], Any]) -> Any:
    try:
        return pending()
    except TypeError:
        return NotImplemented


def call_without_overrides(function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
    with DisableTorchFunctionSubclass():
        return function(*args, **(kwargs or {}))


def enter_device(device: torch.device) -> torch.device:
    _push_on_torch_function_stack(DeviceContext(device))
    return device


def exit_device(device: torch.device, kind: Any, error: Any, traceback: Any) -> None:
    _pop_torch_function_stack()


def call_on_device(mode: Any, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
    """The default device's mode asks a cache for each call, which would be an effect for each operator."""
    if function in _FACTORIES and (kwargs is None or kwargs.get("device") is None):
        return function(*args, **{**(kwargs or {}), "device": mode.device})
    return function(*args, **(kwargs or {}))


def make_legacy_tensor(dtype: torch.dtype | None, *args: Any) -> Tensor:
    """These classes take sizes or a sequence of data, and know of no default device but that of the tensor type."""
    device = "cpu" if dtype else torch._C._get_default_device()
    if all(type(size) is int for size in args):
        return torch.empty(args or (0,), dtype=dtype, device=device)
    (data,) = args
    if type(data) is torch.Size:
        return torch.empty(data, dtype=dtype, device=device)
    if type(data) in (Tensor, torch.nn.Parameter) and (dtype is None or (data.dtype == dtype and data.is_cpu)):
        alias: Tensor = data[...]
        return alias
    if type(data) not in (list, tuple, range):
        raise TypeError
    return torch.tensor(data, dtype=dtype or torch.get_default_dtype(), device=device)


def make_legacy_tensor_of_array(dtype: torch.dtype | None, array: Any) -> Tensor:
    """An array of the right dtype shares its memory. One with no dimensions is not taken as data."""
    if array.ndim == 0:
        raise TypeError
    return torch.from_numpy(array).to(
        "cpu" if dtype else torch._C._get_default_device(), dtype or torch.get_default_dtype()
    )


def size_repr(size: torch.Size) -> str:
    return f"torch.Size({list(size)})"


def check_tensor_all(error_type: type[Exception], cond: Any, message: Any = None) -> None:
    """If the node fails, the region runs again in CPython, which raises the error that was asked for.

    The check is made on the host: one that fails on a GPU would leave it unusable.
    """
    if not isinstance(cond, Tensor):
        raise TypeError(f"cond must be a tensor, but got {type(cond)}")
    if cond.dtype != torch.bool:
        raise TypeError(f"cond tensor must have dtype torch.bool, but got {cond.dtype}")
    _assert_async(cond.all().cpu(), "a condition on a tensor does not hold")


def assert_true(condition: Any, message: Any) -> None:
    if isinstance(condition, Tensor):
        _assert_async(condition.cpu(), str(message))
    elif not condition:
        raise AssertionError(message)


def cuda_index(device: Any) -> int:
    index: int = torch.cuda._utils._get_device_index(device, optional=True)
    return index


def init_handle(self: Any, identity: int, hooks_dict: Any, *, extra_dict: Any = None) -> Any:
    extras = [extra_dict] if isinstance(extra_dict, dict) else extra_dict if isinstance(extra_dict, list) else []
    self.hooks_dict_ref = ref(hooks_dict)
    self.id = identity
    self.extra_dict_ref = tuple([ref(extra) for extra in extras])
    return self


def initialize_lazy_module(module: Any, *sizes: int) -> bool:
    """False if the sizes do not suit the module; its real call will say so."""
    try:
        module._infer_parameters(module, (torch.empty(sizes, device="meta"),))
    except Exception:
        return False
    return True


def _scaled(first: Tensor, operand: Tensor, factor: Tensor) -> Tensor:
    """Only for a factor that eager takes as a number, and that cannot change the result's dtype."""
    if not operand.is_floating_point():
        raise TypeError
    if operand.dtype != first.dtype:
        operand = operand.to(torch.result_type(first, operand))
    if factor.dim() != 0 or factor.requires_grad or factor.is_complex():
        raise TypeError
    return operand * (factor if operand.dim() else factor.to(operand.dtype))


def scale_each(function: Any, factors: Any, first: Any, second: Any, *rest: Any) -> Any:
    if isinstance(factors, Tensor) and factors.dim() == 0:
        factors = [factors] * len(second)
    return function(first, [_scaled(*each) for each in zip(first, second, factors, strict=True)], *rest)


def group_tensors(lists: Any, with_indices: bool = False) -> Any:
    """Only for one group, as the order of several is that of a hash table in C++."""
    key = lists[0][0].device, lists[0][0].dtype
    for tensors in lists:
        if len(tensors) not in (0, len(lists[0])) or any((each.device, each.dtype) != key for each in tensors):
            raise ValueError
    return {key: ([list(tensors) for tensors in lists], list(range(len(lists[0]))) if with_indices else [])}
