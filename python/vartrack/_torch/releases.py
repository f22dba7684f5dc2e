"""How the releases of torch differ: the names that only some have, and the faults of the older ones' backends.

A name is looked for, not inferred from the version, so a later release works as far as it can.
"""

import contextlib
import functools
import re
from collections.abc import Iterator
from typing import Any

import torch

from vartrack._errors import IncompatibleTorch
from vartrack._torch import private


@contextlib.contextmanager
def _raising_the_flag() -> Iterator[None]:
    before = private("torch.compiler", "_is_compiling_flag")
    vars(torch.compiler)["_is_compiling_flag"] = True
    try:
        yield
    finally:
        vars(torch.compiler)["_is_compiling_flag"] = before


# By name: its module, and its stand-in.
_NEWER_NAMES: dict[str, tuple[str, Any]] = {
    "_foreach_clone": ("torch", lambda tensors: [tensor.clone() for tensor in tensors]),
    "_compile_session_context": ("torch.compiler", _raising_the_flag),
    "get_custom_graph_passes": ("torch._inductor.custom_graph_pass", lambda one: (one,) if one else ()),
    "get_default_backend": ("torch._dynamo.backends.registry", lambda: "inductor"),
}


@functools.cache
def newer(name: str) -> Any:
    """What torch has under a name of the table or, in a release from before it, the stand-in."""
    module, stand_in = _NEWER_NAMES[name]
    try:
        return private(module, name)
    except IncompatibleTorch:
        return stand_in


clone_all = newer("_foreach_clone")


def mark_as_size(shape_env: Any, symbol: Any) -> None:
    """From 2.16, a symbol's range says all."""
    getattr(shape_env, "size_like", set()).add(symbol)


@functools.cache
def is_tested_release() -> bool:
    """Whether it is one whose AOTAutograd and Inductor vartrack._backends.harvest knows from the inside."""
    found = re.fullmatch(r"2\.(\d+)\.\d+(\+\w+)?", torch.__version__)
    return found is not None and 11 <= int(found[1]) <= 16


# By fault: the first release that is known to be without it.
_MENDED_IN = {
    "drops linalg checks": "2.13",  # AOTAutograd takes the check of a factorization for dead code.
    "reorders draws": "2.13",  # Inductor does so even where it was asked for eager's random numbers.
    "miscompiles lstm": "2.13",  # AOTAutograd gives its state a dimension too many.
    "miscounts offsets": "2.13",  # Inductor counts that of as_strided from an input's first element.
}


@functools.cache
def has_fault(name: str) -> bool:
    return bool(torch.__version__ < _MENDED_IN[name])


def keep_linalg_checks() -> None:
    effects, check = "torch._higher_order_ops.effects", "aten::_linalg_check_errors"
    if has_fault("drops linalg checks") and private(effects, "_get_effect")(check) is None:
        private(effects, "_register_effectful_op")(check, private(effects, "_EffectType.ORDERED"))
