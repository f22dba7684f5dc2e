"""Trains with DistributedDataParallel inside and outside the compiled module, and checks both against eager."""

import copy
from collections.abc import Callable

import torch
import torch.distributed as dist
from loopback import WORLD_SIZE, launch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

import vartrack


def train(model: DistributedDataParallel, batches: Tensor) -> list[Tensor]:
    """Each step accumulates the gradients of two batches, and averages them across ranks once."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    for first, second in batches:
        optimizer.zero_grad()
        with model.no_sync():
            model(first).square().mean().backward()
        model(second).square().mean().backward()
        optimizer.step()
    return list(model.parameters())


def main(rank: int, rendezvous: str, backend: str) -> None:
    dist.init_process_group("gloo", init_method=rendezvous, rank=rank, world_size=WORLD_SIZE)
    torch.manual_seed(rank)
    model = nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.GELU(), nn.Linear(16, 4))
    batches = torch.randn(3, 2, 6, 8)
    expected = train(DistributedDataParallel(copy.deepcopy(model)), batches)

    arrangements: dict[str, Callable[[nn.Module], DistributedDataParallel]] = {
        "DDP(compile(model))": lambda model: DistributedDataParallel(vartrack.compile(model, backend=backend)),
        "compile(DDP(model))": lambda model: vartrack.compile(DistributedDataParallel(model), backend=backend),
    }
    for name, arrange in arrangements.items():
        vartrack.reset()
        torch.testing.assert_close(train(arrange(copy.deepcopy(model)), batches), expected)
        if rank == 0:
            print(f"{name} trains as eager does: {vartrack.stats()}")
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    launch(main, __doc__)
