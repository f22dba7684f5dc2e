"""The dispatch of operators and constructors, and identity, against eager."""

import weakref

from harness.stages import attempt, staged


@staged()
def test_order_of_reflected_operators():
    log = []

    def declining(label):
        return lambda self, *others: log.append((label, type(self).__name__)) or NotImplemented

    class Base:
        __add__, __radd__, __iadd__, __lt__, __gt__, __eq__ = map(declining, "+ r+ += < > ==".split())

    class Same(Base):
        pass

    class Own(Base):
        __radd__ = declining("own")

    def grow(left, right):
        left += right

    def use():
        pairs = [(left(), right()) for left in (Base, Own) for right in (Base, Same, Own, int)]
        actions = (lambda a, b: a + b, grow, lambda a, b: a < b, lambda a, b: b != a)
        return [attempt(action, *pair) for pair in pairs for action in actions], log[:]

    return use


@staged()
def test_sequences_ask_the_other_operand_first():
    class Takes:
        def __radd__(self, other):
            return "added"

        def __rmul__(self, other):
            return "repeated"

        def __iter__(self):
            return iter([7])

    class Items(list):
        pass

    class Number(int):
        def __rsub__(self, other):
            return "subclass"

    def grow(items):
        items += Takes()
        return items

    return lambda: (
        [1] + Takes(),
        (1,) * Takes(),
        "a" * Takes(),
        grow([1]),
        grow(Items()),
        1 - Number(2),
        1.0 - Number(2),
    )


@staged()
def test_special_methods_that_misbehave():
    class Odd:
        __iter__ = __contains__ = __hash__ = __neg__ = __reversed__ = None

        def __bool__(self):
            return 1

        def __len__(self):
            return -1

        def __index__(self):
            return "1"

        def __str__(self):
            return 1

        def __enter__(self):
            pass

    class Returns:
        def __init__(self):
            return 1

    def enter(value):
        with value:
            pass

    odd = Odd()
    odd.__call__ = odd.__getitem__ = abs
    actions = (
        iter,
        hash,
        bool,
        len,
        str,
        reversed,
        enter,
        lambda v: 1 in v,
        lambda v: -v,
        lambda v: [][v],
        lambda v: v(1),
        lambda v: v[1],
    )
    return lambda: ([attempt(action, odd) for action in actions], attempt(Returns), attempt(Odd, 1))


@staged()
def test_new_decides_whether_init_runs():
    class Single:
        instance = None
        inits = 0

        def __new__(cls, other=False):
            if other:
                return [cls]
            cls.instance = cls.instance or super().__new__(cls)
            return cls.instance

        def __init__(self, other=False):
            self.inits += 1

    return lambda: (Single() is Single(), Single(True), Single.instance.inits)


@staged(whole=False)
def test_identities():
    class Plain:
        pass

    a, b = Plain(), Plain()
    by_id = {id(a): "a"}
    reference = weakref.ref(a)
    return lambda: (
        by_id.get(id(a)),
        by_id.get(id(b)),
        id(a) == id(b),
        reference() is a,
        a.__weakref__ is reference,
        a == b,
    )
