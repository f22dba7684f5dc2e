"""What the program has changed of the compiler's settings. One that is not imported has none changed."""

import contextlib
import functools
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from vartrack._torch import private

_MODULES = (
    "torch._inductor.config",
    "torch._functorch.config",
    "torch.fx.experimental._config",
    "torch.compiler.config",
)
# Most of Dynamo's only steer its tracer, and some of those hold functions.
_DYNAMOS = ("torch._dynamo.config", ("capture_", "specialize_", "assume_static", "fake_tensor", "use_lazy"))
# They say how fast code is made, and Inductor sets some of them itself.
_IDLE = ("compile_threads", "worker_", "disable_progress", "verbose_progress", "_cache_config_", "_save_config_")
_PLAIN_TYPES = (type(None), bool, int, float, str, bytes, torch.dtype, torch.device)
_TABLES = (("torch._inductor.lowering", "lowerings"), ("torch._inductor.decomposition", "decompositions"))
# vartrack answers to these too.
_TRACERS_LOGS = {"recompiles", "graph_code", "guards", "graph_breaks", "side_effects"}


class Unkeyable(Exception):
    """Something has a say in the compiled code that no key can describe."""


def plain(value: Any) -> Any:
    """The value, in a form whose repr() is the same in every process."""
    if isinstance(value, _PLAIN_TYPES):
        return value
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, dict | set | frozenset):
        return sorted(repr(plain(item)) for item in (value.items() if isinstance(value, dict) else value))
    raise Unkeyable(f"a setting holds a {type(value).__name__}")


def _changed_in(module: Any, wanted: tuple[str, ...] = ("",)) -> dict[str, tuple[Any, Any]]:
    """By name: the value, and the usual one."""
    unset = private("torch.utils._config_module", "_UNSET_SENTINEL")
    found: dict[str, tuple[Any, Any]] = {}
    for name, entry in module._config.items():
        given = entry.user_override
        value = given.get() if type(given).__name__ == "ContextVar" else given
        if value is not unset and name.startswith(wanted) and not name.startswith(_IDLE):
            usual = entry.default if entry.env_value_default is unset else entry.env_value_default
            found |= {} if value == usual else {name: (value, usual)}
    return found


def _all_changed() -> dict[str, dict[str, tuple[Any, Any]]]:
    wanted = dict.fromkeys(_MODULES, ("",)) | dict([_DYNAMOS])
    return {name: _changed_in(sys.modules[name], starts) for name, starts in wanted.items() if name in sys.modules}


class Snapshot:
    """For a backward graph, which is compiled later and belongs under its forward graph's key."""

    def __init__(self) -> None:
        self._changed, self._dtype = _all_changed(), torch.get_default_dtype()

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for module, now in _all_changed().items():
                then = {name: value for name, (value, _) in self._changed.get(module, {}).items()}
                stack.enter_context(sys.modules[module].patch({name: usual for name, (_, usual) in now.items()} | then))
            if torch.is_inference_mode_enabled():
                stack.enter_context(torch.inference_mode(False))
            stack.callback(torch.set_default_dtype, torch.get_default_dtype())
            torch.set_default_dtype(self._dtype)
            yield


@functools.cache
def _describe_rule(function: Any) -> Any:
    """None for one of torch's own. A library's goes by the text of its module."""
    while inner := getattr(function, "func", None) or getattr(function, "__wrapped__", None):
        function = inner
    owner = getattr(function, "__module__", None) or "torch"
    if owner.partition(".")[0] == "torch" or owner in sys.stdlib_module_names:
        return None
    file = getattr(sys.modules.get(owner), "__file__", None)
    if not file or owner == "__main__" or getattr(function, "__closure__", True):
        raise Unkeyable(f"{owner} has added a rule to Inductor")
    return owner, function.__qualname__, zlib.crc32(Path(file).read_bytes())


def _added_rules() -> list[tuple[str, Any]]:
    rules = [rule for module, name in _TABLES for rule in getattr(sys.modules.get(module), name, {}).items()]
    return sorted((str(operator), added) for operator, function in rules if (added := _describe_rule(function)))


def changed() -> list[Any]:
    found = [(module, name, plain(value)) for module, all in _all_changed().items() for name, (value, _) in all.items()]
    return found + _added_rules()


def are_caches_off() -> bool:
    inductor, autograd = map(sys.modules.get, _MODULES[:2])
    return bool(
        torch.compiler.config.force_disable_caches
        or (inductor and not inductor.fx_graph_cache)
        or (autograd and not autograd.enable_autograd_cache)
    )


def is_compiler_watched() -> bool:
    """Whether the program has asked for torch's logs of a compilation."""
    state = private("torch._logging._internal", "log_state")
    return bool(state.artifact_names - _TRACERS_LOGS or state.log_qname_to_level)
