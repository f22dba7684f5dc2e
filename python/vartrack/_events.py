"""What the extension calls when it compiles, passes a limit or must refuse. A cache hit calls nothing here."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import NoReturn

from vartrack import _logs, _stats
from vartrack._errors import Unsupported
from vartrack._records import BackwardRerun, Block, BreakEvent, CompileEvent, GraphBreak, LimitEvent
from vartrack._torch import controls, policy

Listener = Callable[[CompileEvent], None]

_listeners: list[Listener] = [_stats.count, _logs.log_compile]
_rerun_listeners: list[Callable[[BackwardRerun], None]] = [_logs.log_rerun]


@contextlib.contextmanager
def listening(listener: Listener, rerun_listener: Callable[[BackwardRerun], None] = lambda _: None) -> Iterator[None]:
    """Tell of every compilation and rerun in the block, on whichever thread it happens."""
    _listeners.append(listener)
    _rerun_listeners.append(rerun_listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
        _rerun_listeners.remove(rerun_listener)


class _Thread(threading.local):
    blocks: Callable[[], list[Block]] = list


_thread = _Thread()


def on_blocks(blocks: Callable[[], list[Block]], outcomes: list[str]) -> None:
    """Comes before the event of the graph's region."""
    _thread.blocks = blocks
    _stats.count_lookups(outcomes)


def on_compile(event: CompileEvent) -> None:
    blocks = vars(_thread).pop("blocks", list)
    event["blocks"] = list if event["graph"] is None else blocks
    for listener in _listeners.copy():
        listener(event)


def on_rerun(rerun: BackwardRerun) -> None:
    for listener in _rerun_listeners.copy():
        listener(rerun)


def on_limit(event: LimitEvent) -> None:
    _stats.count_limit()
    _logs.warn_of_limit(event)


def on_miss() -> policy.Policy:
    return policy.policy()


def refuse_recompile(event: LimitEvent) -> NoReturn:
    raise controls.error("RecompileError", f"error_on_recompile is set. {_logs.describe_recompile(event)}")


def refuse_limit(event: LimitEvent) -> NoReturn:
    message = f"fail_on_recompile_limit_hit is set, and the limit is {event['limit']}. "
    raise controls.error("FailOnRecompileLimitHit", message + _logs.describe_recompile(event))


def refuse(event: BreakEvent) -> NoReturn:
    raise Unsupported(GraphBreak.of(event))
