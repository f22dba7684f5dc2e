"""Remembers on disk what FakeTensor has said of an operator, since asking it imports Dynamo and sympy.

graph/inference/fallback.cpp makes the arguments with a Deferring converter, calls ask(), and describes the results.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch

from vartrack._torch import fake, fallback
from vartrack._torch.configs import Unkeyable, plain
from vartrack._torch.forms import Form, TensorForm, wrappings_in

# As vartrack._disk.surroundings.remembered(), once a backend that uses the disk has been made.
remembered: Callable[[Any, Callable[[], Any]], Any] | None = None


class _Tensor:
    """Stands for a fake of a static form."""

    def __init__(self, form: Form) -> None:
        self.form = form


class Deferring:
    def __init__(self, *arguments: Any) -> None:
        """The arguments are those of converter_for_trace()."""
        self._arguments = arguments
        self._converter: fake.Converter | None = None
        self._fakes: dict[_Tensor, Any] = {}

    def take_symbols(self) -> bool:
        """Starts over with a mode in which sizes can come from data. False if it has such a mode."""
        shared, has_symbols, facts = self._arguments
        if not has_symbols:
            self._arguments, self._converter, self._fakes = (shared, True, facts), None, {}
        return not has_symbols

    def made(self) -> fake.Converter:
        self._converter = self._converter or fake.converter_for_trace(*self._arguments)
        return self._converter

    def value(self, form: Form) -> Any:
        is_static = form and form[0] == "tensor" and TensorForm(*form[1:]).is_static()
        return _Tensor(form) if is_static else self.made().value(form)

    def real(self, value: Any) -> Any:
        """The value with fakes for what stands for them."""
        if type(value) is _Tensor:
            if value not in self._fakes:
                self._fakes[value] = self.made().value(value.form)
            return self._fakes[value]
        if type(value) is slice:
            return slice(*self.real((value.start, value.stop, value.step)))
        if type(value) is dict:
            return {key: self.real(item) for key, item in value.items()}
        return type(value)(map(self.real, value)) if type(value) in (tuple, list) else value

    def standing_for(self, value: Any) -> Any:
        """The inverse of real(), so that an argument that is given back is known as such."""
        if isinstance(value, tuple | list):
            return fake.sequence_of(type(value), [self.standing_for(item) for item in value])
        return next((tensor for tensor, made in self._fakes.items() if made is value), value)

    def describe(self, value: Any) -> Form:
        if isinstance(value, tuple | list):
            return "sequence", type(value), tuple(map(self.describe, value))
        if type(value) is _Tensor and value not in self._fakes:
            return value.form
        return self._converter.describe(self.real(value)) if self._converter else ("constant", value)

    def guards(self) -> list[Form]:
        return self._converter.guards() if self._converter else []


class _Call:
    """A call in terms that hold in every process: its tensors and their storages go by their places."""

    def __init__(self, tensors: Sequence[Any]) -> None:
        if any(type(tensor) is not _Tensor or wrappings_in(tensor.form) for tensor in tensors):
            raise Unkeyable
        self._tensors = list(tensors)
        self._storages = list(dict.fromkeys(tensor.form[4] for tensor in tensors))

    def _numbered(self, form: Form) -> Form:
        """A new storage has a negative number, which stays."""
        return *form[:4], self._storages.index(form[4]) if form[4] >= 0 else form[4], *form[5:]

    def _named(self, form: Form) -> Form:
        return *form[:4], self._storages[form[4]] if form[4] >= 0 else form[4], *form[5:]

    def describe(self, value: Any) -> Any:
        if type(value) is _Tensor:
            return "tensor", self._tensors.index(value), self._numbered(value.form)
        if type(value) is slice:
            return "slice", self.describe((value.start, value.stop, value.step))
        if type(value) in (tuple, list, dict):
            return type(value).__name__, *map(self.describe, value.items() if type(value) is dict else value)
        return repr(value) if value is ... or type(value) in (torch.memory_format, torch.layout) else [plain(value)]

    def pack(self, value: Any, converter: Deferring) -> Any:
        if isinstance(value, tuple | list):
            return "sequence", type(value), [self.pack(item, converter) for item in value]
        if type(value) is _Tensor:
            return "argument", self._tensors.index(value)
        form = converter.describe(value)
        if form[0] not in ("tensor", "constant"):
            raise Unkeyable
        return self._numbered(form) if form[0] == "tensor" else ("constant", plain(value))

    def unpack(self, packed: Any) -> Any:
        if packed[0] == "sequence":
            return fake.sequence_of(packed[1], [self.unpack(item) for item in packed[2]])
        if packed[0] == "tensor":
            return _Tensor(self._named(packed))
        return self._tensors[packed[1]] if packed[0] == "argument" else packed[1]


def ask(
    converter: Deferring, modes: fallback.Modes, operator: Any, args: Any, kwargs: Any, tensors: Sequence[Any]
) -> fallback.Report:
    """As vartrack._torch.fallback.run()."""
    reports: list[fallback.Report] = []

    def run() -> fallback.Report:
        if getattr(operator, "__dict__", {}).get("needs_symbols"):
            converter.take_symbols()
        while True:
            fakes, given, named = converter.real((tensors, args, kwargs))
            report = fallback.run(converter.made().mode, modes, operator, given, named, fakes)
            if report.break_reason not in ("data-dependent-shape", "tensor-data") or not converter.take_symbols():
                break
        reports.append(report._replace(value=converter.standing_for(report.value)))
        return reports[0]

    def lasting_answer() -> Any:
        report = run()
        is_kept = report.is_lasting and not any(report.reshaped)
        return report._replace(value=call.pack(report.value, converter)) if is_kept else None

    with contextlib.suppress(Unkeyable):
        if remembered and isinstance(operator, fallback.BUILTIN_CALLABLES):
            call, name = _Call(tensors), getattr(operator, "__qualname__", None)
            owner = getattr(operator, "__module__", None), name if isinstance(name, str) else None
            question = "operator", owner, repr(operator).partition(" at 0x")[0], modes, call.describe((args, kwargs))
            known = remembered(question, lasting_answer)
            if known and not reports:
                return fallback.Report(*known)._replace(value=call.unpack(known.value))
    return reports[0] if reports else run()
