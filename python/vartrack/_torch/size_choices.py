"""The settings that say which sizes and numbers vary. variables/size_choices.h asks them about each input."""

import re
import types
from collections.abc import Callable
from typing import Any, NamedTuple

from vartrack._torch.paths import as_dynamos

_EVERY_DIMENSION = (1 << 31) - 1


class _Pattern(NamedTuple):
    text: str
    expression: re.Pattern[str] | None
    dimensions: int  # A bit for each.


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
        found.append(_Pattern(text, expression, dimensions & _EVERY_DIMENSION))
    return found


def _values_in(listed: str) -> frozenset[int]:
    try:
        return frozenset(int(text) for text in listed.split(",") if text.strip())
    except ValueError:
        raise ValueError(f"torch.compiler.config.dynamic_values must list ints, not {listed!r}") from None


def _named(patterns: list[_Pattern], name: str) -> int:
    dimensions = 0
    for pattern in patterns:
        if pattern.text == name or (pattern.expression and pattern.expression.match(name)):
            dimensions |= pattern.dimensions
    return dimensions


class SizeChooser(NamedTuple):
    dynamic: list[_Pattern]
    unbacked: list[_Pattern]
    static: list[_Pattern]
    values: frozenset[int]
    pins_ints: bool
    pins_floats: bool
    state_varies: bool

    @classmethod
    def of(cls, read: Callable[[str, Any], Any]) -> "SizeChooser | None":
        """None if the settings ask for nothing."""
        dynamic, unbacked, static = (
            _patterns_in(name, read(name, "")) for name in ("dynamic_sources", "unbacked_sources", "static_sources")
        )
        chooser = cls(
            dynamic,
            unbacked,
            static,
            _values_in(read("dynamic_values", "")),
            read("specialize_int", False),
            read("specialize_float", False),
            not (read("force_parameter_static_shapes", True) and read("force_nn_module_property_static_shapes", True)),
        )
        return chooser if any(chooser) else None

    def __call__(
        self, path: str, outermost: types.CodeType | None, value: tuple[int, ...] | float, is_state: bool
    ) -> tuple[int, int, int, bool]:
        """Given a tensor's sizes or a number, the fields of a `SizeChoice`."""
        name = as_dynamos(path, outermost)
        dynamic, unbacked, static = (_named(patterns, name) for patterns in (self.dynamic, self.unbacked, self.static))
        if isinstance(value, tuple):
            is_state = is_state and not self.state_varies
            dynamic |= 0 if is_state else sum(1 << dim for dim, size in enumerate(value) if size in self.values)
            return dynamic, unbacked, static, is_state
        is_int = isinstance(value, int)
        varies = bool(dynamic or unbacked or (is_int and value in self.values))
        is_pinned = bool(static) or (not varies and (self.pins_ints if is_int else self.pins_floats))
        return varies, 0, is_pinned, False
