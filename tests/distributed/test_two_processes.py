"""Real torch.distributed, on two processes over loopback. Each script also compares its results with eager's."""

import re

from harness.processes import ROOT, run_python


def test_data_parallel_trains_inside_and_outside_the_compiled_module():
    printed = run_python(ROOT / "examples/data_parallel.py", "--backend", "aot_eager").stdout
    graphs = re.findall(r"trains as eager does: regions \d+, graphs (\d+)", printed)
    assert len(graphs) == 2 and all(1 <= int(count) <= 4 for count in graphs), printed


def test_compiled_code_runs_on_both_sides_of_rpc():
    around, error, sent, remote = run_python(
        ROOT / "examples/remote_calls.py", "--backend", "eager"
    ).stdout.splitlines()
    assert int(re.search(r"graphs (\d+)", around)[1]) >= 2 and "later calls recompiled 0 regions" in around
    assert (error.split()[-1], sent.split()[-1], remote.split()[-1]) == ("True", "2", "1")


def test_collectives_and_fully_sharded_modules_equal_eager():
    printed = run_python(ROOT / "tests/distributed/collectives.py", "--backend", "eager").stdout
    assert printed.count("agrees with eager") == 2


def test_averaging_overlaps_the_backward_pass():
    printed = run_python(ROOT / "tests/distributed/overlap.py", "--backend", "inductor").stdout
    counts = re.findall(r"after the first average: (\d+)", printed)
    assert len(counts) == 2 and all(int(count) > 0 for count in counts), printed


def test_a_llama_trains_with_tensor_parallelism_and_sharding():
    printed = run_python(ROOT / "examples/sharded_llama.py", "--backend", "eager").stdout
    assert "gradients equal eager's" in printed and "graph breaks 0" in printed, printed


def test_sharded_tensors_and_modules_are_whole_graphs():
    printed = run_python(ROOT / "tests/distributed/sharded_tensors.py", "--backend", "aot_eager").stdout
    assert printed.count("agrees with eager") == 2
