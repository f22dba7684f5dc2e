"""Shape rules that `symbolic_trace` uses in the place of running a function or a leaf module."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn


def _embedding(module: nn.Embedding, input: Tensor) -> Tensor:
    return torch.empty(*input.shape, module.weight.shape[-1], dtype=module.weight.dtype, device="meta")


def _module_keeps_input(module: nn.Module, input: Tensor) -> Tensor:
    return input


def _relu(input: Tensor, inplace: bool = False) -> Tensor:
    if inplace:
        raise NotImplementedError("the rule does not cover inplace=True")
    return input


def _abs(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    if out is not None:
        raise NotImplementedError("the rule does not cover out=")
    return input.real if input.is_complex() else input


def _where(condition: Tensor, input: Any, other: Any) -> Tensor:
    tensors = [each for each in (condition, input, other) if isinstance(each, Tensor)]
    shape = torch.broadcast_tensors(*tensors)[0].shape
    return torch.empty(shape, dtype=torch.result_type(input, other), device="meta")


# A rule takes the call's arguments, with meta tensors for tensors and, for a module type, the module first.
manual_meta_overrides: dict[Any, Callable[..., Any]] = {
    nn.Embedding: _embedding,
    nn.LayerNorm: _module_keeps_input,
    nn.ReLU: _module_keeps_input,
    nn.functional.relu: _relu,
    torch.relu: _relu,
    torch.abs: _abs,
    torch.where: _where,
}
