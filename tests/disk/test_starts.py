"""A process finds what earlier ones have compiled."""

import concurrent.futures
import json
import os
import pty
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch._inductor.config

import vartrack
from harness.processes import run_python
from vartrack._disk.store import GRAPHS, Store

SERVED = Path(__file__).with_name("served.py")


def serve(*arguments, **variables):
    return json.loads(run_python(SERVED, *arguments, **variables).stdout)


def test_a_warm_process_loads_no_compiler(folder, tmp_path):
    """Also from a copy of the folder, and though the process that compiled the forward pass ran no backward pass."""
    with concurrent.futures.ThreadPoolExecutor() as pool:
        together = sorted(found[:2] for found in pool.map(serve, ["forward-only"] * 2))
    assert together == [[0, 2], [2, 0]]
    hits, misses, _, saved = serve()
    assert (hits, misses) == (2, 2)

    shutil.copytree(folder, copy := tmp_path / "copy")
    for path in (copy, *copy.rglob("*")):
        path.chmod(0o555)
    places = dict(VARTRACK_CACHE_DIR=str(copy), TORCHINDUCTOR_CACHE_DIR=str(tmp_path / "none"), PATH="")
    hits, misses, loaded, saved_warm = serve(**places)
    assert (hits, misses, loaded) == (4, 0, [])
    assert saved_warm == saved == 6


def blocks_of(function, *args):
    vartrack.reset()
    explanation = vartrack.explain(function, backend="inductor")(*args)
    assert all(str(block) in str(explanation) for block in explanation.blocks)
    return [(block.cache, block.reason) for block in explanation.blocks]


def double(x):
    return x * 2


def test_a_miss_says_what_differed():
    assert blocks_of(double, torch.ones(2)) == [("miss", "nothing from this place was compiled before")]
    assert blocks_of(double, torch.ones(2)) == [("hit", "")]
    assert (vartrack.stats().cache_hits, vartrack.stats().cache_misses) == (1, 0)
    with torch.no_grad():
        assert blocks_of(double, torch.ones(2)) == [("miss", "differs in torch's modes")]


def test_offsets_keep_graphs_apart_in_inductors_cache_too():
    compiled, base = vartrack.compile(lambda x: x.as_strided((2,), (1,), 1) + 0), torch.arange(12.0)
    assert [compiled(base[start : start + 4]).tolist() for start in (0, 4)] == [[1, 2]] * 2


def test_a_damaged_entry_is_repaired():
    blocks_of(double, torch.ones(2))
    (file,) = Store().files(GRAPHS)
    os.truncate(file.path, file.size // 2)
    assert [blocks_of(double, torch.ones(2))[0][0] for _ in range(2)] == ["miss", "hit"]


@pytest.mark.parametrize(
    "switch",
    [
        lambda: torch.compiler.config.patch(force_disable_caches=True),
        lambda: torch._inductor.config.patch(fx_graph_cache=False),
        lambda: torch._inductor.config.patch(post_grad_custom_pre_pass=lambda graph: None),
    ],
)
def test_torchs_switches_and_custom_passes_keep_a_graph_out(switch):
    with switch():
        assert blocks_of(double, torch.ones(2))[0][0] == "not stored"
    assert not Store().files(GRAPHS)


def test_an_entry_serves_only_the_sizes_that_it_was_compiled_for():
    """Inductor sums long rows in another way, and guards on that."""
    outcomes = []
    for length in (8, 9, 50_000, 60_000, 8):
        vartrack.reset()
        x = torch.rand(length)
        torch.testing.assert_close(vartrack.compile(lambda x: x.sum(), dynamic=True)(x), x.sum())
        outcomes.append(vartrack.stats().cache_hits)
    assert outcomes == [0, 1, 0, 1, 1]


SLOW = """
import signal, time, torch, vartrack
signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background inherits none.
from vartrack._backends import job
job.Job._compile_all = lambda *args: time.sleep({seconds}) or exit()
try:
    vartrack.compile(lambda x: x + 1)(torch.ones(1))
except KeyboardInterrupt:
    print("stopped", __import__("gc").isenabled())
"""


def test_progress_shows_on_a_terminal_and_ctrl_c_clears_it():
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-c", SLOW.format(seconds=60)], stdout=subprocess.PIPE, stderr=theirs
    ) as child:
        os.close(theirs)
        shown = os.read(ours, 1000)
        child.send_signal(signal.SIGINT)
        assert child.stdout.read() == b"stopped True\n"
    shown += os.read(ours, 10_000)
    os.close(ours)
    assert b"vartrack: 2 s" in shown and shown.endswith(b"\r\x1b[K") and b"\n" not in shown


def test_progress_is_silent_elsewhere():
    assert run_python("-c", SLOW.format(seconds=2.5)).stderr == ""
