"""Measures what a tracer itself costs, apart from its backend and from running the graphs."""

import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch

# Given a compiled callable, calls it once or more, the same way each time.
Round = Callable[[Callable[..., Any]], Any]


class Probe:
    """A backend that runs graphs unchanged, times them, and can answer with remembered outputs instead."""

    def __init__(self) -> None:
        self.graphs = self.nodes = 0
        self.running_seconds = 0.0
        self._tape: list[Any] | None = None
        self._replay: Iterator[Any] | None = None

    def __call__(self, module: torch.fx.GraphModule, example_inputs: list[Any]) -> Callable[..., Any]:
        self.graphs += 1
        self.nodes += sum(node.op.startswith("call_") for node in module.graph.nodes)
        module.code  # noqa: B018  # A lazy module must generate its code as part of capture, not of a run.

        def run(*args: Any) -> Any:
            if self._replay is not None:
                return next(self._replay)
            start = time.process_time()
            outputs = module.forward(*args)
            self.running_seconds += time.process_time() - start
            if self._tape is not None:
                self._tape.append(outputs)
            return outputs

        return run

    def call_seconds(self, compiled: Callable[..., Any], play: Round, rounds: int = 200) -> float:
        """The median duration of a call whose graphs cost nothing: guards, inputs, side effects and outputs."""
        tape: list[Any] = []
        self._tape = tape
        play(compiled)
        samples = []
        for _ in range(rounds):
            self._replay, watch = iter(tape), Stopwatch(compiled, time.perf_counter)
            play(watch)
            samples.append(watch.seconds / watch.calls)
        self._tape = self._replay = None
        return statistics.median(samples)


class Stopwatch:
    """Calls `function` and adds up the time inside it, which leaves out a round's own eager work."""

    def __init__(self, function: Callable[..., Any], clock: Callable[[], float]) -> None:
        self._function, self._clock = function, clock
        self.seconds = 0.0
        self.calls = 0

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        start = self._clock()
        result = self._function(*args, **kwargs)
        self.seconds += self._clock() - start
        self.calls += 1
        return result


def warm_up(compile: Callable[..., Any]) -> None:
    """Pay for a compiler's imports, so that no measurement does."""
    compile(lambda x: x + 1, backend=Probe())(torch.ones(1))


def capture(
    compile: Callable[..., Any], target: Callable[..., Any], play: Round
) -> tuple[Callable[..., Any], Probe, float]:
    """Compile `target` and play a round: the compiled callable, its backend, and the CPU seconds outside graphs."""
    probe, setup = Probe(), Stopwatch(compile, time.process_time)
    compiled = setup(target, backend=probe)
    watch = Stopwatch(compiled, time.process_time)
    play(watch)
    return compiled, probe, setup.seconds + watch.seconds - probe.running_seconds


def duration(seconds: float) -> str:
    for unit, scale in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= scale:
            return f"{seconds / scale:.3g} {unit}" if seconds < 999 * scale else f"{seconds / scale:.0f} {unit}"
    return f"{seconds * 1e9:.0f} ns"
