"""Deep recursion, and nested or cyclic data, on stacks of any size. PYTEST_DONT_REWRITE"""

import copy
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import vartrack
from harness import CountingBackend
from harness.backends import compiled
from harness.values import vector

KIB = 1024
DEEP = 20_000


class Link:
    def __init__(self, next):
        self.next = next


def nest(wrap, depth, value=0):
    for _ in range(depth):
        value = wrap(value)
    return value


def outcome(function, *args):
    try:
        return function(*args)
    except (RecursionError, TypeError) as error:
        return type(error)


def on_stack(size, work):
    previous = threading.stack_size(size)
    try:
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(work).result()
    finally:
        threading.stack_size(previous)


@pytest.fixture
def no_recursion_limit():
    previous = sys.getrecursionlimit()
    sys.setrecursionlimit(10**6)
    yield
    sys.setrecursionlimit(previous)


USES = {
    "lists ==": (lambda v: [v], lambda v, w: v == w),
    "tuples <": (lambda v: (v,), lambda v, w: v < w),
    "dicts ==": (lambda v: {1: v}, lambda v, w: v == w),
    "frozensets ==": (lambda v: frozenset([v]), lambda v, w: v == w),
    "isinstance": (lambda v: (v,), lambda v, w: isinstance(1, v)),
    "repr": (lambda v: [v], lambda v, w: repr(v)),
    "deepcopy": (lambda v: [v], lambda v, w: len(copy.deepcopy(v))),
}


@pytest.mark.parametrize("depth", [100, 1500])
@pytest.mark.parametrize("use", USES)
def test_nested_data_gives_the_result_or_the_error_of_eager(use, depth):
    wrap, f = USES[use]
    arguments = nest(wrap, depth), nest(wrap, depth)
    assert outcome(compiled(f), *arguments) == outcome(f, *arguments)


WRAPPERS = {
    "list": (lambda v: [v], lambda v: v[0]),
    "tuple": (lambda v: (v,), lambda v: v[0]),
    "object": (Link, lambda v: v.next),
    "closure": (lambda v: lambda: v, lambda v: v()),
    "method": (lambda v: types.MethodType(Link, v), lambda v: v.__self__),
}


@pytest.mark.parametrize("kind", WRAPPERS)
def test_nested_data_is_rebuilt_on_a_small_stack(kind):
    wrap, unwrap = WRAPPERS[kind]
    assert on_stack(512 * KIB, lambda: nest(unwrap, 2000, compiled(nest)(wrap, 2000, "core"))) == "core"


def test_long_paths_to_a_value():
    def last_link(link):
        while link.next:
            link = link.next
        return link

    def last_key(key):
        while key in successors:
            key = successors[key]
        return key

    end, keys = Link(None), [Link(None) for _ in range(DEEP)]
    successors = dict(zip(keys, keys[1:]))
    assert on_stack(512 * KIB, lambda: compiled(last_key)(keys[0])) is keys[-1]
    assert compiled(last_link)(nest(Link, 500, end)) is end
    assert vartrack.stats().graph_breaks == {"trace-limit": 1}


@pytest.mark.parametrize("use", [lambda v: v == copy.deepcopy(v), repr, torch.stack])
def test_list_that_holds_itself(use):
    def f():
        items = []
        items.append(items)
        return use(items)

    assert outcome(compiled(f)) == outcome(f)


def countdown(n):
    return n and countdown(n - 1) + 1


def test_recursion_past_the_limit_raises():
    assert outcome(compiled(countdown), DEEP) is RecursionError


def test_recursion_under_a_raised_limit(no_recursion_limit):
    assert on_stack(512 * KIB, lambda: compiled(countdown)(DEEP)) == DEEP


def test_recursion_through_the_compiled_function_goes_as_deep_as_eager():
    @vartrack.compile(backend=CountingBackend(), recompile_limit=0)
    def f(n):
        return n and f(n - 1) + 1

    depth = sys.getrecursionlimit() - 50
    assert on_stack(16 * KIB * KIB, lambda: f(depth)) == depth


@pytest.mark.parametrize("size", [64 * KIB, 1024 * KIB])
def test_recursion_through_the_compiled_function_raises_when_the_stack_is_full(size, no_recursion_limit):
    @compiled
    def f():
        return f()

    assert on_stack(size, lambda: outcome(f)) is RecursionError


def near_the_recursion_limit(work):
    def descend(levels):
        return descend(levels - 1) if levels else work()

    return on_stack(0, lambda: descend(sys.getrecursionlimit() - 50))


@pytest.mark.parametrize("cramped", [near_the_recursion_limit, lambda work: on_stack(64 * KIB, work)])
def test_a_call_without_room_to_compile_runs_in_cpython_and_is_forgotten(cramped):
    backend, x = CountingBackend(), torch.ones(())
    f = vartrack.compile(lambda x: x + 1, backend=backend)
    assert (cramped(lambda: f(x)).item(), backend.runs) == (2, 0)
    assert (f(x).item(), cramped(lambda: f(x)).item(), backend.runs) == (2, 2, 2)
    whole = compiled(lambda x: x + 2, fullgraph=True)
    with pytest.raises(vartrack.Unsupported, match="recursion limit|stack is left"):
        cramped(lambda: whole(x))


def test_endless_recursion_raises_as_in_eager():
    def forever(x):
        return forever(x + 1)

    with pytest.raises(RecursionError):
        vartrack.compile(forever, backend=CountingBackend())(vector())


def test_deep_data_on_a_small_stack():
    def f(x):
        chain = None
        for _ in range(20_000):
            chain = (chain,)
        return x + 1, chain

    results, old = [], threading.stack_size(512 * 1024)
    try:
        thread = threading.Thread(
            target=lambda: results.append(vartrack.compile(f, backend=CountingBackend())(vector()))
        )
        thread.start()
    finally:
        threading.stack_size(old)
    thread.join()
    depth, chain = 0, results[0][1]
    while chain:
        depth, (chain,) = depth + 1, chain
    assert depth == 20_000
