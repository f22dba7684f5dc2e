"""Neither calls nor caches keep the user's objects alive."""

import gc
import sys
import weakref

import pytest
import torch

import vartrack
from harness.networks import Net

FORMS = {
    "module": lambda model: model,
    "method": lambda model: model.forward,
    "closure": lambda model: lambda x: model(x) + 1,
}


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def test_calls_leave_nothing_behind(backend, no_collector):
    fast = vartrack.compile(Net(), backend=backend)

    def call():
        x = torch.randn(6, 8)
        return weakref.ref(x), weakref.ref(fast(x))

    first = call()
    gc.collect()
    assert [reference() for reference in first] == [None, None]
    blocks = sys.getallocatedblocks()
    for _ in range(2000):
        assert all(reference() is None for reference in call())
    assert sys.getallocatedblocks() - blocks < 1000
    assert (backend.graphs, backend.runs) == (1, 2001)


@pytest.mark.parametrize("form", FORMS)
def test_deleted_model_is_freed(form, backend):
    model, x = Net(), torch.randn(6, 8)
    fast = vartrack.compile(FORMS[form](model), backend=backend)
    y = fast(x)
    y.sum().backward()
    references = [weakref.ref(value) for value in (model, model.body[0].weight, x, y)]
    del model, fast, x, y
    gc.collect()
    assert [reference() for reference in references] == [None] * 4
    assert backend.runs == 1


def test_deleted_module_class_is_freed(backend):
    class Local(torch.nn.Module):
        def forward(self, x):
            return x + 1

    vartrack.compile(Local(), backend=backend)(torch.ones(1))
    reference = weakref.ref(Local)
    del Local
    gc.collect()
    assert reference() is None and backend.runs == 1
