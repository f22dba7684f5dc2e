"""Containers tell a NaN by its identity."""

OPTIONS = {"dynamic": True}


def f(x, y):
    return x in [y], [x] == [y], (x, 1) < (y, 2)


check(f, 1.5, 2.5)
n = float("nan")
check(f, n, n)


def f(x, d):
    return x in d, x in {x}


n = float("nan")
check(f, n, {n: 1})
check(f, float("nan"), {n: 1})
check(f, n, {n: 1})


def f(x, y):
    return len({x, y}), len({x: 1, y: 2})


n = float("nan")
check(f, n, float("nan"))
check(f, n, n)
check(f, n, float("nan"))
