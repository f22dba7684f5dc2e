"""Where AOTAutograd's node stands among a graph's inputs and outputs. That is the same on every run."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from vartrack._gradients.forward import Forward, NotRepeatable
from vartrack._gradients.paths import Paths, members
from vartrack._torch import private
from vartrack._torch.fallback import unobserved
from vartrack._torch.interrupts import is_interrupt, keeping_modes
from vartrack._torch.wrappers import Wrapping, is_wrapper, tensors_of, wrapper_type

# Gives the answer to a question, from an earlier time or from the function.
Memo = Callable[[Any, Callable[[], Any]], Any]


class Result(NamedTuple):
    """A tensor through which the caller's gradient comes in: an output, or the hidden base of one."""

    place: int
    is_base: bool
    slot: int | None  # Which of the node's outputs it is. None for a view that was made afterwards.

    def among(self, outputs: Sequence[Any]) -> Any:
        return outputs[self.place]._base if self.is_base else outputs[self.place]


def fused_node_of(tensor: Any, first_node: int) -> Any:
    """The tensor's node, if AOTAutograd has made that since the one of this number."""
    node = getattr(tensor, "grad_fn", None)
    function = getattr(node, "_forward_cls", None)
    is_fused = hasattr(function, "_aot_id") or hasattr(function, "takes_inputs")
    return node if is_fused and node._sequence_nr() >= first_node else None  # type: ignore[union-attr]


def _edge_of(tensor: Tensor) -> Any:
    return id(tensor) if tensor.grad_fn is None else (tensor.grad_fn, tensor.output_nr)


class Layout:
    def __init__(
        self, forward: Forward, inputs: Sequence[Any], outputs: Sequence[Any], first_node: int, remembered: Memo
    ) -> None:
        self._forward = forward
        self._kinds = [
            (value.dtype, value.device, value.requires_grad) if isinstance(value, Tensor) else None for value in inputs
        ]
        self.results: list[Result] = []
        nodes = self._find_results(inputs, outputs, first_node)
        # A backend that cuts the graph up and fuses each part is left alone.
        self.is_fused = len(nodes) == 1
        if not self.is_fused:
            return
        self.wrapper_types = [wrapper_type(result.among(outputs)) for result in self.results]
        self.anchor = next(result for result in self.results if result.slot is not None)
        self.bits = {result.slot: 1 << index for index, result in enumerate(self.results) if result.slot is not None}
        node = nodes.pop()
        self.argument_count, self.slot_count = len(node.needs_input_grad), len(node._input_metadata)
        # The node must stay in the autograd graph if it is part of an input's new history.
        is_history = any(getattr(inputs[place], "grad_fn", None) for place in (*forward.updated, *forward.tallies))
        self.sources = self._find_sources(inputs, node)
        # Two inputs of a piece may be one tensor.
        if hasattr(node._forward_cls, "takes_inputs") and not is_history:
            self.sources = {place: place for place, needed in enumerate(node.needs_input_grad) if needed}
        self.paths: Paths | None = None
        if self.sources and not is_history:
            self.paths = remembered(("paths", *self.results), lambda: self._paths_on_fakes(inputs, outputs))
        # The sources, grouped by the results that reach them.
        self.ports: dict[int, dict[int, int]] = {}
        for argument, place in (self.sources or {}).items():
            if self.paths and (mask := self.paths.inputs[place] & sum(self.bits.values())):
                self.ports.setdefault(mask, {})[argument] = place

        # For each result: its feeders and its ports, which are numbered on from the results.
        self.edges = [
            [*members(feeders), *(n for n, mask in enumerate(self.ports, len(self.results)) if mask >> index & 1)]
            for index, feeders in enumerate(self.paths.feeders if self.paths else ())
        ]
        reached = sum(map(len, self.ports.values()))
        self.has_right_edges = len(self.results) == 1 and reached == len(self.sources or ())
        self.tells_none_from_zeros = remembered("tells None from zeros", self._tells_none_from_zeros)

    def _tells_none_from_zeros(self) -> bool:
        """See apply_without_materializing in the prelude."""
        graphs = (part.graph for part in self._forward.module.modules() if isinstance(part, torch.fx.GraphModule))
        return any("errors" in node.kwargs for graph in graphs for node in graph.nodes)

    def _find_results(self, inputs: Sequence[Any], outputs: Sequence[Any], first_node: int) -> set[Any]:
        seen, nodes = set(map(id, inputs)), set()
        for is_base in (False, True):
            for place, output in enumerate(outputs):
                if getattr(output, "grad_fn", None) is None or (is_base and fused_node_of(output, first_node)):
                    continue
                tensor = output._base if is_base else output
                node = fused_node_of(tensor, first_node)
                if id(tensor) not in seen and (node or (not is_base and tensor._is_view())):
                    seen.add(id(tensor))
                    nodes.add(node)
                    self.results.append(Result(place, is_base, node and tensor.output_nr))
        return nodes - {None}

    @staticmethod
    def _find_sources(inputs: Sequence[Any], node: Any) -> dict[int, int] | None:
        """For each argument of the node that needs a gradient, the input that it is."""
        places = {_edge_of(value): place for place, value in enumerate(inputs) if isinstance(value, Tensor)}
        edges = [id(e[0].variable) if hasattr(e[0], "variable") else e for e in node.next_functions if e[0] is not None]
        arguments = [index for index, needed in enumerate(node.needs_input_grad) if needed]
        if not all(edge in places for edge in edges):
            return None
        return {argument: places[edge] for argument, edge in zip(arguments, edges, strict=True)}

    def other_slots(self, node: Any) -> list[tuple[int, Any]]:
        """The node's outputs that are no results, such as the new value of an input, with their kinds."""
        if len(self.bits) == self.slot_count or not (self._forward.updated or self._forward.tallies):
            return []
        slots = enumerate(node._input_metadata)
        return [(slot, (kind.shape, kind.dtype, kind.device)) for slot, kind in slots if slot not in self.bits]

    def results_among(self, outputs: Sequence[Any]) -> list[Tensor]:
        results = [result.among(outputs) for result in self.results]
        if any(result is None for result in results):
            raise NotRepeatable("its results are views of each other")
        return results

    @keeping_modes
    def _paths_on_fakes(self, inputs: Sequence[Any], real_outputs: Sequence[Any]) -> Paths | None:
        shapes = private("torch.fx.experimental.symbolic_shapes", "ShapeEnv")()
        fake_mode = private("torch._subclasses.fake_tensor", "FakeTensorMode")
        mode = fake_mode(allow_non_fake_inputs=True, shape_env=shapes, static_shapes=True)

        def fake(value: Tensor) -> Tensor:
            if is_wrapper(value):
                return Wrapping(value).around([fake(part) for part in tensors_of(value)], value.size(), value.stride())
            if id(value) in numbers:
                return torch.tensor(numbers[id(value)], dtype=value.dtype)
            return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device=value.device)

        try:
            with torch._C.DisableTorchFunction(), unobserved():
                # The graph reads a float that varies out of such a tensor.
                scalars = (each for each in inputs if isinstance(each, Tensor) and each.is_cpu and each.dim() == 0)
                numbers = {
                    id(value): value.item() for value in scalars if not (value.requires_grad or is_wrapper(value))
                }
                with mode:
                    outputs, leaves = self._forward.run_on_stand_ins(inputs, fake)
                    results = self.results_among(outputs)
                    pairs = zip(results, self.results_among(real_outputs), strict=True)
                    are_alike = all(ours.grad_fn and ours.dim() == real.dim() for ours, real in pairs)
                    return Paths(results, leaves) if are_alike else None
        except Exception as error:
            if is_interrupt(error):
                raise
            return None

    def run_on_blanks(self, outline: Sequence[Any]) -> tuple[Any, list[Any]]:
        """`outline` has the shapes of the inputs, or the numbers that they are."""
        inputs = [
            torch.ones(shape, dtype=kind[0], device=kind[1], requires_grad=kind[2]) if kind else shape
            for shape, kind in zip(outline, self._kinds, strict=True)
        ]
        return self._forward.run_on_stand_ins(inputs, Tensor.detach)
