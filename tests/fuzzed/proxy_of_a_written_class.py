"""A mappingproxy from before the call sees what the call sets on its class."""


class A:
    pass


A.k = 1
P = A.__dict__


def f():
    A.k += 1
    return P["k"]


check(f)
check(f)


class A:
    pass


class B:
    k = 1


A.k = 1


def f(p):
    A.k = 7
    return p["k"]


check(f, B.__dict__)
A.k = 1
check(f, A.__dict__)
