"""The stretch of a graph between two cuts, as a graph of its own."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from vartrack._blocks.outline import Call, Effect, Outline, blank, storages_in
from vartrack._torch import fx
from vartrack._torch.forms import Form, TensorForm


class Piece:
    def __init__(
        self, outline: Outline, calls: list[Call], inputs: list[Node], outputs: list[Node], facts: Sequence[Form]
    ) -> None:
        self.outline, self.calls, self.inputs, self.outputs = outline, calls, inputs, outputs
        given = [outline.described[node] for node in inputs]
        self.forms = [call.form for call in given]
        # Torch checks these itself, since no guard has.
        self.unguarded = tuple(
            place
            for place, call in enumerate(given)
            if call.node.op != "placeholder" and not TensorForm(*call.form[1:]).is_static()
        )
        self.leaves = list({leaf[1]: leaf for call in (*given, *calls) for leaf in call.leaves}.values())
        self._numbers = {leaf[1]: number for number, leaf in enumerate(self.leaves)}
        self.facts = tuple(fact for fact in facts if all(leaf[1] in self._numbers for leaf in _leaves_of(fact)))
        self.signature = self._signature(given)

    def _signature(self, given: list[Call]) -> tuple[Any, ...]:
        """Equal for two pieces of one graph if they compile to the same code."""
        outline, everything = self.outline, (*given, *self.calls)
        places = {call.node: place for place, call in enumerate(everything)}
        storages: dict[int, int] = {}
        return (
            tuple([call.token for call in self.calls]),
            tuple([(outline.shape_of(call.form)[0], call.node in outline.static) for call in given]),
            tuple([places[operand] for call in self.calls for operand in call.operands]),
            tuple([storages.setdefault(s, len(storages)) for call in everything for s in storages_in(call.form)]),
            tuple([self._numbers[leaf[1]] for call in everything for leaf in call.leaves]),
            tuple([places[node] for node in self.outputs]),
            tuple(map(self.numbered, self.facts)),
            self.unguarded,
        )

    def describe(self) -> dict[str, Any]:
        """The signature, in terms that hold in every process."""
        tokens, inputs, *rest = self.signature
        return {"the graph": ([self.outline.texts[token] for token in tokens], rest), "the inputs": inputs}

    def numbered(self, condition: Form) -> Form:
        """With ("leaf", n) for the piece's leaf number n."""
        if type(condition) is not tuple:
            return condition
        return ("leaf", self._numbers[condition[1]]) if condition[0] == "leaf" else tuple(map(self.numbered, condition))

    def named(self, condition: Form) -> Form:
        """The inverse of numbered()."""
        if type(condition) is not tuple:
            return condition
        return self.leaves[condition[1]] if condition[0] == "leaf" else tuple(map(self.named, condition))

    @functools.cached_property
    def place(self) -> str:
        """The innermost line of the user's that all its calls lie under."""
        frames = (self.outline.frames[call.node] for call in self.calls)
        return fx.common_user_line([frame for frame in frames if frame])

    def module(self, examples: fx.Examples) -> GraphModule:
        graph, outline = Graph(), self.outline
        new: dict[Node, Node] = {node: graph.placeholder(node.name) for node in self.inputs}
        notes = [
            (new[node], form, None, node in outline.static) for node, form in zip(self.inputs, self.forms, strict=True)
        ]
        children: dict[str, Any] = {}
        for node, form, *_ in self.calls:
            args, keywords = torch.fx.map_arg((node.args, node.kwargs), new.__getitem__)
            new[node] = graph.create_node(node.op, node.target, args, keywords, node.name)
            notes.append((new[node], form, outline.frames[node], False))
            if node.op == "get_attr":
                children[str(node.target)] = getattr(outline.module, str(node.target))
        notes.append((graph.output(tuple(new[node] for node in self.outputs)), None, None, False))
        module = GraphModule(children, graph)
        fx.put_off_metadata(graph, notes, examples)
        return module


def _leaves_of(form: Form) -> list[Form]:
    leaves: list[Form] = []
    blank(form, leaves)
    return leaves


class _Modes:
    """Follows the calls that change a setting, so that each piece can make its own changes and take them back."""

    def __init__(self, changes: Iterable[Call]) -> None:
        self._nodes = {call.node for call in changes if call.node.args}
        # A graph ends by putting back what it has found.
        self._found = {self._setting(call): call for call in changes if call.node in self._nodes}
        self._now: dict[Any, Call] = {}

    @staticmethod
    def _setting(call: Call) -> Any:
        return call.node.target, call.node.args[:-1]

    def around(self, calls: list[Call]) -> list[Call]:
        before = list(self._now.values())
        for call in calls if self._nodes else ():
            if call.node in self._nodes:
                self._now[setting := self._setting(call)] = call
                if call.token == self._found[setting].token:
                    del self._now[setting]
        return [*before, *calls, *(self._found[setting] for setting in self._now)]


def cut_up(outline: Outline, cuts: Sequence[int], effects: Sequence[Effect], facts: Sequence[Form]) -> list[Piece]:
    described = outline.described
    if not cuts:
        calls = [call for call in described.values() if call.node.op not in ("placeholder", "output")]
        return [Piece(outline, calls, outline.inputs, list(outline.outputs), facts)]
    modes = _Modes([described[outline.notes[effect.note][0]] for effect in effects if effect.changes_mode])
    carriers = {described[node].form[1][1]: node for node in outline.inputs if described[node].form[0] == "number"}
    last_use = outline.last_use | dict.fromkeys(outline.outputs, len(outline.calls))
    pieces = []
    for start, end in itertools.pairwise([0, *cuts, len(outline.calls)]):
        own = outline.calls[start:end]
        numbers = [node for node in outline.outputs if node in outline.free] if end == len(outline.calls) else []
        calls, inputs = _with_free_calls(outline, modes.around(own), numbers)
        # A backend expects each symbol in an input's form to be an input too.
        needed = (carriers.get(leaf[1]) for node in inputs for leaf in described[node].leaves)
        outputs = [call.node for call in own if last_use.get(call.node, 0) >= end] + numbers
        pieces.append(Piece(outline, calls, list(dict.fromkeys([*filter(None, needed), *inputs])), outputs, facts))
    return pieces


def _with_free_calls(outline: Outline, own: list[Call], wanted: list[Node]) -> tuple[list[Call], list[Node]]:
    """Gives the calls, each after the free ones that it needs, and the values that come from elsewhere."""
    calls: list[Call] = []
    inputs: list[Node] = []
    seen: set[Node] = set()

    def provide(nodes: list[Node]) -> None:
        for node in nodes:
            if node in seen:
                continue
            seen.add(node)
            if node in outline.free:
                provide(outline.described[node].operands)
                calls.append(outline.described[node])
            else:
                inputs.append(node)

    for call in own:
        provide(call.operands)
        seen.add(call.node)
        calls.append(call)
    provide(wanted)
    return calls, inputs
