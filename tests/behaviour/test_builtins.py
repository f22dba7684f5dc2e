"""Builtin functions, conversions and text, against eager."""

import collections
import enum
import math
import random
import types

import pytest
import torch

from harness import case
from harness.snippets import snippet_same_as_eager


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Mode(enum.StrEnum):
    FAST = "fast"


class Amount:
    def __init__(self, value):
        self.value = value

    def __repr__(self):
        return f"Amount({self.value!r})"

    def __format__(self, spec):
        return f"<{self.value:{spec}}>"

    def __index__(self):
        return self.value

    def __round__(self, digits=None):
        return "rounded", digits

    def __floor__(self):
        return "floor"


class Broken:
    def __repr__(self):
        return 1

    def __format__(self, spec):
        return None


class Plain:
    pass


class Text(str):
    __slots__ = ()


class Whole(int):
    pass


class Bag(set):
    pass


NAMES = {**globals(), "collections": collections, "math": math, "types": types}

TEXT = r"""
f"{1.5:.3f} {'a'!r:>6} {'é'!a} {None} {True:d} {[1, 'b']} {3:{2 + 2}}"
f"{Amount(3)} {Amount(3):04d} {Amount('é')!a} {Amount(2)!s:>12}"
f"{Level.HIGH} {Level.HIGH!r} {Level.LOW:03d} {Mode.FAST} {Mode.FAST:>6}"
f"{1:z}"
f"{Plain():x}"
f"{Broken()}"
repr(Broken())
str(Broken())
format(1, 2)
str(), str(1), str(object=2.5), str(b"a"), str(b"a", "ascii"), str(Plain), str(int), str(len)
repr(()), repr((1,)), repr({1: [2, (3, 4)]}), repr(set()), repr({1}), repr(frozenset({1})), repr(Bag([1]))
a = [1]; a.append(a); d = {}; d[1] = (d, a); repr(a), repr(d)
repr(collections.OrderedDict(a=1)), repr(collections.OrderedDict()), repr(collections.defaultdict(list, a=[1]))
repr(collections.deque([1], 3)), repr(collections.deque()), repr(range(3)), repr(range(1, 9, 2)), repr(slice(2))
d = {"a": 1}; repr(d.keys()), repr(d.items()), repr(types.MappingProxyType(d)), repr(types.SimpleNamespace(a=d))
"{} {!r} {x.value:>{w}} {y[0]} {{}}".format(Amount(1), "b", x=Amount(2), y=[7], w=4)
"{1}{0}".format("a", "b"), "{a}".format_map({"a": Amount(1)})
"{2}".format(1)
"{a}".format(b=1)
"{".format()
"%s %5r %03d %.2f %% %a" % (Amount(1), "b", 4, 2.5, Amount("é"))
"%(a)s-%(b)d" % {"a": [1], "b": Level.HIGH}, "%s" % [1], "none" % {}
"%s %s" % (1,)
"%s" % (1, 2)
"%d" % "a"
", ".join(str(n) for n in range(3)), "".join([Text("a"), "b"]), "-".join("abc"), "".join({"k": 1})
"".join(["a", 1])
"".join(3)
"""  # noqa: E501

NUMBERS = """
int(), int(2.9), int("12"), int("ff", 16), int("7", base=8), int(Amount(4)), int(Level.HIGH), int(Text("3")), int(True)
float(), float("1e3"), float(2), float(Amount(4)), float(Level.LOW), complex(1, 2), complex("1j")
bool(), bool([]), bool("a"), bool(Plain()), bytes(2), bytes([1, 2]), bytes("a", "ascii"), bytes(n for n in (1, 2))
int("x")
float([])
Whole("12") + 1, Text(1).upper(), type(Whole(3)), Whole(3), Text("a")
Level(2), Level["LOW"] + 1, Mode("fast").upper(), list(Level), Level.LOW < 2
abs(-2), divmod(7, 2), pow(2, 5), pow(2, 5, 7), pow(base=2, exp=-1), round(2.5), round(2.567, 2), round(Amount(1), 2)
round("a")
chr(97), ord("a"), bin(5), hex(Amount(255)), oct(Level.HIGH)
chr(-1)
sum([1, 2]), sum((n for n in (0.5, 1)), 2), sum([[1], [2]], start=[]), sum([])
sum(["a"], "")
all([]), all([1, 0]), any(n > 1 for n in range(3)), any([])
min(2, 1.0, 1), max([1, 3, 3.0]), max("ab", "c", key=len), min([], default=4), max(n for n in (1, 2)), min({3: 0, 2: 1})
max([])
min(1, "a")
max(1, 2, default=3)
math.sqrt(4), math.log(8, 2), math.floor(2.5), math.floor(Amount(1)), math.gcd(Amount(4), 6), math.prod([2, 3], start=2)
math.isclose(1, 1.05, rel_tol=0.1), math.fsum(n / 10 for n in range(10)), math.exp(Amount(0)), math.hypot(3, 4)
math.sqrt(-1)
b = bytearray(b"ab"); b.append(99); b += b"d"; b[0] = 65; b, b[1:], bytes(b), len(b), list(b), b == b"Abcd", repr(b)
bytearray(1).pop(4)
a = 1; seen = locals(); b = 2; "b" in seen, locals() is seen, seen["b"], eval("a + b"), "a" in vars()
scope = {"n": 2}; exec("def f(k): return k * n", scope); scope["f"](3), eval(" n + m", scope, {"m": 1}), sorted(scope)
compile("1 +", "folder/text.py", "eval")
P = collections.namedtuple("P", "a b", defaults=[2]); P(1).b, repr(P(1)._replace(a=3)), P.__module__, P._fields
"""  # noqa: E501


@pytest.mark.parametrize("snippet", (TEXT.strip() + NUMBERS.rstrip()).splitlines())
def test_snippet(snippet):
    snippet_same_as_eager(snippet, NAMES)


def test_random_format_specs():
    generator = random.Random(0)
    for _ in range(40):
        value = generator.choice(["12", "-3.25", "'ab'", "True", "None", "Level.LOW", "Amount(7)", "[1]"])
        flags = generator.choice(["", "0", "+", "#"]) + generator.choice(["", "6"]) + generator.choice(["", ".2"])
        spec = flags + generator.choice("sdfx")
        snippet_same_as_eager(f"format({value}, {spec!r})", NAMES, whole=False)
        snippet_same_as_eager(f"'%{spec}' % ({value},)", NAMES, whole=False)


@case(whole=False, min_runs=12, max_graphs=2)
def test_text_of_changing_numbers_needs_no_new_graph(compile):
    def f(x, step, loss, name):
        y = x * 2
        print(f"{name} step {step} loss {loss:.3f}", "%d/%s" % (step, name), "{:>4}".format(step))  # noqa: UP031, UP032
        return y, str(step)

    f = compile(f)
    return [f(torch.ones(2), step, 1 / (step + 1), f"run{step}") for step in range(12)]


@case(min_runs=3)
def test_text_that_is_looked_at_is_guarded(compile):
    f = compile(lambda x, n: x * len(f"{n}") if str(n).endswith("0") else -x)
    return [f(torch.ones(2), n) for n in (10, 7, 100)]


@case(min_runs=3)
def test_bytearray_from_outside_is_changed_in_place(compile):
    def f(data, x):
        data.append(len(data))
        return x * data[0]

    f, data = compile(f), bytearray(b"\x02")
    return f(data, torch.ones(2)), f(data, torch.ones(2)), f(bytearray(b"\x05"), torch.ones(2)), data
