"""Draws from a torch.Generator as a function of its state: see models/torch/generators.h."""

import io
import pickle
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import _get_dispatch_mode, _TorchDispatchModeKey

_library = torch.library.Library("vartrack", "FRAGMENT")
_library.define(
    "draw(str call, Tensor[] tensors, SymInt[] sizes, Tensor state) -> (Tensor, Tensor)",
    tags=(torch.Tag.cudagraph_unsafe,),
)


def device_of_own(generator: torch.Generator) -> str | None:
    """None for a default generator, from which other operators draw as well."""
    device = generator.device
    module: Any = None if device.type == "cpu" else torch.get_device_module(device.type)
    defaults: Any = getattr(module, "default_generators", ()) if module else [torch.default_generator]
    return None if any(generator._cdata == each._cdata for each in defaults) else str(device)  # type: ignore[attr-defined]


def _call(name: str, is_method: bool, args: Sequence[Any], kwargs: dict[str, Any]) -> Tensor:
    if name.endswith("_"):
        target = args[0]
        args = [target.new_empty_strided(target.shape, target.stride()), *args[1:]]
    result: Tensor = getattr(Tensor if is_method else torch, name)(*args, **kwargs)
    return result


def _draw_now(name: str, is_method: bool, args: Any, kwargs: Any, device: str, state: Tensor) -> Any:
    generator = torch.Generator(device)
    generator.set_state(state)
    return _call(name, is_method, args, {**kwargs, "generator": generator}), generator.get_state()


def draw(name: str, is_method: bool, args: Any, kwargs: Any, device: str, state: Tensor) -> Any:
    """Gives the result, in a new tensor, and the next state. To AOTAutograd it is one operator."""
    if not (_get_dispatch_mode(_TorchDispatchModeKey.FUNCTIONAL) or _get_dispatch_mode(_TorchDispatchModeKey.FAKE)):
        return _draw_now(name, is_method, args, kwargs, device, state)
    operands: tuple[list[Any], list[Any]] = [], []

    class Writer(pickle.Pickler):
        def persistent_id(self, value: Any) -> Any:
            if not isinstance(value, Tensor | torch.SymInt):
                return float(value) if isinstance(value, torch.SymFloat) else None
            kind = int(isinstance(value, torch.SymInt))
            operands[kind].append(value if kind else value.detach())  # type: ignore[union-attr]
            return kind, len(operands[kind]) - 1

    text = io.BytesIO()
    Writer(text).dump((name, is_method, args, dict(kwargs), device))
    return torch.ops.vartrack.draw(text.getvalue().hex(), *operands, state)


def _read(call: str, *operands: Any) -> Any:
    class Reader(pickle.Unpickler):
        def persistent_load(self, place: Any) -> Any:
            return place if isinstance(place, float) else operands[place[0]][place[1]]

    return Reader(io.BytesIO(bytes.fromhex(call))).load()


def _draw_kernel(call: str, tensors: Any, sizes: Any, state: Tensor) -> Any:
    name, is_method, args, kwargs, device = _read(call, tensors, sizes)
    return _draw_now(name, is_method, args, kwargs, device, state)


def _draw_fake(call: str, tensors: Any, sizes: Any, state: Tensor) -> Any:
    return _call(*_read(call, tensors, sizes)[:4]), torch.empty_like(state)


_library.impl("draw", _draw_kernel, "CompositeExplicitAutograd")
torch.library.register_fake("vartrack::draw", _draw_fake, lib=_library)
