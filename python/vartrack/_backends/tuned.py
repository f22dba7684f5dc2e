"""Takes Triton's kernels from Inductor, which settles on their launches only as it first runs them."""

import marshal
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from vartrack._programs.kernels import Kernels
from vartrack._programs.launches import TritonKernel
from vartrack._torch import private
from vartrack._torch.interrupts import tolerating

# With one of these, a launch takes more than a TritonKernel has.
_FURTHER_NEEDS = ("device_agnostic", "global_scratch_size", "launch_pdl", "_has_tensordesc")


def _taken_from(tuner: Any) -> TritonKernel | None:
    """None for a kernel that needs Triton's own launcher."""
    launcher = tuner.launchers[0] if len(tuner.launchers) == 1 else None
    if not launcher or not getattr(launcher, "_is_static", False) or tuner.device_props.type != "cuda":
        return None
    if set(launcher.__code__.co_names) - {"runner", "max", "min"}:
        return None
    kernel, device = launcher.__globals__["runner"].__self__, tuner.device_props.index or 0
    if any(getattr(kernel, need, False) for need in _FURTHER_NEEDS):
        return None
    folder = private("torch._inductor.runtime.runtime_utils", "triton_cache_dir")(device)
    binary = None
    with tolerating(OSError):
        binary = Path(folder, launcher.cache_hash, f"{kernel.name}.cubin").read_bytes()
    if binary is None:
        return None
    scratch_count = sum(getattr(kernel, f"has_{kind}_scratch", False) for kind in ("global", "profile"))
    code = marshal.dumps(launcher.__code__)
    return TritonKernel(
        kernel.name, binary, device, kernel.num_warps, kernel.shared, kernel.arg_tys, scratch_count, code
    )


def tuning(kernels: Kernels, tuners: dict[str, Any], keep: Callable[[Kernels], None]) -> Callable[..., Any]:
    """Runs the code on Inductor's own kernels. After the first run, `keep` gets a form of it that stands alone."""
    call, is_pending = kernels.load(**{name: tuner.run for name, tuner in tuners.items()}), not torch.version.hip

    def run(*inputs: Any) -> Any:
        nonlocal is_pending
        results = call(*inputs)
        if is_pending:
            is_pending = False
            taken = {name: kernel for name, tuner in tuners.items() if (kernel := _taken_from(tuner))}
            if len(taken) == len(tuners):
                keep(kernels._replace(triton=taken))
        return results

    return run
