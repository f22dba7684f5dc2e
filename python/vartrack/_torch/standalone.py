"""The private corners of torch and torch.fx that a standalone GraphModule needs."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.fx import Graph, GraphModule

# The functions with which a graph changes a mode, and those that read the mode.
MODE_READERS: dict[Any, Callable[..., Any]] = {
    torch._C._set_grad_enabled: torch.is_grad_enabled,
    torch.set_autocast_enabled: torch.is_autocast_enabled,
    torch.set_autocast_dtype: torch.get_autocast_dtype,
    torch.set_autocast_cache_enabled: torch.is_autocast_cache_enabled,
}


def _attach(module: nn.Module, root: nn.Module | None, path: str, value: Any) -> None:
    *parents, name = path.split(".")
    for parent in parents:
        if parent not in module._modules:
            module.add_module(parent, nn.Module())
        module, root = module.get_submodule(parent), root.get_submodule(parent) if root is not None else None
    if module is root:
        return
    if root is not None and name in root._buffers:
        module.register_buffer(name, value, persistent=name not in root._non_persistent_buffers_set)
    elif isinstance(value, torch.Tensor) and not isinstance(value, nn.Parameter):
        module.register_buffer(name, value, persistent=False)
    else:
        setattr(module, name, value)


def graph_module(
    name: str, graph: Graph, attributes: dict[str, Any], root: nn.Module | None, extras: dict[str, Any]
) -> GraphModule:
    """A module that shares the attributes, given by qualified name, with the root, and leaves the root as it is."""
    module = GraphModule({}, Graph(), name)
    module.training = root is None or root.training
    for path in sorted(attributes, key=lambda path: path.count(".")):
        _attach(module, root, path, attributes[path])
    graph._tracer_extras = extras
    module.graph = graph
    return module
