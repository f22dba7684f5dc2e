"""A build that cannot work is refused at once, with the reason or the command that helps."""

import os
import re
import shutil
import subprocess

import pytest

from harness.processes import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("meson"), reason="needs Meson")


def refusal(tmp_path, *options, **variables):
    command = ["meson", "setup", tmp_path / "build", ROOT, *options]
    finished = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert finished.returncode == 1, finished.stdout
    return finished.stdout.partition("ERROR:")[2]


@pytest.mark.parametrize(
    "disguise, reason",
    [
        ("sysconfig.get_python_version = lambda: '3.15'", "CPython 3.11 to 3.14, and this is Python 3.15"),
        ("sysconfig.get_config_vars()['ABIFLAGS'] = 't'", "free-threaded"),
    ],
    ids=["newer", "free-threaded"],
)
def test_unsupported_python_is_named(tmp_path, disguise, reason):
    (tmp_path / "sitecustomize.py").write_text(f"import sysconfig\n{disguise}\n")
    assert reason in refusal(tmp_path, PYTHONPATH=str(tmp_path))


def test_missing_compiler_gives_both_commands(tmp_path):
    message = refusal(tmp_path, CXX=str(tmp_path / "absent"))
    assert "apt-get install g++" in message and "conda install -c conda-forge cxx-compiler" in message


def test_missing_library_gives_both_commands(tmp_path):
    # This llvm-config names a folder without libraries or headers.
    config = tmp_path / "llvm-config"
    config.write_text(f'#!/bin/sh\n[ "$1" = --version ] && echo 14.0.0 || echo "{tmp_path}"\n')
    config.chmod(0o755)
    message = refusal(tmp_path, PATH=f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert "apt-get install llvm-dev" in message and "conda install -c conda-forge llvmdev" in message


def test_sources_use_nothing_that_newer_llvm_has_removed():
    removed = re.compile(r"llvm::(make(Mutable)?ArrayRef|None|Optional|erase_value)\b|\.(starts|ends)with\(")
    folders = [path.parent for path in ROOT.glob("*/meson.build")]
    sources = [path for folder in folders for path in folder.rglob("*") if path.suffix in (".cpp", ".h")]
    assert sources and [path for path in sources if removed.search(path.read_text())] == []
