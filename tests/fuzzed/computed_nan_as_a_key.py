"""A NaN that is computed from a number that varies is still one object."""

import math


class Base:
    def __init__(self, count=0):
        self.ratio = 1.5


def main(a, b, n, m, l, v):
    global G, GF, GL, GD, GS, GQ, GB, GE, GI, GT, GC, GO, GR, GM
    a.ratio *= -1
    GF = sum([a.ratio, GF])
    return len({GF, GF})


def fresh():
    global a, b, n, m, l, v
    a = Base()
    b = a
    n = 2
    m = 5
    l = 1
    v = 1j


fresh()
check(main, a, b, n, m, l, v)
GF = math.nan
check(main, a, b, n, m, l, v)
