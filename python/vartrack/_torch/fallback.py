"""Runs one operator on FakeTensors, for the calls that no native shape rule answers.

The program must not notice: no warning, log line, random number, hook or mode of the user's is involved.
"""

import contextlib
import functools
import types
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from vartrack._torch import private
from vartrack._torch.fake import as_if_compiling
from vartrack._torch.interrupts import AUTOCAST_DEVICES, is_interrupt, keeping_modes, silence
from vartrack._torch.wrappers import is_constant, leaves_of

# Whether gradients are on, whether inference mode is, the default dtype, and autocast's dtype by device type.
Modes = tuple[bool, bool, torch.dtype, dict[str, torch.dtype]]

_OWN_NAMESPACES = ("aten", "prim", "prims")
_COMMUNICATING_NAMESPACES = ("c10d", "dtensor", "symm_mem")
# FakeTensor lets these mix dtypes.
_PRODUCTS = ("addbmm", "addmm", "addmv", "baddbmm", "bmm", "convolution", "dot", "linear", "matmul", "mm", "mv", "vdot")
_CONTROL_FLOW = ("associative_scan", "cond", "map_impl", "scan", "while_loop", "while_loop_stack_output")
_MOVES = ("cuda", "to", "type", "xpu")
BUILTIN_CALLABLES = (
    types.BuiltinFunctionType,
    types.MethodDescriptorType,
    types.GetSetDescriptorType,
    types.WrapperDescriptorType,
    torch._ops.OpOverload,
    torch._ops.OpOverloadPacket,
)
# By the name of the exception's class, as importing some of them would import sympy.
_BREAK_REASONS = {
    "DynamicOutputShapeException": "data-dependent-shape",
    "GuardOnDataDependentSymNode": "data-dependent-shape",
    "DataDependentOutputException": "tensor-data",
    "UnsupportedOperatorException": "tensor-operation",
    "UnsupportedFakeTensorException": "tensor-operation",
    "NotImplementedError": "tensor-operation",
}


class Report(NamedTuple):
    """What a run showed. graph/inference/fallback.cpp reads the fields by position."""

    break_reason: str | None = None
    detail: str = ""
    value: Any = None
    written: tuple[bool, ...] = ()  # For each tensor argument, as is the next.
    reshaped: tuple[bool, ...] = ()
    is_random: bool = False
    is_opaque: bool = False
    acts_outside: bool = False
    reads_data: bool = False
    is_lasting: bool = False  # The same call would show the same at any later time.


class _Watcher(TorchDispatchMode):
    """Notes the effects of the operators that a call comes down to."""

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.written: set[int] = set()
        self.reshaped: set[int] = set()
        self.is_random = self.is_opaque = self.acts_outside = self.reads_data = False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def _watch(self, function: Any, *args: Any) -> Any:
        with self:
            return function(*args)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if isinstance(func, torch._ops.HigherOrderOperator):
            if func.name() not in _CONTROL_FLOW:
                raise NotImplementedError(f"the higher-order operator {func.name()}")
            return func(*[functools.partial(self._watch, each) if callable(each) else each for each in args], **kwargs)
        # What a wrapper does to the tensors inside comes by here too.
        is_wrapped = any(hasattr(kind, "__tensor_flatten__") for kind in types)
        if not is_wrapped:
            _check_dtypes(func, args)
        parameters = func._schema.arguments
        given = dict(zip((parameter.name for parameter in parameters), args, strict=False)) | kwargs
        self.is_opaque |= func.namespace not in _OWN_NAMESPACES
        self.acts_outside |= func.namespace not in _OWN_NAMESPACES and _acts_outside(func)
        self.is_random |= torch.Tag.nondeterministic_seeded in func.tags and given.get("dropout_p") != 0
        changed = [given.get(each.name) for each in parameters if each.alias_info and each.alias_info.is_write]
        # The schemas of batch normalization do not say that it updates its statistics.
        if "batch_norm" in func.name() and given.get("training", given.get("train")):
            changed += [given.get("running_mean"), given.get("running_var")]
        for tensor in _tensors_in(changed):
            if torch.Tag.inplace_view in func.tags:
                self.reshaped.add(id(tensor))
            else:
                self.written.update(_storages_of(tensor))
        if is_wrapped:
            return NotImplemented
        result = func(*args, **kwargs)
        self.reads_data |= torch.Tag.data_dependent_output in func.tags and not is_constant(result)

        return result


def _check_dtypes(operator: Any, args: Sequence[Any]) -> None:
    """Leaves to CPython a product that eager refuses. A backend might compute it, or drop it with its error."""
    name, _, overload = operator.name().removeprefix("aten::").partition(".")
    if name.rstrip("_") in _PRODUCTS and "dtype" not in overload and len({t.dtype for t in _tensors_in(args)}) > 1:
        raise NotImplementedError(f"{name} of tensors of different dtypes")


def _acts_outside(operator: Any) -> bool:
    """A schema tells all that an operator does, unless it communicates, or would then do nothing at all."""
    schema = operator._schema
    return (
        any(part in operator.namespace for part in _COMMUNICATING_NAMESPACES)
        or not (schema.returns or schema.is_mutable)
        or private("torch._higher_order_ops.effects", "_get_effect")(operator) is not None
    )


def _tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors_in(item)


def _storages_of(tensor: torch.Tensor) -> set[int]:
    return {leaf.untyped_storage()._cdata for leaf in leaves_of(tensor)}


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(_disable_current_modes())
        stack.callback(silence.set, silence.is_on)
        silence.set(True)
        suspend_hooks = torch._C._autograd._saved_tensors_hooks_set_tracing
        stack.callback(suspend_hooks, suspend_hooks(True))
        yield


@contextlib.contextmanager
def _under(modes: Modes) -> Iterator[None]:
    grad, inference, default_dtype, autocast = modes
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.inference_mode(inference))
        stack.enter_context(torch.set_grad_enabled(grad))
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(default_dtype)
        # Autocast's cache would keep the fakes.
        stack.callback(torch.set_autocast_cache_enabled, torch.is_autocast_cache_enabled())
        torch.set_autocast_cache_enabled(False)
        for device in AUTOCAST_DEVICES:
            stack.callback(torch.set_autocast_enabled, device, torch.is_autocast_enabled(device))
            torch.set_autocast_enabled(device, device in autocast)
            if device in autocast:
                stack.callback(torch.set_autocast_dtype, device, torch.get_autocast_dtype(device))
                torch.set_autocast_dtype(device, autocast[device])
        yield


def _refusal(error: Exception) -> Report:
    reason = _BREAK_REASONS.get(type(error).__name__, "operation-fails")
    return Report(reason, str(error).strip().partition("\n")[0])


def _is_lasting(operator: Any, kwargs: dict[str, Any], value: Any, tensors: Sequence[torch.Tensor]) -> bool:
    if not isinstance(operator, BUILTIN_CALLABLES):
        return False
    # "cuda" without an index means the device that is current.
    given = set() if operator.__name__ in _MOVES or "device" in kwargs else {tensor.device for tensor in tensors}
    if any(result.device.index is not None and result.device not in given for result in _tensors_in(value)):
        return False
    # Switches that are no part of the call choose among attention's kernels.
    return "attention" not in operator.__name__


@keeping_modes
def run(
    fake_mode: Any,
    modes: Modes,
    operator: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    tensors: Sequence[torch.Tensor],
) -> Report:
    """Calls the operator. `tensors` are the distinct fakes among its arguments."""
    call = operator.__get__ if isinstance(operator, types.GetSetDescriptorType) else operator
    watcher = _Watcher()
    with torch._C.DisableTorchFunction(), unobserved():
        required_grad = [tensor.requires_grad for tensor in tensors]
        try:
            with as_if_compiling(), _under(modes), fake_mode, torch._C._EnablePythonDispatcher(), watcher:
                value = call(*args, **kwargs)
        except Exception as error:
            if is_interrupt(error):
                raise
            return _refusal(error)
        written = tuple(not watcher.written.isdisjoint(_storages_of(tensor)) for tensor in tensors)
        reshaped = tuple(
            id(tensor) in watcher.reshaped or tensor.requires_grad != before
            for tensor, before in zip(tensors, required_grad, strict=True)
        )
        is_lasting = _is_lasting(operator, kwargs, value, tensors) and not watcher.is_opaque
        is_lasting &= not watcher.reads_data and all(
            type(size) is int for each in _tensors_in(value) for size in each.shape
        )
    effects = watcher.is_random, watcher.is_opaque, watcher.acts_outside, watcher.reads_data
    return Report(None, "", value, written, reshaped, *effects, is_lasting)
