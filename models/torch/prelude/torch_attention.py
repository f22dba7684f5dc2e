"""Indexing in the functions of positions that flex_attention and the builders of masks are given."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves


def call_gathering(mode: Any, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
    """For torch's TransformGetItemToIndex: indexing with scalar tensors gathers, and does not read their values."""
    indices: list[Any] = tree_leaves(args[1]) if func is Tensor.__getitem__ else [None]
    if not all(isinstance(index, (Tensor, int)) for index in indices):
        return func(*args, **(kwargs or {}))
    table = args[0]
    tensors = [
        index if isinstance(index, Tensor) else torch.full((), index, dtype=torch.int64, device=table.device)
        for index in indices
    ]
    if table.requires_grad and torch.is_grad_enabled():
        return gather_with_gradient(table, tensors)
    return torch.ops.aten.index(table, tensors)


def gather_with_gradient(table: Tensor, indices: Sequence[Tensor]) -> Any:
    """A node calls this. Its backward pass is an operator that can be batched, and that attention's kernels know."""
    from torch._dynamo._trace_wrapped_higher_order_op import mod_index

    return mod_index(table, list(indices))


class _Gathering(TorchFunctionMode):
    __torch_function__ = call_gathering


def call_modifier(function: Callable[..., Any], *scalars: Tensor) -> Any:
    with _Gathering():
        return function(*scalars)
