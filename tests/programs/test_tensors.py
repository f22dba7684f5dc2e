"""Beyond dense tensors and ATen: custom operators, `cond`, subclasses, NumPy, and meta and sparse tensors."""

import gc

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from harness import case
from harness.values import ramp


@case(min_runs=3, max_graphs=2)
def test_custom_ops_stay_opaque_and_run_once_per_call(compile):
    calls = []

    @torch.library.custom_op("vartrack_tests::sine", mutates_args=(), schema="(Tensor x) -> Tensor")
    def sine(x):
        calls.append(len(x))
        return torch.from_numpy(np.sin(x.numpy(force=True)))

    @torch.library.custom_op("vartrack_tests::count", mutates_args=("total",), schema="(Tensor(a!) total) -> ()")
    def count(total):
        total.add_(1)

    sine.register_fake(lambda x: torch.empty_like(x))
    sine.register_autograd(lambda ctx, grad: grad * 7)
    # The library of an earlier run takes the operator out of torch.ops when it dies, which would fail a guard.
    gc.collect()

    def f(x, total):
        count(total)
        return sine(x * 2) + torch.ops.vartrack_tests.sine(x) + total

    f, total, inputs = compile(f), torch.zeros(()), [ramp(n, grad=True) for n in (2, 3, 4)]
    for x in inputs:
        f(x, total).sum().backward()
    return [x.grad for x in inputs], total, calls


@case(min_runs=2)
def test_tensor_subclass_overrides_an_operator(compile):
    class Saturating(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            result = super().__torch_function__(func, types, args, kwargs or {})
            return result.clamp(-1, 1) if func is torch.add else result

    f = compile(lambda x: (torch.add(x, x) * 3, isinstance(x * 2, Saturating)))
    return f(ramp(5).as_subclass(Saturating)), f(ramp(5))


@case(min_runs=2, max_graphs=1)
def test_cond_takes_both_branches_in_one_graph(compile):
    layer = nn.Linear(3, 3).requires_grad_(False)
    f = compile(lambda x: torch.cond(x.sum() > 0, lambda x: layer(x), lambda x: x.cos(), (x * 2,)))
    return f(ramp(3) + 1), f(ramp(3) - 1)


@case(min_runs=2)
def test_numpy_scalars_are_arguments(compile):
    f = compile(lambda x, scale, count: x[:count] * scale / np.sqrt(x.shape[0]))
    return f(ramp(4), np.float32(0.5), np.int64(2)), f(ramp(4), np.float32(3), np.int64(3))


@case(min_runs=2, max_graphs=1)
def test_numpy_arrays_go_in_and_come_out(compile):
    def f(x, mean):
        centred = x - torch.from_numpy(mean * 2)
        return centred, np.abs(centred.numpy()).max(axis=0)

    f, mean = compile(f), np.arange(3, dtype=np.float32)
    before = f(ramp(2, 3), mean)
    mean += 1
    return before, f(ramp(2, 3), mean)


@case(whole=False, min_runs=2)
def test_meta_tensors_give_shapes_without_data(compile):
    f = compile(lambda x, weight: F.embedding(x, weight).relu().flatten(1))
    tokens, weight = torch.tensor([[0, 2, 1]]), ramp(3, 4)
    meta = f(tokens.to("meta"), weight.to("meta"))
    return meta.device, tuple(meta.shape), meta.dtype, f(tokens, weight)


@case(whole=False, min_runs=2)
def test_sparse_inputs_leave_dense_ones_compiled(compile):
    f, dense = compile(lambda adjacency, x: (adjacency @ (x * 2)).relu()), torch.eye(3).roll(1, 0)
    return [f(adjacency, ramp(3, 2)) for adjacency in (dense, dense.to_sparse(), dense.T.to_sparse(), dense)]
