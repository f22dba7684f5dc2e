"""The entries of the disk cache that may serve one piece of a graph."""

import functools
from typing import Any

from vartrack._blocks.pieces import Piece
from vartrack._disk import surroundings
from vartrack._disk.store import GRAPHS, NOTES, Store
from vartrack._programs.program import Entry
from vartrack._torch.forms import Form, LeafForm
from vartrack._torch.fx import function_named


def _value(form: Form) -> Any:
    if type(form) is not tuple:
        return form
    if form[0] == "leaf":
        return LeafForm.of(form).value
    operands = [_value(operand) for operand in form[1:]]
    if form[0] == "same":
        return repr(operands[0]) == repr(operands[1])
    function = function_named(form[0])
    return functools.reduce(function, operands) if len(operands) > 1 else function(*operands)


def fits(entry: Entry, piece: Piece) -> bool:
    """A condition on a number that no guard can read is checked by the code itself."""
    for condition in map(piece.named, entry.conditions):
        try:
            if not _value(condition):
                return False
        except TypeError:
            continue
        except ArithmeticError:
            return False
    return True


class Shelf:
    def __init__(self, store: Store, piece: Piece, common: dict[str, str]) -> None:
        self._store = store
        self.parts = {name: surroundings.digest(part) for name, part in piece.describe().items()} | common
        self.key = surroundings.digest(self.parts)

    def find(self, piece: Piece) -> Entry | None:
        for name in self._store.names_in(f"{GRAPHS}/{self.key}"):
            entry: Entry | None = self._store.read(name)
            if entry and fits(entry, piece) and surroundings.compiler() in (None, entry.compiler):
                return entry
        return None

    def _name_of(self, entry: Entry) -> str:
        return f"{GRAPHS}/{self.key}/{surroundings.digest((entry.conditions, entry.compiler))}"

    def save(self, entry: Entry) -> None:
        self._store.write(self._name_of(entry), entry, entry.title)
        self._store.trim()

    def drop(self, entry: Entry) -> None:
        self._store.remove(self._name_of(entry))

    def explain_miss(self, place: str) -> str:
        """Compares with the graph that was last compiled from this place, and takes its place."""
        name = f"{NOTES}/{surroundings.digest(place)}"
        last = self._store.read(name)
        self._store.write(name, self.parts)
        if self._store.names_in(f"{GRAPHS}/{self.key}"):
            return "its entries are for other sizes or another C++ compiler, or are damaged"
        if last is None:
            return "nothing from this place was compiled before"
        differing = [part for part, digest in self.parts.items() if last.get(part) != digest]
        return f"differs in {', '.join(differing)}" if differing else "its entry is gone"
