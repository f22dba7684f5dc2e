"""What a call leaves behind: mutations in their order, identities, and state after an exception."""

import collections
import random

import torch

from harness import case

CALLS = 0


class Box:
    def __init__(self, **fields):
        for name, value in fields.items():
            setattr(self, name, value)


def vector():
    return torch.tensor([1.0, -2.0, 3.0])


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


@case(whole=False)
def test_half_used_generator_escapes(compile):
    log = []

    def steps(x):
        for step in range(3):
            log.append(step)
            yield x + step

    def f(x):
        generator = steps(x * 2)
        return next(generator), generator

    first, generator = compile(f)(vector())
    return first, list(log), generator.send(None), list(generator), log


@case()
def test_iterator_argument_is_advanced(compile):
    f, items = compile(lambda it, x: x * next(it) + next(it)), iter([2, 3, 4, 5])
    return f(items, vector()), list(items)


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


@case(min_runs=2)
def test_random_streams_advance_as_usual(compile):
    def f(x):
        torch.rand(2)
        return x + torch.rand(3) + random.randint(0, 100)

    f = compile(f)
    return f(vector()), f(vector()), torch.rand(1), random.random()


@case(whole=False)
def test_state_when_a_python_exception_escapes(compile):
    def f(box, x):
        box.log.append("before")
        x.add_(1)
        box.value = x * 2
        raise KeyError("midway")

    box, x = Box(log=[]), vector()
    try:
        compile(f)(box, x)
    except KeyError as error:
        return error, box, x


@case(whole=False)
def test_state_when_a_tensor_op_raises(compile):
    def f(log, x, index):
        log.append("before")
        y = (x + 1)[index]
        log.append("after")
        return y

    f, log, x = compile(f), [], vector()
    f([], vector(), torch.tensor([0]))
    try:
        f(log, x, torch.tensor([7]))
    except IndexError:
        return log, x


@case(whole=False)
def test_input_is_mutated_once_when_a_later_op_is_caught(compile):
    def f(x, index):
        x.add_(1)
        try:
            return x[index]
        except IndexError:
            return x * 0

    f, x = compile(f), vector()
    return f(x, torch.tensor([0])), f(x, torch.tensor([7])), x


@case(whole=False)
def test_grad_mode_when_a_tensor_op_raises(compile):
    def f(x, index):
        with torch.no_grad():
            return (x + 1)[index]

    f = compile(f)
    f(vector(), torch.tensor([0]))
    try:
        f(vector(), torch.tensor([7]))
    except IndexError:
        return torch.is_grad_enabled()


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
