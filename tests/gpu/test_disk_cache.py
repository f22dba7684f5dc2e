"""A warm process launches the Triton kernels that the cold one did, in the same way, with no compiler imported."""

import json

from harness.devices import needs_cuda
from harness.processes import run_python

pytestmark = needs_cuda

SCRIPT = """
import json, sys, torch, vartrack
from torch import nn
from harness.devices import assert_agree

launches, driver = [], torch._C._StaticCudaLauncher

class Recording:
    def __getattr__(self, name):
        return getattr(driver, name)

    def _launch_kernel(self, function, *given):
        *fixed, args, stream = given
        launches.append([*fixed, [[*a.shape] if torch.is_tensor(a) else a for a in args]])
        driver._launch_kernel(function, *given)

torch._C._StaticCudaLauncher = Recording()
vars(torch._C).pop("_FastCudaLauncher", None)

def block():
    return nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.Linear(8, 8), nn.GELU(), nn.Linear(8, 8))

def bump(x):
    return x.add_(1).sum()

torch.manual_seed(0)
net = nn.Sequential(block(), block(), block()).cuda()
fast, fast_bump = vartrack.compile(net, dynamic=True), vartrack.compile(bump)
for rows in (4, 700):
    launches.clear()
    x = torch.ones(rows, 8, device="cuda", requires_grad=True)
    assert_agree(*(torch.autograd.grad(run(x).square().sum(), x) for run in (fast, net)))
    first, second = (torch.ones(65, device="cuda")[rows // 700 :][:64] for _ in range(2))  # Then not aligned.
    assert_agree((fast_bump(first), first), (bump(second), second))
loaded = [name for name in ("torch._inductor", "torch._dynamo", "triton", "sympy") if name in sys.modules]
print(json.dumps([vartrack.stats().cache_misses, loaded, launches]))
"""


def test_a_warm_process_launches_the_same(tmp_path):
    cold, warm = (json.loads(run_python("-c", SCRIPT, VARTRACK_CACHE_DIR=str(tmp_path)).stdout) for _ in range(2))
    assert cold[0] > 0 and len(cold[2]) > 6
    assert warm == [0, [], cold[2]]
