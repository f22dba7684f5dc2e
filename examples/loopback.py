"""Plays a distributed program as several processes of this machine, which talk over the loopback interface only."""

import argparse
import os
import socket
import tempfile
from collections.abc import Callable
from pathlib import Path

from torch.multiprocessing.spawn import spawn

WORLD_SIZE = 2


def launch(role: Callable[[int, str, str], None], description: str | None, processes: int = WORLD_SIZE) -> None:
    """Call `role(rank, rendezvous, backend)` in each process, with the backend named on the command line."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--backend", default="inductor", help="the backend that compiles the graphs (%(default)s)")
    backend = parser.parse_args().backend
    loopback = next(name for _, name in socket.if_nameindex() if name in ("lo", "lo0"))
    os.environ.update(GLOO_SOCKET_IFNAME=loopback, TP_SOCKET_IFNAME=loopback)
    with tempfile.TemporaryDirectory() as folder:
        spawn(role, args=(Path(folder, "rendezvous").as_uri(), backend), nprocs=processes)
