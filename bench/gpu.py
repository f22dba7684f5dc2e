"""Measure vartrack beside torch.compile on a GPU, with models of real width. A ratio is torch.compile's cost over ours.

Each wait is that of a new process, from the call of `compile` to the first result, with the compiler's imports. The
cold one starts from empty caches, and the warm one from what that has left.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import BertForMaskedLM, GPT2LMHeadModel, LlamaForCausalLM, StaticCache

from bench.workloads import make

STEPS_BEFORE_STEADY = 5
STEADY_STEPS = 30
LLAMA_1B = dict(
    hidden_size=2048, intermediate_size=8192, num_attention_heads=32, num_key_value_heads=8, vocab_size=128256
)


class Job(NamedTuple):
    target: Callable[..., Any]
    step: Callable[[Callable[..., Any]], Tensor]  # Takes the target or its compiled form.
    mode: str | None = None


def _tokens(rows: int, length: int) -> Tensor:
    return torch.randint(1000, (rows, length), device="cuda")


def _on_device(kind: Any, **config: Any) -> Any:
    with torch.device("cuda"):
        return make(kind, **config)


def bert_inference(layers: int | None) -> Job:
    model, ids = _on_device(BertForMaskedLM, num_hidden_layers=layers or 12).eval().bfloat16(), _tokens(8, 128)
    return Job(model, torch.no_grad()(lambda run: run(ids).logits))


def llama_decode(layers: int | None) -> Job:
    model = _on_device(LlamaForCausalLM, num_hidden_layers=layers or 16, **LLAMA_1B).eval().bfloat16()
    cache, token = StaticCache(config=model.config, max_cache_len=512), _tokens(1, 1)
    with torch.no_grad():
        model(_tokens(1, 64), past_key_values=cache)
    return Job(model, torch.no_grad()(lambda run: run(token, past_key_values=cache).logits), "reduce-overhead")


def gpt2_training(layers: int | None) -> Job:
    model, ids = _on_device(GPT2LMHeadModel, n_layer=layers or 12, use_cache=False).train(), _tokens(8, 512)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)

    def step(run: Callable[..., Any]) -> Tensor:
        optimizer.zero_grad()
        with torch.autocast("cuda", dtype=torch.bfloat16):
            loss: Tensor = run(ids, labels=ids).loss
        loss.backward()
        optimizer.step()
        return loss

    return Job(model, step)


WORKLOADS = {make_job.__name__: make_job for make_job in (bert_inference, llama_decode, gpt2_training)}


def _timed(action: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    action()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def _measure_here(name: str, compiler: str, layers: int | None) -> dict[str, float]:
    torch.manual_seed(0)
    job = WORKLOADS[name](layers)
    job.step(job.target)  # Starts the driver and its libraries, which is no part of either wait.
    compiled = []

    def first_step() -> None:
        compiled.append(__import__(compiler).compile(job.target, mode=job.mode))
        job.step(compiled[0])

    wait = _timed(first_step)
    steps = [_timed(lambda: job.step(compiled[0])) for _ in range(STEPS_BEFORE_STEADY + STEADY_STEPS)]
    return {"wait": wait, "step": statistics.median(steps[STEPS_BEFORE_STEADY:])}


def _measure(name: str, compiler: str, layers: int | None) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as caches:
        folders = {
            each: f"{caches}/{each}" for each in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "VARTRACK_CACHE_DIR")
        }
        command = [sys.executable, "-m", "bench.gpu", name, "--child", compiler, f"--layers={layers or 0}"]
        cold, warm = (
            json.loads(subprocess.check_output(command, env=os.environ | folders).splitlines()[-1]) for _ in range(2)
        )
    return {"cold wait": cold["wait"], "warm wait": warm["wait"], "steady step": warm["step"]}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--layers", type=int, help="in place of the model's own depth")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a GPU, and torch finds none.")
    if options.child:
        print(json.dumps(_measure_here(options.workload, options.child, options.layers)))
        return
    from bench import results, rows  # They import vartrack, which a child must do on the clock.

    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}", results.text_line(rows.HEADINGS), sep="\n")
    ours, theirs = (_measure(options.workload, compiler, options.layers) for compiler in ("vartrack", "torch"))
    for figure in ours:
        print(results.text_line(rows.Row("gpu", options.workload, figure, [ours[figure]], [theirs[figure]]).cells()))


if __name__ == "__main__":
    main()
