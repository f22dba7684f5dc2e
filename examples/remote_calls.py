"""Compiled code on both sides of torch.distributed.rpc: around remote calls, sent to a worker, in a RemoteModule."""

from typing import Any

import torch
from loopback import WORLD_SIZE, launch
from torch import Tensor, nn
from torch.distributed import rpc
from torch.distributed.nn.api.remote_module import RemoteModule
from torch.testing import assert_close

import vartrack

WORKER = "worker1"


class Stage(nn.Module):
    def forward(self, x: Tensor, shift: int = 0) -> Tensor:
        if x.isnan().any():
            raise ValueError("the batch holds a NaN")
        return x * 3 + shift


def compiled_stage(backend: str) -> nn.Module:
    return vartrack.compile(Stage(), backend=backend)


def activation(x: Tensor) -> Tensor:
    return x.sin() + 1


def apply(module: nn.Module, x: Tensor) -> Any:
    return module(x)


def graphs_on_worker() -> int:
    return int(rpc.rpc_sync(WORKER, vartrack.stats).graphs)


def call_from_compiled_code(backend: str) -> None:
    stage: Any = RemoteModule(f"{WORKER}/cpu", Stage)

    def pipeline(x: Tensor) -> Any:
        hidden = x.log()
        pending = stage.forward_async(hidden, shift=1)
        other = rpc.rpc_async(WORKER, activation, args=(hidden,))
        return (stage.forward(hidden) + pending.wait() + other.wait() + rpc.rpc_sync(WORKER, torch.neg, (x,))).tanh()

    fast = vartrack.compile(pipeline, backend=backend)
    recompiles = []
    for x in torch.rand(3, 4):
        assert_close(fast(x), pipeline(x))
        recompiles.append(vartrack.stats().recompiles)
    print(f"Around remote calls: {vartrack.stats()}; later calls recompiled {recompiles[-1] - recompiles[0]} regions")
    try:
        fast(-torch.ones(4))
    except ValueError as error:
        print(f"A remote error keeps its type and message: {'the batch holds a NaN' in str(error)}")


def send_compiled_code(backend: str) -> None:
    x, layer = torch.randn(3, 4), nn.Linear(4, 2)
    assert_close(rpc.rpc_sync(WORKER, vartrack.compile(activation, backend=backend), args=(x,)), activation(x))
    assert_close(rpc.rpc_sync(WORKER, apply, args=(vartrack.compile(layer, backend=backend), x)), layer(x))
    print(f"Graphs that the worker compiled for a function and a module sent to it: {graphs_on_worker()}")


def compile_the_remote_side(backend: str) -> None:
    before, x = graphs_on_worker(), torch.randn(4)
    stage: Any = RemoteModule(f"{WORKER}/cpu", compiled_stage, args=(backend,))  # type: ignore[arg-type]
    assert_close(stage.forward(x, shift=1), x * 3 + 1)
    print(f"Graphs that the worker compiled for a RemoteModule: {graphs_on_worker() - before}")


def main(rank: int, rendezvous: str, backend: str) -> None:
    options = rpc.TensorPipeRpcBackendOptions(
        init_method=rendezvous, num_worker_threads=4, rpc_timeout=300, _transports=["uv"], _channels=["basic"]
    )
    rpc.init_rpc(f"worker{rank}", rank=rank, world_size=WORLD_SIZE, rpc_backend_options=options)
    if rank == 0:
        call_from_compiled_code(backend)
        send_compiled_code(backend)
        compile_the_remote_side(backend)
    rpc.shutdown()


if __name__ == "__main__":
    launch(main, __doc__)
