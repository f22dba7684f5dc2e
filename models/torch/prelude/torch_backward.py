"""Runs the user's code in the backward pass: custom functions, hooks and the recomputation of checkpoints.

A backend that runs the graph's nodes one by one reaches the helpers here with real tensors. Each then builds eager's
own autograd node, and is given the real code when the region has run. AOTAutograd traces the helpers instead, and fuses
what was traced of that code; see vartrack._gradients.
"""

import builtins
import collections
import functools
import threading
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._C import _get_dispatch_mode, _TorchDispatchModeKey
from torch._functorch.autograd_function import autograd_function_apply
from torch._higher_order_ops.wrap import tag_activation_checkpoint
from torch._ops import HigherOrderOperator
from torch.utils.checkpoint import CheckpointPolicy, create_selective_checkpoint_contexts
from torch.utils.checkpoint import checkpoint as _eager_checkpoint

# A function that makes the real code from the graph's tensors among it, one that says if the state which it read has
# changed, and whether it is a checkpoint's.
Step = tuple[Callable[[tuple[Tensor, ...]], Any], Callable[[], bool], bool]


class StepIndex(int):
    """Tells a node which step it is. Compiled code is the same for any."""

    def __reduce__(self) -> Any:
        return int, (int(self),)


class Run:
    """One run of a graph, and the nodes in it that wait for their steps."""

    def __init__(self) -> None:
        self.waiting: list[tuple[int, Callable[[Step], None]]] = []
        self.steps: tuple[Any, ...] = ()

    def call(self, function: Any, args: Any) -> Any:
        outer, _thread.run = _thread.run, self
        try:
            return function(*args)
        finally:
            _thread.run = outer

    def bind(self, steps: tuple[Any, ...]) -> None:
        self.steps = steps
        while self.waiting:
            index, take = self.waiting.pop()
            take(steps[index])


class _Thread(threading.local):
    run: Run | None = None
    forward: Any = None


_thread = _Thread()


def _is_fusing() -> bool:
    return _get_dispatch_mode(_TorchDispatchModeKey.FUNCTIONAL) is not None


def current_run() -> Run | None:
    """None while a backend traces the graph, which it may do in the first run."""
    return None if _is_fusing() or _get_dispatch_mode(_TorchDispatchModeKey.FAKE) else _thread.run


class Region:
    """Stands for the backend's callable."""

    def __init__(self, compiled: Any, mailbox: threading.local) -> None:
        self._compiled, self._mailbox = compiled, mailbox

    def __call__(self, *inputs: Any) -> Any:
        run = Run()
        outputs = run.call(self._compiled, inputs)
        self._mailbox.run = run
        return outputs


def bind(mailbox: threading.local, *steps: Step | None) -> None:
    """The last thing that a region does."""
    vars(mailbox).pop("run").bind(steps)


class Application(NamedTuple):
    step: int
    arguments: tuple[bool, ...]  # Which are tensors.
    results: tuple[bool, ...]
    saved: tuple[int | None, ...]  # These two are places among the values that the forward gives to the backward.
    kept: tuple[int, ...]


class _Unbound(torch.autograd.Function):
    """Makes a node with the edges of the user's function, whose class it then takes."""

    @staticmethod
    def forward(ctx: Any, *args: Any) -> Any:
        return vars(_thread).pop("forward")(ctx)


def _spread(tensors: Any, places: tuple[bool, ...]) -> tuple[Any, ...]:
    remaining = iter(tensors)
    return tuple([next(remaining) if is_tensor else None for is_tensor in places])


def apply_function(forward: Any, backward: Any, *operands: Any, step: Any, **marks: Any) -> Any:
    run, materializes = current_run(), "errors" not in marks
    if run is None:
        apply = autograd_function_apply if materializes else apply_without_materializing
        return apply(forward, backward, *operands, **marks)
    application = Application(*step)

    def start(ctx: Any) -> Any:
        outputs, values = forward(*operands)
        ctx.save_for_backward(*[None if place is None else values[place] for place in application.saved])
        ctx.set_materialize_grads(materializes)
        ctx.mark_dirty(*[outputs[index] for index in marks["dirty_idx"]])
        ctx.mark_non_differentiable(*[outputs[index] for index in marks["non_differentiable_idx"]])
        kept = tuple([values[place] for place in application.kept])

        def take(step: Step) -> None:
            ctx.__class__, attributes = step[0](kept)
            vars(ctx).update(attributes)

        run.waiting.append((application.step, take))
        return _spread(outputs, application.results)

    _thread.forward = start
    results = _Unbound.apply(*_spread(operands, application.arguments))  # type: ignore[no-untyped-call]
    return tuple([result for result in results if result is not None])


def apply_without_materializing(
    forward: Any,
    backwards: Any,
    *operands: Any,
    non_differentiable_idx: list[int],
    dirty_idx: list[int],
    errors: dict[int, tuple[str, Any]],
) -> Any:
    """As torch's autograd_function_apply, with a backward for each set of gradients that may be None."""

    class Traced(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *args: Any) -> Any:
            outputs, ctx.kept = forward(*args)
            ctx.set_materialize_grads(False)
            ctx.mark_dirty(*[outputs[index] for index in dirty_idx])
            ctx.mark_non_differentiable(*[outputs[index] for index in non_differentiable_idx])
            return outputs

        @staticmethod
        def backward(ctx: Any, *gradients: Any) -> Any:
            missing = sum(1 << index for index, gradient in enumerate(gradients) if gradient is None)
            if missing == len(backwards):
                return (None,) * len(operands)
            if missing in errors:
                name, text = errors[missing]
                raise getattr(builtins, name)(text)
            return backwards[missing](*gradients, *ctx.kept)

    return Traced.apply(*operands)  # type: ignore[no-untyped-call]


def apply_transformed(
    forward: Any, rules: Any, *operands: Any, places: tuple[int, ...], step: Any = None, **marks: Any
) -> Any:
    """A function under the transforms of torch.func. `places` are among its operands and then its outputs."""
    (backward, jvp), run = rules, current_run()
    application = Application(*step) if step else None
    bound: list[Step] = []
    if run and application:
        run.waiting.append((application.step, bound.append))

    def values_of(ctx: Any) -> list[Any]:
        return [number if tensor is None else tensor for tensor, number in zip(ctx.saved_tensors, numbers, strict=True)]

    class Traced(torch.autograd.Function):
        generate_vmap_rule = True

        @staticmethod
        def forward(*args: Any) -> Any:
            return forward(*args)[0]

        @staticmethod
        def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
            values = [(*inputs, *output)[place] for place in places]
            tensors = [value if isinstance(value, Tensor) else None for value in values]
            ctx.save_for_backward(*tensors)
            ctx.save_for_forward(*tensors)
            ctx.mark_non_differentiable(*[output[index] for index in marks["non_differentiable_idx"]])

        @staticmethod
        def backward(ctx: Any, *gradients: Any) -> Any:
            if not (application and bound and bound[0][1]()):
                return backward(*gradients, *values_of(ctx))
            found = _run_real_backward(application, bound[0], ctx.needs_input_grad, values_of(ctx), gradients)
            return *found, *[None] * (count - len(found))

        @staticmethod
        def jvp(ctx: Any, *tangents: Any) -> Any:
            return jvp(*tangents[: len(jvp.graph.find_nodes(op="placeholder")) - len(places)], *values_of(ctx))

    count = len(operands)
    numbers = [
        operands[place] if place < count and not isinstance(operands[place], Tensor) else None for place in places
    ]
    return Traced.apply(*operands)  # type: ignore[no-untyped-call]


def _run_real_backward(application: Application, step: Step, needed: Any, values: Any, gradients: Any) -> list[Any]:
    """On a stand-in for `ctx`, since the real one has another level's tensors. Gives the gradients of the tensors."""
    node_class, attributes = step[0](tuple([values[place] for place in application.kept]))
    context = types.SimpleNamespace(
        **attributes,
        saved_tensors=tuple([None if place is None else values[place] for place in application.saved]),
        needs_input_grad=tuple(map(bool, _spread(needed, application.arguments))),
    )
    cls, spread = node_class._forward_cls, _spread(gradients, application.results)
    function = cls.backward if cls.vjp is torch.autograd.Function.vjp else cls.vjp
    result = function(context, *spread)
    pairs = zip(result if isinstance(result, tuple) else (result,), application.arguments, strict=False)
    return [gradient for gradient, is_tensor in pairs if is_tensor]


def apply_hook(forward: Any, backward: Any, tensor: Tensor, *free: Any, step: Any, **marks: Any) -> Any:
    run, (index, kept) = current_run(), step
    if run is None:
        return autograd_function_apply(forward, backward, tensor, *free, **marks)
    # The trace went on with the strides of a copy.
    hooked = tensor.clone() if tensor._is_view() else tensor
    if hooked.requires_grad:
        key, hooks = hooked.register_hook(lambda _: None).id, hooked._backward_hooks
        run.waiting.append((index, lambda step: hooks.update({key: step[0](kept)})))  # type: ignore[union-attr]
    return (hooked,)


class Checkpointing(NamedTuple):
    step: int
    given: tuple[Tensor | None, ...]  # The function's arguments that are tensors.
    kept: tuple[Tensor, ...]
    places: tuple[int, ...] | None  # If it is reentrant: where the body's results are among the function's.


class _Checkpointed:
    """The function that eager's checkpoint gets. That holds the arguments, and decides how long."""

    def __init__(self, body: Any, details: Checkpointing, free: tuple[Any, ...]) -> None:
        given = {id(tensor): place for place, tensor in enumerate(details.given) if tensor is not None}
        self._body, self._kept, self._places = body, details.kept, details.places
        self._free = [(given[id(value)], None) if id(value) in given else (None, value) for value in free]
        self._step: Step | None = None

    def take(self, step: Step) -> None:
        self._step = step

    def __call__(self, *given: Any) -> Any:
        traced = [value if place is None else given[place] for place, value in self._free]
        if self._step is None:
            return self._body(*traced)
        rebuild, has_changed, _ = self._step
        # It must save the tensors that the first run saved, which the function need not do outside a trace.
        if self._places is None and not has_changed():
            return Run().call(self._body, traced)
        function, others, keywords = rebuild(self._kept)
        args = [other if tensor is None else tensor for tensor, other in zip(given, others, strict=True)]
        result = function(*args, **keywords)
        return tuple([(result if isinstance(result, tuple) else (result,))[place] for place in self._places or ()])


# What a selective checkpoint's policy has said of each call of each operator, and whether saved results may change.
Policy = tuple[dict[str, list[str]], bool]


def _contexts_for(policy: Policy) -> Any:
    decisions, allows_mutation = policy
    counts: collections.Counter[tuple[bool, str]] = collections.Counter()

    def decide(context: Any, operator: Any, *args: Any, **kwargs: Any) -> CheckpointPolicy:
        # A backend may come to other operators, or to more calls of one. That changes only what is kept.
        key = context.is_recompute, operator.name()
        counts[key] += 1
        said = decisions.get(key[1], ["PREFER_RECOMPUTE"])
        return CheckpointPolicy[said[(counts[key] - 1) % len(said)]]

    return create_selective_checkpoint_contexts(decide, allows_mutation)


class _Checkpoint(HigherOrderOperator):
    """An operator and not a function, so that AOTAutograd's cache takes the graph."""

    def __call__(self, body: Any, step: Any, *free: Any, policy: Policy | None = None) -> Any:
        options: Any = {"context_fn": functools.partial(_contexts_for, policy)} if policy else {}
        if _is_fusing():
            body.meta.update({"_checkpoint_context_fn": options["context_fn"]} if policy else {})
            return tag_activation_checkpoint(body, *free)
        run = current_run()
        if run is None or step is None:
            return _eager_checkpoint(body, *free, use_reentrant=False, **options)
        details = Checkpointing(*step)
        function = _Checkpointed(body, details, free)
        run.waiting.append((details.step, function.take))
        return _eager_checkpoint(function, *details.given, use_reentrant=details.places is not None, **options)


checkpoint = _Checkpoint("vartrack_checkpoint", cacheable=True)  # type: ignore[no-untyped-call]
