"""The settings that say which sizes and numbers vary. variables/size_choices.h asks them about each input."""

import re
import types
from collections.abc import Callable
from typing import Any

from vartrack._torch.paths import as_dynamos

_EVERY_DIMENSION = (1 << 31) - 1

# As it was written, as an expression if it is one, and a bit for each dimension.
_Pattern = tuple[str, re.Pattern[str] | None, int]


def _patterns_in(setting: str, listed: str) -> list[_Pattern]:
    found = []
    for entry in filter(None, listed.replace(" ", "").split(",")):
        text, _, suffix = entry.rpartition(":")
        text, dimensions = (text, 1 << int(suffix)) if text and suffix.isdecimal() else (entry, _EVERY_DIMENSION)
        try:
            expression = re.compile(text)
        except re.error as error:
            if not re.fullmatch(r"[\w.'\[\]-]+", text):
                raise ValueError(f"torch.compiler.config.{setting}: {text!r} is no name or pattern: {error}") from None
            expression = None  # A name such as L['x-a'], whose brackets make no sense as a set.
        found.append((text, expression, dimensions & _EVERY_DIMENSION))
    return found


def _values_in(listed: str) -> frozenset[int]:
    try:
        return frozenset(int(text) for text in listed.split(",") if text.strip())
    except ValueError:
        raise ValueError(f"torch.compiler.config.dynamic_values must list ints, not {listed!r}") from None


def _named(patterns: list[_Pattern], name: str) -> int:
    named = 0
    for text, expression, dimensions in patterns:
        if text == name or (expression and expression.match(name)):
            named |= dimensions
    return named


class SizeChooser:
    """False if the settings ask for nothing."""

    def __init__(self, read: Callable[[str, Any], Any]) -> None:
        self._dynamic, self._unbacked, self._static = (
            _patterns_in(name, read(name, "")) for name in ("dynamic_sources", "unbacked_sources", "static_sources")
        )
        self._values = _values_in(read("dynamic_values", ""))
        self._pins_ints, self._pins_floats = read("specialize_int", False), read("specialize_float", False)
        self._state_varies = not all(
            read(f"force_{kind}_static_shapes", True) for kind in ("parameter", "nn_module_property")
        )

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def __call__(
        self, path: str, outermost: types.CodeType | None, value: tuple[int, ...] | float, is_state: bool
    ) -> tuple[int, int, int, bool]:
        """Given a tensor's sizes or a number, the fields of a `SizeChoice`."""
        name = as_dynamos(path, outermost)
        dynamic, unbacked, static = (
            _named(patterns, name) for patterns in (self._dynamic, self._unbacked, self._static)
        )
        if isinstance(value, tuple):
            is_state = is_state and not self._state_varies
            dynamic |= 0 if is_state else sum(1 << dim for dim, size in enumerate(value) if size in self._values)
            return dynamic, unbacked & ((1 << len(value)) - 1), static, is_state
        is_int = isinstance(value, int)
        varies = bool(dynamic or unbacked or (is_int and value in self._values))
        is_pinned = bool(static) or (not varies and (self._pins_ints if is_int else self._pins_floats))
        return varies, 0, is_pinned, False
