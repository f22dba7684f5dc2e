"""The installed library serves a separate Meson project, whose frontend captures, guards and replays."""

import os
import subprocess
from pathlib import Path

import pytest

from harness.processes import ROOT

BUILD = Path(os.environ.get("VARTRACK_BUILD", ROOT / "build"))


def run(*command):
    finished = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert finished.returncode == 0, finished.stdout
    return finished.stdout


@pytest.mark.skipif(not (BUILD / "libvartrack.a").exists(), reason="needs the library that ./dev setup builds")
def test_example_frontend_links_the_installed_library(tmp_path):
    run("meson", "install", "-C", BUILD, "--no-rebuild", "--tags", "devel", "--destdir", tmp_path / "root")
    (description,) = tmp_path.rglob("vartrack.pc")
    assert not list(tmp_path.rglob("frontend"))
    run("meson", "setup", tmp_path / "build", ROOT / "examples/frontend", f"--pkg-config-path={description.parent}")
    run("meson", "compile", "-C", tmp_path / "build")

    lines = run(tmp_path / "build/tiny-frontend").splitlines()
    assert lines[-7:-1] == [
        "totals: [0.0, 0.0, 0.0]",
        "first: tensor(4.)",
        "first: tensor(8.)",
        "second: tensor(4.)",
        "other: expected L['meter'].scale == 2, found 3",
        "totals: [8.0, 4.0, 0.0]",
    ]
    assert lines[-1].startswith("chatty: [side-effect-call]")
