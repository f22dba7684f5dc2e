"""The steps of torch.autograd.Function.apply that call the user's code."""

from typing import Any

from torch import Tensor, no_grad
from torch.autograd import Function
from torch.autograd.function import FunctionCtx, _is_setup_context_defined


class Context(FunctionCtx):
    """What forward() and backward() see as `ctx`."""

    to_save: Any = ()
    dirty_tensors: Any = ()
    non_differentiable: Any = ()
    materialize_grads = True

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        return tuple(self.to_save)


def run_forward(cls: Any, context: Context, /, *args: Any, **kwargs: Any) -> Any:
    if not _is_setup_context_defined(cls.setup_context):
        return cls.forward(context, *args, **kwargs)
    output = cls.forward(*args, **kwargs)
    cls.setup_context(context, args, output)
    return output


def run_backward(cls: Any, context: Context, /, *gradients: Any) -> tuple[Any, ...]:
    backward = cls.backward if cls.vjp is Function.vjp else cls.vjp
    boxed = getattr(cls, "boxed_grads_call", False)
    result = backward(context, list(gradients)) if boxed else backward(context, *gradients)
    return result if isinstance(result, tuple) else (result,)


def run_unrecorded(cls: Any, context: Context, /, *args: Any, **kwargs: Any) -> Any:
    """A call that needs no gradient."""

    def finish(value: Any) -> Any:
        if not isinstance(value, Tensor) or any(value is dirty for dirty in context.dirty_tensors):
            return value
        if value.requires_grad:
            return value.detach()
        return value.view_as(value) if any(value is argument for argument in args) else value

    with no_grad():
        output = run_forward(cls, context, *args, **kwargs)
        return tuple([finish(item) for item in output]) if isinstance(output, tuple) else finish(output)
