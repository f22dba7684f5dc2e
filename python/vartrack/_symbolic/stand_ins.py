"""Code that the interpreter traces in the place of leaves, and for values of which nothing is known.

Each such call becomes a node of `infer` or `assume_nothing`, whose first argument numbers a `Target`.
"""

import contextvars
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import torch

from vartrack._rules import allow_in_graph, assume_constant_result


class Target(NamedTuple):
    """What a node of the finished graph calls. `failure` says why its result is unknown, if inference failed."""

    kind: str
    callee: Any
    failure: str | None = None


class Targets(Protocol):
    def number_of(self, callee: Any) -> int: ...
    def infer(self, number: int, args: Any, kwargs: Any) -> tuple[bool, Any]: ...


active: contextvars.ContextVar[Targets] = contextvars.ContextVar("active")


@assume_constant_result
def _number_of(callee: Any) -> int:
    return active.get().number_of(callee)


@allow_in_graph
def infer(number: int, args: Any, kwargs: Any) -> tuple[bool, Any]:
    """Whether the result is known, and then the result in a tuple, or else the number of a target that failed."""
    return active.get().infer(number, args, kwargs)


@allow_in_graph
def assume_nothing(number: int, args: Any, kwargs: Any) -> torch.Tensor:
    return torch.empty(())


def _unwrap(value: Any, unknowns: list[Any]) -> Any:
    if isinstance(value, Unknown):
        unknowns.append(value)
        return value.vartrack_token
    if type(value) in (tuple, list):
        return type(value)([_unwrap(item, unknowns) for item in value])
    if type(value) is dict:
        return {key: _unwrap(item, unknowns) for key, item in value.items()}
    if type(value) is slice:
        return slice(*_unwrap((value.start, value.stop, value.step), unknowns))
    return value


def _record(number: int, args: Any, kwargs: Any, inferable: bool = False) -> Any:
    unknowns: list[Any] = []
    args, kwargs = _unwrap(args, unknowns), _unwrap(kwargs, unknowns)
    if unknowns or not inferable:
        return Unknown(assume_nothing(number, args, kwargs))
    known, result = infer(number, args, kwargs)
    return result[0] if known else Unknown(assume_nothing(result, args, kwargs))


def stand_in(number: int, inferable: bool) -> Callable[..., Any]:
    return lambda *args, **kwargs: _record(number, args, kwargs, inferable)


class Unknown:
    """A value that only the graph will have. Its token is a tensor that leads to its node."""

    def __init__(self, token: torch.Tensor) -> None:
        self.vartrack_token = token

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _record(_number_of(function), args, kwargs or {})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return Attribute(self, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return _record(_number_of("__call__"), (self, *args), kwargs)

    # Python needs an answer to each of these at once. Asking the token ends the trace at the user's line.

    def __bool__(self) -> bool:
        return bool(self.vartrack_token)

    def __index__(self) -> int:
        return int(self.vartrack_token)

    __len__ = __iter__ = __float__ = __index__


class Attribute(Unknown):
    """It makes a node only when it is used, so that a method call makes one and not two."""

    def __init__(self, owner: Unknown, name: str) -> None:
        self.vartrack_owner, self.vartrack_name = owner, name

    def __getattr__(self, name: str) -> Any:
        if name != "vartrack_token":
            return super().__getattr__(name)
        self.vartrack_token = _record(_number_of(getattr), (self.vartrack_owner, self.vartrack_name), {}).vartrack_token
        return self.vartrack_token

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return _record(_number_of(self.vartrack_name), (self.vartrack_owner, *args), kwargs)


def _add_operator(name: str, function: Any, order: int = 1) -> None:
    setattr(Unknown, f"__{name}__", lambda *operands: _record(_number_of(function), operands[::order], {}))


_ARITHMETIC = (
    "add", "and", "floordiv", "lshift", "matmul", "mul", "mod", "or", "pow", "rshift", "sub", "truediv", "xor",
)  # fmt: skip
for _name in _ARITHMETIC:
    _add_operator(_name, getattr(operator, f"__{_name}__"))
    _add_operator(f"r{_name}", getattr(operator, f"__{_name}__"), order=-1)
    _add_operator(f"i{_name}", getattr(operator, f"__i{_name}__"))
for _name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "pos", "abs", "invert", "getitem", "setitem"):
    _add_operator(_name, getattr(operator, _name))
