"""Generators and lazy iterators, used up inside the call or outliving it."""

from harness import case
from harness.values import numbered, vector


@case()
def test_generator_send_throw_and_close(compile):
    def accumulate(x, log):
        try:
            while True:
                try:
                    x = x + (yield x)
                except ValueError:
                    x = -x
        finally:
            log.append("closed")

    def f(x):
        log = []
        generator = accumulate(x, log)
        seen = [next(generator), generator.send(2), generator.throw(ValueError())]
        generator.close()
        return seen, log

    return compile(f)(vector())


@case()
def test_yield_from_returns_a_value(compile):
    def inner(x):
        yield x + 1
        return x * 2

    def outer(x):
        yield (yield from inner(x)) + 1

    return compile(lambda x: list(outer(x)))(vector())


@case()
def test_lazy_iterators_interleave(compile):
    def f(x):
        log = []

        def note(item):
            log.append(item)
            return item

        for a, b in zip(map(note, [1, 2, 3]), (note(-n) for n in [1, 2])):
            x = x * note(a * 10) + b
        return x, any(note(n) > 5 for n in [5, 6, 7]), log

    return compile(f)(vector())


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


@case(whole=False)
def test_returned_generator_stays_lazy(compile):
    events = []

    def chunks(x):
        for start in (0, 2):
            events.append(f"chunk {start}")
            gain = yield x[start : start + 2] * 2
            x = x * (gain or 1)
        return "drained"

    stream = compile(lambda x: chunks(x + 1))(numbered(4))
    events.append("returned")
    seen = [type(stream).__name__, next(stream), stream.send(10)]
    try:
        next(stream)
    except StopIteration as stop:
        seen.append(stop.value)
    return seen, events
