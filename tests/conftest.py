import ctypes
import os
import tempfile

import pytest
import torch

from harness import backends, devices, fresh_state
from vartrack import _C

# Each run starts with an empty cache, and leaves the user's alone.
_cache = tempfile.TemporaryDirectory(prefix="vartrack-cache-")
os.environ["VARTRACK_CACHE_DIR"] = _cache.name

torch.set_num_threads(1)
_C.audit(True)
if devices.IS_MOCK:  # cuDNN has a driver's runtime of its own, which the mock cannot replace.
    torch.backends.cudnn.enabled = False
    torch.backends.cuda.enable_cudnn_sdp(False)


def pytest_generate_tests(metafunc):
    """Each test of programs and of behaviour runs with its graphs unchanged, and again through AOTAutograd."""
    if metafunc.definition.path.parent.name in ("behaviour", "programs"):
        names = os.environ.get("VARTRACK_TEST_BACKEND", "unchanged aot_eager").split()
        if not metafunc.definition.get_closest_marker("runs_once"):
            metafunc.parametrize("torch_backend", names, indirect=True)


@pytest.fixture(autouse=True)
def torch_backend(request, monkeypatch):
    """The name of the backend that each `CountingBackend` hands its graphs to, or None."""
    name = getattr(request, "param", "unchanged")
    monkeypatch.setattr(backends, "under_test", None if name == "unchanged" else name)
    return backends.under_test


def _remove_frame_hook():
    """Once Dynamo has raised, it leaves its hook set for good, and vartrack then captures nothing below CPython."""
    api = ctypes.pythonapi
    interpreter = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyInterpreterState_Get", api))()
    api._PyInterpreterState_SetEvalFrameFunc(ctypes.c_void_p(interpreter), api._PyEval_EvalFrameDefault)


@pytest.fixture(autouse=True)
def _fresh_state():
    _remove_frame_hook()
    with fresh_state():
        yield
