"""`install`: makes `torch.compile` mean vartrack, for libraries that call it themselves."""

import functools
import sys
from typing import Any

import torch

from vartrack._compile import compile

# torch.cond, flex_attention and export call torch.compile to borrow Dynamo's tracer for ends of their own.
_NEED_DYNAMO = ("torch._", "torch.nn.attention", "torch.export")

torch_compile = torch.compile


@functools.wraps(compile)
def _replacement(*args: Any, **kwargs: Any) -> Any:
    caller = sys._getframe(1).f_globals.get("__name__", "")
    return (torch_compile if caller.startswith(_NEED_DYNAMO) else compile)(*args, **kwargs)


def install() -> None:
    """Make `torch.compile`, `torch.compiler.compile` and `Module.compile` use vartrack from now on."""
    vars(torch)["compile"] = _replacement


def uninstall() -> None:
    """Give torch its own `compile` back. What vartrack has compiled stays so."""
    vars(torch)["compile"] = torch_compile
