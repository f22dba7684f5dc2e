"""Every use of torch's private names, one module for each topic. Importing this package checks those of `names`."""

import importlib
from typing import Any

import torch

from vartrack import _C
from vartrack._errors import IncompatibleTorch
from vartrack._torch import names


def private(module: str, path: str) -> Any:
    """What a dotted path leads to, where "()" calls a step. If this release lacks it, an error that says so."""
    try:
        found: Any = importlib.import_module(module)
        for step in path.split("."):
            found = getattr(found, step.removesuffix("()"))
            found = found() if step.endswith("()") else found
    except (ImportError, AttributeError) as error:
        raise IncompatibleTorch(f"vartrack needs {module}.{path}, which torch {torch.__version__} lacks") from error
    return found


def require(table: dict[str, str]) -> None:
    """Check a table of `names`."""
    for module, paths in table.items():
        for path in paths.split():
            private(module, path)


require({"torch": " ".join(_C.required_torch_paths())})
require(names.ALWAYS)
