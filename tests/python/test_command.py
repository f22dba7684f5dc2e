"""The `vartrack` command."""

import re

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


def test_version_is_that_of_the_build(capsys):
    version = re.search(r" version: '(.+)'", (ROOT / "meson.build").read_text())[1]
    with pytest.raises(SystemExit, match="0"):
        _cli.main(["--version"])
    assert capsys.readouterr().out == f"vartrack {version}\n"


def test_demo_equals_eager_in_one_graph():
    rows = [line.split() for line in run_python("-m", "vartrack", "demo").stdout.splitlines()]
    assert ["equal", "to", "eager", "yes", "yes"] in rows and ["graphs", "1", "1"] in rows
