"""What holds across graph breaks: frames, memory, limits, failing graphs, profilers and threads. PYTEST_DONT_REWRITE"""

import asyncio
import contextlib
import cProfile
import gc
import inspect
import io
import logging
import sys
import threading
import traceback
import tracemalloc
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import vartrack
from harness import CountingBackend, case
from harness.backends import compiled
from harness.values import vector


@case(whole=False, min_runs=40, max_graphs=3)
def test_loop_index_feeds_an_operator(compile):
    def f(x):
        for step in range(40):
            x = x * 0.5 + step
            print(f"step {step:03}")
        return x

    return compile(f)(vector())


# The way into the loop, its body for one value and then for all, and the way out.
@case(whole=False, min_runs=30, max_graphs=4)
def test_item_feeds_an_operator(compile):
    def f(x):
        for _ in range(100):
            x = x / 2 + 1 / (1 + x.abs().sum().item())
        return x

    return compile(f)(vector())


@case(whole=False, min_runs=30, max_graphs=3)
def test_loop_over_layers_compiles_its_body_once(compile):
    layers = torch.nn.ModuleList(torch.nn.Linear(3, 3) for _ in range(30))

    def f(x):
        for index, layer in enumerate(layers):
            x = layer(x)
            print(index)
        return x

    return compile(f)(vector())


@case(whole=False, min_runs=2)
def test_frame_object_follows_its_frame(compile):
    def f(x):
        frame, seen = sys._getframe(), []
        print(end="")
        x = x + 1
        seen.append((frame.f_lineno - frame.f_code.co_firstlineno, frame.f_locals["x"]))
        x = x * 2
        seen.append(
            (frame.f_lineno - frame.f_code.co_firstlineno, frame.f_locals["x"], frame is inspect.currentframe())
        )
        return seen

    return compile(f)(vector())


@case(whole=False, min_runs=2)
def test_logging_sees_the_calling_line(compile):
    records = []
    logger, handler = logging.Logger("story"), logging.Handler()
    handler.emit = lambda record: records.append((record.funcName, record.lineno, record.exc_info[0]))
    logger.addHandler(handler)

    def inner(x):
        try:
            raise KeyError(x + 1)
        except KeyError as error:
            logger.exception("failed", stacklevel=2)
            return error.args[0] * 2

    return compile(lambda x: inner(x))(vector()), records


@case(whole=False, min_runs=4)
def test_break_inside_a_generator_that_a_builtin_consumes(compile):
    def steps(x):
        for _ in range(3):
            x = x * 2
            print(x)
            yield x

    return compile(lambda x: sum(steps(x)) + torch.stack(list(steps(x))))(vector())


@case(whole=False, min_runs=2)
def test_breaking_instruction_calls_compiled_code(compile):
    inner = compile(lambda x: x * 3)
    opaque = torch.compiler.disable(lambda x: inner(x) + 1)
    return compile(lambda x: opaque(x + 1) - 2)(vector())


@case(whole=False, min_runs=3)
def test_half_used_context_manager_outlives_the_call(compile):
    log = []

    @contextlib.contextmanager
    def scope(x):
        try:
            yield x + 1
        finally:
            log.append(x * 2)

    def enter(x):
        manager = scope(x - 1)
        return manager, manager.__enter__()

    manager, value = compile(enter)(vector())
    before = list(log)
    compile(lambda m, x: (m.__exit__(None, None, None), x + 1))(manager, value)
    return value, before, log, compile(enter)(value)[1]


@case(whole=False)
def test_error_of_a_graph_is_suppressed_by_a_context_manager(compile):
    def f(x, index):
        x.add_(1)
        with contextlib.suppress(IndexError):
            return x[index]
        return x * 0

    f, x = compile(f), vector()
    return f(x, torch.tensor([0])), f(x, torch.tensor([9])), x


@case(whole=False)
def test_random_graph_that_raises_draws_once(compile):
    def f(x, index):
        noise = torch.rand(3)
        try:
            return (x + noise)[index]
        except IndexError:
            return noise

    f = compile(f)
    return f(vector(), torch.tensor([0])), f(vector(), torch.tensor([9])), torch.rand(1)


@case(whole=False)
def test_value_dies_when_its_variable_is_deleted(compile):
    class Box:
        pass

    def f(x):
        log, box = [], Box()
        reference = weakref.ref(box, lambda _: log.append("died"))
        x = x + 1
        del box
        log.append(reference() is None)
        return x * 2, log

    return compile(f)(vector())


@case(whole=False, min_runs=0)
def test_recursion_with_a_break_at_every_level(compile):
    def descend(x, depth):
        print(depth)
        return x if depth == 0 else descend(x + 1, depth - 1) * 2

    return compile(descend)(vector() / 2**60, 60)


def test_many_breaks_use_constant_stack_and_memory():
    samples = []

    @torch.compiler.disable
    def sample(step):
        if step % 10_000 == 9_999:
            samples.append((len(inspect.stack(0)), tracemalloc.get_traced_memory()[0]))

    def f(x):
        for step in range(50_000):
            sample(step)
        return x + 1

    backend = CountingBackend()
    tracemalloc.start()
    try:
        vartrack.compile(f, backend=backend)(vector())
    finally:
        tracemalloc.stop()
    assert len(samples) == 5 and len({depth for depth, _ in samples}) == 1
    assert samples[-1][1] - samples[1][1] < 50_000
    assert backend.graphs == 1, "a stretch with no tensor work reached the backend"


def test_limit_holds_per_resume_point_and_warns_once(caplog):
    def f(x, name):
        x = x + 1
        print(end="")
        return getattr(x, name)()

    backend, names = CountingBackend(), ("sin", "cos", "tanh", "exp", "abs")
    compiled = vartrack.compile(f, backend=backend, recompile_limit=2)
    with warnings.catch_warnings(record=True) as caught, contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("always")
        for name in names:
            torch.testing.assert_close(compiled(vector(), name), f(vector(), name))
    assert (backend.graphs, backend.runs) == (3, len(names) + 2)
    logged = [record.message for record in caplog.records if record.name == "vartrack"]
    (message,) = [str(warning.message) for warning in caught] + logged
    assert "L['name']" in message


def test_faulty_backend_is_named_and_the_call_still_works():
    def faulty(module, inputs):
        def run(*args):
            raise ValueError("bad kernel")

        return run

    with pytest.warns(RuntimeWarning, match="bad kernel"):
        result = vartrack.compile(lambda x: x + 1, backend=faulty)(vector())
    torch.testing.assert_close(result, vector() + 1)


def test_interrupted_graph_is_not_repeated_and_open_handlers_run():
    log = []

    def interrupting(module, inputs):
        def run(*args):
            raise KeyboardInterrupt

        return run

    def f(x):
        try:
            print(end="")
            return x + 1
        finally:
            log.append("cleaned")

    with pytest.raises(KeyboardInterrupt):
        vartrack.compile(f, backend=interrupting)(vector())
    assert log == ["cleaned"]


def test_frames_hold_nothing_after_the_call():
    def f(x):
        y = x + 1
        print(end="")
        return weakref.ref(y)

    gc.disable()
    try:
        assert vartrack.compile(f, backend=CountingBackend())(vector())() is None
    finally:
        gc.enable()


def places_in(error):
    return [(entry.lineno, entry.colno, entry.end_colno) for entry in traceback.extract_tb(error.__traceback__)]


def look():
    """The place of the call."""
    return tuple(inspect.stack(0)[1].positions)


@case(whole=False, min_runs=2)
def test_callee_and_traceback_see_the_lines_and_columns_of_a_break(compile):
    vartrack.skip(look), vartrack.skip(places_in)

    def f(x):
        place = "so far to the right that a column takes two bytes in the table", look(
            # The call spans lines.
        )  # fmt: skip
        try:
            (x * 2).item()
        except RuntimeError as error:
            entries = places_in(error)
        return place, entries, x + 1

    return compile(f)(vector())


def test_code_for_a_break_does_not_grow_with_its_function():
    size_of_callers_code = vartrack.skip(lambda: len(sys._getframe(1).f_code.co_code))

    def sizes(lines):
        scope = {"size": size_of_callers_code}
        exec("def f(x):\n" + "    x = x + 1\n" * lines + "    return size()", scope)
        return vartrack.compile(scope["f"], backend=CountingBackend())(vector())

    assert sizes(200) == sizes(2)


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
