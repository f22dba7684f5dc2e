"""What torch's settings and tracers ask of a call that misses the cache. Reading them never imports Dynamo."""

import contextlib
import contextvars
import functools
import operator
import os
import sys
import types
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from vartrack._torch import private
from vartrack._torch.settings import COMPILER, DYNAMO, OBEYED, REFUSED, rows_by_name
from vartrack._torch.size_choices import SizeChooser

DEFAULT_RECOMPILE_LIMIT = 8
_DEFAULT_ACCUMULATED_LIMIT = 256


class Policy(NamedTuple):
    """python/cache_bindings.cpp reads the fields by position. See `Policy` in frontend/cache.h."""

    eager: bool
    recompile_limit: int | None
    accumulated_limit: int | None
    recompile_is_error: bool
    limit_is_error: bool
    dynamic: bool | None
    size_chooser: SizeChooser | None
    listed_logging: tuple[Any, ...] | None = None
    announce: Callable[[str], Callable[[], object]] | None = None


class _Settings:
    """The settings that are not needless, in the modules that are imported."""

    def __init__(self, *modules: str) -> None:
        self._modules = {name: sys.modules[name] for name in modules}
        self._obeyed = {name: (m, row) for m in (DYNAMO, COMPILER) for name, row in rows_by_name(OBEYED, m).items()}
        entries = [
            entry
            for name, module in self._modules.items()
            for setting in rows_by_name(OBEYED, name) | rows_by_name(REFUSED, name)
            if (entry := module._config.get(setting))
        ]
        # A call past its limit asks each time, so a change is looked for without running Python for each setting.
        variables = [entry.user_override for entry in entries]
        if isinstance(variables[0], contextvars.ContextVar):
            self._overrides = functools.partial(map, contextvars.ContextVar.get, variables)
        else:
            self._overrides = functools.partial(map, operator.attrgetter("user_override"), entries)
        self._last: tuple[list[Any], Policy, Any, Any] | None = None
        self.callbacks: Any = None

    def _read(self, module: str, name: str, variable: str, usual: Any) -> Any:
        if module in self._modules:
            return getattr(self._modules[module], name, usual)
        text = os.environ.get(variable) if variable else None
        return usual if text is None else text not in ("", "0")

    def read(self, name: str, usual: Any) -> Any:
        module, row = self._obeyed[name]
        return self._read(module, name, row.variable, usual)

    def _limit(self, name: str, usual: int) -> int | None:
        # The default cannot be told from no setting, as after a patch or on another thread, so it overrides nothing.
        limit = max(int(self.read(name, usual)), 0)
        return None if limit == usual else limit

    def _warn_of_refused(self) -> None:
        for module in (DYNAMO, COMPILER):
            for name, row in rows_by_name(REFUSED, module).items():
                value = self._read(module, name, row.variable, row.accepted[0] if row.accepted else None)
                if (value not in row.accepted if row.accepted else value) and name not in _refused:
                    message = f"vartrack does not obey {module}.{name} = {value!r}. {row.text}."
                    _warn(message)
                    _refused.add(name)

    def _policy(self) -> Policy:
        read = self.read
        is_static, is_automatic = read("assume_static_by_default", True), read("automatic_dynamic_shapes", True)
        return Policy(
            bool(read("disable", False)),
            self._limit("recompile_limit", DEFAULT_RECOMPILE_LIMIT),
            self._limit("accumulated_recompile_limit", _DEFAULT_ACCUMULATED_LIMIT),
            bool(read("error_on_recompile", False)),
            bool(read("fail_on_recompile_limit_hit", False)),
            True if not is_static else None if is_automatic else False,
            SizeChooser(read) or None,
        )

    def present(self) -> tuple[Policy, Any, Any]:
        """With the sets of ignored and of reorderable functions, which change in place."""
        last = self._last
        if last is None or not all(map(operator.is_, last[0], self._overrides())):
            self._warn_of_refused()
            ignored, reordered = (self.read(f"{kind}_logging_functions", ()) for kind in ("ignore", "reorderable"))
            found = self._policy(), ignored, reordered
            last = self._last = list(self._overrides()), *found
        return last[1:]


_settings = _Settings(COMPILER)
_refused: set[str] = set()


def _warn(message: str) -> None:
    """From the line that made the compiled call."""
    frame: types.FrameType | None = sys._getframe()
    level = 1
    while frame and str(frame.f_globals.get("__name__")).startswith("vartrack."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RuntimeWarning, stacklevel=level)


def include_dynamo() -> None:
    """For when it is whole, which is later than when it is in sys.modules."""
    global _settings
    settings = _Settings(DYNAMO, COMPILER)
    settings.callbacks = private("torch._dynamo.callback", "callback_handler")
    _settings = settings


def recompile_limit() -> int:
    return int(_settings.read("recompile_limit", DEFAULT_RECOMPILE_LIMIT))


def suppresses_errors() -> bool:
    return bool(_settings.read("suppress_errors", False))


def _digest_of_lists() -> int:
    """A region that has left out or moved a call is guarded on this."""
    _, ignored, reordered = _settings.present()
    return hash((frozenset(ignored), frozenset(reordered)))


def _parts_of(function: Any) -> tuple[Any, Any]:
    """What a call of it comes down to, and the first argument that is bound, if any."""
    if isinstance(function, types.MethodType):
        return function.__func__, function.__self__
    if isinstance(function, types.BuiltinMethodType):
        method = getattr(type(function.__self__), function.__name__, None)
        if isinstance(method, types.MethodDescriptorType):
            return method, function.__self__
    return function, None


def _list_logging(ignored: Any, reordered: Any) -> tuple[Any, ...]:
    """As models/torch/listed_logging.h describes it."""
    pairs = (ignored, True), (reordered, False)
    return _digest_of_lists, *((*_parts_of(each), is_ignored) for listed, is_ignored in pairs for each in listed)


def _has_callbacks() -> bool:
    callbacks = _settings.callbacks
    return bool(callbacks and (callbacks.start_callbacks or callbacks.end_callbacks))


@contextlib.contextmanager
def announcing(title: str, trigger: str = "DYNAMO") -> Iterator[None]:
    """Tells the compile callbacks and the profiler that the block compiles."""
    with contextlib.ExitStack() as stack:
        if _has_callbacks():
            cause = private("torch._dynamo.callback", f"CallbackTrigger.{trigger}")
            stack.enter_context(_settings.callbacks.install_callbacks(cause, title))
        stack.enter_context(profiled(f"vartrack compile: {title}"))
        yield


def profiled(name: str) -> contextlib.AbstractContextManager[Any]:
    """A range that, unlike `record_function`, is no operator, so that no mode sees it."""
    if not torch.autograd.profiler._is_profiler_enabled:
        return contextlib.nullcontext()
    opened: contextlib.AbstractContextManager[Any] = private("torch._C._profiler", "_RecordFunctionFast")(name)
    return opened


def _announce(title: str) -> Callable[[], object]:
    stack = contextlib.ExitStack()
    stack.enter_context(announcing(title))
    return stack.close


def policy() -> Policy:
    found, ignored, reordered = _settings.present()
    # Another tracer wants to see the operators themselves.
    if torch.fx._symbolic_trace.is_fx_symbolic_tracing() or torch._C._is_tracing() or torch.compiler.is_exporting():
        return found._replace(eager=True)
    if ignored or reordered:
        found = found._replace(listed_logging=_list_logging(ignored, reordered))
    if torch.autograd.profiler._is_profiler_enabled or _has_callbacks():
        found = found._replace(announce=_announce)
    return found
