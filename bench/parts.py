"""The parts of the benchmark: which measurements each makes, every one in a process of its own."""

import functools
import gc
import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import torch

import vartrack
from bench import measurements, starts, workloads
from bench.architectures import ARCHITECTURES
from bench.measurements import Figures
from vartrack import _measure

COMPILERS: dict[str, Callable[..., Any]] = {"vartrack": vartrack.compile, "dynamo": torch.compile}


class Experiment(NamedTuple):
    name: str
    run: Callable[[str], Figures]  # Takes the name of a compiler.


def _measure_here(measurement: Callable[..., Figures], compiler: str, *arguments: Any) -> Figures:
    torch.set_num_threads(1)
    return measurement(COMPILERS[compiler], *arguments)


def _apart(start_method: str, measurement: Callable[..., Figures], *arguments: Any) -> Callable[[str], Figures]:
    """A forked child starts with the parent's imports; a spawned one has a heap and caches of its own."""

    def run(compiler: str) -> Figures:
        with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context(start_method)) as pool:
            return pool.submit(_measure_here, measurement, compiler, *arguments).result()

    return run


def prepare_to_fork() -> None:
    """Pay for both compilers' imports once, and spare both the collections that would walk what was imported."""
    torch.set_num_threads(1)
    for compile in COMPILERS.values():
        _measure.warm_up(compile)
    # Without its option for torchrec, Dynamo would compile the DLRM again for each batch.
    vars(torch)["_dynamo"].config.force_unspec_int_unbacked_size_like_on_torchrec_kjt = True
    gc.collect()
    gc.freeze()


def _models() -> Iterator[Experiment]:
    for name in workloads.WORKLOADS:
        yield Experiment(name, _apart("fork", measurements.model, name))


def _overhead() -> Iterator[Experiment]:
    yield Experiment("x + 1", _apart("fork", measurements.overhead, 0))
    yield Experiment("ten breaks", _apart("fork", measurements.overhead, 10))
    yield Experiment("x + 1 under Inductor", _apart("fork", measurements.share_of_eager))


def _startup() -> Iterator[Experiment]:
    yield Experiment("after torch", _apart("fork", measurements.import_time))


def _scaling() -> Iterator[Experiment]:
    for name in measurements.SCALABLE:

        def growth(compiler: str, name: str = name) -> Figures:
            small, large = (_apart("fork", measurements.capture_at_scale, name, n)(compiler) for n in (1, 10))
            return {f"{cost} growth": large[cost] / max(small[cost], 1e-9) for cost in small}

        yield Experiment(f"10x {name}", growth)


def _rules() -> Iterator[Experiment]:
    yield Experiment(f"{len(ARCHITECTURES)} architectures", _apart("fork", measurements.rule_coverage))


def _memory() -> Iterator[Experiment]:
    yield Experiment("llama", _apart("spawn", measurements.peak_memory, "llama"))


def _starts() -> Iterator[Experiment]:
    for name in starts.SUBJECTS:
        yield Experiment(name, functools.partial(starts.measure, name))


PARTS: dict[str, Callable[[], Iterator[Experiment]]] = {
    "starts": _starts,
    "models": _models,
    "rules": _rules,
    "overhead": _overhead,
    "startup": _startup,
    "scaling": _scaling,
    "memory": _memory,
}
