"""Programs that the versions of Python compile differently. PYTEST_DONT_REWRITE"""

import contextlib

import torch

from harness import case


@case()
def test_comprehensions_put_back_the_variables_that_they_hide(compile):
    def f(x, items):
        n = "outer"
        squares = [n * n for n in items]
        late = [lambda: m for m in items]
        pairs = {n: [n + k for k in items] for n in items}
        try:
            [1 // n for n in items]
        except ZeroDivisionError:
            pass
        return x + 1, n, squares, [get() for get in late], pairs, sorted(set(locals()) & {"k", "m", "n"})

    return compile(f)(torch.ones(1), [2, 0])


@case()
def test_a_condition_takes_the_truth_of_what_a_comparison_gives(compile):
    class Odd:
        def __init__(self, answer):
            self.answer = answer

        def __lt__(self, other):
            return self.answer

    def f(x, full, empty):
        seen = [not full < 1, not not empty < 1, (full < 1) and (empty < 1), 0 < len("a") < 2]
        if full < 1:
            seen.append("full")
        while not empty < 1:
            empty = full
        return x + 1, seen

    return compile(f)(torch.ones(1), Odd([0]), Odd([]))


@case()
def test_slices_are_read_and_stored(compile):
    def f(x, items, stop):
        items[1:stop] = x[:stop].shape
        items[:1] += [7]
        del items[3:4]
        return x[1:], x[1:stop, None], items[::2], +stop, (*items,)

    return compile(f)(torch.arange(4.0), [1, 2, 3, 4, 5], 3)


@case()
def test_super_reads_attributes_and_calls_methods(compile):
    class Base:
        scale = 2

        def apply(self, x, *, by):
            return x * by

    class Child(Base):
        def apply(self, x):
            twice = super().apply(x, by=super().scale)
            return [super(Child, self).apply(twice, by=n) for n in (1, 2)]

    return compile(Child().apply)(torch.ones(1))


@case()
def test_functions_are_made_with_all_their_parts(compile):
    def f(x, n):
        def made(a: int = n, *rest, b: "str" = "b") -> list:
            "Text."
            return [a, b, n]

        def bare():
            return "no docstring"

        return x + 1, made(), made(*[1]), made(*(), **{"b": 2}), made.__annotations__, made.__doc__, bare.__doc__

    return compile(f)(torch.ones(1), 3)


@case()
def test_a_made_function_shares_its_makers_builtins(compile):
    def f(x):
        return x + 1, (lambda: 0).__builtins__["len"]("ab")

    return compile(f)(torch.ones(1))


@case()
def test_handlers_of_with_blocks_keep_where_the_error_came_from(compile):
    def fails():
        with contextlib.nullcontext():
            try:
                raise KeyError
            finally:
                len("")

    def f(x):
        try:
            fails()
        except KeyError as error:
            entry = error.__traceback__.tb_next
            return x + 1, entry.tb_lineno - fails.__code__.co_firstlineno

    return compile(f)(torch.ones(1))


@case()
def test_delegation_ends_by_return_by_throw_and_by_close(compile):
    def inner():
        try:
            yield 1
        except KeyError:
            return "caught"
        except GeneratorExit:
            return "closed"

    def outer(delegate):
        try:
            yield (yield from delegate)
        except StopIteration:
            yield "stopped"

    def f(x):
        thrown, plain, closed = outer(inner()), outer([1]), inner()
        started = next(thrown), next(plain), next(closed)
        seen = thrown.throw(KeyError()), plain.throw(StopIteration("value")), closed.close()
        return x + 1, started, seen, list(thrown), list(plain)

    return compile(f)(torch.ones(1))


@case()
def test_a_generator_that_is_left_inside_yield_from_knows_its_delegate(compile):
    def inner():
        try:
            yield 1
        except KeyError:
            yield "inner"

    def outer():
        yield from inner()

    def f(x):
        generator = outer()
        return x + next(generator), generator

    x, generator = compile(f)(torch.ones(1))
    return x, generator.gi_yieldfrom.__name__, generator.throw(KeyError())


@case()
def test_builtins_that_fold_a_generator_can_be_shadowed(compile):
    def f(x, items, any):
        return x + 1, all(n for n in items), any(n for n in items), tuple(n for n in items)

    return compile(f)(torch.ones(1), [1, 0], sum)


@case()
def test_fields_are_converted_and_formatted(compile):
    def f(x, name, width):
        first, second = name, width
        return x + 1, f"{first!r:>{second}}|{first!s}|{second}|{second:03}"

    return compile(f)(torch.ones(1), "a", 5)
