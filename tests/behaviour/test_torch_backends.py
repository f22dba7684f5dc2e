"""What AOTAutograd and Inductor take for granted, cannot take, or would lose."""

import functools
import random
import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import vartrack
from harness import CountingBackend, same_as_eager
from vartrack._torch.releases import has_fault

pytestmark = [pytest.mark.filterwarnings("error:vartrack"), pytest.mark.runs_once("it names its backends")]


def functional(*, inductor=False, **demands):
    """Runs a story under aot_eager and, if its kernels are part of the point, under Inductor."""

    def decorate(story):
        @pytest.mark.parametrize("backend", ["aot_eager", "inductor"] if inductor else ["aot_eager"])
        def test(backend):
            same_as_eager(story, backend=backend, **demands)

        return test

    return decorate


def ramp(*shape):
    return torch.arange(float(torch.Size(shape).numel())).view(shape)


def outcome(function, *args):
    try:
        return function(*args)
    except (IndexError, TypeError, RuntimeError) as error:
        if isinstance(error, vartrack.BackendError | vartrack.Unsupported):
            raise
        return type(error).__name__


# An index that is a tensor with no dimensions.


# An older Inductor fails on a row of a transposed result, which then runs uncompiled, with a warning.
@functional(inductor=torch.__version__ >= "2.13", min_runs=2)
def test_tensor_picks_a_row(compile):
    f = compile(lambda x, i: (x[x.sum(1).argmax()] + 1, (x * 2).T[..., i] - x[None, i, i]))
    return [f(ramp(4, 3), torch.tensor(i)) for i in (1, -3)]


@functional(inductor=True, min_runs=2)
def test_row_that_a_tensor_picks_is_a_view(compile):
    def f(x, i):
        row = x[i]
        x[i] = 0
        x[i, 1] += 2
        x[:, i].add_(1)
        return row

    f, x = compile(f), ramp(4, 3)
    rows = [f(x, torch.tensor(i)) for i in (2, -1)]
    rows[0].mul_(10)
    return rows, x


@functional(inductor=True)
def test_gradient_of_a_row_that_a_tensor_picks(compile):
    x = ramp(4, 3).requires_grad_()
    compile(lambda x, i: (x[i] * x[0, i]).sum())(x, torch.tensor(2)).backward()
    return x.grad


@functional(inductor=True, min_runs=3)
def test_index_that_is_a_tensor_is_checked(compile):
    f = compile(lambda x, i: x[i] + 1, dynamic=True)
    return [outcome(f, ramp(rows, 3), torch.tensor(i)) for rows, i in ((4, 3), (4, 4), (5, 4), (5, -6), (4, 1 << 40))]


@functional(whole=False)
def test_offset_of_a_row_that_a_tensor_picks(compile):
    return compile(lambda x, i: ((x * 2)[i][1:].storage_offset(), x[1].storage_offset()))(ramp(4, 3), torch.tensor(2))


# Operators that a functional graph cannot hold.


@functional(whole=False)
def test_out_is_resized(compile):
    def f(x, buffer):
        torch.add(x * 3, 1, out=buffer)
        return buffer * 2

    f, buffers = compile(f), [torch.empty(0), torch.empty(5), torch.empty(5)]
    with warnings.catch_warnings(record=True, action="always") as seen:
        results = [f(ramp(3), buffer) for buffer in buffers]
    return results, buffers, [warning.category.__name__ for warning in seen]


@functional(whole=False)
def test_out_keeps_its_strides(compile):
    def f(x):
        buffer = torch.zeros(3, 2).t()
        torch.mul(x, 2, out=buffer)
        return buffer.t().view(-1), buffer.stride()

    return compile(f)(ramp(2, 3))


@functional(whole=False, min_runs=2)
def test_operator_without_a_derivative_raises_only_if_a_gradient_reaches_it(compile):
    x = ramp(3).requires_grad_()
    doubled, halved = compile(lambda x: (x * 2, x // 2 + 1))(x)
    doubled.sum().backward()
    return halved, x.grad, outcome(halved.sum().backward)


@functional(min_runs=3)
def test_power_of_a_base_that_changes(compile):
    f, x = compile(lambda x, base: (base**x).sum()), ramp(3).requires_grad_()
    return [torch.autograd.grad(f(x, base), x) for base in (0.5, 0.25, 2.0)]


@functional(whole=False)
def test_write_to_windows(compile):
    def f(x):
        y = x + 1
        y.unfold(1, 1, 2).add_(3)
        return y

    return compile(f)(ramp(3, 3))


# Inputs in their storage.


def at_offsets(f):
    bases = [ramp(24) for _ in range(3)]
    return [f(base[offset : offset + 9].view(3, 3)) for base, offset in zip(bases, (0, 9, 3), strict=True)], bases


@functional(inductor=True, min_runs=3, whole=not has_fault("miscounts offsets"))
def test_offset_that_is_given_counts_from_the_storage(compile):
    return at_offsets(compile(lambda x: x.as_strided((2,), (1,), 1) + 0))


@functional(min_runs=3, max_graphs=1)
def test_input_may_move_if_nothing_addresses_its_storage(compile):
    return at_offsets(compile(lambda x: (x.as_strided((2,), (2,)) + 0, x.diagonal().add_(1), x[1])))


@functional(whole=False, min_runs=3)
def test_diagonal_of_an_input_that_moves_is_filled(compile):
    return at_offsets(compile(lambda x: x.fill_diagonal_(7) * 2))


@functional(inductor=True, min_runs=4)
def test_written_inputs_come_to_overlap(compile):
    def f(a, b):
        a.add_(1)
        return b * 3, b[1:]

    f, results = compile(f), []
    for length in (20, 30, 60, 50):
        base = ramp(100)
        results += [f(base[:length], base[40 : 40 + length]), base]
    return results


@functional(min_runs=3)
def test_overlapping_inputs_move_and_grow(compile):
    def f(a, b):
        a.add_(1)
        b.mul_(2)
        return a.sum(), b[0]

    f, x = compile(f, dynamic=True), ramp(9, 2)
    return f(x[:3], x[1:4]), f(x[:4], x[1:6]), f(x[5:8], x[4:7]), x


@functional(min_runs=4, max_graphs=1)
def test_written_columns_may_move_while_they_lie_apart(compile):
    def f(keys, values):
        keys.add_(1)
        values.copy_(keys * 2)

    f, cache = compile(f), ramp(3, 8, 2)
    for layer in range(4):
        f(cache[:, 2 * layer], cache[:, 2 * layer + 1])
    return cache


@functional(min_runs=2)
def test_columns_that_touch_are_not_taken_to_lie_apart(compile):
    def f(left, right):
        left.add_(100)
        return right + 0

    f, x = compile(f), ramp(3, 6)
    return f(x[:2, :2], x[:2, 2:4]), f(x[:2, :2], x[:2, 1:3]), f(x[1:, :2], x.view(-1)[5:17].view(2, 6)[:, :2])


@functional()
def test_view_of_an_input_follows_its_base(compile):
    def f(base, tail):
        base.add_(100)
        return tail[0]

    base = ramp(3, 2)
    row = compile(f)(base, base[1:])
    base.neg_()
    return row


@functional(whole=False)
def test_overlapping_inputs_with_a_history_or_another_dtype(compile):
    def f(a, b):
        doubled = b * 2
        a.mul_(3)
        return doubled + b

    f, x, bits = compile(f), ramp(4).requires_grad_(), ramp(4)
    y = x * 1
    f(y[:3], y[1:]).sum().backward()
    return x.grad, f(bits, bits.view(torch.int32))


@functional(whole=False, min_runs=3)
def test_two_storages_over_one_array(compile):
    def f(a, b):
        a.add_(1)
        return b * 2

    f, array = compile(f), np.zeros(8, dtype=np.float32)
    parts = [(array[:4], array[4:]), (array[:4], array[1:5]), (array[3:7], array[:4])]
    return [f(*map(torch.from_numpy, pair)) for pair in parts], array.tolist()


@functional(min_runs=2)
def test_inputs_that_are_only_read_stop_sharing_a_storage(compile):
    f, x = compile(lambda a, b: (a[0], b[1], a + b)), ramp(4, 2)
    return f(x[:2], x[2:]), f(ramp(2, 2), ramp(2, 2) + 9)


@functional()
def test_write_through_data_is_hidden_from_autograd(compile):
    weight, other = ramp(3).requires_grad_(), ramp(3)
    loss = (weight * weight).sum()
    compile(lambda weight, other: (weight.data[1:].clamp_(0, 1), other.add_(1)))(weight, other)
    loss.backward()
    return weight.grad, other._version > 0


# Results that nothing uses.


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize(
    "draw",
    [
        torch.randn_like,
        lambda x: F.dropout(x, 0.5),
        lambda x: torch.empty(3).normal_() * 2,
        lambda x: torch.zeros_like(torch.rand(3)),
    ],
)
def test_unused_draw_advances_the_stream(draw, requires_grad):
    def story(compile):
        def f(x):
            draw(x)
            return x + torch.rand(3)

        return compile(f)(ramp(3).requires_grad_(requires_grad)), torch.rand(2)

    same_as_eager(story, backend="aot_eager")


@functional(inductor=True, min_runs=2)
def test_unused_operator_raises(compile):
    def f(matrix, ids):
        try:
            torch.linalg.cholesky(matrix * 2)
            matrix.index_select(0, ids)
        except (IndexError, RuntimeError):
            return False
        return True

    f = compile(f)
    return [f(sign * torch.eye(2), torch.tensor([i])) for sign, i in ((1, 1), (-1, 1), (1, 2))]


@functional()
def test_unused_operator_adds_nothing_to_the_gradient(compile):
    def f(x, ids):
        x.sqrt()[ids]
        return x.sum()

    x = ramp(3).requires_grad_()
    compile(f)(x, torch.tensor([0])).backward()
    return x.grad


# Modes.


def kinds(*tensors):
    return [(tensor, tensor.is_inference()) for tensor in tensors]


@functional(inductor=True)
def test_results_of_an_inference_block(compile):
    def f(x, weight):
        with torch.inference_mode():
            y = F.linear(x, weight)
            results = y, y[1:], x[1:]
        return *results, x * weight.sum()

    weight = ramp(2, 3).requires_grad_()
    results = compile(f)(ramp(2, 3), weight)
    results[-1].sum().backward()
    with torch.inference_mode():
        results[0].add_(1)
    return kinds(*results), weight.grad


@functional()
def test_inference_block_writes_to_an_inference_tensor(compile):
    def f(x, total):
        with torch.inference_mode():
            total[1:].add_(x[1:])
        return total * 2, total[1:]

    with torch.inference_mode():
        total = torch.zeros(3)
    return kinds(*compile(f)(ramp(3), total), total)


@functional()
def test_inference_tensor_is_read_outside_the_mode(compile):
    with torch.inference_mode():
        x = ramp(2, 3)
    return kinds(*compile(lambda x: (x[0] * 2, x.t()))(x))


@pytest.mark.parametrize("requires_grad", [False, True])
def test_block_leaves_inference_mode(requires_grad):
    def story(compile):
        def f(x):
            y = x + 1
            with torch.inference_mode(False):
                return y, x * 2

        x = ramp(3).requires_grad_(requires_grad)
        with torch.inference_mode():
            return kinds(*compile(f)(x))

    same_as_eager(story, backend="aot_eager", whole=not requires_grad)


@functional()
def test_block_without_autocast_has_a_full_precision_gradient(compile):
    def f(a, b):
        with torch.autocast("cpu", enabled=False):
            return (a @ b).sum()

    a = torch.randn(2, 2, requires_grad=True)
    with torch.autocast("cpu"):
        loss = compile(f)(a, torch.randn(2, 2))
    loss.backward()
    return a.grad


@functional(min_runs=2)
def test_graph_is_retained_after_an_ordinary_step(compile):
    f, x = compile(lambda x: (x @ x).relu().square().sum()), ramp(3, 3).requires_grad_()
    f(x).backward()
    loss = f(x)
    loss.backward(retain_graph=True)
    loss.backward()
    return x.grad


@functional()
def test_function_in_the_graph_is_told_that_it_is_compiled(compile):
    @torch.compiler.allow_in_graph
    def checked_log(x):
        if not torch.compiler.is_compiling() and (x <= 0).any():
            raise ValueError("not positive")
        return x.log()

    return compile(lambda x: checked_log(x) + 1)(torch.ones(3)), torch.compiler.is_compiling()


# What traced code is told, and what torch refuses.


@functional(min_runs=2)
def test_unpooling_keeps_the_channels_last(compile):
    def f(x, places):
        image = F.max_unpool2d(x, places, 2)
        return image, image.stride(), image.permute(0, 2, 3, 1).is_contiguous()

    f, layouts = compile(f), (torch.channels_last, torch.contiguous_format)
    images = [ramp(2, 3, 4, 4).contiguous(memory_format=layout) for layout in layouts]
    return [f(*F.max_pool2d(image, 2, return_indices=True)) for image in images]


@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_multilabel_margin_loss(backend):
    def story(compile):
        def f(scores, labels):
            loss = F.multilabel_margin_loss(scores * 2, labels, reduction="none")
            return loss, loss.shape

        f, labels = compile(f), torch.tensor([0, -1])
        return f(torch.ones(2), labels), f(torch.ones(2, 2), labels.repeat(2, 1))

    same_as_eager(story, backend=backend, whole=backend is None)


@pytest.mark.parametrize(
    "make", [lambda x: x + 1, lambda x: x.reshape(0, 6), lambda x: x.flip(0), lambda x: x.sort(0)[0], torch.sinc]
)
def test_strides_of_a_result_with_no_elements(make):
    def story(compile):
        def f(x):
            y = make(x)
            strides = y.stride(), y.stride(-1)
            return strides, y.transpose_(0, 1).stride()

        def branch(x):
            return x.sum() + (1 if make(x).stride(0) > 1 else 2)

        x = torch.empty(3, 0, 2).permute(2, 1, 0)
        return compile(f)(x), vartrack.compile(branch, backend="eager")(x) == branch(x)

    same_as_eager(story)


@functional()
def test_cond_keeps_the_strides_of_its_branches(compile):
    def f(x):
        y = torch.cond(x.sum() > 0, lambda x: x * 2, lambda x: x * 3, (x,))
        return y, y.stride()

    y, told = compile(f)(ramp(1, 2, 2, 2).to(memory_format=torch.channels_last))
    return y.stride(), told


@functional(whole=False, min_runs=2)
def test_arguments_that_torch_refuses(compile):
    def assign(x, value):
        x[0] = value
        return x

    calls = [
        lambda x: x.sum(range(2)),
        lambda x: x.permute(dims=range(2)),
        lambda x: x[range(2)] + torch.tensor(range(2)),
    ]
    calls += [functools.partial(assign, value=kind(2)) for kind in (np.float32, np.float64, np.int8)]
    return [outcome(compile(call), ramp(2, 2)) for call in calls]


# The disk caches.


@functional(inductor=True, min_runs=2, whole=False)
def test_key_has_the_dtype_that_autocast_already_had(compile):
    def f(x, dtype):
        with torch.autocast("cpu", dtype=dtype):
            return x @ x.T

    f, results = compile(f), []
    for dtype in (torch.bfloat16, torch.float16):
        with torch.autocast("cpu", dtype=dtype, enabled=False):
            results.append(f(torch.ones(2, 3), dtype))
    return results


@functional(inductor=True, min_runs=12, whole=False)
def test_key_has_the_range_of_a_random_number(compile):
    few = compile(lambda: torch.ones(random.randint(1, 4)).sum())
    many = compile(lambda: torch.ones(random.randint(1, 9)).sum())
    return [step() for step in [few] * 2 + [many] * 10]


@functional(inductor=True, min_runs=4, whole=False)
def test_key_has_the_range_of_a_size(compile):
    def f(x):
        if x.shape[0] <= 5:
            return x[:5].sum()
        return x[:5].sum()

    f = compile(f, dynamic=True)
    return [f(ramp(length)) for length in (3, 4, 8, 9)]


@functional(whole=not has_fault("miscompiles lstm"), min_runs=1, tolerance=1e-6)
def test_state_of_an_lstm_has_eagers_shape(compile):
    lstm = torch.nn.LSTM(4, 5, num_layers=2).double()
    return compile(lambda x: lstm(x + 1))(ramp(2, 3, 4).double())


@pytest.mark.skipif(has_fault("miscompiles lstm"), reason="this release's graphs end at an LSTM")
@pytest.mark.parametrize("options", [{"batch_first": True}, {"bidirectional": True, "bias": False}, {"proj_size": 2}])
@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_an_lstm_that_is_trained_in_one_graph_keeps_eagers_kernels(options):
    def train(f):
        output, (hidden, cell) = f(x)
        return output, output.stride(), hidden, torch.autograd.grad(output.sum() + cell.sum(), [x, *lstm.parameters()])

    lstm, x = torch.nn.LSTM(4, 5, num_layers=2, **options), ramp(2, 3, 4).requires_grad_()
    compiled = vartrack.compile(lstm, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(train(compiled), train(lstm), rtol=0, atol=0)


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "cumsum"])
def test_an_unused_operator_along_a_missing_dimension_raises(name):
    def f(x):
        getattr(x, name)(1)
        return x + 1

    with pytest.raises(IndexError, match="Dimension out of range"):
        vartrack.compile(f, backend=CountingBackend())(torch.ones(2))
