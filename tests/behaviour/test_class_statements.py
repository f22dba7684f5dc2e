"""Classes that traced code makes, uses and lets escape, against eager."""

import abc
import collections
import collections.abc
import dataclasses
import enum
import functools
import types
import typing

from harness.stages import attempt, staged

T = typing.TypeVar("T")


@staged()
def test_metaclass_hooks_run_once_and_in_order():
    log = []

    class Meta(type):
        @classmethod
        def __prepare__(cls, name, bases, **options):
            log.append(("prepare", name, options))
            return {"seed": 1}

        def __new__(cls, name, bases, names, **options):
            log.append(("new", list(names)))
            return super().__new__(cls, name, bases, names, **options)

        def __init__(cls, name, bases, names, **options):
            log.append("init")
            cls.made = 0

        def __call__(cls, *args):
            cls.made += 1
            return super().__call__(*args)

        def __setattr__(cls, name, value):
            log.append(name)
            super().__setattr__(name, value)

    class Named:
        def __set_name__(self, owner, name):
            log.append((owner.__name__, name))

    class Base(metaclass=Meta):
        def __init_subclass__(cls, flavour=None):
            log.append(flavour)

    class Leaf(Base, flavour="mint"):
        field = Named()

    return lambda: (type(Leaf()).made, Leaf.seed, list(log), list(vars(Leaf)), Base.__subclasses__())


@staged()
def test_a_metaclass_gives_its_classes_operators_and_properties():
    class Meta(type):
        label = property(lambda cls: cls.__name__.lower())

        def __getattr__(cls, name):
            if name.startswith("_"):
                raise AttributeError(name)
            return name * 2

        def __len__(cls):
            return 0

        def __iter__(cls):
            yield cls.label

        def __getitem__(cls, key):
            return cls, key

        def __or__(cls, other):
            return "or"

        def __instancecheck__(cls, value):
            return value == 3

        def __repr__(cls):
            return "meta"

    class Thing(metaclass=Meta):
        label = "hidden"

    return lambda: (
        (Thing.label, Thing().label, Thing.ab, bool(Thing), list(Thing), Thing[1], Thing | int, int | Thing is None),
        (isinstance(3, Thing), isinstance(4, (str, Thing)), f"{Thing}", attempt(setattr, Thing, "label", 1)),
    )


@staged()
def test_a_namespace_of_the_metaclass_sees_each_store():
    class Names(dict):
        def __setitem__(self, key, value):
            super().__setitem__(key, self[key] + value if key in self else value)

    class Meta(type):
        @staticmethod
        def __prepare__(name, bases):
            return Names()

    class Sum(metaclass=Meta):
        total = 1
        total = 2
        size: int = 3

    return lambda: (Sum.total, Sum.__annotations__, Sum.__qualname__, Sum.__module__, Sum.__doc__)


@staged()
def test_enums():
    class Colour(enum.Enum):
        RED = 1
        GREEN = enum.auto()
        CRIMSON = 1

        @property
        def warm(self):
            return self is Colour.RED

    return lambda: (
        (list(Colour), Colour(2), Colour["CRIMSON"], Colour.RED.warm, {Colour.RED: 1}[Colour(1)], repr(Colour.GREEN)),
        (attempt(Colour, 7), attempt(setattr, Colour, "RED", 3), len(Colour), list(Colour.__members__)),
    )


@staged()
def test_enums_of_builtin_types():
    class Level(enum.IntEnum):
        LOW = 1
        HIGH = 5

    class Mode(str, enum.Enum):
        FAST = "fast"

    return lambda: (
        Level.LOW + 1,
        Level(5),
        [0, 7][Level.LOW],
        Mode("fast").upper(),
        Mode.FAST == "fast",
        f"{Level.LOW}",
    )


@staged()
def test_flags():
    class Access(enum.Flag):
        READ = enum.auto()
        WRITE = enum.auto()
        RUN = enum.auto()

    return lambda: ((Access.READ | Access.RUN).value, Access.READ in ~Access.WRITE, list(Access(3)), bool(Access(0)))


@staged()
def test_an_enum_from_a_call():
    Side = enum.Enum("Side", "LEFT RIGHT")
    return lambda: (list(Side), Side.RIGHT.value, Side.__module__)


@staged()
def test_dataclasses():
    @dataclasses.dataclass(order=True)
    class Point:
        x: int
        tags: list = dataclasses.field(default_factory=list)
        scale: dataclasses.InitVar[int] = 2
        count: typing.ClassVar[int] = 0

        def __post_init__(self, scale):
            self.x *= scale

    return lambda: (Point(1), Point(1) < Point(2), dataclasses.asdict(Point(3)), Point.__doc__, attempt(Point))


@staged()
def test_frozen_dataclasses_with_slots():
    @dataclasses.dataclass(frozen=True, slots=True)
    class Key:
        a: int
        b: str = "b"

    table = {Key(1): "one"}
    return lambda: (
        table[Key(1)],
        dataclasses.replace(Key(1), b="c").b,
        attempt(setattr, Key(1), "a", 2),
        Key.__slots__,
    )


@staged()
def test_named_tuple_classes():
    class Span(typing.NamedTuple):
        start: int
        stop: int = 9

        def size(self):
            return self.stop - self.start

    Pair = collections.namedtuple("Pair", "left right")
    return lambda: (Span(2).size(), Span(1)._asdict(), repr(Pair(1, 2)._replace(left=0)), attempt(Pair, 1))


@staged()
def test_abstract_classes():
    class Shape(abc.ABC):
        @abc.abstractmethod
        def area(self): ...

        @property
        @abc.abstractmethod
        def name(self): ...

    class Square(Shape):
        name = "square"

        def area(self):
            return 4

    square = Square()
    return lambda: (
        attempt(Shape),
        square.area(),
        isinstance(square, Shape),
        isinstance(3, Shape),
        issubclass(Square, Shape),
    )


@staged()
def test_classes_on_the_collection_abcs():
    class Two(collections.abc.Sequence):
        def __len__(self):
            return 2

        def __getitem__(self, index):
            return (5, 6)[index]

    class Sized:
        def __len__(self):
            return 1

    def use():
        match Two():
            case [first, second]:
                return first, second, Two().index(6), isinstance(Sized(), collections.abc.Sized)

    return use


@staged()
def test_generics_and_protocols():
    class Box(typing.Generic[T]):
        def __init__(self, item):
            self.item = item

    class IntBox(Box[int]):
        pass

    @typing.runtime_checkable
    class HasItem(typing.Protocol):
        def get(self): ...

    return lambda: (Box[int](1).item, IntBox(2), IntBox.__mro__, len(Box.__parameters__), isinstance({}, HasItem))


@staged()
def test_super_in_a_diamond():
    class Root:
        def walk(self):
            return ["root"]

        @classmethod
        def kind(cls):
            return [cls.__name__]

        @property
        def size(self):
            return 1

    class Left(Root):
        def walk(self):
            return ["left", *super().walk()]

    class Right(Root):
        def walk(self):
            return ["right", *(lambda: super(Right, self).walk())()]

        @property
        def size(self):
            return super().size + 1

    class Leaf(Left, Right):
        @classmethod
        def kind(cls):
            return [__class__, *super().kind()]

    return lambda: (
        (Leaf().walk(), Leaf.kind(), Leaf().size, super(Left, Leaf).walk, attempt(super, Left, Right())),
        (attempt(lambda: super(Root, Leaf()).walk), attempt(type, "Bad", (Root, Left), {})),
    )


@staged()
def test_special_methods_added_and_removed_after_the_statement():
    class Base:
        def __len__(self):
            return 1

    class Leaf(Base):
        def __len__(self):
            return 2

    leaf = Leaf()
    Base.__add__ = lambda self, other: other
    Base.__call__ = staticmethod(abs)
    del Leaf.__len__
    Leaf.__name__ = "Renamed"

    def use():
        Base.__neg__ = lambda self: "negative"
        result = leaf + 3, len(leaf), leaf(-2), -leaf
        del Base.__neg__
        return result, attempt(lambda: -leaf)

    return use


@staged()
def test_equality_takes_the_hash_away():
    @functools.total_ordering
    class Rank:
        def __init__(self, rank):
            self.rank = rank

        def __eq__(self, other):
            return self.rank == other.rank

        def __lt__(self, other):
            return self.rank < other.rank

    return lambda: (
        attempt(hash, Rank(1)),
        Rank.__hash__,
        Rank(2) >= Rank(1),
        Rank(1) != Rank(1),
        max(Rank(1), Rank(3)),
    )


@staged()
def test_a_class_that_holds_its_own_instances():
    class Node:
        def __init__(self, key):
            self.key = key

        def __hash__(self):
            return self.key * Node.factor

        def __eq__(self, other):
            return self.key == other.key

    Node.factor = 3
    Node.all = {Node(1): "one"}
    Node.kinds = {Node}
    Node.frozen = frozenset([Node(2)])
    return lambda: (Node.all[Node(1)], Node in Node.kinds, Node(2) in Node.frozen)


@staged()
def test_subclasses_of_builtin_types():
    class Name(str):
        def __new__(cls, text):
            made = super().__new__(cls, text.title())
            made.raw = text
            return made

    class Stack(list):
        __slots__ = ("depth",)

    class Tally(dict):
        def __missing__(self, key):
            return 0

    class Ratio(float):
        pass

    name, stack, tally = Name("ada"), Stack([1]), Tally(a=1)
    stack.depth = 4

    def use():
        stack.append(tally["b"])
        return name + "!", name.raw, list(stack), stack.depth, Ratio(0.5) * 2, type(stack + [1])

    return use


@staged()
def test_classes_from_calls():
    made = type("Made", (), {"size": 1, "twice": lambda self: self.size * 2})
    other = types.new_class("Other", (made,), exec_body=lambda names: names.update(size=4))
    return lambda: (made().twice(), other().twice(), made.__module__, other.__base__, other.mro())


@staged()
def test_faulty_class_statements():
    def conflict():
        class Slots:
            __slots__ = ("a",)
            a = 1

    def final():
        class Flag(bool):
            pass

    def keywords():
        class Plain(option=1):
            pass

    def naming():
        class Refuses:
            def __set_name__(self, owner, name):
                raise KeyError(name)

        class Owner:
            field = Refuses()

    def layout():
        class Both(list, dict):
            pass

    return lambda: [attempt(faulty) for faulty in (conflict, final, keywords, naming, layout)]


@staged()
def test_scopes_of_a_class_body():
    size = 2

    class Scope:
        """Text."""

        double = size * 2
        squares = [size * n for n in range(double)]
        __secret = 5

        del double

        def secret(self):
            return self.__secret

    return lambda: (Scope.squares, Scope().secret(), hasattr(Scope, "double"), Scope().__doc__, dir(Scope))


@staged(whole=False)
def test_bases_are_reassigned():
    class Old:
        kind = "old"

    class New:
        kind = "new"

    class Leaf(Old):
        pass

    Leaf.__bases__ = (New,)
    return lambda: (Leaf().kind, Leaf.__mro__, Old.__subclasses__(), New.__subclasses__())


@staged(whole=False)
def test_a_metaclass_orders_the_bases_itself():
    class Reversing(type):
        def mro(cls):
            first, *middle, last = super().mro()
            return [first, *reversed(middle), last]

    class Left:
        side = "left"

    class Right:
        side = "right"

    class Both(Left, Right, metaclass=Reversing):
        pass

    return lambda: (Both.side, [each.__name__ for each in type.mro(Both)])
