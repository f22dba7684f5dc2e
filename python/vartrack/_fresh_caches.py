"""Runs processes on caches of their own, to measure how long a compiler makes a program wait."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

_VARIABLES = "TORCHINDUCTOR_CACHE_DIR", "VARTRACK_CACHE_DIR"
_SMALL_PROGRAM = """
import importlib, sys, torch
compile = importlib.import_module(sys.argv[1]).compile
compile(lambda x: x.sin().sum())(torch.ones(40, requires_grad=True)).backward()
print("null")
"""


class FreshCaches:
    def __init__(self) -> None:
        self._root = tempfile.TemporaryDirectory(prefix="vartrack-waits-")
        self._used, self._kept = Path(self._root.name, "used"), Path(self._root.name, "kept")
        self._kept.mkdir()

    def prime(self, module: str) -> None:
        """Keeps what one small function leaves, which a machine pays for once: the CPU's probe, and headers."""
        self.run("-c", _SMALL_PROGRAM, module)
        shutil.copytree(self._used, self._kept, dirs_exist_ok=True)

    def forget(self) -> None:
        """The next process starts cold."""
        shutil.rmtree(self._used, ignore_errors=True)
        shutil.copytree(self._kept, self._used)

    def run(self, *arguments: str) -> Any:
        """Gives the last line that `python arguments` prints, which is JSON."""
        folders = {name: str(self._used / name) for name in _VARIABLES}
        command = [sys.executable, *arguments]
        finished = subprocess.run(command, env=os.environ | folders, capture_output=True, text=True, check=False)
        if finished.returncode:
            last_words = finished.stderr.strip().rpartition("\n")[2]
            raise ChildProcessError(last_words or f"exit status {finished.returncode}")
        return json.loads(finished.stdout.splitlines()[-1])
