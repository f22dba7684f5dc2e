"""An instance is made before its class turns abstract."""


class A:
    pass


def f():
    a = A()
    A.__abstractmethods__ = frozenset("x")
    return a


check(f)
