"""The manual is true: its examples run and print what it shows, and its links and lists are whole."""

import concurrent.futures
import doctest
import os
import re
import runpy
import sys
from pathlib import Path

import pytest

import vartrack
from harness.processes import ROOT, run_python
from tools import break_reasons

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
# A Python block, and the text block that shows its output if one follows directly.
EXAMPLE = re.compile(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)
# Those after this heading are whole programs, and need the libraries of requirements-recipes.txt.
RECIPES = "\n## Recipes\n"
LIBRARIES = Path(sys.prefix, "recipes")
# Inductor takes minutes over them, so it only runs for VARTRACK_TEST_BACKEND=inductor.
WITHOUT_INDUCTOR = """
from vartrack._backends import compiler
make = compiler.make_compiler
compiler.make_compiler = lambda backend, mode, options, dynamic: make("aot_eager", None, None, dynamic)
"""
# In the place of torchrun, which would listen on the network.
AS_A_RANK = """
import os, pathlib, torch
meeting = pathlib.Path("rendezvous").absolute().as_uri()
torch.distributed.init_process_group("gloo", init_method=meeting, rank=int(os.environ["RANK"]), world_size=2)
"""


def is_shown(printed, shown):
    return doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_run_and_print_what_is_shown(page, tmp_path, capsys):
    examples = EXAMPLE.findall(page.read_text().partition(RECIPES)[0])
    script = tmp_path / "example.py"
    script.write_text("\n".join(code for code, _ in examples))
    runpy.run_path(str(script))
    shown, printed = "".join(output for _, output in examples), capsys.readouterr().out
    assert is_shown(printed, shown), printed


def recipes():
    sections = (ROOT / "docs/moving-from-torch-compile.md").read_text().partition(RECIPES)[2].split("\n### ")
    found = ((section.partition("\n")[0], EXAMPLE.search(section)) for section in sections)
    return [pytest.param(*example.groups(), id=title) for title, example in found if example]


@pytest.mark.skipif(not LIBRARIES.exists(), reason="./dev test installs the libraries")
@pytest.mark.parametrize(("code", "shown"), recipes())
def test_recipes_run_and_print_what_is_shown(code, shown, tmp_path):
    script, ranks = tmp_path / "recipe.py", 2 if "WORLD_SIZE" in code else 1
    backend = "" if os.environ.get("VARTRACK_TEST_BACKEND") == "inductor" else WITHOUT_INDUCTOR
    script.write_text(backend + (AS_A_RANK if ranks > 1 else "") + code)
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(LIBRARIES)]))

    def run(rank):
        place = {"RANK": str(rank), "WORLD_SIZE": str(ranks), "GLOO_SOCKET_IFNAME": "lo"} if ranks > 1 else {}
        return run_python(script, cwd=tmp_path, PYTHONPATH=path, HF_HUB_OFFLINE="1", **place).stdout

    with concurrent.futures.ThreadPoolExecutor() as pool:
        for printed in pool.map(run, range(ranks)):
            assert is_shown(printed, shown), printed


def exists(file, anchor):
    if not anchor or not file.exists():
        return file.exists()
    headings = re.findall(r"^#+ (.*)", file.read_text(), flags=re.MULTILINE)
    return anchor in [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose)
    assert [(file, anchor) for file, anchor in links if not exists(page.parent / (file or page.name), anchor)] == []


def test_every_public_name_is_in_the_api_page():
    page = (ROOT / "docs/api.md").read_text()
    assert [name for name in vartrack.__all__ if not re.search(rf"`(vartrack\.)?{name}\b", page)] == []


def test_break_reasons_page_is_current():
    assert break_reasons.PAGE.read_text() == break_reasons.render()
