"""Keeps an LSTM that is trained in eager's fused kernels, where AOTAutograd would unroll it over the sequence."""

import functools
import operator
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

import vartrack._torch.operators  # noqa: F401


def _blank_lstm(tensors: list[Tensor], has_biases: bool, layers: int, train: bool, bidirectional: bool) -> Any:
    given, hidden, cell = tensors[:3]
    output = given.new_empty((*given.shape[:2], hidden.shape[2] * (1 + bidirectional)))
    return output, hidden.new_empty(hidden.shape), cell.new_empty(cell.shape)


def _keep_lstm_inputs(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    ctx.save_for_backward(*inputs[0])
    ctx.settings = inputs[1:]


def _differentiate_lstm(ctx: Any, *gradients: Tensor) -> tuple[Any, ...]:
    return torch.ops.vartrack.lstm_backward(gradients, ctx.saved_tensors, *ctx.settings), *[None] * len(ctx.settings)


@functools.cache
def _traceable_lstm() -> tuple[Any, torch.library.Library]:
    """The operator, and what keeps its rules registered. They take milliseconds, which few processes should pay."""
    library: Any = torch.library.Library("vartrack", "FRAGMENT")
    library.impl("lstm", _blank_lstm, "Meta")
    library.impl("lstm_backward", lambda _, tensors, *rest: [each.new_empty(each.shape) for each in tensors], "Meta")
    torch.library.register_autograd("vartrack::lstm", _differentiate_lstm, setup_context=_keep_lstm_inputs, lib=library)
    return torch.ops.vartrack.lstm.default, library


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
        fused = graph.call_function(_traceable_lstm()[0], (tensors, has_biases, layers, train, bidirectional))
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
