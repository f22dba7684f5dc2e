"""An ABC is asked about a class that the call has changed."""

import abc
import collections.abc


class A:
    pass


def f(a):
    A.__len__ = lambda s: 0
    return isinstance(a, collections.abc.Sized)


check(f, A())


class A:
    pass


def f(a):
    A.__hash__ = None
    return isinstance(a, collections.abc.Hashable)


check(f, A())


class A:
    pass


class S(abc.ABC):
    pass


def f(a):
    class T(S):
        @classmethod
        def __subclasshook__(c, o):
            return True

    return isinstance(a, S)


check(f, A())
