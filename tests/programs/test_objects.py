"""Instances of user classes: attribute lookup, calls, container protocols, and random numbers."""

import collections
import functools
import random
import threading
import types

import torch
from torch.distributions.utils import lazy_property

from harness import case


class Box:
    def __init__(self, **fields):
        for name, value in fields.items():
            setattr(self, name, value)


def vector():
    return torch.tensor([1.0, -2.0, 3.0])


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


# Containers.


@case(min_runs=2)
def test_container_protocols_go_through_special_methods(compile):
    class Ring:
        def __init__(self, *items):
            self.items = list(items)

        def __len__(self):
            return len(self.items)

        def __getitem__(self, index):
            return Ring(*self.items[index]) if isinstance(index, slice) else self.items[index % len(self)]

        def __setitem__(self, index, value):
            self.items[index % len(self)] = value

        def __delitem__(self, index):
            del self.items[index]

        def __iter__(self):
            yield from self.items

        def __contains__(self, wanted):
            return any(item is wanted for item in self)

    def f(ring, x):
        ring[7] = x
        first, *rest = ring
        del ring[0]
        return first + sum(rest) + ring[-5], x in ring, first in ring, list(reversed(ring)), ring[1:], bool(ring[9:])

    f, ring = compile(f), Ring(*(vector() * step for step in range(4)))
    return f(ring, vector()), f(ring, vector() + 1), ring


@case(min_runs=4)
def test_ordered_dict_is_read_in_its_own_order(compile):
    def f(steps, x):
        for name, gain in steps.items():
            x = x * gain + len(name)
        return x + (steps["bias"] if "bias" in steps else 0), list(steps.keys()), next(reversed(steps))

    f, steps = compile(f), collections.OrderedDict(a=2, bb=vector())
    seen = [f(steps, vector())]
    steps.move_to_end("a")
    seen.append(f(steps, vector()))
    steps["bias"] = 3
    seen.append(f(steps, vector()))
    steps["bb"] = vector() * 2
    return seen, f(steps, vector())


@case(min_runs=2)
def test_ordered_dict_subclass_has_classes_for_keys(compile):
    class Handlers(collections.OrderedDict):
        def find(self, value):
            for kind in type(value).__mro__:
                if kind in self:
                    return self[kind]

    f = compile(lambda handlers, value, x: (handlers.find(value)(x), [kind.__name__ for kind in handlers.keys()]))
    handlers = Handlers({object: torch.neg, int: torch.relu})
    first = f(handlers, True, vector())
    handlers[bool] = torch.abs
    return first, f(handlers, True, vector()), f(handlers, "text", vector())


@case(min_runs=3)
def test_defaultdict_inserts_only_on_subscript(compile):
    def f(totals, x):
        absent = totals.get("b"), "b" in totals
        totals["a"] += x
        nested = collections.defaultdict(lambda: collections.defaultdict(list))
        nested["p"]["q"].append(totals["b"] * 2)
        return absent, nested

    f, totals = compile(f), collections.defaultdict(int)
    seen = [f(totals, vector())]
    del totals["b"]
    totals.default_factory = vector
    seen.append(f(totals, vector()))
    _, nested = f(totals, vector())
    return seen, totals, nested["new"]["newer"]


@case(min_runs=2)
def test_dict_subclass_overrides_only_some_routes(compile):
    class Doubling(dict):
        def __setitem__(self, key, value):
            super().__setitem__(key, value * 2)

        def __missing__(self, key):
            return len(key)

    def f(given, x):
        made = Doubling(a=x)
        made.label = "made"
        for table in (given, made):
            table["b"] = x
            table.update(c=x + 1)
            table.setdefault("d", 5)
        return made["b"] + given["absent"], given.get("absent"), {**made}, made

    f, given = compile(f), Doubling()
    return f(given, vector()), f(given, vector() + 1), given


@case(min_runs=2)
def test_list_subclass_keeps_its_methods_and_attributes(compile):
    class Chain(list):
        def __call__(self, x):
            for step in self:
                x = step(x) * self.gain
            return x

    def f(chain, x):
        longer = Chain(chain)
        longer.gain = chain.gain + 1
        longer += [torch.neg]
        return chain(x), longer(x), len(chain), chain[:1], chain + [None], longer

    f, chain = compile(f), Chain([torch.relu])
    chain.gain = 2
    first = f(chain, vector())
    chain.insert(0, torch.neg)
    return first, f(chain, vector())


@case(min_runs=2)
def test_tuple_subclass_is_built_by_new(compile):
    class Interval(tuple):
        def __new__(cls, low, high):
            return super().__new__(cls, (low, high))

        @property
        def width(self):
            return self[1] - self[0]

    def f(given, x):
        low, high = given
        made = Interval(x.clamp(low, high), x * given.width)
        made.origin = given
        return made, made.width, torch.stack(made), given == (0, 2), given + (9,)

    f = compile(f)
    return f(Interval(0, 2), vector()), f(Interval(-1, 1), vector())


# Random numbers.


@case(min_runs=12, max_graphs=2)
def test_random_floats_are_fresh_on_every_call(compile):
    def f(x):
        gain = random.random()
        return x * gain + random.uniform(-1, b=1), gain

    f = compile(f)
    return [f(vector()) for _ in range(12)], random.random()


@case(min_runs=12, max_graphs=2)
def test_random_integers_are_fresh_and_drawn_in_order(compile):
    def f(x):
        random.randint(0, 9)
        shift = random.randrange(10, 1000, 5)
        return x * random.randint(1, 1000) + shift, shift + 1

    f = compile(f)
    return [(f(vector()), random.random()) for _ in range(12)]


@case(whole=False, min_runs=12, max_graphs=6)
def test_random_number_picks_the_branch(compile):
    def f(x):
        x = x + 1
        return x * 2 if random.random() < 0.5 else x - 2

    f = compile(f)
    return [f(vector()) for _ in range(12)], random.random()


@case(min_runs=3, max_graphs=1)
def test_normal_distribution_is_sampled_and_scored(compile):
    def f(mean, log_scale):
        normal = torch.distributions.Normal(mean, log_scale.exp(), validate_args=False)
        sample = normal.rsample((2,))
        return sample, normal.log_prob(sample).sum() + normal.entropy().sum(), normal

    f, mean, log_scale, seen = compile(f), vector().requires_grad_(), torch.zeros(3, requires_grad=True), []
    for _ in range(3):
        sample, score, normal = f(mean, log_scale)
        (score + sample.sum()).backward()
        seen.append((sample, score, normal.scale, normal.batch_shape))
    return seen, mean.grad, log_scale.grad


@case(whole=False, min_runs=2)
def test_distribution_still_validates_its_arguments(compile):
    def f(scale, x):
        return torch.distributions.Normal(x * 2, scale).log_prob(x)

    f = compile(f)
    seen = [f(vector().abs(), vector()), f(vector().abs() + 1, vector())]
    try:
        f(vector(), vector())
    except ValueError as error:
        seen.append(error)
    return seen
