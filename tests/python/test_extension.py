"""What the built extension needs from a machine, and what it shows to other libraries."""

import re
import subprocess

from vartrack import _C


def test_only_the_init_symbol_is_exported():
    symbols = subprocess.check_output(["nm", "--dynamic", "--defined-only", _C.__file__], text=True)
    assert [line.split()[-1] for line in symbols.splitlines()] == ["PyInit__C"]


def test_only_the_c_and_cpp_runtimes_are_needed():
    entries = subprocess.check_output(["readelf", "--dynamic", _C.__file__], text=True)
    needed = set(re.findall(r"NEEDED.*\[(?!ld-)(.+?)\.so", entries))
    assert "libc" in needed and needed <= {"libc", "libm", "libdl", "libpthread", "libgcc_s", "libstdc++"}
