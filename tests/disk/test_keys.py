"""Whatever could change the compiled code changes its key. Nothing is compiled here."""

import contextlib
import functools
import random

import pytest
import torch
import torch._functorch.config
import torch._inductor.config
from torch.nn.attention import SDPBackend, sdpa_kernel

import vartrack
from harness.settings import changed
from vartrack._backends import inductor, job
from vartrack._disk import surroundings

_library = torch.library.Library("keyed", "DEF")
_library.define("grow(Tensor x) -> Tensor")
_library.impl("grow", lambda x: x.repeat(1, FAKE["times"]), "CPU")
torch.library.register_fake("keyed::grow", lambda x: x.new_empty(x.shape[0], x.shape[1] * FAKE["times"]), lib=_library)
FAKE = {"times": 1}
MATMUL = torch.backends.mkldnn.matmul


@contextlib.contextmanager
def patched(method, *args):
    with pytest.MonkeyPatch.context() as patch:
        getattr(patch, method)(*args)
        yield


# Each changes one argument of parts_of(), or else is a context for it.
CHANGES = {
    "operator": dict(unary=torch.cos),
    "constant": dict(constant=3),
    "a float for an int": dict(constant=2.0),
    "zero": dict(constant=0.0),
    "negative zero": dict(constant=-0.0),
    "keyword": dict(dim=1),
    "operands": dict(swaps=True),
    "outputs": dict(gives_both=True),
    "size": dict(make=lambda: torch.ones(5, 5)),
    "strides": dict(make=lambda: torch.ones(4, 4).t()),
    "alignment": dict(make=lambda: torch.ones(17)[1:].view(4, 4)),
    "dtype": dict(make=lambda: torch.ones(4, 4, dtype=torch.float64)),
    "requires grad": dict(make=lambda: torch.ones(4, 4, requires_grad=True)),
    "aliasing": dict(overlaps=True),
    "varying sizes": dict(dynamic=True),
    "option": dict(options={"epilogue_fusion": False}),
    "mode": dict(mode="max-autotune-no-cudagraphs"),
    "fake rule": lambda: patched("setitem", FAKE, "times", 2),
    "grad": torch.no_grad,
    "inference": torch.inference_mode,
    "autocast": lambda: torch.autocast("cpu"),
    "autocast's dtype": lambda: torch.autocast("cpu", torch.float16),
    "attention": lambda: sdpa_kernel(SDPBackend.MATH),
    "threads": lambda: changed(torch.get_num_threads, torch.set_num_threads, 2),
    "determinism": lambda: changed(bool, torch._C._set_deterministic_algorithms, True),
    "oneDNN": lambda: changed(torch._C._get_mkldnn_enabled, torch._C._set_mkldnn_enabled, False),
    "precision": lambda: changed(
        lambda: MATMUL.fp32_precision, functools.partial(setattr, MATMUL, "fp32_precision"), "bf16"
    ),
    "Inductor": lambda: torch._inductor.config.patch({"cpp.simdlen": 1}),
    "a list of Inductor's": lambda: torch._inductor.config.patch(post_grad_fusion_options={"batch_aten_add": {}}),
    "AOTAutograd": lambda: torch._functorch.config.patch(cse=False),
    "tag": lambda: torch.compiler.config.patch(cache_key_tag="other"),
    "variable": lambda: patched("setenv", "TORCHINDUCTOR_MEMORY_PLANNING", "1"),
    "torch": lambda: patched("setattr", torch.version, "git_version", "other"),
    "vartrack": lambda: patched("setattr", vartrack._C, "__file__", __file__),
    "machine": lambda: patched("setattr", surroundings.platform, "machine", lambda: "other"),
}


def parts_of(
    unary=torch.sin,
    constant=2,
    dim=0,
    swaps=False,
    gives_both=False,
    make=lambda: torch.ones(4, 4),
    overlaps=False,
    **settings,
):
    def f(x, y, written):
        written.add_(1)
        a, b = unary(x).softmax(dim) * constant, torch.ops.keyed.grow(y + 1)[:, :4].sum()
        heads = y[None, None]
        result = (b - a if swaps else a - b), torch.nn.functional.scaled_dot_product_attention(heads, heads, heads)
        return (result, a) if gives_both else result

    found = []

    def note_keys(self):
        found.extend(unit.shelf and unit.shelf.parts for unit in self.units)
        raise inductor.Ineligible

    for memo in (surroundings._torch_build, surroundings._own_build, surroundings._machine):
        memo.cache_clear()
    vartrack.reset()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(job.Job, "run", note_keys)
        patch.setattr(inductor.Inductor, "__call__", lambda self, module, inputs, **settings: module.forward)
        y = torch.ones(4, 4)
        vartrack.compile(f, fullgraph=True, **settings)(make(), y, y[0] if overlaps else torch.ones(4))
    (parts,) = found
    return parts


def parts_with(*names):
    arguments = {}
    with contextlib.ExitStack() as stack:
        for change in map(CHANGES.get, names):
            arguments.update(change) if isinstance(change, dict) else stack.enter_context(change())
        return parts_of(**arguments)


@pytest.fixture(scope="module")
def variants():
    found = {name: parts_with(name) for name in CHANGES}
    return found | {"nothing": parts_of()}


def collisions(variants, without=None):
    keys = [repr({name: part for name, part in parts.items() if name != without}) for parts in variants.values()]
    return [name for name, key in zip(variants, keys, strict=True) if keys.count(key) > 1]


def test_each_change_gives_a_key_of_its_own(variants):
    assert not collisions(variants)
    assert parts_of() == variants["nothing"]


def test_each_part_of_the_key_is_needed(variants):
    """Bar the card's, which tests/gpu has, and the inputs', which also show in what is computed from them."""
    needless = {part for part in variants["nothing"] if not collisions(variants, without=part)}
    assert needless <= {"the accelerator", "the inputs"}
    assert variants["size"]["the inputs"] != variants["nothing"]["the inputs"]


@pytest.mark.parametrize("seed", range(12))
def test_a_change_shows_whatever_else_has_changed(seed):
    independent = "operator constant keyword strides option fake_rule autocast threads Inductor variable torch aliasing"
    *others, last = random.Random(seed).sample([name.replace("_", " ") for name in independent.split()], 4)
    assert parts_with(*others, last) != parts_with(*others) == parts_with(*others)


def test_names_and_idle_settings_change_nothing(variants, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", "/elsewhere")
    with torch._inductor.config.patch(compile_threads=7, epilogue_fusion=torch._inductor.config.epilogue_fusion):
        assert parts_of(unary=lambda renamed: torch.sin(renamed)) == variants["nothing"]


def test_code_that_no_key_describes_is_not_stored():
    @torch.library.custom_op("keyed::double", mutates_args=())
    def double(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    double.register_fake(torch.empty_like)
    double.register_autograd(lambda context, gradient: gradient * 2)
    opaque = torch.compiler.allow_in_graph(lambda x: x * 2)
    assert parts_of(unary=double) is not None
    assert parts_of(unary=double, make=CHANGES["requires grad"]["make"]) is None
    assert parts_of(unary=opaque) is None
