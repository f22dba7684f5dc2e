"""What the tracer reports about a compilation, as printable records that hold no user objects."""

import linecache
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypedDict

_MODULE_CALLS = "/torch/nn/modules/module.py"


class BreakEvent(TypedDict):
    id: str
    detail: str
    explanation: str
    hint: str
    stack: list[tuple[str, int, str]]


class GuardFailureEvent(TypedDict):
    fact: str
    found: str
    file: str
    line: int


class LimitEvent(TypedDict):
    name: str
    file: str
    line: int
    limit: int
    recompile: list[GuardFailureEvent]


# One compiled region. _events adds the blocks. The callables are valid only while the event is being delivered.
CompileEvent = TypedDict(
    "CompileEvent",
    {
        "name": str,
        "file": str,
        "line": int,
        "cache": object,
        "graph": Any,
        "operations": int,
        "guard_count": int,
        "guards": Callable[[], list[str]],
        "replay": Callable[[], list[str]],
        "lines": Callable[[], set[tuple[str, int]]],
        "blocks": Callable[[], list["Block"]],
        "instructions": int,
        "started": float,
        "capture_seconds": float,
        "backend_seconds": float,
        "break": BreakEvent | None,
        "recompile": list[GuardFailureEvent],
    },
)


def indent(text: str) -> str:
    return "\n".join(f"  {line}" for line in text.splitlines())


def section(title: str, items: Iterable[object]) -> str:
    """The items indented under the title; nothing if there are none."""
    lines = [indent(str(item)) for item in items if item]
    return "\n".join([f"{title}:", *lines]) if lines else ""


class Frame(NamedTuple):
    """A place in the user's code, with the field names of `traceback.FrameSummary`."""

    filename: str
    lineno: int
    name: str = ""

    @property
    def line(self) -> str:
        return linecache.getline(self.filename, self.lineno).strip()

    def __str__(self) -> str:
        place = f'File "{self.filename}", line {self.lineno}' + (f", in {self.name}" if self.name else "")
        return f"{place}\n  {self.line}" if self.line else place


class GraphBreak(NamedTuple):
    """Why a graph ended early. `user_stack` lists the outermost frame first."""

    id: str
    detail: str
    explanation: str
    hint: str
    user_stack: tuple[Frame, ...]

    @classmethod
    def of(cls, event: BreakEvent) -> "GraphBreak":
        frames = [Frame(*frame) for frame in event["stack"]]
        # Two frames of torch's own lie between any two modules, and tell the user nothing.
        stack = (*(frame for frame in frames[:-1] if not frame.filename.endswith(_MODULE_CALLS)), *frames[-1:])
        return cls(event["id"], event["detail"], event["explanation"], event["hint"], stack)

    @property
    def reason(self) -> str:
        return f"{self.detail}: {self.explanation}" if self.detail else self.explanation

    def __str__(self) -> str:
        lines = [*map(str, self.user_stack), f"Hint: {self.hint}"]
        return "\n".join([f"Graph break [{self.id}] {self.reason}", *map(indent, lines)])


class GuardFailure(NamedTuple):
    """Why an older entry did not fit a call: the fact it expected, what was found, and the line that relied on it."""

    fact: str
    found: str
    frame: Frame | None

    @classmethod
    def of(cls, event: GuardFailureEvent) -> "GuardFailure":
        return cls(event["fact"], event["found"], Frame(event["file"], event["line"]) if event["file"] else None)

    def __str__(self) -> str:
        mismatch = f"expected {self.fact}, found {self.found}"
        return f"{mismatch}\n{indent(str(self.frame))}" if self.frame else mismatch


class BackwardRerun(NamedTuple):
    """Why a graph's fused backward pass would not do, so that its forward pass ran again."""

    place: str
    reason: str

    def __str__(self) -> str:
        return f"The backward pass ran the graph from {self.place} again: {self.reason}"


class Block(NamedTuple):
    """A graph, or a part of one, that Inductor compiles once however often it repeats.

    `cache` is "hit", "miss" or "not stored"; `reason` says what differed, or why.
    """

    place: str
    operations: int
    repeats: int
    cache: str
    reason: str
    seconds: float

    def __str__(self) -> str:
        outcome = f"{self.cache} ({self.reason})" if self.reason else self.cache
        return f"{self.repeats} x {self.operations} operations of {self.place}: {outcome}, {self.seconds:.3f} s"
