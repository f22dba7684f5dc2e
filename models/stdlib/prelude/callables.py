"""The callable objects of operator and functools. The classes are engines: see variables/emulated.h."""

import operator
from collections.abc import Callable
from functools import _find_impl  # type: ignore[attr-defined]
from typing import Any

Function = Callable[..., Any]


class ItemGetter:
    __slots__ = ("keys",)

    def __init__(self, first: Any, /, *rest: Any) -> None:
        self.keys = (first, *rest)

    def __call__(self, container: Any, /) -> Any:
        if len(self.keys) == 1:
            return container[self.keys[0]]
        return tuple([container[key] for key in self.keys])

    def real(self) -> Any:
        return operator.itemgetter(*self.keys)


class AttrGetter:
    __slots__ = ("paths",)

    def __init__(self, first: str, /, *rest: str) -> None:
        self.paths = (first, *rest)
        for path in self.paths:
            if type(path) is not str:
                raise TypeError

    def __call__(self, root: Any, /) -> Any:
        found = []
        for path in self.paths:
            value = root
            for name in path.split("."):
                value = getattr(value, name)
            found.append(value)
        return found[0] if len(found) == 1 else tuple(found)

    def real(self) -> Any:
        return operator.attrgetter(*self.paths)


class MethodCaller:
    __slots__ = ("args", "keywords", "name")

    def __init__(self, name: str, /, *args: Any, **keywords: Any) -> None:
        if type(name) is not str:
            raise TypeError
        self.name, self.args, self.keywords = name, args, tuple(keywords.items())

    def __call__(self, receiver: Any, /) -> Any:
        return getattr(receiver, self.name)(*self.args, **dict(self.keywords))

    def real(self) -> Any:
        return operator.methodcaller(self.name, *self.args, **dict(self.keywords))


def compare_keys(comparison: Function, compare: Function, left: Any, right: Any) -> Any:
    return comparison(compare(left, right), 0)


def finish_miss(pending: Function, record: Function, count_miss: Function, cache: Any, *arguments: Any) -> Any:
    try:
        result = pending()
    except BaseException:
        count_miss(cache)
        raise
    record(cache, *arguments, result)
    return result


def remember(pending: Function, cache: dict[str, Any], name: str) -> Any:
    cache[name] = value = pending()
    return value


def describe_partial(name: str | None, partial: Any) -> str:
    name = name or f"{type(partial).__module__}.{type(partial).__qualname__}"
    parts = [repr(item) for item in (partial.func, *partial.args)]
    parts += [f"{key}={value!r}" for key, value in partial.keywords.items()]
    return f"{name}({', '.join(parts)})"


def implementation_for(cls: type, registry: dict[type, Function]) -> Any:
    return registry[cls] if cls in registry else _find_impl(cls, registry)
