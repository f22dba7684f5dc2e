"""One side of a replay: a heap, the results so far, and the state of torch and of `random` that goes with them."""

import contextlib
import io
import random
import sys
from collections.abc import Iterator
from typing import Any

import torch

from vartrack._traces import scalars
from vartrack._traces.heap import Heap
from vartrack._traces.model import Operation, Region, reachable, referent
from vartrack._traces.operations import OPERATIONS, REBIND

Outcome = tuple[bool, Any]  # Whether it raised, and the exception or the result.

_FIRST_RANDOM_STATES = (random.Random(0).getstate(), torch.Generator().manual_seed(0).get_state())


def _modes() -> tuple[bool, bool, torch.dtype]:
    return torch.is_grad_enabled(), torch.is_autocast_enabled("cpu"), torch.get_autocast_dtype("cpu")


def _exchange(modes: tuple[bool, bool, torch.dtype], states: tuple[Any, Any]) -> tuple[Any, Any]:
    previous = _modes(), (random.getstate(), torch.get_rng_state())
    torch.set_grad_enabled(modes[0])
    torch.set_autocast_enabled("cpu", modes[1])
    torch.set_autocast_dtype("cpu", modes[2])
    random.setstate(states[0])
    torch.set_rng_state(states[1])
    return previous


class World:
    def __init__(self, region: Region, builtin_names: dict[str, Any] | None = None) -> None:
        self.objects = Heap(region, sorted(reachable(region, region.steps)), builtin_names).objects
        self.bindings = dict(self.objects)  # What operands mean, which a change can alter.
        self.outcomes: dict[int, Outcome] = {}
        self.addresses: set[int] = set()
        self.printed = io.StringIO()
        self.modes = (region.grad, False, torch.bfloat16)
        self._random_states = _FIRST_RANDOM_STATES

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        outside = _exchange(self.modes, self._random_states)
        try:
            with contextlib.redirect_stdout(self.printed):
                yield
        finally:
            self.modes, self._random_states = _exchange(*outside)

    def operand(self, value: Any) -> Any:
        if (number := referent(value, "o")) is not None:
            return self.bindings[number]
        if (number := referent(value, "r")) is not None:
            return self.outcomes[number][1]
        return scalars.decode(value)

    def perform(self, operation: Operation) -> None:
        """Has CPython do it."""
        args = [self.operand(value) for value in operation.args]
        if operation.do == REBIND:
            self.bindings[operation.args[0]["o"]] = args[1]
            return
        signature = OPERATIONS[operation.do]
        if signature.named:
            args.insert(1, sys.intern(operation.name))
        positional = len(args) - len(operation.keywords)
        keywords = dict(zip(operation.keywords, args[positional:], strict=True))
        try:
            self.outcomes[operation.id] = (False, signature.run(*args[:positional], **keywords))
        except (Exception, GeneratorExit, SystemExit) as error:
            self.outcomes[operation.id] = (True, error)
        else:
            if operation.do == "call_function" and args[0] is id:
                self.addresses.add(self.outcomes[operation.id][1])
