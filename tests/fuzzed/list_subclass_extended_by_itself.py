"""A list's own __iter__ may be used when it is extended by itself."""


class Row(list):
    def __iter__(self):
        pass


def main(a, b, n, m, l, v):
    l.extend(GL)


def fresh():
    global a, b, n, m, l, v
    a = 1
    b = 1
    n = 2
    m = 2
    l = 1
    v = l


fresh()
GL = l = Row()
check(main, a, b, n, m, l, v)
