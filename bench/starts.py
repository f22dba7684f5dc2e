"""The whole wait for Inductor's first result, and the later rounds. Each sample is a new process.

Importing this module does not import vartrack, which a process must do on the clock.
"""

import functools
import importlib
import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from transformers import GPT2LMHeadModel, LlamaForCausalLM

from bench.workloads import make

PRETRAINED = "openai-community/gpt2"
STEADY_SECONDS, LEAST_ROUNDS = 3, 7

Compile = Callable[..., Any]
Round = Callable[[], torch.Tensor]


def _small_llama(layers: int) -> Callable[[], Callable[[Compile], Round]]:
    def build() -> Callable[[Compile], Round]:
        sizes = dict(hidden_size=32, intermediate_size=64, num_attention_heads=4, num_key_value_heads=2, vocab_size=128)
        return _inferring(make(LlamaForCausalLM, num_hidden_layers=layers, **sizes), torch.randint(128, (2, 16)))

    return build


def _inferring(model: Any, ids: torch.Tensor) -> Callable[[Compile], Round]:
    def prepare(compile: Compile) -> Round:
        run = compile(model.eval())
        return torch.no_grad()(lambda: run(ids).logits)

    return prepare


def _pretrained() -> Any:
    """Without dropout, since Inductor draws other random numbers than eager code."""
    return GPT2LMHeadModel.from_pretrained(PRETRAINED, attn_pdrop=0.0, embd_pdrop=0.0, resid_pdrop=0.0)


def _gpt2() -> Callable[[Compile], Round]:
    return _inferring(_pretrained(), torch.randint(1000, (1, 64)))


def _gpt2_by_block() -> Callable[[Compile], Round]:
    model = _pretrained()

    def each_block(compile: Compile) -> Compile:
        for block in model.transformer.h:
            block.forward = compile(block.forward)
        return lambda whole: whole

    prepare = _inferring(model, torch.randint(1000, (1, 64)))
    return lambda compile: prepare(each_block(compile) if compile is torch.compile else compile)


def _gpt2_training(compiles_step: bool) -> Callable[[], Callable[[Compile], Round]]:
    def build() -> Callable[[Compile], Round]:
        model, ids = _pretrained().train(), torch.randint(1000, (1, 128))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.0)  # So every round gives the same loss.

        def step(run: Any) -> torch.Tensor:
            optimizer.zero_grad()
            loss: torch.Tensor = run(ids, labels=ids).loss
            loss.backward()
            optimizer.step()
            return loss

        def prepare(compile: Compile) -> Round:
            run_step, run = (compile(step), model) if compiles_step else (step, compile(model))
            return lambda: run_step(run)

        return prepare

    return build


class Subject(NamedTuple):
    build: Callable[[], Callable[[Compile], Round]]
    figures: tuple[str, ...]


_WAITS = "cold wait", "warm wait", "later round"
SUBJECTS = {
    "small llama": Subject(_small_llama(16), _WAITS),
    "llama, 8 layers": Subject(_small_llama(8), ("cold wait",)),
    "llama, 80 layers": Subject(_small_llama(80), ("cold wait",)),
    "gpt2": Subject(_gpt2, _WAITS),
    "gpt2 block by block": Subject(_gpt2_by_block, ("cold wait",)),
    "gpt2 training": Subject(_gpt2_training(False), (*_WAITS, "peak of a round")),
    "gpt2 whole step": Subject(_gpt2_training(True), ("cold wait", "later round", "peak of a round")),
}


def _seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def _peak_bytes(play: Round) -> int:
    """Of the tensors that rounds make. It takes two, since the profiler sees none go that it has not seen come."""
    with torch.profiler.profile(profile_memory=True) as profile:
        play()
        play()
    recorded: Any = profile.profiler
    events = sorted(recorded.kineto_results.events(), key=lambda event: event.start_ns())
    return int(max(itertools.accumulate(event.nbytes() for event in events if event.name() == "[memory]")))


def _sample_here(name: str, module: str, figures: list[str]) -> dict[str, float]:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    prepare = SUBJECTS[name].build()
    expected = prepare(lambda target: target)().detach()
    start = time.perf_counter()
    play = prepare(importlib.import_module(module).compile)
    first = play()
    found = {"wait": time.perf_counter() - start}
    torch.testing.assert_close(first.detach(), expected, rtol=1e-3, atol=1e-3)
    if "later round" in figures:
        play()
        rounds: list[float] = []
        while len(rounds) < LEAST_ROUNDS or sum(rounds) < STEADY_SECONDS:
            rounds.append(_seconds(play))
        found["later round"] = statistics.median(rounds)
    return found | ({"peak of a round": _peak_bytes(play)} if "peak of a round" in figures else {})


@functools.cache
def _caches_of(module: str) -> Any:
    from vartrack._fresh_caches import FreshCaches

    caches = FreshCaches()
    caches.prime(module)
    return caches


def measure(name: str, compiler: str) -> dict[str, float]:
    """One sample of each figure, from a cold process and the warm one after it."""
    wanted, module = SUBJECTS[name].figures, {"dynamo": "torch"}.get(compiler, compiler)
    caches = _caches_of(module)
    caches.forget()
    found = caches.run("-m", __name__, name, module, *wanted)
    found["cold wait"] = found["wait"]
    if "warm wait" in wanted:
        found["warm wait"] = caches.run("-m", __name__, name, module)["wait"]
    return {figure: found[figure] for figure in wanted}


if __name__ == "__main__":
    print(json.dumps(_sample_here(sys.argv[1], sys.argv[2], sys.argv[3:])))
