"""A generator that was running at a graph break is closed when its loop is left."""

import vartrack

LOG = []


def note(value):
    LOG.append(value)


def pause(value):
    vartrack.graph_break()


class Base:
    def __enter__(self):
        pass

    def __exit__(self, kind, error, trace):
        return note(kind)


class Left(Base):
    pass


GO = Left()


def generator0(a, b, n, m, v, x, y):
    pause(1)
    with GO:
        yield from vars()


def main(a, b, n, m, v, x, y):
    for v in generator0(a, b, n, m, v, x, y):
        break
    LOG.append(1)


def fresh():
    global a, b, n, m, v, x, y
    a = 1
    b = 1
    n = 2
    m = 0
    v = None
    x = 1
    y = 1


fresh()
check(main, a, b, n, m, v, x, y)
