"""The logging channels. Each is a logger `vartrack.<channel>` that writes at DEBUG and formats nothing while off."""

import logging
import os
import sys
from collections.abc import Callable

from vartrack._records import BackwardRerun, CompileEvent, GraphBreak, GuardFailure, LimitEvent, section


def _place(event: CompileEvent | LimitEvent) -> str:
    return f"{event['name']} ({event['file']}:{event['line']})"


def describe_recompile(event: CompileEvent | LimitEvent) -> str:
    return section(f"Recompiling {_place(event)}", map(GuardFailure.of, event["recompile"]))


def _graph_code(event: CompileEvent) -> str:
    return "" if event["graph"] is None else section(f"Graph of {_place(event)}", [event["graph"].code.strip()])


# What each channel has to say about a compilation, or nothing.
_MESSAGES: dict[str, Callable[[CompileEvent], str]] = {
    "recompiles": describe_recompile,
    "graph_code": _graph_code,
    "blocks": lambda event: section(f"Blocks of {_place(event)}", event["blocks"]()),
    "guards": lambda event: section(f"Guards of {_place(event)}", event["guards"]()),
    "side_effects": lambda event: section(f"Replay of {_place(event)}", event["replay"]()),
    "graph_breaks": lambda event: str(GraphBreak.of(event["break"])) if event["break"] else "",
}
CHANNELS = (*_MESSAGES, "backward_reruns")

_log = logging.getLogger("vartrack")
_loggers = {channel: _log.getChild(channel) for channel in CHANNELS}


class _FallbackHandler(logging.Handler):
    """Prints to standard error for a program that has not set up logging itself."""

    def emit(self, record: logging.LogRecord) -> None:
        if not _log.hasHandlers():
            print(f"[{record.name}] {record.getMessage()}", file=sys.stderr)


_fallback = _FallbackHandler()


def set_logs(**channels: bool) -> None:
    """Switch channels on or off, as in `set_logs(graph_breaks=True, recompiles=True)`."""
    if unknown := sorted(channels.keys() - _loggers.keys()):
        raise ValueError(f"no such log channel: {', '.join(unknown)}; there are {', '.join(CHANNELS)}")
    for channel, wanted in channels.items():
        _loggers[channel].setLevel(logging.DEBUG if wanted else logging.WARNING)
        _loggers[channel].addHandler(_fallback)


def _names_in(variable: str) -> set[str]:
    return {name.strip().lstrip("+") for name in os.environ.get(variable, "").split(",")} - {""}


def configure_from_environment() -> None:
    ours = _names_in("VARTRACK_LOGS")
    if unknown := sorted(ours - {"all", *CHANNELS}):
        _log.warning("VARTRACK_LOGS: no such channel: %s; there are %s", ", ".join(unknown), ", ".join(CHANNELS))
    names = ours | _names_in("TORCH_LOGS")
    set_logs(**{channel: True for channel in CHANNELS if channel in names or "all" in names})


def log_compile(event: CompileEvent) -> None:
    for channel, describe in _MESSAGES.items():
        if _loggers[channel].isEnabledFor(logging.DEBUG) and (message := describe(event)):
            _loggers[channel].debug("%s", message)


def log_rerun(rerun: BackwardRerun) -> None:
    _loggers["backward_reruns"].debug("%s", rerun)


def warn_of_limit(event: LimitEvent) -> None:
    _log.warning(
        "vartrack: %s reached its recompile limit of %d, so calls that fit no compiled entry run eagerly. %s",
        _place(event),
        event["limit"],
        section("The latest entry", map(GuardFailure.of, event["recompile"][:1])),
    )
