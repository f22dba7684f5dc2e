"""A function with the same code has globals that override the lookup."""

import types


class G(dict):
    def __getitem__(s, k):
        return 9


def f(g):
    return g()


def h():
    return Q


check(f, types.FunctionType(h.__code__, {"Q": 1}))
check(f, types.FunctionType(h.__code__, G(Q=1)))
