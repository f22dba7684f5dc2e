"""NumPy's functions need no break, and its errors, warnings, reads and writes come where they do in eager code."""

import random
import warnings

import numpy as np
import pytest
import torch

from harness import case, same_as_eager
from harness.snippets import snippet_same_as_eager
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


ARRAYS = {"a": np.arange(1.0, 7.0).reshape(2, 3), "b": np.array([3.0, 1.0, 2.0]), "i": np.array([1, 0, 1])}


@pytest.mark.runs_once("no backend sees NumPy's calls")
@pytest.mark.parametrize(
    "snippet",
    [
        "np.ndim(a), np.shape(a), np.size(a)",
        "np.ndim(3), np.shape([1, 2])",
        "np.dtype('float32'), np.dtype(np.int64).itemsize",
        "np.issubdtype(a.dtype, np.floating)",
        "a.dtype == np.float32, a.dtype.kind, a.itemsize, a.nbytes, a.strides",
        "np.linspace(0, 1, 5).tolist()",
        "np.cumsum([1, 2, 3]).tolist()",
        "list(np.arange(3))",
        "int(np.argmax([1, 3, 2]))",
        "np.meshgrid(b, b)",
        "np.stack(np.meshgrid(np.arange(2), np.arange(3)), axis=0)",
        "np.einsum('m,d->md', b, b)",
        "np.matmul(a, b), np.dot(a, b), a.dot(b), np.inner(b, b), np.kron(b, b), np.tensordot(a, b, 1), np.cross(b, b)",
        "np.split(a, 3, axis=1)",
        "np.array_split(b, 2)",
        "np.sort(b), np.diff(b), np.median(b)",
        "np.diag(b), np.trace(a), np.identity(3), np.tri(3)",
        "np.full_like(a, 2), np.empty(0), np.logspace(0, 1, 3), np.geomspace(1, 8, 3)",
        "np.broadcast_to(b, (2, 3)), np.atleast_2d(b), np.atleast_1d(3)",
        "np.append(b, b), np.column_stack([b, b]), np.dstack([b, b])",
        "np.take(b, i), np.take_along_axis(b, i, 0)",
        "np.interp(b, b, b), np.searchsorted(b, b), np.digitize(b, [0, 2])",
        "np.nan_to_num(a), np.isclose(a, a), np.isin(b, b)",
        "np.allclose([1.0], [1.0]), np.array_equal([1], [1])",
        "np.clip(a, b, 5)",
        "np.hanning(4), np.hamming(4), np.blackman(4), np.kaiser(4, 2.0), np.sinc(b)",
        "np.linalg.inv(np.eye(2)), np.linalg.det(np.eye(2)), np.linalg.norm(b)",
        "np.unique([1, 1, 2]), np.nonzero([0, 1]), np.bincount([1, 2])",
        "np.fliplr(a), np.flipud(a), np.rot90(a)",
        "np.divmod(b, 2)",
        "np.add.reduce(b), np.maximum.accumulate(b), np.multiply.outer(b, b)",
        "t = np.zeros((2, 3)); t[:, 0::2] = np.sin(t[:, 0::2] + 1); torch.from_numpy(t)",
        "t = np.arange(3, dtype=np.float64); t /= 2.0; torch.from_numpy(t)",
        "t = a * 2; t += 1; t",
        "u, v = a; u + v",
        "np.mgrid[0:2, 0:3]",
        "np.r_[1, 2], np.indices((2, 2))",
        "a[None, :], a[..., np.newaxis], a.T, a.real",
        "np.round(2.5), np.mean([1, 2]), np.max([1, 2]), np.power(2, 3)",
        "np.arange(3) << 1, 1 & i, +b",
        "isinstance(a, np.ndarray), isinstance(3, np.integer)",
        "np.array([1 + 2j])",
        "np.exp(1j * b)",
        "np.zeros(shape=(2,)), np.full(shape=(2,), fill_value=1)",
        "np.where(b > 1, b, 0), np.pad(b, 1), np.tile(b, 2)",
        "np.broadcast_shapes((1, 2), (3, 1))",
        "np.delete(b, 0), np.insert(b, 0, 1.0)",
        "range(np.int64(3)), [1, 2, 3][np.int64(1)]",
        "np.percentile(b, 50), np.quantile(b, 0.5), np.average(b), np.count_nonzero(b), np.ptp(b)",
        "np.fft.fft(b), np.fft.rfftfreq(4), np.fft.fftshift(b)",
        "np.promote_types('f4', 'i8'), np.can_cast('f4', 'f8'), np.isscalar(3), np.isscalar(_x)",
        "a[:, i], a[np.array([True, False])]",
        "[_x * k for k in np.linspace(0, 1, 3)], _x * np.arange(4)[2], _x * float(np.arange(4).sum())",
        "_x if np.any(np.array([1, 2]) > 1) else -_x, np.array(_x.shape).prod().item()",
    ],
)
def test_common_functions(snippet):
    snippet_same_as_eager(snippet, {"np": np, "torch": torch, **ARRAYS})


@pytest.mark.runs_once("no backend sees NumPy's calls")
@pytest.mark.parametrize(
    "snippet",
    [
        "np.cumsum(b, 0, None, b)",
        "t = np.ones(3); np.cumsum(t, 0, None, t); t",
        "t = np.ones(3); np.add(t, 1, out=t); t",
        "t = b / 0 * 0; np.nan_to_num(t, False); t",
        "np.median(b, overwrite_input=True), b",
        "b[b > 1.5], np.where(b > 1.5), np.unique(i)",
        "b[i * 7]",
        "t = np.zeros(3); y = torch.from_numpy(t); t[0] = 1; y + 0",
        "t = np.zeros(3); u = np.atleast_1d(t, b)[0]; u[0] = 1; t",
        "t = np.zeros(4); u, v = np.split(t, 2); t += 1; u, v",
        "t = np.zeros(3, int); t += b; t",
        "b[0] = 7; b",
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_what_numpy_must_do_in_its_turn(snippet):
    def story(compile):
        *statements, result = snippet.split("; ")
        scope = {"np": np, "torch": torch}
        exec("\n    ".join(["def f(x, b, i):", *statements, f"return x + 1, ({result})"]), scope)
        f, b = compile(scope["f"]), ARRAYS["b"].copy()
        return [attempt(f, vector(), b, index) for index in (ARRAYS["i"] * 0, ARRAYS["i"])], b

    same_as_eager(story, whole=False, min_runs=0)


@case(min_runs=2, max_graphs=1)
def test_a_table_of_sinusoids_is_filled_in_place(compile):
    def f(x):
        frequencies = np.arange(4, dtype=np.float64)
        frequencies /= 2.0
        table = np.einsum("m,d->md", np.arange(len(x)), 1.0 / 10000**frequencies)
        table[:, 0::2] = np.sin(table[:, 0::2])
        table[:, 1::2] = np.cos(table[:, 1::2])
        return x[:, None] + torch.FloatTensor(table)

    f = compile(f)
    return f(vector()), f(vector() + 1)


STEPS = [
    "{0} = {1} + {2}",
    "{0} = {1}[::-1]",
    "{0} = {1}.reshape(-1)",
    "{0} = {1}",
    "{0} = np.ones(3)",
    "{0} += {1}",
    "{0}[1] = {1}[0] + 5",
    "{0}[{1} > 2] = 0",
    "{0} = np.split({1}, 1)[0]",
    "log.append({0})",
    "log.append({0}.sum(keepdims=True))",
    "x = x + torch.from_numpy(np.ascontiguousarray({0}))",
]


@pytest.mark.runs_once("no backend sees NumPy's calls")
@pytest.mark.parametrize("seed", range(60))
def test_random_views_and_writes(seed):
    draw = random.Random(seed)
    steps = [draw.choice(STEPS).format(*draw.choices("abc", weights=(1, 3, 3), k=3)) for _ in range(8)]
    results = ", ".join(draw.sample("abc", draw.randint(1, 3)))
    source = "\n    ".join(["def f(x, a, log):", "b, c = a * 2, np.arange(3.0)", *steps, f"return x * 2, {results}"])

    def story(compile):
        scope = {"np": np, "torch": torch}
        exec(source, scope)
        f, given, log = compile(scope["f"]), np.array([3.0, 1.0, 2.0]), []
        returned = [f(vector(), given, log) for _ in range(2)]
        arrays = [given, *log, *(array for _, *arrays in returned for array in arrays)]
        return returned, given, log, [np.shares_memory(one, other) for one in arrays for other in arrays]

    same_as_eager(story, whole=False, min_runs=0)
