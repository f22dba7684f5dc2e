"""The smaller of a NaN and a float that varies is that very NaN, after a break too."""

import math


class Base:
    def __init__(self, count=0):
        self.ratio = 1.5


GF = 0.5
GO = Base()


def main(a, b, n, m, l):
    return [min(GF, GO.ratio)] == [a.ratio]


def fresh():
    global a, b, n, m, l
    a = Base
    b = 1
    n = 1
    m = 0
    l = 1


fresh()
check(main, a, b, n, m, l)
GO.ratio /= 2
GF = a.ratio = math.nan
check(main, a, b, n, m, l)
