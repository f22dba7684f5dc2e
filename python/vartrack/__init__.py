"""A drop-in for torch.compile whose tracer is written in C++: `vartrack.compile(model)`."""

from vartrack import _C, _logs
from vartrack._compile import compile, reset
from vartrack._errors import IncompatibleTorch, Unsupported
from vartrack._logs import set_logs
from vartrack._module import CompiledModule
from vartrack._stats import Stats, stats
from vartrack._torch import controls as _controls

__version__ = "0.1.0"
__all__ = [
    "CompiledModule",
    "IncompatibleTorch",
    "Stats",
    "Unsupported",
    "compile",
    "reset",
    "set_logs",
    "stats",
]

_logs.configure_from_environment()
_controls.follow(on_reset=reset, on_stance=_C.set_stance, module_class=CompiledModule)
