"""Gets a program for each piece of a graph: from the disk cache, from an equal piece, or else from Inductor."""

import contextlib
import functools
import pickle
import re
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from vartrack._backends.call import Request
from vartrack._backends.inductor import Inductor, Ineligible
from vartrack._backends.progress import Progress
from vartrack._backends.shelf import Shelf, fits
from vartrack._blocks.cuts import Cutter
from vartrack._blocks.outline import Effect, Outline, requires_grad
from vartrack._blocks.pieces import Piece, cut_up
from vartrack._disk import surroundings
from vartrack._disk.store import Store
from vartrack._programs.convention import Code
from vartrack._programs.kernels import Kernels
from vartrack._programs.program import Entry, Program, Start
from vartrack._records import Block
from vartrack._torch import configs, policy, private
from vartrack._torch.artifacts import record_artifacts
from vartrack._torch.forms import Form
from vartrack._torch.fx import first_user_line
from vartrack._torch.interrupts import is_interrupt
from vartrack._torch.modes import Ambient

_DEFAULT_BUCKET_BYTES = 25 << 20


def _bucket_bytes(request: Request) -> int | None:
    """Gradients can be averaged only once the piece that they come from has run backward."""
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return None
    if not any(requires_grad(form) for _, form in request.inputs) or not torch.is_grad_enabled():
        return None
    active = private("torch.nn.parallel", "DistributedDataParallel._get_active_ddp_module()")
    return int(active.bucket_bytes_cap) if active else _DEFAULT_BUCKET_BYTES


def _describe_state(request: Request) -> list[str]:
    """What is guarded of an input is in its form."""
    return sorted({line for line in request.describe_guards().splitlines() if not re.search(r"\binput\d", line)})


class Unit:
    """Pieces that one program serves."""

    def __init__(self, pieces: list[Piece], shelf: Shelf | None) -> None:
        self.pieces, self.shelf = pieces, shelf
        self.entry: Entry | None = None
        self.program: Program | None = None
        self.outcome, self.reason, self.seconds = "hit", "", 0.0

    def block(self) -> Block:
        first = self.pieces[0]
        return Block(first.place, len(first.calls), len(self.pieces), self.outcome, self.reason, self.seconds)


class Job:
    def __init__(self, inductor: Inductor, request: Request) -> None:
        self._inductor, self._store, self._ambient = inductor, Store(), Ambient()
        state = _describe_state(request)
        # It outlives the trace if a backward graph is left for later, and must not keep real tensors.
        self._request = request._replace(describe_guards=functools.partial(repr, state), inputs=())
        self.outline = Outline(request.module, request.examples.notes)
        effects = [Effect(*fields) for fields in request.effects]
        may_cut = inductor.splits and not request.needs_repairs()
        bucket_bytes = _bucket_bytes(request)
        self.averages_gradients = bucket_bytes is not None
        cuts = Cutter(self.outline, effects).cuts(bucket_bytes) if may_cut else []
        self.pieces = cut_up(self.outline, cuts, effects, request.facts)
        common = surroundings.describe() | {
            "torch's modes": surroundings.digest((state, request.reveals_hints, request.needs_inference_mode)),
            "the accelerator": surroundings.accelerators(self.outline.devices()),
            "the options": surroundings.digest(configs.plain(inductor.options)),
        }
        self._unstorable = self.outline.unkeyable or ("torch's logs are on" if configs.is_compiler_watched() else "")
        alike: dict[Any, list[Piece]] = {}
        for piece in self.pieces:
            alike.setdefault(piece.signature, []).append(piece)
        self.units = [
            Unit(group, None if self._unstorable else Shelf(self._store, group[0], common)) for group in alike.values()
        ]

    def run(self) -> None:
        """Afterwards each unit has a program, unless there are pins()."""
        if not self._load_all() and not self.pins():
            with Progress().shown() as progress, self._alone():
                if not self._load_all() and not self.pins():
                    self._compile_all(progress)

    def pins(self) -> list[Form]:
        leaves = [
            piece.leaves[n] for unit in self.units if unit.entry for piece in unit.pieces for n in unit.entry.pins
        ]
        return [("same", leaf, leaf[3]) for leaf in leaves]

    def conditions(self) -> list[Form]:
        pairs = ((piece, unit.entry) for unit in self.units for piece in unit.pieces if unit.entry)
        return list(dict.fromkeys(piece.named(each) for piece, entry in pairs for each in entry.conditions))

    def programs(self) -> list[Program]:
        found = {id(piece): unit.program for unit in self.units for piece in unit.pieces if unit.program}
        return [found[id(piece)] for piece in self.pieces]

    def keys(self) -> list[str] | None:
        """One for each piece, unless some piece is not stored."""
        found = {id(piece): unit.shelf.key for unit in self.units for piece in unit.pieces if unit.shelf}
        return [found[id(piece)] for piece in self.pieces] if len(found) == len(self.pieces) else None

    def _alone(self) -> contextlib.AbstractContextManager[None]:
        keys = [unit.shelf.key for unit in self.units if unit.shelf]
        return self._store.alone_with(surroundings.digest(keys)) if keys else contextlib.nullcontext()

    def _pending(self) -> Iterator[Unit]:
        """Also gives the units that are split off meanwhile."""
        return (unit for unit in self.units if unit.entry is None)

    def _settle(self, unit: Unit, entry: Entry) -> None:
        """The pieces whose sizes the entry does not fit become a unit of their own."""
        unit.entry = entry
        if others := [piece for piece in unit.pieces[1:] if not fits(entry, piece)]:
            unit.pieces = [piece for piece in unit.pieces if piece not in others]
            self.units.append(Unit(others, unit.shelf))

    def _load_all(self) -> bool:
        for unit in self._pending():
            began = time.perf_counter()
            if not (unit.shelf and (entry := unit.shelf.find(unit.pieces[0]))):
                continue
            try:
                forward = entry.forward and entry.forward.load()
                backward = entry.backward and entry.backward.load()
            except (OSError, ImportError, AttributeError, RuntimeError) as error:
                if is_interrupt(error):
                    raise
                # This process lacks a library or an operator, or its driver refuses a kernel.
                continue
            self._settle(unit, entry)
            record_artifacts(entry.artifacts)
            if forward:
                keeper = Keeper(entry, unit.shelf)
                make = _at_once(backward) if backward else keeper.later(self._recompile(unit))
                unit.program = Program(entry, forward, make, keeper.save)
            unit.seconds = time.perf_counter() - began
        return not any(self._pending())

    def _recompile(self, unit: Unit) -> Callable[[], Any]:
        """For an entry from a process that ran no backward pass."""
        inductor, request, ambient, piece = self._inductor, self._request, self._ambient, unit.pieces[0]
        entry, shelf, settings = unit.entry, unit.shelf, configs.Snapshot()

        def start_backward() -> Any:
            from vartrack._backends import harvest, native

            assert entry and shelf
            with settings.restored(), ambient.restored():
                again = harvest.Harvest(inductor, request, piece, native.Workshop())
                if again.entry.saved == entry.saved:
                    again.entry.artifacts = entry.artifacts
                    return again.start_backward()
            shelf.drop(entry)
            raise RuntimeError("vartrack: the compiler's settings have changed since the forward pass. Run it again.")

        return start_backward

    def _compile_all(self, progress: Progress) -> None:
        if reason := self._inductor.needs_ordinary_path():
            raise Ineligible(reason)
        from vartrack._backends import harvest, native

        if configs.are_caches_off() or not self._inductor.setting("fx_graph_cache"):
            self._unstorable = "torch's caches are switched off"
        made, place = [], first_user_line(list(self.outline.notes))
        workshop = native.Workshop()
        for unit in self._pending():
            number, began = self.units.index(unit), time.perf_counter()
            progress.text = f"compiling part {number + 1} of {len(self.units)}: {unit.pieces[0].place}"
            if unit.shelf and not self._unstorable:
                unit.outcome, unit.reason = "miss", unit.shelf.explain_miss(f"{place} {number}")
            made.append((unit, crop := harvest.Harvest(self._inductor, self._request, unit.pieces[0], workshop)))
            self._settle(unit, crop.entry)
            unit.seconds = time.perf_counter() - began
        progress.text = "building the kernels"
        for unit, crop in made:
            began = time.perf_counter()
            self._finish(unit, crop)
            unit.seconds += time.perf_counter() - began

    def _finish(self, unit: Unit, crop: Any) -> None:
        entry: Entry = crop.entry
        if reason := self._unstorable or crop.obstacle:
            unit.shelf, unit.outcome, unit.reason = None, "not stored", reason
        piece, keeper = unit.pieces[0], Keeper(entry, unit.shelf)
        entry.title = f"{piece.place}, {len(piece.calls)} operations"
        if not entry.convention:
            return keeper.save()
        make = keeper.later(crop.start_backward) if entry.convention.training else None
        # What is stored of a graph with varying sizes has the conditions of both passes.
        make = _at_once(make()()) if make and piece.leaves else make
        unit.program = Program(entry, crop.forward(keeper.forward), make, keeper.save)


def _at_once(code: Code) -> Start:
    return lambda: lambda: code


class Keeper(NamedTuple):
    """Saves an entry as its parts come in."""

    entry: Entry
    shelf: Shelf | None

    def save(self) -> None:
        if self.shelf and (self.entry.forward or self.entry.pins):
            with contextlib.suppress(pickle.PicklingError):
                self.shelf.save(self.entry)

    def forward(self, kernels: Kernels) -> None:
        self.entry.forward = kernels
        self.save()

    def backward(self, kernels: Kernels) -> None:
        self.entry.backward = kernels
        self.save()

    def later(self, start_backward: Callable[[], Callable[[Any], Code]]) -> Start:
        def start() -> Callable[[], Code]:
            title = f"the backward pass of {self.entry.title}"
            with policy.announcing(title, "LAZY_BACKWARD"), Progress().shown() as progress:
                progress.text = f"compiling {title}"
                return functools.partial(start_backward(), self.backward)

        return start
