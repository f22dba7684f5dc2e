"""A drop-in for torch.compile whose tracer is written in C++: `vartrack.compile(model)`."""

from vartrack import _logs, _stances
from vartrack._compile import compile, reset
from vartrack._errors import BackendError, IncompatibleTorch, Unsupported
from vartrack._explain import Explanation, Region, explain, watch
from vartrack._install import install, uninstall
from vartrack._logs import set_logs
from vartrack._module import CompiledModule
from vartrack._record import record
from vartrack._records import GraphBreak, GuardFailure
from vartrack._rules import (
    InlineDecision,
    allow_in_graph,
    assume_constant_result,
    disable,
    graph_break,
    inline,
    inline_decision,
    skip,
    substitute_in_graph,
)
from vartrack._stats import Stats, stats
from vartrack._symbolic.overrides import manual_meta_overrides
from vartrack._symbolic_trace import symbolic_trace
from vartrack._torch import controls as _controls
from vartrack._version import __version__ as __version__

__all__ = [
    "BackendError",
    "CompiledModule",
    "Explanation",
    "GraphBreak",
    "GuardFailure",
    "IncompatibleTorch",
    "InlineDecision",
    "Region",
    "Stats",
    "Unsupported",
    "allow_in_graph",
    "assume_constant_result",
    "compile",
    "disable",
    "explain",
    "graph_break",
    "inline",
    "inline_decision",
    "install",
    "manual_meta_overrides",
    "record",
    "reset",
    "set_logs",
    "skip",
    "stats",
    "substitute_in_graph",
    "symbolic_trace",
    "uninstall",
    "watch",
]

_logs.configure_from_environment()
_controls.follow(on_reset=reset, on_stance=_stances.take, module_class=CompiledModule)
