"""Runs a graph's forward pass again, from what was kept of its start."""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from vartrack._torch import private
from vartrack._torch.modes import Ambient

# In elements. Most runs are never repeated, so a larger input is not copied for the sake of that.
_LARGEST_COPY = 1 << 20


class NotRepeatable(Exception):
    pass


class OwnRandomNumbers(NotRepeatable):
    pass


def _generator_of(device: torch.device) -> Any:
    if device.type == "cpu":
        return torch.default_generator
    return torch.get_device_module(device.type).default_generators[device.index or 0]


def _may_write(node: Node) -> bool:
    name = getattr(node.target, "__name__", str(node.target)).split(".")[0]
    is_augmented = name.startswith("i") and hasattr(operator, f"__{name}__")
    is_in_place = name.endswith("_") or is_augmented or "out" in node.kwargs
    return node.op.startswith("call_") and (is_in_place or not node.users)


class Forward:
    """What is the same for all runs of a graph. It is made in the modes in which those begin."""

    def __init__(
        self,
        make_module: Callable[[], tuple[GraphModule, Callable[..., Any]]],
        updated: tuple[int, ...],
        tallies: tuple[int, ...],
        late: tuple[int, ...],
        devices: tuple[torch.device, ...],
        may_go_stale: bool,
        acts_outside: bool,
    ) -> None:
        """`make_module` gives the graph, and a function that runs it node by node.

        The graph writes the inputs `updated` and `tallies`, but computes nothing from the latter.

        Only the user's code in the backward pass reads those that are `late`.
        """
        self._make_module, self.updated, self.tallies, self.late = make_module, updated, tallies, late
        self.may_go_stale, self.acts_outside, self._devices = may_go_stale, acts_outside, devices

        self.versioned: list[int] | None = None
        self.differentiable: set[int] = set()  # An input may be frozen, or come to require grad, after the run.
        self._ambient = Ambient()

    @functools.cached_property
    def _made(self) -> tuple[GraphModule, Callable[..., Any]]:
        return self._make_module()

    @property
    def module(self) -> GraphModule:
        return self._made[0]

    @property
    def function(self) -> Callable[..., Any]:
        return self._made[1]

    def random_state(self) -> list[Tensor]:
        return [_generator_of(device).get_state() for device in self._devices]

    @contextlib.contextmanager
    def as_before(self, random_state: list[Tensor]) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._ambient.restored())
            # Those of a checkpoint around the compiled call count the tensors that they are given.
            if private("torch._C._autograd", "_top_saved_tensors_default_hooks")(False):
                stack.enter_context(torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda tensor: tensor))
            for generator, state in zip(map(_generator_of, self._devices), random_state, strict=True):
                stack.callback(generator.set_state, generator.get_state())
                generator.set_state(state)
            yield

    def inputs_behind(self, places: Iterable[int]) -> set[int]:
        """Those that may have a say in the outputs at these places."""
        nodes: list[Any] = list(self.module.graph.nodes)
        needed = {nodes[-1].args[0][place] for place in places} | set(filter(_may_write, nodes))
        for node in reversed(nodes):
            if node in needed:
                needed.update(node.all_input_nodes)
        return {place for place, node in enumerate(self.module.graph.find_nodes(op="placeholder")) if node in needed}

    def run_on_stand_ins(self, inputs: Sequence[Any], make: Callable[[Tensor], Tensor]) -> tuple[Any, list[Any]]:
        """Gives the outputs and the leaves of a run on the tensors that `make` gives for the inputs."""
        with self.as_before(self.random_state()):
            leaves = [
                make(value).requires_grad_(value.requires_grad) if isinstance(value, Tensor) else value
                for value in inputs
            ]
            return self.function(*self.writable(leaves)), leaves

    def writable(self, leaves: Sequence[Any]) -> list[Any]:
        inputs = list(leaves)
        with torch.enable_grad():
            for place in (*self.updated, *self.tallies):
                inputs[place] = inputs[place].clone()
        return inputs


class Start:
    """What one run began with."""

    def __init__(self, forward: Forward, inputs: tuple[Any, ...], run: Any) -> None:
        """`run` is the prelude's torch_backward.Run, if the graph has backward steps."""
        if forward.versioned is None:
            tensors = (place for place, value in enumerate(inputs) if isinstance(value, Tensor))
            forward.versioned = [place for place in tensors if not inputs[place].is_inference()]
            forward.differentiable = {place for place in forward.versioned if inputs[place].requires_grad}
        self._forward, self.inputs, self._run = forward, inputs, run
        self._copies = {
            place: inputs[place].detach().clone()
            for place in forward.updated
            if forward.may_go_stale or inputs[place].numel() <= _LARGEST_COPY
        }
        self._versions = self._versions_now()
        self._random_before = self.random_after = forward.random_state()

    @property
    def steps(self) -> Sequence[Any]:
        return [step for step in self._run.steps if step] if self._run else ()

    def _versions_now(self) -> list[int]:
        inputs = self.inputs
        return [inputs[place]._version for place in self._forward.versioned or ()]

    def changed_inputs(self) -> set[int]:
        versions = zip(self._forward.versioned or (), self._versions, self._versions_now(), strict=True)
        return {place for place, before, now in versions if before != now}

    def repeat(self, function: Callable[..., Any], wanted: Iterable[int]) -> tuple[Any, list[Any]]:
        """Gives the outputs, of which those at the places `wanted` are as they were, and where their nodes end."""
        forward, creates_graph = self._forward, torch.is_grad_enabled()
        if forward.acts_outside:
            raise NotRepeatable("it communicates or has other outside effects")
        lost = (self.changed_inputs() | {*forward.updated}) - {*self._copies, *forward.tallies, *forward.late}
        if lost and not lost.isdisjoint(forward.inputs_behind(wanted)):
            raise NotRepeatable("one of its inputs has been changed in place")
        run = self._run and type(self._run)()
        with forward.as_before(self._random_before):
            ends = [self._end(place, creates_graph) for place in range(len(self.inputs))]
            inputs = forward.writable(ends)
            outputs = run.call(function, inputs) if run else function(*inputs)
            if not all(map(torch.equal, forward.random_state(), self.random_after)):
                raise OwnRandomNumbers("the backend draws random numbers in its own way")
        if run:
            run.bind(self._run.steps)
        return outputs, ends

    def _end(self, place: int, creates_graph: bool) -> Any:
        """An input as it was, and without its hooks."""
        value = self.inputs[place]
        if place not in self._forward.differentiable:
            return self._copies.get(place, value.detach() if getattr(value, "requires_grad", False) else value)
        if not (creates_graph and value.requires_grad):
            return self._copies.get(place, value).detach().requires_grad_()
        if place in self._copies:
            raise NotRepeatable("it changes an input that requires grad")
        with torch.enable_grad():
            return value.view_as(value)
