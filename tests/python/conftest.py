import pytest

from harness import backends


@pytest.fixture
def backend():
    return backends.CountingBackend()


@pytest.fixture
def graph_runs():
    """The runs of the graphs that `importable_backend` compiles during the test."""
    backends.GRAPH_RUNS.clear()
    return backends.GRAPH_RUNS
