"""User classes as values: reading their attributes, calling them, and asking them about their kin."""

import abc
import enum
import itertools
import typing

import torch
from torch import nn

from harness import case
from harness.values import numbered, vector

# Reading a class.


@case(min_runs=4)
def test_class_attributes_are_inherited_changed_and_shadowed(compile):
    class Base:
        gain, offsets, bias = 2, [1, 2], vector()

    class Derived(Base):
        pass

    f = compile(lambda x: x * Derived.gain + Derived.offsets[-1] + Derived.bias)
    seen = [f(vector())]
    Base.gain, Base.bias = 3, vector() * 10
    seen.append(f(vector()))
    Base.offsets.append(7)
    seen.append(f(vector()))
    Derived.gain = 5
    return seen, f(vector())


@case(min_runs=2)
def test_class_describes_itself(compile):
    class Base:
        """Holds nothing."""

    class Derived(Base):
        __slots__ = ("weight",)

    def f(cls, x):
        names = [ancestor.__name__ for ancestor in cls.__mro__]
        own = "weight" in cls.__dict__
        return x * len(cls.__name__), names, own, cls.__qualname__, cls.__module__, cls.__doc__, cls.__bases__

    f = compile(f)
    first = f(Derived, vector())
    Derived.__name__ = "Renamed at last"
    return first, f(Derived, vector()), f(Base, vector())


@case(min_runs=3)
def test_static_and_class_methods_bind_to_the_class_that_was_asked(compile):
    class Scaler:
        gain = 2

        def __init__(self, value):
            self.value = value

        @staticmethod
        def shift(x, by=1):
            return x + by

        @classmethod
        def of(cls, x):
            return cls(cls.shift(x) * cls.gain)

    class Louder(Scaler):
        gain = 10

        @classmethod
        def of(cls, x):
            return super().of(x.abs())

    def f(cls, x):
        made = cls.of(x)
        return made, made.of(made.shift(x, by=3)), Scaler.shift(x)

    f = compile(f)
    seen = [f(Scaler, vector()), f(Louder, vector())]
    Scaler.shift = staticmethod(lambda x, by=1: x - by)
    return seen, f(Louder, vector())


@case(min_runs=2)
def test_subclasses_are_listed_again_once_there_is_a_new_one(compile):
    class Step:
        pass

    class Double(Step):
        apply = staticmethod(lambda x: x * 2)

    class Shift(Step):
        apply = staticmethod(lambda x: x + 1)

    def f(x):
        for step in Step.__subclasses__():
            x = step.apply(x)
        return x, Step.__subclasses__()

    f = compile(f)
    first = f(vector())

    class Negate(Step):
        apply = staticmethod(lambda x: -x)

    return first, f(vector()), Double, Shift, Negate


@case(min_runs=3)
def test_init_subclass_fills_a_registry(compile):
    class Activation:
        registry = {}

        def __init_subclass__(cls, name, gain=1):
            cls.gain = gain
            Activation.registry[name] = cls

        def __call__(self, x):
            return self.apply(x) * self.gain

    class Relu(Activation, name="relu", gain=2):
        apply = staticmethod(torch.relu)

    f = compile(lambda name, x: Activation.registry.get(name, Relu)()(x))
    seen = [f("relu", vector()), f("abs", vector())]

    class Abs(Activation, name="abs", gain=3):
        apply = staticmethod(torch.abs)

    return seen, f("abs", vector())


@case(min_runs=2)
def test_metaclass_answers_for_its_classes(compile):
    class Table(type):
        @property
        def width(cls):
            return len(cls.columns)

        def __getitem__(cls, name):
            return cls.columns.index(name)

        def __iter__(cls):
            return iter(cls.columns)

        def __getattr__(cls, name):
            if name.startswith("has_"):
                return name[4:] in cls.columns
            raise AttributeError(name)

    class Point(metaclass=Table):
        columns = ("x", "y")
        width = "hidden by the property of the metaclass"

    f = compile(lambda x: (x[Point["y"]] * Point.width, list(Point), Point.has_z, hasattr(Point, "depth")))
    first = f(vector())
    Point.columns = ("x", "z", "y")
    return first, f(vector())


@case(min_runs=3)
def test_isinstance_follows_abc_registration_and_hooks(compile):
    class Scalable(abc.ABC):  # noqa: B024
        @classmethod
        def __subclasshook__(cls, other):
            return True if "scale" in other.__dict__ else NotImplemented

    class Duck:
        scale = 2

    class Plain:
        pass

    f = compile(lambda o, x: (x * 2 if isinstance(o, Scalable) else x - 1, issubclass(type(o), (int, Scalable))))
    seen = [f(Duck(), vector()), f(Plain(), vector())]
    Scalable.register(Plain)
    return seen, f(Plain(), vector())


@case(min_runs=3)
def test_enum_members_are_found_by_value_by_name_and_by_fallback(compile):
    class Reduction(enum.Enum):
        SUM = "sum"
        MEAN = "mean"
        TOTAL = "sum"

        @classmethod
        def _missing_(cls, value):
            return cls.__members__.get(value.upper())

    def f(word, x):
        mode = Reduction(word)
        reduced = x.sum() if mode is Reduction["TOTAL"] else x.mean()
        return reduced * len(Reduction), mode, mode.name, [member.value for member in Reduction]

    f = compile(f)
    return [f(word, vector()) for word in ("sum", "mean", "Total")]


@case(min_runs=2)
def test_integer_enum_names_a_column(compile):
    class Column(enum.IntEnum):
        LEFT, TOP, RIGHT, BOTTOM = range(4)

    def f(boxes, edge):
        width = boxes[:, Column.RIGHT] - boxes[:, Column.LEFT]
        return width * boxes[..., edge], boxes[:, Column.TOP : Column.BOTTOM], edge

    f = compile(f)
    return f(numbered(2, 4), Column.TOP), f(numbered(2, 4), Column.BOTTOM)


# Calling a class.


@case(min_runs=3)
def test_new_decides_whether_init_runs(compile):
    log = []

    class Wrapper:
        def __new__(cls, value, gain=1):
            log.append("new")
            if isinstance(value, cls) or gain == 0:
                return value
            made = super().__new__(cls)
            made.inits = 0
            return made

        def __init__(self, value, gain=1):
            log.append("init")
            self.inits += 1
            self.value = (value.value if value is self else value) * gain

    def f(x, gain):
        first = Wrapper(x + 1, gain=gain)
        return first, Wrapper(first, gain)

    f = compile(f)
    return [f(vector(), gain) for gain in (2, 0, 2)], log


@case()
def test_bad_constructions_raise_type_error(compile):
    class Abstract(abc.ABC):
        @abc.abstractmethod
        def apply(self, x): ...

    class Bare:
        pass

    class Talkative:
        def __init__(self):
            return 1

    def f(x):
        messages = []
        for make in (Abstract, lambda: Bare(1), Talkative):
            try:
                make()
            except TypeError as error:
                messages.append(str(error))
        return x * len(messages), messages

    return compile(f)(vector())


@case(min_runs=2)
def test_generic_class_is_subscripted_and_called(compile):
    T = typing.TypeVar("T")

    class Cell(typing.Generic[T]):
        def __init__(self, content):
            self.content = content

        def map(self, function):
            return Cell(function(self.content))

    class TensorCell(Cell[torch.Tensor]):
        pass

    def f(x):
        cell = Cell[torch.Tensor](x + 1)
        return cell.map(torch.relu), TensorCell(x * 2), typing.get_args(cell.__orig_class__)

    f = compile(f)
    return f(vector()), f(vector() + 1)


@case(min_runs=2, max_graphs=1)
def test_stateless_modules_are_built_and_called_inside(compile):
    class Gate(nn.Module):
        def __init__(self, gain):
            super().__init__()
            self.gain, self.squash = gain, nn.Softmax(dim=-1)

        def forward(self, x):
            return self.squash(x) * self.gain

    def f(x):
        model = nn.Sequential(nn.ReLU(), Gate(3)).eval()
        return nn.MSELoss(reduction="sum")(model(x), x), model

    f = compile(f)
    (loss, model), (other_loss, other_model) = f(vector()), f(vector() + 1)
    return loss, other_loss, model is other_model, model(vector()), repr(model), model[1].training


@case(whole=False, min_runs=2)
def test_module_built_inside_gets_fresh_parameters(compile):
    def f(x):
        layer = nn.Linear(3, 2)
        return layer(x * 2).relu(), layer

    f, seen = compile(f), []
    for _ in range(2):
        out, layer = f(vector())
        out.sum().backward()
        seen.append((out, dict(layer.named_parameters()), layer.weight.grad))
    return seen


@case(min_runs=2)
def test_metaclass_takes_part_in_construction(compile):
    class Finishing(type):
        def __call__(cls, *args, **kwargs):
            made = super().__call__(*args, **kwargs)
            made.offsets = [0, *itertools.accumulate(made.lengths)]
            return made

    class Ragged(metaclass=Finishing):
        def __init__(self, values, lengths):
            self.values, self.lengths = values, lengths

        def totals(self):
            return torch.stack([self.values[a:b].sum() for a, b in itertools.pairwise(self.offsets)])

    def f(x):
        ragged = Ragged(x * 2, lengths=[1, 3, 2])
        return ragged.totals(), ragged

    f = compile(f)
    return f(numbered(6)), f(numbered(6) + 1)
