"""Trains a small Llama with tensor parallelism and FSDP2 on four processes, and checks it against eager."""

from typing import Any

import torch
import torch.distributed as dist
from loopback import launch
from torch import Tensor, nn
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from transformers import LlamaConfig, LlamaForCausalLM

import vartrack

MESH = {"data": 2, "tensor": 2}
VOCABULARY = 64
BY_COLUMN = ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "mlp.gate_proj", "mlp.up_proj")
BY_ROW = ("self_attn.o_proj", "mlp.down_proj")


def build(mesh: DeviceMesh, backend: str | None) -> nn.Module:
    torch.manual_seed(0)
    sizes: dict[str, Any] = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4}
    model: Any = LlamaForCausalLM(LlamaConfig(vocab_size=VOCABULARY, num_hidden_layers=3, **sizes))
    blocks = model.model.layers
    for index, block in enumerate(blocks):
        plan: dict[str, Any] = {name: ColwiseParallel() for name in BY_COLUMN}
        parallelize_module(block, mesh["tensor"], plan | {name: RowwiseParallel() for name in BY_ROW})
        if backend:
            blocks[index] = vartrack.compile(block, backend=backend, fullgraph=True)
        fully_shard(blocks[index], mesh=mesh["data"])
    sharded: nn.Module = fully_shard(model, mesh=mesh["data"])
    return sharded


def train(model: nn.Module, batches: Tensor, backend: str | None) -> tuple[list[Tensor], list[Tensor]]:
    """The loss of each step, and the gradients of the last."""
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01, eps=1e-4)
    step = vartrack.compile(optimizer.step, backend=backend, fullgraph=True) if backend else optimizer.step
    losses = []
    for tokens in batches:
        optimizer.zero_grad()
        losses.append(model(input_ids=tokens, labels=tokens, use_cache=False).loss)
        losses[-1].backward()
        step()
    gradients: list[Any] = [parameter.grad for parameter in model.parameters()]
    return losses, [gradient.full_tensor() for gradient in gradients]


def main(rank: int, rendezvous: str, backend: str) -> None:
    dist.init_process_group("gloo", init_method=rendezvous, rank=rank, world_size=MESH["data"] * MESH["tensor"])
    mesh = init_device_mesh("cpu", tuple(MESH.values()), mesh_dim_names=tuple(MESH))
    batches = torch.randint(VOCABULARY, (3, 2, 8), generator=torch.manual_seed(mesh.get_local_rank("data")))
    expected = train(build(mesh, None), batches, None)
    losses, gradients = train(build(mesh, backend), batches, backend)
    torch.testing.assert_close((losses, gradients), expected)
    if rank == 0:
        print(f"Losses {[round(loss.item(), 3) for loss in losses]} and gradients equal eager's: {vartrack.stats()}")
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    launch(main, __doc__, MESH["data"] * MESH["tensor"])
