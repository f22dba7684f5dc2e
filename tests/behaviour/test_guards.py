"""A compiled function follows every change to the classes and objects that it reads."""

import abc
import collections.abc
import re
import types

import torch

from harness import case
from harness.stages import attempt, changing


class Plain:
    pass


@changing()
def test_each_step_of_a_lookup():
    class Base:
        pass

    class Leaf(Base):
        pass

    leaf = Leaf()
    yield lambda: attempt(lambda: leaf.x)
    Base.__getattr__ = lambda self, name: "hook"
    yield
    Base.x = "base"
    yield
    Leaf.x = "leaf"
    yield
    leaf.x = "own"
    yield
    Leaf.x = property(lambda self: "property")
    yield
    Base.__getattribute__ = lambda self, name: "override"
    yield


@changing()
def test_a_class_attribute_becomes_a_descriptor():
    class Value:
        pass

    class Owner:
        x = Value()

    owner = Owner()
    owner.x = "own"
    yield lambda: (type(Owner.x), owner.x)
    Value.__get__ = lambda self, instance, cls: 1
    yield
    Value.__delete__ = lambda self, instance: None
    yield
    vars(Owner)["x"].__class__ = Plain
    yield


@changing()
def test_bases_and_metaclasses():
    class Meta(type):
        tag = "first"

    class OtherMeta(type):
        tag = "second"

    class Old:
        def name(self):
            return "old"

    class New:
        def name(self):
            return "new"

    class Middle(Old):
        pass

    class Leaf(Middle, metaclass=Meta):
        def name(self):
            return super().name()

    def read():
        class Local(Middle):
            pass

        return Leaf().name(), Leaf.tag, isinstance(Leaf(), Old), Local.__mro__, Middle.__base__, attempt(len, Leaf())

    yield read
    Middle.__bases__ = (New,)
    yield
    Leaf.__class__ = OtherMeta
    yield
    Leaf.__name__ = "Renamed"
    yield
    OtherMeta.__call__ = lambda cls: Old()
    yield


@changing()
def test_construction():
    class Base:
        pass

    class Made(Base):
        pass

    yield lambda: attempt(Made)
    Base.__init__ = lambda self: setattr(self, "x", 1)
    yield
    Base.__setattr__ = lambda self, name, value: vars(self).update(y=value)
    yield
    Made.__abstractmethods__ = frozenset({"run"})
    yield
    Base.__new__ = lambda cls: "other"
    yield


@changing()
def test_hooks_of_the_bases_of_a_new_class():
    class Base:
        pass

    class Field:
        pass

    field = Field()

    def read():
        class Local(Base):
            x = field

        return sorted(vars(Local))

    yield read
    Base.__init_subclass__ = classmethod(lambda cls: setattr(cls, "mark", 1))
    yield
    Field.__set_name__ = lambda self, owner, name: setattr(owner, name * 2, 1)
    yield


@changing()
def test_parts_of_a_function():
    def target(a=1, *, b=2):
        return a, b, free

    free = 3
    yield lambda: (attempt(target), target.__name__, target.__annotations__.copy())
    target.__defaults__ = (4,)
    yield
    target.__kwdefaults__["b"] = 5
    yield
    free = 6
    yield
    target.__code__ = (lambda a, *, b: (free, b, a)).__code__
    yield
    target.__annotations__["a"] = 1
    target.__defaults__ = None
    yield
    target.__qualname__ = "renamed"
    yield


@changing()
def test_operators_come_and_go():
    class Left:
        pass

    class Right(Left):
        pass

    left, right = Left(), Right()
    yield lambda: (attempt(lambda: left + right), left == right, bool(left), callable(left), attempt(list, left))
    Left.__add__ = lambda self, other: "add"
    yield
    Right.__radd__ = lambda self, other: "radd"
    yield
    Right.__eq__ = lambda self, other: "eq"
    Left.__len__ = lambda self: 0
    yield
    Left.__getitem__ = lambda self, index: [1][index]
    yield
    Left.__call__ = None
    yield


@changing()
def test_objects_become_aliases():
    class Slot:
        __slots__ = ("x",)

    a, b, c, d = Plain(), Plain(), Slot(), Slot()

    def read():
        a.x, c.x = 1, 1
        b.x, d.x = 2, 2
        return a.x, c.x

    yield read
    b.__dict__ = a.__dict__
    yield
    d = c
    yield
    b = Plain()
    yield


@changing()
def test_a_dict_turns_out_to_be_an_instance_dict():
    class Table(dict):
        pass

    owner, table = Plain(), Table()
    owner.x = table["x"] = 0

    def read():
        table["x"] += 1
        return owner.x

    owner.__dict__ = Table(x=0)
    yield read
    owner.__dict__ = table
    yield
    owner.__dict__ = table = {"x": 0}
    yield
    table = {"x": 5}
    yield


@changing()
def test_classes_change_under_an_alias():
    class First:
        kind = 1

    class Second:
        kind = 2

    a, b = First(), First()

    def read():
        a.__class__ = Second
        seen = b.kind, type(b)
        a.__class__ = First
        return seen

    yield read
    b = a
    yield


@changing()
def test_cells_become_aliases():
    def counter():
        count = 0

        def bump():
            nonlocal count
            count += 1

        return bump, lambda: count

    bump, peek = counter()[0], counter()[1]
    yield lambda: (bump(), peek())
    bump, peek = counter()
    yield


@changing()
def test_identities_of_equal_values():
    text = "a constant with spaces"
    a, b, items = text, (1, 2), [Plain(), Plain()]
    pair = b

    def read():
        return id(a) == id("a constant with spaces"), a is text, id(b) == id(pair), len({id(item) for item in items})

    yield read
    a = text[:1] + text[1:]
    yield
    b = tuple([1, 2])
    yield
    items[1] = items[0]
    yield


@changing()
def test_registration_with_an_abc():
    class Kind(abc.ABC):
        pass

    class Pair:
        def __len__(self):
            return 1

        def __getitem__(self, index):
            return [7][index]

    def read():
        match Pair():
            case [only]:
                return only
        return isinstance(Pair(), Kind), Pair.__flags__ & 32

    yield read
    Kind.register(Pair)
    yield
    collections.abc.Sequence.register(Pair)
    yield


@changing()
def test_entries_and_subclasses_of_a_class():
    class Base:
        pass

    yield lambda: (list(vars(Base)), Base.__subclasses__(), Base.__doc__, Base.__qualname__, dir(Base()))

    class Child(Base):
        pass

    yield
    Base.x = 1
    yield
    Base.__doc__ = "Text."
    yield
    Base.__qualname__ = "Renamed"
    yield


@changing()
def test_a_module_gains_names_and_hooks():
    class Computed(types.ModuleType):
        x = property(lambda self: "property")

    module = types.ModuleType("first")
    yield lambda: attempt(lambda: module.x)
    module.__name__ = "second"
    yield
    module.__getattr__ = lambda name: "hook"
    yield
    module.x = 1
    yield
    module.__class__ = Computed
    yield


@changing()
def test_a_generator_moves_between_calls():
    def numbers(step):
        yield step
        yield from (step * 2, step * 3)

    first, second = numbers(1), numbers(1)
    yield lambda: (next(first, None), next(second, None))
    first = second = numbers(1)
    yield
    first, second = numbers(1), numbers(5)
    yield
    second.close()
    yield


@changing()
def test_an_exception_changes_between_calls():
    class Base(Exception):
        pass

    class Failure(Base):
        pass

    class Lookup(Base):
        pass

    error = other = Failure(1)

    def read():
        error.__suppress_context__ = False
        try:
            raise error
        except Lookup:
            return "lookup"
        except Exception as caught:
            return str(caught), type(caught.__cause__), other.__suppress_context__

    other = Failure()
    other.__suppress_context__ = True
    yield read
    other = error
    error.__suppress_context__ = True
    yield
    error.args = (2,)
    yield
    error.__cause__ = KeyError()
    yield
    Failure.__bases__ = (Lookup,)
    yield


@case(whole=False)
def test_a_match_follows_the_bytearray_that_it_was_made_from(compile):
    text = bytearray(b"abc")
    found = re.match(b"(..)", text)
    f = compile(lambda x: (x + 1, bytes(found.group(1)), bytes(found[0])))
    before = f(torch.ones(1))
    text[0] = ord("z")
    return before, f(torch.ones(1))
