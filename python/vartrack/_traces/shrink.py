"""Makes a region smaller for as long as it still fails."""

import dataclasses
from collections.abc import Callable, Iterator
from functools import partial

from vartrack._traces.model import NAMED_FIELDS, Operation, Region, reachable, referent

_Edit = Callable[[Region], Region | None]  # None if it no longer applies.


def without_steps(region: Region, unwanted: set[int]) -> Region:
    """Drops those operations, and all that use their results."""
    gone, steps = set(unwanted), []
    for step in region.steps:
        if step.id in gone or any(referent(value, "r") in gone for value in step.args):
            gone.add(step.id)
        else:
            steps.append(step)
    return dataclasses.replace(region, steps=steps)


def _without_chunk(chunk: set[int], region: Region) -> Region | None:
    return without_steps(region, chunk) if any(step.id in chunk for step in region.steps) else None


def _fewer_steps(region: Region) -> Iterator[_Edit]:
    numbers = [step.id for step in reversed(region.steps)]
    size = len(numbers)
    while size:
        for start in range(0, len(numbers), size):
            yield partial(_without_chunk, set(numbers[start : start + size]))
        size //= 2


def _with_operand(step: Operation, index: int, value: object, region: Region) -> Region | None:
    current = next((each for each in region.steps if each.id == step.id), None)
    if current is None:
        return None
    edited = dataclasses.replace(current, args=[*current.args[:index], value, *current.args[index + 1 :]])
    return dataclasses.replace(region, steps=[edited if each is current else each for each in region.steps])


def _plainer_operands(region: Region) -> Iterator[_Edit]:
    for step in region.steps:
        for index, value in enumerate(step.args):
            if type(value) is dict and not (step.change and index == 0):
                yield partial(_with_operand, step, index, 0)


def _without_part(number: int, field: str, part: str | slice, region: Region) -> Region | None:
    if number not in reachable(region, region.steps):
        return None
    parts = region.objects[number][field].copy()
    del parts[part]
    return dataclasses.replace(region, objects=region.objects | {number: region.objects[number] | {field: parts}})


def _smaller_objects(region: Region) -> Iterator[_Edit]:
    for number in sorted(reachable(region, region.steps)):
        description = region.objects[number]
        width = 2 if description["kind"] == "dict" else 1
        starts = reversed(range(0, len(description.get("items", ())), width))
        parts: list[tuple[str, str | slice]] = [("items", slice(start, start + width)) for start in starts]
        parts += [(field, name) for field in NAMED_FIELDS for name in description.get(field, ())]
        for field, part in parts:
            yield partial(_without_part, number, field, part)


def shrink(region: Region, fails: Callable[[Region], bool]) -> Region:
    """`fails` must be false, and not raise, for a region that cannot be rebuilt."""
    while True:
        before = region
        for edits in (_fewer_steps, _plainer_operands, _smaller_objects):
            for edit in edits(region):
                if (candidate := edit(region)) and fails(candidate):
                    region = candidate
        if region is before:
            return region
