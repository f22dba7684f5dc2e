"""Adds objects to a region, and edits those that it has. Descriptions are shared, so an edit makes a new one."""

import random
from typing import Any

from fuzz.traces import corpus, vocabulary
from vartrack._traces.model import LIST_FIELDS, NAMED_FIELDS, SINGLE_FIELDS, Description, Region, referent, values_in

_CONTAINERS = ("list", "list", "tuple", "dict", "dict", "set", "frozenset", "deque")
_DTYPES = ("float32", "float32", "float64", "int64", "bool")
_BASES = ("object", "object", "object", "list", "dict", "set", "tuple", "ValueError")
_IMPORTS = [(module, name) for module, names in vocabulary.IMPORTS.items() for name in names]
_WITH_ATTRIBUTES = ("object", "class", "module", "exception", "function")


class Objects:
    def __init__(self, described: dict[int, Description], chance: random.Random) -> None:
        self.described = dict(described)
        self._chance = chance

    def add(self, description: Description) -> dict[str, int]:
        number = max(self.described, default=-1) + 1
        self.described[number] = description
        return {"o": number}

    def imported(self, module: str, name: str) -> dict[str, int]:
        description = {"kind": "import", "module": module, "name": name}
        number = next((number for number, known in self.described.items() if known == description), None)
        return self.add(description) if number is None else {"o": number}

    def any_import(self) -> dict[str, int]:
        builtin = "builtins", self._chance.choice(vocabulary.IMPORTS["builtins"])
        return self.imported(*self._chance.choice([builtin, self._chance.choice(_IMPORTS)]))

    def scalar(self) -> Any:
        return self._chance.choice([self._chance.randrange(-1, 4), self._chance.choice(vocabulary.SCALARS)])

    def own(self) -> list[int]:
        return [number for number, description in self.described.items() if description["kind"] != "import"]

    def value(self) -> Any:
        own = self.own()
        return {"o": self._chance.choice(own)} if own and self._chance.random() < 0.35 else self.scalar()

    def function(self, name: str = "") -> dict[str, int]:
        """Replay may hash and compare a key once more than CPython does, so those hooks have no effects."""
        source = self._chance.choice(vocabulary.PURE_SOURCES if name in ("__hash__", "__eq__") else vocabulary.SOURCES)
        description = {"kind": "function", "name": "made", "source": source, "globals": self.add({"kind": "dict"})}
        if "log" in source:
            lists = [
                number for number, each in self.described.items() if each["kind"] == "list" and "class" not in each
            ]
            log = {"o": self._chance.choice(lists)} if lists else self.add({"kind": "list"})
            description["uses"] = {"log": log}
        return self.add(description)

    def entry(self) -> tuple[str, Any]:
        """For a class."""
        if self._chance.random() < 0.6:
            name = self._chance.choice(vocabulary.HOOKS)
            return name, self.function(name) if self._chance.random() < 0.9 else None
        wrapper = self.imported("builtins", self._chance.choice(["property", "staticmethod", "classmethod"]))
        wrapped = self.add({"kind": "call", "items": [wrapper, self.function()]})
        return self._chance.choice(vocabulary.FIELD_NAMES), self._chance.choice([wrapped, self.value()])

    def fresh(self) -> dict[str, int]:
        makers = [self._container] * 3 + [self._instance, self._input, self.function, self.any_import, self._borrowed]
        return self._chance.choice(makers)()

    def _input(self) -> dict[str, int]:
        return self.add({"kind": "scalar", "items": [self.scalar()]})

    def _container(self) -> dict[str, int]:
        kind, count = self._chance.choice(_CONTAINERS), self._chance.randrange(4)
        if kind == "dict":
            return self.add(
                {"kind": kind, "items": [part for _ in range(count) for part in (self.scalar(), self.value())]}
            )
        return self.add(
            {"kind": kind, "items": [self.scalar() if "set" in kind else self.value() for _ in range(count)]}
        )

    def _instance(self) -> dict[str, int]:
        base = self._chance.choice(_BASES)
        entries = dict(self.entry() for _ in range(self._chance.randrange(3)))
        cls = self.add(
            {"kind": "class", "name": "Made", "items": [self.imported("builtins", base)], "attributes": entries}
        )
        kind = "exception" if base == "ValueError" else base
        return self.add({"kind": kind, "class": cls, "attributes": {"value": self.value()}})

    def _borrowed(self) -> dict[str, int]:
        donor = self._chance.choice(corpus.regions())
        reference: dict[str, int] = self.copy_from(donor, {"o": self._chance.choice([*donor.objects])}, {})
        return reference

    def copy_from(self, donor: Region, value: Any, copies: dict[int, dict[str, int]]) -> Any:
        if (number := referent(value, "o")) is None:
            return value
        if number not in copies:
            description = dict(donor.objects[number])
            copies[number] = self.add(description)
            for name, held in description.items():
                if name in SINGLE_FIELDS:
                    description[name] = self.copy_from(donor, held, copies)
                elif name in LIST_FIELDS:
                    description[name] = [self.copy_from(donor, item, copies) for item in held]
                elif name in NAMED_FIELDS:
                    description[name] = {key: self.copy_from(donor, item, copies) for key, item in held.items()}
        return copies[number]

    def scalars_in_use(self) -> list[Any]:
        held = (value for each in self.described.values() if each["kind"] != "class" for value in values_in(each))
        return [value for value in held if referent(value, "o") is None]

    def variant(self, number: int) -> Description:
        """Nearly the same object."""
        description = self.described[number]
        kind = description["kind"]
        if kind == "tensor":
            return description | self._tensor_fields(description)
        if kind == "scalar":
            return description | {"items": [self.near(description["items"][0])]}
        if kind in _WITH_ATTRIBUTES:
            return description | {"attributes": self._edited_attributes(description)}
        if kind in _CONTAINERS and "class" not in description and self._chance.random() < 0.1:
            return {"kind": self._chance.choice(_CONTAINERS), "items": description.get("items", [])}
        if kind in (*_CONTAINERS, "cell", "call"):
            return description | {"items": self._edited_items(description)}
        return description

    def near(self, value: Any) -> Any:
        if type(value) in (int, float) and abs(value) < 100 and self._chance.random() < 0.7:
            return self._chance.choice([value + 1, value - 1, float(value), -value, 0])
        return self.scalar()

    def _tensor_fields(self, description: Description) -> Description:
        shape = [self._chance.choice([size, size, 1, 2, 3]) for size in description["shape"]]
        dense = [1] * len(shape)
        for axis in reversed(range(len(shape) - 1)):
            dense[axis] = dense[axis + 1] * shape[axis + 1]
        edits: list[Description] = [
            {"shape": shape, "strides": dense},
            {"dtype": self._chance.choice(_DTYPES), "requires_grad": False},
            {"requires_grad": not description.get("requires_grad")},
        ]
        return self._chance.choice(edits)

    def _edited_attributes(self, description: Description) -> dict[str, Any]:
        attributes = dict(description.get("attributes", {}))
        present = [name for name in attributes if name in vocabulary.NAMES and name != "__doc__"]
        if present and self._chance.random() < 0.5:
            name = self._chance.choice(present)
            old = attributes.pop(name)
            if self._chance.random() < 0.7:
                attributes[name] = self.function(name) if name in vocabulary.HOOKS else self.near(old)
        elif description["kind"] == "class":
            attributes.update([self.entry()])
        elif "attributes" in description:
            attributes[self._chance.choice(vocabulary.FIELD_NAMES)] = self.value()
        return attributes

    def _edited_items(self, description: Description) -> list[Any]:
        items, kind = list(description.get("items", [])), description["kind"]
        width, first = 2 if kind == "dict" else 1, 1 if kind == "call" else 0
        place = self._chance.randrange(first, max(len(items), first) + 1, width)
        choice = self._chance.random()
        if kind == "call":
            items[place : place + 1] = [self.near(old) if type(old) is int else old for old in items[place : place + 1]]
        elif choice < 0.3:
            items[place:place] = [self.scalar(), self.value()][-width:]
        elif choice < 0.5:
            del items[place : place + width]
        elif choice < 0.6:
            items = items[width:] + items[:width]
        elif items:
            index = self._chance.randrange(len(items))
            items[index] = self._chance.choice([self.near(items[index]), self.value()])
        return items
