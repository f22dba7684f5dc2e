"""The project's own checks find what they are for, and the benchmark's results are written as measured."""

import subprocess
import sys
import xml.etree.ElementTree
from pathlib import Path

import pytest

from bench import results
from bench.rows import Row
from tools import check_layers


def include(*headers):
    return "".join(f'#include "{header}.h"\n' for header in headers)


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"guards/a.h": include("sources/b", "variables/c")}, "guards/a: guards/ may not include variables/c.h"),
        ({"graph/a.cpp": include("graph/b"), "graph/b.cpp": include("graph/a")}, "graph/a needs graph/b"),
        ({"graph/a.h": include("graph/fx/b"), "graph/fx/c.h": include("graph/d")}, "graph needs graph/fx"),
        (
            {
                "python/vartrack/a.py": "def f():\n    from vartrack import b",
                "python/vartrack/b.py": "import vartrack.a",
            },
            "python/vartrack/a needs python/vartrack/b",
        ),
        ({"models/a.cpp": '"nn.Module"_torch; "_C._nn"_torch;'}, '"_C._nn"_torch belongs in torch_abi/'),
    ],
)
def test_a_dependency_against_the_layers_is_found(tmp_path, files, complaint):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (found,) = check_layers.violations(tmp_path)
    assert complaint in found


def test_a_misspelt_helper_fails_the_build(tmp_path):
    (tmp_path / "texts.py").write_text("def join(): ...")
    (tmp_path / "a.cpp").write_text('"texts.join"_helper\n"texts.jion"_helper')
    script = Path(__file__).parents[2] / "packaging/embed_prelude.py"
    command = [sys.executable, script, "out.cpp", "texts.py", "a.cpp"]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (1, "a.cpp:2: error: the prelude has no texts.jion\n")


def labels_in(picture):
    return {element.text for element in xml.etree.ElementTree.parse(picture).iter()}


def test_publishing_replaces_the_figures_and_nothing_else(tmp_path):
    page, readme = tmp_path / "docs/performance.md", tmp_path / "README.md"
    page.parent.mkdir()
    page.write_text("before\n<!-- figures -->\nstale\n<!-- /figures -->\nafter\n")
    readme.write_text("before\n<!-- waits -->\nstale\n<!-- /waits -->\nafter\n")
    first = [
        Row("models", "small", "capture", [0.5], [1.0]),
        Row("models", "large", "capture", [9.0], [9.0]),
        Row("models", "large", "call", [], [3e-5]),
        Row("rules", "all", "native share", [0.995], []),
    ]
    second = [
        Row("models", "large", "capture", [0.25], [2.0]),
        Row("starts", "net", "cold wait", [6.0, 4.0, 5.0], [20.0, 20.0, 20.0]),
        Row("starts", "net", "warm wait", [0.9, 1.5, 0.8], [7.0, 8.0, 9.0]),
        Row("starts", "net", "later round", [0.002, 0.002], [0.003, 0.003]),
    ]
    results.publish(first, tmp_path)
    results.publish(second, tmp_path)
    for text in (page.read_text(), readme.read_text()):
        assert text.startswith("before\n") and text.endswith("after\n") and "stale" not in text
        assert "| 5 s (4 to 6) | 20 s | 4.0x |" in text and "| 900 ms (800 ms to 1.5 s) | 8 s (7 to 9) |" in text
    text = page.read_text()
    assert "Capture: 4.0 times" in text and "| models | large | call | failed | 30 us |  | 0 |" in text
    assert "| rules | all | native share | 99.50% |  |  | 1 |" in text
    assert {"small", "large", "2.0", "8.0"} <= labels_in(page.with_suffix(".svg"))
    assert {"net", "5 s", "20 s", "900 ms", "3 ms"} <= labels_in(page.with_name("waits.svg"))
