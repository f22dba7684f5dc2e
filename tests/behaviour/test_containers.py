"""Builtin containers and their iterators, against eager: what is captured, and how often."""

import collections
import dataclasses
import enum
import itertools
import sys
import types
import weakref

import pytest
import torch

import vartrack
from harness import case, same_as_eager
from harness.values import vector


@case(min_runs=4, max_graphs=1)
def test_appending_needs_no_guard_on_the_length(compile):
    def f(log, recent, seen, x):
        log.append(x + 1)
        recent.append(x * 2)
        seen.add("called")
        return log[-1] + recent.maxlen

    f, state = compile(f), ([], collections.deque(maxlen=2), set())
    return [f(*state, vector() * i) for i in range(4)], state


@case(min_runs=3, max_graphs=1)
def test_one_key_or_index_needs_no_guard_on_the_others(compile):
    def f(options, values, x):
        options["last"] = x
        return x * options["gain"] + values[0] + values.pop()

    f = compile(f)
    inputs = [({"gain": 2, **dict.fromkeys(range(n))}, [1, *"abc"[:n], 5]) for n in range(3)]
    return [f(*pair, vector()) for pair in inputs], inputs


@case(min_runs=4)
def test_tensors_modules_and_enum_members_are_keys(compile):
    Phase = enum.Enum("Phase", "TRAIN TEST")

    def f(state, gains, weight, layer, phase):
        state[weight]["steps"] = state[weight].get("steps", 0) + 1
        return weight * gains[phase] + len({layer: 1, weight: 2, Phase.TEST: 3, phase: 4})

    f, state, layer, weights = compile(f), collections.defaultdict(dict), torch.nn.ReLU(), [vector(), -vector()]
    gains = {Phase.TRAIN: 2, Phase.TEST: 3}
    return [f(state, gains, weight, layer, phase) for weight in weights for phase in Phase], state


@case(min_runs=3)
def test_keys_with_their_own_equality(compile):
    Shape = dataclasses.make_dataclass("Shape", ["rows"], frozen=True)

    def f(cache, rows, x):
        return x * cache.setdefault(Shape(rows), len(cache)), Shape(1) in set(cache)

    f, cache = compile(f), {Shape(1): 5}
    return [f(cache, rows, vector()) for rows in (1, 2, 2)], cache


@case(whole=False, min_runs=2)
def test_ids_stay_keys_across_a_break(compile):
    def f(first, second, x):
        memo = {id(first): x + 1}
        vartrack.graph_break()
        return memo[id(first)] * 2, id(second) in memo

    f, shared = compile(f), []
    return f([], [], vector()), f(shared, shared, vector()), f([], [], vector())


class Side(enum.Enum):
    LEFT = 1


@dataclasses.dataclass(frozen=True)
class Holder:
    held: object


# Each has what is kept of one object, and a question about it and another.
KEPT_ADDRESSES = {
    "id in a set": (lambda x: {id(x)}, lambda kept, x: id(x) in kept),
    "id in a copy of a set": (lambda x: {id(x)}, lambda kept, x: id(x) in set(kept)),
    "id in a copy of a dict": (lambda x: {id(x): 1}, lambda kept, x: id(x) in dict(kept)),
    "id in a tuple": (lambda x: {(id(x), 1): 1}, lambda kept, x: (id(x), 1) in kept),
    "id among new ids": (id, lambda kept, x: kept in {id(x)}),
    "beside an enum member": (lambda x: {(Side.LEFT, x): 1}, lambda kept, x: (Side.LEFT, x) in kept),
    "in a dataclass": (lambda x: {Holder(x): 1}, lambda kept, x: Holder(x) in kept),
    "weak key": (lambda x: weakref.WeakKeyDictionary({x: 1}), lambda kept, x: x in kept),
    "weak member": (lambda x: weakref.WeakSet([x]), lambda kept, x: x in kept),
}


@pytest.mark.parametrize("kind", KEPT_ADDRESSES)
def test_a_miss_by_address_does_not_stand_for_another_object(kind):
    def story(compile):
        keep, ask = KEPT_ADDRESSES[kind]
        known, other = torch.nn.ReLU(), torch.nn.ReLU()
        f, kept = compile(lambda kept, layer, x: x + ask(kept, layer)), keep(known)
        return [f(kept, layer, vector()) for layer in (other, known, other)]

    same_as_eager(story, whole=False)


class LoadedOnIteration:
    def __init__(self):
        self.calls = []

    def __iter__(self):
        self.calls.append("iter")
        self.left = [2, 1]
        return self

    def __next__(self):
        if not self.left:
            raise StopIteration
        return self.left.pop()

    def __len__(self):
        self.calls.append("len")
        return len(self.left)


@pytest.mark.parametrize("collect", [list, tuple, sorted, lambda xs: [*xs], lambda xs: max(*xs)])
def test_the_length_is_asked_for_once_iteration_has_begun(collect):
    def story(compile):
        items = LoadedOnIteration()
        return compile(lambda x: (x + 1, collect(items)))(vector()), items.calls

    same_as_eager(story)


LOOPS = {
    "list": lambda xs: xs,
    "tuple": tuple,
    "reversed": reversed,
    "reversed tuple": lambda xs: reversed(tuple(xs)),
    "deque": collections.deque,
    "values": lambda xs: dict(enumerate(xs)).values(),
    "ordered values": lambda xs: collections.OrderedDict(enumerate(xs)).values(),
    "map": lambda xs: map(torch.neg, xs),
    "filter": lambda xs: filter(torch.is_tensor, xs),
}


@pytest.mark.parametrize("kind", LOOPS)
def test_a_loop_with_a_break_compiles_its_body_once(kind):
    def story(compile):
        def f(xs, total):
            for index, (x, step) in enumerate(zip(LOOPS[kind](xs), range(5, 99))):
                total = total + x * index + step
                vartrack.graph_break()
            return total

        return compile(f)([vector() * i for i in range(30)], vector())

    same_as_eager(story, whole=False, min_runs=30, max_graphs=3)


@case(whole=False)
def test_a_work_list_grows_during_a_loop_with_breaks(compile):
    def f(work, x):
        for item in work:
            vartrack.graph_break()
            if item < 3:
                work.append(item + 1)
            work[0] = -1
            x = x + item
        return x

    work = [0, 2]
    return compile(f)(work, vector()), work


@case(min_runs=2)
def test_iterators_enter_and_leave_half_used(compile):
    def f(given, x):
        made = [iter("héllo"), iter(b"abc"), iter(range(9, 0, -2)), iter({3, 11, 19}), reversed({"a": 1, "b": 2})]
        return x + next(given), [next(iterator) for iterator in made], made

    f, given = compile(f), iter([1, 2, 3])
    results = [f(given, vector()) for _ in range(2)]
    return [(y, firsts, [list(rest) for rest in made]) for y, firsts, made in results], list(given)


@pytest.mark.parametrize("consume", [list, tuple, set, frozenset, dict, sorted, collections.deque])
def test_a_break_inside_a_consumed_generator_keeps_capturing(consume):
    def story(compile):
        def pairs(x, outputs):
            for key in "ab":
                vartrack.graph_break()
                outputs.append(x * 2)
                yield key, 1

        outputs = []
        return compile(lambda x: consume(pairs(x, outputs)))(vector()), outputs

    same_as_eager(story, whole=False, min_runs=2)


@case(min_runs=2)
def test_subclasses_keep_their_overrides_and_attributes(compile):
    class Stack(list):
        def __getitem__(self, index):
            return super().__getitem__(-1 - index)

    class Zeros(dict):
        def __missing__(self, key):
            return 0

    class Tags(frozenset):
        pass

    def f(given, x):
        made = Stack([x, x + 1])
        made.name = "made"
        given.append(made[0] * 2)
        return made, given[0], Zeros(a=1)["b"], Zeros(a=1), Tags("ab"), collections.Counter("abca").most_common(1)

    f, given = compile(f), Stack()
    return f(given, vector()), f(given, vector()), given


SELF_ITERATING = {
    "attribute of a dict": "c = collections.Counter('abc'); c.own = it = iter(c)",
    "attribute of a set": "c = type('Set', (set,), {})([1, 2]); c.own = it = iter(c)",
    "attribute of a deque": "c = type('Deque', (collections.deque,), {})('abc'); c.own = it = reversed(c)",
    "value of a dict": "c = dict(a=1, b=2, c=3); c['b'] = it = iter(c)",
    "item of a deque": "c = collections.deque([1, []]); c[1].append(it := iter(c))",
    "item of a list": "c = [1, 2]; c.append(it := itertools.islice(c, 2))",
    "inside an adapter": "c = dict(a=1, b=2); c['a'] = it = enumerate(c)",
}


@pytest.mark.parametrize("result", ["c, it", "it, c"])
@pytest.mark.parametrize("kind", SELF_ITERATING)
def test_a_container_holds_its_own_iterator(kind, result):
    def story(compile):
        scope = {"collections": collections, "itertools": itertools}
        exec(f"def f(x):\n {SELF_ITERATING[kind]}\n return x + 1, {result}", scope)
        _, *parts = compile(scope["f"])(vector())
        return [[type(item).__name__ for item in part] for part in parts]

    same_as_eager(story, whole=False)


@case()
def test_cycles_and_views_survive(compile):
    def f(outer, x):
        inner = {"x": x + 1}
        inner["self"], inner["list"] = inner, [outer, (inner,)]
        outer.append(inner)
        return inner.keys(), types.MappingProxyType(inner), types.SimpleNamespace(inner=inner)

    outer = []
    keys, proxy, namespace = compile(f)(outer, vector())
    outer[0]["late"] = 1
    return outer, list(keys), proxy["late"], namespace


@case()
def test_struct_sequences_are_tuples_with_fields(compile):
    def f(x):
        return x + sys.version_info.major, sys.version_info >= (3, 9), sys.version_info[:1]

    return compile(f)(vector())


@case(min_runs=5, max_graphs=2)
def test_lengths_and_bounds_can_be_symbolic(compile):
    def f(items, bounds, x):
        return x * len(items) + bounds.stop, range(len(items)), slice(len(items), None)

    f = compile(f)
    return [f([None] * n, range(n), vector()) for n in range(2, 7)]


@case(whole=False, min_runs=40, max_graphs=8)
def test_keys_and_indices_may_change_in_every_round(compile):
    def f(xs, named):
        out, doubled = [None] * len(xs), {}
        for index in range(len(xs)):
            vartrack.graph_break()
            out[index] = xs[index] + 1
        for name in named:
            vartrack.graph_break()
            doubled[name] = named[name] * 2
        return out, doubled

    xs = [vector() * i for i in range(20)]
    return compile(f)(xs, {f"x{i}": x for i, x in enumerate(xs)})
