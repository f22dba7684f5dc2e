"""Something changes between calls: the result must follow, and only a relevant change may recompile."""

import builtins
import gc
import math
import os
import types

import torch
from torch import nn

from harness import case
from harness.values import numbered, vector

SCALE = 2
UNRELATED = 0


@case(min_runs=2)
def test_method_patched_on_a_base_class(compile):
    class Base:
        def apply(self, x):
            return x + 1

    class Child(Base):
        pass

    f, child = compile(lambda o, x: o.apply(x)), Child()
    before = f(child, vector())
    Base.apply = lambda self, x: x * 10
    return before, f(child, vector())


@case(min_runs=2)
def test_override_added_to_a_subclass(compile):
    class Base:
        def __call__(self, x):
            return x + 1

    class Child(Base):
        pass

    f, child = compile(lambda o, x: o(x)), Child()
    before = f(child, vector())
    Child.__call__ = lambda self, x: x * 10
    return before, f(child, vector())


@case(min_runs=2)
def test_class_assigned(compile):
    class Add:
        def apply(self, x):
            return x + 5

    class Multiply:
        def apply(self, x):
            return x * 5

    f, o = compile(lambda o, x: o.apply(x)), Add()
    before = f(o, vector())
    o.__class__ = Multiply
    return before, f(o, vector())


@case(min_runs=2)
def test_bases_assigned(compile):
    class Left:
        pass

    class Right:
        pass

    class Child(Left):
        pass

    f, child = compile(lambda o, x: x + 1 if isinstance(o, Left) else x - 1), Child()
    before = f(child, vector())
    Child.__bases__ = (Right,)
    return before, f(child, vector())


@case(min_runs=3)
def test_instance_attribute_shadows_a_method(compile):
    class Op:
        def apply(self, x):
            return x + 1

    f, op = compile(lambda o, x: o.apply(x)), Op()
    seen = [f(op, vector())]
    op.apply = lambda x: x * 10
    seen.append(f(op, vector()))
    del op.apply
    return seen, f(op, vector())


@case(min_runs=2)
def test_property_added_over_an_instance_attribute(compile):
    class Box:
        def __init__(self):
            self.gain = 2

    f, box = compile(lambda o, x: x * o.gain), Box()
    before = f(box, vector())
    Box.gain = property(lambda self: 7)
    return before, f(box, vector())


@case(min_runs=3)
def test_missing_attribute_appears(compile):
    class Box:
        pass

    f, box = compile(lambda o, x: x * getattr(o, "gain", 2)), Box()
    seen = [f(box, vector())]
    Box.__getattr__ = lambda self, name: 3 if name == "gain" else object.__getattribute__(self, name)
    seen.append(f(box, vector()))
    box.gain = 4
    return seen, f(box, vector())


@case(min_runs=2)
def test_callee_code_replaced(compile):
    def helper(x):
        return x + 1

    f = compile(lambda x: helper(x))
    before = f(vector())
    helper.__code__ = (lambda x: x * 10).__code__
    return before, f(vector())


@case(min_runs=3)
def test_callee_defaults_replaced(compile):
    def helper(x, gain=2, *, bias=1):
        return x * gain + bias

    f = compile(lambda x: helper(x))
    seen = [f(vector())]
    helper.__defaults__ = (5,)
    seen.append(f(vector()))
    helper.__kwdefaults__["bias"] = 100
    return seen, f(vector())


@case(min_runs=4)
def test_callbacks_differ_only_in_their_defaults(compile):
    windows = [lambda t, start=start, *, gain=start + 2: t[start:] * gain for start in range(3)]
    f, x = compile(lambda window, t: window(t).sum()), numbered(5)
    seen = [f(window, x) for window in windows]
    windows[0].__defaults__ = (4,)
    seen.append(f(windows[0], x))
    return seen


@case(min_runs=3)
def test_closure_cell_rebound(compile):
    def scaler(gain):
        return lambda x: x * gain

    f, first = compile(lambda g, x: g(x)), scaler(2)
    seen = [f(first, vector()), f(scaler(3), vector())]
    first.__closure__[0].cell_contents = 4
    return seen, f(first, vector())


@case(min_runs=2)
def test_global_rebound(compile):
    global SCALE
    f = compile(lambda x: x * SCALE)
    before = f(vector())
    SCALE = 9
    return before, f(vector())


@case(min_runs=2)
def test_same_code_with_other_globals(compile):
    def helper(x):
        return x * SCALE

    f = compile(lambda g, x: g(x))
    return f(helper, vector()), f(types.FunctionType(helper.__code__, {"SCALE": 9}), vector())


@case(min_runs=3)
def test_global_shadows_a_builtin(compile):
    f = compile(lambda items, x: x * len(items))
    seen = [f([1, 2], vector())]
    globals()["len"] = lambda items: 50
    seen.append(f([1, 2], vector()))
    del globals()["len"]
    return seen, f([1, 2], vector())


@case(min_runs=3)
def test_global_starts_to_shadow_a_builtin(compile):
    def f(x):
        return x * max(2, 7)

    f, x = compile(f), numbered(3)
    seen = [f(x)]
    globals()["max"] = min
    try:
        seen.append(f(x))
    finally:
        del globals()["max"]
    seen.append(f(x))
    return seen


@case(min_runs=4)
def test_environment_variable_picks_the_branch(compile):
    def f(x):
        return x.square() if os.getenv("CASE_ACTIVATION", "negate") == "square" else -x

    f, x = compile(f), numbered(3)
    os.environ.pop("CASE_ACTIVATION", None)
    seen = [f(x)]
    try:
        for setting in ("square", "negate"):
            os.environ["CASE_ACTIVATION"] = setting
            seen.append(f(x))
    finally:
        del os.environ["CASE_ACTIVATION"]
    seen.append(f(x))
    return seen


@case(min_runs=2)
def test_builtin_replaced(compile):
    f = compile(lambda x: x * divmod(7, 2)[0])
    before, original = f(vector()), builtins.divmod
    builtins.divmod = lambda a, b: original(a, b)[::-1] if a == 7 else original(a, b)
    try:
        return before, f(vector())
    finally:
        builtins.divmod = original


@case(min_runs=2)
def test_torch_function_patched(compile):
    f = compile(lambda x: nn.functional.softsign(x))
    before, original = f(vector()), nn.functional.softsign
    nn.functional.softsign = lambda x: x * 10
    try:
        return before, f(vector())
    finally:
        nn.functional.softsign = original


@case(min_runs=2)
def test_dict_order_changes(compile):
    def f(table, x):
        for value in table.values():
            x = x * 2 + value
        return x

    f = compile(f)
    return f({"a": 1, "b": 5}, vector()), f({"b": 5, "a": 1}, vector())


@case(min_runs=3)
def test_tensor_arguments_start_to_alias(compile):
    f, x = compile(lambda a, b: a + 1 if a is b else a - b), vector()
    return f(x, vector()), f(x, x), f(vector(), x)


@case(min_runs=2)
def test_list_arguments_start_to_alias(compile):
    def f(a, b, x):
        a.append(1)
        return x * len(b)

    f, shared = compile(f), [0]
    return f([0], [0], vector()), f(shared, shared, vector()), shared


@case(min_runs=3)
def test_two_arguments_become_one_list(compile):
    def route(kept, dropped, x):
        kept.append(x.relu())
        dropped.append(x.neg())
        return x * len(kept)

    route, x = compile(route), numbered(2)
    seen = []
    for shared in (False, True, False):
        kept = []
        dropped = kept if shared else []
        seen.append((route(kept, dropped, x), kept, dropped))
    return seen


@case(min_runs=2)
def test_object_arguments_stop_aliasing(compile):
    class Box:
        def __init__(self):
            self.gain = 1

    def f(a, b, x):
        a.gain = 5
        return x * b.gain

    f, shared = compile(f), Box()
    return f(shared, shared, vector()), f(Box(), Box(), vector())


@case(min_runs=6)
def test_one_true_and_one_point_zero(compile):
    f, g = compile(lambda v, x: (x + v, v)), compile(lambda pair, x: x + pair[0])
    mask = torch.tensor([True, False])
    return [f(v, mask) for v in (1, True, 1.0)], [g((v, 0), mask) for v in (1, True, 1.0)]


@case(min_runs=2)
def test_negative_zero(compile):
    f = compile(lambda v, x: x * math.copysign(1.0, v))
    return f(0.0, vector()), f(-0.0, vector())


@case(min_runs=6, max_graphs=2)
def test_nan_matches_nan(compile):
    f = compile(lambda v, x: x + 1 if math.isnan(v) else x - 1)
    return [f(float("nan"), vector()) for _ in range(5)], f(1.0, vector())


@case(min_runs=5)
def test_id_reused_after_collection(compile):
    f, seen = compile(lambda o, x: o.apply(x)), []
    for source in ("x + 1", "x * 2", "x - 3", "x / 4", "-x"):
        kind = type("Op", (), {"apply": eval(f"lambda self, x: {source}")})
        seen.append(f(kind(), vector()))
        del kind
        gc.collect()
    return seen


@case(min_runs=4)
def test_dtype_stride_and_requires_grad(compile):
    f = compile(lambda x: (x + 1, x.dtype, x.stride(), x.is_contiguous(), x.requires_grad))
    x = torch.arange(4.0).view(2, 2)
    return f(x), f(x.double()), f(x.t()), f(x.clone().requires_grad_())


@case(min_runs=3)
def test_grad_mode(compile):
    f = compile(lambda x: x * (2 if torch.is_grad_enabled() else 3))
    x = vector().requires_grad_()
    seen = [f(x)]
    with torch.no_grad():
        seen.append(f(x))
    return seen, f(x)


@case(min_runs=3)
def test_autocast_and_its_dtype(compile):
    f, x = compile(lambda x: (x @ x).dtype == torch.bfloat16 and x + 1), torch.ones(2, 2)
    seen = [f(x)]
    for dtype in (torch.bfloat16, torch.float16):
        with torch.autocast("cpu", dtype=dtype):
            seen.append(f(x))
    return seen


@case(min_runs=2)
def test_default_dtype(compile):
    def f(x):
        y = x / 3
        return y, y.dtype

    f = compile(f)
    before = f(torch.arange(3))
    torch.set_default_dtype(torch.float64)
    return before, f(torch.arange(3))


@case(min_runs=3, max_graphs=2)
def test_train_and_eval(compile):
    model = nn.Sequential(nn.BatchNorm1d(2), nn.Dropout(0.5))
    f, x = compile(model), torch.arange(8.0).view(4, 2)
    seen = [f(x)]
    model.eval()
    seen.append(f(x))
    model.train()
    return seen, f(x), model.state_dict()


@case(min_runs=3)
def test_submodule_swapped_and_appended(compile):
    model = nn.Sequential(nn.Linear(3, 3), nn.ReLU())
    f = compile(model)
    seen = [f(vector())]
    model[1] = nn.Tanh()
    seen.append(f(vector()))
    model.append(nn.Sigmoid())
    return seen, f(vector())


@case(min_runs=3)
def test_parameter_swapped_and_removed(compile):
    model = nn.Linear(3, 2)
    f = compile(lambda x: model(x))
    seen = [f(vector())]
    model.weight = nn.Parameter(torch.ones(2, 3))
    seen.append(f(vector()))
    model.bias = None
    return seen, f(vector())


@case(min_runs=3)
def test_module_hook_added_and_removed(compile):
    model = nn.Sequential(nn.Linear(3, 2))
    f = compile(lambda x: model(x))
    seen = [f(vector())]
    with model[0].register_forward_hook(lambda module, inputs, output: output * 2):
        seen.append(f(vector()))
    return seen, f(vector())


@case(min_runs=3)
def test_global_hook_added_and_removed(compile):
    model = nn.Linear(3, 2)
    f = compile(lambda x: model(x))
    seen = [f(vector())]
    with nn.modules.module.register_module_forward_hook(lambda module, inputs, output: output + 100):
        seen.append(f(vector()))
    return seen, f(vector())


@case(min_runs=5, max_graphs=1)
def test_unread_state_does_not_recompile(compile):
    global UNRELATED

    class Box:
        gain = 2

    f, box, table, seen = compile(lambda o, t, x: x * o.gain + t["bias"]), Box(), {"bias": 1}, []
    for step in range(5):
        UNRELATED = box.step = Box.counter = table["step"] = step
        seen.append(f(box, table, vector() + step))
    return seen


@case(min_runs=5, max_graphs=1)
def test_fresh_equal_objects_do_not_recompile(compile):
    class Config:
        def __init__(self):
            self.gains, self.name = [2, 3], "".join(["re", "lu"])

    f = compile(lambda c, t, x: getattr(torch, c.name)(x) * c.gains[1] + t["bias"])
    configs = [Config() for _ in range(5)]
    return [f(config, {"bias": vector()}, vector()) for config in configs]


@case(min_runs=5, max_graphs=1)
def test_fresh_closures_do_not_recompile(compile):
    def adder(bias):
        return lambda x: x + bias

    f = compile(lambda g, x: g(x))
    return [f(g, vector()) for g in [adder(vector() * step) for step in range(5)]]


@case(min_runs=5, max_graphs=1)
def test_fresh_modules_do_not_recompile(compile):
    f = compile(lambda model, x: model(x))
    return [f(model, vector()) for model in [nn.Sequential(nn.Linear(3, 2), nn.ReLU()) for _ in range(5)]]


@case(min_runs=3)
def test_mutated_input_starts_to_overlap_another(compile):
    def f(a, b):
        a.add_(10)
        return b * 2

    f, base = compile(f), torch.arange(8.0)
    return f(torch.arange(3.0), torch.arange(3.0)), f(base[:3], base[1:4]), f(base[:3], base[4:7]), base


@case(min_runs=3)
def test_input_becomes_a_conjugate_view(compile):
    f, z = compile(lambda z: (z * 2, z.is_conj())), torch.tensor([1 + 2j, 3 - 1j])
    return f(z), f(z.conj()), f(z)


@case(min_runs=20)
def test_twenty_different_models_are_all_captured(compile):
    def build(gain):
        scope = {}
        exec(f"def forward(self, x): return x * {gain}", scope)
        return type(f"Model{gain}", (torch.nn.Module,), {"forward": scope["forward"]})()

    return [compile(build(gain))(torch.ones(2)) for gain in range(20)]
