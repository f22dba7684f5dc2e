"""Collectives in traced code, and FSDP2, against eager on two ranks. It needs examples/ on the path."""

import copy

import torch
import torch.distributed as dist
from loopback import WORLD_SIZE, launch
from torch.distributed import _functional_collectives as functional
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.testing import assert_close

import vartrack
from harness import CountingBackend, OperatorLog
from harness.networks import Net


def exchange(x):
    total = x.sin() * (dist.get_rank() + 1)
    dist.all_reduce(total)
    parts = [torch.empty_like(x) for _ in range(dist.get_world_size())]
    dist.all_gather(parts, x.cos(), async_op=True).wait()
    first = total + x
    dist.broadcast(first, src=0)
    largest = functional.all_reduce(first * x, "max", dist.group.WORLD)
    return (total + torch.stack(parts).sum(0) + largest).tanh()


def check_collectives():
    log = OperatorLog()
    fast = vartrack.compile(exchange, backend=log)
    for x in torch.randn(3, 4):
        assert_close(fast(x), exchange(x))
    assert [log.ran.count(name) for name in ("sin", "cos")] == [3, 3], log.ran


def check_fully_sharded(inner):
    mesh, backend, model = init_device_mesh("cpu", (WORLD_SIZE,)), CountingBackend(inner), Net()
    batches = torch.randn(3, 6, 8)

    def gradients(compile):
        sharded = copy.deepcopy(model)
        for part in (sharded.body[0], sharded.body[3], sharded):
            fully_shard(part, mesh=mesh)
        run = compile(sharded)
        for x in batches:
            run(x).square().mean().backward()
        return [parameter.grad.full_tensor() for parameter in sharded.parameters()]

    assert_close(gradients(lambda module: vartrack.compile(module, backend=backend)), gradients(lambda module: module))
    assert backend.runs >= len(batches), vars(backend)


def main(rank, rendezvous, backend):
    dist.init_process_group("gloo", init_method=rendezvous, rank=rank, world_size=WORLD_SIZE)
    torch.manual_seed(rank)
    check_collectives()
    check_fully_sharded(backend)
    dist.barrier()
    dist.destroy_process_group()
    print(f"rank {rank} agrees with eager")


if __name__ == "__main__":
    launch(main, __doc__)
