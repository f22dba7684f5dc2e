"""What text conversions do after a call into Python code has returned."""

from collections.abc import Callable, Iterable
from typing import Any


def checked(pending: Callable[[], Any], complaint: str) -> Any:
    text = pending()
    if not issubclass(type(text), str):
        raise TypeError(complaint.format(type(text).__name__))
    return text


def escaped(pending: Callable[[], str]) -> str:
    return str.encode(pending(), "ascii", "backslashreplace").decode("ascii")


def formatted(pending: Callable[[], str]) -> str:
    return format(pending())


def describe_method(method: Any) -> str:
    missing = object()
    name = getattr(method.__func__, "__qualname__", missing)
    if name is missing:
        name = getattr(method.__func__, "__name__", missing)
    return "".join(("<bound method ", name if isinstance(name, str) else "?", " of ", repr(method.__self__), ">"))


def join(separator: str, parts: Iterable[str]) -> str:
    try:
        items: Any = iter(parts)
    except TypeError:
        items = None
    if items is None:
        raise TypeError("can only join an iterable")
    return separator.join(list(items))


def substitute_counting(pattern: Any, /, repl: Callable[[Any], Any], string: Any, count: int = 0) -> tuple[Any, int]:
    parts, copied, replaced = [], 0, 0
    for match in pattern.finditer(string):
        if count and replaced >= count:
            break
        if match.start() > copied:
            parts.append(string[copied : match.start()])
        if (replacement := repl(match)) is not None:
            parts.append(replacement)
        copied, replaced = match.end(), replaced + 1
    return string[:0].join([*parts, string[copied:]]), replaced


def substitute(pattern: Any, /, repl: Callable[[Any], Any], string: Any, count: int = 0) -> Any:
    return substitute_counting(pattern, repl, string, count)[0]
