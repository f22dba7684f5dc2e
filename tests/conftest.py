import pytest
import torch

from harness import fresh_state
from vartrack import _C

torch.set_num_threads(1)
_C.cross_check_guards(True)


@pytest.fixture(autouse=True)
def _fresh_state():
    with fresh_state():
        yield
