"""Takes a thread back to the modes of an earlier time."""

import contextlib
from collections.abc import Iterator

import torch

from vartrack._torch.interrupts import AUTOCAST_DEVICES


class Ambient:
    def __init__(self) -> None:
        self._grad = torch.is_grad_enabled()
        self._autocast = {
            kind: torch.get_autocast_dtype(kind) for kind in AUTOCAST_DEVICES if torch.is_autocast_enabled(kind)
        }

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(torch._C.DisableTorchFunction())
            stack.enter_context(torch.set_grad_enabled(self._grad))
            for kind in AUTOCAST_DEVICES:
                if kind in self._autocast or torch.is_autocast_enabled(kind):
                    stack.enter_context(torch.autocast(kind, self._autocast.get(kind), kind in self._autocast))
            yield
