"""torch.compiler's global controls, which live in torch._dynamo: followed once it is imported, never importing it."""

import functools
import importlib.machinery
import itertools
import operator
import sys
import types
from collections.abc import Callable
from typing import Any

import torch

from vartrack import _C
from vartrack._errors import BackendError, Unsupported
from vartrack._torch import names, policy, private, require
from vartrack._torch.releases import newer

_DYNAMO = "torch._dynamo"


def default_backend() -> Any:
    return newer("get_default_backend")() if _DYNAMO in sys.modules else "inductor"


def error(name: str, message: str) -> Exception:
    """One of the exceptions that torch documents for its settings."""
    made: Exception = private(f"{_DYNAMO}.exc", name)(message)
    return made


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


def _follow_stance(on_stance: Callable[[str, Any], None]) -> None:
    original = private(f"{_DYNAMO}.decorators", "_set_stance")

    def set_stance(stance: Any) -> Any:
        previous = original(stance)
        try:
            on_stance(stance.stance, stance.backend)
        except BaseException:
            original(previous)
            raise
        return previous

    vars(sys.modules[f"{_DYNAMO}.decorators"])["_set_stance"] = set_stance
    present = private(f"{_DYNAMO}.eval_frame", "_stance")
    on_stance(present.stance, present.backend)


def _follow_profiler() -> None:
    """Being told spares each cache hit a look at torch's flag."""
    profiler, open_range = torch.autograd.profiler, private("torch._C._profiler", "_RecordFunctionFast")
    original = private(profiler.__name__, "_set_is_profiler_enabled")

    def set_is_profiler_enabled(enable: bool) -> None:
        original(enable)
        _C.show_in_profiles(open_range if enable else None)

    vars(profiler)["_set_is_profiler_enabled"] = set_is_profiler_enabled
    set_is_profiler_enabled(profiler._is_profiler_enabled)


def count_generations() -> None:
    """CUDA graphs are only recorded once a new call shows that the last one's results may be overwritten."""
    tracker = private(f"{_DYNAMO}.mutation_guard", "GenerationTracker")
    # `tracker.generation += 1` for each item, in C: a cache hit runs no Python frame of ours.
    present = map(operator.attrgetter("generation"), itertools.repeat(tracker))
    increments = map(
        functools.partial(setattr, tracker, "generation"), map(functools.partial(operator.add, 1), present)
    )
    _C.announce_calls_to(increments.__next__)


def _when_imported(name: str, callback: Callable[[], None]) -> None:
    if name in sys.modules:
        callback()
    else:
        sys.meta_path.insert(0, _AfterImport(name, callback))


def follow(on_reset: Callable[[], None], on_stance: Callable[[str, Any], None], module_class: type) -> None:
    """Report torch's resets and stances from now on, and have `module_class` and our errors pass for torch's."""

    def connect() -> None:
        require(names.ONCE_DYNAMO_IS_IMPORTED)
        policy.include_dynamo()
        _follow_reset(on_reset)
        _follow_stance(on_stance)
        # Accelerate and others tell a compiled module by this base class before they unwrap it.
        module_class.__bases__ = (private(f"{_DYNAMO}.eval_frame", "OptimizedModule"),)
        # An `except` clause that names torch's class imports Dynamo before it looks at the error.
        Unsupported.__bases__ = (private(f"{_DYNAMO}.exc", "Unsupported"),)
        BackendError.__bases__ = (private(f"{_DYNAMO}.exc", "BackendCompilerFailed"),)

    _follow_profiler()
    _when_imported(_DYNAMO, connect)
    _when_imported("torch._inductor.cudagraph_trees", count_generations)
