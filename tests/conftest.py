import pytest
import torch

from harness import fresh_state

torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _fresh_state():
    with fresh_state():
        yield
