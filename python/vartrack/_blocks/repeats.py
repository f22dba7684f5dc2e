"""Finds stretches that follow one another with the same tokens."""

import collections
import operator
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_WINDOW = 4
_MOST_PERIODS = 24
# Less would not pay for a compilation of its own, and would part operators that fuse.
LEAST_WEIGHT = 48


class Run(NamedTuple):
    start: int
    end: int
    period: int

    @property
    def count(self) -> int:  # type: ignore[override]
        return (self.end - self.start) // self.period


def _likely_periods(tokens: Sequence[int]) -> list[int]:
    last: dict[tuple[int, ...], int] = {}
    distances: collections.Counter[int] = collections.Counter()
    for place, window in enumerate(zip(*(tokens[shift:] for shift in range(_WINDOW)), strict=False)):
        distances[place - last.get(window, place)] += 1
        last[window] = place
    del distances[0]
    return [period for period, _ in distances.most_common(_MOST_PERIODS)]


def _runs(tokens: Sequence[int], weights: Sequence[int], offset: int) -> Iterator[Run]:
    for period in _likely_periods(tokens):
        for found in re.finditer(b"\1+", bytes(map(operator.eq, tokens, tokens[period:]))):
            start, end = offset + found.start(), offset + found.end() + period
            if end - start >= 2 * period:
                run = Run(start, end, period * -(-LEAST_WEIGHT // sum(weights[start : start + period])))
                if run.count >= 2:
                    yield run


def find_runs(tokens: Sequence[int], weights: Sequence[int]) -> list[Run]:
    """Runs that do not overlap, in order. Those that save the most are taken first."""
    taken, gaps = [], [(0, len(tokens))]
    while gaps:
        start, end = gaps.pop()
        runs = _runs(tokens[start:end], weights, start)
        chosen: list[Run] = []
        for run in sorted(runs, key=lambda run: ((1 - run.count) * run.period, run.period, run.start)):
            # Neighbours often share a few calls, such as a norm.
            for other in chosen:
                if other.start <= run.start < other.end:
                    run = run._replace(start=other.end)
                elif run.start < other.start < run.end:
                    run = run._replace(end=other.start)
            chosen += [run] if run.count >= 2 else []
        edges = [start, *(edge for run in sorted(chosen) for edge in run[:2]), end]
        gaps += zip(edges[::2], edges[1::2], strict=True) if chosen else ()
        taken += chosen
    return sorted(taken)
