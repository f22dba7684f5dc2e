"""How a compiled graph is called: all that AOTAutograd's wrappers do, for the graphs that need only the usual.

The forward code gives the new values of the `copied` inputs, then the graph's outputs, then the hidden bases of those,
and last what it saves. The backward code takes the saved numbers, the saved tensors and the gradients, in one list.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

Code = Callable[..., Any]

_set_grad_enabled = torch._C._set_grad_enabled
_saving_hooks = torch._C._autograd._top_saved_tensors_default_hooks


def restrided(tensor: Tensor, strides: tuple[int, ...]) -> Tensor:
    if all(size < 2 or a == b for size, a, b in zip(tensor.shape, tensor.stride(), strides, strict=True)):
        return tensor
    # Torch refuses to write along a dimension that is expanded.
    once = tensor[tuple(slice(1 if stride == 0 else None) for stride in strides)]
    return once.new_empty_strided(once.shape, strides).copy_(once).expand_as(tensor)


class Alias(NamedTuple):
    """An output that is made anew, so that autograd knows it for a view."""

    place: int
    of_input: bool
    base: int  # Among the inputs, or among the outputs and their hidden bases.
    requires_grad: bool
    steps: Any  # The views that lead to it; none if it is the base itself; None if they depend on sizes.

    def of(self, base: Tensor, like: Tensor) -> Tensor:
        if self.steps is None:
            view = base.as_strided(like.shape, like.stride(), like.storage_offset())
        else:
            view = torch._C._functionalization.apply_view_meta_sequence(base, self.steps) if self.steps else base
        return view.detach() if view.requires_grad and not self.requires_grad else view


class Tangent(NamedTuple):
    slot: int
    layout: torch.memory_format | tuple[int, ...] | None  # Or the strides; None for any.

    def fit(self, gradient: Tensor) -> Tensor:
        layout = self.layout
        if layout is None:
            return gradient
        # Kernels read the memory as it is, and a tensor of zeros has none.
        if gradient._is_zerotensor():
            gradient = torch.zeros(gradient.shape, dtype=gradient.dtype, device=gradient.device)
        gradient = gradient.resolve_conj().resolve_neg() if gradient.is_conj() or gradient.is_neg() else gradient
        if not isinstance(layout, tuple):
            return gradient.contiguous(memory_format=layout)
        return gradient if gradient.stride() == layout else restrided(gradient, layout)


class Training(NamedTuple):
    detached: tuple[int, ...]  # Inputs that get no gradient.
    constants: tuple[int, ...]  # Slots that have none.
    unsafe_views: tuple[int, ...]
    tangents: tuple[Tangent, ...]
    slot_count: int
    saved_count: int
    unchecked_count: int  # The last of the saved tensors, whose versions may change.
    number_count: int
    is_deterministic: bool


class Convention(NamedTuple):
    written: tuple[int, ...]
    copied: tuple[int, ...]
    output_count: int
    aliases: tuple[Alias, ...]
    training: Training | None
    has_autocast: bool
    may_record: bool  # The code would record history if grad stayed on.

    def bind(self, forward: Code, backward: Callable[[], Code]) -> Code:
        run = _without_autocast(forward) if self.has_autocast else forward
        if self.training:
            run = _recording(self, self.training, run, backward)
        elif self.may_record:
            run = _without_grad(run)
        return _finishing(self, run) if self.written or self.copied or self.aliases else run


def _without_autocast(code: Code) -> Code:
    def run(*inputs: Any) -> Any:
        with torch._C._DisableAutocast():
            return code(*inputs)

    return run


def _without_grad(code: Code) -> Code:
    def run(*inputs: Any) -> Any:
        try:
            _set_grad_enabled(False)
            return code(*inputs)
        finally:
            _set_grad_enabled(True)

    return run


def _finishing(convention: Convention, code: Code) -> Code:
    written, copied, count, aliases = convention[:4]

    def run(*inputs: Any) -> Any:
        if written:
            torch._C._increment_version([inputs[place] for place in written])
        results = code(*inputs)
        for place, value in zip(copied, results, strict=False):
            target = inputs[place]
            (target.detach() if target.is_leaf and target.requires_grad else target).copy_(value)
        outputs = list(results[len(copied) :])
        for alias in aliases:
            base, like = (inputs if alias.of_input else results[len(copied) :])[alias.base], outputs[alias.place]
            outputs[alias.place] = alias.of(_shown(base), _shown(like))
        return outputs[:count]

    return run


def _shown(value: Any) -> Any:
    return value[0] if type(value) is list else value


def _unpacked(tensor: Tensor, layout: tuple[torch.Size, torch.device, tuple[int, ...]]) -> Tensor:
    """A hook for saved tensors need not keep their strides."""
    if (tensor.shape, tensor.device) != layout[:2]:
        raise RuntimeError(f"A saved tensor of {layout[0]} on {layout[1]} has come back from its hook as another.")
    return restrided(tensor, layout[2])


def _recording(convention: Convention, training: Training, forward: Code, backward: Callable[[], Code]) -> Code:
    detached, constants, unsafe_views, tangents, slot_count, _, unchecked_count, number_count, _ = training
    hidden = [len(convention.copied) + alias.place for alias in convention.aliases]

    dtypes: list[torch.dtype] = []

    class CompiledFunction(torch.autograd.Function):
        takes_inputs = True  # For vartrack._gradients: its arguments are the graph's inputs.
        boxed_grads_call = True

        @staticmethod
        def forward(ctx: Any, *inputs: Any) -> Any:
            results = forward(*inputs)
            outputs, end = list(results[:slot_count]), len(results) - number_count
            # A view would keep its base's node alive, and that may be this one.
            saved = [each.detach() if each._is_view() else each for each in results[slot_count:end]]
            checked = len(saved) - unchecked_count
            ctx.save_for_backward(*saved[:checked])
            dtypes[:] = dtypes or [each.dtype for each in saved[:checked]]
            ctx.layouts = (
                [(each.shape, each.device, each.stride()) for each in saved[:checked]] if _saving_hooks(False) else None
            )
            ctx.unchecked, ctx.numbers = saved[checked:], results[end:]
            for slot in unsafe_views:
                outputs[slot] = torch.ops.aten._unsafe_view(outputs[slot], outputs[slot].shape)
            for slot in hidden:
                outputs[slot] = [outputs[slot]]  # Autograd does not look into a list.
            ctx.mark_non_differentiable(*[outputs[slot] for slot in constants if isinstance(outputs[slot], Tensor)])
            ctx._materialize_non_diff_grads = False
            return tuple(outputs)

        @staticmethod
        def backward(ctx: Any, *given: Any) -> Any:
            if torch.are_deterministic_algorithms_enabled() and not training.is_deterministic:
                raise RuntimeError("The graph was compiled before torch.use_deterministic_algorithms(True) was called.")
            gradients: Any = given[0] if type(given[0]) is list else list(given)
            saved = ctx.saved_tensors
            if [each.dtype for each in saved] != dtypes:
                raise RuntimeError("A tensor that was saved for the backward pass has got another dtype since.")
            saved = saved if ctx.layouts is None else map(_unpacked, saved, ctx.layouts)
            args = [
                *ctx.numbers,
                *saved,
                *ctx.unchecked,
                *[each.fit(gradients[each.slot]) for each in tangents],
            ]
            # The code frees each tensor as soon as it can.
            gradients.clear()
            del saved
            ctx.maybe_clear_saved_tensors()
            with torch._C._DisableAutocast():
                return tuple(backward()(args))

    apply: Code = super(torch.autograd.Function, CompiledFunction).apply
    if not torch.is_grad_enabled():
        apply = torch.enable_grad()(apply)
    return functools.partial(_detaching, apply, detached) if detached else apply


def _detaching(code: Code, places: tuple[int, ...], *inputs: Any) -> Any:
    given = list(inputs)
    for place in places:
        given[place] = given[place].detach()
    return code(*given)
