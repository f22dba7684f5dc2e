"""The methods of types.GenericAlias and types.UnionType."""

from types import GenericAlias, NoneType, UnionType
from typing import Any

ABSENT = object()


def call_alias(alias: Any, /, *args: Any, **keywords: Any) -> Any:
    instance = alias.__origin__(*args, **keywords)
    try:  # noqa: SIM105
        instance.__orig_class__ = alias
    except (AttributeError, TypeError):
        pass
    return instance


def mro_entries(alias: Any, bases: Any) -> tuple[Any]:
    return (alias.__origin__,)


def unpacked_arguments(alias: Any) -> Any:
    return alias.__args__ if alias.__unpacked__ and alias.__origin__ is tuple else None


def parameters(hint: Any) -> tuple[Any, ...]:
    found: list[Any] = []
    for argument in hint.__args__:
        if issubclass(type(argument), type):
            continue
        inner = (argument,) if hasattr(argument, "__typing_subst__") else getattr(argument, "__parameters__", ())
        for parameter in inner if isinstance(inner, tuple) else ():
            if not any(parameter is known for known in found):
                found.append(parameter)
    return tuple(found)


def aliases_equal(left: Any, right: Any) -> Any:
    if not issubclass(type(right), GenericAlias):
        return NotImplemented
    return (left.__unpacked__, left.__origin__, left.__args__) == (right.__unpacked__, right.__origin__, right.__args__)


def aliases_differ(left: Any, right: Any) -> Any:
    equal = aliases_equal(left, right)
    return equal if equal is NotImplemented else not equal


def hash_alias(alias: Any) -> int:
    return hash(alias.__origin__) ^ hash(alias.__args__)


def unions_equal(left: Any, right: Any) -> Any:
    return set(left.__args__) == set(right.__args__) if type(right) is UnionType else NotImplemented


def unions_differ(left: Any, right: Any) -> Any:
    return set(left.__args__) != set(right.__args__) if type(right) is UnionType else NotImplemented


def hash_union(union: Any) -> int:
    return hash(frozenset(union.__args__))


def _describe(item: Any) -> str:
    if hasattr(item, "__origin__") and hasattr(item, "__args__"):
        return repr(item)
    name = getattr(item, "__qualname__", ABSENT)
    module = None if name is ABSENT else getattr(item, "__module__", None)
    if module is None:
        return repr(item)
    return str(name) if module == "builtins" else f"{module}.{name}"


def describe_alias(alias: Any) -> str:
    origin = _describe(alias.__origin__)
    arguments = ", ".join(["..." if item is ... else _describe(item) for item in alias.__args__])
    return f"{'*' if alias.__unpacked__ else ''}{origin}[{arguments if alias.__args__ else '()'}]"


def describe_union(union: Any) -> str:
    return " | ".join(["None" if item is NoneType else _describe(item) for item in union.__args__])
