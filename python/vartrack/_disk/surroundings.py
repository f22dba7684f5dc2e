"""All that compiled code depends on besides its graph, read without importing the compiler."""

import functools
import hashlib
import importlib.util
import itertools
import os
import platform
import shutil
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from vartrack import _C
from vartrack._disk.store import NOTES, Store
from vartrack._torch import configs

_VARIABLES = tuple(
    """
    TORCHINDUCTOR_ INDUCTOR_ AOT_ AOTI_ TRITON_ TORCHDYNAMO_ TORCH_COMPILE_ ATEN_CPU_CAPABILITY CXX CPLUS_INCLUDE_PATH
    CPATH CUTEDSL_ CUTLASS_ ENABLE_PERSISTENT_TMA ENABLE_TEMPLATE_TMA ENABLE_TMA_ PARTITIONER_ FAKE_ALLOW_META
    """.split()  # noqa: SIM905
)
# These say where and how fast code is made. Inductor sets some of them itself.
_IDLE_VARIABLES = ("_DIR", "_COMPILE_THREADS", "_WORKER_START", "_LIBDEVICE_PATH", "_PTXAS_PATH")
_CPU_FIELDS = ("vendor_id", "cpu family", "model", "flags", "cache size", "Features", "CPU implementer", "CPU part")
_PARTS_OF_TORCH = ("_inductor", "_functorch", "_decomp", "_refs", "_prims", "_subclasses", "lib")


def digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]


def _files_under(folder: str) -> Iterator[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        for entry in sorted(entries, key=lambda entry: entry.name):
            if not entry.is_dir():
                yield entry
            elif entry.name != "__pycache__":
                yield from _files_under(entry.path)


@functools.cache
def _torch_build() -> str:
    """Sizes, since times differ between copies and the contents take too long to read."""
    root = os.path.dirname(torch.__file__)
    sizes = [file.stat().st_size for part in _PARTS_OF_TORCH for file in _files_under(f"{root}/{part}")]
    return digest((torch.__version__, torch.version.git_version, torch.version.cuda, sizes))


@functools.cache
def _own_build() -> str:
    package = Path(__file__).parent.parent
    folders = ("_backends", "_blocks", "_disk", "_gradients", "_programs", "_torch")
    files = [_C.__file__, *(file.path for folder in folders for file in _files_under(f"{package}/{folder}"))]
    return digest([zlib.crc32(Path(file).read_bytes()) for file in files])


@functools.cache
def _machine() -> str:
    with open("/proc/cpuinfo") as file:
        fields = [line.partition(":") for line in itertools.takewhile(str.strip, file)]
    cpu = [value for name, _, value in fields if name.strip() in _CPU_FIELDS]
    return digest((platform.machine(), cpu, sys.implementation.cache_tag, os.confstr("CS_GNU_LIBC_VERSION")))


def _environment() -> list[tuple[str, str]]:
    names = [name for name in os.environ if name.startswith(_VARIABLES) and not name.endswith(_IDLE_VARIABLES)]
    return [(name, os.environ[name]) for name in sorted(names)]


@functools.cache
def _accelerator(device: torch.device) -> Any:
    if device.type != "cuda":
        raise configs.Unkeyable(f"it runs on {device.type}")
    card, triton = torch.cuda.get_device_properties(device), importlib.util.find_spec("triton")
    folder = triton and triton.origin and os.path.dirname(triton.origin)
    sizes = [file.stat().st_size for file in _files_under(folder)] if folder else None
    return card.name, card.major, card.minor, card.multi_processor_count, digest(sizes)


def accelerators(devices: set[torch.device]) -> str:
    """With the build of Triton."""
    return digest(sorted(_accelerator(device) for device in devices if device.type not in ("cpu", "meta")))


def compiler() -> tuple[str, int] | None:
    """No part of a key, since a machine that has none can use the code of any."""
    found = shutil.which(os.environ.get("CXX", "g++"))
    return (os.path.basename(real := os.path.realpath(found)), os.path.getsize(real)) if found else None


def describe() -> dict[str, str]:
    """A digest for each part, by the name under which a miss reports it. Raises configs.Unkeyable."""
    return {
        "the build of torch": _torch_build(),
        "the build of vartrack": _own_build(),
        "the machine": _machine(),
        "environment variables": digest(_environment()),
        "torch's settings": digest(configs.changed()),
    }


def remembered(question: Any, answer: Callable[[], Any]) -> Any:
    """The answer that an earlier process of these builds has given on this kind of machine, or else a new one.

    None is never remembered.
    """
    store = Store()
    try:
        name = f"{NOTES}/{digest((configs.plain(question), _torch_build(), _own_build(), _machine(), _environment()))}"
    except configs.Unkeyable:
        return answer()
    known = None if torch.compiler.config.force_disable_caches else store.read(name)
    if known is None and (known := answer()) is not None and not torch.compiler.config.force_disable_caches:
        store.write(name, known)
    return known
