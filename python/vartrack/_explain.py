"""`explain` and `watch`: what was captured and why, as one printable object."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import torch

from vartrack import _C, _events
from vartrack._caches import Settings, cache_for
from vartrack._records import BackwardRerun, Block, CompileEvent, Frame, GraphBreak, GuardFailure, section
from vartrack._torch import policy


@dataclasses.dataclass(frozen=True)
class Region:
    """One compilation: from a function's entry or a graph break to the next break or the return."""

    start: Frame
    graph: "torch.fx.GraphModule | None"
    guards: list[str]
    side_effects: list[str]
    graph_break: GraphBreak | None
    recompile_reasons: list[GuardFailure]
    lines: frozenset[tuple[str, int]]
    started: float
    capture_seconds: float
    backend_seconds: float
    blocks: list[Block]

    @classmethod
    def of(cls, event: CompileEvent) -> "Region":
        return cls(
            start=Frame(event["file"], event["line"], event["name"]),
            graph=event["graph"],
            guards=event["guards"](),
            side_effects=event["replay"](),
            graph_break=event["break"] and GraphBreak.of(event["break"]),
            recompile_reasons=[GuardFailure.of(failure) for failure in event["recompile"]],
            lines=frozenset(event["lines"]()),
            started=event["started"],
            capture_seconds=event["capture_seconds"],
            backend_seconds=event["backend_seconds"],
            blocks=event["blocks"](),
        )

    @property
    def ops(self) -> list[Any]:
        nodes = () if self.graph is None else self.graph.graph.nodes
        return [node.target for node in nodes if node.op.startswith("call_")]

    @property
    def code(self) -> str:
        return "" if self.graph is None else self.graph.code.strip()

    def __str__(self) -> str:
        parts = [
            section("Recompiled because", self.recompile_reasons),
            self.graph_break or "",
            section("Blocks", self.blocks),
            section("Graph", [self.code]),
            section("Side effects", self.side_effects),
            section("Guards", self.guards),
        ]
        return section(f"{self.start.name} from {self.start.filename}:{self.start.lineno}", parts)


@dataclasses.dataclass
class Explanation:
    """Regions in the order of their compilation, with the summary fields of `torch._dynamo.explain`."""

    regions: list[Region] = dataclasses.field(default_factory=list)
    backward_reruns: list[BackwardRerun] = dataclasses.field(default_factory=list)

    @property
    def graphs(self) -> "list[torch.fx.GraphModule]":
        return [region.graph for region in self.regions if region.graph is not None]

    @property
    def blocks(self) -> list[Block]:
        return [block for region in self.regions for block in region.blocks]

    @property
    def graph_count(self) -> int:
        return len(self.graphs)

    @property
    def break_reasons(self) -> list[GraphBreak]:
        return [region.graph_break for region in self.regions if region.graph_break]

    @property
    def graph_break_count(self) -> int:
        return len(self.break_reasons)

    @property
    def ops_per_graph(self) -> list[list[Any]]:
        return [region.ops for region in self.regions if region.graph is not None]

    @property
    def op_count(self) -> int:
        return sum(map(len, self.ops_per_graph))

    @property
    def out_guards(self) -> list[str]:
        return [guard for region in self.regions for guard in region.guards]

    @property
    def side_effects(self) -> list[str]:
        return [effect for region in self.regions for effect in region.side_effects]

    @property
    def recompile_reasons(self) -> list[GuardFailure]:
        return [failure for region in self.regions for failure in region.recompile_reasons]

    @property
    def compile_times(self) -> str:
        capture = sum(region.capture_seconds for region in self.regions)
        backend = sum(region.backend_seconds for region in self.regions)
        return f"capture {capture * 1e3:.1f} ms, backend {backend * 1e3:.1f} ms"

    def __str__(self) -> str:
        summary = (
            f"Graph Count: {self.graph_count}\nGraph Break Count: {self.graph_break_count}\n"
            f"Op Count: {self.op_count}\nCompile Times: {self.compile_times}"
        )
        regions = (f"Region {n}, {region}" for n, region in enumerate(self.regions, start=1))
        return "\n\n".join([summary, *regions, *map(str, self.backward_reruns)])


@contextlib.contextmanager
def _collecting(wanted: Callable[[CompileEvent], bool]) -> Iterator[Explanation]:
    explanation = Explanation()

    def collect(event: CompileEvent) -> None:
        if wanted(event):
            explanation.regions.append(Region.of(event))

    def collect_rerun(rerun: BackwardRerun) -> None:
        if rerun not in explanation.backward_reruns:
            explanation.backward_reruns.append(rerun)

    with _events.listening(collect, collect_rerun):
        yield explanation


def watch() -> contextlib.AbstractContextManager[Explanation]:
    """A context manager whose `Explanation` gains every region that any thread compiles inside the block."""
    return _collecting(lambda event: True)


def _run_unchanged(module: "torch.fx.GraphModule", example_inputs: list[Any]) -> Callable[..., Any]:
    return module.forward


def explain(
    model: Callable[..., Any], *, dynamic: bool | None = None, backend: str | Callable[..., Any] = _run_unchanged
) -> Callable[..., Explanation]:
    """`explain(f)(*args)` calls `f` once, compiled afresh in a cache of its own, and says what was captured."""
    settings = Settings(backend, policy.recompile_limit(), dynamic=dynamic, isolate_recompiles=True)

    def explained(*args: Any, **kwargs: Any) -> Explanation:
        cache = cache_for(model, settings)
        with _collecting(lambda event: event["cache"] is cache) as explanation:
            _C.CompiledFunction(model, cache)(*args, **kwargs)
        return explanation

    return explained
