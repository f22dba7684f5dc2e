"""The smaller of two floats that vary may be the very NaN that it is compared with."""

import math


class Base:
    def __init__(self, count=0):
        self.ratio = 1.5


class Left(Base):
    pass


GF = 0.5


def main(a, n):
    return [min(a.ratio, a.ratio)] == [GF]


def fresh():
    global a, n
    a = Left()
    n = 2


fresh()
check(main, a, n)
a.ratio = GF = 1e308
check(main, a, n)
fresh()
check(main, a, n)
GF = a.ratio = math.nan
check(main, a, n)
