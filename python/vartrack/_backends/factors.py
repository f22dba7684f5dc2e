"""Rewrites the operators that take a factor which varies, for a backend built on AOTAutograd.

That takes `alpha=`, `value=`, dropout's rate and the numbers of foreach operators only as constants. Here they become
tensors, in forms that round as the originals do on the CPU, so that a schedule of rates compiles once.
"""

import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

import vartrack._torch.operators  # noqa: F401

_DROPOUTS = torch.dropout, torch.dropout_, torch.feature_dropout, torch.feature_dropout_


def _tensor_of(node: Any) -> torch.Tensor | None:
    value = node.meta.get("example_value") if isinstance(node, Node) else None
    return value if isinstance(value, torch.Tensor) else None


def _is_varying_float(value: Any) -> bool:
    return isinstance(value, Node) and value.op == "call_method" and value.target == "item"


def _as_tensor(graph: Graph, number: Any, dtype: torch.dtype) -> Node:
    """Torch pins any float that it has not itself seen an operator take as a tensor."""
    one = graph.call_function(torch.ones, ((),), {"dtype": dtype, "device": "cpu"})
    return graph.call_method("mul", (one, number))


def _listed(value: Any, count: int = 1) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value] * count


class _Call:
    """A node of an operator, whose operands may be lists. New nodes go before it."""

    def __init__(self, node: Node, name: str) -> None:
        self.node, self.name = node, name
        self.is_foreach = name.startswith("_foreach_")
        self.targets = _listed(node.args[0])
        self._converted: dict[tuple[Any, torch.dtype], Node] = {}

    def holds_floats(self, operands: Any) -> bool:
        """A result with no dimensions would take its dtype from the factor, unless that can have the same."""
        tensors = [_tensor_of(each) for operand in operands for each in _listed(operand)]
        return all(
            tensor is not None and tensor.is_floating_point() and (tensor.dim() > 0 or tensor.dtype.itemsize >= 4)
            for tensor in tensors
        )

    def _factor(self, factor: Any, dtype: torch.dtype) -> Node:
        graph = self.node.graph
        if _tensor_of(factor) is not None:
            return graph.call_method("to", (factor, dtype))
        return _as_tensor(graph, factor, dtype)

    def _working_dtypes(self) -> list[torch.dtype]:
        tensors = [_tensor_of(target) for target in self.targets]
        return [
            torch.float64 if each is not None and each.dtype == torch.float64 else torch.float32 for each in tensors
        ]

    def factors(self, given: Any) -> Any:
        """As tensors of the precision in which the operator computes, one for each target."""
        keys = list(zip(_listed(given, len(self.targets)), self._working_dtypes(), strict=True))
        for key in keys:
            if key not in self._converted:
                self._converted[key] = self._factor(*key)
        factors = [self._converted[key] for key in keys]
        return factors if self.is_foreach else factors[0]

    def product(self, operand: Any, given: Any) -> Any:
        graph = self.node.graph
        pairs = zip(_listed(operand), self._working_dtypes(), _listed(self.factors(given)), strict=True)
        products = [graph.call_method("mul", (graph.call_method("to", (each, dtype)), by)) for each, dtype, by in pairs]
        return products if self.is_foreach else products[0]

    def become(self, name: str, *args: Any, **kwargs: Any) -> None:
        node = self.node
        owner = torch.Tensor if node.target is getattr(torch.Tensor, self.name, None) else torch
        target = name if node.op == "call_method" else getattr(owner, name)
        # The graph looks its nodes up by their targets.
        node.graph._find_nodes_lookup_table.remove(node)
        node.target, node.args, node.kwargs = target, args, kwargs
        node.graph._find_nodes_lookup_table.insert(node)


def _add(call: _Call, first: Any, second: Any, factor: Any, sign: int = 1) -> bool:
    """addcmul fuses the product with the sum, as add does."""
    if call.is_foreach != isinstance(second, (list, tuple)):
        return False
    name = call.name.replace("add", "addcmul").replace("sub", "addcmul")
    call.become(name, first, second, call.factors(factor), value=sign)
    return True


def _subtract(call: _Call, first: Any, second: Any, factor: Any) -> bool:
    return _add(call, first, second, factor, -1)


def _add_product(call: _Call, first: Any, second: Any, third: Any, factor: Any) -> bool:
    """Widening an operand would widen the result, unless that goes into the first."""
    dtypes = {tensor.dtype for each in call.targets if (tensor := _tensor_of(each)) is not None}
    if not call.name.endswith("_") and not dtypes <= {torch.float32, torch.float64}:
        return False
    call.become(call.name, first, call.product(second, factor), third)
    return True


def _take_tensors(call: _Call, *arguments: Any) -> bool:
    call.become(call.name, *arguments[:-1], call.factors(arguments[-1]))
    return True


# By operator: the number of its operands, the name of the factor that follows them, and the rewrite.
_FORMS: dict[str, list[tuple[int, str | None, Callable[..., bool]]]] = {
    "add": [(2, "alpha", _add)],
    "sub": [(2, "alpha", _subtract)],
    "addcmul": [(3, "value", _add_product)],
    "addcdiv": [(3, "value", _add_product)],
    "lerp": [(2, None, _take_tensors)],
    "_foreach_add": [(2, "alpha", _add), (1, None, _take_tensors)],
    "_foreach_sub": [(2, "alpha", _subtract), (1, None, _take_tensors)],
    "_foreach_mul": [(1, None, _take_tensors)],
    "_foreach_div": [(1, None, _take_tensors)],
    "_foreach_lerp": [(2, None, _take_tensors)],
    "_foreach_addcmul": [(3, "value", _add_product), (3, None, _add_product)],
    "_foreach_addcdiv": [(3, "value", _add_product), (3, None, _add_product)],
}


def _name_of(node: Node) -> str:
    if node.op == "call_method":
        return str(node.target)
    name = getattr(node.target, "__name__", "")
    known = node.op == "call_function" and name.removesuffix("_") in _FORMS
    return name if known and node.target in (getattr(torch, name, None), getattr(torch.Tensor, name, None)) else ""


def _drop_at_any_rate(node: Node, place: int) -> bool:
    graph, name = node.graph, getattr(node.target, "__name__", "")
    tensor, rate, trains = node.args
    if not trains or not _is_varying_float(rate):
        return False
    with graph.inserting_before(node):
        given = graph.call_method("detach", (tensor,)), _as_tensor(graph, rate, torch.float64)
        noise = graph.call_function(torch.ops.vartrack.dropout_noise.default, (*given, "feature" in name, place))
        product = graph.call_method("mul_" if name.endswith("_") else "mul", (tensor, noise))
    node.replace_all_uses_with(product, propagate_meta=True)
    graph.erase_node(node)
    return True


def _rewrite(node: Node, place: int) -> bool:
    if node.target in _DROPOUTS and len(node.args) == 3:
        return _drop_at_any_rate(node, place)
    name = _name_of(node)
    for count, keyword, rewrite in _FORMS.get(name.removesuffix("_"), ()):
        if list(node.kwargs) != ([keyword] if keyword else []) or len(node.args) != count + (not keyword):
            continue
        factor = node.kwargs[keyword] if keyword else node.args[-1]
        if not (any(map(_is_varying_float, _listed(factor))) or (keyword and _tensor_of(factor) is not None)):
            continue
        call = _Call(node, name)
        with node.graph.inserting_before(node):
            return call.holds_floats(node.args[:count]) and rewrite(call, *node.args[:count], factor)
    return False


def make_factors_tensors(module: GraphModule) -> None:
    places = itertools.count()
    for each in module.modules():
        if isinstance(each, GraphModule) and [node for node in list(each.graph.nodes) if _rewrite(node, next(places))]:
            each.recompile()
