"""Runs clang-tidy over every C++ file of a Meson build. Usage: tidy.py BUILD_FOLDER [PART_OF_A_PATH]

Most of clang-tidy's time goes into walking the same library headers, so those are precompiled, files are checked
several to a translation unit, and a file that has passed is skipped until it or a header of ours changes.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "vartrack", "tidy")
FILES_PER_UNIT = 8


@functools.cache
def _includes(file: Path) -> list[Path]:
    names = re.findall(r'#\s*include\s+"([^"]+)"', file.read_text())
    return [path for name in names for path in (file.parent / name, ROOT / name) if path.is_file()]


def _receipt(file: Path) -> Path:
    """The file whose existence says that exactly this text has passed exactly these checks."""
    read = [ROOT / ".clang-tidy", file]
    for path in read:
        read.extend(header for header in _includes(path) if header not in read)
    return PASSED / hashlib.sha256(b"\0".join(path.read_bytes() for path in read)).hexdigest()


class Checker:
    def __init__(self, build: Path) -> None:
        self.folder = build / "tidy"
        self.folder.mkdir(exist_ok=True)
        commands = {
            (build / entry["file"]).resolve(): shlex.split(entry["command"])
            for entry in json.loads((build / "compile_commands.json").read_text())
        }
        ours = (file for file in commands if file.is_relative_to(ROOT) and not file.is_relative_to(build))
        self.files = sorted(file for file in ours if file.suffix == ".cpp" and "site-packages" not in file.parts)
        prefixes = "-isystem", "-DVARTRACK_"
        shared = {word for file in self.files for word in commands[file] if word.startswith(prefixes)}
        self.flags = ["-std=c++20", f"-I{ROOT}", "-w", *sorted(shared)]
        self.build = build

    def precompile(self) -> None:
        precompiled = self.folder / "pch.h.pch"
        header = ["-x", "c++-header", str(ROOT / "support/pch.h")]
        subprocess.run(["clang++-14", *self.flags, *header, "-o", precompiled], cwd=self.build, check=True)
        self.flags += ["-include-pch", str(precompiled)]

    def check(self, files: list[Path]) -> str:
        """What clang-tidy has against the files; nothing if they pass."""
        unit = self.folder / f"{_receipt(files[0]).name}.cpp"
        unit.write_text("".join(f'#include "{file}"\n' for file in files))
        command = ["clang-tidy-14", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", str(unit), "--", *self.flags]
        finished = subprocess.run(command, cwd=self.build, capture_output=True, text=True)
        unit.unlink()
        if finished.returncode == 0:
            for file in files:
                _receipt(file).touch()
            return ""
        if len(files) > 1 and "[clang-diagnostic-error]" in finished.stdout:
            # Two files have chosen the same name for something private.
            return self.check(files[::2]) + self.check(files[1::2])
        return finished.stdout or finished.stderr


def main(build: str, wanted: str = "") -> str | None:
    checker = Checker(Path(build).resolve())
    files = [file for file in checker.files if wanted in str(file) and not _receipt(file).exists()]
    print(f"{len(files)} of {len(checker.files)} files to check", flush=True)
    if not files:
        return None
    PASSED.mkdir(parents=True, exist_ok=True)
    checker.precompile()
    # Neighbours are the likeliest to share private names, so each unit takes its files from far apart.
    units = -(-len(files) // FILES_PER_UNIT)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return "".join(pool.map(checker.check, (files[start::units] for start in range(units)))) or None


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
