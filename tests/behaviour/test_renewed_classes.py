"""Classes that a function defines anew on each call share a region, unless they differ in what it uses."""

import abc
import collections.abc
import dataclasses
import random

import pytest
import torch

from harness import case, same_as_eager
from harness.stages import attempt
from harness.values import vector


@case(whole=False, min_runs=24, max_graphs=3)
def test_classes_are_used_after_a_break(compile):
    def f(x):
        class Base:
            factor = 2

            def scale(self, x):
                return x * self.factor

        class Shifted(Base):
            def scale(self, x):
                return super().scale(x) + 1

        @dataclasses.dataclass
        class Pair:
            first: Base
            second: Base

        class Refusal(ValueError):
            pass

        pair = Pair(Base(), Shifted())
        x = x + 1
        print("between")
        try:
            raise Refusal(isinstance(pair.second, Base), isinstance(pair.first, Shifted), type(pair) is Pair)
        except Refusal as error:
            return pair.second.scale(Shifted().scale(x)), error.args

    f = compile(f)
    return [f(vector()) for _ in range(12)]


@case(min_runs=12, max_graphs=2)
def test_a_factory_makes_a_module_class_for_each_call(compile):
    def make():
        class Net(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = torch.nn.Linear(3, 2)

            def forward(self, x):
                return self.layer(x).relu()

        return Net()

    f, nets = compile(lambda net, x: net(x)), [make() for _ in range(12)]
    return [f(net, vector()) for net in nets]


class Registered(abc.ABC):  # noqa: B024
    pass


def make_class(base=object, factor=2, sized=False, slots=False):
    class Local(base):
        if slots:
            __slots__ = ()
        if sized:

            def __len__(self):
                return 0

    Local.factor = factor
    return Local


def written(a, b, table):
    type(a).factor = 7
    return b.factor


def matched(a, b, table):
    match a:
        case [*_]:
            return "sequence"
    return "other"


QUESTIONS = [
    written,
    matched,
    lambda a, b, table: (a.factor, type(b).factor),
    lambda a, b, table: type(a) is type(b),
    lambda a, b, table: isinstance(a, type(b)),
    lambda a, b, table: isinstance(a, Registered),
    lambda a, b, table: isinstance(a, collections.abc.Sized),
    lambda a, b, table: isinstance(a, table["first"]),
    lambda a, b, table: table.get(type(a)),
    lambda a, b, table: len({type(a), type(b)}),
    lambda a, b, table: type(a) in [table["first"], type(b)],
    lambda a, b, table: (bool(a), isinstance(a, list), len(type(a).__mro__)),
    lambda a, b, table: setattr(a, "extra", 1),
    lambda a, b, table: type(type(a)()) is type(b),
    lambda a, b, table: [type(a)],
    lambda a, b, table: type(b) in type(a).__subclasses__(),
]


@pytest.mark.runs_once("no backend sees the classes")
@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize("seed", range(4))
def test_namesakes_are_told_apart(question, seed):
    def story(compile):
        draw, answers = random.Random(seed), []
        classes = [make_class() for _ in range(4)]
        unusual = [{"factor": 3}, {"sized": True}, {"slots": True}, {"base": list}, {"base": classes[0]}]
        classes += [make_class(**options) for options in draw.sample(unusual, 2)]
        Registered.register(classes[3])
        collections.abc.Sequence.register(classes[2])
        table = {"first": classes[1], classes[0]: "zero", classes[3]: "three"}
        f = compile(lambda x, a, b: (x + 1, attempt(question, a, b, table)))
        for _ in range(16):
            a, b = draw.choices(classes, k=2)
            answer = f(vector(), a(), b())[1]
            answers.append((answer == [a] or answer, [each.factor for each in classes]))
            a.factor = 2
        return answers

    same_as_eager(story, whole=False, min_runs=2)
