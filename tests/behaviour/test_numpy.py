"""NumPy's errors, warnings and reads come where they do in eager code."""

import warnings

import numpy as np
import pytest
import torch

from harness import case, same_as_eager
from harness.stages import attempt
from harness.values import vector


def unused_quotient(x, array, log):
    log.append("before")
    try:
        1 / array
    except FloatingPointError:
        return x - 1
    return x + 1


def quotient_in_the_graph(x, array, log):
    log.append("before")
    y = x * torch.from_numpy(1 / array)
    log.append("after")
    return y


def logarithm_of_a_result(x, array, log):
    y = x * torch.from_numpy(array)
    np.log(np.abs(y.numpy()))
    log.append("after")
    return y + 1


@pytest.mark.parametrize("action", ["warn", "raise", "ignore"])
@pytest.mark.parametrize("function", [unused_quotient, quotient_in_the_graph, logarithm_of_a_result])
def test_division_by_zero(function, action):
    def story(compile):
        f, log = compile(function), []
        with np.errstate(divide=action), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            results = [attempt(f, vector(), np.full(3, value), log) for value in (2.0, 0.0, 4.0)]
        return results, log, [(str(each.message), each.filename, each.lineno) for each in caught]

    same_as_eager(story, whole=False, min_runs=2)


@case(min_runs=2, max_graphs=1)
def test_an_error_that_depends_on_values_reaches_its_handler(compile):
    def f(x, exponents):
        try:
            2**exponents
        except ValueError:
            return x - 1
        return x + 1

    f = compile(f)
    return [f(vector(), np.array([exponent])) for exponent in (1, -1, 2)]


@case(whole=False)
def test_a_constant_array_warns_on_every_call(compile):
    f = compile(lambda x: (np.ones(2) / 0, x + 1)[1])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return f(vector()), f(vector()), len(caught)


@pytest.mark.parametrize("read", [np.sum, np.max, np.copy])
def test_a_read_comes_before_a_write_through_another_tensor(read):
    def f(a, b):
        before = read(a.numpy())
        b.add_(1)
        return before, read(a.numpy())

    def story(compile):
        array = np.zeros(3, dtype=np.float32)
        return [each.tolist() for each in compile(f)(torch.from_numpy(array), torch.from_numpy(array))]

    same_as_eager(story, whole=False, min_runs=0)


@case(min_runs=2, max_graphs=1)
def test_arithmetic_on_a_result_keeps_the_graph_whole(compile):
    f = compile(lambda x: np.sin((x * 2).numpy()).sum() * 2)
    return f(vector()), f(vector() + 1)


@case(min_runs=2, max_graphs=1)
def test_limits_of_number_types(compile):
    def f(x):
        floats, ints = np.finfo(np.float32), np.iinfo("int16")
        return x.clamp(min=float(floats.eps)) * floats.tiny + ints.max, np.finfo(float).max, floats.bits, ints

    f = compile(f)
    return [(*results, ints.min) for *results, ints in (f(vector()), f(vector()))]
