"""Instances of user classes: looking up their attributes, and calling them."""

import functools
import threading
import types

import torch
from torch.distributions.utils import lazy_property

from harness import case
from harness.values import Box, vector


def affine(x, gain, bias=0):
    return x * gain + bias


# Attribute lookup.


@case(min_runs=4)
def test_instance_attribute_changes_its_value_and_its_type(compile):
    f, box, seen = compile(lambda o, x: x * o.inner.gain + len(vars(o))), Box(inner=Box()), []
    for gain in (2, 2.5, vector(), torch.tensor(4)):
        box.inner.gain = gain
        seen.append(f(box, vector()))
    box.inner, box.extra = Box(gain=True), None
    return seen, f(box, vector())


@case(min_runs=3)
def test_slots_are_read_filled_and_emptied(compile):
    class Base:
        __slots__ = ("total",)

    class Meter(Base):
        __slots__ = ("spare",)

    def f(meter, x):
        meter.total = getattr(meter, "total", 0) + x * 2
        if hasattr(meter, "spare"):
            del meter.spare
        else:
            meter.spare = 1
        try:
            meter.other = 1
        except AttributeError as error:
            return meter.total, str(error)

    f, meter = compile(f), Meter()
    return [(f(meter, vector()), hasattr(meter, "spare"), meter.total) for _ in range(3)]


@case(min_runs=2)
def test_property_gets_sets_and_deletes(compile):
    class Celsius:
        def __init__(self):
            self.kelvin, self.reads = vector(), 0

        @property
        def degrees(self):
            self.reads += 1
            return self.kelvin - 273

        @degrees.setter
        def degrees(self, value):
            self.kelvin = value + 273

        @degrees.deleter
        def degrees(self):
            self.kelvin = torch.zeros(3)

    def f(o, x):
        o.degrees += x
        before = o.degrees
        del o.degrees
        return before, type(o).degrees.fget(o)

    f, o = compile(f), Celsius()
    return f(o, vector()), f(o, vector()), o


@case(min_runs=3)
def test_lazy_property_is_computed_once_and_stored(compile):
    log = []

    class Scores:
        def __init__(self, logits):
            self.logits = logits

        @lazy_property
        def doubled(self):
            log.append("computed")
            return self.logits * 2

    def f(scores, x):
        with torch.no_grad():
            first = scores.doubled
        return first, x + scores.doubled

    f, scores = compile(f), Scores(vector().requires_grad_())
    return f(scores, vector()), f(scores, vector()), f(Scores(vector()), vector()), scores, log


@case(min_runs=3)
def test_getattr_hook_is_the_last_resort(compile):
    class Overlay:
        def __init__(self, base):
            self.base, self.misses = base, []

        @property
        def bias(self):
            raise AttributeError("the hook should take over")

        def __getattr__(self, name):
            self.misses.append(name)
            return getattr(self.base, name)

    def f(o, x):
        return x * o.gain + o.bias, hasattr(o, "absent"), getattr(o, "absent", "default")

    f, o = compile(f), Overlay(Box(gain=2, bias=1))
    seen = [f(o, vector())]
    o.gain = 5
    seen.append(f(o, vector()))
    o.base.absent = "present"
    return seen, f(o, vector()), o


@case(min_runs=2)
def test_getattribute_sees_every_read_but_no_special_method(compile):
    reads = []

    class Renaming:
        aliases = {"width": "hidden_size"}

        def __init__(self):
            self.hidden_size, self.depth = 4, 2

        def __getattribute__(self, name):
            reads.append(name)
            return super().__getattribute__(type(self).aliases.get(name, name))

        def __len__(self):
            return self.depth

        def scale(self, x):
            return x * self.width

    f, o = compile(lambda o, x: o.scale(x) + len(o)), Renaming()
    first = f(o, vector())
    Renaming.aliases["width"] = "depth"
    return first, f(o, vector()), reads


@case(min_runs=4)
def test_hasattr_and_getattr_default_follow_later_changes(compile):
    class Options:
        pass

    def f(o, x):
        had = hasattr(o, "scratch")
        o.scratch = x + getattr(o, "bias", 100)
        result, during = o.scratch, hasattr(o, "scratch")
        del o.scratch
        return result, had, during, hasattr(o, "scratch")

    f, o = compile(f), Options()
    seen = [f(o, vector())]
    Options.bias = 1
    seen.append(f(o, vector()))
    o.bias, Options.scratch = 2, None
    seen.append(f(o, vector()))
    del o.bias, Options.bias
    return seen, f(o, vector()), o


@case(min_runs=3)
def test_thread_local_differs_between_threads(compile):
    state, seen = threading.local(), []

    def f(x):
        state.last = x * getattr(state, "gain", 1)
        return state.last + 1

    def work():
        seen.append(f(vector()))
        state.gain = 7
        seen.append(f(vector()))

    f, state.gain = compile(f), 2
    seen.append(f(vector()))
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    return seen, state.last, f(vector())


@case(min_runs=2)
def test_simple_namespace_is_read_built_and_compared(compile):
    def f(options, x):
        options.calls += 1
        out = types.SimpleNamespace(value=options.activation(x), **vars(options.extra))
        out.same = options.extra == types.SimpleNamespace(depth=2)
        return out

    f = compile(f)
    options = types.SimpleNamespace(calls=0, activation=torch.relu, extra=types.SimpleNamespace(depth=2))
    first = f(options, vector())
    options.activation, options.extra.width = torch.abs, 3
    return first, f(options, vector()), options.calls


# Calling objects.


@case(min_runs=3)
def test_call_is_found_on_the_class_and_not_on_the_instance(compile):
    class Scale:
        def __init__(self, gain):
            self.gain = gain

        def __call__(self, x, *, bias=0):
            return x * self.gain + bias

    f, scale = compile(lambda g, x: (g(x, bias=1), g.__call__(x), callable(g), callable(Box()))), Scale(2)
    seen = [f(scale, vector())]
    scale.__call__ = lambda x: -x
    seen.append(f(scale, vector()))
    Scale.__call__ = lambda self, x, bias=0: x - self.gain
    return seen, f(scale, vector())


@case(min_runs=4, max_graphs=1)
def test_fresh_partials_over_tensors_do_not_recompile(compile):
    f = compile(lambda g, x: g(gain=x) + g(gain=2, bias=1))
    partials = [functools.partial(affine, vector() + step, bias=vector() * step) for step in range(4)]
    return [f(g, vector()) for g in partials]


@case(min_runs=2)
def test_partials_are_made_nested_and_returned(compile):
    def f(x):
        inner = functools.partial(affine, x + 1, bias=1)
        outer = functools.partial(inner, 3, bias=x)
        clamp = functools.partial(torch.clamp, min=0)
        return clamp(outer()), inner(2), outer.func is affine, len(outer.args), outer

    f, seen = compile(f), []
    for step in range(2):
        *results, outer = f(vector() + step)
        seen.append((results, outer.args, outer.keywords, outer(bias=5)))
    return seen


@case(min_runs=3)
def test_bound_methods_are_passed_stored_and_returned(compile):
    class Total:
        def __init__(self, value):
            self.value = value

        def add(self, x):
            self.value = self.value + x
            return self.value

        def subtract(self, x):
            return self.add(-x)

    def f(method, x):
        own = Total(x * 2)
        own.forward = method
        return own.forward(x), Total.add(own, x), method == method.__self__.add, own.subtract

    f, a, b, seen = compile(f), Total(1), Total(vector()), []
    for method in (a.add, b.add, b.subtract):
        *results, returned = f(method, vector())
        seen.append((results, returned(vector()), returned.__self__.forward == method))
    return seen, a, b
