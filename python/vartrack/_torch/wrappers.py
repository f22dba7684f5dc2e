"""Takes apart the tensor subclasses that have `__tensor_flatten__`, and makes them again around other tensors."""

import contextlib
import copyreg
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from vartrack._torch import private
from vartrack._torch.templates import key_of

sizes_of, strides_of = torch._C.TensorBase.size, torch._C.TensorBase.stride


def wrapper_type(tensor: Tensor) -> type | None:
    return type(tensor) if type(tensor) is not Tensor and is_wrapper(tensor) else None


def is_wrapper(tensor: Tensor) -> bool:
    return hasattr(type(tensor), "__tensor_flatten__") and hasattr(type(tensor), "__tensor_unflatten__")


def take_apart(tensor: Any) -> tuple[Any, ...]:
    """The names and the context, and then what has those names. Guards call it."""
    flattened = tensor.__tensor_flatten__()
    return flattened, *[getattr(tensor, name) for name in flattened[0]]


def tensors_of(tensor: Tensor) -> list[Tensor]:
    return [part for part in take_apart(tensor) if isinstance(part, Tensor)]


def leaves_of(tensor: Tensor) -> list[Tensor]:
    """The plain tensors that it is made of."""
    return [leaf for part in tensors_of(tensor) for leaf in leaves_of(part)] if is_wrapper(tensor) else [tensor]


def jagged_extents(tensor: Tensor) -> tuple[int, ...]:
    """Sizes and strides, with -n for n times the ragged size; then the place of the tensor that it stands for."""
    sizes = sizes_of(tensor)
    (ragged,) = (size for size in sizes if isinstance(size, torch.SymInt))
    registry = private("torch.nested._internal.nested_tensor", "_tensor_symint_registry")
    place = next(place for place, part in enumerate(tensors_of(tensor)) if registry.get(part) == ragged)
    extents: tuple[Any, ...] = (*sizes, *strides_of(tensor))
    return *[each if type(each) is int else -each.node.nested_int_coeff() for each in extents], place


def parts_of(value: Any) -> Iterator[Any]:
    """The value, and all that its containers and dataclasses hold."""
    yield value
    if dataclasses.is_dataclass(type(value)):
        value = [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    for part in value.values() if isinstance(value, dict) else value if isinstance(value, tuple | list) else ():
        yield from parts_of(part)


def is_constant(value: Any) -> bool:
    """Whether what a run on fakes has made may stand for what a real run makes."""
    return not any(isinstance(part, Tensor | torch.SymInt | torch.SymFloat | torch.SymBool) for part in parts_of(value))


class Wrapping:
    """All that a wrapper has besides its sizes and the tensors inside."""

    def __init__(self, tensor: Tensor) -> None:
        (self._names, self.context), *parts = take_apart(tensor)
        self.cls: Any = type(tensor)
        self._others = {
            name: part for name, part in zip(self._names, parts, strict=True) if not isinstance(part, Tensor)
        }
        places = {id(part): place for place, part in enumerate(tensors_of(tensor))}
        state = dict(vars(tensor))
        for name in copyreg._slotnames(self.cls):  # type: ignore[attr-defined]
            with contextlib.suppress(AttributeError):
                state[name] = getattr(tensor, name)
        # variables/tensor.cpp reads these: the place of a tensor, a tuple of a constant, or else None.
        self.attributes: dict[str, Any] = {"__dict__": None}
        for name, value in state.items():
            self.attributes[name] = places.get(id(value), (value,) if is_constant(value) else None)
        self.key = self.cls, key_of((self._names, self._others, self.context, self.attributes))

    def __repr__(self) -> str:
        return str(self.cls.__name__)

    def around(self, tensors: Sequence[Tensor], sizes: Sequence[Any], strides: Sequence[Any]) -> Tensor:
        given = iter(tensors)
        parts = {name: self._others[name] if name in self._others else next(given) for name in self._names}
        wrapper: Tensor = self.cls.__tensor_unflatten__(parts, self.context, torch.Size(sizes), tuple(strides))
        if type(wrapper) is not self.cls:
            raise TypeError(f"the __tensor_unflatten__ of {self!r} gives another class")
        return wrapper


def wrapping_of(tensor: Tensor, shared: dict[Any, Any]) -> Wrapping:
    """Like wrappers in one trace, which has `shared`, get one object."""
    wrapping = Wrapping(tensor)
    known: Wrapping = shared.setdefault(wrapping.key, wrapping)
    return known


def empty_wrapper(cls: Any, keywords: Sequence[tuple[str, Any]]) -> Tensor:
    with torch._C.DisableTorchFunction():
        wrapper: Tensor = Tensor._make_wrapper_subclass(cls, **dict(keywords))
    return wrapper


def assemble(cls: Any, keywords: Sequence[tuple[str, Any]], attributes: dict[str, Any]) -> Tensor:
    """The wrapper that traced code has made, without running its constructor again."""
    wrapper = empty_wrapper(cls, keywords)
    for name, value in attributes.items():
        object.__setattr__(wrapper, name, value)
    return wrapper
