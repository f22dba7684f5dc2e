"""The `vartrack` command and its report."""

import html.parser
import re

import pytest
import torch

import vartrack
from harness.processes import ROOT, run_python
from vartrack import _cli, _report

SCRIPT = """\
import sys, torch

@torch.compile(backend=lambda module, inputs: module.forward)
def f(x, label):
    print(label.upper(), "<b>bold</b> & more")
    x = x + len(label)
    return x

f(torch.ones(1), "<i>first</i>")
print(f(torch.ones(1), "<u>second</u>").item(), __name__, sys.argv[1:])
raise ValueError("the script's own error")
"""


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.classes, self.links, self.ids, self.text = set(), set(), set(), set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        found = dict(attributes)
        self.tags.add(tag)
        self.classes.add(found.get("class"))
        self.links.add(found.get("href", found.get("src")))
        self.ids.add(found.get("id"))

    def handle_data(self, data):
        self.text += data


def test_run_passes_arguments_and_errors_on_and_still_reports(tmp_path):
    (tmp_path / "job.py").write_text(SCRIPT)
    finished = run_python(
        "-m", "vartrack", "run", "--report", "out.html", "job.py", "--report", "7", status=1, cwd=tmp_path
    )
    assert finished.stdout.endswith("14.0 __main__ ['--report', '7']\n")
    assert "ValueError: the script's own error" in finished.stderr and "runpy" not in finished.stderr

    source = (tmp_path / "out.html").read_text()
    page = Page(source)
    assert {"capture", "backend", "line captured", "note break", "note recompile"} <= page.classes
    assert page.links - {None} <= {f"#{name}" for name in page.ids}
    assert '"<b>bold</b> & more"' in page.text and "<u>second</u>" in page.text
    assert not page.tags & {"u", "script", "link", "img"} and "<b>bold" not in source


def test_report_of_nothing_says_so():
    assert "Nothing was compiled" in Page(_report.render(vartrack.Explanation(), "idle.py")).text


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
