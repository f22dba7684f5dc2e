"""What the built extension needs from a machine, and what it shows to other libraries."""

import ast
import re
import subprocess
from pathlib import Path

from vartrack import _C


def test_only_the_init_symbol_is_exported():
    symbols = subprocess.check_output(["nm", "--dynamic", "--defined-only", _C.__file__], text=True)
    assert [line.split()[-1] for line in symbols.splitlines()] == ["PyInit__C"]


def test_only_the_c_and_cpp_runtimes_are_needed():
    entries = subprocess.check_output(["readelf", "--dynamic", _C.__file__], text=True)
    needed = set(re.findall(r"NEEDED.*\[(?!ld-)(.+?)\.so", entries))
    assert "libc" in needed and needed <= {"libc", "libm", "libdl", "libpthread", "libgcc_s", "libstdc++"}


def test_no_symbol_of_llvm_boost_or_fmt_is_left_for_the_loader():
    symbols = subprocess.check_output(["nm", "--dynamic", "--undefined-only", "--demangle", _C.__file__], text=True)
    assert "PyModule" in symbols and not re.findall(r"\b(?:llvm|boost|fmt|vartrack)::.*", symbols)


def test_stubs_are_installed_and_declare_what_the_extension_has():
    package = Path(_C.__file__).parent
    stubs = ast.parse((package / "_C.pyi").read_text())
    declared = {node.name for node in stubs.body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    assert (package / "py.typed").exists()
    assert declared == {name for name, value in vars(_C).items() if callable(value)}
