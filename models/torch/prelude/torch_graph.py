"""Functions that nodes of a graph call, or that finish its results."""

import threading
from typing import Any

import torch


class _Scopes(threading.local):
    """The inference scopes that running graphs have open, which a failed graph must not keep alive."""

    def __init__(self) -> None:
        self.open: list[Any] = []


_scopes = _Scopes()


def enter_inference_mode(enabled: bool) -> None:
    """AOTAutograd cannot trace the mode, and needs only what it does to grad mode."""
    is_functional = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FUNCTIONAL) is not None
    scope: Any = torch.set_grad_enabled(not enabled) if is_functional else torch._C._InferenceMode(enabled)
    scope.__enter__()
    _scopes.open.append(scope)


def exit_inference_mode() -> None:
    _scopes.open.pop().__exit__(None, None, None)


def abandon_inference_mode() -> None:
    if _scopes.open:
        exit_inference_mode()


def set_determinism(mode: bool) -> None:
    torch._C._set_deterministic_algorithms(mode, warn_only=torch.is_deterministic_algorithms_warn_only_enabled())


def set_determinism_warns(warn_only: bool) -> None:
    torch._C._set_deterministic_algorithms(torch.are_deterministic_algorithms_enabled(), warn_only=warn_only)


def use_determinism(mode: bool, warn_only: bool) -> None:
    torch.use_deterministic_algorithms(mode, warn_only=warn_only)


def as_subclass_with_grad(tensor: torch.Tensor, cls: type[torch.Tensor]) -> torch.Tensor:
    """A result keeps its history, though the region may begin or end where none is recorded."""
    with torch._C._InferenceMode(False):
        return torch.Tensor.as_subclass(tensor, cls)
