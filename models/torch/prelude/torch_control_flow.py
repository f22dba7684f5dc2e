"""torch's operators of control flow, rewritten over functions of flat tensors, which can become subgraphs.

What is raised here is a graph break, and the user gets torch's own error from there.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._higher_order_ops.scan import wrap_combine_fn_flat
from torch.utils._pytree import tree_flatten, tree_unflatten

Function = Callable[..., Any]


def flat_branch(function: Function, operands: Sequence[Any]) -> tuple[Any, Any]:
    """The operator wants results that alias nothing."""
    leaves, layout = tree_flatten(function(*operands))
    return tuple([leaf.clone() for leaf in leaves]), layout


def unflatten(leaves: Sequence[Any], layout: Any) -> Any:
    return tree_unflatten(leaves, layout)


def copy_of(tensor: Tensor) -> Tensor:
    return tensor.clone()


class _Loop:
    """One call of a loop's operator, for models/torch/loops.cpp.

    step() takes the carried tensors and a row of each sliced one. It gives tensors, the carried ones first, and what
    finish() needs to make the call's result of the operator's.
    """

    def __init__(self, function: Function, carried: Sequence[Tensor], sliced: Sequence[Tensor], shared: Any) -> None:
        if type(shared) not in (tuple, list) or not all(isinstance(value, (Tensor, int)) for value in shared):
            raise TypeError("the additional inputs are not a sequence of tensors and ints")
        if any(len(tensor) != len(sliced[0]) or len(tensor) == 0 for tensor in sliced):
            raise ValueError("the inputs are empty, or differ in length")
        self._function, self._shared = function, shared
        # A function may close over a start, and the operator's inputs must not alias.
        self.carried = [tensor.clone() for tensor in carried]
        self.sliced = [tensor.contiguous() for tensor in sliced]
        self.shared = [value for value in shared if isinstance(value, Tensor)]

    def _call(self, tensors: Sequence[Tensor]) -> Any:
        return self._function(*tensors, *self._shared)

    def step(self, *tensors: Tensor) -> tuple[list[Tensor], Any]:
        leaves, layout = tree_flatten(self._call(tensors))
        rows = [leaf.contiguous() for leaf in leaves[len(self.carried) :] if leaf is not None]
        return leaves[: len(self.carried)] + rows, ([leaf is None for leaf in leaves], layout)

    def finish(self, results: Sequence[Tensor], form: Any) -> Any:
        remaining = iter(results)
        return tree_unflatten([None if is_none else next(remaining) for is_none in form[0]], form[1])


class Map(_Loop):
    def __init__(self, f: Function, xs: Sequence[Tensor], pos_args: Sequence[Any]) -> None:
        _Loop.__init__(self, f, (), xs, pos_args)


class Scan(_Loop):
    def __init__(self, combine_fn: Function, init: Any, xs: Any, additional_inputs: Any) -> None:
        _Loop.__init__(self, combine_fn, init, xs, additional_inputs)

    def _call(self, tensors: Sequence[Tensor]) -> Any:
        result = _Loop._call(self, tensors)
        # Only the function that scan() has wrapped gives a pair of trees.
        if getattr(self._function, "func", None) is not wrap_combine_fn_flat:
            return tuple(tree_flatten(result)[0])
        if len(result) != 2 or len(tree_flatten(result[0])[0]) != len(self.carried):
            raise ValueError("combine_fn does not give the next state and an output")
        return result


class AssociativeScan(_Loop):
    """step() takes two rows of each sliced tensor."""

    def __init__(self, combine_fn: Function, xs: Sequence[Tensor], additional_inputs: Any) -> None:
        # Of a single row, the operator would give its input back.
        _Loop.__init__(self, combine_fn, (), [tensor.clone() for tensor in xs], additional_inputs)

    def _call(self, tensors: Sequence[Tensor]) -> Any:
        result = _Loop._call(self, tensors)
        leaves, layout = tree_flatten(result)
        wanted = getattr(self._function, "keywords", {}).get("spec")
        if wanted is not None and layout != wanted:
            raise ValueError("combine_fn changes the structure of its arguments")
        return leaves if wanted is None else result


def check_pointwise(body: Any, tensors: Sequence[Any]) -> None:
    """associative_scan runs its function on many rows at once."""
    from torch.fx.experimental.proxy_tensor import make_fx

    for node in make_fx(lambda given: body.forward(*given))(list(tensors)).graph.nodes:
        operator = node.target
        if isinstance(operator, torch._ops.OpOverload) and torch.Tag.pointwise not in operator.tags:
            raise NotImplementedError(f"{operator} is not pointwise")


class WhileLoop(_Loop):
    """It carries an int as a tensor on the host."""

    def __init__(self, cond_fn: Function, body_fn: Function, carried: Any, additional: Any, /) -> None:
        self._cond_fn, self._are_ints = cond_fn, [type(value) is int for value in carried]
        _Loop.__init__(self, body_fn, self._packed(carried), (), additional)

    def _packed(self, values: Sequence[Any]) -> list[Tensor]:
        if [type(value) is int for value in values] != self._are_ints:
            raise TypeError("body_fn does not give what it takes")
        return [
            torch.full((), value, dtype=torch.int64, device="cpu") if type(value) is int else value for value in values
        ]

    def _unpacked(self, tensors: Sequence[Tensor]) -> list[Any]:
        return [tensor.item() if self._are_ints[place] else tensor for place, tensor in enumerate(tensors)]

    def test(self, *tensors: Tensor) -> Any:
        return self._cond_fn(*self._unpacked(tensors), *self._shared)

    def step(self, *tensors: Tensor) -> tuple[list[Tensor], Any]:
        leaves, layout = tree_flatten(self._call(self._unpacked(tensors)))
        return self._packed(leaves), layout

    def finish(self, results: Sequence[Tensor], form: Any) -> Any:
        # Where it records gradients, the operator gives the last rows of a stack whose height depends on data.
        if any(tensor.requires_grad for tensor in results):
            results = [tensor.clone() for tensor in results]
        return tree_unflatten(self._unpacked(results), form)
