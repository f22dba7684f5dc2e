"""Looks inside objects and classes without running any of their code."""

import functools
import sys
import types
from collections.abc import Mapping
from typing import Any

ABSENT: Any = object()

_MOST_DECORATORS = 8
_HEAP_TYPE = 1 << 9
_CANNOT_BE_CALLED = 1 << 7
_IMMUTABLE = 1 << 8
_NATIVE_DESCRIPTORS = (types.MemberDescriptorType, types.GetSetDescriptorType)


def of_class(cls: type, name: str) -> Any:
    """`cls.__mro__` or the like, whatever its metaclass says."""
    return vars(type)[name].__get__(cls)


def entries(cls: type) -> Mapping[str, Any]:
    return of_class(cls, "__dict__")  # type: ignore[no-any-return]


def is_a(value: object, *classes: type) -> bool:
    return issubclass(type(value), classes)


def is_native(cls: type) -> bool:
    flags = of_class(cls, "__flags__")
    made_in_c = type(entries(cls).get("__new__")) is types.BuiltinFunctionType
    return made_in_c or not flags & _HEAP_TYPE or bool(flags & (_CANNOT_BE_CALLED | _IMMUTABLE))


def native_base(cls: type) -> Any:
    """The type written in C that lays out instances of a class."""
    while not is_native(cls):
        cls = of_class(cls, "__base__")
    return cls


def native_descriptor(cls: type, name: str) -> Any:
    for base in of_class(cls, "__mro__"):
        if is_a(found := entries(base).get(name), *_NATIVE_DESCRIPTORS):
            return found
    return None


def instance_dict(value: object) -> dict[Any, Any] | None:
    descriptor = native_descriptor(type(value), "__dict__")
    found = descriptor.__get__(value) if descriptor else None
    return found if is_a(found, dict) else None


def slots_of(value: object) -> dict[str, Any]:
    """What `__slots__` hold, and those fields of C types that are not None."""
    found = {}
    for base in of_class(type(value), "__mro__")[:-1]:
        declared = "__slots__" in entries(base)
        if not declared and not is_native(base):
            continue
        for name, member in entries(base).items():
            if type(member) is types.MemberDescriptorType and member.__objclass__ is base and name != "__dict__":
                try:
                    held = member.__get__(value)
                except AttributeError:
                    continue
                if declared or (held is not None and held is not False):
                    found[name] = held
    return found


def look_up(module: Any, path: str) -> Any:
    """What a dotted path names in a module, with methods unbound; ABSENT if nothing."""
    found = module
    for name in filter(None, path.split(".")):
        found = (entries(found) if is_a(found, type) else instance_dict(found) or {}).get(name, ABSENT)
        # Packages such as torch.backends put an object in their own place, which hands on to the real module.
        if found is ABSENT and name == path.partition(".")[0] and type(module) is not types.ModuleType:
            found = getattr(module, name, ABSENT)
        if type(found) is staticmethod or type(found) is classmethod:
            found = found.__func__
    return found


def is_importable(module: object) -> bool:
    """Whether another process would find a module under this name."""
    if type(module) is not str or module in ("__main__", "__mp_main__") or module not in sys.modules:
        return False
    attributes = instance_dict(sys.modules[module]) or {}
    parent = module.rpartition(".")[0]
    # Extensions make submodules with no spec.
    return attributes.get("__spec__") is not None or ("__file__" not in attributes and is_importable(parent))


@functools.cache
def _nameless() -> dict[int, tuple[str, str]]:
    """The names of objects that do not know their own, such as the type of functions, and sentinels."""
    found = {id(Ellipsis): ("builtins", "Ellipsis"), id(NotImplemented): ("builtins", "NotImplemented")}
    for module in ("types", "_collections_abc", "dataclasses", "typing"):
        for name, value in vars(__import__(module)).items():
            if not name.startswith("__") and type(value) not in (dict, list, set, tuple, frozenset, types.ModuleType):
                found.setdefault(id(value), (module, name))
    return found


def _claimed_name(value: Any) -> tuple[Any, Any]:
    """A module's name, and the path in it at which the value says that it is."""
    if is_a(value, type):
        try:
            return of_class(value, "__module__"), of_class(value, "__qualname__")
        except AttributeError:
            return None, None
    if type(value) is types.FunctionType:
        return value.__module__, value.__qualname__
    if is_a(value, types.BuiltinFunctionType):
        return value.__module__, value.__name__
    attributes = instance_dict(value) or {}
    if is_a(value, types.ModuleType):
        return attributes.get("__name__"), ""
    return attributes.get("__module__"), attributes.get("__qualname__")


def import_path(value: object) -> tuple[str, str] | None:
    module, path = _claimed_name(value)
    if is_importable(module) and type(path) is str:
        for _ in range(_MOST_DECORATORS):
            if (found := look_up(sys.modules[module], path)) is value:
                return module, path
            if found is ABSENT:
                break
            path += ".__wrapped__"
    return _nameless().get(id(value))
