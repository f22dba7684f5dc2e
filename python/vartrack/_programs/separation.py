"""Inductor drops a copy that changes nothing, also where two outputs then share memory that eager's do not."""

from collections.abc import Callable, Sequence
from typing import Any

import torch


def _clashes(outputs: Sequence[Any], storages: Sequence[int | None]) -> list[list[int]]:
    """The places of the outputs that must move, by the storage that they should have."""
    owners: dict[int, int] = {}
    moving: dict[int, list[int]] = {}
    # One with a history cannot move, and so goes first.
    for place in sorted(range(len(storages)), key=lambda place: not getattr(outputs[place], "requires_grad", False)):
        wanted, output = storages[place], outputs[place]
        if wanted is not None and type(output) is torch.Tensor:
            is_misplaced = owners.setdefault(output.untyped_storage()._cdata, wanted) != wanted
            if is_misplaced and not output.requires_grad:
                moving.setdefault(wanted, []).append(place)
    return list(moving.values())


def keeping_apart(code: Callable[..., Any], storages: Sequence[int | None]) -> Callable[..., Any]:
    """`storages` numbers the memory of the first outputs. It is None for any that is no new tensor."""
    if len(set(storages) - {None}) < 2:
        return code
    groups: list[list[int]] | None = None

    def run(*inputs: Any) -> Any:
        nonlocal groups
        outputs = code(*inputs)
        if groups is None:
            groups = _clashes(outputs, storages)
        if groups:
            outputs = list(outputs)
        for group in groups:
            memory = outputs[group[0]].untyped_storage().clone()
            for place in group:
                old = outputs[place]
                outputs[place] = old.new_empty(0).set_(memory, old.storage_offset(), old.shape, old.stride())
        return outputs

    return run
