"""The products and convolutions that compiled code makes without torch's dispatch equal torch's."""

import random

import pytest
import torch
import torch.nn.functional as F

import vartrack
from vartrack._programs.kernels import blas_product, shortcuts

pytestmark = pytest.mark.skipif(not blas_product(), reason="this build of torch has no MKL")


def laid_out(choose, *sizes, may_expand=True):
    """With its dimensions in any order, with gaps, or expanded."""
    order, step = choose.sample(range(len(sizes)), len(sizes)), choose.choice([1, 1, 2])
    tensor = torch.rand(*(sizes[dim] * step for dim in order))[(slice(None, None, step),) * len(sizes)]
    tensor = tensor.permute(*map(order.index, range(len(sizes))))
    return tensor[..., :1].expand(sizes) if may_expand and choose.random() < 0.2 else tensor


@pytest.mark.parametrize("seed", range(60))
def test_product(seed):
    choose = random.Random(seed)
    batch, rows, columns, depth = sizes = [choose.choice([0, 1, 1, 2, 3, 7, 9]) for _ in range(4)]
    out, bias = laid_out(choose, batch, rows, columns, may_expand=False), laid_out(choose, batch, rows, columns)
    left, right = laid_out(choose, batch, rows, depth), laid_out(choose, batch, depth, columns)
    strides = [stride for tensor in (out, left, right, bias) for stride in tensor.stride()]
    shortcuts()["product"](out.fill_(torch.nan), left, right, bias if seed % 2 else None, (*sizes, *strides))
    torch.testing.assert_close(out, left @ right + bias * (seed % 2))


@pytest.mark.parametrize("seed", range(40))
def test_convolution(seed):
    choose = random.Random(seed)
    stride, padding, dilation, kernel = ([choose.randint(least, 2) for _ in range(2)] for least in (1, 0, 1, 1))
    x = laid_out(choose, *(choose.randint(least, 5) for least in (1, 1, 3, 3)))
    weight = torch.rand(choose.randint(1, 4), *kernel, x.shape[1]).permute(0, 3, 1, 2)
    expected = F.conv2d(x, weight, None, stride, padding, dilation)
    out = torch.empty_like(expected.permute(0, 2, 3, 1), memory_format=torch.contiguous_format)
    numbers = *x.shape, *x.stride(), len(weight), *kernel, *expected.shape[2:], *stride, *padding, *dilation
    shortcuts()["convolve"](out, x, weight, numbers)
    torch.testing.assert_close(out.permute(0, 3, 1, 2), expected)


@torch.no_grad()
def test_small_work_dispatches_nothing_and_large_work_goes_to_torch():
    def f(image, weight, small, large):
        features = F.conv2d(F.conv2d(image, weight, padding=1).relu(), weight, stride=2)
        return features.sum(), torch.addmm(small[0], small[1:], small.t()).sin().sum(), (large @ large).sum()

    args = torch.rand(2, 3, 6, 6), torch.rand(3, 3, 3, 3), torch.rand(5, 5), torch.rand(300, 300)
    compiled = vartrack.compile(f)
    torch.testing.assert_close(compiled(*args), f(*args), rtol=1e-4, atol=1e-4)
    with torch.profiler.profile() as profile:
        compiled(*args)
    assert {event.name for event in profile.events()} & {"aten::mm", "aten::addmm", "aten::convolution"} == {"aten::mm"}
