"""The operators that vartrack adds to torch's, for compiled code to call."""

from typing import Any

import torch
from torch import Tensor

_library: Any = torch.library.Library("vartrack", "FRAGMENT")

# `place` keeps a backend from taking two draws for one.
_library.define(
    "dropout_noise(Tensor like, Tensor rate, bool by_feature, int place) -> Tensor",
    tags=(torch.Tag.nondeterministic_seeded, torch.Tag.cudagraph_unsafe),
)


def _dropout_noise(like: Tensor, rate: Tensor, by_feature: bool, place: int) -> Tensor:
    """What dropout would multiply a tensor like this one by."""
    return (torch.feature_dropout if by_feature else torch.dropout)(torch.ones_like(like), rate.item(), True)


_library.impl("dropout_noise", _dropout_noise, "CompositeExplicitAutograd")
_library.impl("dropout_noise", lambda like, *_: torch.empty_like(like), "Meta")
