"""The benchmark's workloads: real models, training steps and decode loops equal eager, as whole graphs."""

import pytest

import vartrack
from bench import workloads
from bench.jobs import difference
from harness import CountingBackend


@pytest.mark.runs_once("AOTAutograd takes ten seconds and more for most of these")
@pytest.mark.parametrize(
    ("name", "through"),
    [
        *((name, None) for name in workloads.WORKLOADS if name != "llama_dtensor"),
        ("gpt2_train", "aot_eager"),
        ("t5", "aot_eager"),
    ],
)
def test_workload_equals_eager_and_stops_compiling(name, through):
    if name.startswith("dlrm"):
        pytest.importorskip("torchrec")
    eager = workloads.build(name)
    expected = [eager.play(eager.target, seed) for seed in range(3)]
    job, backend, graphs = workloads.build(name), CountingBackend(through), []
    compiled = vartrack.compile(job.target, backend=backend)
    for seed, wanted in enumerate(expected):
        assert difference(wanted, job.play(compiled, seed)) == ""
        graphs.append(backend.graphs)
    assert graphs[2] == graphs[1] and backend.runs >= 3
    assert bool(vartrack.stats().graph_breaks) == (name == "mixtral")
