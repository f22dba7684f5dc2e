"""The C parts of the standard library, against eager."""

import abc
import bisect
import collections
import collections.abc
import contextvars
import copy
import dataclasses
import functools
import heapq
import inspect
import itertools
import logging
import operator
import random
import re
import threading
import types
import typing
import weakref

import pytest
import torch

from harness import case
from harness.snippets import snippet_same_as_eager

T = typing.TypeVar("T")


@dataclasses.dataclass
class Point:
    x: int
    tags: list = dataclasses.field(default_factory=list)

    @functools.cached_property
    def double(self):
        return self.x * 2


class Slotted:
    __slots__ = ("__hidden", "shown")

    def __init__(self):
        self.shown, self.__hidden = [1], 2

    def parts(self):
        return self.shown, self.__hidden


class Quacks(abc.ABC):  # noqa: B024
    @classmethod
    def __subclasshook__(cls, other):
        return hasattr(other, "parts") or NotImplemented


Pair = collections.namedtuple("Pair", "a b")
MODULES = (bisect, collections, copy, heapq, inspect, re, types)
NAMES = {**vars(operator), **vars(itertools), **vars(functools), **globals()}

SNIPPETS = """
add(1, 2), iadd([1], [2]), neg(3), lt(1, 2), not_([]), is_(None, None), contains([1], 1), concat((1,), (2,)), index(True)
d = {}; setitem(d, 1, 2), getitem(d, 1), delitem(d, 1), d, countOf("aba", "a"), indexOf([4, 5], 5), call(len, "ab")
indexOf([], 1)
length_hint([1, 2]), length_hint(iter([1])), length_hint(repeat(0, 3)), length_hint(Slotted(), 7)
itemgetter(1)("ab"), itemgetter(0, -1)("abc"), attrgetter("x.real", "tags")(Point(1)), methodcaller("split", sep="b")("abc")
reduce(add, [1, 2, 3]), reduce(mul, [], 5), sorted([1, 3, 2], key=cmp_to_key(lambda a, b: b - a))
reduce(add, [])
p = partial(partial(Pair, 1), b=2); p(), p(b=3), p.args, p.keywords, p.func is Pair, repr(partial(int, "1", base=2))
partial(1)
f = lru_cache(2)(lambda n: [n]); f(1) is f(1), f(2), f(n=1)
p = Point(2); p.double, p.double, vars(p)
list(chain("ab", [1])), list(chain.from_iterable([[1], [], [2]])), list(islice(count(2, 3), 1, 6, 2)), list(repeat(1, 2))
list(accumulate([1, 2, 3], initial=1)), list(islice(cycle("ab"), 5)), list(compress("abc", [1, 0, 1])), list(pairwise("abc"))
list(takewhile(bool, [1, 0, 1])), list(dropwhile(bool, [1, 0, 1])), list(filterfalse(None, [0, 1])), list(starmap(add, [(1, 2)]))
list(zip_longest("ab", "c", fillvalue=0)), list(zip_longest()), [(k, list(g)) for k, g in groupby("aabca")]
list(product("ab", repeat=2)), list(permutations([1, 2, 3], 2)), list(combinations_with_replacement("ab", r=2))
a, b = tee(n for n in range(3)); next(a), list(b), list(a), type(chain()) is chain
combinations("a", -1)
h = [5, 1, 4]; heapq.heapify(h); heapq.heappush(h, 0); heapq.heappop(h), heapq.heappushpop(h, 3), h, heapq.nlargest(2, h + h)
heapq.heappop([])
a = [1, 2, 2]; bisect.insort(a, 0); bisect.bisect(a, 2), bisect.bisect_left(a, -1, key=abs), a
collections.Counter("abca").most_common(2)
m = re.match(r"(?P<a>x+)(y)?", "xxz", re.I); m.group("a"), m[2], m.span(), m.groupdict(), bool(m), re.search("q", "a")
re.sub("a+", lambda m: str(len(m[0])), "aab a"), re.subn("a", "b", "aa"), re.split(",", "a,b"), [m[0] for m in re.finditer(".", "ab")]
p = Point(1, [2]); q = copy.copy(p); r = copy.deepcopy([p, p]); q, q.tags is p.tags, r, r[0].tags is p.tags
copy.deepcopy(Slotted()).parts(), copy.deepcopy(Pair([1], 2)), copy.deepcopy({1: {2}}), copy.copy(ValueError(1))
copy.deepcopy(collections.OrderedDict(a=[1])), copy.deepcopy(collections.deque([1], 2)), copy.copy(types.SimpleNamespace(a=1))
isinstance({}, collections.abc.Mapping), isinstance(1, collections.abc.Sized), issubclass(Slotted, Quacks), isinstance(1, Quacks)
a = dict[str, list[T]]; repr(a), a.__origin__, len(a.__parameters__), a == dict[str, list[T]], list[int]("ab")
u = int | None | int | str; repr(u), u == str | int | None, isinstance(None, u), isinstance(1.5, u), int | int
repr(typing.Optional[int]), typing.get_args(typing.List[int]), typing.get_origin(list[int])
str(inspect.signature(Point.__init__)), inspect.signature(lambda a, *b, c=1: 0).bind(1, 2).arguments
g = ExceptionGroup("m", [ValueError(1), ExceptionGroup("n", [KeyError(2), ValueError(3)])]); repr(g.split(ValueError)), str(g)
type(BaseExceptionGroup("m", [ValueError()])), ExceptionGroup("m", [ValueError()]).subgroup(KeyError)
ExceptionGroup("m", [KeyboardInterrupt()])
weakref.ref(Point)() is Point, weakref.ref(Point) is weakref.ref(Point)
weakref.ref(1)
D = dataclasses.make_dataclass("D", ["a", ("b", int, 2)], order=True); repr(D(1)), D(1) < D(2), dataclasses.asdict(D(0))
"""  # noqa: E501


@pytest.mark.parametrize("snippet", SNIPPETS.strip().splitlines())
def test_snippet(snippet):
    snippet_same_as_eager(snippet, NAMES)


ITERATORS = [
    "chain({}, 'xy')",
    "islice({}, 1, 9, 2)",
    "cycle({})",
    "accumulate({}, lambda a, b: b)",
    "zip_longest({}, range(3))",
    "pairwise({})",
    "takewhile(bool, {})",
    "dropwhile(bool, {})",
    "compress({}, cycle([1, 1, 0]))",
    "product(islice({}, 3), 'ab')",
    "tee({})[1]",
    "map(itemgetter(0), groupby(islice({}, 9)))",
]


def test_random_pipelines_carry_on_after_a_break():
    generator = random.Random(0)
    for outer in ITERATORS * 2:
        items = [generator.randrange(1, 4) for _ in range(generator.randrange(6))]
        pipeline = outer.format(generator.choice(ITERATORS).format(items))
        taken = generator.randrange(5)
        snippet = f"it = {pipeline}; a = list(islice(it, {taken})); print(end=''); a, list(islice(it, 6)), type(it)"
        snippet_same_as_eager(snippet, NAMES, whole=False)


class Cursor:
    """An iterator with no __iter__."""

    position = 0

    def __next__(self):
        if self.position == 5:
            raise StopIteration
        self.position += 1
        return self.position, 0


class Rewinding(Cursor):
    def __iter__(self):
        self.position = 0
        return self


class Table:
    def __iter__(self):
        return Cursor()


@pytest.mark.parametrize("source", [Rewinding, Table])
def test_an_iterator_is_not_asked_for_an_iterator_again(source):
    names = dict(NAMES, source=source)
    others = ["chain.from_iterable({})", "starmap(max, {})", "filterfalse(callable, {})", "compress(count(), {})"]
    for tool in ITERATORS + others:
        if not tool.startswith("tee"):  # Some versions of tee() do ask again.
            snippet = f"it = {tool.format('source()')}; next(it), print(end=''), list(islice(it, 7))"
            snippet_same_as_eager(snippet, names, whole=False)
    snippet_same_as_eager("reduce(add, source()), countOf(source(), (2, 0)), indexOf(source(), (2, 0))", names)


@pytest.mark.parametrize(
    "snippet",
    [
        "it = iter([1]); list(product(it, repeat=0)), list(it)",
        "re.sub('a', lambda m: 'b', 'aa', count=None)",
        "re.compile('a').sub(lambda m: 'b', 'aa', type('I', (), {'__index__': lambda self: 1})())",
    ],
)
def test_an_unusual_count(snippet):
    snippet_same_as_eager(snippet, NAMES, whole=False)


@case(min_runs=6)
def test_lru_cache_keeps_its_contents_order_and_counts(compile):
    calls = []

    @functools.lru_cache(maxsize=2)
    def table(size):
        calls.append(size)
        return [size]

    f = compile(lambda x, size: x * table(size)[0])
    return [f(torch.ones(2), size) for size in (1, 2, 1, 3, 1, 2)], calls, tuple(table.cache_info())


@case(whole=False, min_runs=2)
def test_lru_cache_stores_a_result_that_took_a_break(compile):
    @functools.cache
    def noisy(n):
        print("computing", n)
        return n + 1

    f = compile(lambda x: x * noisy(2) + noisy(2))
    return f(torch.ones(2)), f(torch.ones(2)), tuple(noisy.cache_info())


@case(min_runs=2)
def test_registering_with_an_abc_changes_the_answer(compile):
    class Scalable(abc.ABC):  # noqa: B024
        pass

    f, point = compile(lambda x, value: x * 2 if isinstance(value, Scalable) else -x), Point(1)
    before = f(torch.ones(2), point)
    Scalable.register(Point)
    return before, f(torch.ones(2), point)


@case(min_runs=3)
def test_context_variable_token_outlives_the_call(compile):
    gain = contextvars.ContextVar("gain")
    f = compile(lambda x: (x * gain.get(3), gain.set(5), x * gain.get()))
    (before, token, after), again = f(torch.ones(2)), f(torch.ones(2))[0]
    gain.reset(token)
    return before, after, again, gain.get(None), f(torch.ones(2))[0]


@case(min_runs=2)
def test_thread_local_belongs_to_the_calling_thread(compile):
    state, seen = threading.local(), []

    def f(x):
        state.calls = getattr(state, "calls", 0) + 1
        return x * state.calls

    f = compile(f)
    seen.append(f(torch.ones(2)))
    thread = threading.Thread(target=lambda: seen.append(f(torch.ones(2))))
    thread.start()
    thread.join()
    return seen, f(torch.ones(2)), state.calls


@case(min_runs=2)
def test_weak_reference_sees_its_referent_die(compile):
    point = Point(3)
    reference = weakref.ref(point)
    f = compile(lambda x: -x if reference() is None else x * reference().x)
    alive = f(torch.ones(2))
    del point
    return alive, f(torch.ones(2))


@case(min_runs=10, max_graphs=7)
def test_singledispatch_needs_no_warm_cache_and_sees_a_new_rule(compile):
    scale = functools.singledispatch(lambda value, x: -x)
    scale.register(int, lambda value, x: x + 1)
    scale.register(collections.abc.Sequence, lambda value, x: x * len(value))
    f = compile(lambda value, x: scale(value, x))
    before = [f(value, torch.ones(2)) for value in (True, True, (1, 2), (1, 2), None, None, 3)]
    scale.register(bool, lambda value, x: x * 7)
    return before, [f(value, torch.ones(2)) for value in (True, True, None)]


@case(min_runs=4, max_graphs=2)
def test_singledispatchmethod(compile):
    class Encoder:
        @functools.singledispatchmethod
        def encode(self, value):
            return torch.tensor(value)

        @encode.register
        def _(self, value: torch.Tensor):
            return value * 2

    encoder = Encoder()
    f = compile(lambda value: encoder.encode(value) + 1)
    return [f(value) for value in (torch.ones(2), torch.ones(2), [1.0], [1.0])]


@case(min_runs=6, max_graphs=2)
def test_an_older_counter_goes_on(compile):
    counter = itertools.count(5)
    f = compile(lambda x: (x * next(counter), next(counter)))
    return [f(torch.ones(2)) for _ in range(6)], next(counter)


@case(min_runs=2)
def test_singledispatch_picks_by_type(compile):
    scale = functools.singledispatch(lambda value, x: -x)
    scale.register(int, lambda value, x: x * value)
    scale(1, 1), scale("a", 1)
    f = compile(lambda value, x: scale(value, x))
    return f(2, torch.ones(2)), f("a", torch.ones(2))


@case(min_runs=8, max_graphs=1)
def test_random_numbers_are_fresh_and_in_order(compile):
    own = random.Random(4)
    f = compile(lambda x: (x * random.random() + own.randint(1, 6), random.randrange(9), own.uniform(1, 2)))
    return [f(torch.ones(2)) for _ in range(8)], random.random(), own.random()


@case(min_runs=1, max_graphs=1)
def test_message_below_the_level_needs_no_break(compile):
    logger = logging.Logger("quiet", logging.ERROR)
    return compile(lambda x: (x + 1, logger.info("unseen %s", x), x * 2))(torch.ones(2))


@case(whole=False, min_runs=2)
def test_lowering_the_level_lets_the_message_out(compile):
    logger, seen = logging.getLogger("test_standard_library"), []
    logger.handlers, logger.propagate = [logging.Handler()], False
    logger.handlers[0].emit = lambda record: seen.append(record.getMessage())
    f = compile(lambda x: (x + 1, logger.info("step %d", 1)))
    for level in (logging.ERROR, logging.INFO):
        logger.setLevel(level)
        f(torch.ones(2))
    return seen


@case()
def test_except_star_reraises_what_no_clause_took(compile):
    def f(x):
        try:
            try:
                raise ExceptionGroup("all", [ValueError(1), KeyError(2), OSError(3)])
            except* ValueError:
                raise TypeError("new") from None
            except* KeyError:
                raise
        except ExceptionGroup as group:
            return x + 1, repr(group)

    return compile(f)(torch.ones(2))
