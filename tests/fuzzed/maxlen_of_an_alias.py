"""A deque's bound changes through another name."""

import collections


def f(a, b):
    a.__init__((), 1)
    return b.maxlen


check(f, collections.deque(), collections.deque())
d = collections.deque()
check(f, d, d)
