"""Runs a target under libFuzzer, in libfuzzer_host.cpp; or, where that is not built, with no guidance by coverage."""

import gc
import hashlib
import importlib
import mmap
import os
import random
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from fuzz.isolation import isolated
from fuzz.jobs import FUZZERS, Job, Report
from vartrack import _C

HOST_VARIABLE = "VARTRACK_FUZZ_HOST"
# The kind of a verdict that is kept and counted, but is no failure.
REMARK = "wording"

_LONGEST_INPUT = 16_000
_MOST_FAILURES = 20
_SECONDS_FOR_AN_INPUT = 60  # Of processor time.
_CLOCK_SECONDS_FOR_AN_INPUT = 180  # libFuzzer goes by the clock, and may share its core.
_SECONDS_TO_SHRINK = 30
_SANITIZER_OPTIONS = "max_allocation_size_mb=128:quarantine_size_mb=64:malloc_context_size=0"


class Target(Protocol):
    """A fuzzer's module."""

    def seeds(self) -> list[bytes]: ...

    def prepare(self, counters: memoryview | None) -> None:
        """Comes once in each process that judges. Python code under test may count its coverage in `counters`."""

    def judge(self, data: bytes) -> str:
        """What is wrong, as "kind: detail"; empty if nothing is."""

    def mutate(self, data: bytes, other: bytes, seed: int) -> bytes: ...

    def is_meaningful(self, data: bytes) -> bool:
        """False, or a crash, if a failure on this input is not vartrack's."""

    def shrink(self, data: bytes, fails: "Predicate") -> bytes: ...


class Predicate(Protocol):
    def __call__(self, data: bytes, /) -> bool: ...


def _target(name: str) -> Target:
    return importlib.import_module(FUZZERS[name])


def _signature(verdict: str) -> str:
    return hashlib.sha256(re.sub(r"^\w+ mismatch|\d+|'\w+'", "", verdict).encode(errors="replace")).hexdigest()[:12]


def _judge_and_keep(target: Target, data: bytes, folder: Path) -> bool:
    """Whether it fails. Keeps the first input for each verdict, so that the fuzzer can go on."""
    verdict = target.judge(data)
    sort = REMARK if verdict.startswith(REMARK) else "finding"
    if verdict and not (path := folder / f"{sort}-{_signature(verdict)}").exists():
        path.write_bytes(data)
    return bool(verdict) and sort != REMARK


def _inside_host(name: str, folder: Path, arguments: list[str]) -> None:
    libfuzzer = importlib.import_module("_libfuzzer")
    target = _target(name)
    target.prepare(libfuzzer.counters())
    gc.freeze()
    mutate = None if name == "parser" else target.mutate
    libfuzzer.run(
        [os.fsencode(word) for word in [name, *arguments]], lambda data: _judge_and_keep(target, data, folder), mutate
    )


def _guided(host: str, name: str, job: Job, folder: Path) -> int:
    """The corpus stays in the output folder, so that a later run goes on from it."""
    corpus, log = job.output / f"{name}-corpus", job.output / f"{name}.log"
    corpus.mkdir(exist_ok=True)
    for seed in _target(name).seeds():
        (corpus / hashlib.sha1(seed, usedforsecurity=False).hexdigest()).write_bytes(seed)
    # The host has the sanitizers' runtime inside it.
    variables = {key: value for key, value in os.environ.items() if key != "LD_PRELOAD"}
    variables |= {"PYTHONHASHSEED": "0", "ASAN_OPTIONS": f"{os.environ.get('ASAN_OPTIONS', '')}:{_SANITIZER_OPTIONS}"}
    deadline = time.monotonic() + job.seconds
    with log.open("wb") as output:
        for restart in range(_MOST_FAILURES):
            seconds = round(deadline - time.monotonic())
            options = dict(
                seed=job.seed + restart, max_total_time=max(seconds, 1), max_len=_LONGEST_INPUT, len_control=0,
                timeout=_CLOCK_SECONDS_FOR_AN_INPUT, report_slow_units=_CLOCK_SECONDS_FOR_AN_INPUT, rss_limit_mb=6000,
                detect_leaks=0, reload=0, print_funcs=0, print_final_stats=1, artifact_prefix=f"{folder}/",
                # Unoptimised code has so many features that weighing them would take longer than running it.
                entropic=0, use_counters=0,
            )  # fmt: skip
            words = [f"-{option}={value}" for option, value in options.items()]
            # Under the name of this Python, the host finds this environment.
            command = [sys.executable, "-m", "fuzz.engine", name, str(folder), *words, str(corpus)]
            kept = len([*folder.glob("[cto]*")])
            status = subprocess.call(command, executable=host, env=variables, stdout=output, stderr=output)
            if status and len([*folder.glob("[cto]*")]) == kept:
                raise SystemExit(f"{name}: libFuzzer stopped with status {status} and no input to blame; see {log}")
            if not status or time.monotonic() > deadline:
                break
    return sum(map(int, re.findall(rb"number_of_executed_units: (\d+)", log.read_bytes())))


def _limit_resources() -> None:
    """A program that is not instrumented has no sanitizer to refuse a runaway allocation."""
    if "ASAN_OPTIONS" not in os.environ:
        pages = int(Path("/proc/self/statm").read_text().split()[0])
        resource.setrlimit(resource.RLIMIT_AS, (pages * mmap.PAGESIZE + (1 << 30), resource.RLIM_INFINITY))


def _mutants(target: Target, seed: int) -> Iterator[bytes]:
    chance, seeds = random.Random(seed), target.seeds()
    while True:
        data = chance.choice(seeds)
        for _ in range(chance.randrange(1, 12)):
            signal.setitimer(signal.ITIMER_PROF, _SECONDS_FOR_AN_INPUT)
            data = target.mutate(data, b"", chance.getrandbits(32))
            yield data


def _passes_without(fault: str, target: Target, data: bytes) -> bool:
    _C.inject_fault("")
    verdict = target.judge(data)
    _C.inject_fault(fault)
    return not verdict


def _unguided(name: str, job: Job, folder: Path) -> int:
    target, deadline = _target(name), time.monotonic() + job.seconds
    count = memoryview(mmap.mmap(-1, 8)).cast("q")  # These two are shared, so that they survive a crash.
    latest = mmap.mmap(-1, 16 * _LONGEST_INPUT)

    def run() -> str:
        _limit_resources()
        target.prepare(None)
        gc.freeze()
        _C.inject_fault(job.fault)
        for data in _mutants(target, job.seed + count[0]):
            count[0] += 1
            latest[:] = data.ljust(len(latest), b"\0")
            is_caught = _judge_and_keep(target, data, folder) and job.fault and _passes_without(job.fault, target, data)
            if is_caught or time.monotonic() > deadline:
                break
        return ""

    while isolated(run):
        (folder / f"crash-{count[0]}").write_bytes(latest[:].rstrip(b"\0"))
        if job.fault or time.monotonic() > deadline:
            break
    return count[0]


def _apart(target: Target, data: bytes, *, only_screen: bool = False) -> str:
    def run() -> str:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        _limit_resources()
        signal.setitimer(signal.ITIMER_PROF, _SECONDS_FOR_AN_INPUT)
        if only_screen:
            return "" if target.is_meaningful(data) else "meaningless"
        return target.judge(data)

    return isolated(run)


def _shrunk(target: Target, data: bytes, kind: str) -> bytes:
    deadline = time.monotonic() + _SECONDS_TO_SHRINK

    def fails(smaller: bytes) -> bool:
        if time.monotonic() > deadline:
            return False
        return (_apart(target, smaller) if kind == "crash" else target.judge(smaller)).startswith(kind)

    answer = isolated(lambda: target.shrink(data, fails).hex())
    return data if answer.startswith(("crash", "hang")) else bytes.fromhex(answer)


def _triage(name: str, job: Job, folder: Path) -> Iterator[str]:
    """Shrinks what was found, and drops findings that come to the same."""
    target, seen = _target(name), set[str]()
    target.prepare(None)
    remarks = set(folder.glob(f"{REMARK}-*"))
    if remarks and not job.fault:
        print(f"{name}: {len(remarks)} TypeErrors are worded otherwise than CPython's; see {folder}/{REMARK}-*")
    for path in sorted(set(folder.iterdir()) - remarks, key=lambda path: (path.stat().st_size, path)):
        data = path.read_bytes()
        if _apart(target, data, only_screen=True):
            continue
        verdict = _apart(target, data)
        if job.fault and not verdict:  # It passes without the fault.
            yield "caught"
            return
        if job.fault:
            continue
        if not verdict:
            verdict = f"{path.name.partition('-')[0]}, but only after other inputs; see {job.output / name}.log"
        elif verdict != "hang" and len(seen) < _MOST_FAILURES:
            small = _shrunk(target, data, verdict.partition(":")[0])
            if again := _apart(target, small):
                data, verdict = small, again
        if (signature := _signature(verdict)) not in seen:
            seen.add(signature)
            (kept := job.output / f"{name}_{signature}.jsonl").write_bytes(data)
            yield f"{kept}: {verdict}"


def fuzz(name: str, job: Job) -> Report:
    folder = job.output / f"{name}-findings"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    host = None if job.fault else os.environ.get(HOST_VARIABLE)
    if not host and not job.fault:
        print(f"{name}: {HOST_VARIABLE} is not set, so coverage will not guide this run", flush=True)
    executions = _guided(host, name, job, folder) if host else _unguided(name, job, folder)
    return Report(executions, [*_triage(name, job, folder)])


if __name__ == "__main__":
    _inside_host(sys.argv[1], Path(sys.argv[2]), sys.argv[3:])
