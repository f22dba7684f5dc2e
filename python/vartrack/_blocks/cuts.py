"""Where a graph may be cut, and where it is. Cut `n` lies before call `n`."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.fx import Node

from vartrack._blocks.outline import Call, Effect, Outline, is_helper, requires_grad, storages_in, tensors_in
from vartrack._blocks.repeats import LEAST_WEIGHT, Run, find_runs

# No fusion reaches across one of these, so a cut near it loses little.
_HEAVY = ("linear", "matmul", "conv", "attention", "mm", "einsum")
_HEAVY_WEIGHT = 16
# These need the autograd nodes of all that came before.
_DIFFERENTIATING = ("gradients", "pull_back")


def _name(call: Call) -> str:
    target = call.node.target
    return target if isinstance(target, str) else getattr(target, "__name__", "")


def _is_custom(call: Call) -> bool:
    return is_helper(call.node.target) or isinstance(call.node.target, torch._ops.HigherOrderOperator)


def _overlaps(spans: list[tuple[int, int]], last: int) -> Iterator[int]:
    """For each place up to the last, how many of the spans hold it."""
    steps = [0] * (last + 1)
    for start, end in spans:
        steps[start] += 1
        steps[end] -= 1
    return itertools.accumulate(steps)


class Cutter:
    def __init__(self, outline: Outline, effects: Sequence[Effect]) -> None:
        self._outline, self._calls = outline, outline.calls
        self._places = {call.node: place for place, call in enumerate(self._calls)}
        self._effects = {outline.notes[effect.note][0]: effect for effect in effects}
        self._last_use = outline.last_use

    def cuts(self, bucket_bytes: int | None) -> list[int]:
        """With `bucket_bytes`, no piece has many more bytes of parameters than that."""
        if any(e.writes is None or (e.changes_mode and is_helper(node.target)) for node, e in self._effects.items()):
            return []
        regions = self._marked_regions()
        runs = find_runs([call.token for call in self._calls], self._weights(regions))
        marks = [place for place, pair in enumerate(itertools.pairwise(regions), 1) if pair[0] != pair[1]]
        if not (runs or marks or bucket_bytes):
            return []
        self._costs = self._find_costs()
        wanted = {cut for run in runs for cut in self._best_cuts(run)}
        wanted |= {cut for cut in marks if not any(run.start < cut < run.end for run in runs)}
        cuts = sorted(cut for cut in wanted if self._costs[cut] < math.inf and 0 < cut < len(self._calls))
        return self._without_hidden_views(self._with_buckets(cuts, bucket_bytes) if bucket_bytes else cuts)

    def _marked_regions(self) -> list[bool]:
        """For each call, whether it is inside a nested_compile_region."""
        known = {id(None): False}
        for *_, innermost, _ in self._outline.notes:
            missing, frame = [], innermost
            while id(frame) not in known:
                missing.append(frame)
                frame = frame[0]
            for frame in reversed(missing):
                known[id(frame)] = known[id(frame[0])] or frame[1].co_filename.endswith("/invoke_subgraph.py")
        return [known[id(frame)] for node, _, frame, _ in self._outline.notes if node in self._places]

    def _weights(self, regions: Sequence[bool]) -> list[int]:
        by_token: dict[int, int] = {}
        for call in self._calls:
            if call.token not in by_token:
                is_heavy = any(part in _name(call) for part in _HEAVY)
                has_body = any(operand.op == "get_attr" for operand in call.operands)
                by_token[call.token] = LEAST_WEIGHT if has_body else _HEAVY_WEIGHT if is_heavy else 1
        return [
            LEAST_WEIGHT if marked else by_token[call.token] for call, marked in zip(self._calls, regions, strict=True)
        ]

    def _find_costs(self) -> list[float]:
        """For each cut, the number of tensors that cross it. Infinite where they could not."""
        calls, last_write = self._calls, {}
        for node, effect in self._effects.items():
            last_write.update(dict.fromkeys(effect.writes or (), self._places[node]))
        with_history = {storage for call in calls if requires_grad(call.form) for storage in storages_in(call.form)}
        # A view that was made without grad requires it, but has no edge to its base. AOTAutograd would give it one.
        leaves = (call for call in calls if requires_grad(call.form) and not _is_custom(call))
        cut_off = {form[4] for call in leaves for form in tensors_in(call.form) if form[7] and form[8]}
        crossing, barred = [], self._spans_of_data()  # Of cuts: the first, and the one after the last.
        for place, call in enumerate(calls):
            if is_helper(call.node.target) and _name(call) in _DIFFERENTIATING:
                barred.append((0, place + 1))
            last = self._last_use.get(call.node, place)
            crossing.append((place + 1, last + 1))
            if call.form and call.form[0] == "tensor":
                # A piece takes its inputs to lie apart, and a write may have changed what the form says.
                written = last_write.get(call.form[4], place)
                is_stale = written > place and call.form[4] in with_history and not requires_grad(call.form)
                last = (
                    last
                    if is_stale or (call.form[4] in cut_off and requires_grad(call.form))
                    else max(min(last, written), place)
                )
            barred.append((place + 1, last + 1))
        pairs = zip(_overlaps(crossing, len(calls)), _overlaps(barred, len(calls)), strict=True)
        return [math.inf if is_barred else count for count, is_barred in pairs]

    def _spans_of_data(self) -> list[tuple[int, int]]:
        """A number that the graph reads from data stays in the piece that reads it."""
        outline = self._outline
        given = {leaf[1] for node in outline.inputs for leaf in outline.described[node].leaves}
        users = [*(call.node for call in self._calls), outline.notes[-1][0]]
        spans: dict[int, tuple[int, int]] = {}
        for place, node in enumerate(users):
            call = outline.described[node]
            for each in (call, *map(outline.described.__getitem__, call.operands)):
                for leaf in each.leaves:
                    if leaf[1] not in given:
                        spans[leaf[1]] = spans.get(leaf[1], (place + 1,))[0], min(place + 1, len(self._calls))
        return [(first, end) for first, end in spans.values() if first < end]

    def _best_cuts(self, run: Run) -> range:
        """Starting later may lose a repeat. What comes first does not depend on how many there are."""

        def cuts_from(shift: int) -> range:
            return range(run.start + shift, run.end + 1, run.period)

        def cost(shift: int) -> tuple[float, int]:
            return self._costs[run.start + shift + run.period], -len(cuts_from(shift))

        best = cuts_from(min(range(run.period), key=cost))
        if len(best) < 3:
            best = cuts_from(min(range((run.end - run.start) % run.period + 1), key=cost))
        return best

    def _with_buckets(self, cuts: list[int], bucket_bytes: int) -> list[int]:
        sizes: dict[Node, int] = {}
        for node, form, _, is_static in self._outline.notes:
            if is_static and requires_grad(form) and all(type(size) is int for size in form[1]):
                sizes[node] = math.prod(form[1]) * form[5].itemsize
        found, given, held = [], set(cuts), 0
        for place, call in enumerate(self._calls):
            added = sum(sizes.pop(operand, 0) for operand in call.operands)
            if place in given or (added and held >= bucket_bytes and self._costs[place] < math.inf):
                found.append(place)
                held = 0
            held += added
        return found

    def _without_hidden_views(self, cuts: list[int]) -> list[int]:
        """AOTAutograd makes a view of an input anew, and would leave out a custom function on the way."""
        births: dict[Any, int] = {}
        for call in self._outline.described.values():
            for storage in storages_in(call.form):
                births.setdefault(storage, self._places.get(call.node, -1))
        outputs, kept, start = set(self._outline.outputs), [], 0
        for end in cuts:
            calls = self._calls[start:end]
            leaving = (call for call in calls if self._last_use.get(call.node, 0) >= end or call.node in outputs)
            if not any(map(_is_custom, calls)) or not any(
                requires_grad(call.form) and births[storage] < start
                for call in leaving
                for storage in storages_in(call.form)
            ):
                kept.append(start := end)
        return kept
