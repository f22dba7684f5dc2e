"""Functions that have all of a call built in but its tensors and numbers: see models/torch/call_template.h.

A template is None for a hole, `(value,)` for a constant, or `(class, parts)`. Keys and values take turns in the parts
of a dict, and of an object that has only its `__dict__`.
"""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import torch

Template = Any

_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def key_of(value: Any) -> Any:
    """Equal for values that do the same in a graph, as long as those live."""
    kind = type(value)
    if isinstance(value, tuple | list):
        return kind, *map(key_of, value)
    if kind is dict:
        return kind, *map(key_of, value.items())
    if dataclasses.is_dataclass(kind):
        return kind, *(key_of(getattr(value, field.name, None)) for field in dataclasses.fields(kind))
    if isinstance(value, (float, complex, *_SYMBOLIC)):
        return kind, repr(value)
    return kind, id(value) if kind.__hash__ is None or isinstance(value, torch.Tensor) else value


def _filled(template: Template, holes: Iterator[Any]) -> Any:
    if template is None:
        return next(holes)
    if len(template) == 1:
        return template[0]
    kind, parts = template[0], [_filled(part, holes) for part in template[1]]
    if kind is slice:
        return slice(*parts)
    if issubclass(kind, tuple | list):
        return tuple.__new__(kind, parts) if hasattr(kind, "_fields") else kind(parts)
    entries = dict(zip(parts[::2], parts[1::2], strict=True))
    if kind is dict:
        return entries
    instance = object.__new__(kind)
    vars(instance).update(entries)
    return instance


def bind(function: Callable[..., Any], template: Template, shared: dict[Any, Any]) -> Callable[..., Any]:
    """Like calls in one trace, which has `shared`, get one function, and so one answer from FakeTensor."""
    positional, named = template

    def call(*values: Any) -> Any:
        holes = iter(values)
        # Graphs run without overrides, but this code was not traced.
        with torch._C._EnableTorchFunction():
            return function(*_filled(positional, holes), **_filled(named, holes))

    name = getattr(function, "__name__", "call")
    if name == "__torch_function__":
        name = getattr(positional[1][1][0], "__name__", name)
    call.__name__ = call.__qualname__ = f"call_{name.strip('_')}" if name.isidentifier() else "call"
    vars(call)["needs_symbols"] = True
    known: Callable[..., Any] = shared.setdefault((id(function), key_of(template)), call)
    return known
