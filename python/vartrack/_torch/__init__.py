"""Every use of torch's private names, one module for each topic. Importing this package imports none of them."""

import importlib
from typing import Any

import torch

from vartrack._errors import IncompatibleTorch


def private(module: str, name: str) -> Any:
    """A private name of torch's; if this release lacks it, an error that says so."""
    try:
        return getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise IncompatibleTorch(f"vartrack needs {module}.{name}, which torch {torch.__version__} lacks") from error
