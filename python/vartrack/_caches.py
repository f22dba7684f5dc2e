"""Decides which compiled callables share a cache, and how long a cache outlives them.

Sharing only saves compilations and pools the recompile limit: guards, not keys, keep entries right.
"""

import collections
import dataclasses
import functools
import inspect
import types
import weakref
from collections.abc import Callable, Hashable
from typing import Any, NoReturn

from vartrack import _C

# `compile(f)(x)` in a loop drops each compiled callable at once, and must still find the cache of the last one.
_RECENT_CACHES = 256

_shared: weakref.WeakValueDictionary[Hashable, _C.Cache] = weakref.WeakValueDictionary()
_recent: collections.OrderedDict[Hashable, _C.Cache] = collections.OrderedDict()


@dataclasses.dataclass(frozen=True)
class Settings:
    """The arguments of one `compile()` call, which a copy or an unpickled twin is compiled with again."""

    backend: str | Callable[..., Any]
    recompile_limit: int
    mode: str | None = None
    options: dict[str, Any] | None = None
    fullgraph: bool = False
    dynamic: bool | None = None
    name: str | None = None
    isolate_recompiles: bool = False
    limit_follows_config: bool = False

    def __deepcopy__(self, memo: dict[int, Any]) -> "Settings":
        return self

    def compiler(self) -> Hashable:
        """Raises if the backend is unknown or rejects the mode or the options."""
        from vartrack._backends.compiler import make_compiler

        return make_compiler(self.backend, self.mode, self.options, self.dynamic)


class _Identity:
    """A key that compares an object by identity and does not keep it alive."""

    def __init__(self, value: object) -> None:
        self._address, self._reference = id(value), weakref.ref(value)

    def __hash__(self) -> int:
        return self._address

    def __eq__(self, other: object) -> bool:
        value = self._reference()
        return isinstance(other, _Identity) and value is not None and value is other._reference()


def _anchor(target: Any) -> Hashable:
    """The code that the user means. All modules, like all uses of a decorator, enter by one function."""
    if isinstance(target, _C.CompiledFunction):
        return _anchor(target.target)
    if isinstance(target, functools.partial):
        return _anchor(target.func)
    if isinstance(target, types.MethodType):
        return _Identity(type(target.__self__)), _anchor(target.__func__)
    if isinstance(target, types.FunctionType):
        inner = inspect.unwrap(target, stop=lambda function: not isinstance(function, types.FunctionType))
        return _Identity(target.__code__) if inner is target else _anchor(inner)
    if isinstance(target, type):
        return _Identity(target)
    if inspect.isbuiltin(target) or inspect.ismethoddescriptor(target):
        return getattr(target, "__qualname__", None)
    return _Identity(type(target))


def cache_for(target: Callable[..., Any], settings: Settings) -> _C.Cache:
    limit = settings.recompile_limit, settings.limit_follows_config
    arguments = settings.compiler(), settings.fullgraph, settings.dynamic, *limit
    if settings.isolate_recompiles:
        return _C.Cache(*arguments)
    key = _anchor(target), settings.name, arguments
    cache = _shared.get(key)
    if cache is None:
        cache = _shared.setdefault(key, _C.Cache(*arguments))
    _recent.pop(key, None)
    _recent[key] = cache
    if len(_recent) > _RECENT_CACHES:
        _recent.popitem(last=False)
    return cache


def clear() -> None:
    _C.reset()
    _recent.clear()


def refuse_aot_compile(*args: Any, **kwargs: Any) -> NoReturn:
    raise NotImplementedError(
        "vartrack has no aot_compile. Run the program once with VARTRACK_CACHE_DIR set and ship that folder: later "
        "processes find their kernels there, and keep every guard. To run without Python, use torch.export."
    )


def compile_callable(target: Callable[..., Any], anchor: Callable[..., Any], settings: Settings) -> _C.CompiledFunction:
    compiled = _C.CompiledFunction(target, cache_for(anchor, settings))
    # Reading a class's annotations would add them to its __dict__.
    names = [name for name in functools.WRAPPER_ASSIGNMENTS if "annotat" not in name or not inspect.isclass(target)]
    functools.update_wrapper(compiled, target, names, updated=("__dict__",) if inspect.isfunction(target) else ())
    vars(compiled).update(_vartrack_settings=settings, aot_compile=refuse_aot_compile)
    return compiled
