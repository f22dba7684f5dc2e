"""Keeps an LSTM that is trained in eager's fused kernels, where AOTAutograd would unroll it over the sequence."""

import operator
from typing import Any

import torch
from torch.fx import GraphModule, Node

import vartrack._torch.operators  # noqa: F401


def _rewrite(node: Node) -> bool:
    args: Any = node.args
    # The form for packed sequences has a tensor in the second place.
    if len(args) != 9 or isinstance(args[1], Node):
        return False
    given, states, weights, has_biases, layers, rate, train, bidirectional, batch_first = args
    tensors, output = [given, *states, *weights], node.meta["example_value"][0]
    # The backward pass could repeat neither dropout nor autocast.
    drops = train and layers > 1 and rate != 0
    if drops or not output.requires_grad or any(each.meta["example_value"].dtype != output.dtype for each in tensors):
        return False
    graph = node.graph
    with graph.inserting_before(node):
        if batch_first:
            tensors[0] = graph.call_method("transpose", (given, 0, 1))
        fused = graph.call_function(
            torch.ops.vartrack.lstm.default, (tensors, has_biases, layers, train, bidirectional)
        )
        results = [graph.call_function(operator.getitem, (fused, place)) for place in range(3)]
        if batch_first:
            results[0] = graph.call_method("transpose", (results[0], 0, 1))
    for user in list(node.users):
        user.replace_all_uses_with(results[user.args[1]], propagate_meta=True)  # type: ignore[index]
        graph.erase_node(user)
    graph.erase_node(node)
    return True


def keep_lstms_fused(module: GraphModule) -> None:
    for each in module.modules():
        nodes = each.graph.find_nodes(op="call_function", target=torch.lstm) if isinstance(each, GraphModule) else []
        if [node for node in nodes if _rewrite(node)]:
            each.recompile()  # type: ignore[operator]
