"""More transformers architectures, tiny and shallow: how widely capture and the native shape rules reach.

`python -m bench.architectures [NAME ...]` compiles each, compares it with eager, and prints the share of its
operator calls that native rules answered.
"""

import collections
import dataclasses
import sys
from collections.abc import Callable
from typing import Any

import torch
import transformers

import vartrack
from bench.jobs import Batch, Job, difference, inference
from bench.workloads import DECODER, ENCODER, SPECIAL_TOKENS, VOCAB, images, make, text, tokens
from vartrack import _C

IMAGE_TOKEN = 2


@dataclasses.dataclass(frozen=True)
class Architecture:
    model: str  # A class of transformers, imported only when it is built.
    inputs: Callable[[], Batch]
    config: dict[str, Any]
    whole: bool = True


def translation() -> Batch:
    return dict(text(), decoder_input_ids=tokens(8))


def captioned_images() -> Batch:
    return text() | images()


def image_prompt() -> Batch:
    batch = captioned_images()
    batch["input_ids"][:, 1:5] = IMAGE_TOKEN
    return batch


def waveform() -> Batch:
    return dict(input_values=torch.randn(2, 400))


def spectrogram() -> Batch:
    return dict(input_values=torch.randn(2, 32, 32))


TEXT = dict(ENCODER, num_hidden_layers=2, vocab_size=VOCAB, **SPECIAL_TOKENS)
CAUSAL = TEXT | DECODER
WINDOWED = dict(CAUSAL, head_dim=8, sliding_window=8)
EXPERTS = dict(CAUSAL, num_experts_per_tok=2)
VISION = dict(ENCODER, num_hidden_layers=2, image_size=32, patch_size=16)
SPEECH = dict(TEXT, conv_dim=(8, 8), conv_stride=(5, 2), conv_kernel=(10, 3), num_conv_pos_embeddings=16)
SEQ2SEQ = dict(d_model=32, vocab_size=VOCAB, decoder_start_token_id=1, **SPECIAL_TOKENS) | {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in dict(layers=2, attention_heads=4, ffn_dim=64).items()
}
STAGES = dict(hidden_sizes=[8, 16], depths=[1, 2])

ARCHITECTURES = {
    "albert": Architecture("AlbertForMaskedLM", text, dict(TEXT, embedding_size=16)),
    "deberta": Architecture(
        "DebertaV2ForMaskedLM",
        text,
        dict(TEXT, relative_attention=True, position_buckets=8, pos_att_type=["p2c", "c2p"]),
    ),
    "distilbert": Architecture(
        "DistilBertForMaskedLM", text, dict(vocab_size=VOCAB, dim=32, n_layers=2, n_heads=4, hidden_dim=64)
    ),
    "modernbert": Architecture(
        "ModernBertForMaskedLM", text, dict(TEXT, local_attention=8, cls_token_id=1, sep_token_id=2)
    ),
    "mpnet": Architecture("MPNetModel", text, TEXT),
    "roberta": Architecture("RobertaForSequenceClassification", text, TEXT),
    "bloom": Architecture("BloomForCausalLM", text, dict(vocab_size=VOCAB, hidden_size=32, n_layer=2, n_head=4)),
    "falcon": Architecture("FalconForCausalLM", text, TEXT),
    "gemma2": Architecture("Gemma2ForCausalLM", text, WINDOWED),
    "gemma3": Architecture("Gemma3ForCausalLM", text, WINDOWED),
    "gpt_neox": Architecture("GPTNeoXForCausalLM", text, TEXT),
    "gptj": Architecture("GPTJForCausalLM", text, dict(TEXT, rotary_dim=4, n_positions=64)),
    "mamba": Architecture(
        "MambaForCausalLM", text, dict(vocab_size=VOCAB, hidden_size=16, state_size=4, num_hidden_layers=2)
    ),
    "mistral": Architecture("MistralForCausalLM", text, WINDOWED),
    "opt": Architecture("OPTForCausalLM", text, dict(TEXT, ffn_dim=64, word_embed_proj_dim=32)),
    "phi3": Architecture("Phi3ForCausalLM", text, CAUSAL),
    "qwen3": Architecture("Qwen3ForCausalLM", text, dict(CAUSAL, head_dim=8)),
    "mixtral": Architecture("MixtralForCausalLM", text, dict(EXPERTS, num_local_experts=4)),
    "qwen2_moe": Architecture(
        "Qwen2MoeForCausalLM",
        text,
        dict(EXPERTS, num_experts=4, moe_intermediate_size=16, shared_expert_intermediate_size=16),
    ),
    "bart": Architecture("BartForConditionalGeneration", translation, SEQ2SEQ),
    "m2m_100": Architecture("M2M100ForConditionalGeneration", translation, SEQ2SEQ),
    "pegasus": Architecture("PegasusForConditionalGeneration", translation, SEQ2SEQ),
    "beit": Architecture("BeitForImageClassification", images, dict(VISION, use_relative_position_bias=True)),
    "convnext": Architecture("ConvNextForImageClassification", images, dict(STAGES, num_stages=2)),
    "dinov2": Architecture("Dinov2Model", images, dict(VISION, image_size=64)),
    "mobilenet_v2": Architecture(
        "MobileNetV2ForImageClassification", images, dict(depth_multiplier=0.25, initializer_range=0.5)
    ),
    "segformer": Architecture(
        "SegformerForSemanticSegmentation", images, dict(STAGES, num_encoder_blocks=2, decoder_hidden_size=16)
    ),
    "swin": Architecture(
        "SwinForImageClassification",
        images,
        dict(image_size=32, embed_dim=8, depths=[2, 2], num_heads=[2, 2], window_size=4),
    ),
    "ast": Architecture("ASTForAudioClassification", spectrogram, dict(VISION, max_length=32, num_mel_bins=32)),
    "hubert": Architecture("HubertModel", waveform, SPEECH),
    "wav2vec2": Architecture("Wav2Vec2ForCTC", waveform, SPEECH),
    "wavlm": Architecture("WavLMModel", waveform, SPEECH),
    "clip": Architecture(
        "CLIPModel", captioned_images, dict(text_config=TEXT, vision_config=VISION, projection_dim=16)
    ),
    "llava": Architecture(
        "LlavaForConditionalGeneration",
        image_prompt,
        dict(text_config=CAUSAL, vision_config=VISION, image_token_index=IMAGE_TOKEN),
        whole=False,  # It formats a tensor into the message of a check.
    ),
    "siglip": Architecture("SiglipModel", captioned_images, dict(text_config=TEXT, vision_config=VISION)),
}


def build(name: str) -> Job:
    """The architecture named, with the same weights each time."""
    torch.manual_seed(0)
    architecture = ARCHITECTURES[name]
    return inference(make(getattr(transformers, architecture.model), **architecture.config), architecture.inputs)


def problem(name: str) -> str:
    """Why the architecture differs from eager or breaks where it should not; empty if it does neither."""
    eager, job = build(name), build(name)
    expected = [eager.play(eager.target, seed) for seed in range(2)]
    # Some models take a lock on their first call, to install their hooks.
    job.play(job.target, 0)
    compiled = vartrack.compile(job.target, backend="eager", fullgraph=ARCHITECTURES[name].whole)
    try:
        differences = [difference(wanted, job.play(compiled, seed)) for seed, wanted in enumerate(expected)]
    except vartrack.Unsupported as error:
        lines = str(error).splitlines()
        return "\n".join([lines[0], *lines[1:][-3:]])
    return next(filter(None, differences), "")


def native_share() -> float:
    """The share of all architectures' operator calls that native rules answer. Raises unless each equals eager."""
    native_before, fallback_before = _C.inference_counts()
    for name in ARCHITECTURES:
        if found := problem(name):
            raise AssertionError(f"{name}: {found}")
    native_after, fallback_after = _C.inference_counts()
    native = native_after - native_before
    return native / (native + sum(fallback_after.values()) - sum(fallback_before.values()))


def main(names: list[str]) -> int:
    failures = 0
    for name in names or ARCHITECTURES:
        found = problem(name)
        failures += bool(found)
        print(f"{name:14}{found or ('ok' if ARCHITECTURES[name].whole else 'ok, with graph breaks')}", flush=True)
    native, by_operator = _C.inference_counts()
    fallback = collections.Counter(by_operator)
    print(f"Native rules answered {native / (native + fallback.total()):.2%} of {native + fallback.total()} calls.")
    for operator, count in fallback.most_common():
        print(f"{count:6} {operator}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
