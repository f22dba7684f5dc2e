"""Two namespaces are compared for order."""

import types


def main(a, b, n, m, l, d, v, x, y):
    assert types.SimpleNamespace() < types.SimpleNamespace(), 1


def fresh():
    global a, b, n, m, l, d, v, x, y
    a = 1
    b = 1
    n = 3
    m = 0
    l = 1
    d = 1
    v = 1
    x = 1
    y = 1


fresh()
check(main, a, b, n, m, l, d, v, x, y)
