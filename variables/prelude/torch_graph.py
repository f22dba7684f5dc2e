"""Functions that nodes of a graph call."""

import threading
from typing import Any

import torch


class _Scopes(threading.local):
    """The inference scopes that running graphs have open, which a failed graph must not keep alive."""

    def __init__(self) -> None:
        self.open: list[Any] = []


_scopes = _Scopes()


def enter_inference_mode(enabled: bool) -> None:
    scope = torch._C._InferenceMode(enabled)
    scope.__enter__()
    _scopes.open.append(scope)


def exit_inference_mode() -> None:
    _scopes.open.pop().__exit__(None, None, None)


def abandon_inference_mode() -> None:
    if _scopes.open:
        exit_inference_mode()
