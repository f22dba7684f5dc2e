"""The corners of capturing below a frame that CPython runs, and of giving one up. PYTEST_DONT_REWRITE"""

import contextlib
import cProfile
import ctypes
import pstats
import random
import sys
import threading
import traceback
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import vartrack
from harness import CountingBackend, OperatorLog, case, same_as_eager
from harness.processes import run_python
from harness.values import vector

once = pytest.mark.runs_once("it is about which frames are captured")


@vartrack.skip
def in_cpython(function, /, *args, **kwargs):
    return function(*args, **kwargs)


def below(function, backend, **options):
    """`function`, called by a frame that CPython runs at a graph break."""
    return vartrack.compile(lambda *args: in_cpython(function, *args), backend=backend, **options)


def sine(x):
    return x.sin()


def is_hooked():
    api = ctypes.PyDLL(None)
    api.PyInterpreterState_Get.restype = api._PyInterpreterState_GetEvalFrameFunc.restype = ctypes.c_void_p
    hook = api._PyInterpreterState_GetEvalFrameFunc(ctypes.c_void_p(api.PyInterpreterState_Get()))
    return hook != ctypes.cast(api._PyEval_EvalFrameDefault, ctypes.c_void_p).value


vartrack.skip(is_hooked)


# What is captured.


@once
@pytest.mark.parametrize("disable", [vartrack.disable, torch.compiler.disable, torch._disable_dynamo])
@pytest.mark.parametrize("recursive", [False, True])
def test_disable_is_obeyed_below(disable, recursive):
    log, hidden = OperatorLog(), disable(lambda x: sine(x).cos(), recursive=recursive)
    assert below(hidden, log)(vector()).equal(vector().sin().cos())
    assert log.ran == ([] if recursive else ["sin"])


@once
def test_a_rule_that_is_added_later_is_obeyed_below():
    def negate(x):
        return sine(x).neg()

    log = OperatorLog()
    f = below(negate, log)
    f(vector())
    vartrack.skip(negate)
    f(vector())
    assert log.ran == ["sin", "neg", "sin"]


@once
@pytest.mark.parametrize("stance", ["force_eager", "eager_on_recompile"])
def test_a_stance_is_obeyed_below(stance):
    @vartrack.skip
    def under_stance(x):
        with torch.compiler.set_stance(stance):
            return sine(x)

    backend = CountingBackend()
    assert below(under_stance, backend)(vector()).equal(vector().sin())
    assert backend.graphs == 0


@once
def test_a_forbidden_recompilation_below_raises_but_not_for_a_helper():
    @vartrack.skip
    def work(state):
        return sine(state["x"]), (lambda name: name.upper())(state["name"])

    f, state = below(work, CountingBackend()), {"x": vector(), "name": "a"}
    f(state)
    with torch.compiler.set_stance("fail_on_recompile"):
        state["name"] = "b"
        assert f(state)[1] == "B"
        state["x"] = vector().double()
        with pytest.raises(RuntimeError, match="Detected recompile"):
            f(state)


@once
def test_one_of_torchs_functions_is_no_graph_by_itself():
    backend = CountingBackend()
    below(torch.nn.functional.relu, backend)(vector())
    assert backend.graphs == 0


@case(whole=False, min_runs=0)
def test_a_checkpoint_that_breaks_recomputes_what_it_computed(compile):
    def body(x):
        x = (x.sin() * x).exp()
        print("between")
        return x.cos() * x

    x = vector().requires_grad_()
    compile(lambda x: checkpoint(body, x, use_reentrant=False))(x).sum().backward()
    return x.grad


@once
def test_nothing_is_captured_under_hooks_that_save_tensors():
    @vartrack.skip
    def saving(x):
        with torch.autograd.graph.saved_tensors_hooks(lambda t: t, lambda t: t):
            return sine(x)

    backend = CountingBackend()
    below(saving, backend)(vector())
    assert backend.graphs == 0


@pytest.mark.parametrize("seed", range(6))
def test_any_signature_is_bound_as_cpython_bound_it(seed):
    draw = random.Random(seed)

    def story(compile):
        results = []
        for parameters, arguments in cases:
            scope = {"x": vector(), "in_cpython": in_cpython}
            exec(f"def f({parameters}): return x + 1, list(locals().items()), lambda: a", scope)
            results.append(compile(eval(f"lambda: in_cpython(f, {arguments})", scope), isolate_recompiles=True)()[:2])
        return results

    def some(*pairs):
        chosen = [pair for pair in pairs if draw.random() < 0.6]
        return [pair[0] for pair in chosen], [pair[1] for pair in chosen if draw.random() < 0.7]

    cases = []
    for _ in range(4):
        head, positional = some(("b=2", "20"), ("c=3", "30"))
        star, extra = draw.choice([("*rest", ["7", "8"]), ("*rest", []), ("*", [])])
        tail, named = some(("e=5", "e=50"), ("**more", "z=1, a=2, y=3"))
        cases.append((", ".join(["a", "/", *head, star, "d=4", *tail]), ", ".join(["10", *positional, *extra, *named])))
    same_as_eager(story, whole=False, min_runs=len(cases))


@case(whole=False, min_runs=2)
def test_an_error_below_has_eagers_traceback_and_effects(compile):
    def pick(x, index, log):
        log.append("before")
        return (x + 1)[index]

    def guarded(x, index, log):
        try:
            return in_cpython(pick, x, index, log)
        except IndexError as error:
            return [(entry.name, entry.lineno) for entry in traceback.extract_tb(error.__traceback__)]

    f, log = compile(guarded), []
    return [f(vector(), torch.tensor([index]), log) for index in (0, 99, 1)], log


@case(whole=False)
def test_a_callee_sees_its_real_callers(compile):
    def callee(x):
        return x + 1, [entry.name for entry in traceback.extract_stack(limit=3)], sys._getframe(1).f_code.co_name

    def caller(x):
        return in_cpython(callee, x)

    return compile(caller)(vector())


@case(whole=False)
def test_a_caller_whose_builtins_cannot_import(compile):
    return compile(vartrack.skip(eval("lambda x: sine(x)", {"__builtins__": {}, "sine": sine})))(vector())


@once
def test_a_call_that_is_taken_lets_go_of_its_arguments_and_its_frame():
    def cosine(x):
        return x.cos()

    @vartrack.skip
    def descend(levels, x):
        return cosine(x), levels and descend(levels - 1, x)

    backend, x = CountingBackend(), vector()
    f, reference = below(descend, backend), weakref.ref(x)
    f(0, vector())
    before = sys.getrefcount(cosine), sys.getrefcount(cosine.__code__)
    f(90, x)
    del x
    assert (reference(), backend.runs) == (None, 92)
    assert (sys.getrefcount(cosine), sys.getrefcount(cosine.__code__)) == before


@once
def test_a_backend_that_fails_below_does_not_reach_the_handlers_above():
    def failing(module, example_inputs):
        raise ValueError("no")

    with pytest.warns(RuntimeWarning, match="CPython"):
        assert below(sine, failing)(vector()).equal(vector().sin())


@once
def test_a_callee_stops_counting_on_data_that_has_proved_it_wrong():
    def shift(x, mask):
        return x + x[mask]

    backend, x = CountingBackend(), torch.arange(4.0)
    f = below(shift, backend)
    for mask in (x >= 0, x == 1, x == 2):
        assert f(x, mask).equal(shift(x, mask))
    assert vartrack.stats().graph_breaks.keys() == {"skipped-function", "data-dependent-shape"}


# Frames without tensor work.


@contextlib.contextmanager
def counting_traces():
    traces = []
    handler = torch._dynamo.callback_handler
    callback = handler.register_start_callback(traces.append)
    try:
        yield traces
    finally:
        handler.remove_start_callback(callback)


HELPERS = {
    "one that varies": lambda step: lambda name: name.upper(),
    "one that breaks": lambda step: lambda name: (vartrack.graph_break(), name.upper())[1],
    "new code each time": lambda step: eval("lambda name: name.upper()"),
}


@once
@pytest.mark.parametrize("kind", HELPERS)
def test_a_helper_without_tensors_is_soon_left_alone(kind, caplog):
    @vartrack.skip
    def work(helpers):
        return [helper(f"name {step}") for step, helper in enumerate(helpers)]

    helpers = [HELPERS[kind](step) for step in range(100)]
    with counting_traces() as traces:
        assert below(work, CountingBackend())(helpers) == work(helpers)
    assert 2 < len(traces) <= 10
    assert not caplog.records


@once
def test_a_function_without_tensors_on_its_first_call_is_captured_on_a_later_one():
    def maybe(x):
        return None if x is None else x.sin()

    log = OperatorLog()
    f = below(maybe, log)
    f(None), f(vector())
    assert log.ran == ["sin"]


@once
def test_a_helper_that_is_called_often_is_no_longer_looked_up():
    def maybe(x):
        return None if x is None else sine(x).neg()

    log = OperatorLog()
    f = below(vartrack.skip(lambda inputs: [maybe(x) for x in inputs]), log)
    f([None] * 1001 + [vector()])
    assert log.ran == ["sin"]


# Threads, tools and the stack.


@once
def test_the_hook_is_only_set_while_cpython_runs_a_call_that_may_hide_work():
    during_graph = []

    def backend(module, example_inputs):
        return lambda *args: during_graph.append(is_hooked()) or module.forward(*args)

    def f(x):
        return in_cpython(sine, x + 1), is_hooked(), vartrack.disable(is_hooked)()

    assert vartrack.compile(f, backend=backend)(vector())[1:] == (True, False)
    assert during_graph == [False, False] and not is_hooked()


@once
def test_another_threads_frames_are_left_alone():
    @vartrack.skip
    def with_a_thread(x):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(lambda: x.cos()).result(), sine(x)

    log = OperatorLog()
    below(with_a_thread, log)(vector())
    assert log.ran == ["sin"]


@once
def test_threads_capture_for_their_own_caches_at_once():
    barrier, logs = threading.Barrier(2), (OperatorLog(), OperatorLog())

    @vartrack.skip
    def meeting(function, x):
        barrier.wait(60)
        result = function(x)
        barrier.wait(60)
        return result

    with ThreadPoolExecutor(2) as pool:
        calls = zip(logs, (sine, lambda x: x.cos()), strict=True)
        for future in [pool.submit(below(meeting, log), function, vector()) for log, function in calls]:
            future.result()
    assert [log.ran for log in logs] == [["sin"], ["cos"]] and not is_hooked()


@once
@pytest.mark.parametrize("on_own_thread", [False, True])
def test_deep_recursion_takes_no_more_c_stack_than_without_the_hook(on_own_thread):
    @vartrack.skip
    def countdown(n):
        return n and countdown(n - 1) + 1

    @vartrack.skip
    def on_small_stack(function, *args):
        previous = threading.stack_size(512 * 1024)
        try:
            with ThreadPoolExecutor(1) as pool:
                return pool.submit(function, *args).result()
        finally:
            threading.stack_size(previous)

    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(10**6)
    try:
        if on_own_thread:
            assert on_small_stack(below(countdown, CountingBackend()), 50_000) == 50_000
        else:
            assert below(on_small_stack, CountingBackend())(countdown, 50_000) == 50_000
    finally:
        sys.setrecursionlimit(limit)
    assert not is_hooked()


@once
def test_a_debugger_sees_every_frame_below_a_break():
    backend, lines = CountingBackend(), []

    def trace(frame, event, argument):
        lines.append((frame.f_code.co_name, event))
        return trace

    f, previous = below(sine, backend), sys.gettrace()
    f(vector())
    sys.settrace(trace)
    try:
        f(vector())
    finally:
        sys.settrace(previous)
    assert ("sine", "line") in lines and backend.runs == 1


@once
def test_a_profiler_counts_the_calls_that_cpython_runs():
    backend, events = CountingBackend(), []
    f = below(sine, backend)
    f(vector())
    with cProfile.Profile() as profile:
        f(vector())
    calls = {name: counts[0] for (_, _, name), counts in pstats.Stats(profile).stats.items()}
    sys.setprofile(lambda frame, event, argument: events.append(vector().cos()))
    try:
        f(vector())
    finally:
        sys.setprofile(None)
    assert (calls["in_cpython"], backend.runs, backend.graphs) == (1, 3, 1) and events


def use_dynamo_below_and_above():
    ours, theirs = OperatorLog(), OperatorLog()
    inner = torch.compile(lambda x: x.cos(), backend=theirs)
    f = below(vartrack.skip(lambda x: sine(inner(x))), ours)
    expected = vector().cos().sin()
    assert f(vector()).equal(expected)
    assert (ours.ran, theirs.ran) == (["sin"], ["cos"])
    outer = torch.compile(lambda x: torch.compiler.disable(f)(x).neg(), backend=theirs)
    assert outer(vector()).equal(-expected) and theirs.ran[-1] == "neg" and not is_hooked()


@once
def test_dynamo_works_below_and_above():
    """In a new process, since a Dynamo that has once raised never takes its hook away."""
    run_python("-c", "from behaviour.test_frames import use_dynamo_below_and_above as use; use()")


# Giving up.


@once
def test_callers_and_callees_of_a_frame_at_its_limit_stay_compiled():
    names = map("x".__mul__, range(1, 100))
    fetch = vartrack.disable(lambda: next(names))

    def middle(x):
        scale = len(fetch().upper())
        return sine(x) * scale

    log = OperatorLog()
    f = vartrack.compile(lambda x: middle(x.cos()).neg(), backend=log, recompile_limit=2)
    for scale in range(1, 6):
        log.ran.clear()
        assert f(vector()).equal(-(vector().cos().sin() * scale))
    assert log.ran == ["cos", "sin", "neg"]
    assert vartrack.stats().limits_reached == 1


@once
def test_the_frame_that_holds_the_unsteady_value_is_the_one_given_up():
    names = map("x".__mul__, range(1, 100))
    fetch = vartrack.disable(lambda: next(names))

    def middle(x):
        name = fetch()
        (lambda: vartrack.graph_break())()
        return x * len(name.upper())

    log = OperatorLog()
    f = vartrack.compile(lambda x: middle(x).neg(), backend=log, recompile_limit=2)
    for _ in range(3):
        log.ran.clear()
        f(vector())
    assert log.ran == ["neg"]


@once
def test_sizes_at_the_limit_do_not_compile_each_callee_as_often():
    backend = CountingBackend()
    net = torch.nn.Sequential(torch.nn.Sequential(torch.nn.ReLU()), torch.nn.Tanh())
    f = vartrack.compile(net, backend=backend, dynamic=False, recompile_limit=2)
    for size in range(2, 12):
        f(torch.ones(size))
    assert backend.graphs == 2


@once
def test_sizes_at_the_limit_do_not_compile_each_caller_as_often():
    sizes = iter(range(2, 100))
    fetch = vartrack.disable(lambda: torch.ones(next(sizes)))

    def third():
        return fetch().sin()

    def second():
        return third().cos()

    def first():
        return second().neg()

    backend = CountingBackend()
    f = vartrack.compile(lambda: first().exp(), backend=backend, dynamic=False, recompile_limit=2)
    for size in range(2, 14):
        assert torch.allclose(f(), torch.ones(size).sin().cos().neg().exp())
    assert backend.graphs == 4


def breaking_countdown(n):
    return breaking_countdown(n - 1) + 1 if n else vartrack.graph_break() or 0


TOO_MUCH = {
    "a large value": lambda x: len([0] * 2**21) * sine(x),
    "many steps": lambda x: sum(len([0] * 9999) for _ in range(1000)) * sine(x),
    "a recursion that breaks": lambda x: breaking_countdown(40) * sine(x),
}


@once
@pytest.mark.parametrize("kind", TOO_MUCH)
def test_a_callee_past_the_limits_of_a_trace_costs_no_other_frame(kind):
    def f(x):
        return TOO_MUCH[kind](x.cos()).neg()

    log = OperatorLog()
    assert vartrack.compile(f, backend=log)(vector()).equal(f(vector()))
    assert [name for name in log.ran if name != "mul"] == ["cos", "sin", "neg"]


@once
def test_the_body_of_a_loop_that_is_too_long_to_trace_is_captured():
    def train(x):
        for step in range(20_000):
            scratch = [0] * 9999
            x = sine(x) if step % 5000 == 0 else x
        return x, len(scratch)

    log = OperatorLog()
    assert vartrack.compile(train, backend=log)(vector())[0].equal(train(vector())[0])
    assert log.ran == ["sin"] * 4


@once
def test_a_recompilation_reports_only_the_latest_entries():
    f = vartrack.compile(lambda x, name: x + len(name.upper()), backend=CountingBackend(), recompile_limit=30)
    with vartrack.watch() as seen:
        for length in range(20):
            f(vector(), "x" * length)
    assert [len(region.recompile_reasons) for region in seen.regions] == [min(count, 8) for count in range(20)]


@once
@pytest.mark.parametrize("seed", range(3))
def test_each_of_many_entries_is_found_again(seed):
    draw, backend = random.Random(seed), CountingBackend()
    keys = ["a", "b", 0, 1, -1, -2, 1.0, 0.0, -0.0, float("nan"), True, None, (1, 2)]
    calls = [(torch.ones(size), key) for size in (2, 3, 4) for key in keys]

    def f(x, key):
        return x + len({key: 0}), [key]

    fast = vartrack.compile(f, backend=backend, dynamic=False, recompile_limit=100)
    regions = []
    for _ in range(3):
        for x, key in draw.sample(calls, len(calls)):
            assert repr(fast(x, key)) == repr(f(x, key))
        regions.append(vartrack.stats().regions)
    assert 20 < regions[0] == regions[-1]
