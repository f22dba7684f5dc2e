"""Python's core: scopes, arguments, operators, `match` and f-strings, in functions that do tensor work."""

import dataclasses

from harness import case
from harness.values import vector


@case(min_runs=5)
def test_match_statement(compile):
    @dataclasses.dataclass
    class Scale:
        gain: int

    def f(command, x):
        match command:
            case Scale(gain) if gain > 1:
                return x * gain
            case [first, *rest]:
                return x + first * len(rest)
            case {"bias": bias, **others}:
                return x + bias, others
            case str() | None:
                return -x
        return x * 0

    f = compile(f)
    return [f(command, vector()) for command in (Scale(3), Scale(1), (4, 5, 6), {"bias": 2, "k": 1}, "ab")]


@case()
def test_comprehension_scopes(compile):
    def f(x):
        i = "outer"
        rows = [[x * i + j for j in range(i)] for i in range(3) if (last := i) != 1]
        late = [lambda: i for i in range(3)]  # noqa: B023
        return rows, i, last, [g() for g in late], {n % 2: n for n in range(5)}, {n % 2 for n in range(5)}

    return compile(f)(vector())


@case()
def test_star_arguments(compile):
    def callee(a, /, b=2, *rest, c, d=4, **extra):
        return a * b + c + d, rest, extra

    def f(x):
        first, *middle, last = range(5)
        return callee(x, *middle, *(last,), **{"z": first, "a": 1}, c=3)

    return compile(f)(vector())


@case()
def test_bad_calls_raise_type_error(compile):
    def callee(a, *, b):
        return a + b

    def f(x):
        for args, keywords in (((), {"b": 1}), ((1, 2), {}), ((1,), {"a": 1, "b": 1}), ((1,), {"b": 1})):
            try:
                x = x + callee(*args, **keywords)
            except TypeError:
                x = x * 2
        return x

    return compile(f)(vector())


@case()
def test_super_in_a_diamond(compile):
    class Base:
        def apply(self, x):
            return x + 1

    class Left(Base):
        def apply(self, x):
            return super().apply(x) * 2

    class Right(Base):
        def apply(self, x):
            return super().apply(x) - 5

    class Both(Left, Right):
        def apply(self, x):
            return super().apply(x), super(Left, self).apply(x)

    return compile(lambda x: Both().apply(x))(vector())


@case()
def test_reflected_operators(compile):
    class Base:
        def __add__(self, other):
            return 1 if isinstance(other, Base) else NotImplemented

        def __iadd__(self, other):
            return NotImplemented

    class Derived(Base):
        def __radd__(self, other):
            return 2

    class Other:
        def __radd__(self, other):
            return 3

    def f(x):
        value = Base()
        value += Other()
        return x * value, Base() + Base(), Base() + Derived(), 5 + Other()

    return compile(f)(vector())


@case()
def test_comparisons_and_truth_fall_back(compile):
    class Rank:
        def __init__(self, n):
            self.n = n

        def __lt__(self, other):
            return self.n < other.n

        def __eq__(self, other):
            return NotImplemented

        def __len__(self):
            return self.n

    def f(x):
        low, high = Rank(0), Rank(2)
        return x * (low or high).n, high > low, low == low, low != high, low in [high, low], not low

    return compile(f)(vector())


@case()
def test_descriptor_precedence(compile):
    class Weak:
        def __get__(self, instance, owner):
            return 2

    class Strong(Weak):
        def __set__(self, instance, value):
            pass

    class Box:
        weak, strong = Weak(), Strong()

        @property
        def hidden(self):
            raise AttributeError

        def __getattr__(self, name):
            if name == "hidden":
                return 1000
            raise AttributeError(name)

    box = Box()
    vars(box).update(weak=10, strong=100)
    return compile(lambda o, x: x * o.weak + o.strong + o.hidden + Box.weak)(box, vector())


@case()
def test_f_strings(compile):
    class Name:
        def __format__(self, spec):
            return f"<{spec}>"

        def __repr__(self):
            return "Namé"

    def f(name, width, x):
        return x + 1, f"{name:>{width}} {name!r:>6} {name!a} {width=} {1 / 3:.{width}f} {x.shape} {x.dtype}"

    return compile(f)(Name(), 3, vector())


@case()
def test_integer_and_float_arithmetic(compile):
    def f(a, b, x):
        return x * (a // b), a % b, a**-1, b**70, a >> 1, ~a, round(2.5), a / b, divmod(a, 0.75), True + True

    return compile(f)(-7, 2, vector())


@case()
def test_list_grows_while_iterated(compile):
    def f(x):
        work = [3]
        for n in work:
            x = x * 2 + n
            if n:
                work.append(n - 1)
        else:
            work[::2] = "ab"
        return x, work

    return compile(f)(vector())


@case()
def test_unbound_local_is_caught(compile):
    def f(x):
        gain = 2
        try:
            raise ValueError
        except ValueError as gain:  # noqa: F841
            x = x + 1
        try:
            return x * gain
        except UnboundLocalError:
            return -x

    return compile(f)(vector())
