"""A compiled module behaves as a module."""

import copy
import inspect
import io
import pickle
import sys

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import vartrack
from harness.backends import importable_backend
from harness.networks import Net

X = torch.linspace(-2, 2, 48).reshape(6, 8)


def test_attributes_parameters_and_modes_are_the_originals(backend):
    model = Net()
    fast = vartrack.compile(model, backend=backend)
    assert isinstance(fast, nn.Module) and fast._orig_mod is model
    assert list(map(id, fast.parameters())) == list(map(id, model.parameters()))
    assert fast.body is model.body and fast.width() == 16 and not hasattr(fast, "missing") and "width" in dir(fast)
    assert fast.eval() is fast and not (fast.training or model.training or model.body[1].training)
    fast.scale = 5
    assert model.scale == 5
    assert_close(fast(X), model(X))
    assert_close(fast.double()(X.double()), model(X.double()))
    del fast.scale
    assert not hasattr(model, "scale") and backend.runs == 2


def test_container_keeps_its_length_and_items(backend):
    layers = nn.Sequential(nn.ReLU(), nn.Tanh())
    fast = vartrack.compile(layers, backend=backend)
    assert (len(fast), fast[1], list(fast)) == (2, layers[1], list(layers))
    assert vartrack.compile(Net(), backend=backend)


def test_forward_has_the_signature_of_the_original_and_can_be_wrapped(backend):
    model = Net().eval()
    fast = vartrack.compile(model, backend=backend)
    assert inspect.signature(fast.forward) == inspect.signature(fast) == inspect.signature(model.forward)
    inner = fast.forward
    fast.forward = lambda x: -inner(x)
    assert_close(fast(X), -model(X))
    assert backend.runs == 1


def test_hook_runs_once_and_goes_with_its_handle(backend):
    model = Net().eval()
    fast, plain = vartrack.compile(model, backend=backend), model(X)
    with fast.register_forward_hook(lambda module, args, output: output + 1):
        assert_close(fast(X), plain + 1)
    assert_close(fast(X), plain)
    assert backend.runs == 2


def test_checkpoint_has_the_keys_of_torch_compile(backend):
    donor = Net().eval()
    saved = {f"_orig_mod.{key}": value for key, value in donor.state_dict().items()}
    fast = vartrack.compile(Net().eval(), backend=backend)
    fast.load_state_dict(saved)
    assert list(fast.state_dict()) == list(saved)
    assert_close(fast(X), donor(X))


def test_each_copy_owns_its_weights_and_is_compiled(graph_runs):
    model = Net().eval()
    fast, file = vartrack.compile(model, backend=importable_backend), io.BytesIO()
    expected = fast(X)
    torch.save(fast, file)
    file.seek(0)
    copies = copy.deepcopy(fast), pickle.loads(pickle.dumps(fast)), torch.load(file, weights_only=False)
    nn.init.zeros_(model.body[0].weight)
    assert_close([duplicate(X) for duplicate in copies], [expected] * 3)
    assert_close(fast(X), model(X))
    assert len(graph_runs) == 5


def test_equal_blocks_share_one_graph(backend):
    blocks = [Net().eval() for _ in range(10)]
    assert_close([vartrack.compile(block, backend=backend)(X) for block in blocks], [block(X) for block in blocks])
    assert (backend.graphs, backend.runs) == (1, 10)


def test_compiled_child_is_traced_through(backend):
    child = Net().eval()
    parent = nn.Sequential(vartrack.compile(child, backend=backend), nn.ReLU())
    assert_close(vartrack.compile(parent, backend=backend, fullgraph=True)(X), child(X).relu())
    assert backend.graphs == 1


def test_cache_hit_runs_no_python_frame_before_the_graph():
    fast, frames = vartrack.compile(nn.ReLU(), backend=lambda module, inputs: module.forward), []
    fast(X)
    sys.setprofile(lambda frame, event, argument: event == "call" and frames.append(frame.f_code.co_name))
    fast(X)
    sys.setprofile(None)
    assert frames[0] == "forward"


def test_libraries_recognise_it_as_torchs_compiled_module(backend):
    from torch._dynamo.eval_frame import OptimizedModule

    assert isinstance(vartrack.compile(Net(), backend=backend), OptimizedModule)


def test_other_methods_are_compiled_with_its_settings_as_lightning_does(backend):
    model = nn.Linear(2, 2)
    fast, x = vartrack.compile(model, backend=backend, fullgraph=True), torch.ones(2)
    expected = model(x).sum()
    model.forward = fast.dynamo_ctx(model.forward)
    assert_close(fast.dynamo_ctx(lambda x: model(x).sum())(x), expected)
    assert backend.runs == 1
    with pytest.raises(vartrack.Unsupported):
        fast.dynamo_ctx(lambda x: x.data_ptr())(x)
    vartrack.compile(model, **fast._compile_kwargs)(x)
    assert backend.runs == 2


def test_added_module_is_the_originals(backend):
    fast, x = vartrack.compile(nn.Sequential(nn.Tanh()), backend=backend), torch.ones(2)
    fast.add_module("last", nn.Sigmoid())
    assert_close(fast(x), x.tanh().sigmoid())
    fast.add_module("_orig_mod", nn.ReLU())
    assert_close(fast(x), x)
