"""Real model code at real depth and tiny width: the Python structure counts, the tensor maths does not.

Every model class is imported at the top, so that no import is timed.
"""

import dataclasses
import os
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from transformers import (
    BertForMaskedLM,
    BertForSequenceClassification,
    GPT2LMHeadModel,
    LlamaForCausalLM,
    MixtralForCausalLM,
    ResNetForImageClassification,
    T5ForConditionalGeneration,
    ViTForImageClassification,
    WhisperForConditionalGeneration,
)

from bench.jobs import Batch, Job, decoding, inference, serving, stepping, training
from bench.tower import Tower

VOCAB = 128
ENCODER = dict(hidden_size=32, intermediate_size=64, num_attention_heads=4)
DECODER = dict(ENCODER, num_key_value_heads=2, vocab_size=VOCAB)
SPECIAL_TOKENS = dict(pad_token_id=0, bos_token_id=1, eos_token_id=2)

WORKLOADS: dict[str, Callable[[], Job]] = {}


def workload(make_job: Callable[[], Job]) -> Callable[[], Job]:
    WORKLOADS[make_job.__name__] = make_job
    return make_job


def build(name: str) -> Job:
    """The workload named, with the same weights each time."""
    torch.manual_seed(0)
    return WORKLOADS[name]()


def make(model: Any, **config: Any) -> Any:
    """A transformers model with random weights."""
    return model(model.config_class(**config))


def tokens(length: int = 16, rows: int = 2) -> Tensor:
    return torch.randint(3, VOCAB, (rows, length))


def text(length: int = 16, rows: int = 2) -> Batch:
    """What a tokenizer returns: the last row is padded, by a random amount."""
    mask = torch.ones(rows, length, dtype=torch.long)
    mask[-1, int(torch.randint(length // 2, length, ())) :] = 0
    return dict(input_ids=tokens(length, rows), attention_mask=mask)


def images(side: int = 32, rows: int = 2) -> Batch:
    return dict(pixel_values=torch.randn(rows, 3, side, side))


def _gpt2() -> Any:
    return make(GPT2LMHeadModel, n_layer=12, n_embd=32, n_head=4, n_positions=64, vocab_size=VOCAB, **SPECIAL_TOKENS)


def _llama() -> Any:
    return make(LlamaForCausalLM, num_hidden_layers=16, **DECODER)


def _bert(head: Any) -> Any:
    return make(head, num_hidden_layers=12, vocab_size=VOCAB, **ENCODER)


def _resnet50() -> Any:
    shape = dict(layer_type="bottleneck", depths=[3, 4, 6, 3], embedding_size=8, hidden_sizes=[16, 16, 32, 32])
    return make(ResNetForImageClassification, num_labels=10, **shape)


@workload
def gpt2() -> Job:
    return inference(_gpt2(), lambda: dict(input_ids=tokens(), use_cache=False))


@workload
def bert() -> Job:
    return inference(_bert(BertForMaskedLM), text)


@workload
def llama() -> Job:
    return inference(_llama(), lambda: dict(text(), use_cache=True))


@workload
def t5() -> Job:
    model = make(T5ForConditionalGeneration, num_layers=6, d_model=32, d_kv=8, d_ff=64, num_heads=4, vocab_size=VOCAB)
    return inference(model, lambda: dict(text(), decoder_input_ids=tokens(8)))


@workload
def vit() -> Job:
    model = make(ViTForImageClassification, num_hidden_layers=12, image_size=32, patch_size=8, **ENCODER)
    return inference(model, images)


@workload
def resnet50() -> Job:
    return inference(_resnet50(), images)


@workload
def whisper() -> Job:
    sizes = dict(layers=6, attention_heads=4, ffn_dim=64)
    config = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    config |= dict(SPECIAL_TOKENS, d_model=32, num_mel_bins=8, max_source_positions=16, decoder_start_token_id=1)
    model = make(WhisperForConditionalGeneration, vocab_size=VOCAB, **config)
    return inference(model, lambda: dict(input_features=torch.randn(2, 8, 32), decoder_input_ids=tokens(8)))


@workload
def transformer_encoder() -> Job:
    layer = nn.TransformerEncoderLayer(32, nhead=4, dim_feedforward=64)
    model = nn.TransformerEncoder(layer, num_layers=12, enable_nested_tensor=False)
    return inference(
        model, lambda: dict(src=torch.randn(16, 2, 32), src_key_padding_mask=text()["attention_mask"] == 0)
    )


@workload
def object_heavy() -> Job:
    model = Tower(depth=24)
    job = inference(model, lambda: dict(features=torch.randn(2, 16)))
    return dataclasses.replace(job, state=lambda: (model.state_dict(), model.taps))


@workload
def gpt2_train() -> Job:
    return training(_gpt2(), lambda: dict(text(), labels=tokens()))


@workload
def resnet50_train() -> Job:
    return training(_resnet50(), lambda: dict(images(64), labels=torch.randint(10, (2,))))


@workload
def adamw_step() -> Job:
    layers = [nn.Linear(8, 8 + index % 4) for index in range(50)]
    groups: list[dict[str, Any]] = [
        dict(params=[x.weight for x in layers]),
        dict(params=[x.bias for x in layers], weight_decay=0.0),
    ]
    return stepping(torch.optim.AdamW(groups, lr=0.01, weight_decay=0.1))


@workload
def llama_decode() -> Job:
    return decoding(_llama(), lambda: tokens(6))


@workload
def bert_lengths() -> Job:
    lengths = 12, 7, 31, 16, 9, 48, 20, 5, 64, 27
    return serving(_bert(BertForSequenceClassification), lambda: [text(length) for length in lengths])


@workload
def llama_dtensor() -> Job:
    """Tensor parallelism, in a group of one process."""
    if not dist.is_initialized():
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)  # type: ignore[attr-defined]
    model, mesh = make(LlamaForCausalLM, num_hidden_layers=8, **DECODER), init_device_mesh("cpu", (1,))
    for name, module in list(model.named_modules()):
        if name.endswith("_proj"):
            parallelize_module(
                module, mesh, RowwiseParallel() if name.endswith(("o_proj", "down_proj")) else ColwiseParallel()
            )
    return dataclasses.replace(inference(model, lambda: dict(text(), use_cache=False)), state=tuple)


@workload
def mixtral() -> Job:
    """With the loop over the experts that the router has chosen."""
    experts = dict(num_local_experts=8, num_experts_per_tok=2, experts_implementation="eager")
    model = make(MixtralForCausalLM, num_hidden_layers=4, **experts, **DECODER)
    return inference(model, lambda: dict(text(), use_cache=False))


@workload
def dlrm_train() -> Job:
    # Importing torchrec takes seconds, which the other workloads need not pay. Building a job is not timed.
    from examples import dlrm

    model = dlrm.DLRM()

    def drive(run: Callable[..., Any], batches: list[dlrm.Batch]) -> list[float]:
        return dlrm.train(model, run, batches)

    return Job(model, lambda: [dlrm.random_batch() for _ in range(8)], drive, model.state_dict, replayable=False)
