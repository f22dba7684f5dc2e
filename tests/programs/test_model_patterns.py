"""Python patterns that real model code leans on: changing state, side effects, custom types, errors.

PYTEST_DONT_REWRITE, since the assert statements here are part of the programs.
"""

import collections
import collections.abc
import contextvars
import copy
import dataclasses
import enum
import itertools
import os
import random
import typing

import torch

from harness import case


def ramp(*shape):
    """0, 1, 2, ... as floats of the given shape."""
    return torch.arange(torch.Size(shape).numel(), dtype=torch.float32).reshape(shape)


# State that changes between calls.


@case(min_runs=3)
def test_forward_hook_comes_and_goes(compile):
    net = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Tanh(), torch.nn.Linear(3, 1))
    probes = {}

    def probe(module, args, output):
        probes["hidden"] = output.detach()
        return output * 0.5

    f, x = compile(net), ramp(2, 3)
    seen = [f(x)]
    handle = net[1].register_forward_hook(probe)
    seen.append(f(x + 1))
    handle.remove()
    seen.append(f(x + 2))
    return seen, probes


@case(min_runs=4)
def test_callbacks_differ_only_in_their_defaults(compile):
    windows = [lambda t, start=start, *, gain=start + 2: t[start:] * gain for start in range(3)]
    f, x = compile(lambda window, t: window(t).sum()), ramp(5)
    seen = [f(window, x) for window in windows]
    windows[0].__defaults__ = (4,)
    seen.append(f(windows[0], x))
    return seen


@case(min_runs=3)
def test_global_starts_to_shadow_a_builtin(compile):
    def f(x):
        return x * max(2, 7)

    f, x = compile(f), ramp(3)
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

    f, x = compile(f), ramp(3)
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


@case(min_runs=3)
def test_two_arguments_become_one_list(compile):
    def route(kept, dropped, x):
        kept.append(x.relu())
        dropped.append(x.neg())
        return x * len(kept)

    route, x = compile(route), ramp(2)
    seen = []
    for shared in (False, True, False):
        kept = []
        dropped = kept if shared else []
        seen.append((route(kept, dropped, x), kept, dropped))
    return seen


@case(whole=False, min_runs=2)
def test_assert_on_a_size_holds_for_every_call(compile):
    def f(x):
        assert x.shape[0] % 4 == 0, "rows come in fours"
        return x + 1

    f = compile(f, dynamic=True)
    seen = []
    for rows in (8, 12, 6):
        try:
            seen.append(f(ramp(rows)))
        except AssertionError as error:
            seen.append(error)
    return seen


# Side effects and their order.


@case(min_runs=3)
def test_layers_append_to_a_list_on_their_class(compile):
    class Router(torch.nn.Module):
        penalties = []

        def forward(self, x):
            Router.penalties.append(x.square().mean())
            return x + 1

    f = compile(torch.nn.Sequential(Router(), Router()))
    seen = []
    for step in range(3):
        seen.append((f(ramp(2) + step), list(Router.penalties)))
        Router.penalties.clear()
    return seen


@case(min_runs=2)
def test_lookup_refreshes_an_ordered_cache(compile):
    def lookup(tables, name, x):
        tables.move_to_end(name)
        return x + tables[name]

    lookup = compile(lookup)
    tables = collections.OrderedDict(short=ramp(2), medium=ramp(2) + 1, long=ramp(2) + 2)
    seen = [lookup(tables, "short", ramp(2)), lookup(tables, "medium", ramp(2))]
    return seen, tables.popitem(last=False), tables


@case(min_runs=2)
def test_sibling_closures_share_a_cell(compile):
    level, readings = 1, []

    def make_reader():
        def read(x):
            readings.append(level)
            return x * level

        return read

    def raise_then(callback, x):
        nonlocal level
        level *= 3
        return callback(x)

    def f(x):
        read = make_reader()
        return read(x) + raise_then(read, x)

    f = compile(f)
    return f(ramp(2)), f(ramp(2)), level, readings


@case()
def test_text_is_formatted_before_the_object_changes(compile):
    class Cursor:
        def __init__(self):
            self.at = 0

        def __repr__(self):
            return f"<at {self.at}>"

    def f(cursor, trail, x):
        before = f"{cursor} {trail}"
        cursor.at += 2
        trail.append(cursor.at)
        return x[cursor.at :] * 2, before, f"{cursor} {trail}"

    cursor, trail = Cursor(), [0]
    return compile(f)(cursor, trail, ramp(4)), cursor, trail


# Random numbers.


@case(whole=False, min_runs=4)
def test_every_call_shuffles_afresh(compile):
    def f(x):
        order = list(range(6))
        random.shuffle(order)
        return x[order] * 2, random.sample(range(50), 2)

    f = compile(f)
    return [f(ramp(6)) for _ in range(4)], random.random()


@case(whole=False, min_runs=3)
def test_reseeding_takes_effect_at_once(compile):
    def f(x):
        random.seed(41)
        return x + random.randint(0, 1000)

    f = compile(f)
    return [f(ramp(2)) for _ in range(3)], random.random()


# Exceptions.


@case(whole=False)
def test_handler_catches_an_error_that_depends_on_data(compile):
    def f(covariance):
        covariance = covariance * 4
        try:
            return torch.linalg.cholesky(covariance), "as given"
        except torch.linalg.LinAlgError:
            return torch.linalg.cholesky(covariance + 9 * torch.eye(2)), "with jitter"

    f = compile(f)
    return f(torch.eye(2)), f(torch.zeros(2, 2)), f(torch.eye(2))


@case(min_runs=3)
def test_handler_catches_a_shape_mismatch(compile):
    def f(x, weight):
        try:
            return x @ weight, "straight"
        except RuntimeError:
            return x @ weight.T, "transposed"

    f = compile(f, dynamic=False)
    return [f(ramp(2, 3), weight) for weight in (ramp(4, 3), ramp(3, 4), ramp(4, 3))]


# Generators.


@case(whole=False)
def test_returned_generator_stays_lazy(compile):
    events = []

    def chunks(x):
        for start in (0, 2):
            events.append(f"chunk {start}")
            gain = yield x[start : start + 2] * 2
            x = x * (gain or 1)
        return "drained"

    stream = compile(lambda x: chunks(x + 1))(ramp(4))
    events.append("returned")
    seen = [type(stream).__name__, next(stream), stream.send(10)]
    try:
        next(stream)
    except StopIteration as stop:
        seen.append(stop.value)
    return seen, events


# Context managers and scoped state.


@case(whole=False)
def test_autocast_is_left_when_an_operator_raises(compile):
    def f(table, rows):
        table = table + 1
        with torch.autocast("cpu", dtype=torch.bfloat16):
            return torch.nn.functional.embedding(rows, table @ table)

    f = compile(f)
    seen = [f(ramp(2, 2), torch.tensor([1]))]
    try:
        f(ramp(2, 2), torch.tensor([5]))
    except IndexError:
        seen.append("no such row")
    return seen, torch.is_autocast_enabled("cpu"), ramp(2, 2) @ ramp(2, 2)


@case(whole=False, min_runs=2)
def test_context_manager_is_made_early_and_entered_late(compile):
    def f(x, frozen):
        scope = torch.no_grad() if frozen else torch.enable_grad()
        y = x * 2
        print("entering", frozen)
        with scope:
            z = y.sin()
        return y, z, y + z

    f, x = compile(f), ramp(2).requires_grad_()
    return f(x, True), f(x, False), torch.is_grad_enabled()


@case(min_runs=2)
def test_context_variable_is_set_read_and_reset(compile):
    temperature = contextvars.ContextVar("temperature", default=1)

    def soften(x):
        return x / temperature.get()

    def f(x):
        token = temperature.set(4)
        try:
            inner = soften(x)
        finally:
            temperature.reset(token)
        return inner + soften(x)

    f = compile(f)
    seen = [f(ramp(3))]
    temperature.set(2)
    seen.append(f(ramp(3)))
    return seen, temperature.get()


# Custom gradients.


@case()
def test_in_place_function_whose_result_is_ignored(compile):
    class DoubleInPlace(torch.autograd.Function):
        @staticmethod
        def forward(ctx, activations):
            ctx.mark_dirty(activations)
            return activations.add_(activations)

        @staticmethod
        def backward(ctx, grad):
            return grad * 10

    def f(weight):
        hidden = weight + 1
        DoubleInPlace.apply(hidden)
        return hidden.square().sum()

    weight = ramp(3).requires_grad_()
    loss = compile(f)(weight)
    loss.backward()
    return loss, weight.grad


@case()
def test_unused_output_gets_no_gradient(compile):
    class Fork(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.set_materialize_grads(False)
            signs = x.sign()
            ctx.mark_non_differentiable(signs)
            return x * 2, x * 3, signs

        @staticmethod
        def backward(ctx, left, right, signs):
            return left * 100 if right is None else left * 2 + right * 3

    def f(x):
        left, _, signs = Fork.apply(x)
        return left.sum(), signs

    x = ramp(3).requires_grad_()
    loss, signs = compile(f)(x)
    loss.backward()
    return loss, signs, x.grad


# User-defined types.


@case(min_runs=2)
def test_named_tuple_indexes_into_its_fields(compile):
    class Rollout(typing.NamedTuple):
        states: torch.Tensor
        rewards: torch.Tensor

        def __getitem__(self, rows):
            return Rollout(self.states[rows], self.rewards[rows])

    def f(batch):
        head = batch[:2]
        return head, batch.rewards.sum() + batch[0].states

    f = compile(f)
    return [f(Rollout(ramp(3, 2) + step, ramp(3))) for step in range(2)]


@case(min_runs=2)
def test_integer_enum_names_a_column(compile):
    class Column(enum.IntEnum):
        LEFT, TOP, RIGHT, BOTTOM = range(4)

    def f(boxes, edge):
        width = boxes[:, Column.RIGHT] - boxes[:, Column.LEFT]
        return width * boxes[..., edge], boxes[:, Column.TOP : Column.BOTTOM], edge

    f = compile(f)
    return f(ramp(2, 4), Column.TOP), f(ramp(2, 4), Column.BOTTOM)


@case(min_runs=2)
def test_output_is_both_dataclass_and_ordered_dict(compile):
    class Record(collections.OrderedDict):
        def __post_init__(self):
            for field in dataclasses.fields(self):
                if (value := getattr(self, field.name)) is not None:
                    self[field.name] = value

        def __getitem__(self, key):
            return list(self.values())[key] if isinstance(key, int) else super().__getitem__(key)

    @dataclasses.dataclass
    class Scores(Record):
        loss: torch.Tensor | None = None
        logits: torch.Tensor | None = None

    def f(x, training):
        out = Scores(loss=x.mean() if training else None, logits=x * 2)
        return out, out[0] + out["logits"], "loss" in out

    f = compile(f)
    return f(ramp(3), True), f(ramp(3), False)


@case(min_runs=2)
def test_fresh_dataclass_is_copied_with_changes(compile):
    @dataclasses.dataclass(frozen=True)
    class Particle:
        position: torch.Tensor
        steps: int = 0
        tags: list = dataclasses.field(default_factory=list)

    def f(x):
        start = Particle(x * 2)
        moved = dataclasses.replace(start, position=start.position + 1, steps=start.steps + 1)
        moved.tags.append("moved")
        return start, moved

    f = compile(f)
    return f(ramp(2)), f(ramp(2) + 1)


@case(min_runs=2)
def test_list_subclass_reshapes_what_it_is_given(compile):
    class Columns(list):
        def append(self, column):
            if column is not None:
                super().append(column.reshape(-1, 1))

    def f(x, extra):
        columns = Columns()
        for column in (x, extra, x.square()):
            columns.append(column)
        return torch.cat(columns, dim=1), columns

    f = compile(f)
    return f(ramp(2), None), f(ramp(2), ramp(2) + 5)


@case()
def test_property_setter_recurses_through_a_new_mapping(compile):
    class Tree(collections.abc.MutableMapping):
        def __init__(self, **children):
            self.children, self._unit = children, None

        def __getitem__(self, key):
            return self.children[key]

        def __setitem__(self, key, value):
            self.children[key] = value

        def __delitem__(self, key):
            del self.children[key]

        def __iter__(self):
            return iter(self.children)

        def __len__(self):
            return len(self.children)

        @property
        def unit(self):
            return self._unit

        @unit.setter
        def unit(self, unit):
            self._unit = unit
            for key, child in self.items():
                if isinstance(child, Tree):
                    child.unit = unit
                else:
                    self[key] = child * unit

    def f(x):
        tree = Tree(top=x, branch=Tree(leaf=x + 1))
        tree.unit = 10
        return tree, tree["branch"].unit

    return compile(f)(ramp(2))


@case(min_runs=2)
def test_settings_are_deep_copied_then_overridden(compile):
    class Settings:
        def __init__(self):
            self.penalty, self.banned, self.limits = 2, [0], {"keep": 3}

    def f(settings, scores):
        local = copy.deepcopy(settings)
        local.banned.append(1)
        local.limits["keep"] -= 1
        return scores[: local.limits["keep"]] * local.penalty + len(local.banned), local

    f, settings = compile(f), Settings()
    seen = [f(settings, ramp(4))]
    settings.limits["keep"] = 5
    seen.append(f(settings, ramp(4)))
    return seen, settings


@case(min_runs=2)
def test_metaclass_takes_part_in_construction(compile):
    class Finishing(type):
        def __call__(cls, *args, **kwargs):
            made = super().__call__(*args, **kwargs)
            made.offsets = [0, *itertools.accumulate(made.lengths)]
            return made

    class Ragged(metaclass=Finishing):
        def __init__(self, values, lengths):
            self.values, self.lengths = values, lengths

        def totals(self):
            return torch.stack([self.values[a:b].sum() for a, b in itertools.pairwise(self.offsets)])

    def f(x):
        ragged = Ragged(x * 2, lengths=[1, 3, 2])
        return ragged.totals(), ragged

    f = compile(f)
    return f(ramp(6)), f(ramp(6) + 1)


# Values that move on every call, while the tensor work stays the same.


@case(min_runs=12, max_graphs=3)
def test_module_counts_its_own_calls(compile):
    class Counted(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.calls = 0

        def forward(self, x):
            self.calls += 1
            return x * 2

    module = Counted()
    f = compile(module)
    return [f(ramp(2)) for _ in range(12)], module.calls


@case(min_runs=12, max_graphs=2)
def test_history_grows_on_every_call(compile):
    history = []

    def step(x):
        loss = x.square().sum()
        history.append(loss)
        return x - 1

    step, x = compile(step), ramp(2)
    for _ in range(12):
        x = step(x)
    return x, history


@case(min_runs=12, max_graphs=2)
def test_float_argument_follows_a_schedule(compile):
    def step(weight, grad, rate):
        return weight - rate * grad

    step, weight = compile(step), ramp(3)
    for index in range(12):
        weight = step(weight, ramp(3) + 1, 0.75 - index / 32)
    return weight


# Work on both sides of something that has to run in Python.


@case(whole=False, min_runs=2, max_graphs=2)
def test_one_print_three_calls_deep(compile):
    def attention(x):
        x = x * 3
        print("attention", x.tolist())
        return x - 1

    def block(x):
        return attention(x + 2).relu()

    def model(x):
        return block(x.abs()).sum()

    return compile(model)(ramp(3))
