"""Attributes, descriptors, operators, functions, generators and exceptions, against eager."""

import contextlib
import copy
import functools
import inspect
import sys
import types
import weakref

from harness.stages import attempt, staged


@staged()
def test_precedence_of_descriptors():
    class Getter:
        def __get__(self, instance, owner=None):
            return "getter", instance is None

    class Data(Getter):
        def __set__(self, instance, value):
            vars(instance)["seen"] = value

    class SetterOnly:
        def __set__(self, instance, value):
            raise AttributeError("no")

    class Deleter(Getter):
        def __delete__(self, instance):
            instance.deleted = True

    class Owner:
        plain, data, setter, deleter = Getter(), Data(), SetterOnly(), Deleter()

    owner = Owner()
    vars(owner).update(plain=1, data=2, setter=3, deleter=4)

    def use():
        owner.data = 5
        del owner.deleter
        read = owner.plain, owner.data, owner.setter, owner.deleter, Owner.plain
        return read, attempt(setattr, owner, "deleter", 1), attempt(delattr, owner, "data"), dict(vars(owner))

    return use


@staged()
def test_attribute_hooks():
    log = []

    class Hooked:
        @property
        def broken(self):
            return self.inner.missing

        def __getattribute__(self, name):
            log.append(name)
            return object.__getattribute__(self, name)

        def __getattr__(self, name):
            if name == "absent":
                raise AttributeError("gone")
            return name

        def __delattr__(self, name):
            log.append(("del", name))

    hooked = Hooked()

    def use():
        del hooked.anything
        return hooked.broken, hasattr(hooked, "absent"), getattr(hooked, "absent", 1), isinstance(hooked, int), log[:]

    return use


@staged()
def test_properties():
    class Base:
        @property
        def size(self):
            """The size."""
            return self._size

        @size.setter
        def size(self, value):
            self._size = value

        fixed = property(lambda self: 1, doc="Fixed.")

    class Lazy(property):
        pass

    def other(self):
        """Another."""

    base = Base()

    def use():
        base.size = 2
        errors = attempt(delattr, base, "size"), attempt(setattr, base, "fixed", 2), attempt(lambda: Base().size)
        docs = Base.size.__doc__, Base.size.setter(other).__doc__, Base.fixed.getter(other).__doc__, Lazy(other).__doc__
        return base.size, errors, docs, Base.size.fset, attempt(property().__get__, base)

    return use


@staged()
def test_slots():
    class Base:
        __slots__ = ("a", "__hidden")

    class Leaf(Base):
        __slots__ = ("a", "__dict__")

    leaf = Leaf()
    Base.a.__set__(leaf, "base")
    leaf.a = leaf
    leaf.extra = 1

    def use():
        base = Base()
        base._Base__hidden = 1
        errors = (
            attempt(getattr, base, "a"),
            attempt(delattr, base, "a"),
            attempt(setattr, base, "b", 1),
            attempt(vars, base),
        )
        return (
            leaf.a is leaf,
            Base.a.__get__(leaf),
            vars(leaf),
            errors,
            attempt(Leaf.a.__get__, base),
            copy.copy(base)._Base__hidden,
        )

    return use


@staged()
def test_assigning_the_class():
    class Egg:
        def grow(self):
            self.__class__ = Hen

    class Hen:
        def grow(self):
            self.__class__ = Egg

    one = Egg()
    one.grow()

    def use():
        one.grow()
        return (
            type(one),
            isinstance(one, Egg),
            attempt(setattr, one, "__class__", 1),
            attempt(setattr, one, "__class__", int),
        )

    return use


@staged()
def test_assigning_the_class_among_slots():
    class Cold:
        __slots__ = ("degrees",)

    class Warm(Cold):
        __slots__ = ()

    water = Cold()
    water.degrees = 3

    def use():
        water.__class__ = Warm if type(water) is Cold else Cold
        return type(water), water.degrees

    return use


@staged()
def test_shared_and_replaced_dicts():
    class Borg:
        state = {}

        def __init__(self):
            self.__dict__ = self.state

    class Plain:
        pass

    a, b, plain = Borg(), Borg(), Plain()
    plain.x = 1
    first = vars(plain)
    plain.__dict__ = {"x": 2}

    def use():
        a.count = getattr(b, "count", 0) + 1
        first["x"] += 10
        return b.count, dict(Borg.state), plain.x, dict(first), vars(a) is vars(b), attempt(setattr, a, "__dict__", 1)

    return use


@staged()
def test_a_dict_that_is_its_own_dict():
    class Attrs(dict):
        def __init__(self, **items):
            super().__init__(**items)
            self.__dict__ = self

    attrs = Attrs(a=1)

    def use():
        attrs.a += 1
        attrs["b"] = attrs.a
        return attrs.b, list(attrs.items()), vars(attrs) is attrs

    return use


@staged()
def test_deleting_the_dict():
    class Plain:
        pass

    plain = Plain()

    def use():
        plain.x = 1
        old = vars(plain)
        del plain.__dict__
        return old, hasattr(plain, "x")

    return use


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


@staged()
def test_methods():
    class Owner:
        def method(self, extra=0):
            """Text."""
            return self, extra

        method.mark = 1
        partial = functools.partialmethod(method, 5)
        static = staticmethod(len)
        chained = classmethod(property(lambda cls: cls.__name__))

    owner = Owner()
    bound, push, add = owner.method, [].append, (1).__add__

    def use():
        equal = bound == owner.method, bound is owner.method, bound == Owner().method, {bound: 1}[owner.method]
        parts = (
            bound.__self__,
            bound.__func__,
            bound.mark,
            bound.__doc__,
            bound.__name__,
            push.__qualname__,
            add.__qualname__,
        )
        calls = types.MethodType(bound, 3)(), owner.partial(), owner.static("ab"), Owner.chained, add(2), push(1)
        return equal, parts, calls, push.__self__[:], attempt(setattr, bound, "mark", 2), attempt(lambda: bound.missing)

    return use


@staged()
def test_functions_and_their_attributes():
    def original(a: int, b=[], *, c=3) -> str:
        """Text."""
        b.append(a)
        return b[:], c

    @functools.wraps(original)
    def wrapper(*args, **options):
        wrapper.calls += 1
        return original(*args, **options)

    wrapper.calls = 0
    original.__kwdefaults__["c"] = 4
    original.__qualname__ = "renamed"

    def use():
        facts = wrapper.__name__, wrapper.__doc__, wrapper.__annotations__, wrapper.__wrapped__ is original
        return wrapper(1), wrapper.calls, facts, attempt(wrapper), str(inspect.signature(wrapper))

    return use


@staged(whole=False)
def test_functions_from_parts():
    def scaled(value, by=2):
        return value * by + offset

    def negated(value, by=None):
        return -value + offset

    offset = 1
    clone = types.FunctionType(scaled.__code__, scaled.__globals__, "clone", (3,), (types.CellType(10),))

    def use():
        before = scaled(1)
        scaled.__code__ = negated.__code__
        return before, scaled(1), clone(1), clone.__name__

    return use


@staged()
def test_closures_share_cells():
    count = 0

    def bump():
        nonlocal count
        count += 1

    def forget():
        nonlocal count
        del count

    def read():
        return count

    late = [lambda: index for index in range(3)]

    def use():
        bump()
        seen = read()
        forget()
        missing = attempt(read), attempt(forget), attempt(lambda: read.__closure__[0].cell_contents)
        bump.__closure__[0].cell_contents = seen
        return (
            seen,
            missing,
            [f() for f in late],
            read.__closure__[0] is bump.__closure__[0],
            read.__closure__ == bump.__closure__,
        )

    return use


@staged(whole=False)
def test_half_used_generators():
    log = []

    def inner():
        try:
            while True:
                try:
                    log.append((yield "inner"))
                except KeyError:
                    yield "caught", type(sys.exception())
        finally:
            log.append("closed")

    def outer():
        yield from inner()

    running = outer()
    next(running)

    def use():
        steps = running.send(1), running.throw(KeyError), next(running)
        spare = outer()
        next(spare)
        facts = running.__name__, running.gi_running, inspect.getgeneratorstate(running)
        spare.close()
        return steps, facts, attempt(next, spare), log[:]

    return use


@staged()
def test_generators_that_misbehave():
    def stops():
        raise StopIteration
        yield

    def stubborn():
        try:
            yield
        except GeneratorExit:
            yield

    def returns():
        return (1, 2)
        yield

    def use():
        reentrant = (next(reentrant) for _ in "a")
        ignoring = stubborn()
        next(ignoring)
        errors = attempt(next, stops()), attempt(ignoring.close), attempt(next, reentrant), attempt(stops().send, 1)
        return errors, attempt(next, returns()), attempt(returns().throw, ValueError("early")), list(ignoring)

    return use


@staged()
def test_chains_of_exceptions():
    class Failure(KeyError):
        def __init__(self, code):
            super().__init__(f"code {code}")
            self.code = code

    try:
        try:
            [][0]
        except IndexError as error:
            raise Failure(3) from error
    except Failure as error:
        error.add_note("noted")
        kept = error

    def use():
        try:
            try:
                raise kept
            finally:
                with contextlib.suppress(ZeroDivisionError):
                    1 / 0
                {}["key"]
        except KeyError as error:
            chain = error.__context__ is kept, kept.__cause__, kept.__suppress_context__, error.__suppress_context__
        return (
            chain,
            str(kept),
            repr(kept),
            kept.__notes__,
            kept.__traceback__.tb_frame.f_code.co_name,
            copy.copy(kept).code,
        )

    return use


@staged()
def test_builtin_exceptions_with_fields():
    missing = OSError(2, "No such file", "a.txt")
    moved = OSError(18, "Across devices", "a", None, "b")
    syntax = SyntaxError("bad", ("f.py", 3, 1, "text"))

    class Mine(OSError):
        def __init__(self, first, second):
            super().__init__(first, second)

    def use():
        texts = [
            (type(error), str(error), error.args)
            for error in (missing, moved, syntax, Mine(2, "mine"), OSError(5, None))
        ]
        return texts, missing.errno, missing.filename, attempt(lambda: OSError(a=1)), StopIteration(1).value

    return use


@staged()
def test_a_frame_that_raised_stands_at_the_line_that_did():
    def fails():
        try:
            raise KeyError
        finally:
            len("")

    def use():
        try:
            fails()
        except KeyError as error:
            entry = error.__traceback__.tb_next
            return entry.tb_lineno, entry.tb_frame.f_lineno

    return use


@staged()
def test_errors_name_what_is_missing():
    def caught(action):
        try:
            action()
        except (AttributeError, NameError) as error:
            return error.name, getattr(error, "obj", None), str(error)

    module = types.ModuleType("made")
    return lambda: (
        caught(lambda: (1).x),
        caught(lambda: int.x),
        caught(lambda: module.x)[::2],
        caught(lambda: undefined),
    )  # noqa: F821


@staged()
def test_modules():
    class Lazy(types.ModuleType):
        @property
        def computed(self):
            raise AttributeError("not here")

    module = Lazy("lazy", "Text.")
    module.__getattr__ = lambda name: name.upper()
    module.real = 1

    def use():
        module.real += 1
        return module.real, module.other, module.computed, module.__doc__, dir(types.ModuleType("empty"))

    return use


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


@staged()
def test_an_object_that_claims_another_class():
    class Real:
        def name(self):
            return "real"

    class Child(Real):
        pass

    class Proxy:
        __class__ = Child

    proxy = Proxy()
    return lambda: (isinstance(proxy, Real), type(proxy), super(Child, proxy).name(), isinstance(proxy, Proxy | None))
