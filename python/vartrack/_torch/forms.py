"""The tuples in which values and numbers travel to and from the extension: see graph/encoding.h.

A value is None if it is unknown, or one of `("tensor", *TensorForm)`, `("number", number)`, `("scalar", leaf)` for
the tensor that carries a float, `("constant", object)` and `("sequence", type, items)`.

A number is an int or a float, `(operator name, *operands)`, or a leaf, which is `("leaf", *LeafForm)`. A result's size
may also be `("fresh", number, least, most)` if it comes from data, or `("ragged", tag)`.
"""

from collections.abc import Iterable, Iterator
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
    wrapping: Any = None  # A vartrack._torch.wrappers.Wrapping, and the forms of the tensors inside.
    inner: tuple[Form, ...] = ()

    def is_static(self) -> bool:
        are_ints = all(isinstance(size, int) for size in (*self.sizes, *self.strides, self.offset))
        return are_ints and all(TensorForm(*each[1:]).is_static() for each in self.inner)

    def with_storages(self, numbers: Iterator[int]) -> "TensorForm":
        """With the next of these for itself, or for each tensor inside."""
        inner = tuple(("tensor", *TensorForm(*each[1:]).with_storages(numbers)) for each in self.inner)
        return self._replace(storage=inner[0][4] if inner else next(numbers), inner=inner)


class LeafForm(NamedTuple):
    id: int
    is_float: bool
    value: Any  # None if it is not known.
    is_backed: bool
    least: int | None
    most: int | None
    ragged_tag: int | None = None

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


def has_unknown_leaf(form: Form) -> bool:
    if type(form) is not tuple or not form:
        return False
    return LeafForm.of(form).value is None if form[0] == "leaf" else any(map(has_unknown_leaf, form))


def wrappings_in(form: Form) -> list[Any]:
    if form and form[0] == "sequence":
        return [wrapping for item in form[2] for wrapping in wrappings_in(item)]
    if not form or form[0] != "tensor" or not form[-1]:
        return []
    return [form[-2], *(wrapping for inner in form[-1] for wrapping in wrappings_in(inner))]


def new_storages(inputs: Iterable[Form], outputs: Iterable[Form]) -> tuple[int | None, ...]:
    """For each output its storage, unless that is an input's or it is no plain tensor."""
    old = {storage for form in inputs if form and form[0] == "tensor" for storage in _storages_of(form)}
    return tuple(
        form[4] if form and form[0] == "tensor" and form[4] not in old and not wrappings_in(form) else None
        for form in outputs
    )


def _storages_of(tensor: Form) -> list[int]:
    return [tensor[4], *(storage for inner in TensorForm(*tensor[1:]).inner for storage in _storages_of(inner))]
