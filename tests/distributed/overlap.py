"""Under DDP, averaging starts while the backward pass still runs. It needs examples/ on the path."""

import copy

import torch
from loopback import WORLD_SIZE, launch
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.nn.parallel import DistributedDataParallel

import vartrack


def main(rank, rendezvous, backend):
    torch.distributed.init_process_group("gloo", rendezvous, rank=rank, world_size=WORLD_SIZE)
    torch.manual_seed(0)
    # No two are alike, so only the buckets give a reason to cut.
    net = nn.Sequential(nn.Linear(300, 301), nn.Linear(301, 302), nn.Linear(302, 303))
    twin, x = DistributedDataParallel(copy.deepcopy(net)), torch.rand(32, 300) + rank
    model = DistributedDataParallel(vartrack.compile(net, backend=backend), bucket_cap_mb=0.25)

    def average(state, bucket):
        with torch.profiler.record_function("average"):
            return allreduce_hook(state, bucket)

    model.register_comm_hook(None, average)
    for _ in range(3):
        twin(x).sum().backward()
        loss = model(x).sum()
        with torch.profiler.profile() as profile:
            loss.backward()
    torch.testing.assert_close([p.grad for p in net.parameters()], [p.grad for p in twin.parameters()])
    names = [event.name for event in sorted(profile.events(), key=lambda event: event.time_range.start)]
    print(f"products after the first average: {names[names.index('average') :].count('aten::mm')}", flush=True)
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    launch(main, __doc__)
