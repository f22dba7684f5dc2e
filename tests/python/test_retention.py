"""Neither calls nor caches keep the user's objects alive."""

import collections
import contextlib
import ctypes
import gc
import os
import sys
import weakref

import pytest
import torch

import vartrack
from harness.networks import Net

FORMS = {
    "module": lambda model: model,
    "method": lambda model: model.forward,
    "closure": lambda model: lambda x: model(x) + 1,
}


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def test_calls_leave_nothing_behind(backend, no_collector):
    fast = vartrack.compile(Net(), backend=backend)

    def call():
        x = torch.randn(6, 8)
        return weakref.ref(x), weakref.ref(fast(x))

    first = call()
    gc.collect()
    assert [reference() for reference in first] == [None, None]
    blocks = sys.getallocatedblocks()
    for _ in range(2000):
        assert all(reference() is None for reference in call())
    assert sys.getallocatedblocks() - blocks < 1000
    assert (backend.graphs, backend.runs) == (1, 2001)


@pytest.mark.parametrize("name", ["eager", "aot_eager"])
def test_parameters_can_be_swapped_after_compiling(name):
    layer, x = torch.nn.Linear(3, 2, bias=False), torch.ones(3)
    fast = vartrack.compile(layer, backend=name)
    fast(x).sum().backward()
    gc.collect()
    torch.utils.swap_tensors(layer.weight, torch.nn.Parameter(torch.ones(2, 3)))
    assert fast(x).tolist() == [3, 3]


@pytest.mark.parametrize("form", FORMS)
def test_deleted_model_is_freed(form, backend):
    model, x = Net(), torch.randn(6, 8)
    fast = vartrack.compile(FORMS[form](model), backend=backend)
    y = fast(x)
    y.sum().backward()
    references = [weakref.ref(value) for value in (model, model.body[0].weight, x, y)]
    del model, fast, x, y
    gc.collect()
    assert [reference() for reference in references] == [None] * 4
    assert backend.runs == 1


def test_deleted_module_class_is_freed(backend):
    class Local(torch.nn.Module):
        def forward(self, x):
            return x + 1

    vartrack.compile(Local(), backend=backend)(torch.ones(1))
    reference = weakref.ref(Local)
    del Local
    gc.collect()
    assert reference() is None and backend.runs == 1


# Set VARTRACK_TEST_SCALE=1 for 100,000 calls and 1,000 compilations of each program.
SCALE = float(os.environ.get("VARTRACK_TEST_SCALE", 0.1))

PROGRAMS = {
    "effects": """
def f(x, log):
    point = Point(x + 1, {"a": [1.5, (x, "b")]})
    log.append(point)
    log.pop()
    return point, collections.OrderedDict(k={1, 2}), lambda: point, f"{len(log)} {SHARED}"
""",
    "breaks": """
def inner(x):
    with contextlib.nullcontext(SHARED):
        return [x + step for step in range(2) if not print(end="")]
def f(x, log):
    return inner(x), SHARED
""",
    "exceptions": """
def f(x, log):
    try:
        int(input_of(SHARED))
    except ValueError as error:
        raise KeyError(x + 1, SHARED) from error
@vartrack.disable
def input_of(value):
    raise ValueError(value)
""",
    "generators": """
def steps(x):
    try:
        while True:
            x = x + 1
            print(end="")
            yield x, SHARED
    finally:
        SHARED.append(SHARED.pop())
def f(x, log):
    running = steps(x)
    return next(running), next(running), running
""",
    "failing graphs": """
def f(x, log):
    try:
        return x.index_select(0, x.long() + 5)
    except IndexError:
        return SHARED
""",
    "classes": """
def f(x, log):
    class Local(Point):
        shared = SHARED
    return Local(torch.special.erfcx(x), SHARED)
""",
}
Point = collections.namedtuple("Point", "tensor data")
SHARED = [0]


def define(name):
    scope = dict(collections=collections, contextlib=contextlib, torch=torch, vartrack=vartrack)
    exec(PROGRAMS[name], scope := scope | dict(Point=Point, SHARED=SHARED))
    return scope["f"]


def call(f):
    with contextlib.suppress(KeyError):
        f(torch.ones(2), [])


class MallocInfo(ctypes.Structure):
    _fields_ = (("before", ctypes.c_size_t * 4), ("mapped", ctypes.c_size_t), ("between", ctypes.c_size_t * 2),
                ("used", ctypes.c_size_t), ("after", ctypes.c_size_t * 2))  # fmt: skip


def usage():
    """Python's objects, the references to two of them, and the bytes that C++ has allocated."""
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    while gc.collect():
        pass
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocInfo
    heap = mallinfo()
    return sys.getallocatedblocks(), sys.getrefcount(SHARED), sys.getrefcount(None), heap.used + heap.mapped


def assert_flat(work, times, most_bytes_each):
    """Tables grow now and then, but a leak grows in both halves of the run."""
    marks = []
    gc.freeze()
    try:
        for count in 20, times // 2, times // 2:
            for _ in range(count):
                work()
            marks.append(usage())
    finally:
        gc.unfreeze()
    growth = [min(second - first, third - second) / (times // 2) for first, second, third in zip(*marks, strict=True)]
    print("objects, references, references to None and bytes, each time:", growth)
    assert max(growth[:3]) < 0.5 and growth[3] < most_bytes_each, growth


@pytest.mark.parametrize("name", PROGRAMS)
def test_calls_leave_memory_flat(name, backend):
    f = vartrack.compile(define(name), backend=backend)
    assert_flat(lambda: call(f), int(100_000 * SCALE), most_bytes_each=8)
    assert backend.runs >= 100_000 * SCALE


@pytest.mark.parametrize("name", PROGRAMS)
def test_compiling_and_dropping_leaves_memory_flat(name, backend):
    times = int(1000 * SCALE)
    assert_flat(lambda: call(vartrack.compile(define(name), backend=backend, isolate_recompiles=True)), times, 256)
    assert backend.graphs >= times


HOLDERS = {
    "backend": "vartrack.compile(lambda x: x + 1, backend=lambda module, _: (owner, module.forward)[1], **alone)",
    "compiled graph": "vartrack.compile(lambda x: x + 1, backend=lambda m, _: lambda *a: (owner, m(*a))[1], **alone)",
    "closure": "vartrack.compile(lambda x: (x + 1, owner), backend=backend, **alone)",
    "allowed": "vartrack.compile(vartrack.allow_in_graph(lambda x: owner and x + 1), backend=backend, **alone)",
    "constant": "vartrack.compile(vartrack.assume_constant_result(lambda x=0: [owner]), backend=backend, **alone)",
    "key": "vartrack.compile(lambda x, table={owner: 1}: (x + table[owner], {owner}), backend=backend, **alone)",
    "class": "vartrack.compile(lambda x, c=type('C', (), {'o': owner}): (x + 1, c()), backend=backend, **alone)",
    "break": "vartrack.compile(lambda x: (x + 1, print(end=''), owner), backend=backend, **alone)",
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_cycle_through_a_cache_is_collected(holder, backend):
    class Owner:
        pass

    owner = Owner()
    scope = dict(vartrack=vartrack, owner=owner, backend=backend, alone=dict(isolate_recompiles=True))
    owner.compiled = eval(HOLDERS[holder], scope)
    owner.compiled(torch.ones(1))
    assert owner.compiled.cache.entries()
    reference = weakref.ref(owner)
    del owner, scope
    gc.collect()
    assert reference() is None
