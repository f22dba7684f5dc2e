"""One compiled callable is safe to call, to compile and to reset from many threads."""

import threading
from concurrent.futures import ThreadPoolExecutor

import torch
from torch.testing import assert_close

import vartrack
from harness.backends import importable_backend
from harness.networks import Net

THREADS = 8


def together(work):
    barrier = threading.Barrier(THREADS)

    def start(index):
        barrier.wait()
        work(index)

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(start, range(THREADS)))


def test_threads_with_their_own_shapes_and_grad_modes_all_run_graphs(graph_runs):
    model = Net().eval()
    fast = vartrack.compile(model, backend=importable_backend)

    def serve(index):
        with torch.set_grad_enabled(index % 2 == 0):
            for call in range(25):
                x = torch.randn(2 + index + call % 3, 8)
                y = fast(x)
                assert_close(y, model(x))
                assert y.requires_grad == torch.is_grad_enabled() == (index % 2 == 0)

    together(serve)
    assert len(graph_runs) == THREADS * 25


def test_reset_while_other_threads_are_between_graphs(graph_runs):
    def branching(x):
        x = x.sin()
        return x.cos() if x.sum() > 0 else x.tanh()

    fast = vartrack.compile(branching, backend=importable_backend)

    def serve(index):
        for x in torch.randn(20, 4):
            assert_close(fast(x), branching(x))
            if index == 0:
                vartrack.reset()

    together(serve)
    assert len(graph_runs) == THREADS * 20 * 2
