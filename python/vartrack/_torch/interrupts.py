"""Keeps torch's modes whole when a signal handler raises inside the Python code that enters or leaves one."""

import contextlib
import dis
import functools
import inspect
import itertools
import signal
import threading
import traceback
import types
import warnings
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import torch
from torch import _guards
from torch._subclasses import fake_tensor
from torch.utils import _python_dispatch as dispatch

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

# How to read a setting, and how to write it.
Setting = tuple[Callable[[], Any], Callable[[Any], object]]

AUTOCAST_DEVICES = ("cpu", "cuda", "mps", "xpu")


def _attribute(owner: object, name: str) -> Setting:
    return functools.partial(getattr, owner, name, None), functools.partial(setattr, owner, name)


def _autocast_dtype(device: str) -> Setting:
    return functools.partial(torch.get_autocast_dtype, device), functools.partial(torch.set_autocast_dtype, device)


def _set_dispatch_modes(modes: list[Any]) -> None:
    while torch._C._len_torch_dispatch_stack():
        torch._C._pop_torch_dispatch_stack(None)
    for mode in modes:
        torch._C._push_on_torch_dispatch_stack(mode)


class _Silence(threading.local):
    """As a warning filter's pattern and as a logger's filter, which all threads share, it silences only one."""

    is_on = False

    def match(self, _: object) -> bool:
        return self.is_on

    def filter(self, _: object) -> bool:
        return not self.is_on

    def set(self, on: bool) -> None:
        filters: Any = warnings.filters
        if on and not self.is_on:
            self.is_on = True
            filters.insert(0, ("ignore", self, Warning, None, 0))
        elif self.is_on and not on:
            filters[:] = [entry for entry in filters if entry[1] is not self]
            self.is_on = False


silence = _Silence()
fake_tensor.log.addFilter(silence)

# Whatever lives in the dispatcher's key sets, as autocast's switch does, is kept by a guard of torch's.
_SETTINGS: tuple[Setting, ...] = (
    (dispatch._get_current_dispatch_mode_stack, _set_dispatch_modes),
    (torch.is_grad_enabled, torch._C._set_grad_enabled),
    (torch.get_default_dtype, torch.set_default_dtype),
    (torch.is_autocast_cache_enabled, torch.set_autocast_cache_enabled),
    (torch._C._only_lift_cpu_tensors, torch._C._set_only_lift_cpu_tensors),
    (lambda: False, torch._C._autograd._saved_tensors_hooks_set_tracing),  # Has no getter; only compilers set it.
    *map(_autocast_dtype, AUTOCAST_DEVICES),
    *(_attribute(dispatch, name) for name in vars(dispatch) if name.startswith("_is_in_")),
    _attribute(_guards._TLS, "tracing_context"),
    _attribute(torch.compiler, "_is_compiling_flag"),
    _attribute(warnings, "filters"),
    (lambda: silence.is_on, silence.set),
)


def _dispatch_interruptibly(mode: Any, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    try:
        return type(mode).__torch_dispatch__(mode, func, types, args, kwargs or {})
    except BaseException:
        torch._C._unset_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE)
        raise


def interruptible_fake_mode(**settings: Any) -> fake_tensor.FakeTensorMode:
    """Torch aborts the process if an error leaves the fake mode on when an operator returns to C++.

    It is no subclass, since higher-order operators look their rules up by the mode's exact type.
    """
    mode = fake_tensor.FakeTensorMode(**settings)
    vars(mode)["__torch_dispatch__"] = types.MethodType(_dispatch_interruptibly, mode)
    return mode


def _was_given(frame: types.FrameType, interrupted: types.FrameType) -> bool:
    """Whether the frame is a signal handler's. That may have removed itself before it raised."""
    names, rest, _, values = inspect.getargvalues(frame)
    given = [values.get(name) for name in names]
    if rest and type(values.get(rest)) is tuple:
        given += values[rest]
    return any(type(number) is int and place is interrupted for number, place in itertools.pairwise(given))


def _came_from_another_thread(error: Exception, last: types.TracebackType) -> bool:
    """PyThreadState_SetAsyncExc takes only a class, where C code always gives a message."""
    instruction = dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]]
    return not error.args and instruction != "RAISE_VARARGS" and not isinstance(error, MemoryError | StopIteration)


def is_interrupt(error: BaseException) -> bool:
    """Whether the error is meant for the program, and says nothing of the code that it passed through."""
    if not isinstance(error, Exception):
        return True
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    codes = {getattr(getattr(handler, "func", handler), "__code__", None) for handler in handlers}
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return (
        any(frame.f_code in codes for frame in frames)
        or any(_was_given(frame, caller) for caller, frame in itertools.pairwise(frames))
        or (last is not None and _came_from_another_thread(error, last))
    )


class tolerating(contextlib.suppress):
    """Suppresses the errors unless they are interrupts: an alarm's TimeoutError is an OSError too."""

    def __exit__(self, kind: Any, error: Any, trace: Any) -> bool:
        return bool(super().__exit__(kind, error, trace)) and not is_interrupt(error)


def keeping_modes(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """After an interrupt in the function, the modes are as they were before it."""

    @functools.wraps(function)
    def kept(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        before = [read() for read, _ in _SETTINGS]
        with torch._C._PreserveDispatchKeyGuard():
            try:
                return function(*args, **kwargs)
            except BaseException as error:
                if is_interrupt(error):
                    # A context manager that was cut short would otherwise finish when the traceback goes.
                    traceback.clear_frames(error.__traceback__)
                    for (_, write), value in zip(_SETTINGS, before, strict=True):
                        write(value)
                raise

    return kept
