"""A folder of entries that are executable code: private to its user, written atomically, and bounded in size.

Whatever goes wrong with the folder costs only time: reading then finds nothing, and writing does nothing.
"""

import contextlib
import functools
import os
import pickle
import stat
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from vartrack._torch.interrupts import tolerating

GRAPHS, NOTES, _LOCKS = "graphs", "notes", "locks"
_DEFAULT_MEBIBYTES = 4096
# A file is a checksum, a title for listings, and a pickle.
_TITLE_BYTES = 124
# A compile of somebody else's that takes longer may have been stopped.
_LONGEST_WAIT = 900


class File(NamedTuple):
    used: float
    size: int
    path: Path


def location() -> Path:
    if given := os.environ.get("VARTRACK_CACHE_DIR"):
        return Path(given).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "vartrack")


def size_limit() -> int:
    given = os.environ.get("VARTRACK_CACHE_MIB") or str(_DEFAULT_MEBIBYTES)
    if not given.isdecimal():
        raise ValueError(f"VARTRACK_CACHE_MIB must be a whole number of mebibytes, not {given!r}")
    return int(given) << 20


def _is_trusted(status: os.stat_result) -> bool:
    return status.st_uid in (0, os.geteuid()) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


@functools.cache
def _warn_once(folder: Path) -> None:
    text = f"vartrack: the cache in {folder} is not used, since another user can write to it"
    warnings.warn(text, RuntimeWarning, stacklevel=1)


def _checksum(name: str, body: bytes | memoryview) -> bytes:
    """The name is part of it, so a file that has been moved is no entry."""
    return zlib.crc32(body, zlib.crc32(name.encode())).to_bytes(4, "little")


class Store:
    def __init__(self) -> None:
        self.folder, self.limit = location(), size_limit()

    def is_exposed(self) -> bool:
        with tolerating(OSError):
            return not _is_trusted(self.folder.stat())
        return False

    def _is_usable(self) -> bool:
        if self.is_exposed():
            _warn_once(self.folder)
            return False
        return self.limit > 0

    def read(self, name: str) -> Any:
        """None unless the entry is there and whole."""
        if not self._is_usable():
            return None
        data = memoryview(b"")
        with tolerating(OSError), open(self.folder / name, "rb") as file:
            data = memoryview(file.read() if _is_trusted(os.fstat(file.fileno())) else b"")
        if data[:4] != _checksum(name, data[4:]):
            return None
        with tolerating(OSError):
            os.utime(self.folder / name)
        return pickle.loads(data[4 + _TITLE_BYTES :])

    def title_of(self, file: File) -> str:
        title = ""
        with tolerating(OSError), open(file.path, "rb") as opened:
            title = opened.read(4 + _TITLE_BYTES)[4:].decode(errors="replace").strip()
        return "".join(filter(str.isprintable, title))

    def names_in(self, folder: str) -> list[str]:
        with tolerating(OSError):
            return [f"{folder}/{name}" for name in sorted(os.listdir(self.folder / folder)) if name[0] != "."]
        return []

    def _make_folder(self, name: str) -> Path:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        folder = self.folder
        for part in Path(name).parts:
            (folder := folder / part).mkdir(0o700, exist_ok=True)
        return folder

    def write(self, name: str, value: Any, title: str = "") -> None:
        import tempfile

        body = title.encode(errors="replace")[-_TITLE_BYTES:].ljust(_TITLE_BYTES) + pickle.dumps(value)
        if not self._is_usable() or len(body) > self.limit:
            return
        with tolerating(OSError), contextlib.ExitStack() as stack:
            descriptor, draft = tempfile.mkstemp(prefix=".", dir=self._make_folder(os.path.dirname(name)))
            stack.callback(Path(draft).unlink, missing_ok=True)
            with open(descriptor, "wb") as file:
                file.writelines((_checksum(name, body), body))
            os.replace(draft, self.folder / name)

    def remove(self, name: str | Path) -> None:
        with tolerating(OSError):
            (self.folder / name).unlink()
            (self.folder / name).parent.rmdir()

    def files(self, *kinds: str) -> list[File]:
        """With the drafts of killed processes. The least recently used comes first."""
        found = []
        for kind in kinds:
            for folder, _, names in os.walk(self.folder / kind):
                for path in (Path(folder, name) for name in names):
                    with tolerating(OSError):
                        status = path.lstat()
                        found.append(File(status.st_mtime, status.st_size, path))
        return sorted(found)

    def trim(self) -> None:
        files = self.files(GRAPHS, NOTES) if self._is_usable() else []
        excess = sum(file.size for file in files) - self.limit
        for file in files:
            if excess > 0:
                self.remove(file.path)
                excess -= file.size

    def clear(self) -> None:
        """Leaves alone whatever else is in the folder."""
        for file in self.files(GRAPHS, NOTES):
            self.remove(file.path)

    @contextlib.contextmanager
    def alone_with(self, key: str) -> Iterator[None]:
        """Waits for any other process that has this key. The keys share a fixed number of locks."""
        import filelock

        with contextlib.ExitStack() as stack:
            with tolerating(OSError, NotImplementedError):
                if self._is_usable():
                    path = self._make_folder(_LOCKS) / key[:3]
                    stack.enter_context(filelock.FileLock(path, _LONGEST_WAIT, mode=0o600))
            yield
