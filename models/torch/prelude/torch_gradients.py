"""Leaves and backward passes inside a graph: see models/torch/leaves.h and differentiation.h."""

from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import get_gradient_edge

# It begins as torch's own does, which programs and tests look for.
_FREED = "Trying to backward through the graph a second time. Pass retain_graph=True to the earlier call."

# --- What is traced in the place of torch's functions. Where one raises, CPython makes the call.


def make_variable(data: Tensor, requires_grad: bool = False) -> Tensor:
    if type(data) not in (Tensor, torch.nn.Parameter):
        raise TypeError
    return data.detach().requires_grad_(requires_grad)


def _listed(tensors: Any) -> Any:
    if tensors is None or isinstance(tensors, Tensor):
        return None if tensors is None else (tensors,)
    if type(tensors) not in (tuple, list) or not tensors:
        raise TypeError
    return tuple(tensors)


def _flow(outputs: Any, inputs: Any, seeds: Any, retains: bool | None, creates: bool, accumulates: bool) -> Any:
    retains = creates if retains is None else retains
    if type(retains) is not bool or type(creates) is not bool:
        raise TypeError
    return traced_gradients(_listed(outputs), _listed(inputs), _listed(seeds), retains, creates, accumulates)


def grad(
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> Any:
    if inputs is None or is_grads_batched or not only_inputs or (materialize_grads and allow_unused is False):
        raise NotImplementedError
    inputs, found = _flow(outputs, inputs, grad_outputs, retain_graph, create_graph, False)
    if materialize_grads:
        pairs = zip(inputs, found, strict=True)
        return tuple([torch.zeros_like(x, requires_grad=create_graph) if dx is None else dx for x, dx in pairs])
    if not allow_unused and any(gradient is None for gradient in found):
        raise RuntimeError
    return found


def backward(
    tensors: Any, grad_tensors: Any = None, retain_graph: Any = None, create_graph: bool = False, *, inputs: Any = None
) -> None:
    if create_graph:
        raise NotImplementedError
    leaves, found = _flow(tensors, inputs, grad_tensors, retain_graph, False, True)
    if inputs is not None and len({id(leaf) for leaf in leaves}) != len(leaves):
        raise NotImplementedError
    with torch.no_grad():
        for leaf, gradient in zip(leaves, found, strict=True):
            if gradient is not None and leaf.grad is None:
                leaf.grad = torch.empty_like(leaf).copy_(gradient)
            elif gradient is not None:
                leaf.grad.add_(gradient)


def tensor_backward(
    self: Tensor, gradient: Any = None, retain_graph: Any = None, create_graph: bool = False, inputs: Any = None
) -> None:
    backward(self, gradient, retain_graph, create_graph, inputs=inputs)


def traced_gradients(outputs: Any, inputs: Any, seeds: Any, retains: bool, creates: bool, accumulates: bool) -> Any:
    """The tracer makes a node of gradients(). Without `inputs` it takes all the leaves."""
    inputs = inputs or tuple([node.variable for node in _below(map(_node_of, outputs)) if hasattr(node, "variable")])
    return inputs, gradients(outputs, inputs, seeds, retains, creates)


# --- Nodes.


def gradients(outputs: Any, inputs: Any, seeds: Any, retains: bool, creates: bool) -> Any:
    # A backend's modes belong to the thread.
    with torch.autograd.set_multithreading_enabled(False):
        return torch.autograd.grad(outputs, inputs, seeds, retains, creates, allow_unused=True)


class _Leaf(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, data: Tensor, anchor: Tensor) -> Tensor:
        ctx.set_materialize_grads(False)
        return data.detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None) -> Any:
        return None, gradient


def join_leaf(data: Tensor, anchor: Tensor) -> Any:
    with torch.enable_grad():
        return _Leaf.apply(data, anchor)  # type: ignore[no-untyped-call]


# --- Around the graph.


def _hollow(dtype: torch.dtype, device: torch.device, sizes: Sequence[int]) -> Tensor:
    return torch.empty_strided(sizes, [0] * len(sizes), dtype=dtype, device=device)


def new_anchor(cls: type[Tensor], dtype: torch.dtype, device: torch.device, *sizes: int) -> Tensor:
    with torch._C.DisableTorchFunction(), torch._C._InferenceMode(False):
        return Tensor._make_subclass(cls, _hollow(dtype, device, sizes), True)


def anchor_for(tensor: Tensor) -> Any:
    """The edge to the tensor outlasts its flag."""
    with torch._C.DisableTorchFunction(), torch._C._InferenceMode(False):
        try:
            return join_leaf(_hollow(tensor.dtype, tensor.device, tensor.shape), tensor.requires_grad_())
        finally:
            tensor.requires_grad_(False)


def fill_anchor(anchor: Tensor, data: Tensor, requires_grad: bool) -> Tensor:
    with torch._C.DisableTorchFunction():
        anchor.data = data
        return anchor.requires_grad_(requires_grad)


def link_versions(leaf: Tensor, data: Tensor, *results: Tensor) -> None:
    """The graph has saved the data, whose version a write to the leaf does not change."""
    with torch._C.DisableTorchFunction():
        version = leaf._version

        def pass_on_write(_: Any) -> None:
            if leaf._version != version:
                torch.autograd.graph.increment_version(data)

        for node in {result.grad_fn for result in results} - {None}:
            node.register_prehook(pass_on_write)  # type: ignore[union-attr]


class _Freed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, result: list[Tensor], *below: Tensor) -> Tensor:
        return result[0].detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        raise RuntimeError(_FREED)


def with_freed_histories(compiled: Any, results: Sequence[int], below: Sequence[int]) -> Callable[..., Any]:
    def run(*inputs: Any) -> Any:
        outputs, edges = list(compiled(*inputs)), [inputs[place] for place in below]
        with torch.enable_grad():
            for place in results:
                outputs[place] = _Freed.apply([outputs[place]], *edges)  # type: ignore[no-untyped-call]
        return outputs

    return run


# --- Guards.


def is_unwatched(tensor: Any) -> bool:
    is_plain = not tensor.is_leaf or getattr(tensor, "grad_dtype", tensor.dtype) == tensor.dtype
    return is_plain and not tensor._backward_hooks


def _hook_count(register: Callable[..., Any]) -> int:
    with register(print) as handle:
        return len(handle.hooks_dict_ref()) - 1


def accumulates_unwatched(tensor: Any) -> bool:
    if not is_unwatched(tensor) or tensor._post_accumulate_grad_hooks:
        return False
    if not tensor.requires_grad:
        return True
    # The node that accumulates lives only while somebody holds it, and a new one has no hooks.
    mark = object()
    _node_of(tensor).metadata[mark] = True
    node = _node_of(tensor)
    if not node.metadata.pop(mark, False):
        return True
    # Those that DistributedDataParallel adds are written in C++, and do not show.
    is_distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
    return not (is_distributed or _hook_count(node.register_hook) or _hook_count(node.register_prehook))


# --- Rehearsals.


def rehearse(question: Callable[..., Any], module: Any, inputs: Sequence[Any]) -> Any:
    histories = [getattr(value, "grad_fn", None) for value in inputs]
    # A graph takes a float that varies out of a tensor.
    given = [SimpleNamespace(item=lambda x=x: x) if isinstance(x, float | torch.SymFloat) else x for x in inputs]
    args = module.forward(*given)
    if histories != [getattr(value, "grad_fn", None) for value in inputs]:
        raise RuntimeError("the graph changes an input's autograd history")
    return question(inputs, *args)


def _node_of(tensor: Tensor) -> Any:
    return get_gradient_edge(tensor).node if tensor.grad_fn is None else tensor.grad_fn


def _below(roots: Iterable[Any], ends: Any = ()) -> dict[Any, None]:
    """The autograd nodes from these down to, and with, the ends."""
    found, pending = dict[Any, None](), list(roots)
    while pending:
        if (node := pending.pop()) is not None and node not in found:
            found[node] = None
            pending += [] if node in ends else [lower for lower, _ in node.next_functions]
    return found


def _places_by_node(inputs: Sequence[Any]) -> dict[Any, int]:
    return {_node_of(value): place for place, value in enumerate(inputs) if getattr(value, "requires_grad", False)}


def try_gradients(inputs: Any, outputs: Any, targets: Any, seeds: Any, retains: bool, creates: bool) -> Any:
    """The places of the inputs below the outputs, and the gradients of the targets or else of those inputs."""
    places = _places_by_node(inputs)
    reached = sorted(places[node] for node in _below(map(_node_of, outputs), places) if node in places)
    return reached, gradients(outputs, targets or [inputs[place] for place in reached], seeds, retains, creates)


def _has_lost_tensors(node: Any) -> bool:
    names = [name.removeprefix("_raw") for name in dir(node) if name.startswith("_raw_saved_")]
    try:
        for name in ["saved_tensors"] if hasattr(type(node), "saved_tensors") else names:
            getattr(node, name)
    except RuntimeError:
        return True
    return False


def find_freed(inputs: Any, results: Any, roots: Any) -> Any:
    """Which results cannot be differentiated again, and the places of the inputs below those."""
    places = _places_by_node(inputs)
    passed = _below(map(_node_of, roots), places).keys() - places.keys()
    lost = set(filter(_has_lost_tensors, passed))
    are_freed = [not lost.isdisjoint(_below([_node_of(result)], lost)) for result in results]
    tops = [_node_of(result) for result, is_freed in zip(results, are_freed, strict=True) if is_freed]
    if not places.keys().isdisjoint(_below(tops, passed)):
        raise RuntimeError("a backward pass has freed a part of the history of a tensor that outlives the graph")
    return [places[node] for node in _below(tops, places) if node in places], are_freed
