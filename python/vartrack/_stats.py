"""Counts and times of all compilations since the last reset."""

import collections
import dataclasses
import os
import threading

from vartrack._records import CompileEvent


@dataclasses.dataclass
class Stats:
    """A region is the code from a function's entry or a graph break to the next break or the return."""

    regions: int = 0
    graphs: int = 0
    operations: int = 0
    guards: int = 0
    instructions: int = 0
    recompiles: int = 0
    limits_reached: int = 0
    graph_breaks: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    capture_seconds: float = 0.0
    backend_seconds: float = 0.0
    cache_hits: int = 0
    cache_misses: int = 0

    def __str__(self) -> str:
        return (
            f"regions {self.regions}, graphs {self.graphs}, graph breaks {self.graph_breaks.total()}, "
            f"recompiles {self.recompiles}, capture {self.capture_seconds * 1e3:.1f} ms, "
            f"backend {self.backend_seconds * 1e3:.1f} ms, "
            f"disk cache {self.cache_hits} hits and {self.cache_misses} misses"
        )


_totals = Stats()
_lock = threading.RLock()


def _renew_lock() -> None:
    """The thread that held it does not exist in a forked child."""
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)


def stats() -> Stats:
    """A snapshot of what has been compiled since the last `reset()`. Calls that hit the cache are not counted."""
    with _lock:
        return dataclasses.replace(_totals, graph_breaks=_totals.graph_breaks.copy())


def clear() -> None:
    global _totals
    _totals = Stats()


def count(event: CompileEvent) -> None:
    with _lock:
        _totals.regions += 1
        _totals.graphs += event["graph"] is not None
        _totals.operations += event["operations"]
        _totals.guards += event["guard_count"]
        _totals.instructions += event["instructions"]
        _totals.recompiles += bool(event["recompile"])
        _totals.capture_seconds += event["capture_seconds"]
        _totals.backend_seconds += event["backend_seconds"]
        if event["break"]:
            _totals.graph_breaks[event["break"]["id"]] += 1


def count_lookups(outcomes: list[str]) -> None:
    with _lock:
        _totals.cache_hits += outcomes.count("hit")
        _totals.cache_misses += len(outcomes) - outcomes.count("hit")


def count_limit() -> None:
    with _lock:
        _totals.limits_reached += 1
