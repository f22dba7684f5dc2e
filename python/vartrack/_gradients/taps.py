"""Puts a fused graph into the autograd graph with the edges that eager code would have.

Each result gets a node, a *tap*, with edges to the results that feed it. The inputs that the same results reach share a
node, a *port*. AOTAutograd's own node is left out, and the first port to run calls it. The engine then prunes, frees,
runs hooks and answers `autograd.grad` as it does in eager code.
"""

import functools
import weakref
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from vartrack._gradients.backward import Flowing, Repetition, keeps_graph
from vartrack._gradients.fused import FusedRun
from vartrack._gradients.paths import Paths, members

Gradients = Sequence[Tensor | None]


class CompiledResult(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, details: tuple["Taps", int, Tensor], *below: Tensor) -> Tensor:
        ctx.taps, ctx.index, result = details
        ctx.start = ctx.taps.run.start
        ctx.set_materialize_grads(False)
        # Torch forbids changing a view that comes out of a function, and AOTAutograd relies on that.
        return result.detach().view_as(result) if result._is_view() else result.detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None) -> Any:
        found = ctx.taps.take(ctx, gradient)
        return None, *found, *[None] * (len(ctx.needs_input_grad) - len(found) - 1)

    @staticmethod
    def _compiled_autograd_key(ctx: Any) -> Any:
        """Only compiled autograd asks for it. Taps rely on the real engine's order and state."""
        raise NotImplementedError(
            "vartrack's compiled graphs do not run under compiled autograd. Call backward() inside the compiled "
            "function instead: it is captured with the forward pass and the optimizer."
        )


@functools.cache
def _tap_named(name: str) -> Any:
    """Its nodes have the name of eager's, which shows wherever the result is printed."""
    kind: Any = type(CompiledResult.__name__, (CompiledResult,), {})
    kind._backward_cls.__name__ = name
    return _applier(kind)


class CompiledInputs(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, details: tuple[Callable[[], Gradients] | None, torch.device], *inputs: Tensor) -> Tensor:
        ctx.give, device = details
        ctx.set_materialize_grads(False)
        return torch.empty(0, device=device)  # The engine picks its thread by the device.

    @staticmethod
    def backward(ctx: Any, _: None) -> Any:
        return None, *ctx.give()


def _applier(function: type) -> Any:
    """Less the preparations for torch.func, under which no graph runs."""
    return super(torch.autograd.Function, function).apply  # type: ignore[misc]


_apply_inputs = _applier(CompiledInputs)


def _port(give: Callable[[], Gradients] | None, device: torch.device, inputs: list[Tensor]) -> Any:
    return _apply_inputs((give, device), *inputs)


class _Feeder:
    """Knows whether anybody wants the gradient of a result that feeds another, and keeps it no longer alive."""

    def __init__(self, tensor: Any) -> None:
        self.tensor = weakref.ref(tensor)
        # Hooks outlive their tensor. Its own `register_hook` will add to this dict.
        self._hooks: dict[int, Any] = OrderedDict()
        tensor._backward_hooks = self._hooks
        tensor.grad_fn._register_hook_dict(tensor)

    def is_watched(self) -> bool:
        tensor = self.tensor()
        return bool(self._hooks) or (tensor is not None and tensor.retains_grad)


def _view_again(view: Any, feeders: list[Any], new: dict[int, Tensor]) -> Any:
    """AOTAutograd makes each view from the base, also one that the program made from another view."""
    for nearer in feeders:
        if nearer._base is view._base and (nearer.dtype, nearer.is_conj()) == (view.dtype, view.is_conj()):
            return new[id(nearer)].as_strided(view.shape, view.stride(), view.storage_offset())
    return view._view_func(new[id(view._base)]) if id(view._base) in new else view


class _Pass:
    def __init__(self, number: int) -> None:
        self.number, self.tapped, self.is_settled = number, 0, False
        self.repetition: Repetition | None = None  # With one, the gradients that arrive are totals.
        self.arrived: Flowing = {}
        self.found: dict[int, Tensor] = {}  # By the argument of AOTAutograd's node.


class Taps:
    def __init__(self, run: FusedRun, paths: Paths, node: Any) -> None:
        self.run, self._layout, self._paths, self._node = run, run.graph.layout, paths, node
        self._feeders: list[_Feeder] = []
        self._kinds: dict[int, tuple[torch.Size, torch.dtype, torch.device]] = {}
        self._wrappers: dict[int, Tensor] = {}  # Results whose zeros are no plain tensors.
        self._pass: _Pass | None = None

    def hand_out(self, outputs: Sequence[Any], inputs: Sequence[Any]) -> list[Any]:
        layout, paths, results = self._layout, self._paths, self._layout.results_among(outputs)
        anchor = layout.anchor.among(outputs)
        new: dict[int, Tensor] = {}  # By the id of the old one.
        with torch._C.DisableTorchFunction(), torch.enable_grad():
            # A node lives only while an edge leads to it.
            self._keeper = _port(None, anchor.device, [anchor])
            # Of the nodes that are ready the engine runs the youngest, so all taps come before any port.
            ports, device = [], anchor.device
            for mask, group in layout.ports.items():
                give = functools.partial(self._give, mask, group)
                ports.append(_port(give, device, [inputs[place] for place in group.values()]))
            ends = [*results, *ports]
            for index in paths.feeders_first:
                old: Any = results[index]
                if layout.results[index].slot is None:
                    made = _view_again(old, [results[each] for each in members(paths.feeders[index])], new)
                else:
                    self._kinds[index] = old.shape, old.dtype, old.device
                    if layout.wrapper_types[index] and layout.slot_count > 1:
                        self._wrappers[index] = old.detach()
                    below = map(ends.__getitem__, layout.edges[index])
                    made = _tap_named(paths.names[index])((self, index, old), *below)
                new[id(old)] = ends[index] = made
                if paths.fed[index]:
                    self._feeders.append(_Feeder(made))
        return [new.get(id(output), output) for output in outputs]

    def _current_pass(self) -> _Pass:
        number = torch._C._current_graph_task_id()
        if self._pass is None or self._pass.number != number:
            self._pass = _Pass(number)
            engine: Any = torch.autograd.Variable._execution_engine
            engine.queue_callback(functools.partial(setattr, self, "_pass", None))
        return self._pass

    def take(self, ctx: Any, gradient: Tensor | None) -> Gradients:
        """Gives what flows on to the result's feeders, if anybody may see that."""
        now, index, feeders = self._current_pass(), ctx.index, self._paths.feeders[ctx.index]
        if gradient is not None or self._paths.fed[index] & now.tapped:
            now.tapped |= 1 << index
            # Each result keeps the start alive until a backward pass has been through it.
            self.run.start = self.run.start or ctx.start
            if not keeps_graph():
                ctx.start = None
        if gradient is None:
            return ()
        now.arrived[index] = gradient
        if feeders and not now.is_settled:
            now.repetition, now.is_settled = self._repeat_if_asked(ctx, gradient), True
        return now.repetition.to_feeders(index, gradient, feeders) if feeders and now.repetition else ()

    def _repeat_if_asked(self, ctx: Any, gradient: Tensor) -> Repetition | None:
        if any(feeder.is_watched() for feeder in self._feeders):
            return self.run.repeat_for_feeders(gradient, 1 << ctx.index, is_sure=True)
        # Only autograd.grad() and backward(inputs=...) name tensors, and the engine does not tell which.
        if torch.autograd._is_checkpoint_valid() or not any(feeder.tensor() is not None for feeder in self._feeders):
            return None
        ports = ctx.next_functions[self._paths.feeders[ctx.index].bit_count() :]
        goes_on = any(torch._C._will_engine_execute_node(node) for node, _ in ports)
        return self.run.repeat_for_feeders(gradient, 1 << ctx.index, is_sure=not goes_on)

    def _give(self, mask: int, group: dict[int, int]) -> Gradients:
        now = self._current_pass()
        # On several devices, a tap may come after a port that it does not reach.
        if now.arrived:
            flowing, now.arrived = now.arrived, {}
            live = sum(1 << index for index in flowing)
            for argument, gradient in enumerate(self.run.serve(flowing, live, self._fused, now.repetition)):
                if gradient is not None:
                    now.found[argument] = now.found[argument] + gradient if argument in now.found else gradient
            self._node.maybe_clear_saved_tensors()
        found = [now.found.pop(argument, None) for argument in group]
        # The engine also comes by way of results that have no gradient, as under DistributedDataParallel.
        return found if mask & now.tapped else [None] * len(group)

    def _fused(self, flowing: Flowing) -> Any:
        gradients: list[Any] = [None] * self._layout.slot_count
        zeros = functools.cache(lambda shape, dtype, device: torch.zeros(shape, dtype=dtype, device=device))
        for index, kind in self._kinds.items():
            slot: Any = self._layout.results[index].slot
            if index in flowing:
                gradients[slot] = flowing.pop(index)
            else:
                gradients[slot] = torch.zeros_like(self._wrappers[index]) if index in self._wrappers else zeros(*kind)
        for slot, (shape, *rest) in self._layout.other_slots(self._node):
            gradients[slot] = zeros(tuple(shape), *rest)
        del zeros
        function = self._node._forward_cls
        if getattr(function, "boxed_grads_call", False):
            return function.backward(self._node, gradients)
        return function.backward(self._node, *gradients)
