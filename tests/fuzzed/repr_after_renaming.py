"""The default repr() shows names that the call has changed."""


class A:
    pass


class B:
    pass


def f(a):
    a.__class__ = B
    return repr(a)


check(f, A())


def g():
    pass


def f():
    g.__qualname__ = "z"
    return repr(g)


check(f)


class A:
    pass


def f(a):
    A.__module__ = "z"
    return repr(a)


check(f, A())
