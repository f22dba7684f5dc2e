"""The values that a trace spells out in place: None, bools, numbers, text and bytes."""

import math
from collections.abc import Callable
from typing import Any

_TYPES = (type(None), bool, int, float, complex, str, bytes)
_TYPE_IDS = frozenset(map(id, _TYPES))  # Hashing a class could run its metaclass's code.
_EXACT_IN_JSON = 2**53

DECODERS: dict[str, Callable[[str], Any]] = {
    "int": lambda text: int(text, 16),
    "float": float,
    "complex": complex,
    "bytes": bytes.fromhex,
}


def is_scalar(value: object) -> bool:
    return id(type(value)) in _TYPE_IDS


def encode(value: Any) -> Any:
    kind = type(value)
    if kind is int and abs(value) > _EXACT_IN_JSON:
        return {"int": hex(value)}
    if kind is complex or (kind is float and not math.isfinite(value)):
        return {kind.__name__: repr(value)}
    return {"bytes": value.hex()} if kind is bytes else value


def decode(value: Any) -> Any:
    if type(value) is not dict:
        return value
    [(tag, text)] = value.items()
    return DECODERS[tag](text)
