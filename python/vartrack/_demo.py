"""`vartrack demo`: one transformers model, compiled by vartrack and by torch, timed, and checked against eager."""

import gc
import importlib
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

import vartrack
from vartrack import _measure
from vartrack._errors import CommandError
from vartrack._fresh_caches import FreshCaches
from vartrack._install import torch_compile
from vartrack._torch import dynamo_metrics

_GPT2 = {"n_layer": 12, "n_head": 4, "n_embd": 128, "vocab_size": 1024, "bos_token_id": 0, "eos_token_id": 0}
_BATCH_SHAPE = 2, 16
_LATER_CALLS = 21
_MODULES = {"vartrack": "vartrack", "torch.compile": "torch"}


class _Outcome(NamedTuple):
    graphs: int
    nodes: int
    guards: int
    capture_seconds: float
    call_seconds: float
    equals_eager: bool


class _Waits(NamedTuple):
    cold: float
    warm: float
    later_call: float
    equals_eager: bool


def _load(name: str | None) -> Any:
    try:
        transformers = importlib.import_module("transformers")
    except ImportError as error:
        raise CommandError("the demo needs transformers: pip install transformers") from error
    transformers.logging.set_verbosity_error()
    if name is None:
        return transformers.GPT2LMHeadModel(transformers.GPT2Config(**_GPT2)).eval()
    try:
        config = transformers.AutoConfig.from_pretrained(name)
        architecture = getattr(transformers, (config.architectures or ["AutoModel"])[0], transformers.AutoModel)
        return architecture.from_pretrained(name).eval()
    except (OSError, ValueError) as error:
        raise CommandError(f"cannot load {name}: {str(error).splitlines()[0]}") from error


def _example_batch(model: Any) -> dict[str, torch.Tensor]:
    if model.main_input_name != "input_ids":
        raise CommandError(f"the demo makes up token ids, and {type(model).__name__} takes {model.main_input_name}")
    names = ["input_ids", "decoder_input_ids"] if model.config.is_encoder_decoder else ["input_ids"]
    return {name: torch.randint(model.get_input_embeddings().num_embeddings, _BATCH_SHAPE) for name in names}


def _equals_eager(compiled: Callable[..., Any], model: Any) -> bool:
    batch = _example_batch(model)
    return torch.allclose(compiled(**batch)[0], model(**batch)[0], rtol=1e-3, atol=1e-4)


def _try(compile: Callable[..., Any], count_guards: Callable[[], int], model: Any) -> _Outcome:
    batch = _example_batch(model)

    def play(function: Callable[..., Any]) -> Any:
        return function(**batch)

    _measure.warm_up(compile)
    guards_before = count_guards()
    # Otherwise a collection that walks all of transformers is charged to whichever compiler it interrupts.
    gc.collect()
    gc.freeze()
    compiled, probe, seconds = _measure.capture(compile, model, play)
    guards, right = count_guards() - guards_before, _equals_eager(compiled, model)
    return _Outcome(probe.graphs, probe.nodes, guards, seconds, probe.call_seconds(compiled, play), right)


def _seconds(function: Callable[..., Any], batch: dict[str, torch.Tensor]) -> float:
    start = time.perf_counter()
    function(**batch)
    return time.perf_counter() - start


@torch.no_grad()
def _wait_here(module: str, backend: str, name: str | None = None) -> tuple[float, float, bool]:
    """In a new process: the wait for the first result, a later call, and whether the result is eager's."""
    model = _load(name)
    batch = _example_batch(model)
    model(**batch)
    start = time.perf_counter()
    compiled = sys.modules[module].compile(model, backend=backend)
    compiled(**batch)
    wait = time.perf_counter() - start
    later = statistics.median(_seconds(compiled, batch) for _ in range(_LATER_CALLS))
    return wait, later, _equals_eager(compiled, model)


def _wait(compiler: str, backend: str, name: str | None) -> _Waits:
    print(f"Compiling with {compiler} and {backend}, in a cold process and then a warm one ...", flush=True)
    caches, module = FreshCaches(), _MODULES[compiler]
    try:
        if backend == "inductor":
            caches.prime(module)
        cold, warm = (caches.run("-m", __name__, module, backend, *filter(None, [name])) for _ in range(2))
    except ChildProcessError as error:
        raise CommandError(f"{compiler} failed under {backend}: {error}") from error
    return _Waits(cold[0], warm[0], warm[1], cold[2] and warm[2])


def _times(label: str, ours: float, theirs: float) -> tuple[str, ...]:
    return label, _measure.duration(ours), _measure.duration(theirs), f"{theirs / ours:.1f}x"


def _print_table(title: str, rows: list[tuple[object, ...]], are_right: list[bool], note: str) -> None:
    verdicts = "equal to eager", *("yes" if is_right else "NO" for is_right in are_right), ""
    lines = ("{:28}{:>10}{:>15}{:>8}".format(*row).rstrip() for row in ((title, *_MODULES, "ratio"), *rows, verdicts))
    print("", *lines, note, "", sep="\n", flush=True)


def _show_tracers(model: Any) -> bool:
    print("Capturing with vartrack and with Dynamo ...", flush=True)
    ours = _try(vartrack.compile, lambda: vartrack.stats().guards, model)
    theirs = _try(torch_compile, dynamo_metrics.guard_count, model)
    rows: list[tuple[object, ...]] = [
        ("graphs", ours.graphs, theirs.graphs, ""),
        ("nodes", ours.nodes, theirs.nodes, ""),
        ("guards", ours.guards, theirs.guards, ""),
        _times("capture time", ours.capture_seconds, theirs.capture_seconds),
        _times("cost of a call", ours.call_seconds, theirs.call_seconds),
    ]
    note = "These times leave out the backend and the tensor maths. The two compilers count guards differently."
    _print_table("The tracer alone", rows, [ours.equals_eager, theirs.equals_eager], note)
    return ours.equals_eager


def _show_waits(backend: str, name: str | None) -> bool:
    ours, theirs = (_wait(compiler, backend, name) for compiler in _MODULES)
    rows: list[tuple[object, ...]] = [
        _times("first result, cold", ours.cold, theirs.cold),
        _times("first result, next process", ours.warm, theirs.warm),
        _times("a later call", ours.later_call, theirs.later_call),
    ]
    note = "One sample, from the call of compile. It leaves out what only a machine's first compile does."
    _print_table(f"The whole wait, {backend}", rows, [ours.equals_eager, theirs.equals_eager], note)
    return ours.equals_eager


def run(name: str | None, backend: str) -> int:
    torch.manual_seed(0)
    model = _load(name)
    try:
        vartrack.compile(model, backend=backend)
    except RuntimeError as error:
        raise CommandError(str(error).splitlines()[0]) from error
    weights = sum(parameter.numel() for parameter in model.parameters())
    print(f"{name or 'GPT-2 built from its config'}: {type(model).__name__}, {weights / 1e6:.1f}M parameters")
    with torch.no_grad():
        model(**_example_batch(model))  # Models import and cache things on their first call.
        are_right = _show_tracers(model), _show_waits(backend, name)
    return 0 if all(are_right) else 1


if __name__ == "__main__":
    print(json.dumps(_wait_here(*sys.argv[1:])))
