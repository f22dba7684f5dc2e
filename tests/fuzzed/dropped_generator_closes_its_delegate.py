"""A generator that is dropped inside yield from closes the one that it delegates to."""


def walk(items):
    return (yield from items)


class Base:
    def __init__(self, count=0):
        self.stream = walk(range(9))


class Left(Base):
    pass


def main(a, n, v):
    next(walk(a.stream))


def fresh():
    global a, n, v
    a = Left()
    n = 3
    v = None


fresh()
check(main, a, n, v)
