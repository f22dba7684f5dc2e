"""torch.compiler's global controls, which live in torch._dynamo: followed once it is imported, never importing it."""

import importlib.machinery
import logging
import sys
import types
from collections.abc import Callable
from typing import Any

from vartrack._torch import names, private, require

_DYNAMO = "torch._dynamo"
_DEFAULT_RECOMPILE_LIMIT = 8
# The other stances only put off compilation, which costs us too little to matter.
_FOLLOWED_STANCES = ("force_eager", "eager_on_recompile", "fail_on_recompile")


def default_backend() -> Any:
    return private(f"{_DYNAMO}.backends.registry", "get_default_backend")() if _DYNAMO in sys.modules else "inductor"


def recompile_limit() -> int:
    return int(private(f"{_DYNAMO}.config", "recompile_limit")) if _DYNAMO in sys.modules else _DEFAULT_RECOMPILE_LIMIT


class _AfterImport:
    """A finder that leaves one module to the other finders, and calls back when its code has run."""

    def __init__(self, name: str, callback: Callable[[], None]) -> None:
        self._name, self._callback = name, callback

    def find_spec(self, name: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if name != self._name:
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_then_call_back(module: types.ModuleType) -> None:
                execute(module)
                self._callback()

            spec.loader.exec_module = execute_then_call_back  # type: ignore[method-assign]
        return spec


def _follow_reset(on_reset: Callable[[], None]) -> None:
    # Both torch.compiler.reset and torch._dynamo.reset end up here, however they were imported.
    original = private(_DYNAMO, "reset_code_caches")

    def reset_code_caches() -> None:
        original()
        on_reset()

    vars(sys.modules[_DYNAMO])["reset_code_caches"] = reset_code_caches


def _follow_stance(on_stance: Callable[[str], None]) -> None:
    original = private(f"{_DYNAMO}.decorators", "_set_stance")

    def announce(stance: Any) -> None:
        if stance.backend is not None:
            logging.getLogger("vartrack").warning("vartrack ignores the force_backend of set_stance")
        on_stance(stance.stance if stance.stance in _FOLLOWED_STANCES else "default")

    def set_stance(stance: Any) -> Any:
        previous = original(stance)
        announce(stance)
        return previous

    vars(sys.modules[f"{_DYNAMO}.decorators"])["_set_stance"] = set_stance
    announce(private(f"{_DYNAMO}.eval_frame", "_stance"))


def follow(on_reset: Callable[[], None], on_stance: Callable[[str], None], module_class: type) -> None:
    """Report torch's resets and stances from now on, and have `module_class` pass for torch's compiled module."""

    def connect() -> None:
        require(names.ONCE_DYNAMO_IS_IMPORTED)
        _follow_reset(on_reset)
        _follow_stance(on_stance)
        # Accelerate and others tell a compiled module by this base class before they unwrap it.
        module_class.__bases__ = (private(f"{_DYNAMO}.eval_frame", "OptimizedModule"),)

    if _DYNAMO in sys.modules:
        connect()
    else:
        sys.meta_path.insert(0, _AfterImport(_DYNAMO, connect))
