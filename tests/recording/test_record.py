"""`vartrack.record` and `vartrack replay`, as a user meets them."""

import contextlib
import json
import signal
import sys
import threading

import pytest
import torch

import vartrack
from harness.processes import run_python
from vartrack import _C, _cli
from vartrack._traces import recorder


def compiled(function):
    return vartrack.compile(function, backend=lambda graph, inputs: graph.forward)


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    return tmp_path / "trace.jsonl"


def records_in(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@contextlib.contextmanager
def fault(kind):
    _C.inject_fault(kind)
    try:
        yield
    finally:
        _C.inject_fault("")


def test_a_trace_has_operations_guards_and_effects_but_no_tensor_data(path):
    def f(x, log):
        log.append(x.shape[0])
        return x + 1

    log = []
    with vartrack.record(path):
        assert compiled(f)(torch.full((3,), 271828.0), log).tolist() == [271829.0] * 3
    records = records_in(path)
    assert log == [3] and "27182" not in path.read_text()
    operations = [(record["do"], record.get("name"), record.get("gives")) for record in records if "op" in record]
    assert operations == [
        ("call_function", None, None),
        ("var_getattr", "shape", "Size"),
        ("getitem", None, "int"),
        ("call_method", "append", "NoneType"),
        ("add", None, "Tensor"),
    ]
    assert {"guard": "type(L['log']) is list"} in records and {"effect": "L['log'].append(3)"} in records
    assert next(record for record in records if record.get("kind") == "tensor")["shape"] == [3]


def test_recording_runs_none_of_the_users_code(path):
    calls = []

    class Meta(type):
        def __hash__(cls):
            calls.append("hash")
            return 1

        def __getattribute__(cls, name):
            calls.append(name)
            return super().__getattribute__(name)

    class Watchful(list, metaclass=Meta):
        def __getattribute__(self, name):
            calls.append(name)
            return super().__getattribute__(name)

        def __iter__(self):
            calls.append("iter")
            return super().__iter__()

    function, value = compiled(lambda pair: pair[0]), (1, Watchful([2]))
    calls.clear()
    with vartrack.record(path):
        function(value)
    assert calls == [] and "Watchful.__iter__" in path.read_text()


def test_deep_cyclic_and_undescribable_data(path, capsys):
    chain = ring = []
    for _ in range(20_000):
        chain = [chain]
    ring.append(chain)
    big = list(range(recorder.MOST_ITEMS + 1))
    with vartrack.record(path):
        compiled(lambda a, b, c: len(a[0]))(chain, big, (item for item in ()))
    assert _cli.main(["replay", str(path)]) == 0
    assert "call: ok (operations traced: 1, opaque objects: 2)" in capsys.readouterr().out


def test_lambdas_on_one_line_are_told_apart(path):
    first, second = (lambda x: x + 1), (lambda x: lambda: x * 2)
    with vartrack.record(path):
        compiled(lambda *functions: None)(first, second, second(1))
    sources = [record["source"] for record in records_in(path) if "source" in record]
    assert sources[1:] == ["lambda x: x + 1", "lambda x: lambda: x * 2", "lambda: x * 2"]


def test_what_broke_while_recording_is_not_run(path, tmp_path):
    marker = tmp_path / "marker"
    with vartrack.record(path):
        compiled(lambda name: open(name, "w").close())(str(marker))
    marker.unlink()
    assert _cli.main(["replay", str(path)]) == 0 and not marker.exists()


def test_a_mismatch_is_reported_and_shrunk(path, tmp_path, capsys):
    def f(table, log):
        table["n"] = len(table) + 1
        log.append(sorted(table))

    with vartrack.record(path):
        compiled(f)({"a": [1, 2]}, [0])
    small = tmp_path / "small.jsonl"
    with fault("Append"):
        assert _cli.main(["replay", str(path), "--shrink", str(small)]) == 1
        assert "heap mismatch: object 2: trackers give 1 items, CPython gives 2" in capsys.readouterr().out
        assert _cli.main(["replay", str(small)]) == 1
    assert [record.get("name") for record in records_in(small) if "op" in record] == ["append"]
    assert _cli.main(["replay", str(small)]) == 0


def test_a_missing_guard_shows_after_a_change(path, capsys):
    path.write_text("""{"format":"vartrack-trace","version":1}
        {"region":0}
        {"object":0,"kind":"list","items":[1]}
        {"op":0,"do":"unpack","args":[{"o":0}]}
        {"op":1,"do":"call_method","name":"append","args":[{"o":0},2],"change":true}
        {"finished":true}""")
    assert _cli.main(["replay", str(path)]) == 0
    with fault("HasLength"):
        assert _cli.main(["replay", str(path)]) == 1
    assert "line 4: reuse mismatch" in capsys.readouterr().out


LIBRARY = """
CALLS = []

class Counter:
    made = 0

    def count(self, x):
        Counter.made += 1
        CALLS.append(Counter.made)
        return x * len(CALLS)
"""
SCRIPT = """
import os, signal, torch, vartrack
from library import Counter

def crash(graph, inputs):
    os.kill(os.getpid(), signal.SIGKILL)

with vartrack.record("trace.jsonl"):
    vartrack.compile(lambda counter, x: counter.count(x), backend=crash)(Counter(), torch.ones(2))
"""


def test_a_new_process_replays_the_trace_of_one_that_was_killed(path, tmp_path):
    (tmp_path / "library.py").write_text(LIBRARY)
    (tmp_path / "script.py").write_text(SCRIPT)
    run_python("script.py", cwd=tmp_path, status=-signal.SIGKILL)
    assert {"kind": "import", "module": "library", "name": "Counter"}.items() <= next(
        record for record in records_in(path) if record.get("name") == "Counter"
    ).items()
    finished = run_python("-m", "vartrack", "replay", path, cwd=tmp_path)
    assert "was cut short" in finished.stderr
    assert finished.stdout.count(": ok") == 2 and "mismatches: 0" in finished.stdout


def test_mistakes_are_named(path, tmp_path, capsys):
    with pytest.raises(FileNotFoundError), vartrack.record(tmp_path / "no" / "trace.jsonl"):
        pass
    with vartrack.record(path), pytest.raises(RuntimeError, match="already recording"), vartrack.record(path):
        pass
    assert records_in(path)[-1] == {"finished": True}
    for arguments, message in [
        ([tmp_path / "absent"], "cannot read"),
        ([__file__], "line 1: this is not JSON"),
        ([path, "--shrink", path], "would overwrite"),
    ]:
        assert _cli.main(["replay", *map(str, arguments)]) == 2
        assert message in capsys.readouterr().err


def test_a_full_trace_ends_the_recording_and_not_the_program(path, monkeypatch):
    monkeypatch.setattr(recorder.schema, "LARGEST_FILE", 2000)
    results = []
    with pytest.raises(RuntimeError, match=r"stopped recording.*limit"), vartrack.record(path):
        results.append(compiled(lambda n: sum([i * i for i in range(n)]))(100))
    assert results == [328350]
    assert _cli.main(["replay", str(path)]) == 0


def test_other_threads_are_recorded_and_nothing_after_the_block(path):
    with vartrack.record(path):
        thread = threading.Thread(target=compiled(lambda x: x + 1), args=(1,))
        thread.start()
        thread.join()
    compiled(lambda x: x + 2)(1)
    assert sum("region" in record for record in records_in(path)) == 1


def test_slices_and_comparisons_are_operations_on_every_python(path):
    def edit(items):
        items[1:2] = [0]
        return items[0:2] if items[0] < 5 else None

    with vartrack.record(path):
        compiled(edit)([1, 2, 3])
    done = [record["do"] for record in records_in(path) if record.get("do") in ("setitem", "getitem", "lt")]
    assert done == ["setitem", "getitem", "lt", "getitem"]
    assert _cli.main(["replay", str(path)]) == 0
