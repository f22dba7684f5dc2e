"""Stands for a backend's callable whose results require grad."""

from collections.abc import Callable
from typing import Any

from torch._C._autograd import _get_sequence_nr

from vartrack._gradients.forward import Forward, Start
from vartrack._gradients.fused import FusedGraph, FusedRun
from vartrack._gradients.layout import Layout, fused_node_of
from vartrack._gradients.stand_in import StandIn
from vartrack._gradients.taps import Taps
from vartrack._torch.fake import Examples
from vartrack._torch.fx import first_user_line


class Watcher:
    def __init__(
        self, compiled: Callable[..., Any], examples: Examples, current_run: Callable[[], Any] | None, *facts: Any
    ) -> None:
        """`facts` make a Forward. `current_run` is the prelude's, if the graph has backward steps."""
        self._compiled, self._current_run, self._forward = compiled, current_run, Forward(*facts)
        self._place = first_user_line(examples.notes)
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
            layout = Layout(forward, inputs, outputs, first_node)
            if not layout.is_fused:
                self._is_fused = False
                return outputs
            graph = self._graph = FusedGraph(self._compiled, forward, layout, self._place)
        node = fused_node_of(graph.layout.anchor.among(outputs), first_node)
        if node and graph.layout.paths:
            return Taps(FusedRun(graph, start), graph.layout.paths, node).hand_out(outputs, inputs)
        if node:
            StandIn(FusedRun(graph, start), node)
        return outputs
