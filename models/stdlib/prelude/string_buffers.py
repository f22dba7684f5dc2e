"""The engine of an io.StringIO that starts empty: see variables/emulated.h."""

import io
from typing import Any


class Buffer:
    __slots__ = ("parts",)

    def __init__(self) -> None:
        self.parts: list[str] = []

    def write(self, text: str) -> int:
        self.parts.append(text)
        return len(text)

    def getvalue(self) -> str:
        return "".join(self.parts)

    def real(self) -> io.StringIO:
        buffer = io.StringIO()
        buffer.writelines(self.parts)
        return buffer


def print_to(
    buffer: Buffer, /, *values: Any, sep: Any = None, end: Any = None, file: Any = None, flush: Any = False
) -> None:
    if any(text is not None and type(text) is not str for text in (sep, end)) or type(flush) is not bool:
        raise TypeError
    for place, value in enumerate(values):
        if place:
            buffer.parts.append(" " if sep is None else sep)
        buffer.parts.append(str(value))
    buffer.parts.append("\n" if end is None else end)
