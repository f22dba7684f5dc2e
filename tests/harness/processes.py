"""Runs Python in a process of its own, with the harness and the examples on its path."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def run_python(*arguments, status=0, cwd=None, **variables):
    """Assert that `python arguments` ends with `status`, and return the completed process."""
    __tracebackhide__ = True
    path = os.pathsep.join(filter(None, [str(ROOT / "tests"), str(ROOT / "examples"), os.environ.get("PYTHONPATH")]))
    finished = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1"} | variables,
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert finished.returncode == status, f"status {finished.returncode}:\n{finished.stdout}\n{finished.stderr}"
    return finished
