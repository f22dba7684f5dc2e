"""Finds the state outside a wrapper that the user's own `__torch_dispatch__` reads, or changes.

That code is run on fakes and not traced, so its bytecode is all there is to go by. Installed libraries are trusted.
"""

import collections
import dis
import inspect
import itertools
import os
import sysconfig
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType, SimpleNamespace
from typing import Any

import torch

# A dict of globals and a name, a class and a name, or a cell and None.
Place = tuple[Any, str | None]

# Torch may be installed anywhere, as with `pip install --target` or a build from source.
_LIBRARIES = (sysconfig.get_path("stdlib"), "<frozen", os.path.dirname(torch.__file__) + os.sep)
_ENTRIES = ("__torch_dispatch__", "__tensor_unflatten__", "__new__", "__init__")
_MUTATORS = frozenset(("add", "append", "appendleft", "clear", "extend", "insert", "pop", "setdefault", "update"))
_CONTAINERS = (list, set, dict, collections.deque)
_DATA = (bool, int, float, complex, str, type(None), tuple, SimpleNamespace, *_CONTAINERS)


class _HasEffects(Exception):
    pass


def _is_users(code: CodeType) -> bool:
    file = code.co_filename
    return not (file.startswith(_LIBRARIES) or "-packages/" in file)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def _mutates(instruction: dis.Instruction) -> bool:
    is_lookup = instruction.opname in ("LOAD_ATTR", "LOAD_METHOD")
    return instruction.opname == "STORE_SUBSCR" or (is_lookup and instruction.argval in _MUTATORS)


def _items(container: Any) -> list[Any]:
    return list(container.values() if isinstance(container, dict) else container)


def _is_table(value: Any) -> bool:
    """Whether it holds code, as a table of operators does, and so is no log."""
    items = _items(value)
    return bool(items) and all(callable(item) or (isinstance(item, dict) and _is_table(item)) for item in items)


def _is_data(value: Any) -> bool:
    made_by = getattr(type(value).__init__, "__code__", None)
    is_users_object = not callable(value) and (
        type(value).__base__ is object if made_by is None else made_by.co_filename == "<string>" or _is_users(made_by)
    )
    return isinstance(value, _DATA) or (is_users_object and hasattr(value, "__dict__") and not inspect.ismodule(value))


class _Search:
    def __init__(self, cls: type) -> None:
        self.places: dict[tuple[int, str | None], Place] = {}
        self._cls = cls
        self._seen: set[FunctionType] = set()

    def follow(self, value: Any) -> None:
        value = getattr(value, "__func__", value) if isinstance(value, classmethod | staticmethod) else value
        value = value.fget if isinstance(value, property) else value
        if isinstance(value, (dict, list)) and _is_table(value):
            for item in _items(value):
                self.follow(item)
        elif isinstance(value, FunctionType) and value not in self._seen and _is_users(value.__code__):
            self._seen.add(value)
            self._scan(value)

    def _named(self, function: FunctionType, instruction: dis.Instruction) -> tuple[Place, Any] | None:
        name, kind = instruction.argval, instruction.opname.rpartition("_")[2]
        cells: dict[str, CellType] = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        if kind == "GLOBAL" and name in function.__globals__:
            return (function.__globals__, name), function.__globals__[name]
        if kind == "DEREF" and name in cells:
            return (cells[name], None), cells[name].cell_contents
        owners = (base for base in self._cls.__mro__ if kind in ("ATTR", "METHOD") and name in vars(base))
        owner = next(owners, None)
        return (
            ((self._cls, name), vars(owner)[name])
            if owner
            and not owner.__module__.startswith("torch.")
            and owner.__module__ != "torch"
            and not name.startswith("__")
            else None
        )

    def _scan(self, function: FunctionType) -> None:
        instructions = list(_instructions(function.__code__))
        stored = {each.argval for each in instructions if each.opname == "STORE_ATTR"}
        mutates = any(map(_mutates, instructions))
        for each, following in itertools.pairwise(instructions):
            if each.opname == "STORE_GLOBAL" or (each.opname, each.argval) == ("LOAD_GLOBAL", "print"):
                raise _HasEffects
            if not (found := self._named(function, each)):
                continue
            place, value = found
            self.follow(value)
            if not _is_data(value):
                continue
            is_log = isinstance(value, _CONTAINERS) and not _is_table(value)
            is_log = is_log and (_mutates(following) or (mutates and (isinstance(value, dict) or not value)))
            is_counter = each.opname == "STORE_DEREF" or (each.opname == "STORE_ATTR" and type(value) in (int, float))
            if is_log or is_counter or not stored.isdisjoint(getattr(value, "__dict__", ())):
                raise _HasEffects
            self.places[id(place[0]), place[1]] = place


def state_read_by(cls: type) -> tuple[Place, ...] | None:
    """None if the class seems to change such state, or to print."""
    search = _Search(cls)
    try:
        for name in _ENTRIES:
            search.follow(inspect.getattr_static(cls, name, None))
    except (_HasEffects, ValueError):  # The latter is for an empty cell.
        return None
    return tuple(search.places.values())
