"""Asks torch's parser of arguments about a call, without making it."""

from collections.abc import Callable
from typing import Any

import torch

with torch._C.DisableTorchFunction():
    # The parser takes this for a tensor, a number or a size alike.
    ANY_TENSOR = torch.zeros((), dtype=torch.int64, device="cpu")


class _Intercept(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, *details: Any, **more: Any) -> None:
        return None


def is_refused(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether no signature of an operator fits, in which case it never reaches a __torch_function__."""
    with torch._C._EnableTorchFunction(), _Intercept():
        try:
            function(*args, **kwargs)
        except TypeError:
            return True
        except Exception:  # From a function that has no hook, about the stand-ins' values.
            pass
    return False
