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

# aten's functional assertion, under a name for which Inductor has no kernel. It gives a copy of `token`.
_library.define("check(Tensor holds, str message, Tensor token) -> Tensor")
_library.impl("check", lambda *args: torch.ops.aten._functional_assert_async.msg(*args), "CompositeExplicitAutograd")

# The fused kernels keep what their backward pass needs in a workspace whose size no compiler can know. So these two
# take the sequence dimension first, and the second runs the forward pass again.
_LSTM = "Tensor[] tensors, bool has_biases, int layers, bool train, bool bidirectional"
_library.define(f"lstm({_LSTM}) -> (Tensor, Tensor, Tensor)")
_library.define(f"lstm_backward(Tensor[] gradients, {_LSTM}) -> Tensor[]")


def _recorded_lstm(
    tensors: list[Tensor], has_biases: bool, layers: int, train: bool, bidirectional: bool
) -> tuple[Any, list[Tensor]]:
    """The results and the leaves. `tensors` are the input, the two states and the weights."""
    leaves = [tensor.detach().requires_grad_() for tensor in tensors]
    return torch.lstm(leaves[0], leaves[1:3], leaves[3:], has_biases, layers, 0.0, train, bidirectional, False), leaves


def _lstm(*args: Any) -> tuple[Tensor, ...]:
    # This switches autograd on again, and with it the kernels that eager code trains with.
    with torch.inference_mode(False):
        return tuple([result.detach().contiguous() for result in _recorded_lstm(*args)[0]])


def _lstm_backward(gradients: list[Tensor], *args: Any) -> list[Tensor]:
    with torch.inference_mode(False):
        found = torch.autograd.grad(*_recorded_lstm(*args), gradients)
    # The two biases of a layer may get one tensor.
    return [gradient.clone(memory_format=torch.contiguous_format) for gradient in found]


# What only a compiler needs of them is in vartrack._backends.recurrent.
_library.impl("lstm", _lstm, "CompositeExplicitAutograd")
_library.impl("lstm_backward", _lstm_backward, "CompositeExplicitAutograd")
