"""A compiled graph: as the cache holds it, and as a process runs it."""

import dataclasses
import functools
import threading
from collections.abc import Callable
from typing import Any

from vartrack._programs.convention import Code, Convention
from vartrack._programs.kernels import Kernels
from vartrack._programs.separation import keeping_apart
from vartrack._torch.forms import Form

# Starts to compile, and gives a function that waits for the code.
Start = Callable[[], Callable[[], Code]]


@dataclasses.dataclass
class Entry:
    """Conditions number the leaves in the order in which the graph first names them."""

    conditions: list[Form]
    # Without a convention, the graph compiles only once the floats that these leaves are have been pinned.
    pins: tuple[int, ...] = ()
    convention: Convention | None = None
    forward: Kernels | None = None
    backward: Kernels | None = None
    storages: tuple[int | None, ...] = ()  # For keeping_apart().
    saved: str = ""  # A digest of what the forward code saves.
    compiler: Any = None
    title: str = ""
    # What torch's own caches got of the compilation, for save_cache_artifacts(): (type, key, content).
    artifacts: list[tuple[str, str, bytes]] = dataclasses.field(default_factory=list)
    # What vartrack._gradients has found out about the graph.
    memo: dict[Any, Any] = dataclasses.field(default_factory=dict)


class Program:
    def __init__(self, entry: Entry, forward: Code, start_backward: Start | None, save: Callable[[], None]) -> None:
        assert entry.convention
        self.entry, self.save = entry, save
        self.convention, self.forward, self.backward = (
            entry.convention,
            keeping_apart(forward, entry.storages),
            _Backward(start_backward),
        )

    @functools.cached_property
    def run(self) -> Code:
        return self.convention.bind(self.forward, self.backward)

    def remembered(self, question: Any, answer: Callable[[], Any]) -> Any:
        if question not in self.entry.memo:
            self.entry.memo[question] = answer()
            self.save()
        return self.entry.memo[question]


class _Backward:
    """Gives the backward code, which may first have to be compiled."""

    def __init__(self, start: Start | None) -> None:
        self._start, self._lock = start, threading.RLock()
        self._finish: Any = None
        self._code: Any = None

    def start(self) -> None:
        """Its kernels are then built in the background."""
        with self._lock:
            if self._start:
                self._finish, self._start = self._start(), None

    def __call__(self) -> Any:
        if self._code is None:
            with self._lock:
                self.start()
                if self._finish:
                    self._code, self._finish = self._finish(), None
        return self._code
