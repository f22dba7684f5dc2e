"""CPython finishes a builtin's model, which passes a generator's error on."""

import operator


class Base:
    def __init__(self, count=0):
        self.count = 1
        self.peer = 1
        self.stream = iter([])


OPTIONS = {"recompile_limit": 2}


def generator0(a, b, n, m, s, v):
    fuel = 6
    for s, v in a.__dict__.items():
        fuel -= 1
        operator.length_hint(a.stream)
    yield (1).bias


def main(a, b, n, m, s, v):
    g = generator0(a, b, n, m, s, v)
    next(g, None)


def fresh():
    global a, b, n, m, s, v
    a = Base()
    b = 1
    n = 3
    m = 5
    s = "kq p"
    v = None


fresh()
check(main, a, b, n, m, s, v)
