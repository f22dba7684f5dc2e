"""Launches a Triton kernel that Inductor has compiled and tuned, with neither of them imported."""

import marshal
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from vartrack._programs.memory_files import path_to
from vartrack._torch import private

_ALIGNMENT = 16


class TritonKernel(NamedTuple):
    name: str
    binary: bytes
    device: int
    warps: int
    shared_bytes: int
    types: str
    scratch_count: int
    launcher: bytes  # The marshalled code that computes the grid, and calls `runner`.

    def load(self) -> Callable[..., None]:
        driver = private("torch._C", "_StaticCudaLauncher")
        torch.cuda.init()
        with path_to(self.binary) as path, torch.cuda.device(self.device):
            function = driver._load_kernel(path, self.name, self.shared_bytes, self.device)[-3]
        fixed = self.warps, self.shared_bytes, self.types + "O" * self.scratch_count
        scratch = (None,) * self.scratch_count

        def runner(x: int, y: int, z: int, stream: int, *args: Any) -> None:
            driver._launch_kernel(function, x, y, z, *fixed, args + scratch, stream)

        # Releases from 2.13 have the same in C.
        fast = getattr(torch._C, "_FastCudaLauncher", None)
        run = fast(function, self.warps, self.shared_bytes, self.types, self.scratch_count) if fast else runner
        return types.FunctionType(marshal.loads(self.launcher), {"runner": run})


def _aligned(tensor: Tensor) -> Tensor:
    span = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.as_strided((span if tensor.numel() else 0,), (1,)).clone().as_strided(tensor.shape, tensor.stride())


def aligning(
    call: Callable[..., Any], places: Sequence[int], written: Sequence[int], is_boxed: bool
) -> Callable[..., Any]:
    """The kernels load the inputs at these places in whole vectors, so one that is not aligned is copied."""

    def run(*given: Any) -> Any:
        inputs = given[0] if is_boxed else list(given)
        originals = {place: inputs[place] for place in places if inputs[place].data_ptr() % _ALIGNMENT}
        copies = {place: _aligned(original) for place, original in originals.items()}
        for place, copy in copies.items():
            inputs[place] = copy
        results = call(inputs) if is_boxed else call(*inputs)
        for place in originals.keys() & written:
            originals[place].data.copy_(copies[place])
        return results

    return run
