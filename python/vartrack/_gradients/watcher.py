"""Stands for a backend's callable whose results require grad."""

from collections.abc import Callable
from typing import Any

from torch._C._autograd import _get_sequence_nr

from vartrack._gradients.forward import Forward, Start
from vartrack._gradients.fused import FusedGraph, FusedRun
from vartrack._gradients.layout import Layout, Memo, fused_node_of
from vartrack._gradients.stand_in import StandIn
from vartrack._gradients.taps import Taps
from vartrack._torch.fake import Examples
from vartrack._torch.fx import first_user_line


class Watcher:
    def __init__(
        self,
        compiled: Callable[..., Any],
        forward: Forward,
        place: str,
        current_run: Callable[[], Any] | None,
        remembered: Memo = lambda _, answer: answer(),
        is_hidden: bool = False,
    ) -> None:
        """`current_run` is the prelude's, if the graph has backward steps. No user sees the results if `is_hidden`."""
        self._compiled, self._current_run, self._forward = compiled, current_run, forward
        self._place, self._remembered, self._is_hidden = place, remembered, is_hidden
        self._graph: FusedGraph | None = None
        self._is_fused = True  # Until the first run shows otherwise.

    def __call__(self, *inputs: Any) -> Any:
        graph, forward = self._graph, self._forward
        if not self._is_fused:
            return self._compiled(*inputs)
        if graph and graph.is_given_up:
            return forward.function(*inputs)
        start, first_node = Start(forward, inputs, self._current_run and self._current_run()), _get_sequence_nr()
        outputs = self._compiled(*inputs)
        start.random_after = forward.random_state()
        if graph is None:
            layout = Layout(forward, inputs, outputs, first_node, self._remembered)
            if not layout.is_fused:
                self._is_fused = False
                return outputs
            graph = self._graph = FusedGraph(self._compiled, forward, layout, self._place)
        node = fused_node_of(graph.layout.anchor.among(outputs), first_node)
        if node and graph.layout.paths and not (self._is_hidden and graph.layout.has_right_edges):
            return Taps(FusedRun(graph, start), graph.layout.paths, node).hand_out(outputs, inputs)
        if node:
            StandIn(FusedRun(graph, start), node)
        return outputs


def watch(compiled: Callable[..., Any], examples: Examples, current_run: Any, module: Any, *facts: Any) -> Watcher:
    """capture/gradients.cpp gives the arguments. `facts` are those of a Forward."""
    captured = vars(module).pop("_captured_forward", None)
    function = captured.__get__(module) if captured else module.forward
    forward = Forward(lambda: (module, function), *facts)
    return Watcher(compiled, forward, first_user_line(examples.notes), current_run)
