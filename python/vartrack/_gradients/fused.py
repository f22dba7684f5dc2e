"""Lets the fused backward pass serve where it gives eager's gradients, and repeats the forward pass elsewhere."""

import contextlib
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C._functorch import is_batchedtensor, is_legacy_batchedtensor

from vartrack import _events
from vartrack._gradients.backward import Flowing, Repetition, keeps_graph
from vartrack._gradients.forward import Forward, NotRepeatable, OwnRandomNumbers, Start
from vartrack._gradients.layout import Layout
from vartrack._gradients.paths import Paths
from vartrack._records import BackwardRerun
from vartrack._torch.wrappers import wrapper_type

# Runs the fused backward pass, and takes the gradients out of its argument.
Fused = Callable[[Flowing], Sequence[Any]]

_STALE = "state that a custom backward or a hook reads has changed since the forward pass"
_STALE_CHECKPOINT = "state that a checkpoint reads has changed since the forward pass"
_BATCHED = "the gradients are batched"
_OTHER_CLASS = "a gradient is a tensor of another class than its result"
_CREATES_GRAPH = "create_graph=True"
_FORWARD_MODE = "the gradients may carry forward-mode tangents"
_AGAIN = "an earlier backward pass has freed what the fused one saved"
_WATCHED = "the gradient of a result that feeds another is asked for"
_MAY_BE_ASKED = "autograd.grad may ask for the gradient of a result that feeds another"
_UNUSED = "a result has no gradient, and zeros will not do in its place"
_MAYBE_UNUSED = "a result has no gradient, and it is not known what feeds it alone"
_SPOILT = "zeros in place of the gradient of an unused result have given NaN"
# It begins as torch's own does, which programs and tests look for.
_FREED = "Trying to backward through the graph a second time. Pass retain_graph=True to the earlier call."


def _is_batched(gradient: Tensor) -> bool:
    return is_legacy_batchedtensor(gradient) or is_batchedtensor(gradient)


def _fits(gradient: Tensor, result_type: type | None) -> bool:
    """AOTAutograd has traced each gradient as a tensor like its result, which some classes can turn into."""
    return wrapper_type(gradient) is result_type or hasattr(gradient, "__coerce_same_metadata_as_tangent__")


def _has_nan(gradients: Sequence[Tensor | None]) -> bool:
    return bool(torch.nn.utils.get_total_norm([each for each in gradients if each is not None]).isnan())


class FusedGraph:
    def __init__(self, compiled: Callable[..., Any], forward: Forward, layout: Layout, place: str) -> None:
        self.compiled, self.forward, self.layout, self._place = compiled, forward, layout, place
        self.is_given_up = False  # Later calls run node by node.
        self._suspects: dict[int, list[int]] = {}

    def report(self, reason: str) -> None:
        _events.on_rerun(BackwardRerun(self._place, reason))

    def give_up(self, reason: str, obstacle: NotRepeatable) -> str:
        self.is_given_up = True
        return (
            f"vartrack: {reason}, but the forward pass of the graph from {self._place} cannot be repeated because "
            f"{obstacle}. Later calls run that graph uncompiled, with eager's gradients."
        )

    def suspects(self, live: int) -> list[int]:
        """The node's arguments in whose gradients the zeros of the results that are not live may end as NaN."""
        paths, sources = self.layout.paths, self.layout.sources
        if paths is None or sources is None:
            return []
        if live not in self._suspects:
            risky = paths.may_spoil_zeros(live)
            above = {argument: paths.inputs[place] for argument, place in sources.items()}
            self._suspects[live] = [argument for argument, mask in above.items() if mask & live and mask & risky]
        return self._suspects[live]


class FusedRun:
    """One run of a fused graph.

    `live` is the mask of the results that have a gradient, or -1 if another output of the node has one.
    """

    def __init__(self, graph: FusedGraph, start: Start) -> None:
        self.graph, self._layout = graph, graph.layout
        self.start: Start | None = start
        self._outline: list[Any] = []  # What is left of the inputs once the start is let go.
        self._spent: dict[int, int] = {}  # What was live in each pass that has freed the graph.

    def serve(self, flowing: Flowing, live: int, fused: Fused, totals: Repetition | None = None) -> Sequence[Any]:
        """Gives the gradients of the node's arguments. `totals` has told how gradients flow among the results."""
        try:
            if not live:
                return [None] * self._layout.argument_count
            if self._spent and not self.start:
                return self._serve_without_inputs(flowing, live, totals)
            if self._needs_what_was_freed(live):
                raise RuntimeError(_FREED)
            if totals:
                return self._differentiate(totals, flowing, are_totals=True)
            if reason := self._why_not_fused(flowing, live):
                return self._serve_otherwise(flowing, live, fused, reason)
            # The fused pass frees each gradient as soon as it can.
            return self._checked(fused(dict(flowing) if self.graph.suspects(live) else flowing), flowing, live)
        finally:
            if not keeps_graph():
                number = torch._C._current_graph_task_id()
                self._spent[number] = self._spent.get(number, 0) | live
                if self.start and live:
                    self._outline, self.start = [getattr(each, "shape", each) for each in self.start.inputs], None

    def repeat_for_feeders(self, gradient: Tensor, live: int, is_sure: bool) -> Repetition | None:
        """For when the gradient of a result that feeds another is, or may be, asked for."""
        try:
            repetition = self._repeat(-1, _is_batched(gradient))
        except NotRepeatable as obstacle:
            if is_sure and self.start:
                raise RuntimeError(self.graph.give_up(_WATCHED, obstacle)) from None
            if is_sure and (on_blanks := self._repeat_on_blanks(live)):
                return on_blanks
            if is_sure:
                raise RuntimeError(_FREED) from None
            return None
        self.graph.report(_WATCHED if is_sure else _MAY_BE_ASKED)
        return repetition

    def _needs_what_was_freed(self, live: int) -> bool:
        paths, now = self._layout.paths, torch._C._current_graph_task_id()
        earlier = (spent for number, spent in self._spent.items() if number != now)
        return paths is not None and any(paths.share_saved_tensors(spent, live) for spent in earlier)

    def _serve_otherwise(self, flowing: Flowing, live: int, fused: Fused, reason: str) -> Sequence[Any]:
        try:
            return self._rerun(flowing, live, reason)
        except NotRepeatable as obstacle:
            if reason == _AGAIN and isinstance(obstacle, OwnRandomNumbers):
                return self._checked(self._rerun(flowing, live, reason, compiled=True), flowing, live)
            message = self.graph.give_up(reason, obstacle)
        if self._spent or reason not in (_STALE_CHECKPOINT, _CREATES_GRAPH, _MAYBE_UNUSED):
            raise RuntimeError(message)
        # What was fused is still the first derivative of the forward pass.
        if reason != _CREATES_GRAPH:
            warnings.warn(message, RuntimeWarning, stacklevel=1)
        with torch.no_grad():
            found = fused(dict(flowing))
        return self._refusing_second_derivative(found, flowing, message) if torch.is_grad_enabled() else found

    def _why_not_fused(self, flowing: Flowing, live: int) -> str | None:
        start: Any = self.start
        layout, late = self._layout, self.graph.forward.late
        stale = [is_checkpoint for _, has_changed, is_checkpoint in start.steps if has_changed()]
        if not all(stale) or (late and not start.changed_inputs().isdisjoint(late)):
            return _STALE
        if stale:
            return _STALE_CHECKPOINT
        if any(map(_is_batched, flowing.values())):
            return _BATCHED
        if not all(_fits(gradient, layout.wrapper_types[index]) for index, gradient in flowing.items()):
            return _OTHER_CLASS
        if torch.is_grad_enabled():
            return _CREATES_GRAPH
        if torch.autograd.forward_ad._current_level >= 0:
            return _FORWARD_MODE
        if layout.tells_none_from_zeros or not layout.paths:
            reached = layout.paths.reached_from(live) if layout.paths else live
            if any(not reached & bit for bit in layout.bits.values()):
                return _UNUSED if layout.tells_none_from_zeros else _MAYBE_UNUSED
        return _AGAIN if self._spent else None

    def _checked(self, found: Sequence[Any], flowing: Flowing, live: int) -> Sequence[Any]:
        """Zeros times a finite derivative add nothing, so only NaN tells a fused gradient from eager's."""
        suspects = self.graph.suspects(live)
        if not suspects or not _has_nan([found[argument] for argument in suspects]):
            return found
        try:
            return self._rerun(flowing, live, _SPOILT)
        except NotRepeatable as obstacle:
            # Overflow gives NaN too, as a gradient scaler expects it to. That comes of no zeros.
            with contextlib.suppress(NotRepeatable):
                zeros = {index: torch.zeros_like(gradient) for index, gradient in flowing.items()}
                of_zeros = self._differentiate(self._repeat(live, compiled=True), zeros)
                if _has_nan([of_zeros[argument] for argument in suspects]):
                    raise RuntimeError(self.graph.give_up(_SPOILT, obstacle)) from None
            return found

    def _repeat_on_blanks(self, live: int) -> Repetition | None:
        """Eager code can only pass twice where nothing was saved, and there the inputs' values do not matter."""
        with contextlib.suppress(NotRepeatable, RuntimeError, IndexError):
            outputs, leaves = self._layout.run_on_blanks(self._outline)
            results = self._layout.results_among(outputs)
            if not Paths(results, leaves).share_saved_tensors(live, live):
                self.graph.report(_AGAIN)
                return Repetition(results, leaves)
        return None

    def _serve_without_inputs(self, flowing: Flowing, live: int, totals: Repetition | None) -> Sequence[Any]:
        paths = self._layout.paths
        may_pass = live > 0 and self._layout.sources and not (paths and paths.share_saved_tensors(live, live))
        repetition = totals or self._repeat_on_blanks(live) if may_pass else None
        if not repetition:
            raise RuntimeError(_FREED)
        return self._differentiate(repetition, flowing, totals is not None)

    def _refusing_second_derivative(self, found: Any, flowing: Flowing, message: str) -> list[Any]:
        start: Any = self.start
        present = [each for each in found if each is not None]
        behind = [each for each in (*start.inputs, *flowing.values()) if getattr(each, "requires_grad", False)]
        refusal: Any = torch._C._functions.DelayedError(message, len(present) + len(behind))
        marked = iter(refusal(*present, *behind))
        return [None if each is None else next(marked) for each in found]

    def _rerun(self, flowing: Flowing, live: int, reason: str, compiled: bool = False) -> list[Any]:
        if live < 0:
            raise NotRepeatable("it changes the autograd history of an input")
        is_batched = any(map(_is_batched, flowing.values()))
        found = self._differentiate(self._repeat(live, is_batched, compiled), flowing)
        self.graph.report(reason)
        return found

    def _repeat(self, live: int, is_batched: bool = False, compiled: bool = False) -> Repetition:
        graph, layout, start = self.graph, self._layout, self.start
        if start is None:
            raise NotRepeatable("an earlier backward pass has freed its inputs")
        if layout.sources is None:
            raise NotRepeatable("it changes the autograd history of an input")
        wanted = [result.place for index, result in enumerate(layout.results) if live >> index & 1]
        outputs, ends = start.repeat(graph.compiled if compiled else graph.forward.function, wanted)
        has_checkpoint = any(is_checkpoint for _, _, is_checkpoint in start.steps)
        accumulates = has_checkpoint and not (is_batched or torch.is_grad_enabled())
        return Repetition(layout.results_among(outputs), ends, accumulates)

    def _differentiate(self, repetition: Repetition, flowing: Flowing, are_totals: bool = False) -> list[Any]:
        sources = self._layout.sources or {}
        gradients = repetition.to_inputs(flowing, list(sources.values()), are_totals)
        found = dict(zip(sources, gradients, strict=True))
        return [found.get(argument) for argument in range(self._layout.argument_count)]
