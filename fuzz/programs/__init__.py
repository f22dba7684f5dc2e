"""Whole random programs, compared with eager over calls between which the heap changes."""

import functools
import mmap
import os
import time
from collections.abc import Callable

from fuzz.isolation import isolated
from fuzz.jobs import Job, Report
from fuzz.programs.runner import judge, limit_memory, prepare_process, run_eagerly
from fuzz.programs.shrinking import shrink
from fuzz.programs.writer import program
from vartrack import _C

_PROGRAMS_PER_PROCESS = 500
_MOST_FAILURES = 10
_SECONDS_TO_SHRINK = 60


def fuzz(job: Job) -> Report:
    """Program i has the seed `job.seed + i`."""
    prepare_process()
    report, deadline = Report(), time.monotonic() + job.seconds
    started = memoryview(mmap.mmap(-1, 8)).cast("q")  # Shared, so that it survives a crash.

    def run_some() -> str:
        _C.inject_fault(job.fault)
        for _ in range(_PROGRAMS_PER_PROCESS):
            started[0] += 1
            if (verdict := judge(program(job.seed + started[0] - 1))) or time.monotonic() > deadline:
                break
        return verdict

    while time.monotonic() < deadline and len(report.failures) < (1 if job.fault else _MOST_FAILURES):
        verdict = _apart(run_some, quietly=bool(job.fault))
        seed = job.seed + started[0] - 1
        if not verdict or _apart(functools.partial(run_eagerly, program(seed))):
            continue
        if not job.fault:
            report.failures.append(_keep(job, seed, verdict))
        elif not _judge_apart(program(seed)):  # Else it fails without the fault too, and proves nothing.
            report.failures.append(verdict)
    report.executions = started[0]
    return report


def _apart(function: Callable[[], str], quietly: bool = True) -> str:
    def run() -> str:
        limit_memory()
        if quietly:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        return function()

    return isolated(run)


def _judge_apart(text: str) -> str:
    return _apart(lambda: judge(text))


def _keep(job: Job, seed: int, verdict: str) -> str:
    """Shrinks a failing program, and writes it to a file."""
    text, kind = program(seed), verdict.partition(":")[0]
    if kind != "hang" and not _judge_apart(text):
        verdict += " (only after the programs before it)"
    elif kind != "hang":
        # Trials share a process where they can, which is several times faster.
        trial = functools.partial(judge, repeats=0) if kind == "mismatch" else _judge_apart
        deadline = time.monotonic() + _SECONDS_TO_SHRINK
        small = _apart(lambda: "\n" + shrink(text, lambda smaller: trial(smaller).startswith(kind), deadline))
        if small.startswith("\n") and (again := _judge_apart(small)):  # Else the shrinking itself died.
            text, verdict = small.lstrip(), again
    path = job.output / f"program_{seed}.py"
    path.write_text(f"# {verdict.splitlines()[0]}\n{text}\n")
    return f"seed {seed}, {path}: {verdict}"
