"""One line on a terminal that says what a long compilation is doing, and is gone when that ends."""

import contextlib
import gc
import os
import sys
import threading
import time
from collections.abc import Iterator

_QUIET_SECONDS, _TICK = 2.0, 0.25
_CLEAR = "\r\x1b[K"


class Progress:
    def __init__(self) -> None:
        self.text = "loading Inductor"
        self._stream, self._ended = sys.stderr, threading.Event()

    def _show(self) -> None:
        began, has_shown = time.monotonic(), False
        with contextlib.suppress(OSError, ValueError):
            while not self._ended.wait(_TICK if has_shown else _QUIET_SECONDS):
                line = "".join(filter(str.isprintable, f"vartrack: {time.monotonic() - began:.0f} s, {self.text}"))
                # A line that wraps could not be cleared.
                width = os.get_terminal_size(self._stream.fileno()).columns or 80
                print(_CLEAR + line[: width - 1], end="", file=self._stream, flush=True)
                has_shown = True
            if has_shown:
                print(_CLEAR, end="", file=self._stream, flush=True)

    def _end(self, thread: threading.Thread) -> None:
        self._ended.set()
        if thread.is_alive():
            thread.join()

    @contextlib.contextmanager
    def shown(self) -> Iterator["Progress"]:
        """Also keeps the collector out, which would walk all of torch again and again and find little."""
        with contextlib.ExitStack() as stack:
            if gc.isenabled():
                stack.callback(gc.enable)
                gc.disable()
            if self._stream and not self._stream.closed and self._stream.isatty() and os.getenv("TERM") != "dumb":
                thread = threading.Thread(target=self._show, name="vartrack progress", daemon=True)
                stack.callback(self._end, thread)
                thread.start()
            yield self
