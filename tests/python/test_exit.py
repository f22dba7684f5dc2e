"""The interpreter exits cleanly, whatever compiled code is doing just then."""

import pytest

from harness.processes import run_python

# Each daemon thread keeps giving up the GIL at one place, and CPython ends it when it next asks for it.
PROGRAM = """
import logging, sys, threading, time, weakref
import torch, vartrack

def eager(module, example_inputs):
    return module.forward

def linger(*_):
    arrived.release()
    while True:
        time.sleep(0.001)

def dying_backend(module, example_inputs):
    def run(*args):
        return module.forward(*args)
    weakref.finalize(run, linger).atexit = False
    return run

def compiled(function, backend=eager):
    return vartrack.compile(function, backend=backend, isolate_recompiles=True)

def at_a_break():
    compiled(lambda: [vartrack.disable(linger)() for _ in "a"])()

def in_a_graph():
    compiled(lambda: x + 1, lambda *_: linger)()

def in_the_end_of_a_cache():
    compiled(lambda: x + 1, dying_backend)()

def in_a_reset():
    f = compiled(lambda: x + 1, dying_backend)
    f()
    vartrack.reset()

def in_a_symbolic_trace():
    constant = vartrack.assume_constant_result(linger)
    vartrack.symbolic_trace(lambda y: y + constant())

def in_a_log():
    logging.getLogger("vartrack.guards").addFilter(linger)
    vartrack.set_logs(guards=True)
    compiled(lambda: x + 1)()

def waiting_to_compile():
    f = compiled(lambda: x + 2)
    arrived.release()
    f()

class Last:
    def __init__(self):
        self.hit, self.miss = compiled(lambda n: n + 1), compiled(lambda n: n + 2)
        self.hit(1)

    def __del__(self, sleep=time.sleep, write=sys.stdout.write):
        sleep(0.2)
        write(f"{self.hit(1)} {self.miss(1)}")

x, arrived, sys.last = torch.ones(()), threading.Semaphore(0), Last()
for work in at_a_break, in_a_graph, in_the_end_of_a_cache, in_a_reset, globals()[sys.argv[1]], waiting_to_compile:
    threading.Thread(target=work, daemon=True).start()
    arrived.acquire()
"""


@pytest.mark.parametrize("holder_of_the_lock", ["in_a_symbolic_trace", "in_a_log"])
def test_exit_with_daemon_threads_and_a_last_finalizer(holder_of_the_lock):
    finished = run_python("-c", PROGRAM, holder_of_the_lock)
    assert (finished.stdout, finished.stderr) == ("2 3", "")
