"""What a call leaves behind: mutations in their order, and identities."""

import collections

import torch

from harness import case
from harness.values import Box, numbered, vector

CALLS = 0


@case(min_runs=2)
def test_attribute_order_after_delete_and_set(compile):
    def f(box, x):
        box.z = x + 1
        del box.a
        box.m = 2
        box.a = 3

    f, boxes = compile(f), [Box(a=0, b=0), Box(a=0, b=0)]
    return [f(box, vector()) for box in boxes], boxes


@case()
def test_dict_order_after_pop_and_insert(compile):
    def f(table, x):
        table["a"] = table.pop("a") + x
        table.setdefault("d", 4)
        table["b"] = 0
        return list(table)

    table = {"a": 1, "b": 2, "c": 3}
    return compile(f)(table, vector()), table


@case(min_runs=2)
def test_one_list_reached_by_two_paths(compile):
    def f(box, table, x):
        box.log.append(x + 1)
        table["log"].append(len(box.log))
        box.log.reverse()
        return table["log"]

    f, log = compile(f), []
    box, table = Box(log=log), {"log": log}
    return f(box, table, vector()), f(box, table, vector()), log


@case()
def test_attribute_written_through_the_instance_dict(compile):
    def f(box, fields, x):
        fields["gain"] = 5
        box.bias = 7
        return x * box.gain + fields["bias"]

    box = Box(gain=1, bias=1)
    return compile(f)(box, box.__dict__, vector()), box


@case(min_runs=2)
def test_results_are_fresh_on_every_call(compile):
    def f(x):
        inner = [1, 2]
        return x + 1, inner, {"again": inner}, [1, 2]

    f = compile(f)
    first = f(vector())
    first[1].append(3)
    return first, f(vector())


@case()
def test_new_objects_form_a_cycle(compile):
    def f(x):
        a, b = Box(value=x + 1), Box(value=x * 2)
        a.peer, b.peer = b, a
        return a

    return compile(f)(vector())


@case()
def test_list_holds_itself(compile):
    def f(x):
        items = [x + 1]
        items.append(items)
        return items

    return compile(f)(vector())


@case(min_runs=2)
def test_escaping_closures_share_a_cell(compile):
    def f(x):
        total = x * 2

        def add(amount):
            nonlocal total
            total = total + amount

        return add, lambda: total

    f = compile(f)
    (add, read), (_, read_other) = f(vector()), f(vector())
    add(10)
    return read(), read_other()


@case(min_runs=3)
def test_global_and_nonlocal_counters(compile):
    total = vector()

    def f(x):
        global CALLS
        nonlocal total
        CALLS += 1
        total = total + x * CALLS

    f = compile(f)
    return [f(vector()) for _ in range(3)], CALLS, total


@case(min_runs=2)
def test_mutable_default_accumulates(compile):
    def remember(x, history=[]):  # noqa: B006
        history.append(x)
        return len(history)

    f = compile(lambda x: x * remember(x + 1))
    return f(vector()), f(vector()), remember.__defaults__


@case()
def test_setters_run_once_and_in_order(compile):
    log = []

    class Logged:
        def __setattr__(self, name, value):
            log.append(name)
            super().__setattr__(name, value)

    def f(o, x):
        o.b = o.a = x + 1
        o.b, o.c = 1, 2

    o = Logged()
    return compile(f)(o, vector()), o, log


@case()
def test_collections_are_updated(compile):
    def f(recent, groups, order, x):
        recent.append(x + 1)
        groups["new"].append(len(recent))
        order.move_to_end("a")

    state = collections.deque([1, 2], 2), collections.defaultdict(list), collections.OrderedDict(a=1, b=2)
    return compile(f)(*state, vector()), state


@case(min_runs=2)
def test_in_place_on_overlapping_views(compile):
    def f(a, b):
        a.add_(10)
        return b * 2

    f, base = compile(f), torch.arange(4.0)
    return f(vector(), vector()), f(base[:3], base[1:]), base


@case()
def test_in_place_keeps_identity_and_views(compile):
    def f(x):
        x += 1
        return x, x.mul_(2), x[1:], x.contiguous()

    x = vector()
    results = compile(f)(x)
    x.neg_()
    return x, results


@case(min_runs=2)
def test_in_place_changes_the_shape(compile):
    def f(x):
        x.unsqueeze_(0)
        x.transpose_(0, 1)
        return x * x.shape[0], x.stride()

    f, a, b = compile(f), vector(), vector()
    return f(a), f(b), a, b


@case()
def test_tensor_gains_an_attribute_and_a_grad(compile):
    def f(p, x):
        p.grad = x * 2
        p.tag = "seen"
        return p.grad + 1

    p = vector().requires_grad_()
    return compile(f)(p, vector()), p.grad, p.tag


@case(whole=False)
def test_finalizer_runs_when_the_last_reference_goes(compile):
    log = []

    class Resource:
        def __del__(self):
            log.append("released")

    def f(x):
        resource = Resource()
        x = x + 1
        del resource
        log.append("after")
        return x

    return compile(f)(vector()), list(log)


@case(min_runs=3)
def test_layers_append_to_a_list_on_their_class(compile):
    class Router(torch.nn.Module):
        penalties = []

        def forward(self, x):
            Router.penalties.append(x.square().mean())
            return x + 1

    f = compile(torch.nn.Sequential(Router(), Router()))
    seen = []
    for step in range(3):
        seen.append((f(numbered(2) + step), list(Router.penalties)))
        Router.penalties.clear()
    return seen


@case(min_runs=12, max_graphs=2)
def test_history_grows_on_every_call(compile):
    history = []

    def step(x):
        loss = x.square().sum()
        history.append(loss)
        return x - 1

    step, x = compile(step), numbered(2)
    for _ in range(12):
        x = step(x)
    return x, history


@case(min_runs=2)
def test_sibling_closures_share_a_cell(compile):
    level, readings = 1, []

    def make_reader():
        def read(x):
            readings.append(level)
            return x * level

        return read

    def raise_then(callback, x):
        nonlocal level
        level *= 3
        return callback(x)

    def f(x):
        read = make_reader()
        return read(x) + raise_then(read, x)

    f = compile(f)
    return f(numbered(2)), f(numbered(2)), level, readings


@case()
def test_text_is_formatted_before_the_object_changes(compile):
    class Cursor:
        def __init__(self):
            self.at = 0

        def __repr__(self):
            return f"<at {self.at}>"

    def f(cursor, trail, x):
        before = f"{cursor} {trail}"
        cursor.at += 2
        trail.append(cursor.at)
        return x[cursor.at :] * 2, before, f"{cursor} {trail}"

    cursor, trail = Cursor(), [0]
    return compile(f)(cursor, trail, numbered(4)), cursor, trail
