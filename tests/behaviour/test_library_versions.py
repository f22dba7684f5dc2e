"""Builtins and the standard library where the versions of Python differ, against the eager of each."""
# ruff: noqa: E501

import collections
import contextvars
import copy
import dataclasses
import enum
import functools
import heapq
import itertools
import math
import operator
import random
import re
import sys
import threading
import types
import typing
import warnings

import pytest
import torch

from harness import case
from harness.snippets import snippet_same_as_eager

T = typing.TypeVar("T", bound=int, covariant=True)


class Level(enum.IntEnum):
    LOW = 1


class Box(typing.Generic[T]):
    pass


class Counted:
    """Records what a consumer asks of it."""

    def __init__(self):
        self.asked = []

    def __len__(self):
        self.asked.append("len")
        return 1

    def __iter__(self):
        self.asked.append("iter")
        yield 1


class Tenth:
    def __radd__(self, other):
        return other + 0.1


class Unhashable:
    def __hash__(self):
        raise TypeError("its own reason")


class Bound(functools.partial):
    def __call__(self):
        return "overridden"


def error_of(function, *args):
    try:
        function(*args)
    except Exception as error:
        return type(error), str(error), getattr(error, "__notes__", None), error.__context__


GAIN = contextvars.ContextVar("gain", default=1)
MODULES = (copy, dataclasses, heapq, math, operator, re, threading, types)
NAMES = {**vars(collections), **vars(itertools), **vars(functools), **globals()}

# By the first minor version in which they trace whole.
SNIPPETS = {
    11: """
sum([0.1] * 10), sum([1e100, 1, -1e100]), sum([0.1j] * 10), sum([2**70, 0.1, 1e100, -1e100]), sum([0.1] * 10, True)
sum(0.1 for _ in range(10)), sum([Tenth(), *[0.1] * 9]), sum([0.1, Tenth(), *[0.1] * 8]), repr(sum([-0.0] * 3, -0.0))
sum([1e100, 1.0, Level.LOW, -1e100]), sum([1e100j, 1j, Level.LOW, -1e100j]), sum([1e308, 1e308, 1.0]), sum([1, 2, 3], 0.5)
c = Counted(); tuple(c), list(c), c.asked
error_of([1].__setitem__, slice(None), 1), error_of([1].__setitem__, slice(None, None, 2), 1)
[error_of(f, []) for f in ({}.get, {}.setdefault, {}.__delitem__, {1: 1}.pop, {}.keys().__contains__, hash)]
d = OrderedDict(a=1); [error_of(f, []) for f in (d.get, d.setdefault, d.__delitem__, d.pop, d.move_to_end)]
s = {1}; [error_of(f, [[]]) for f in (s.add, s.discard, s.update, s.intersection, s.difference, s.issubset, s.issuperset)]
error_of(lambda: {Unhashable(): 1}), error_of(lambda: {(1, [])}), error_of(OrderedDict().__setitem__, [], 1)
error_of(Counter, [[]]), error_of(lru_cache(2)(len), [])
error_of(dict, [1]), error_of(dict, [(1, 2, 3)]), error_of(lambda: 1 in 1), error_of(min, [])
[error_of(f, 7) for f in ([].index, ().index, deque().index, deque().remove, range(3).index)]
sorted([1, 2], reverse="yes")
{slice(1, 2): 3}[slice(1, 2)], hash(slice(1, None, 2.5))
hash(types.MappingProxyType({}))
d = defaultdict(lambda: d.__setitem__(1, "inner") or "outer"); d[1], dict(d)
d = OrderedDict(a=1); d["b"] = d; d.move_to_end("a"); repr(d)
operator.concat(deque([1]), deque([2])), None == 1, None != "a", error_of(lambda: None < 1), type(threading.Lock())
repr(Bound(int, 1)), partial(Bound(int, 1), 2).args
f = cache(lambda n: [n]); f("a") is f("a"), f(1) is f(1), f(1) is f(1.0)
re.sub("a", "b", "aa"), re.sub("a", lambda m: "b", "aa", count=1), re.split(",", "a,b")
members = [ValueError()]; g = ExceptionGroup("m", members); members.clear(); repr(g), repr(ExceptionGroup("n", (g,)))
g = ExceptionGroup("m", [ValueError()]); error_of(g.split, 1), error_of(g.split, partial(bool))
error_of(lambda: list[int].__bases__), repr(list[[int, T]]), repr(list[type(None)]), list[(T,), int].__parameters__
repr(T), T.__name__, T.__bound__, T.__constraints__, T.__covariant__, repr(T | None), repr(int | T), copy.copy(T) is T
U = typing.TypeVar("U", int, str, contravariant=True); repr(U), U.__constraints__, U.__bound__, U.__module__, U.__contravariant__
P = typing.ParamSpec("P"); repr(P), repr(P.args), P.kwargs == P.kwargs, P.__bound__, repr(typing.Callable[P, T])
Ts = typing.TypeVarTuple("Ts"); repr(Ts), repr(tuple[*Ts]), repr(typing.Tuple[T, *Ts][int, str, bytes])
repr(Box[int]), Box[int]().__orig_class__ == Box[int], repr(typing.List[T][int]), error_of(lambda: Box[int, int])
u = typing.Union[int, None, typing.List[int], int]; repr(u), u.__args__[:2], typing.get_origin(u) is typing.Union
typing.Union[int], error_of(lambda: typing.Union[()]), error_of(lambda: (int | str) | 1), typing.Optional[int] == int | None
repr(typing.Optional[T][int]), repr(typing.Optional[list[T]][None]), repr(dict[T, list[T]]["a"]), list[T][int] == list[int]
N = typing.NamedTuple("N", [("a", int)]); N(1).a, repr(N(2))
E = enum.Enum("E", "A B"); E.A.value, repr(E(2))
""",
    12: """
list(batched("abcde", 2)), list(batched([], 1)), math.sumprod([0.1] * 10, [1.0] * 10)
U = typing.TypeVar("U", infer_variance=True); repr(U), U.__infer_variance__
""",
    13: """
error_of(list, batched("abc", 2, strict=True)), math.fma(2, 3, 4), "aa".replace("a", "b", count=1)
n = types.SimpleNamespace({"a": 1}, b=2); n, copy.replace(n, a=3), types.SimpleNamespace([("c", 1)])
types.SimpleNamespace({1: 2})
scope = {"a": 1}; exec("b = a", globals=scope); eval("b + c", scope, locals={"c": 2})
U = typing.TypeVar("U", default=int); U.__default__, U.has_default(), T.has_default(), repr(types.new_class("G", (typing.Generic[T, U],))[int])
""",
    14: """
list(map(max, [1], [2], strict=True)), error_of(list, map(max, [1], [], strict=True)), error_of(list, map(max, [], [1], strict=True))
p = partial(max, Placeholder, Placeholder, 3); p(1, 5), partial(p, Placeholder, 4).args[1:], error_of(p, 1), repr(p)
type("A", (), {"f": partial(isinstance)})().f(int), reduce(max, [1], initial=2), operator.is_none(0), operator.is_not_none(0)
h = [1, 5, 4]; heapq.heapify_max(h); heapq.heappush_max(h, 9); heapq.heappop_max(h), heapq.heappushpop_max(h, 2), h
t = GAIN.set(2); t.__enter__() is t, GAIN.get(), t.__exit__(None, None, None), GAIN.get()
bool(NotImplemented)
u = list[[]] | int; u == int | list[[]], error_of(hash, u), u.__origin__, u.__name__, float.from_number(1)
""",
}

# What the trace made must go on in CPython.
ACROSS_A_BREAK = {
    11: """
error_of(delattr, partial(int), "__dict__")
c = cycle("abc"); a = accumulate([None, 1, 2], lambda x, y: (x, y)); next(c), next(a); BREAK; list(islice(c, 7)), list(a)
U = typing.TypeVar("U", bound=int, covariant=True); u = U | None; BREAK; repr(u), U.__bound__, U.__module__, U in u.__args__
""",
    12: """
b = batched("abcde", 2); next(b); BREAK; list(b)
""",
    14: """
m = map(max, [1, 2], [3], strict=True); next(m); BREAK; list(m)
p = partial(divmod, Placeholder, 3); BREAK; p.__reduce__()[2][1][1:], sorted([4, 3], key=p), eval("p(7)", None, {"p": p})
""",
}


def available(snippets):
    return [
        line for minor, text in snippets.items() if sys.version_info >= (3, minor) for line in text.split("\n") if line
    ]


@pytest.mark.parametrize("snippet", available(SNIPPETS))
def test_snippet(snippet):
    snippet_same_as_eager(snippet, NAMES)


@pytest.mark.parametrize("snippet", available(ACROSS_A_BREAK))
def test_snippet_across_a_break(snippet):
    snippet_same_as_eager(snippet.replace("BREAK", "print(end='')"), NAMES, whole=False)


@case(whole=False, min_runs=3)
def test_deprecations_are_given_on_every_call(compile):
    class Holder:
        method = functools.partial(type)

    def f(x, n):
        return x + 1, ~(n > 1), ~bool(n), complex(1j, n), callable(Holder().method)

    f = compile(f)
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        results = [f(torch.ones(2), n) for n in range(3)]
    return results, [(str(warning.message), warning.lineno) for warning in given if warning.filename == __file__]


@case(min_runs=12, max_graphs=2)
def test_sum_of_changing_floats_is_exact(compile):
    generator = random.Random(0)
    f = compile(lambda x, weights: (x * sum(weights), sum(weights), sum(weights) > 0))
    draws = [[generator.random() * 10 ** generator.randrange(9) for _ in range(8)] for _ in range(12)]
    return [f(torch.ones(2), weights) for weights in draws]


@case(min_runs=8, max_graphs=1)
def test_sum_of_random_floats_is_exact(compile):
    own = random.Random(0)

    def f(x):
        total = sum(own.random() for _ in range(20)) + sum([own.random(), own.randint(1, 6), 0.1, 2])
        return x * total, total

    f = compile(f)
    return [f(torch.ones(2)) for _ in range(8)]


@case()
def test_declared_classes_can_be_made_and_used(compile):
    def f(x):
        @dataclasses.dataclass(frozen=True, slots=True)
        class Config(typing.Generic[T]):
            scale: int | None
            name: "str" = "a"
            count: typing.ClassVar[int] = 0

        class Pair(typing.NamedTuple):
            left: int
            right: list[int] = ()

        class Colour(enum.Enum):
            RED = enum.auto()

        @typing.runtime_checkable
        class Scaled(typing.Protocol):
            scale: int

        config = dataclasses.replace(Config(2), name="b")
        return x * config.scale, repr(config), repr(Pair(1)), Colour(1).name, isinstance(config, Scaled)

    return compile(f)(torch.ones(2))
