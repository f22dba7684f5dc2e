"""What CPython's object protocols do after a call into Python code has returned."""

from collections.abc import Callable
from typing import Any

Pending = Callable[[], Any]


def finish_init(pending: Pending, instance: Any) -> Any:
    result = pending()
    if result is not None:
        raise TypeError(f"__init__() should return None, not '{type(result).__name__}'")
    return instance
