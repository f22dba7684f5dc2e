"""Tensor subclasses that wrap other tensors, as users write them."""

import dataclasses

import torch
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_map, tree_map_only


class Pair(torch.Tensor):
    """Does everything to two tensors."""

    def __new__(cls, first, second):
        layout = {"strides": first.stride(), "storage_offset": first.storage_offset()}
        return cls._make_wrapper_subclass(cls, first.shape, dtype=first.dtype, device=first.device, **layout)

    def __init__(self, first, second):
        self.first, self.second = first, second

    def __repr__(self):
        return f"Pair({self.first}, {self.second})"

    def __tensor_flatten__(self):
        return ["first", "second"], None

    @staticmethod
    def __tensor_unflatten__(inner, context, sizes, strides):
        return Pair(**inner)

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        sides = [
            tree_map_only(cls, lambda pair, name=name: getattr(pair, name), (args, kwargs or {}))
            for name in ("first", "second")
        ]
        results = [func(*given, **named) for given, named in sides]
        paired = tree_map(lambda one, other: cls(one, other) if isinstance(one, torch.Tensor) else one, *results)
        return return_and_correct_aliasing(func, args, kwargs or {}, paired)


@dataclasses.dataclass
class Recipe:
    offset: float = 0.0


class Quantized(torch.Tensor):
    """Integers, a scale and a recipe. Operators give plain tensors."""

    __slots__ = ("integers",)

    def __new__(cls, integers, scale, recipe):
        self = cls._make_wrapper_subclass(cls, integers.shape, dtype=scale.dtype)
        self.integers, self.scale, self.recipe = integers, scale, recipe
        return self

    def __repr__(self):
        return "Quantized"

    def plain(self):
        return self.integers * self.scale + self.recipe.offset

    def __tensor_flatten__(self):
        return ["integers", "scale"], self.recipe

    @classmethod
    def __tensor_unflatten__(cls, inner, recipe, sizes, strides):
        return cls(**inner, recipe=recipe)

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        if func is torch.ops.aten.detach.default:
            return cls(args[0].integers, args[0].scale, args[0].recipe)
        given, named = tree_map_only(cls, cls.plain, (args, kwargs or {}))
        return func(*given, **named)


def opened(value):
    """The value, with the class and the tensors of each wrapper in its place."""

    def open_one(tensor):
        if not hasattr(tensor, "__tensor_flatten__"):
            return tensor
        parts = [getattr(tensor, name) for name in tensor.__tensor_flatten__()[0]]
        inner = [open_one(part.detach()) for part in parts if isinstance(part, torch.Tensor)]
        return type(tensor).__name__, tensor.requires_grad, inner

    return tree_map_only(torch.Tensor, open_one, value)
