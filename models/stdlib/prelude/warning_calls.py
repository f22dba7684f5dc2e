"""The calls with which replay gives warnings and changes their filters. Those take the module `warnings` first."""

from typing import Any
from warnings import WarningMessage, simplefilter


def warn_at(
    warnings: Any, message: Any, category: type, source: Any, file: str, line: int, module: str, names: dict[str, Any]
) -> None:
    registry = names.setdefault("__warningregistry__", {})
    warnings.warn_explicit(message, category, file, line, module, registry, None, source)


def warn_in_caller(warnings: Any, message: Any, category: type, source: Any, level: int, skipped: Any) -> None:
    """This frame stands for all the traced ones."""
    warnings.warn(message, category, level + 1, source, **({"skip_file_prefixes": skipped} if skipped else {}))


def add_filter(warnings: Any, item: tuple[Any, ...], append: bool) -> None:
    warnings._add_filter(*item, append=append)


def reset_filters(warnings: Any) -> None:
    warnings.resetwarnings()


def enter(warnings: Any, manager: Any, log: list[Any] | None) -> None:
    warnings.catch_warnings.__enter__(manager)
    if log is not None:
        warnings._showwarnmsg_impl = log.append


def leave(warnings: Any, manager: Any) -> None:
    warnings.catch_warnings.__exit__(manager, None, None, None)


# --- These are traced.


def add_simple_filter(arguments: tuple[Any, ...]) -> None:
    simplefilter(*arguments)


def record(log: list[Any], warning: Warning, category: type[Warning], file: str, line: int, source: Any) -> None:
    log.append(WarningMessage(warning, category, file, line, None, None, source))
