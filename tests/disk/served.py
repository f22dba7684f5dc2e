"""Runs graphs of many kinds against eager code, and prints what it took: `served.py [forward-only]`."""

import copy
import json
import sys

import torch
from torch import nn

import vartrack

started = []
sys.addaudithook(lambda event, args: started.append(args[0]) if event in ("subprocess.Popen", "os.fork") else None)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 8), nn.Linear(8, 8))

    def forward(self, x):
        return x + self.layers(x)


def check(function, *args, **settings):
    twins = copy.deepcopy(args)
    results = vartrack.compile(function, fullgraph=True, **settings)(*args)
    expected = function(*twins)
    for ours, eagers in zip((*results, *args), (*expected, *twins), strict=True):
        assert torch.allclose(ours, eagers, atol=1e-5)
    return results


def write_and_view(x):
    x.mul_(2)
    return x[1:].t(), x.cummax(0)[0]  # No native rule knows cummax.


torch.manual_seed(0)
net = nn.Sequential(*(Block() for _ in range(3)))
(y,) = check(lambda x: (net(x),), x := torch.rand(4, 8))
if sys.argv[1:] != ["forward-only"]:
    y.sum().backward()
    (expected,) = torch.autograd.grad(net(x).sum(), weight := net[0].layers[1].weight)
    assert torch.allclose(weight.grad, expected, atol=1e-5)
    assert check(write_and_view, x)[0]._base is x and x._version == 1
    for rows in (3, 5):
        check(lambda x: (torch.cat([x, x]).sum(1),), torch.rand(rows, 2), dynamic=True, options={"cpp.simdlen": 1})

compiler = [name for name in ("torch._inductor", "torch._dynamo", "sympy") if name in sys.modules]
stats, artifacts = vartrack.stats(), torch.compiler.save_cache_artifacts()
saved = len(artifacts[1].artifacts["inductor"]) if artifacts else 0
print(json.dumps([stats.cache_hits, stats.cache_misses, compiler + started, saved]))
