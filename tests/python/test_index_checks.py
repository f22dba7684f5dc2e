"""Under Inductor, with several threads, a bad index raises what it raises in eager code."""

import pytest
import torch
import torch.nn.functional as F
from torch._higher_order_ops import map as map_rows

import vartrack

ROWS = 512

LOOKUPS = {
    "embedding": lambda table, ids: F.embedding(ids, table) * 2,
    "subscript": lambda table, ids: table[ids] * 2,
    "index_select": lambda table, ids: table.index_select(0, ids) * 2,
    "cross entropy": lambda table, ids: F.cross_entropy(table.T[:1].expand(ROWS, -1), ids, reduction="none"),
    "assert": lambda table, ids: (torch._assert((table.exp().sum(1) * ids).min() >= 0, "negative"), table.sin())[1],
    "in a loop": lambda table, ids: map_rows(lambda half: table.index_select(0, half) * 2, ids.view(2, -1)),
    "store": lambda table, ids: table.index_copy_(0, ids, torch.ones(ROWS, 256))[-1] + 1,
}


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def outcome(function, first):
    table, ids = torch.arange(ROWS * 256.0).view(ROWS, 256) / 1e5, torch.arange(ROWS)
    ids[0] = first
    try:
        result = function(table, ids)
    except (AssertionError, IndexError, RuntimeError) as error:
        return {repr(error): table[0]}
    return {"result": result}


@pytest.mark.filterwarnings("error:vartrack")
@pytest.mark.parametrize("name", LOOKUPS)
def test_index_is_refused_or_counted_from_the_end_as_in_eager(name, two_threads):
    fast = vartrack.compile(LOOKUPS[name], fullgraph=True, dynamic=name == "subscript")
    for first in 0, -1, -ROWS - 1, ROWS:
        torch.testing.assert_close(outcome(fast, first), outcome(LOOKUPS[name], first))


def test_users_own_pass_still_runs():
    seen = []
    options = {"post_grad_custom_post_pass": lambda graph: seen.append(len(graph.nodes))}
    fast = vartrack.compile(LOOKUPS["embedding"], options=options)
    torch.testing.assert_close(outcome(fast, -1), outcome(LOOKUPS["embedding"], -1))
    assert len(seen) == 1
