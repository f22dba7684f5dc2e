"""An instance's __dict__ turns out to be an instance of a subclass of dict."""

import collections


class A:
    pass


def f(a, d):
    d["k"] = 5
    return a.k


a = A()
a.k = 1
check(f, a, collections.OrderedDict(k=1))
d = collections.OrderedDict(k=1)
a.__dict__ = d
check(f, a, d)


class A:
    pass


class T(dict):
    pass


def f(a, d):
    a.k = 5
    return d["k"]


a = A()
a.k = 1
check(f, a, T(k=1))
d = T(k=1)
a.__dict__ = d
check(f, a, d)


class A:
    pass


class T(dict):
    pass


def f(a):
    return type(a.__dict__), vars(a).get("z")


a = A()
check(f, a)
a.__dict__ = T()
check(f, a)
a.__dict__ = collections.defaultdict(int)
check(f, a)
check(lambda a: vars(a)["q"], A())
g = lambda a: vars(a)["q"]
check(g, A())
check(g, a)


class A:
    pass


def f(a):
    vars(a)["z"] = 1


a = A()
check(f, a)
a.__dict__ = collections.OrderedDict()
check(f, a)


def f(a):
    a.k = 5


a = A()
a.__dict__ = d = collections.OrderedDict()
check(f, a)
