"""Operations of builtin types that programs seldom use, each against eager."""

import collections
import functools
import types

import numpy as np
import pytest
import torch

from harness.snippets import snippet_same_as_eager


class Plain:
    """A class with nothing special."""


def function(a: int, b=2, *, c=3) -> str:
    """A function with all its parts."""


NAMES = dict(vars(collections), functools=functools, types=types, torch=torch, Plain=Plain, function=function)
NAMES |= dict(np=np, PLAIN=Plain(), TABLE={"a": 1, "b": 2}, __name__=__name__)

SNIPPETS = """
d = deque([1, 2, 3]); d.insert(1, 9); d.insert(-9, 8); d.insert(99, 7); d
d = deque([1], 1); d.insert(0, 2)
d = deque([1, 2], 5); d * 3, 2 * d, d + d, d.copy()
d = deque([1, 2]); d *= 2; d += [5]; del d[1]; d[0] = 7; d.remove(1); d.reverse(); d
deque([1]) + [2]
deque([1]).remove(2)
TABLE.keys() & {"a"}, {"z"} & TABLE.keys(), TABLE.keys() - ["a"], ["a", "z"] - TABLE.keys()
sorted(TABLE.keys() | ["z"]), sorted(TABLE.keys() ^ ["a", "z"]), sorted(["a", "z"] ^ TABLE.keys())
sorted({1: 2, 3: 4}.items() ^ {1: 2, 5: 6}.items()), {1: 2}.items() & {(1, 2)}
dict(TABLE.keys().mapping), TABLE.keys().isdisjoint("xy"), TABLE.items().isdisjoint([("a", 1)])
s = {1, 2}; s.issubset([1, 2, 3]), s.issubset({1}), s.issuperset([1]), s.issuperset({3})
s = {1, 2}; s.isdisjoint([3]), s.isdisjoint({2}), s.isdisjoint(s), set().isdisjoint(set())
s = {1, 2, 3}; s.intersection_update([1, 2], {2}); s.symmetric_difference_update([2, 5]); s
s = {1, 2, 3}; s.difference_update([1], {2}); s.discard({1}); s.union([7], {8: 9}), {3} in s
s = {1, 2}; s -= s; t = {1}; t ^= t; s, t, frozenset(t).copy(), {1, 2}.difference({1: 0})
S = type("S", (set,), {"__iter__": lambda self: iter([1])}); s = S({2}); {1}.isdisjoint(s), s.isdisjoint(s)
l = [0, 1]; r = np.arange(6).reshape(2, 3)[0, l]; a = np.array((l, l)); l[0] = 2; r.tolist(), a.tolist()
l = [0, 1]; r = np.arange(6).reshape(2, 3)[0, l]; l[0] = 2; torch.from_numpy(r)
torch.inference_mode()(lambda: torch._C._is_fwd_grad_enabled())()
N = type("N", (str,), {}); [type(format(N(text), spec)).__name__ for text in ("", "ab") for spec in ("0", "3", ".1")]
{1}.remove(2)
set().pop()
str(types.MappingProxyType({1: 2})), repr(types.MappingProxyType({1: 2})), repr(PLAIN), repr(function)
repr(defaultdict(list, a=[1])), repr(OrderedDict(a=1)), repr(deque([1], 2)), repr(slice(1)), repr(range(0, 9, 2))
repr(types.SimpleNamespace(a=1)), repr(frozenset()), repr({1: 2}.items()), repr(len), repr(list.append)
SystemExit().code, SystemExit(1).code, SystemExit(1, 2).code
e = ImportError("gone", name="n", path="p"); e.msg, e.name, e.path, e.args
e = ValueError(1); e.with_traceback(None) is e, e.add_note("note"), e.__notes__
e = ValueError(); e.args = [1, 2]; e.__cause__ = KeyError(); e.__context__ = None; e.args, e.__suppress_context__
e = ValueError(); e.__cause__ = 1; 0
e = ValueError(); e.__context__ = 1; 0
e = ValueError(); e.__traceback__ = 1; 0
AttributeError("a", name="n", obj=1).obj, NameError("a", name="n").name, StopIteration(4).value
staticmethod(abs)(-2), staticmethod(function).__isabstractmethod__, classmethod(function).__isabstractmethod__
p = property(function).setter(function).deleter(function); p.__doc__, p.fdel is function, p.__isabstractmethod__
property().__get__(1)
property().__set__(1, 2)
m = types.MethodType(function, 1); type("C", (), {"m": m})().m.__self__
f = lambda a=1: a; f.__defaults__ = (2,); f.__kwdefaults__ = {}; f.__name__ = "g"; f.__qualname__ = "h"; f(), f.__name__
f = lambda: 0; f.__annotations__ = {"a": 1}; f.__dict__ = {"b": 2}; f.__annotations__, f.b, function.__annotations__
f = lambda: 0; f.__defaults__ = 1; 0
f = lambda: 0; f.__name__ = 1; 0
C = type("C", (), {}); C.__name__ = "D"; C.__qualname__ = "E"; C.__doc__ = "F"; C.__module__ = "G"; repr(C), C.__doc__
C = type("C", (), {}); C.__annotations__["a"] = 1; C.__annotations__ = {"b": 2}; C.__annotations__, C.mro()[1:]
f = functools.lru_cache(2)(lambda n: n + 1); [f(n) for n in (1, 2, 1, 3, 2)], tuple(f.cache_info())
f = functools.lru_cache(0)(lambda n: n + 1); f(1), f(1), tuple(f.cache_info()), f.cache_clear()
_x.is_same_size(_x), _x.is_same_size(_x[None]), _x.is_signed(), _x.get_device(), _x.to(torch.uint8).is_signed()
_x.requires_grad = False; _x.requires_grad_(False), _x.grad_fn, _x.retains_grad, _x.is_leaf
_x.element_size(), _x.nbytes, _x.itemsize, _x.type(), _x.is_complex(), _x.stride(0), _x.size(dim=-1)
_x.size(3)
OrderedDict(a=1) | {"b": 2}, {"b": 2} | OrderedDict(a=1), defaultdict(int, a=1) | {"b": 2}, dict.fromkeys("ab", 1)
d = {}; d.update([(1, 2, 3)])
d = {}; d.update([1])
hash((1, (2.5, "a"), frozenset([3]), range(4), None)), {range(2): 1}[range(0, 2)], {len: 1}[len]
1.0 in range(3), range(3).index(2.0), range(3).count(1.5), "a" in range(3)
"abc".split("b"), slice(1, 5).indices(3), "%(a)s" % {"a": [1, {2}]}, "{}".format({1: (2, slice(3))})
list.append()
list.append(1, 2)
int.__add__()
int.__add__("a", 1)
[].append()
len()
len(1, 2)
"""


@pytest.mark.parametrize("snippet", SNIPPETS.strip().splitlines())
def test_same_as_eager(snippet):
    snippet_same_as_eager(snippet, NAMES, whole=False)
