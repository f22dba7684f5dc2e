"""`vartrack demo`: one transformers model, compiled by vartrack and by Dynamo, and checked against eager."""

import gc
import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

import vartrack
from vartrack import _measure
from vartrack._errors import CommandError
from vartrack._install import torch_compile
from vartrack._torch import dynamo_metrics

_GPT2 = {"n_layer": 12, "n_head": 4, "n_embd": 128, "vocab_size": 1024, "bos_token_id": 0, "eos_token_id": 0}
_BATCH_SHAPE = 2, 16


class _Outcome(NamedTuple):
    graphs: int
    nodes: int
    guards: int
    capture_seconds: float
    call_seconds: float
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


def _print_table(ours: _Outcome, theirs: _Outcome) -> None:
    def times(label: str, mine: float, other: float) -> tuple[str, ...]:
        return label, _measure.duration(mine), _measure.duration(other), f"{other / mine:.1f}x"

    rows: list[tuple[object, ...]] = [
        ("", "vartrack", "Dynamo", "ratio"),
        ("graphs", ours.graphs, theirs.graphs, ""),
        ("nodes", ours.nodes, theirs.nodes, ""),
        ("guards", ours.guards, theirs.guards, ""),
        times("capture time", ours.capture_seconds, theirs.capture_seconds),
        times("cost of a call", ours.call_seconds, theirs.call_seconds),
        ("equal to eager", *("yes" if side.equals_eager else "NO" for side in (ours, theirs)), ""),
    ]
    print("", *("{:16}{:>10}{:>10}{:>8}".format(*row).rstrip() for row in rows), "", sep="\n")
    print("The times leave out the backend and the tensor maths. The two compilers count guards differently.")


def run(name: str | None, backend: str | None) -> int:
    torch.manual_seed(0)
    model = _load(name)
    try:
        through_backend = model if backend is None else vartrack.compile(model, backend=backend)
    except RuntimeError as error:
        raise CommandError(str(error).splitlines()[0]) from error
    weights = sum(parameter.numel() for parameter in model.parameters())
    print(f"{name or 'GPT-2 built from its config'}: {type(model).__name__}, {weights / 1e6:.1f}M parameters")
    with torch.no_grad():
        model(**_example_batch(model))  # Models import and cache things on their first call.
        print("Capturing with vartrack ...", flush=True)
        ours = _try(vartrack.compile, lambda: vartrack.stats().guards, model)
        print("Capturing with Dynamo ...", flush=True)
        _print_table(ours, _try(torch_compile, dynamo_metrics.guard_count, model))
        if backend is None:
            return 0 if ours.equals_eager else 1
        print(f"Compiling with vartrack and {backend} ...", flush=True)
        right = _equals_eager(through_backend, model)
        print(f"The result under {backend} {'equals' if right else 'DIFFERS FROM'} eager's.")
    return 0 if ours.equals_eager and right else 1
