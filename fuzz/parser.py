"""Arbitrary bytes as a trace file. The reader must name a line and a cause, or give a trace that survives rewriting."""

import io
import random
import sys
from types import FrameType
from typing import Any

from fuzz import engine
from fuzz.jobs import Job, Report
from fuzz.traces import corpus
from vartrack._traces import reader, schema, writer
from vartrack._traces.model import TraceError

_COVERED_FILES = {module.__file__: index for index, module in enumerate((reader, schema))}
_counters: memoryview | None = None


def fuzz(job: Job) -> Report:
    return engine.fuzz("parser", job)


def seeds() -> list[bytes]:
    """Without most guards, which are only text."""
    files = (path.read_bytes().splitlines(keepends=True) for path in corpus.plain_files())
    return [b"".join(line for line in lines if not line.startswith(b'{"guard"') or len(line) < 30) for lines in files]


def prepare(counters: memoryview | None) -> None:
    global _counters
    _counters = counters


def _count_lines(frame: FrameType, event: str, arg: Any) -> Any:
    """The reader is Python, so its lines are counted here for libFuzzer."""
    if _counters is None or (file := _COVERED_FILES.get(frame.f_code.co_filename)) is None:
        return None
    _counters[(file * 4096 + frame.f_lineno * 8 + frame.f_lasti % 8) % len(_counters)] = 1
    return _count_lines


def _rewritten(data: bytes) -> bytes:
    return writer.dump(reader.read(io.BytesIO(data)).regions)


def judge(data: bytes) -> str:
    sys.settrace(_count_lines)
    try:
        first = _rewritten(data)
    except TraceError as error:
        return "" if 1 <= error.line <= data.count(b"\n") + 1 else f"no such line: {error}"
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    finally:
        sys.settrace(None)
    try:
        same = first == _rewritten(first) == _rewritten(b"\xef\xbb\xbf\r\n" + data.replace(b"\n", b"\r\n"))
    except TraceError as error:
        return f"refused once rewritten: {error}"
    return "" if same else "changed by rewriting: the second reading differs"


def mutate(data: bytes, other: bytes, seed: int) -> bytes:
    """For runs without libFuzzer, which has better ways of its own."""
    chance = random.Random(seed)
    place, source = (chance.randrange(len(data) + 1) for _ in range(2))
    return data[:place] + data[source : source + chance.randrange(8)] + data[place + chance.randrange(8) :]


def is_meaningful(data: bytes) -> bool:
    return True


def shrink(data: bytes, fails: engine.Predicate) -> bytes:
    lines = data.splitlines(keepends=True)
    for index in reversed(range(len(lines))):
        if fails(b"".join(fewer := lines[:index] + lines[index + 1 :])):
            lines = fewer
    return b"".join(lines)
