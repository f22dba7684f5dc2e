"""A drop-in for torch.compile whose tracer is written in C++: `vartrack.compile(model)`."""

from vartrack import _C, _logs
from vartrack._compile import compile, reset
from vartrack._errors import BackendError, IncompatibleTorch, Unsupported
from vartrack._explain import Explanation, Region, explain, watch
from vartrack._install import install, uninstall
from vartrack._logs import set_logs
from vartrack._module import CompiledModule
from vartrack._records import GraphBreak, GuardFailure
from vartrack._stats import Stats, stats
from vartrack._torch import controls as _controls

__version__ = "0.1.0"
__all__ = [
    "BackendError",
    "CompiledModule",
    "Explanation",
    "GraphBreak",
    "GuardFailure",
    "IncompatibleTorch",
    "Region",
    "Stats",
    "Unsupported",
    "compile",
    "explain",
    "install",
    "reset",
    "set_logs",
    "stats",
    "uninstall",
    "watch",
]

_logs.configure_from_environment()
_controls.follow(on_reset=reset, on_stance=_C.set_stance, module_class=CompiledModule)
