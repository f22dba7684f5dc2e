"""Makes torch objects without running the user's __torch_function__ modes."""

import torch

_hooks_off = torch._C.DisableTorchFunction
_CPU = torch.device("cpu")


def device_named(name: str) -> torch.device:
    with _hooks_off():
        return torch.device(name)


def float_tensor(value: float) -> torch.Tensor:
    """The form in which a graph takes a float that varies, since backends bake plain floats in."""
    with _hooks_off():
        return torch.scalar_tensor(value, dtype=torch.float64, device=_CPU)
