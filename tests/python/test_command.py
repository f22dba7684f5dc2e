"""The `vartrack` command."""

import os
import re
import signal

import pytest
import torch

from harness.processes import ROOT, run_python
from vartrack import _cli


def test_report_never_takes_the_place_of_source(tmp_path, capsys):
    """As in `vartrack run --report train.py config.yaml`, where the report's name was forgotten."""
    script, other = tmp_path / "job", tmp_path / "train.py"
    for report in (script, other):
        report.write_text("pass")
        assert _cli.main(["run", "--report", str(report), str(script)]) == 2
        assert report.read_text() == "pass" and "would overwrite" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "missing.py"], "no such script: missing.py"),
        (["run", "--report", "missing/out.html", __file__], "cannot write missing/out.html"),
        (["demo", "--model", "."], "cannot load ."),
        (["demo", "--backend", "no_such_backend"], "no_such_backend"),
    ],
)
def test_mistake_is_one_line_and_a_failing_status(arguments, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert _cli.main(arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("vartrack: error: ") and message in line
    assert torch.compile.__module__ == "torch"


OBSERVER = """
import atexit, multiprocessing, os, pickle, sys, threading, traceback

print(sorted(globals()), __file__, type(__loader__).__name__, __spec__, __package__, type(__builtins__))
print(sys.argv, sys.orig_argv[1:], sys.path, sys.flags, len(traceback.extract_stack()), "torch" in sys.modules)
print(sorted(item for item in os.environ.items() if item[0].startswith(("PYTHON", "VARTRACK"))))
print(getattr(sys.modules.get("sitecustomize"), "__file__", None))
os.environ["OMP_NUM_THREADS"] = "2"
import torch

print(torch.get_num_threads())


class Checkpoint:
    pass


def save(who):
    print(who, type(pickle.loads(pickle.dumps(Checkpoint()))), sys.argv[0], flush=True)


atexit.register(save, "handler")
threading.Thread(target=lambda: (threading.main_thread().join(), save("thread"))).start()
sys.excepthook = lambda kind, error, entry: print("hook", kind, len(traceback.extract_tb(entry)))
print(torch.compile.__module__, file=sys.stderr)
raise KeyboardInterrupt
"""


def test_script_sees_what_it_sees_under_python(tmp_path):
    (tmp_path / "job.py").write_text(OBSERVER)
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("")
    path = os.pathsep.join(filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")]))
    plain, ours = (
        run_python("-B", *command, "./job.py", "--", "-h", status=-signal.SIGINT, cwd=tmp_path, PYTHONPATH=path)
        for command in ([], ["-m", "vartrack", "run"])
    )
    assert ours.stdout == plain.stdout and plain.stdout.count("__main__.Checkpoint") == 2
    assert (plain.stderr, ours.stderr) == ("torch\n", "vartrack._compile\n")


def test_report_has_what_exit_handlers_compile_wherever_the_script_went(tmp_path):
    script = """
import atexit, os
atexit.register(lambda: torch.compile(lambda x: x + 1, backend=lambda graph, inputs: graph)(torch.ones(1)))
import vartrack, torch
os.chdir("..")
"""
    (tmp_path / "job.py").write_text(script)
    finished = run_python("-m", "vartrack", "run", "--report", "out.html", "job.py", cwd=tmp_path)
    assert "graphs 1," in finished.stderr and "atexit.register" in (tmp_path / "out.html").read_text()


def test_version_is_that_of_the_build(capsys):
    version = re.search(r" version: '(.+)'", (ROOT / "meson.build").read_text())[1]
    with pytest.raises(SystemExit, match="0"):
        _cli.main(["--version"])
    assert capsys.readouterr().out == f"vartrack {version}\n"


def test_demo_equals_eager_in_one_graph():
    rows = [line.split() for line in run_python("-m", "vartrack", "demo", "--backend", "eager").stdout.splitlines()]
    assert sum(row[:2] == ["first", "result,"] for row in rows) == 2
    assert rows.count(["equal", "to", "eager", "yes", "yes"]) == 2 and ["graphs", "1", "1"] in rows
