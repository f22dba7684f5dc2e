"""Classes that have no import path are kept as their bases and their entries."""

import abc
import collections
import dataclasses
import types
from collections.abc import Callable, Iterator
from typing import Any

from vartrack._traces.introspection import entries, is_a, of_class
from vartrack._traces.model import Description

# CPython and `abc` make these, and annotations would draw in all that they name.
_REMADE = {
    "_abc_impl", "__annotations__", "__annotate_func__", "__annotations_cache__", "__firstlineno__",
    "__static_attributes__", "__orig_bases__", "__parameters__", "__slotnames__",
}  # fmt: skip
_DATACLASS_OPTIONS = ("init", "repr", "eq", "order", "unsafe_hash", "frozen")
_FIELD_OPTIONS = ("default", "default_factory", "init", "repr", "hash", "compare", "kw_only")


def _is_generated(entry: Any) -> bool:
    if type(entry) is staticmethod or type(entry) is classmethod:
        entry = entry.__func__
    if type(entry) is not types.FunctionType:
        return False
    code = vars(entry).get("__wrapped__", entry).__code__
    return bool(code.co_filename in ("<string>", collections.__file__, dataclasses.__file__))


def _fields_of(cls: type) -> Iterator[tuple[str, dict[str, Any]]]:
    for field in dataclasses.fields(cls):
        options = {name: getattr(field, name) for name in _FIELD_OPTIONS}
        yield field.name, {name: value for name, value in options.items() if value is not dataclasses.MISSING}


def own_entries(cls: type) -> dict[str, Any]:
    layout = (types.MemberDescriptorType, types.GetSetDescriptorType)
    return {
        name: entry
        for name, entry in entries(cls).items()
        if type(name) is str and name not in _REMADE and not (is_a(entry, *layout) and entry.__objclass__ is cls)
    }


def outline(cls: type) -> Description:
    """Methods that the standard library generates have no source, so `state` says how to generate them again."""
    own = own_entries(cls)
    found = {"kind": "class", "name": of_class(cls, "__qualname__"), "items": list(of_class(cls, "__bases__"))}
    if "__dataclass_fields__" in own:
        options = {name: getattr(own["__dataclass_params__"], name) for name in _DATACLASS_OPTIONS}
        found["state"] = ("dataclass", options, dict(_fields_of(cls)))
        own = {name: entry for name, entry in own.items() if not name.startswith("__dataclass_")}
    elif "_field_defaults" in own and "_fields" in own:
        found["state"] = ("namedtuple", own["_fields"], tuple(own["_field_defaults"].values()))
        own = {name: entry for name, entry in own.items() if name not in own["_fields"]}
    if "state" in found:
        own = {name: entry for name, entry in own.items() if not _is_generated(entry)}
    return {**found, "class": type(cls), "attributes": own}


def _make_dataclass(cls: type, options: dict[str, Any], fields: dict[str, dict[str, Any]]) -> None:
    slots = {name: entry for name, entry in entries(cls).items() if name in fields}
    type.__setattr__(cls, "__annotations__", dict.fromkeys(fields, object))
    for name, field in fields.items():
        type.__setattr__(cls, name, dataclasses.field(**field))
    dataclasses.dataclass(cls, **options)
    for name, slot in slots.items():
        type.__setattr__(cls, name, slot)


def _make_named_tuple(cls: type, fields: tuple[str, ...], defaults: tuple[Any, ...]) -> None:
    model: type = collections.namedtuple(cls.__name__, fields, defaults=defaults, rename=True)  # type: ignore[misc]
    for name, entry in vars(model).items():
        type.__setattr__(cls, name, entry)


GENERATORS: dict[str, Callable[..., None]] = {"dataclass": _make_dataclass, "namedtuple": _make_named_tuple}


def allocate(metaclass: Any, qualified_name: str, bases: tuple[type, ...], slots: Any) -> type:
    """An empty class. The metaclass's code has done its work in the process that was recorded."""
    namespace = {"__qualname__": qualified_name} | ({} if slots is None else {"__slots__": slots})
    cls: type = type.__new__(metaclass, qualified_name.rpartition(".")[2], bases, namespace)
    if issubclass(metaclass, abc.ABCMeta):
        vars(abc)["_abc_init"](cls)
    return cls
