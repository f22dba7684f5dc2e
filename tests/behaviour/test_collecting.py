"""Whatever consumes an iterable calls its special methods as this Python does: the same ones, in the same order."""

# ruff: noqa: F401 (the table uses these modules)
import collections
import functools
import itertools
import math
import re
import time

import pytest
import torch

import vartrack
from harness import CountingBackend

CONSUMERS = """
r = list(v) ; r = tuple(v) ; r = sorted(v) ; r = set(v) ; r = frozenset(v) ; r = [*v] ; r = (*v,) ; r = {*v}
r = given(*v) ; r = given(1, *v) ; r = Pair._make(v) ; r = torch.Size(v) ; r = time.struct_time(v)
a, r = v ; a, *r = v ; *r, a = v ; a, b, c, *r = v ; r.extend(v) ; r += v ; r[:] = v ; r[::2] = v
r = collections.deque(v) ; r = ",".join(v) ; r = b",".join(v) ; r = bytearray().join(v) ; r = bytes(v)
r = bytearray(v) ; r = bytearray(); r.extend(v) ; r = bytearray(2); r[:] = v
r = KeyError(); r.args = v ; r = SyntaxError("m", v).text ; r = torch.overrides.has_torch_function(v)
r = [*itertools.product(v)] ; r = [*itertools.permutations(v)] ; r = [*itertools.combinations(v, 1)]
r = [*itertools.starmap(given, [v])] ; r = [*itertools.chain(v)] ; r = [*itertools.tee(v)[0]] ; r = [*zip(v)]
r = dict([v]) ; r = dict(Keyed(v)) ; r = {**Keyed(v)} ; r = given(**Keyed(v)) ; r = dict.fromkeys(v)
r = collections.OrderedDict([v]) ; r = collections.OrderedDict(Keyed(v)) ; r = collections.Counter(v)
r = sum(v) ; r = max(v) ; r = any(v) ; r = [*reversed(v)] ; r = functools.reduce(given, v) ; r = math.fsum(v)
r = {1}.union(v) ; r = {1}.issubset(v) ; r = {1}.issuperset(v) ; r = {1}.isdisjoint(v) ; r = {1}.intersection(v)
"""

Pair = collections.namedtuple("Pair", "first second")
calls = []


def given(*args, **keywords):
    return args, keywords


class Keyed:
    def __init__(self, keys):
        self.given = keys

    def keys(self):
        return self.given

    def __getitem__(self, key):
        return 1


class Holder:
    def __init__(self, items):
        self.items = list(items)


class Measured:
    def __len__(self):
        calls.append("len")
        return 2


class Cursor(Holder):
    def __iter__(self):
        calls.append("iter of the iterator")
        return self

    def __next__(self):
        calls.append("next")
        if not self.items:
            raise StopIteration
        return self.items.pop(0)

    def __length_hint__(self):
        calls.append("hint")
        return 2


class Opening(Measured, Holder):
    def __iter__(self):
        calls.append("iter")
        return Cursor(self.items)


class Indexed(Measured, Holder):
    def __getitem__(self, index):
        calls.append("getitem")
        return self.items[index]


class Unmeasurable(Indexed):
    def __len__(self):
        raise LookupError("no length")


class Unsized(Indexed):
    def __len__(self):
        raise TypeError("no length")


class List(Measured, list):
    pass


class Tuple(Measured, tuple):
    pass


def outcome(function, iterable):
    calls.clear()
    try:
        result = function(iterable)
    except Exception as error:
        result = error
    return list(calls), repr(result)


@pytest.mark.parametrize("argument", ["v", "iter(v)"])
@pytest.mark.parametrize("kind", [Cursor, Opening, Indexed, Unmeasurable, Unsized, List, Tuple])
def test_special_methods_are_called_as_in_eager(kind, argument):
    differences = []
    for statement in re.split(" ; |\n", CONSUMERS.strip()):
        exec(f"def f(v):\n v = {argument}\n r = [0, 0, 0]\n {statement}\n return r", names := dict(globals()))
        for items in [1, 2], ["a", "b", "c", "d"]:
            vartrack.reset()
            compiled = vartrack.compile(names["f"], backend=CountingBackend())
            expected, actual = outcome(names["f"], kind(items)), outcome(compiled, kind(items))
            assert vartrack.stats().regions > 0
            if expected != actual:
                differences.append(f"{statement} with {items}: {expected} but {actual}")
    assert not differences, "\n".join(differences)
