"""Runs a function in a forked process, so that a crash is an answer like any other."""

import os
import signal
import sys
import traceback
from collections.abc import Callable


def isolated(function: Callable[[], str]) -> str:
    """What the function returns, or else how its process died."""
    sys.stdout.flush()
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            os.close(reader)
            with open(writer, "w", errors="backslashreplace") as pipe:
                pipe.write(function())
            os._exit(0)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(1)
    os.close(writer)
    with open(reader) as pipe:
        answer = pipe.read()
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code < 0:
        return "hang" if code == -signal.SIGPROF else f"crash: {signal.Signals(-code).name}"
    return f"crash: exit status {code}" if code else answer
