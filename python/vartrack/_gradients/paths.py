"""How gradients would flow between a graph's results and its inputs under eager autograd.

A set of results is a mask, with one bit for each.
"""

import functools
import graphlib
import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from torch import Tensor
from torch.autograd.function import BackwardCFunction


def members(mask: int) -> Iterator[int]:
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1


@functools.cache
def _saves_tensors(kind: type) -> bool:
    """A node that saves none is linear with fixed factors: it can run again, and makes zeros of zeros."""
    is_opaque = issubclass(kind, BackwardCFunction) or "Backward" not in kind.__name__
    return is_opaque or any(name.startswith("_raw_saved_") for name in dir(kind))


def _nodes_from_the_top(results: Sequence[Tensor]) -> list[Any]:
    below: dict[Any, list[Any]] = {}
    pending: list[Any] = [result.grad_fn for result in results]
    while pending:
        if (node := pending.pop()) not in below:
            below[node] = [lower for lower, _ in node.next_functions if lower is not None]
            pending += below[node]
    return list(graphlib.TopologicalSorter(below).static_order())[::-1]


class Paths:
    def __init__(self, results: Sequence[Tensor], leaves: Sequence[Any]) -> None:
        """Reads them off the autograd nodes of a run whose inputs are `leaves`."""
        reaching: defaultdict[Any, int] = defaultdict(int)
        nearest: defaultdict[Any, int] = defaultdict(int)  # Those that come by no other result.
        for index, result in enumerate(results):
            reaching[result.grad_fn] |= 1 << index
            nearest[result.grad_fn] |= 1 << index
        result_at = {(result.grad_fn, result.output_nr): index for index, result in enumerate(results)}
        self.names = [type(result.grad_fn).__name__ for result in results]
        # For each result: all that it feeds, and those that feed it directly.
        self.fed = [0] * len(results)
        self.feeders = [0] * len(results)
        self._saving: set[int] = set()
        reaching_leaf: dict[int, int] = {}
        nodes = _nodes_from_the_top(results)
        for node in nodes:
            if hasattr(node, "variable"):
                reaching_leaf[id(node.variable)] = reaching[node]
            elif _saves_tensors(node.__class__):
                self._saving.add(reaching[node])
            for edge in node.next_functions:
                reaching[edge[0]] |= reaching[node]
                if edge not in result_at:
                    nearest[edge[0]] |= nearest[node]
                    continue
                self.fed[result_at[edge]] |= reaching[node]
                for user in members(nearest[node]):
                    self.feeders[user] |= 1 << result_at[edge]
        self.inputs = [reaching_leaf.get(id(leaf), 0) for leaf in leaves]
        height = {node: -depth for depth, node in enumerate(nodes)}
        self.feeders_first = sorted(range(len(results)), key=lambda index: height[results[index].grad_fn])

    def reached_from(self, live: int) -> int:
        return live | sum(1 << index for index, fed in enumerate(self.fed) if fed & live)

    def may_spoil_zeros(self, live: int) -> int:
        """The results above a node that eager code would not run, and whose derivative may be infinite."""
        return functools.reduce(operator.or_, (above for above in self._saving if not above & live), 0)

    def share_saved_tensors(self, first: int, second: int) -> bool:
        return any(above & first and above & second for above in self._saving)
