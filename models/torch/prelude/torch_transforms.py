"""torch.func, rewritten over functions of flat tensors, which can become subgraphs."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._functorch.vmap import _process_batched_inputs
from torch.utils._pytree import _broadcast_to_and_flatten, tree_flatten, tree_unflatten

# It gives flat tensors, the transform's options, and what is needed to unflatten the results.
Body = Callable[..., tuple[Sequence[Tensor], Any, Any]]


def transform(name: str, body: Body, operands: Sequence[Tensor], examples: Sequence[Tensor]) -> tuple[Any, Any]:
    """The tracer makes a subgraph of `body` on tensors like `examples`, and a node of run_transform()."""
    _, options, layout = body(*examples)
    return run_transform(name, options, lambda *tensors: body(*tensors)[0], operands, ()), layout


def run_transform(name: str, options: Any, body: Any, operands: Sequence[Any], free: tuple[Any, ...]) -> Any:
    """A transform of torch.func over a subgraph, which gives a flat tuple."""

    def whole(*tensors: Any) -> Any:
        return tuple(body(*tensors, *free))

    def with_extras(*tensors: Any) -> Any:
        results = whole(*tensors)
        return results[0] if name == "grad" and options == 1 else results[:options], results[options:]

    everything = tuple(range(len(operands)))
    if name == "vmap":
        in_dims, out_dims, randomness, chunk_size = options
        return torch.vmap(whole, tuple(in_dims), tuple(out_dims), randomness, chunk_size=chunk_size)(*operands)
    if name == "jvp":
        return torch.func.jvp(whole, tuple(operands[: len(operands) // 2]), tuple(operands[len(operands) // 2 :]))
    if name == "vjp":
        outputs, pull, extras = torch.func.vjp(with_extras, *operands, has_aux=True)  # type: ignore[misc]
        token: Any = torch.empty(0, device="cpu")
        token.pull = pull
        return outputs, extras, token
    if name == "grad":
        gradients, (value, extras) = torch.func.grad_and_value(with_extras, everything, has_aux=True)(*operands)
        return gradients, value, extras
    return getattr(torch.func, name)(with_extras, everything, has_aux=True)(*operands)


def _example(batch: Tensor, dim: Any) -> Tensor:
    """A tensor like one member of the batch, which may have none."""
    return batch.select(dim, 0) if batch.size(dim) else batch.sum(dim, dtype=batch.dtype)


def vmap(func: Any, in_dims: Any, out_dims: Any, randomness: str, chunk_size: Any, /, *args: Any, **kwargs: Any) -> Any:
    _, dims, leaves, layout = _process_batched_inputs(in_dims, args, func)
    batched = [index for index, dim in enumerate(dims) if dim is not None]

    def body(*tensors: Tensor) -> Any:
        inner = list(leaves)
        for position, index in enumerate(batched):
            inner[index] = tensors[position]
        results, result_layout = tree_flatten(func(*tree_unflatten(inner, layout), **kwargs))
        result_dims: Any = _broadcast_to_and_flatten(out_dims, result_layout)
        options = tuple([dims[index] for index in batched]), tuple(result_dims), randomness, chunk_size
        return results, options, result_layout

    examples = [_example(leaves[index], dims[index]) for index in batched]
    return tree_unflatten(*transform("vmap", body, [leaves[index] for index in batched], examples))


def _differentiate(name: str, func: Any, argnums: Any, has_aux: bool, args: Any, kwargs: Any) -> Any:
    """The transform's flat results, and the layouts of the chosen arguments, the output and the extras."""
    positions = (argnums,) if isinstance(argnums, int) else argnums
    if len({position % len(args) for position in positions}) != len(positions):
        raise RuntimeError("argnums elements must be unique")
    leaves, layout = tree_flatten(args[argnums] if isinstance(argnums, int) else tuple([args[i] for i in argnums]))

    def body(*tensors: Tensor) -> Any:
        chosen, inner = tree_unflatten(tensors, layout), list(args)
        for order, position in enumerate(positions):
            inner[position] = chosen if isinstance(argnums, int) else chosen[order]
        result = func(*inner, **kwargs)
        output, extra = result if has_aux else (result, ())
        if (has_aux and not isinstance(result, tuple)) or (name == "grad" and not isinstance(output, Tensor)):
            raise RuntimeError("the function's result has another form than the transform takes")
        (outputs, output_layout), (extras, extra_layout) = tree_flatten(output), tree_flatten(extra)
        return [*outputs, *extras], len(outputs), (output_layout, extra_layout)

    results, layouts = transform(name, body, leaves, leaves)
    return results, layout, *layouts


def grad_and_value(func: Any, argnums: Any, has_aux: bool, args: Any, kwargs: Any) -> Any:
    (gradients, value, extras), layout, _, extra_layout = _differentiate("grad", func, argnums, has_aux, args, kwargs)
    return tree_unflatten(gradients, layout), (value, tree_unflatten(extras, extra_layout)) if has_aux else value


def _jacobian(name: str, func: Any, argnums: Any, has_aux: bool, args: Any) -> Any:
    (rows, extras), layout, output_layout, extra_layout = _differentiate(name, func, argnums, has_aux, args, {})
    jacobian = tree_unflatten([tree_unflatten(row, layout) for row in rows], output_layout)
    return (jacobian, tree_unflatten(extras, extra_layout)) if has_aux else jacobian


def jacrev(func: Any, argnums: Any = 0, *, has_aux: bool = False) -> Any:
    return lambda *args: jacobian("jacrev", func, argnums, has_aux, args)


def jacfwd(func: Any, argnums: Any = 0, has_aux: bool = False) -> Any:
    return lambda *args: jacobian("jacfwd", func, argnums, has_aux, args)


def jacobian(name: str, func: Any, argnums: Any, has_aux: bool, args: Any) -> Any:
    """What CPython runs at a break; the tracer takes _jacobian() in its place."""
    return getattr(torch.func, name)(func, argnums, has_aux=has_aux)(*args)


def jvp(func: Any, primals: Any, tangents: Any) -> Any:
    (flat_primals, layout), (flat_tangents, tangent_layout) = tree_flatten(primals), tree_flatten(tangents)
    if type(primals) is not tuple or layout != tangent_layout:
        raise RuntimeError("the primals and tangents do not match")

    def body(*tensors: Tensor) -> Any:
        outputs, output_layout = tree_flatten(func(*tree_unflatten(tensors, layout)))
        return outputs, None, output_layout

    (outputs, derivatives), output_layout = transform("jvp", body, [*flat_primals, *flat_tangents], flat_primals)
    return tree_unflatten(outputs, output_layout), tree_unflatten(derivatives, output_layout)


def vjp(func: Any, *primals: Any, has_aux: bool = False) -> Any:
    everything = tuple(range(len(primals)))
    results, layout, output_layout, extra_layout = _differentiate("vjp", func, everything, has_aux, primals, {})
    outputs, extras, token = results

    def pull(cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None) -> Any:
        return apply_vjp(token, (layout, output_layout), cotangents, retain_graph, create_graph)

    output = tree_unflatten(outputs, output_layout)
    return (output, pull, tree_unflatten(extras, extra_layout)) if has_aux else (output, pull)


def apply_vjp(token: Any, layouts: Any, cotangents: Any, retain_graph: bool, create_graph: bool | None) -> Any:
    """The token cannot leave the graph, so a break in here is one at the call of vjp()."""
    return _apply_vjp(token, layouts, cotangents, retain_graph, create_graph)


def _apply_vjp(token: Any, layouts: Any, cotangents: Any, retain_graph: bool, create_graph: bool | None) -> Any:
    flat, layout = tree_flatten(cotangents)
    if layout != layouts[1] or not retain_graph or create_graph is not None:
        raise NotImplementedError
    return tree_unflatten(pull_back(token, tuple(flat)), layouts[0])


def pull_back(token: Any, cotangents: Sequence[Tensor]) -> Any:
    with torch.autograd.set_multithreading_enabled(False):
        return token.pull(tuple(cotangents))


def try_pull_back(inputs: Any, token: Any, cotangents: Sequence[Tensor]) -> Any:
    return pull_back(token, cotangents)
