"""The process around a compiled call: profilers, threads, coroutines and class bodies. PYTEST_DONT_REWRITE"""

import asyncio
import cProfile
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import torch

import vartrack
from harness import CountingBackend, case


def compiled(target, **options):
    return vartrack.compile(target, backend=CountingBackend(), **options)


def test_profiler_and_trace_function_survive_breaks():
    def inner(x):
        print(end="")
        return x * 2

    f, lines = compiled(lambda x: inner(x + 1) - 1), []

    def tracer(frame, event, argument):
        if frame.f_code.co_name == "inner":
            lines.append(frame.f_lineno)
        return tracer

    assert cProfile.Profile().runcall(f, torch.ones(())).item() == 3
    previous = sys.gettrace()
    sys.settrace(tracer)
    try:
        result = f(torch.ones(()))
    finally:
        sys.settrace(previous)
    assert result.item() == 3
    assert inner.__code__.co_firstlineno + 1 in lines


def test_threads_share_the_regions_of_a_breaking_loop():
    barrier = threading.Barrier(6)

    def f(x):
        while x.sum() < 50:
            x = x * 2
        return x + 1

    fast = compiled(f)

    def work(start):
        barrier.wait()
        return all(torch.equal(fast(x), f(x)) for x in torch.arange(start, start + 30.0).split(1))

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(work, range(1, 7)))


@case(whole=False, min_runs=2)
def test_coroutine_runs_in_cpython_between_graphs(compile):
    async def double(x):
        await asyncio.sleep(0)
        return x * 2

    return compile(lambda x: asyncio.run(double(x + 1)) - 3)(torch.ones(2))


@case(whole=False, min_runs=2)
def test_break_inside_a_class_body(compile):
    def f(x):
        class Holder:
            first = x + 1
            print(first, sorted(locals()))
            second = first * 2

            def get(self):
                return __class__.second

        return Holder().get(), Holder.first

    return compile(f)(torch.ones(2))
