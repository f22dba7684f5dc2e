"""`compile` and `reset`: torch.compile's interface over the native caches."""

import operator
import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar, overload

from vartrack import _C, _caches, _stances, _stats
from vartrack._caches import Settings
from vartrack._module import compile_with
from vartrack._torch import controls, policy

_Target = TypeVar("_Target", bound=Callable[..., Any])

_REFUSED_OPTIONS = {"guard_filter_fn": "it never drops a guard", "use_aoti": "it does not compile ahead of time"}


@overload
def compile(
    model: _Target,
    *,
    fullgraph: bool = ...,
    dynamic: bool | None = ...,
    backend: str | Callable[..., Any] | None = ...,
    mode: str | None = ...,
    options: dict[str, Any] | None = ...,
    name: str | None = ...,
    disable: bool = ...,
    recompile_limit: int | None = ...,
    isolate_recompiles: bool = ...,
    dynamic_shapes: None = ...,
    shapes_spec: None = ...,
) -> _Target: ...
@overload
def compile(model: None = None, **settings: Any) -> Callable[[_Target], _Target]: ...
def compile(  # type: ignore[misc]  # The decorator's overload takes the same keywords.
    model: Callable[..., Any] | None = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str | Callable[..., Any] | None = None,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    name: str | None = None,
    disable: bool = False,
    recompile_limit: int | None = None,
    isolate_recompiles: bool = False,
    dynamic_shapes: None = None,
    shapes_spec: None = None,
) -> Any:
    """Compile a function, method or module as `torch.compile` does. Without `model`, return a decorator.

    Args:
        fullgraph: Raise `Unsupported` rather than break the graph.
        dynamic: True makes sizes symbolic from the first call, False never, None once they have changed.
        backend: A name registered with torch, or `(GraphModule, example_inputs) -> callable`. Inductor by default.
        mode: A preset of the backend's, such as "max-autotune".
        options: The backend's settings, in place of a mode.
        name: Compilations of the same code share a cache only if their names are equal.
        disable: Return `model` as it is.
        recompile_limit: How often one piece of code may compile before new variants run eagerly; 8 by default.
        isolate_recompiles: Give this callable a cache and a limit of its own.
        dynamic_shapes: Refused; use `dynamic` or `mark_dynamic`.
        shapes_spec: The name of `dynamic_shapes` in torch 2.13.
    """
    if dynamic_shapes is not None or shapes_spec is not None:
        given = "dynamic_shapes" if shapes_spec is None else "shapes_spec"
        raise NotImplementedError(f"vartrack.compile does not take {given}: use dynamic or mark_dynamic")
    for option in _REFUSED_OPTIONS.keys() & (options or ()):
        raise NotImplementedError(f"vartrack.compile does not take the option {option}: {_REFUSED_OPTIONS[option]}")
    limit = policy.recompile_limit() if recompile_limit is None else operator.index(recompile_limit)
    if limit < 0:
        raise ValueError(f"recompile_limit must not be negative, got {limit}")
    settings = Settings(
        backend=controls.default_backend() if backend is None else backend,
        mode=mode,
        options=None if options is None else dict(options),
        fullgraph=bool(fullgraph),
        dynamic=None if dynamic is None else bool(dynamic),
        name=name,
        recompile_limit=limit,
        isolate_recompiles=isolate_recompiles,
        limit_follows_config=recompile_limit is None,
    )

    def decorate(target: Callable[..., Any]) -> Any:
        return target if disable or _disabled_by_environment() else compile_with(target, settings)

    return decorate if model is None else decorate(model)


def _disabled_by_environment() -> bool:
    return "1" in (os.environ.get("TORCH_COMPILE_DISABLE"), os.environ.get("TORCHDYNAMO_DISABLE"))


def reduce_compiled(compiled: _C.CompiledFunction) -> str | tuple[Any, ...]:
    """Pickle by name where a decorator has put the callable in its target's place, and otherwise by parts."""
    attributes = vars(compiled)
    name: str = attributes.get("__qualname__", "")
    found: object = sys.modules.get(attributes.get("__module__", ""))
    for part in name.split("."):
        found = getattr(found, part, None)
    return name if found is compiled else (compile_with, (compiled.target, attributes["_vartrack_settings"]))


def reset() -> None:
    """Forget all compiled code and the statistics. Compiled callables stay usable, and compile again."""
    _caches.clear()
    _stances.clear()
    _stats.clear()
