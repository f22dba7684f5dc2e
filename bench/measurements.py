"""Single measurements. Each takes a `compile`, returns figures by name, and spoils the process that it runs in."""

import ctypes
import gc
import re
import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from bench import architectures, workloads
from bench.jobs import Snapshot, difference
from vartrack import _measure

Compile = Callable[..., Any]
Figures = dict[str, float]


def model(compile: Compile, name: str) -> Figures:
    """Capture time over two rounds, recompilations included, and the cost of a call. Raises unless it equals eager."""
    eager = workloads.build(name)
    expected = [eager.play(eager.target, seed) for seed in (1, 2)]
    job = workloads.build(name)
    actual: list[Snapshot] = []
    gc.collect()
    compiled, probe, seconds = _measure.capture(
        compile, job.target, lambda function: actual.extend(job.play(function, seed) for seed in (1, 2))
    )
    for pair in zip(expected, actual, strict=True):
        if found := difference(*pair):
            raise AssertionError(f"differs from eager: {found}")
    if not job.replayable:
        return {"capture": seconds}
    inputs = job.inputs()
    return {"capture": seconds, "call": probe.call_seconds(compiled, lambda function: job.drive(function, inputs))}


def _with_breaks(count: int) -> Callable[[Tensor], Tensor]:
    """Straight-line code, since a loop's breaks would share one resume point."""
    scope: dict[str, Any] = {"torch": torch}
    exec("def f(x):\n" + "    x = x + 1\n    torch._dynamo.graph_break()\n" * count + "    return x + 1", scope)
    function: Callable[[Tensor], Tensor] = scope["f"]
    return function


def overhead(compile: Compile, breaks: int) -> Figures:
    """What compiling adds to a call of `x + 1`, with that many more additions and graph breaks before it."""
    function, x = _with_breaks(breaks), torch.ones(1)
    compiled = compile(function, backend=lambda module, inputs: module.forward)
    compiled(x)
    added = [
        timeit.timeit(lambda: compiled(x), number=500) - timeit.timeit(lambda: function(x), number=500)
        for _ in range(41)
    ]
    return {"added to a call": statistics.median(added) / 500}


def _resident_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def _capture_cost(compile: Compile, target: Callable[..., Any], play: _measure.Round) -> tuple[float, int]:
    """The seconds that capture takes, and how far it raises the peak of resident memory."""
    play(target)
    _measure.warm_up(compile)
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # Freed memory that stayed resident would hide what capture takes.
    Path("/proc/self/clear_refs").write_text("5")  # Starts this process's peak afresh.
    before = _resident_bytes("VmRSS")
    seconds = _measure.capture(compile, target, play)[2]
    return seconds, _resident_bytes("VmHWM") - before


def peak_memory(compile: Compile, name: str) -> Figures:
    job = workloads.build(name)
    inputs = job.inputs()
    return {"peak memory": _capture_cost(compile, job.target, lambda function: job.drive(function, inputs))[1]}


def _looping(iterations: int) -> Callable[[Tensor], Tensor]:
    def loop(x: Tensor) -> Tensor:
        for _ in range(iterations):
            x = x + 1
        return x

    return loop


def _summing(size: int) -> Callable[[Tensor], Tensor]:
    table = {f"key{index}": index for index in range(size)}
    return lambda x: x + sum([value for key, value in table.items() if key])


# What grows: its smaller size, and a program of a given size.
SCALABLE: dict[str, tuple[int, Callable[[int], Callable[..., Any]]]] = {
    "layers": (50, lambda count: nn.Sequential(*(nn.Linear(4, 4) for _ in range(count)))),
    "loop iterations": (300, _looping),
    "container size": (400, _summing),
    "breaks": (20, _with_breaks),
}


@torch.no_grad()
def capture_at_scale(compile: Compile, name: str, factor: int) -> Figures:
    size, make = SCALABLE[name]
    x = torch.ones(4)
    seconds, peak = _capture_cost(compile, make(size * factor), lambda function: function(x))
    return {"time": seconds, "memory": peak}


def rule_coverage(compile: Compile) -> Figures:
    """Dynamo has no native rules, and so no such figure."""
    return {} if compile is torch.compile else {"native share": architectures.native_share()}


def import_time(compile: Compile) -> Figures:
    """From a process that has imported torch to one that could compile: the median of five."""
    module = "torch._dynamo" if compile is torch.compile else "vartrack"
    script = f"import time, torch; start = time.perf_counter(); import {module}; print(time.perf_counter() - start)"
    return {
        "import": statistics.median(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(5))
    }


def share_of_eager(compile: Compile) -> Figures:
    function, x = _with_breaks(0), torch.ones(1)
    compiled = compile(function)
    compiled(x)
    shares = [
        timeit.timeit(lambda: compiled(x), number=500) / timeit.timeit(lambda: function(x), number=500)
        for _ in range(41)
    ]
    return {"time over eager's": statistics.median(shares)}
