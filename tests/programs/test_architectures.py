"""Architectures beyond the benchmark's are captured whole, equal eager, and need no FakeTensor."""

import pytest

from bench import architectures
from vartrack import _C


@pytest.mark.parametrize("name", ["bloom", "gemma3", "bart", "swin", "wav2vec2", "clip"])
def test_architecture_is_captured_whole_by_native_rules(name):
    native, fallback = _C.inference_counts()
    assert architectures.problem(name) == ""
    assert _C.inference_counts()[0] > native and _C.inference_counts()[1] == fallback
