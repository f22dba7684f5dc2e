"""The operations that a trace can name, done by CPython. recording/operations.cpp does them on trackers."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch


@dataclass(frozen=True)
class Signature:
    run: Callable[..., Any]
    operands: int | None  # None for any number.
    named: bool = False  # Whether `run` takes the name of an attribute after its first operand.
    is_call: bool = False


def _call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    # The two calls that are meant to tell traced code from eager.
    if function is torch.compiler.is_compiling or function is torch.compiler.is_dynamo_compiling:
        return True
    return function(*args, **kwargs)


def _call_method(receiver: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return _call(getattr(receiver, name), *args, **kwargs)


_ARITHMETIC = (
    "add", "and", "floordiv", "lshift", "matmul", "mul", "mod", "or", "pow", "rshift", "sub", "truediv", "xor",
)  # fmt: skip
_BINARY = (*_ARITHMETIC, *(f"i{name}" for name in _ARITHMETIC), "lt", "le", "eq", "ne", "gt", "ge")

OPERATIONS = {
    "var_getattr": Signature(getattr, 1, named=True),
    "call_method": Signature(_call_method, None, named=True, is_call=True),
    "call_function": Signature(_call, None, is_call=True),
    "setattr": Signature(setattr, 2, named=True),
    "delattr": Signature(delattr, 1, named=True),
    "getitem": Signature(operator.getitem, 2),
    "setitem": Signature(operator.setitem, 3),
    "delitem": Signature(operator.delitem, 2),
    "truth": Signature(operator.truth, 1),
    "contains": Signature(operator.contains, 2),
    "is": Signature(operator.is_, 2),
    "iter": Signature(iter, 1),
    "next": Signature(next, 1),
    "unpack": Signature(lambda iterable: tuple(item for item in iterable), 1),
    "tuple": Signature(lambda *items: items, None),
    "list": Signature(lambda *items: [*items], None),
    "set": Signature(lambda *items: set(items), None),
    "dict": Signature(lambda *items: dict(zip(items[::2], items[1::2], strict=False)), None),
    "slice": Signature(slice, 3),
    **{name: Signature(getattr(operator, name), 1) for name in ("neg", "pos", "invert", "abs")},
    **{name: Signature(getattr(operator, f"__{name}__"), 2) for name in _BINARY},
}

# Only a change can do this: from now on, the first operand's number stands for the second.
REBIND = "rebind"
