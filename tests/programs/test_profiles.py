"""The ranges of `record_function` show in a profile, and cost no graph break without one."""

import pytest
from torch.profiler import ProfilerActivity, profile, record_function

import vartrack
from harness import CountingBackend, case, same_as_eager
from harness.values import vector

NAMES = ("outer", "first", "second", "aten::sin", "aten::cos", "aten::exp")


def name_around(event):
    parent = event.cpu_parent
    return parent and (name_around(parent) if parent.name.startswith("vartrack ") else parent.name)


def shown(function, names=NAMES):
    """Each event of a call, and the one around it, other than vartrack's own."""
    with profile(activities=[ProfilerActivity.CPU]) as profiler:
        function(vector())
    events = sorted(profiler.events(), key=lambda event: event.time_range.start)
    return [(each.name, name_around(each)) for each in events if each.name in names]


def enclosing(x):
    with record_function("outer"), record_function("first"):
        return x.sin()


def leading(x):
    with record_function("first"):
        x = x.sin()
    return x.cos()


@record_function("second")
def decorated(x):
    return x.cos()


def siblings(x):
    with record_function("outer"):
        with record_function("first"):
            x = x.sin()
        return decorated(x).exp()


def broken(x):
    with record_function("outer"):
        x = x.sin()
        vartrack.graph_break()
        x = x.cos()
    return x.exp()


@pytest.mark.parametrize("function", [enclosing, leading, decorated, siblings, broken])
def test_ranges_hold_their_operators(function):
    def story(compile):
        f = compile(function)
        first = f(vector())
        shown(f)  # A backend's own tracing of the operators would show as well.
        return first, shown(f), f(vector()), shown(f)

    same_as_eager(story, whole=False, min_runs=4)


@pytest.mark.parametrize("function", [enclosing, leading, decorated, siblings])
def test_ranges_show_where_no_break_is_allowed(function):
    def story(compile):
        f = compile(function)
        return f(vector()), shown(f, NAMES[:3])

    same_as_eager(story, min_runs=2)


@case(min_runs=3, max_graphs=1)
def test_a_range_around_the_graph_needs_no_second_one(compile):
    f = compile(enclosing)
    return f(vector()), shown(f), f(vector())


def test_the_whole_graph_is_back_once_the_profiler_has_stopped():
    backend = CountingBackend()
    f = vartrack.compile(siblings, backend=backend)
    f(vector())
    assert (backend.graphs, backend.nodes) == (1, 3)
    shown(f)
    runs = backend.runs
    f(vector())
    assert backend.runs == runs + 1
