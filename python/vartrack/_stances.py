"""The stances of `torch.compiler.set_stance`. Those that send a call to another backend, or to none, take a detour."""

import functools
import weakref
from collections.abc import Callable, Hashable
from typing import Any

from vartrack import _C

# By stance: what runs the first call, after which the second compiles for the sizes of both.
_FIRST_BACKENDS = {"eager_then_compile": None, "aot_eager_then_compile": "aot_eager"}

# For each cache, those that take its place under other backends.
_stand_ins: weakref.WeakKeyDictionary[_C.Cache, dict[Hashable, _C.Cache]] = weakref.WeakKeyDictionary()


def _compiler_for(backend: str | Callable[..., Any]) -> Hashable:
    from vartrack._backends.compiler import make_compiler

    return make_compiler(backend, None, None, None)


def _forced_to(compiler: Hashable, cache: _C.Cache) -> _C.Cache:
    known = _stand_ins.setdefault(cache, {})
    return known.get(compiler) or known.setdefault(compiler, cache.with_compiler(compiler))


def take(stance: str, forced_backend: str | Callable[..., Any] | None) -> None:
    """Raises, and changes nothing, for an unknown stance or backend."""
    if stance in _FIRST_BACKENDS:
        backend = _FIRST_BACKENDS[stance]
        compiler = backend and _compiler_for(backend)
        _C.set_stance("default")
        _C.set_detour(lambda cache: compiler and cache.with_compiler(compiler), True)
    else:
        detour = None if forced_backend is None else functools.partial(_forced_to, _compiler_for(forced_backend))
        _C.set_stance(stance)
        _C.set_detour(detour, False)


def clear() -> None:
    _stand_ins.clear()
