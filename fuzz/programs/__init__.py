"""Whole random programs, compared with eager over calls between which the heap changes."""

import contextlib
import functools
import gc
import mmap
import os
import time

from fuzz.isolation import isolated
from fuzz.jobs import Job, Report
from fuzz.programs.runner import judge, prepare_process
from fuzz.programs.shrinking import shrink
from fuzz.programs.writer import program
from vartrack import _C

_PROGRAMS_PER_PROCESS = 500
_MOST_FAILURES = 10
_SECONDS_TO_SHRINK = 60


def fuzz(job: Job) -> Report:
    """Program i has the seed `job.seed + i`."""
    prepare_process()
    gc.freeze()
    report, deadline = Report(), time.monotonic() + job.seconds
    started = memoryview(mmap.mmap(-1, 8)).cast("q")  # Shared, so that it survives a crash.

    def run_some() -> str:
        _C.inject_fault(job.fault)
        if job.fault:
            _silence_errors()
        for _ in range(_PROGRAMS_PER_PROCESS):
            started[0] += 1
            if (verdict := judge(program(job.seed + started[0] - 1))) or time.monotonic() > deadline:
                break
        return verdict

    while time.monotonic() < deadline and len(report.failures) < (1 if job.fault else _MOST_FAILURES):
        if verdict := isolated(run_some):
            report.failures.append(verdict if job.fault else _keep(job, job.seed + started[0] - 1, verdict))
    report.executions = started[0]
    return report


def _silence_errors() -> None:
    with contextlib.suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def _keep(job: Job, seed: int, verdict: str) -> str:
    """Shrinks a failing program, and writes it to a file."""

    def judge_apart(text: str) -> str:
        def run() -> str:
            _silence_errors()
            return judge(text)

        return isolated(run)

    text, kind = program(seed), verdict.partition(":")[0]
    if not judge_apart(text):
        verdict += " (only after the programs before it)"
    elif kind != "hang":
        # Trials share a process where they can, which is several times faster.
        trial = functools.partial(judge, repeats=0) if kind == "mismatch" else judge_apart
        deadline = time.monotonic() + _SECONDS_TO_SHRINK
        small = isolated(lambda: shrink(text, lambda smaller: trial(smaller).startswith(kind), deadline))
        if not small.startswith(("crash", "hang")) and (again := judge_apart(small)):
            text, verdict = small, again
    path = job.output / f"program_{seed}.py"
    path.write_text(f"# {verdict.splitlines()[0]}\n{text}\n")
    return f"seed {seed}, {path}: {verdict}"
