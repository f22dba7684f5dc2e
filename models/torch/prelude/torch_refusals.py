"""Learns eager's own error for a call that inference has refused, by making the call on blank tensors.

models/torch/complaints.cpp describes the arguments.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from vartrack._torch.fallback import unobserved
from vartrack._torch.interrupts import is_interrupt, keeping_modes

# In elements. A larger tensor would cost more to make than a graph break does.
_LARGEST_BLANK = 1 << 24
_REFUSALS = (RuntimeError, IndexError, TypeError, ValueError, NotImplementedError)

Error = tuple[type[Exception], str]


@dataclass
class Varying:
    """One of the numbers that change from call to call."""

    index: int


@dataclass
class Items:
    kind: type
    items: tuple[Any, ...]


@dataclass
class Blank:
    kind: type[torch.Tensor]
    dtype: torch.dtype
    requires_grad: bool
    is_inference: bool
    extents: tuple[Any, ...]  # Sizes, then strides.


class _Filler:
    """Makes arguments. Tensors hold zeros and have no history, or else hold other values and may require grad."""

    def __init__(self, numbers: Sequence[Any], zeros: bool) -> None:
        self._numbers, self._zeros = numbers, zeros
        self._made: list[tuple[torch.Tensor, torch.Tensor]] = []  # Each with a copy.

    def make(self, sketch: Any) -> Any:
        if isinstance(sketch, Varying):
            return self._numbers[sketch.index]
        if isinstance(sketch, Items):
            items = [self.make(item) for item in sketch.items]
            return slice(*items) if sketch.kind is slice else sketch.kind(items)
        if not isinstance(sketch, Blank):
            return sketch
        tensor = self._tensor(sketch)
        self._made.append((tensor, tensor.detach().clone()))
        return tensor

    def was_written(self) -> bool:
        """An inference tensor has no version, and not every write moves one."""
        return any(
            (not tensor.is_inference() and tensor._version != 0) or not torch.equal(tensor, copy)
            for tensor, copy in self._made
        )

    def _tensor(self, blank: Blank) -> torch.Tensor:
        extents = [self.make(extent) for extent in blank.extents]
        sizes, strides = extents[: len(extents) // 2], extents[len(extents) // 2 :]
        span = 0 if 0 in sizes else 1 + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
        with torch.inference_mode(blank.is_inference):
            data = torch.zeros(span, device="cpu") if self._zeros else torch.rand(span, device="cpu") + 1
            tensor = data.to(blank.dtype).as_strided(sizes, strides).detach()
            requires_grad = blank.requires_grad and not self._zeros
            if blank.kind is torch.nn.Parameter:
                return torch.nn.Parameter(tensor, requires_grad)
            return tensor.requires_grad_(requires_grad)

    def is_small(self, sketch: Any) -> bool:
        if isinstance(sketch, Items):
            return all(map(self.is_small, sketch.items))
        if not isinstance(sketch, Blank):
            return True
        extents = [self.make(extent) for extent in sketch.extents]
        spans = (size * stride for size, stride in zip(extents, extents[len(extents) // 2 :], strict=False))
        return max(spans, default=1) <= _LARGEST_BLANK


@dataclass
class Refusal:
    """A call that fails whatever its tensors hold, before it has any effect.

    Called with other numbers, it gives the message for those.
    """

    operator: Callable[..., Any]
    arguments: tuple[Any, ...]  # The last ones have the names.
    names: tuple[str, ...]
    grad: bool
    inference: bool
    kind: type[Exception] = RuntimeError
    message: str = ""

    def __call__(self, *numbers: Any) -> str:
        error = self.attempt(_Filler(numbers, zeros=True))
        return error[1] if error else self.message

    @keeping_modes
    def attempt(self, filler: _Filler) -> Error | None:
        with torch._C.DisableTorchFunction(), unobserved(), torch.random.fork_rng(devices=[]):
            values = [filler.make(argument) for argument in self.arguments]
            count = len(values) - len(self.names)
            try:
                with torch.inference_mode(self.inference), torch.set_grad_enabled(self.grad):
                    self.operator(*values[:count], **dict(zip(self.names, values[count:], strict=True)))
            except Exception as error:
                if is_interrupt(error):
                    raise
                if type(error) in _REFUSALS and error.args == (str(error),) and not filler.was_written():
                    return type(error), str(error)
        return None


def find(
    operator: Callable[..., Any],
    arguments: tuple[Any, ...],
    names: tuple[str, ...],
    numbers: tuple[Any, ...],
    grad: bool,
    inference: bool,
) -> Refusal | None:
    """None unless the call raises one error on two sets of tensors that share only their layouts."""
    refusal, zeros = Refusal(operator, arguments, names, grad, inference), _Filler(numbers, zeros=True)
    error = refusal.attempt(zeros) if all(map(zeros.is_small, arguments)) else None
    if error is None or error != refusal.attempt(_Filler(numbers, zeros=False)):
        return None
    refusal.kind, refusal.message = error
    return refusal
