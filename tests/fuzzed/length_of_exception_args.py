"""Assigning to the `args` of an exception asks the iterable for its length."""


class Base:
    def __iter__(self):
        yield from 1


class Left(Base):
    __len__ = lambda self: note


GE = KeyError()


def main(a, b, n, d, v):
    GE.args = v


def fresh():
    global a, b, n, d, v
    a = Left()
    b = a
    n = 2
    d = 1
    v = a


fresh()
check(main, a, b, n, d, v)
