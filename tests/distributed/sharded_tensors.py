"""DTensors, functional collectives and sharded modules against eager. It needs examples/ on the path."""

import copy

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as collectives
from loopback import WORLD_SIZE, launch
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor

import vartrack


def check(f, batches, backend, most_graphs):
    """Each batch is a tensor, with which `f` is run forward and backward."""
    vartrack.reset()
    compiled = vartrack.compile(f, backend=backend, fullgraph=True)
    for batch in batches:
        outcomes = []
        for function in (f, compiled):
            x = batch.detach().clone().requires_grad_()
            result, *facts = function(x)
            whole = result.full_tensor() if isinstance(result, DTensor) else result + 0
            whole.square().sum().backward()
            gradient = x.grad.full_tensor() if isinstance(x, DTensor) else x.grad
            outcomes.append((whole, gradient, [getattr(result, "placements", None), *facts]))
        torch.testing.assert_close(outcomes[1][:2], outcomes[0][:2])
        assert outcomes[1][2] == outcomes[0][2], outcomes
    assert 1 <= vartrack.stats().graphs <= most_graphs, vartrack.stats()


def check_tensors(mesh, rank, backend):
    weight = distribute_tensor(torch.arange(16.0).view(4, 4), mesh, [Shard(1)])

    def from_local(x):
        whole = DTensor.from_local(x, mesh["row"], [Shard(0)]).redistribute(placements=[Replicate()])
        product = whole @ weight
        (placement,) = product.placements
        facts = placement.is_shard(), placement == Shard(1), placement.dim, isinstance(placement, Partial)
        return product.to_local() * mesh.size(), facts, product.shape, product.device_mesh.ndim, mesh.get_local_rank()

    def reduced(x):
        gathered = collectives.all_to_all_single_autograd(x.t().contiguous() * 2, None, None, mesh)
        return (gathered + collectives.all_reduce(x.detach().sum(), "sum", dist.group.WORLD),)

    local = [torch.full((rows, 4), rank + 1.0) for rows in (2, 3, 4)]
    check(from_local, local, backend, 2)
    check(reduced, local, backend, 2)
    grids = [torch.arange(rows * 4.0).view(rows, 4) for rows in (4, 6, 8)]
    check(lambda x: ((x * 2).sum(0),), [distribute_tensor(x, mesh, [Shard(0)]) for x in grids], backend, 2)
    placed = [distribute_tensor(grids[0], mesh, [each]) for each in (Shard(0), Shard(1), Replicate(), Shard(0))]
    check(lambda x: (x.sum(0), x.placements), placed, backend, 3)


def check_sharded_modules(mesh, rank, backend):
    def compile(target):
        return vartrack.compile(target, backend=backend, fullgraph=True)

    def shard(target):
        return fully_shard(target, mesh=mesh)

    def in_place(block):
        block._compiled_call_impl = compile(block._call_impl)
        return shard(block)

    torch.manual_seed(0)
    blocks = [nn.Sequential(nn.Linear(4, 4), nn.Tanh()) for _ in range(10)]
    arrangements = [
        lambda blocks: shard(nn.Sequential(*map(shard, blocks))),
        lambda blocks: shard(nn.Sequential(*[shard(compile(block)) for block in blocks])),
        lambda blocks: shard(nn.Sequential(*[compile(shard(block)) for block in blocks])),
        lambda blocks: shard(nn.Sequential(*map(in_place, blocks))),
        lambda blocks: shard(nn.Sequential(*shard([compile(block) for block in blocks]))),
        lambda blocks: compile(shard(nn.Sequential(*map(shard, blocks)))),
    ]
    gradients = []
    for arrange in arrangements:
        vartrack.reset()
        model = arrange(copy.deepcopy(blocks))
        for _ in range(2):
            model(torch.full((2, 4), rank + 1.0)).sum().backward()
        gradients.append([parameter.grad.full_tensor() for parameter in model.parameters()])
        torch.testing.assert_close(gradients[-1], gradients[0])
        assert len(gradients) == 1 or (vartrack.stats().graphs > 0 and not vartrack.stats().graph_breaks)


def main(rank, rendezvous, backend):
    dist.init_process_group("gloo", init_method=rendezvous, rank=rank, world_size=WORLD_SIZE)
    mesh = dist.init_device_mesh("cpu", (WORLD_SIZE,), mesh_dim_names=("row",))
    check_tensors(mesh, rank, backend)
    check_sharded_modules(mesh, rank, "eager")
    print("agrees with eager", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    launch(main, __doc__)
