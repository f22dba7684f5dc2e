"""The page that `vartrack run --report` writes, as text and in a real browser."""

import html.parser
import json
import shutil
import subprocess

import pytest

import vartrack
from harness.processes import run_python
from vartrack import _report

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

# The report allows no script of its own, so a page around it says how the browser has laid it out.
VIEWER = """<!doctype html>
<script>
function measure(page) {
  const marks = [".track .capture", ".line.captured", ".line.break", ".line.recompile"].map(selector => {
    const element = page.querySelector(selector), box = element.getBoundingClientRect();
    return {area: box.width * box.height, colour: getComputedStyle(element).backgroundColor};
  });
  const overflows = page.documentElement.scrollWidth > page.documentElement.clientWidth;
  document.documentElement.textContent = JSON.stringify({marks, overflows, text: page.body.innerText});
}
</script>
<iframe width="WIDTH" onload="measure(this.contentDocument)" srcdoc="REPORT"></iframe>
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


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """The script's finished run, and the page that it left."""
    folder = tmp_path_factory.mktemp("job")
    (folder / "job.py").write_text(SCRIPT)
    arguments = "run", "--report", "out.html", "job.py", "--report", "7"
    return run_python("-m", "vartrack", *arguments, status=1, cwd=folder), folder / "out.html"


def test_run_passes_arguments_and_errors_on_and_still_reports(job):
    finished = job[0]
    assert finished.stdout.endswith("14.0 __main__ ['--report', '7']\n")
    assert "ValueError: the script's own error" in finished.stderr and "runpy" not in finished.stderr


def test_page_is_marked_escaped_and_self_contained(job):
    source = job[1].read_text()
    page = Page(source)
    assert {"capture", "backend", "line captured", "note break", "note recompile"} <= page.classes
    assert page.links - {None} <= {f"#{name}" for name in page.ids}
    assert '"<b>bold</b> & more"' in page.text and "<u>second</u>" in page.text
    assert not page.tags & {"u", "script", "link", "img"} and "<b>bold" not in source


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
@pytest.mark.parametrize("width", [1100, 600])
def test_browser_shows_text_as_text_and_paints_the_marks(job, width, tmp_path):
    viewer = tmp_path / "viewer.html"
    viewer.write_text(VIEWER.replace("WIDTH", str(width)).replace("REPORT", html.escape(job[1].read_text())))
    # Chromium's sandbox does not start as root, which CI is. The page is our own, and no host name resolves.
    offline = "--no-sandbox", "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"
    command = ["chromium", "--headless", f"--user-data-dir={tmp_path}", *offline, "--dump-dom", viewer.as_uri()]
    seen = json.loads(
        Page(subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout).text
    )

    assert '"<b>bold</b> & more"' in seen["text"] and "found '<u>second</u>'" in seen["text"]
    assert all(mark["area"] > 0 for mark in seen["marks"]) and not seen["overflows"]
    assert len({mark["colour"] for mark in seen["marks"]} - {"rgba(0, 0, 0, 0)"}) == len(seen["marks"])


def test_report_of_nothing_says_so():
    assert "Nothing was compiled" in Page(_report.render(vartrack.Explanation(), "idle.py")).text
