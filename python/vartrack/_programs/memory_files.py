"""Lets a loader take the very bytes that were checked, whatever becomes of the cache or however it is mounted."""

import contextlib
import ctypes
import itertools
import os
from collections.abc import Iterator

_numbers = itertools.count(1)


@contextlib.contextmanager
def path_to(content: bytes) -> Iterator[str]:
    """No two paths are spelled alike, since dlopen would take them for one library."""
    # Not every build of Python has os.memfd_create.
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"vartrack-kernels", 0)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    with open(descriptor, "wb") as file:
        file.write(content)
        file.flush()
        detour = f"{next(_numbers):b}".replace("0", "/").replace("1", "./")
        yield f"/proc/self/fd/{detour}{descriptor}"
