"""What only later versions of Python have: syntax, frames that can be written, and dicts without versions."""

import sys
import textwrap

import pytest
import torch

import vartrack
from harness import CountingBackend, case, same_as_eager
from harness.processes import run_python


def since(minor):
    return pytest.mark.skipif(sys.version_info < (3, minor), reason=f"needs Python 3.{minor}")


def syntax(minor, name, source, whole):
    return pytest.param(textwrap.dedent(source), whole, id=name, marks=since(minor))


# Each defines `f`, which gives what is compared.
PROGRAMS = [
    syntax(
        12,
        "type parameters outside",
        """
        def first[T](items: list[T]) -> T:
            return items[0]
        def f():
            return first([3]), len(first.__type_params__)
        """,
        whole=True,
    ),
    syntax(
        12,
        "type parameters inside",
        """
        def f():
            class Box[T: int]:
                size = 2
                type Items = list[T] | size
                def get[U](self, other: U = size) -> T:
                    return other
            return Box().get(), repr(Box.__type_params__), Box.Items.__name__
        """,
        whole=False,
    ),
    syntax(
        12,
        "a comprehension in a class body",
        """
        def f():
            outer = 5
            class Table:
                rows = [n + outer for n in range(2)]
                seen = outer
            return Table.rows, Table.seen, sorted(vars(Table))
        """,
        whole=True,
    ),
    syntax(
        14,
        "annotations are computed when asked for",
        """
        def f():
            log = []
            class Point:
                Unit = int
                x: log.append("class") or Unit
                def move(self, by: log.append("method") or Unit): ...
            Point.Unit = float
            before = list(log)
            return before, Point.__annotations__, Point.move.__annotations__, Point.__annotations__, log
        """,
        whole=True,
    ),
    syntax(
        14,
        "template strings",
        """
        def f():
            n = 3
            template = t"a{n + 1:>4}b"
            return template.strings, template.values
        """,
        whole=False,
    ),
]


@pytest.mark.parametrize(("source", "whole"), PROGRAMS)
def test_new_syntax(source, whole):
    scope = {"__name__": "program"}
    exec(source, scope)
    f = scope["f"]

    def story(compile):
        compiled = compile(lambda x: (x + 1, f()))
        return compiled(torch.ones(1)), compiled(torch.ones(1))

    same_as_eager(story, whole=whole)


@case(whole=False)
def test_writes_to_f_locals_reach_the_frame_where_python_lets_them(compile):
    @torch.compiler.disable
    def poke(depth, name):
        sys._getframe(depth).f_locals[name] = 10

    def inner(x, b):
        poke(1, "b")
        poke(2, "a")
        return x + b

    def f(x, a):
        return inner(x + 1, 2) + a

    f = compile(f)
    return f(torch.ones(1), 1), f(torch.ones(1), 1)


@case()
def test_locals_are_shared_or_copied_as_python_has_it(compile):
    def f(x):
        first = locals()
        first["extra"] = later = 1
        return x + later, first is locals(), "later" in first, "extra" in locals()

    return compile(f)(torch.ones(1))


@case(whole=False)
def test_cpython_takes_over_between_a_comparison_and_its_jump(compile):
    class Loud:
        def __lt__(self, answer):
            print("compared")
            return [*answer]

    def f(x, answer):
        return x + 1 if Loud() < answer else x - 1

    f = compile(f, recompile_limit=2)
    return [f(torch.ones(1), [0] * (n % 6)) for n in range(12)]


@case(whole=False)
def test_a_trace_function_that_starts_at_a_break_sees_the_lines_after_it(compile):
    lines = []

    def trace(frame, event, arg):
        if frame.f_code.co_name == "f" and event == "line":
            lines.append(frame.f_lineno - frame.f_code.co_firstlineno)
        return trace

    @torch.compiler.disable
    def start():
        frame = sys._getframe()
        while frame.f_code.co_name != "f":
            frame = frame.f_back
        frame.f_trace = trace
        trace.frame = frame
        sys.settrace(trace)

    def f(x):
        x = x + 1
        start()
        x = x + 2
        return x

    before = sys.gettrace()
    try:
        result = compile(f)(torch.ones(1))
    finally:
        sys.settrace(before)
    return result, lines[-2:]


@since(12)
@case(whole=False)
def test_monitored_code_is_traced_and_stepped(compile):
    def f(x, items):
        for item in items:
            if item:
                print(item)
            x = x + item
        return x

    monitoring, tool = sys.monitoring, 4
    events = monitoring.events
    monitoring.use_tool_id(tool, "test")
    try:
        monitoring.set_events(tool, events.LINE | events.INSTRUCTION | events.JUMP | events.CALL | events.PY_YIELD)
        return f(torch.ones(1), [0, 1]), compile(f)(torch.ones(1), [0, 1, 2])
    finally:
        monitoring.set_events(tool, 0)
        monitoring.free_tool_id(tool)


def test_an_attribute_that_specialized_code_stores_is_seen():
    class Settings:
        def __init__(self):
            self.mode = "a"

    def change(settings, mode):
        settings.mode = mode

    settings = Settings()
    f = vartrack.compile(lambda x: x + 1 if settings.mode == "a" else x - 1, backend=CountingBackend())
    for n in range(300):
        change(Settings(), "a")
        change(settings, "ab"[n // 2 % 2])
        assert f(torch.zeros(1)).item() == (1 if settings.mode == "a" else -1)


@since(12)
def test_guards_hold_when_every_dict_watcher_is_taken():
    script = """
        import contextlib, ctypes, torch, vartrack
        ignore = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 0)
        with contextlib.suppress(RuntimeError):
            while True:
                ctypes.pythonapi.PyDict_AddWatcher(ignore)
        f = vartrack.compile(lambda x: x + len(word), backend=lambda graph, inputs: graph, fullgraph=True)
        for word in ("a", "a", "abc", "a"):
            print(int(f(torch.zeros(1))))
    """
    assert run_python("-c", textwrap.dedent(script)).stdout.split() == ["1", "1", "3", "1"]
