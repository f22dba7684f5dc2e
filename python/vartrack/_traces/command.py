"""`vartrack replay`."""

import dataclasses
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from vartrack._errors import CommandError
from vartrack._traces import reader, writer
from vartrack._traces.model import Region, Trace, TraceError, reachable
from vartrack._traces.replay import Mismatch, replay
from vartrack._traces.shrink import shrink


def views_of(region: Region) -> Iterator[tuple[str, Region]]:
    """A region's call tests the whole interpreter, and its steps show each result on the way."""
    yield "steps", region
    if region.call:
        yield "call", dataclasses.replace(region, steps=[region.call])


def _replay_view(title: str, region: Region) -> Mismatch | None:
    report = replay(region)
    opaque = sum(region.objects[number]["kind"] == "opaque" for number in reachable(region, region.steps))
    counts = {"graph breaks": len(report.breaks), "opaque objects": opaque, "not as recorded": len(report.drifted)}
    notes = "".join(f", {what}: {count}" for what, count in counts.items() if count)
    verdict = "MISMATCH" if report.mismatch else "not repeatable" if report.unrepeatable else "ok"
    print(f"{title}: {verdict} (operations traced: {report.traced}{notes})")
    if found := report.mismatch or report.unrepeatable:
        print(f"  {found}")
    return report.mismatch


def _write_shrunk(region: Region, path: Path) -> None:
    def sort_of_mismatch(candidate: Region) -> bool | None:
        try:
            mismatch = replay(candidate).mismatch
        except TraceError:
            return None
        return mismatch.only_wording if mismatch else None

    # Plainer operands easily make a TypeError, whose wording is not what is being looked for.
    wanted = sort_of_mismatch(region)
    small = shrink(region, lambda candidate: sort_of_mismatch(candidate) is wanted)
    try:
        path.write_bytes(writer.dump([small]))
    except OSError as error:
        raise CommandError(f"cannot write {path}: {error.strerror}") from error
    print(f"the first mismatch, shrunk to {len(small.steps)} operations, is in {path}")


def _replay_all(trace: Trace) -> list[Region]:
    views = [
        (f"region {index}, {name}", view)
        for index, region in enumerate(trace.regions)
        for name, view in views_of(region)
    ]
    failed = [view for title, view in views if _replay_view(title, view)]
    print(f"regions: {len(trace.regions)}, mismatches: {len(failed)}")
    return failed


def run(path: Path, shrunk: Path | None) -> int:
    if shrunk and shrunk.exists() and path.exists() and shrunk.samefile(path):
        raise CommandError("--shrink would overwrite the trace itself")
    # As under `python -m`, so that both spellings of the command find the modules that a trace names.
    sys.path.append(os.getcwd())
    try:
        with path.open("rb") as file:
            trace = reader.read(file)
    except OSError as error:
        raise CommandError(f"cannot read {path}: {error.strerror}") from error
    except TraceError as error:
        raise CommandError(f"{path}: {error}") from error
    if not trace.finished:
        print(f"vartrack: warning: {path} was cut short; replaying the lines that it has", file=sys.stderr)
    try:
        failed = _replay_all(trace)
    except TraceError as error:
        raise CommandError(f"{path}: {error}") from error
    if failed and shrunk:
        _write_shrunk(failed[0], shrunk)
    return 1 if failed else 0
