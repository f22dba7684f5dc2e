"""Containers of one's own, subclasses of the builtin ones, and those of `collections`."""

import collections
import collections.abc

import torch

from harness import case
from harness.values import numbered, vector


@case(min_runs=2)
def test_container_protocols_go_through_special_methods(compile):
    class Ring:
        def __init__(self, *items):
            self.items = list(items)

        def __len__(self):
            return len(self.items)

        def __getitem__(self, index):
            return Ring(*self.items[index]) if isinstance(index, slice) else self.items[index % len(self)]

        def __setitem__(self, index, value):
            self.items[index % len(self)] = value

        def __delitem__(self, index):
            del self.items[index]

        def __iter__(self):
            yield from self.items

        def __contains__(self, wanted):
            return any(item is wanted for item in self)

    def f(ring, x):
        ring[7] = x
        first, *rest = ring
        del ring[0]
        return first + sum(rest) + ring[-5], x in ring, first in ring, list(reversed(ring)), ring[1:], bool(ring[9:])

    f, ring = compile(f), Ring(*(vector() * step for step in range(4)))
    return f(ring, vector()), f(ring, vector() + 1), ring


@case(min_runs=4)
def test_ordered_dict_is_read_in_its_own_order(compile):
    def f(steps, x):
        for name, gain in steps.items():
            x = x * gain + len(name)
        return x + (steps["bias"] if "bias" in steps else 0), list(steps.keys()), next(reversed(steps))

    f, steps = compile(f), collections.OrderedDict(a=2, bb=vector())
    seen = [f(steps, vector())]
    steps.move_to_end("a")
    seen.append(f(steps, vector()))
    steps["bias"] = 3
    seen.append(f(steps, vector()))
    steps["bb"] = vector() * 2
    return seen, f(steps, vector())


@case(min_runs=2)
def test_ordered_dict_subclass_has_classes_for_keys(compile):
    class Handlers(collections.OrderedDict):
        def find(self, value):
            for kind in type(value).__mro__:
                if kind in self:
                    return self[kind]

    f = compile(lambda handlers, value, x: (handlers.find(value)(x), [kind.__name__ for kind in handlers.keys()]))
    handlers = Handlers({object: torch.neg, int: torch.relu})
    first = f(handlers, True, vector())
    handlers[bool] = torch.abs
    return first, f(handlers, True, vector()), f(handlers, "text", vector())


@case(min_runs=3)
def test_defaultdict_inserts_only_on_subscript(compile):
    def f(totals, x):
        absent = totals.get("b"), "b" in totals
        totals["a"] += x
        nested = collections.defaultdict(lambda: collections.defaultdict(list))
        nested["p"]["q"].append(totals["b"] * 2)
        return absent, nested

    f, totals = compile(f), collections.defaultdict(int)
    seen = [f(totals, vector())]
    del totals["b"]
    totals.default_factory = vector
    seen.append(f(totals, vector()))
    _, nested = f(totals, vector())
    return seen, totals, nested["new"]["newer"]


@case(min_runs=2)
def test_dict_subclass_overrides_only_some_routes(compile):
    class Doubling(dict):
        def __setitem__(self, key, value):
            super().__setitem__(key, value * 2)

        def __missing__(self, key):
            return len(key)

    def f(given, x):
        made = Doubling(a=x)
        made.label = "made"
        for table in (given, made):
            table["b"] = x
            table.update(c=x + 1)
            table.setdefault("d", 5)
        return made["b"] + given["absent"], given.get("absent"), {**made}, made

    f, given = compile(f), Doubling()
    return f(given, vector()), f(given, vector() + 1), given


@case(min_runs=2)
def test_list_subclass_keeps_its_methods_and_attributes(compile):
    class Chain(list):
        def __call__(self, x):
            for step in self:
                x = step(x) * self.gain
            return x

    def f(chain, x):
        longer = Chain(chain)
        longer.gain = chain.gain + 1
        longer += [torch.neg]
        return chain(x), longer(x), len(chain), chain[:1], chain + [None], longer

    f, chain = compile(f), Chain([torch.relu])
    chain.gain = 2
    first = f(chain, vector())
    chain.insert(0, torch.neg)
    return first, f(chain, vector())


@case(min_runs=2)
def test_tuple_subclass_is_built_by_new(compile):
    class Interval(tuple):
        def __new__(cls, low, high):
            return super().__new__(cls, (low, high))

        @property
        def width(self):
            return self[1] - self[0]

    def f(given, x):
        low, high = given
        made = Interval(x.clamp(low, high), x * given.width)
        made.origin = given
        return made, made.width, torch.stack(made), given == (0, 2), given + (9,)

    f = compile(f)
    return f(Interval(0, 2), vector()), f(Interval(-1, 1), vector())


@case(min_runs=2)
def test_list_subclass_reshapes_what_it_is_given(compile):
    class Columns(list):
        def append(self, column):
            if column is not None:
                super().append(column.reshape(-1, 1))

    def f(x, extra):
        columns = Columns()
        for column in (x, extra, x.square()):
            columns.append(column)
        return torch.cat(columns, dim=1), columns

    f = compile(f)
    return f(numbered(2), None), f(numbered(2), numbered(2) + 5)


@case(min_runs=2)
def test_lookup_refreshes_an_ordered_cache(compile):
    def lookup(tables, name, x):
        tables.move_to_end(name)
        return x + tables[name]

    lookup = compile(lookup)
    tables = collections.OrderedDict(short=numbered(2), medium=numbered(2) + 1, long=numbered(2) + 2)
    seen = [lookup(tables, "short", numbered(2)), lookup(tables, "medium", numbered(2))]
    return seen, tables.popitem(last=False), tables


@case()
def test_property_setter_recurses_through_a_new_mapping(compile):
    class Tree(collections.abc.MutableMapping):
        def __init__(self, **children):
            self.children, self._unit = children, None

        def __getitem__(self, key):
            return self.children[key]

        def __setitem__(self, key, value):
            self.children[key] = value

        def __delitem__(self, key):
            del self.children[key]

        def __iter__(self):
            return iter(self.children)

        def __len__(self):
            return len(self.children)

        @property
        def unit(self):
            return self._unit

        @unit.setter
        def unit(self, unit):
            self._unit = unit
            for key, child in self.items():
                if isinstance(child, Tree):
                    child.unit = unit
                else:
                    self[key] = child * unit

    def f(x):
        tree = Tree(top=x, branch=Tree(leaf=x + 1))
        tree.unit = 10
        return tree, tree["branch"].unit

    return compile(f)(numbered(2))
