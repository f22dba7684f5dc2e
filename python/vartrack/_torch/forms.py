"""The tuples in which values and numbers travel to and from the extension: see graph/encoding.h.

A value is None if it is unknown, or one of `("tensor", *TensorForm)`, `("number", number)`, `("scalar", leaf)` for
the tensor that carries a float, `("constant", object)` and `("sequence", type, items)`.

A number is an int or a float, `(operator name, *operands)`, or a leaf, which is `("leaf", *LeafForm)`.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch

Form = Any


class TensorForm(NamedTuple):
    sizes: tuple[Form, ...]
    strides: tuple[Form, ...]
    offset: Form
    storage: int
    dtype: torch.dtype
    device: torch.device
    requires_grad: bool = False
    is_leaf: bool = True
    is_inference: bool = False
    is_conj: bool = False
    is_neg: bool = False

    def is_static(self) -> bool:
        return all(isinstance(size, int) for size in (*self.sizes, *self.strides, self.offset))


class LeafForm(NamedTuple):
    id: int
    is_float: bool
    value: Any  # None if it is not known.
    is_backed: bool
    least: int | None
    most: int | None

    @classmethod
    def of(cls, leaf: Form) -> "LeafForm":
        return cls(*leaf[1:])


def without_values(form: Form) -> Form:
    """The form, less what its leaves happen to be in this call."""
    if not isinstance(form, tuple):
        return form
    if form and form[0] == "leaf":
        return tuple(LeafForm.of(form)._replace(value=None))
    return tuple(map(without_values, form))


def new_storages(inputs: Iterable[Form], outputs: Iterable[Form]) -> tuple[int | None, ...]:
    """For each output its storage, unless that is an input's or it is no tensor."""
    old = {form[4] for form in inputs if form and form[0] == "tensor"}
    return tuple(form[4] if form and form[0] == "tensor" and form[4] not in old else None for form in outputs)
