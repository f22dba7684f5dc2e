"""A pass of Inductor's that makes its CPU kernels refuse the indices that eager refuses.

Inductor counts every negative index from the end, though only subscripts do so in eager code. And its checks throw
from inside an OpenMP region, which aborts the process.
"""

import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch._inductor.custom_graph_pass import CustomGraphPass, get_hash_for_files
from torch.fx import Graph, GraphModule, Node

import vartrack._torch.operators  # noqa: F401
from vartrack._torch import private
from vartrack._torch.releases import newer

_SETTING = "post_grad_custom_post_pass"

aten = torch.ops.aten

_BY_DIMENSION = (aten.gather, aten.scatter, aten.scatter_add, aten.scatter_reduce)  # (tensor, dim, index, ...)
_BY_SUBSCRIPT = (aten.index, aten.index_put)  # (tensor, indices, ...)
# These have been decomposed into subscripts by now.
_REFUSING_NEGATIVES = (aten.index_select, aten.index_add, aten.index_copy, aten.index_reduce, aten.embedding)
_ASSERTIONS = (aten._assert_async.msg, aten._functional_assert_async.msg)
_RETRACING = ("scan", "map_impl", "auto_functionalized_v2")


def _packet(operator: object) -> object:
    return getattr(operator, "overloadpacket", None)


def _indices_of(node: Any) -> Iterator[tuple[Node, int, bool]]:
    """Each index, the dimension of the first argument that it runs over, and whether it may be negative."""
    packet = _packet(node.target)
    if packet is aten.embedding:
        yield node.args[1], 0, False
    elif packet in _BY_DIMENSION:
        yield node.args[2], node.args[1], False
    elif packet in _BY_SUBSCRIPT:
        given = [(index, dim) for dim, index in enumerate(node.args[1]) if index is not None]
        # With a mask among them, the whole operator is left to ATen.
        if all(index.meta["val"].dtype in (torch.int64, torch.int32) for index, _ in given):
            wraps = _packet(node.meta.get("original_aten")) not in _REFUSING_NEGATIVES
            yield from ((index, dim, wraps) for index, dim in given)


def _call(graph: Graph, operator: Any, *args: Any) -> Node:
    node = graph.call_function(operator, args)
    node.meta["val"] = operator(*(arg.meta["val"] if isinstance(arg, Node) else arg for arg in args))
    return node


def _keep_out_of_kernels(assertion: Node) -> None:
    assertion.meta["should_fallback"] = True


@functools.cache
def _check_operator() -> tuple[Any, torch.library.Library]:
    """The operator, and what keeps its rule for fakes registered."""
    library: Any = torch.library.Library("vartrack", "FRAGMENT")
    library.impl("check", lambda holds, message, token: torch.empty_like(token), "Meta")
    return torch.fx.node.has_side_effect(torch.ops.vartrack.check.default), library


def _keep_out_of_retraced_kernels(module: GraphModule) -> None:
    """Inductor traces the bodies of some operators again after this pass, which loses the marks on their nodes."""
    if not any(getattr(node.target, "__name__", "") in _RETRACING for node in module.graph.nodes):
        return
    for body in [each for each in module.modules() if each is not module and isinstance(each, GraphModule)]:
        for node in body.graph.nodes:
            if node.target in _ASSERTIONS and node.meta.get("should_fallback"):
                node.target, node.args = _check_operator()[0], (*node.args, node.args[0])[:3]
        body.recompile()


def _checked(graph: Graph, index: Node, tensor: Node, dim: int, wraps: bool) -> Node:
    """The index plus a zero that its assertion gives, so that no kernel can use it sooner."""
    size = tensor.meta["val"].shape[dim]
    if not isinstance(size, int):
        size = _call(graph, aten.sym_size.int, tensor, dim % tensor.meta["val"].dim())
    shifted = _call(graph, aten.add.Tensor, index, size) if wraps else index
    below, above = _call(graph, aten.lt.Scalar, shifted, 0), _call(graph, aten.ge.Scalar, index, size)
    any_bad = _call(graph, aten.any.default, _call(graph, aten.logical_or.default, below, above))
    good = _call(graph, aten.logical_not.default, any_bad)
    assertion = _call(graph, aten._functional_assert_async.msg, good, "index out of range", any_bad)
    _keep_out_of_kernels(assertion)
    return _call(graph, aten.add.Tensor, index, assertion)


class _CheckIndices(CustomGraphPass):
    def __init__(self, users_passes: tuple[Any, ...]) -> None:
        self._users_passes = users_passes

    def __call__(self, graph: Graph) -> None:
        for users_pass in self._users_passes:
            users_pass(graph)
        if graph.owning_module:
            _keep_out_of_retraced_kernels(graph.owning_module)
        for assertion in graph.find_nodes(op="call_function", target=aten._assert_async.msg):
            if assertion.all_input_nodes[0].meta["val"].is_cpu:
                _keep_out_of_kernels(assertion)
        # A backward graph only uses indices that its forward graph has accepted.
        if any(node.name.startswith("tangents") for node in graph.find_nodes(op="placeholder")):
            return
        known: dict[tuple[Node, str, bool], Node] = {}
        for node in list(graph.nodes):
            for index, dim, wraps in list(_indices_of(node)):
                tensor = node.args[0].meta["val"]
                # With one thread, the kernel's own check can throw.
                if tensor.is_cpu and tensor.dim() > 0 and (not wraps or torch.get_num_threads() > 1):
                    key = index, str(tensor.shape[dim]), wraps
                    if key not in known:
                        with graph.inserting_before(node), tensor.fake_mode:
                            known[key] = _checked(graph, index, node.args[0], dim, wraps)
                    _replace_index(node, dim, known[key])

    def uuid(self) -> Any:
        """None, which keeps a graph out of the caches, unless every pass has one."""
        others = [each.uuid() if isinstance(each, CustomGraphPass) else None for each in self._users_passes]
        return (get_hash_for_files((__file__,)), *others) if all(others) else None


def _replace_index(node: Any, dim: int, replacement: Node) -> None:
    if _packet(node.target) in _BY_SUBSCRIPT:
        node.update_arg(1, [replacement if place == dim else old for place, old in enumerate(node.args[1])])
    else:
        node.update_arg(1 if _packet(node.target) is aten.embedding else 2, replacement)


def with_index_checks(options: dict[str, Any]) -> dict[str, Any]:
    """The settings that add the pass after any that the user has set."""
    own = options.get(_SETTING, private("torch._inductor.config", _SETTING))
    return {_SETTING: _CheckIndices(newer("get_custom_graph_passes")(own))}
