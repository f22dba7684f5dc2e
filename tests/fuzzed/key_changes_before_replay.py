"""A key hashes differently at the end of the call than when it was stored."""

LOG = []


class K:
    def __init__(s):
        s.k = 1

    def __hash__(s):
        return s.k


def f(a, d):
    a.k = 2
    d[a] = 1
    a.k = 3


def g(a, d):
    a.k = 2
    return a in d


a = K()
d = {}
check(f, a, d)
a.k = 2
LOG.append(a in d)
check(g, a, d)


class K:
    def __init__(s):
        s.k = 1

    def __hash__(s):
        return s.k


def f(d, s):
    a = K()
    d[a] = 1
    s.add(a)
    a.k = 3
    return a


d = {}
s = set()
check(f, d, s)
a = next(iter(d))
LOG.append((a in d, a in s))
check(lambda: 0)


class K:
    def __init__(s):
        s.k = 1

    def __hash__(s):
        return s.k


def f(d):
    a = K()
    d[a] = 1
    del a.k


check(f, {})


class A:
    pass


def f(a):
    d = {a: 1}
    s = {a}
    A.__hash__ = None
    return d, s


check(f, A())


class A:
    pass


class Unhashable:
    __hash__ = None


def f(a):
    d = {a: 1}
    a.__class__ = Unhashable
    return d


check(f, A())
