"""The GeneratorExit of close() is chained to the exception that the caller is handling."""

import contextlib


def produce_twice(value):
    try:
        yield 1
    finally:
        (1).append


def main(a, b, n, m, l, v):
    with contextlib.closing(produce_twice(1)) as closing:
        next(closing)
        a.ratio


def fresh():
    global a, b, n, m, l, v
    a = 1
    b = a
    n = 2
    m = 5
    l = 1
    v = 1j


fresh()
check(main, a, b, n, m, l, v)
