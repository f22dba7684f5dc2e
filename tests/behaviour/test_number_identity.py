"""A number that varies is still one particular object: for `is`, for id(), and for a NaN in a container."""

import itertools
import math

import pytest
import torch

import vartrack
from harness import CountingBackend

QUESTIONS = """
a is b ; a is c ; a is 1.5 ; a is 7 ; id(a) == id(b) ; [a] == [b] ; a in (b, c)
min(a, b) is a ; max(a, b) is b ; max(a, b, c) is c ; id(min(a, b)) == id(c) ; [min(a, b)] == [c] ; c in [max(a, b)]
type(a)(a) is a ; +a is a ; (type(a) is float or round(a) is a) ; float(a) is b
"""


def copies(*values):
    return [type(value)(str(value)) for value in values]


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@pytest.mark.parametrize("dynamic", [None, True])
@pytest.mark.parametrize("numbers", [copies(1.5, 1.5, 2.5, math.nan, math.nan), copies(1000, 1000, 2000, 7)])
@pytest.mark.parametrize("question", QUESTIONS.strip().replace("\n", " ; ").split(" ; "))
def test_identity_is_eagers(question, numbers, dynamic):
    function = eval(f"lambda a, b, c: {question}")
    compiled = vartrack.compile(function, backend=CountingBackend(), dynamic=dynamic, recompile_limit=200)
    for args in itertools.product(numbers, repeat=3):
        assert compiled(*args) == function(*args), args


@pytest.mark.parametrize("numbers", [copies(1.5, 1.5, 2.5, math.nan), copies(1000, 1000, 2000)])
@pytest.mark.parametrize("extreme", [min, max])
def test_an_extreme_is_returned_as_the_operand_itself(extreme, numbers):
    compiled = vartrack.compile(lambda *args: extreme(args), backend=CountingBackend(), dynamic=True, fullgraph=True)
    for args in itertools.product(numbers, repeat=3):
        assert compiled(*args) is extreme(args), args


def test_an_extreme_of_a_tensors_nan_is_that_nan():
    def function(x):
        value = x.item()
        return value, min(value, 1.0)

    value, least = vartrack.compile(function, backend=CountingBackend())(torch.tensor(math.nan))
    assert least is value


def test_an_extreme_of_many_numbers_is_one_of_them():
    compiled = vartrack.compile(lambda numbers: max(numbers), backend=CountingBackend(), dynamic=True)
    for step in 7, 11:
        numbers = [n * step % 1009 + 0.5 for n in range(1000)]
        assert compiled(numbers) is max(numbers)
