"""Calls the pieces of a graph in turn: each as an autograd node of its own, or all of them inside one."""

import collections
import functools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch.fx import Node

from vartrack._blocks.outline import Outline, requires_grad
from vartrack._blocks.pieces import Piece
from vartrack._programs.convention import Code, Convention, Tangent, Training, restrided
from vartrack._programs.program import Program
from vartrack._torch.forms import TensorForm


def _define(lines: Iterable[str], **scope: Any) -> Code:
    exec(compile("\n ".join(lines), "<vartrack pieces>", "exec"), scope)
    function: Code = scope["run"]
    return function


def _accumulated(box: list[Any], term: torch.Tensor) -> Any:
    """Adds in place where only `box` holds the sum so far, as autograd does: a tied weight's gradient is large."""
    # The second holders are the argument of getrefcount, and the Python object of the storage.
    is_alone = sys.getrefcount(box[0]) == 2 and box[0]._use_count() == 1 and box[0].is_contiguous()
    if is_alone and torch._C._storage_Use_Count(box[0].untyped_storage()._cdata) == 2:
        return box[0].add_(term)
    return box[0] + term


class Assembly:
    def __init__(self, outline: Outline, pieces: Sequence[Piece], programs: Sequence[Program]) -> None:
        self._outline, self._parts = outline, list(zip(pieces, programs, strict=True))
        values = [*outline.inputs, *(node for piece in pieces for node in piece.outputs)]
        self._names = {node: f"v{number}" for number, node in enumerate(values)}

    def _listed(self, nodes: Iterable[Node]) -> str:
        return "".join(f"{self._names[node]}, " for node in nodes)

    def wiring(self) -> list[str]:
        ends = [self._outline.inputs, self._outline.outputs]
        return [*map(self._listed, ends), *(self._listed([*piece.inputs, *piece.outputs]) for piece, _ in self._parts)]

    def _forward(self, call: Callable[[int, str, str], Iterable[str]]) -> Iterator[str]:
        """`call` gives the lines that run a piece, from its number, its arguments and its outputs."""
        last_piece = {node: number for number, (piece, _) in enumerate(self._parts) for node in piece.inputs}
        results, dying = set(self._outline.outputs), collections.defaultdict(list)
        yield f"def run({self._listed(self._outline.inputs)}):"
        for number, (piece, _) in enumerate(self._parts):
            yield from call(number, self._listed(piece.inputs), self._listed(piece.outputs))
            for node in filter(last_piece.__contains__, piece.outputs):
                form, name = TensorForm(*self._outline.described[node].form[1:]), self._names[node]
                # The next piece was compiled for eager's strides, which a backend's decompositions need not keep.
                if form.is_static():
                    yield f"if {name}.stride() != {form.strides}: {name} = restrided({name}, {form.strides})"
                if node not in results:
                    dying[last_piece[node]].append(name)
            yield from (f"del {name}" for name in dying[number])

    def in_turn(self, codes: list[Code]) -> Code:
        """The list is read on each run."""
        lines = self._forward(lambda number, args, outputs: [f"({outputs}) = codes[{number}]({args})"])
        return _define([*lines, f"return ({self._listed(self._outline.outputs)})"], codes=codes, restrided=restrided)

    def _trained(self) -> Iterator[tuple[int, Piece, Training]]:
        for number, (piece, program) in enumerate(self._parts):
            if program.convention.training:
                yield number, piece, program.convention.training

    def _differentiated(self, piece: Piece, training: Training) -> list[tuple[int, Node]]:
        """The inputs that its backward code gives a gradient for, with their places."""
        pairs = enumerate(zip(piece.inputs, piece.forms, strict=True))
        return [
            (place, node) for place, (node, form) in pairs if requires_grad(form) and place not in training.detached
        ]

    @functools.cached_property
    def _reached(self) -> set[Node]:
        """The values that some piece gives a gradient for."""
        return {node for _, piece, training in self._trained() for _, node in self._differentiated(piece, training)}

    def can_be_one_node(self) -> bool:
        """Only autograd can follow a view or a copy that is made outside a piece's code, or make up a gradient."""
        results = set(self._outline.outputs)
        for piece, program in self._parts:
            aliases = program.convention.aliases
            if program.convention.copied or any(a.requires_grad or piece.outputs[a.place] in results for a in aliases):
                return False
        needed = {piece.outputs[each.slot] for _, piece, training in self._trained() for each in training.tangents}
        return bool(needed) and needed <= results | self._reached and results.isdisjoint(self._outline.inputs)

    def as_one_node(self) -> Code:
        outputs, trained = self._outline.outputs, list(self._trained())
        with_gradient = {piece.outputs[each.slot] for _, piece, training in trained for each in training.tangents}
        unsafe_views = {piece.outputs[slot] for _, piece, training in trained for slot in training.unsafe_views}
        inputs = [(node, self._outline.described[node].form) for node in self._outline.inputs]
        whole = Training(
            tuple(
                place for place, (node, form) in enumerate(inputs) if requires_grad(form) and node not in self._reached
            ),
            tuple(slot for slot, node in enumerate(outputs) if node not in with_gradient),
            tuple(slot for slot, node in enumerate(outputs) if node in unsafe_views),
            tuple(Tangent(slot, None) for slot, node in enumerate(outputs) if node in with_gradient),
            len(outputs),
            sum(training.saved_count for *_, training in trained),
            sum(training.unchecked_count for *_, training in trained),
            sum(training.number_count for *_, training in trained),
            all(training.is_deterministic for *_, training in trained),
        )
        backward = self._backward(whole)
        convention = Convention((), (), len(outputs), (), whole, self._parts[0][1].convention.has_autocast, True)
        programs = [program for _, program in self._parts]

        @functools.cache
        def started() -> Code:
            for program in reversed(programs):
                program.backward.start()
            return backward

        return convention.bind(self._saving_forward(), started)

    def _saving_forward(self) -> Code:
        def call(number: int, args: str, outputs: str) -> Iterator[str]:
            piece, program = self._parts[number]
            if number == 0:
                yield "checked, unchecked, numbers = [], [], []"
            if written := program.convention.written:
                yield f"increment_version(({self._listed(piece.inputs[place] for place in written)}))"
            yield f"({outputs} *rest,) = codes[{number}]({args})"
            if training := program.convention.training:
                checked, saved = training.saved_count - training.unchecked_count, training.saved_count
                yield f"checked += rest[:{checked}]; unchecked += rest[{checked}:{saved}]; numbers += rest[{saved}:]"

        lines = [*self._forward(call), f"return ({self._listed(self._outline.outputs)} *checked, *unchecked, *numbers)"]
        codes = [program.forward for _, program in self._parts]
        return _define(lines, codes=codes, restrided=restrided, increment_version=torch._C._increment_version)

    def _backward(self, whole: Training) -> Code:
        """A value's name stands for its gradient. Each piece takes its share off the ends of the lists."""
        saved_end = whole.number_count + whole.saved_count
        checked_end = saved_end - whole.unchecked_count
        flowing = [self._outline.outputs[each.slot] for each in whole.tangents]
        lines = [
            "def run(args):",
            f"numbers, checked = args[:{whole.number_count}], args[{whole.number_count}:{checked_end}]",
            f"unchecked, ({self._listed(flowing)}) = args[{checked_end}:{saved_end}], args[{saved_end}:]",
            "args.clear()",
        ]
        known, fits = set(flowing), list[Code]()
        for number, piece, training in reversed([*self._trained()]):
            counts = training.number_count, training.saved_count - training.unchecked_count, training.unchecked_count
            for name, count in zip(("numbers", "checked", "unchecked"), counts, strict=True):
                lines += [f"args += {name}[-{count}:]; del {name}[-{count}:]"] if count else []
            for tangent in training.tangents:
                name = self._names[piece.outputs[tangent.slot]]
                lines.append(f"args.append(fits[{len(fits)}]({name})); del {name}")
                fits.append(tangent.fit)
            lines.append(f"found = codes[{number}]()(args); args = []")
            for place, node in self._differentiated(piece, training):
                name = self._names[node]
                if node in known:
                    lines.append(f"{name} = [{name}]; {name} = accumulated({name}, found[{place}])")
                else:
                    lines.append(f"{name} = found[{place}]")
                known.add(node)
            lines.append("del found")
        lines.append(f"return {''.join(f'{self._names[n] if n in known else None}, ' for n in self._outline.inputs)}")
        codes = [program.backward for _, program in self._parts]
        return _define(lines, codes=codes, fits=fits, accumulated=_accumulated)
