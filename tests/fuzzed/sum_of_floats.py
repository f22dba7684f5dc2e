"""From Python 3.12 on, sum() makes up for rounding errors, of floats that vary too."""

import math

OPTIONS = {"dynamic": True}


class Other(float):
    pass


def f(items, start):
    return sum(items), sum(items, start), sum(item for item in [*items, Other(1), 1j, *items])


for items in ([0.1] * 10, [0.3] * 10, [1e16, 0.1, -1e16], [1, 0.1, 10**16, 0.2, -(10**16)], [-0.0] * 3, [1e308] * 3):
    check(f, items, -0.0)
check(f, [math.inf, 0.1, 0.2], 1)
