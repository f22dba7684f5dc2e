"""Both sides of a replay import the same modules, so what one changes there is put back for the other."""

from collections.abc import Iterable
from typing import Any

from vartrack._traces.introspection import entries, instance_dict, is_a

_CONTAINERS = (dict, list, set)


def _contents(value: Any) -> list[Any]:
    if is_a(value, type):
        return [part for entry in entries(value).items() for part in entry]
    if is_a(value, dict):
        return [part for entry in dict.items(value) for part in entry]
    return [*(list if is_a(value, list) else set).__iter__(value)]


def _put_back(value: Any, contents: list[Any]) -> None:
    if is_a(value, list, set):
        value.clear()
        (list.extend if is_a(value, list) else set.update)(value, contents)
        return
    store, remove = (
        (type.__setattr__, type.__delattr__)
        if is_a(value, type)
        else (type(value).__setitem__, type(value).__delitem__)
    )
    wanted, present = (dict(zip(parts[::2], parts[1::2], strict=True)) for parts in (contents, _contents(value)))
    for key in present.keys() - wanted.keys():
        remove(value, key)
    for key, item in wanted.items():
        if key not in present or present[key] is not item:
            store(value, key, item)


class SharedState:
    """Watches the objects that a region loads. Those that the other side changes must be shared."""

    def __init__(self, loaded: Iterable[Any]) -> None:
        holders = {id(part): part for value in loaded for part in (value, instance_dict(value))}
        self._saved = [(value, _contents(value)) for value in holders.values() if is_a(value, type, *_CONTAINERS)]
        self._expected: list[tuple[Any, list[Any]]] = []

    def take_back(self) -> None:
        for value, before in self._saved:
            after = _contents(value)
            if [*map(id, after)] != [*map(id, before)]:
                self._expected.append((value, after))
                _put_back(value, before)

    def pairs(self) -> list[tuple[str, Any, Any]]:
        """What each shared object holds now, and what it held when the other side had run."""
        return [(f"an imported {type(value).__name__}", _contents(value), after) for value, after in self._expected]
