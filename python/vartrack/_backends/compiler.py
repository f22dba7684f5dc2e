"""Backends: finding one, checking its settings, and calling it as `torch.compile` would."""

import logging
import warnings
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import torch
from torch.fx import GraphModule, Node

from vartrack import _events
from vartrack._backends import blame
from vartrack._backends.call import BackendCall, Request, find_backend
from vartrack._backends.inductor import Inductor, Ineligible
from vartrack._backends.job import Job
from vartrack._backends.linking import Linked
from vartrack._disk.store import size_limit
from vartrack._errors import BackendError
from vartrack._records import Block
from vartrack._torch import policy
from vartrack._torch.configs import Unkeyable
from vartrack._torch.forms import Form
from vartrack._torch.fx import first_user_line
from vartrack._torch.interrupts import is_interrupt
from vartrack._torch.releases import is_tested_release

Backend = Callable[..., Any]

_log = logging.getLogger("vartrack")

# An error that names no node is looked for by halving the graph, which is futile if every graph has it.
_MOST_HALVINGS = 12


class Answer(NamedTuple):
    """What is to become of a graph. capture/backend.cpp reads the fields by position.

    compiled: `callable` runs it while the `conditions` hold and the `frozen` inputs stay as they are.
    again: it is to be exported under the `conditions` or, if there are none, with hints revealed.
    obstructed: the region must end at the graph's obstacle.
    break: the region must end at the node in this `place` of the examples' notes or, if there is none, halfway.
    uncompiled: it is to run as it is.
    """

    verdict: Literal["compiled", "again", "obstructed", "break", "uncompiled"]
    callable: Backend | None = None
    conditions: list[Form] = []  # noqa: RUF012
    place: int | None = None
    reason: str = ""
    frozen: tuple[int, ...] = ()
    watch: Callable[..., Any] | None = None  # In the place of vartrack._gradients.watcher.watch().


class Compiler:
    """A backend with its settings. Equal compilers may share compiled graphs."""

    def __init__(
        self, backend: str | Backend, mode: str | None, options: dict[str, Any] | None, dynamic: bool | None
    ) -> None:
        mode, options = None if mode == "default" else mode, dict(options) if options else None
        self._arguments = backend, mode, options, dynamic
        self._settings = {key: value for key, value in (("mode", mode), ("options", options)) if value}
        self._reported: set[tuple[type, str, int]] = set()
        self._halvings = 0
        if not isinstance(backend, str):
            self.name, self._backend = getattr(backend, "__name__", type(backend).__name__), backend
        elif backend == "inductor":
            self.name, self._backend = backend, Inductor(mode, options, dynamic)
        else:
            self.name, self._backend = backend, find_backend(backend)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Compiler) and self._arguments == other._arguments

    def __hash__(self) -> int:
        # Neither a backend nor an option need be hashable.
        return hash((self.name, self._arguments[1], self._arguments[3]))

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiler, self._arguments

    def __repr__(self) -> str:
        return f"Compiler({self.name!r})"

    def compile(self, fields: tuple[Any, ...]) -> Answer:
        request = Request(*fields)
        try:
            with policy.profiled(f"vartrack backend: {self.name}"):
                return self._answer(request)
        except BackendError as error:
            if request.fullgraph or not policy.suppresses_errors():
                raise
            _log.warning("vartrack: %s\nsuppress_errors is set, so the graph runs uncompiled.", error)
            return Answer("uncompiled")

    def _answer(self, request: Request) -> Answer:
        request.examples.reveals_hints = request.reveals_hints
        if isinstance(self._backend, Inductor) and (answer := _through_cache(self._backend, request)):
            return answer
        call, captured = BackendCall(request), type(request.module).forward
        settings = self._backend.settings_for(request) if isinstance(self._backend, Inductor) else self._settings
        try:
            compiled = call.run(self._backend, settings)
        except Exception as error:
            if is_interrupt(error):
                raise
            if not (request.has_obstacle and call.retraces):
                return self._recover(request, call, error)
        if request.has_obstacle and call.retraces:
            return Answer("obstructed")
        if not callable(compiled):
            raise BackendError(self._blame(request, f"returned {type(compiled).__name__}, which is not callable"))
        if call.retraces:
            # For vartrack._gradients: FX, writing the code anew, takes some of torch's builtins for their namesakes.
            vars(request.module)["_captured_forward"] = captured
        frozen: Any = settings.get("frozen", ())
        return Answer("compiled", call.repaired(compiled), call.guards(), frozen=frozen)

    def _recover(self, request: Request, call: BackendCall, error: Exception) -> Answer:
        pins = call.float_pins(error)
        if pins or call.has_hidden_hints():
            return Answer("again", conditions=pins)
        nodes = [node for node, *_ in request.examples.notes]
        place = blame.node_at_fault(error, nodes)
        if call.retraces:
            if (underived := blame.node_without_derivative(error, nodes)) is not None:
                return Answer("break", place=underived, reason="it has no derivative, and an operand requires grad")
            # Much of torch, derivatives above all, takes no symbolic float.
            if (place is None or _takes_float(nodes[place])) and (pins := call.pins_for_all_floats()):
                return Answer("again", conditions=pins)

        reads = blame.nodes_with_data(request.examples.notes) if call.retraces and blame.is_torchs(error) else []
        if reads and not request.fullgraph:
            return Answer(
                "break",
                place=reads[0] if place is None else place,
                reason="the backend needs a number that comes from data",
            )

        message = self._blame(request, f"raised {type(error).__name__}: {error}")
        if reads:
            warnings.warn(f"vartrack: {message}\nThe graph runs uncompiled.", RuntimeWarning, stacklevel=1)
            return Answer("uncompiled")
        if request.fullgraph or not blame.is_torchs(error):
            raise BackendError(message) from error
        if (origin := blame.origin_of(error)) not in self._reported:
            self._reported.add(origin)
            warnings.warn(f"vartrack: {message}\nWhat it cannot take runs uncompiled.", RuntimeWarning, stacklevel=1)
        self._halvings += place is None
        if place is None and self._halvings > _MOST_HALVINGS:
            return Answer("uncompiled")
        return Answer("break", place=place, reason=f"backend {self.name!r} raised {type(error).__name__}")

    def _blame(self, request: Request, what: str) -> str:
        return f"on the graph from {first_user_line(request.examples.notes)}, backend {self.name!r} {what}"


def _check_eligible(inductor: Inductor, request: Request) -> None:
    if not is_tested_release():
        raise Ineligible(f"torch {torch.__version__} is not known")
    if inductor.options.get("triton.cudagraphs"):
        raise Ineligible("triton.cudagraphs is set")
    for example, form in request.inputs:
        if not form or (form[0] == "tensor" and type(example) not in (torch.Tensor, torch.nn.Parameter)):
            raise Ineligible(f"an input is a {type(example).__name__}")
    if kinds := request.wrappers():
        raise Ineligible(f"a tensor is a {min(kind.__name__ for kind in kinds)}")
    # AOTAutograd takes these into the graph.
    if isinstance((torch._C._autograd._top_saved_tensors_default_hooks(True) or [None])[0], GraphModule):
        raise Ineligible("the hooks for saved tensors are graphs")


def _through_cache(inductor: Inductor, request: Request) -> Answer | None:
    """None if the graph is to take torch's ordinary path, which also finds the node that an error is due to."""
    if request.has_obstacle:
        return Answer("obstructed")
    size_limit()  # A bad one is the user's to hear of.
    try:
        _check_eligible(inductor, request)
        job = Job(inductor, request)
        job.run()
    except Exception as error:
        if is_interrupt(error):
            raise
        is_expected = isinstance(error, Ineligible | Unkeyable)
        reason = str(error) if is_expected else f"compiling it for the cache raised {type(error).__name__}"
        place, count = first_user_line(request.examples.notes), len(request.examples.notes) - len(request.inputs) - 1
        _events.on_blocks(lambda: [Block(place, count, 1, "not stored", reason, 0.0)], ["not stored"])
        return None
    if pins := job.pins():
        return Answer("again", conditions=pins)
    linked = Linked(job)
    _events.on_blocks(lambda: [unit.block() for unit in job.units], [unit.outcome for unit in job.units])

    return Answer("compiled", request.repaired(linked.run), job.conditions(), watch=linked.watch)


def _takes_float(node: Node) -> bool:
    return any(source.target == "item" for source in node.all_input_nodes)


def make_compiler(
    backend: str | Backend, mode: str | None, options: dict[str, Any] | None, dynamic: bool | None
) -> Compiler:
    """Raises at once if the backend is unknown, or Inductor rejects the mode or an option."""
    if mode is not None and options is not None:
        raise RuntimeError("Give either mode or options, not both.")
    if not isinstance(backend, str) and not callable(backend):
        raise TypeError(f"A backend is a name or a callable, not {type(backend).__name__}.")
    return Compiler(backend, mode, options, dynamic)
