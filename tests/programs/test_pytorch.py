"""Features of PyTorch itself that real code uses inside compiled functions."""

import gc

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils import parametrizations, parametrize
from torch.utils.checkpoint import checkpoint

from harness import case


def ramp(*sizes, grad=False):
    return torch.linspace(-2, 2, torch.Size(sizes).numel()).view(sizes).requires_grad_(grad)


def gradients(module):
    return {name: parameter.grad for name, parameter in module.named_parameters()}


@case(min_runs=2)
def test_custom_backward_is_used(compile):
    class ReverseGradient(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, strength):
            ctx.save_for_backward(x)
            ctx.strength = strength
            return x.round()

        @staticmethod
        def backward(ctx, grad):
            (x,) = ctx.saved_tensors
            return -ctx.strength * grad * (x.abs() < 1), None

    f, seen = compile(lambda x, strength: ReverseGradient.apply(x * 2, strength).sum()), []
    for strength in (2, 3):
        x = ramp(9, grad=True)
        f(x, strength).backward()
        seen.append(x.grad)
    return seen


@case()
def test_setup_context_marks_an_output_non_differentiable(compile):
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(x, weight):
            return x * weight, x.sign()

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(*inputs)
            ctx.mark_non_differentiable(output[1])

        @staticmethod
        def backward(ctx, grad, _):
            x, weight = ctx.saved_tensors
            return grad * weight * 10, grad * x if ctx.needs_input_grad[1] else None

    x, weight = ramp(4, grad=True), ramp(4)
    scaled, sign = compile(lambda x, weight: Scale.apply(x + 1, weight))(x, weight)
    scaled.sum().backward()
    return scaled, sign, x.grad, weight.grad


@case()
def test_checkpoint_replays_dropout_in_backward(compile):
    block = nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Dropout(0.5), nn.Linear(64, 4))
    f, x = compile(lambda x: checkpoint(block, x * 2, use_reentrant=False).square().sum()), ramp(3, 4, grad=True)
    loss = f(x)
    loss.backward()
    return loss, x.grad, gradients(block)


@case(min_runs=2)
def test_autocast_regions_nest(compile):
    layer = nn.Linear(4, 4)

    def f(x):
        with torch.autocast("cpu", dtype=torch.bfloat16):
            low = layer(x)
            with torch.autocast("cpu", enabled=False):
                high = layer(low.float())
            inside = torch.is_autocast_enabled("cpu")
        return low, high, layer(x), low.dtype, inside, torch.is_autocast_enabled("cpu")

    f = compile(f)
    plain = f(ramp(2, 4))
    with torch.autocast("cpu", dtype=torch.bfloat16):
        return plain, f(ramp(2, 4))


@case(min_runs=2)
def test_grad_modes_nest_as_blocks_and_decorators(compile):
    @torch.no_grad()
    def target(x):
        with torch.enable_grad():
            live = x * 2
        return live, x * 3

    def f(x, train):
        with torch.set_grad_enabled(train):
            chosen = x * 4
        return *target(x), chosen, x * 5, torch.is_grad_enabled()

    f = compile(f)
    return [f(ramp(3, grad=True), train) for train in (True, False)], torch.is_grad_enabled()


@case(min_runs=3)
def test_inference_mode_inside_and_outside(compile):
    layer = nn.Linear(4, 2)

    @torch.inference_mode()
    def predict(x):
        return layer(x).relu()

    f = compile(layer)
    outputs = [compile(lambda x: predict(x))(ramp(2, 4)), f(ramp(2, 4))]
    with torch.inference_mode():
        outputs.append(f(ramp(2, 4)))
    return outputs, [y.is_inference() for y in outputs], torch.is_inference_mode_enabled()


@case(min_runs=4, max_graphs=2)
def test_batch_norm_updates_its_running_statistics(compile):
    model = nn.Sequential(nn.Conv1d(2, 3, 1), nn.BatchNorm1d(3))
    f = compile(model)
    trained = [f(ramp(4, 2, 3) + step) for step in range(3)]
    model.eval()
    return trained, f(ramp(4, 2, 3)), dict(model.state_dict())


@case(min_runs=4, max_graphs=3)
def test_buffers_are_reassigned_and_registered_in_forward(compile):
    class Rotary(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("average", torch.zeros(()))
            self.register_buffer("table", torch.arange(4.0), persistent=False)

        def forward(self, x):
            if len(x) > len(self.table):
                self.register_buffer("table", torch.arange(16.0), persistent=False)
            self.average = 0.5 * self.average + x.max()
            return x * self.table[: len(x)] - self.average

    model = Rotary()
    f = compile(model)
    return [f(ramp(n)) for n in (3, 3, 6, 7)], dict(model.named_buffers()), list(model.state_dict())


@case(min_runs=2)
def test_parametrizations_are_recomputed_until_removed(compile):
    class Symmetric(nn.Module):
        def forward(self, weight):
            return weight.triu() + weight.triu(1).T

    model = nn.Sequential(parametrizations.weight_norm(nn.Linear(3, 3)), nn.Linear(3, 3))
    parametrize.register_parametrization(model[1], "weight", Symmetric())
    f = compile(model)
    before = f(ramp(2, 3))
    before.sum().backward()
    seen = gradients(model)
    parametrize.remove_parametrizations(model[1], "weight", leave_parametrized=False)
    return before, seen, f(ramp(2, 3))


@case(min_runs=3, max_graphs=2)
def test_custom_ops_stay_opaque_and_run_once_per_call(compile):
    calls = []

    @torch.library.custom_op("vartrack_tests::sine", mutates_args=(), schema="(Tensor x) -> Tensor")
    def sine(x):
        calls.append(len(x))
        return torch.from_numpy(np.sin(x.numpy(force=True)))

    @torch.library.custom_op("vartrack_tests::count", mutates_args=("total",), schema="(Tensor(a!) total) -> ()")
    def count(total):
        total.add_(1)

    sine.register_fake(lambda x: torch.empty_like(x))
    sine.register_autograd(lambda ctx, grad: grad * 7)
    # The library of an earlier run takes the operator out of torch.ops when it dies, which would fail a guard.
    gc.collect()

    def f(x, total):
        count(total)
        return sine(x * 2) + torch.ops.vartrack_tests.sine(x) + total

    f, total, inputs = compile(f), torch.zeros(()), [ramp(n, grad=True) for n in (2, 3, 4)]
    for x in inputs:
        f(x, total).sum().backward()
    return [x.grad for x in inputs], total, calls


@case(min_runs=2)
def test_tensor_subclass_overrides_an_operator(compile):
    class Saturating(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            result = super().__torch_function__(func, types, args, kwargs or {})
            return result.clamp(-1, 1) if func is torch.add else result

    f = compile(lambda x: (torch.add(x, x) * 3, isinstance(x * 2, Saturating)))
    return f(ramp(5).as_subclass(Saturating)), f(ramp(5))


@case(min_runs=3)
def test_torch_function_mode_comes_and_goes(compile):
    class SineIsCosine(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            return (torch.cos if func is torch.sin else func)(*args, **(kwargs or {}))

    f, x = compile(lambda x: torch.sin(x) + 1), ramp(3)
    before = f(x)
    with SineIsCosine():
        during = f(x)
    return before, during, f(x)


@case(min_runs=2)
def test_device_blocks_redirect_factories(compile):
    def f(x):
        with torch.device("cpu"):
            here = torch.ones(3) + x
        return here, torch.zeros(3).device

    f, x = compile(f), ramp(3)
    plain = f(x)
    with torch.device("meta"):
        return plain, f(x)


@case(min_runs=2)
def test_sdpa_kernel_picks_the_backend_and_restores_it(compile):
    def f(q, backend):
        with sdpa_kernel(backend):
            y = F.scaled_dot_product_attention(q, q, q, is_causal=True)
        return y

    f, backends = compile(f), (SDPBackend.MATH, SDPBackend.FLASH_ATTENTION)
    outputs = [f(ramp(1, 2, 4, 8, grad=True), backend) for backend in backends]
    flags = torch.backends.cuda.flash_sdp_enabled(), torch.backends.cuda.math_sdp_enabled()
    return outputs, [y.grad_fn.name() for y in outputs], flags


@case(min_runs=2, max_graphs=1)
def test_cond_takes_both_branches_in_one_graph(compile):
    layer = nn.Linear(3, 3).requires_grad_(False)
    f = compile(lambda x: torch.cond(x.sum() > 0, lambda x: layer(x), lambda x: x.cos(), (x * 2,)))
    return f(ramp(3) + 1), f(ramp(3) - 1)


@case(min_runs=2, max_graphs=1)
def test_vmap_of_grad_gives_per_sample_gradients(compile):
    layer = nn.Linear(4, 2)

    def loss(parameters, x):
        return torch.func.functional_call(layer, parameters, (x,)).square().sum()

    f = compile(lambda parameters, batch: torch.func.vmap(torch.func.grad(loss), in_dims=(None, 0))(parameters, batch))
    parameters = {name: parameter.detach() for name, parameter in layer.named_parameters()}
    return f(parameters, ramp(3, 4)), f(parameters, ramp(3, 4) + 1), type(layer.weight)


@case(min_runs=2)
def test_numpy_scalars_are_arguments(compile):
    f = compile(lambda x, scale, count: x[:count] * scale / np.sqrt(x.shape[0]))
    return f(ramp(4), np.float32(0.5), np.int64(2)), f(ramp(4), np.float32(3), np.int64(3))


@case(min_runs=2, max_graphs=1)
def test_numpy_arrays_go_in_and_come_out(compile):
    def f(x, mean):
        centred = x - torch.from_numpy(mean * 2)
        return centred, np.abs(centred.numpy()).max(axis=0)

    f, mean = compile(f), np.arange(3, dtype=np.float32)
    before = f(ramp(2, 3), mean)
    mean += 1
    return before, f(ramp(2, 3), mean)


@case(min_runs=2)
def test_lstm_carries_its_state(compile):
    embed, lstm, head = nn.Embedding(5, 3), nn.LSTM(3, 4, num_layers=2, batch_first=True), nn.Linear(4, 2)

    def f(tokens, state):
        hidden, state = lstm(embed(tokens), state)
        return head(hidden[:, -1]), state

    f, tokens = compile(f), torch.tensor([[0, 3, 1], [4, 4, 2]])
    first, state = f(tokens, None)
    second, state = f(tokens, state)
    second.sum().backward()
    return first, second, state, gradients(lstm)


@case(min_runs=2, max_graphs=2)
def test_lazy_modules_materialize_on_the_first_call(compile):
    model = nn.Sequential(nn.LazyLinear(3), nn.LazyBatchNorm1d(), nn.ReLU())
    f = compile(model)
    return f(ramp(4, 5)), f(ramp(4, 5) + 1), [type(layer) for layer in model], dict(model.state_dict())


@case(whole=False, min_runs=12, max_graphs=4)
def test_clipping_optimizer_and_scheduler_do_not_recompile_every_step(compile):
    model = nn.Linear(4, 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5, momentum=0.5)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)

    def update():
        norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return norm

    update, norms = compile(update), []
    for _ in range(12):
        model(ramp(3, 4)).square().sum().backward()
        norms.append(round(update().item(), 3))
        scheduler.step()
    return norms, [round(w, 3) for w in model.weight.flatten().tolist()], gradients(model), scheduler.get_last_lr()


@case(whole=False, min_runs=6, max_graphs=3)
def test_backward_is_called_inside_and_accumulates(compile):
    model = nn.Sequential(nn.Linear(4, 3), nn.Tanh())

    def step(x):
        loss = model(x).square().mean()
        loss.backward()
        return loss.detach(), model[0].weight.grad.norm()

    step = compile(step)
    return [step(ramp(2, 4) + shift) for shift in range(6)], gradients(model)


@case(min_runs=2)
def test_tensor_hook_registered_inside_fires_in_backward(compile):
    def f(x):
        hidden = x * 2
        hidden.register_hook(lambda grad: grad.clamp(max=1))
        return hidden.square().sum()

    f, x = compile(f), ramp(5, grad=True)
    for _ in range(2):
        f(x).backward()
    return x.grad


@case(whole=False, min_runs=2)
def test_meta_tensors_give_shapes_without_data(compile):
    f = compile(lambda x, weight: F.embedding(x, weight).relu().flatten(1))
    tokens, weight = torch.tensor([[0, 2, 1]]), ramp(3, 4)
    meta = f(tokens.to("meta"), weight.to("meta"))
    return meta.device, tuple(meta.shape), meta.dtype, f(tokens, weight)


@case(whole=False, min_runs=2)
def test_sparse_inputs_leave_dense_ones_compiled(compile):
    f, dense = compile(lambda adjacency, x: (adjacency @ (x * 2)).relu()), torch.eye(3).roll(1, 0)
    return [f(adjacency, ramp(3, 2)) for adjacency in (dense, dense.to_sparse(), dense.T.to_sparse(), dense)]
