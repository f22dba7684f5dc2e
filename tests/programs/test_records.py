"""Records: named tuples, torch's result tuples, dataclasses, model outputs, and trees of them."""

import collections
import dataclasses
import typing

import torch
from torch.utils import _pytree as pytree
from transformers.utils import ModelOutput

from harness import case
from harness.values import numbered, vector

Span = collections.namedtuple("Span", "start stop step", defaults=[None, 1])
Prediction = dataclasses.make_dataclass(
    "Prediction", [(name, object, None) for name in ("loss", "logits", "states")], bases=(ModelOutput,)
)


def matrix():
    return torch.tensor([[1.0, -2.0, 3.0], [6.0, 5.0, -4.0]])


# Named tuples.


@case(min_runs=2, max_graphs=1)
def test_named_tuple_takes_positions_keywords_and_defaults(compile):
    def f(x):
        bare, mixed, named = Span(x + 1), Span(x, step=x * 2), Span(step=3, stop=x - 1, start=0)
        start, stop, step = mixed
        return bare, mixed, named, start * step + named.stop + bare[-1], stop, named[1:]

    f = compile(f)
    return f(vector()), f(vector() + 1)


@case(min_runs=2)
def test_named_tuple_helpers_copy_and_convert(compile):
    def f(span, x):
        moved = span._replace(start=span.start + x)
        rebuilt = type(span)._make(x * index for index, _ in enumerate(span._fields))
        return moved, moved._asdict(), rebuilt, span._field_defaults, Span(**span._asdict()), span

    f, other = compile(f), collections.namedtuple("Other", "stop start")
    return f(Span(vector(), 5), vector()), f(other(vector(), 5), vector())


@case()
def test_named_tuple_refuses_bad_fields(compile):
    def f(x):
        span, errors = Span(x + 1), []
        attempts = Span, lambda: Span(1, start=2), lambda: span._replace(end=1), lambda: Span._make([1])
        for attempt in (*attempts, lambda: setattr(span, "start", 0), lambda: span.end):
            try:
                attempt()
            except (TypeError, ValueError, AttributeError) as error:
                errors.append((type(error), str(error)))
        return span, errors

    return compile(f)(vector())


@case(min_runs=2)
def test_named_tuple_subclass_adds_methods_and_attributes(compile):
    class Gaussian(collections.namedtuple("Gaussian", "mean scale")):
        def __new__(cls, mean, scale=None):
            return super().__new__(cls, mean, torch.ones_like(mean) if scale is None else scale.abs())

        @property
        def variance(self):
            return self.scale**2

        def widened(self, factor):
            return self._replace(scale=self.scale * factor)

    def f(prior, x):
        posterior = Gaussian(prior.mean + x, x).widened(-2)
        posterior.parent = prior
        return posterior, posterior.variance + prior.variance, Gaussian(x), getattr(prior, "parent", None)

    f = compile(f)
    first = f(Gaussian(vector()), vector())
    return first, f(first[0], vector())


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
    return [f(Rollout(numbered(3, 2) + step, numbered(3))) for step in range(2)]


# Results of tensor operations.


@case(min_runs=2, max_graphs=1)
def test_operator_results_keep_their_types_and_fields(compile):
    def f(x):
        largest, top, ordered = x.max(dim=1), x.topk(2), torch.sort(x, descending=True)
        values, indices = top
        total = largest.values + values[:, 0] + ordered[0][:, -1]
        return total, indices is top.indices, len(ordered), isinstance(top, tuple), largest, top, ordered[:1]

    f = compile(f)
    return f(matrix()), f(-matrix()), f(matrix())[4].indices


@case(min_runs=2)
def test_operator_result_is_passed_in_and_rebuilt(compile):
    def f(result, x):
        kind = "max" if isinstance(result, torch.return_types.max) else "other"
        return type(result)((result.values + x[:2], result.indices)), kind, hasattr(result, "_fields")

    f = compile(f)
    return f(matrix().max(1), vector()), f(matrix().min(1), vector())


# Dataclasses.


@case(min_runs=2, max_graphs=1)
def test_dataclass_fills_defaults_and_runs_post_init(compile):
    def post_init(self, gain):
        self.scaled = self.value * gain
        self.history.append(self.name)

    fields = [
        ("value", torch.Tensor),
        ("gain", dataclasses.InitVar[int], 2),
        ("name", str, dataclasses.field(default="batch", kw_only=True)),
        ("history", list, dataclasses.field(default_factory=list)),
        ("scaled", torch.Tensor, dataclasses.field(init=False)),
    ]
    Batch = dataclasses.make_dataclass("Batch", fields, namespace={"__post_init__": post_init})

    f = compile(lambda x: (Batch(x + 1), Batch(x, 3, name="other")))
    return f(vector()), f(vector() + 1)


@case(min_runs=2)
def test_frozen_dataclass_with_slots_refuses_writes(compile):
    Limits = dataclasses.make_dataclass("Limits", ["low", "high"], frozen=True, slots=True)

    def f(given, x):
        made, refused = Limits(x.clamp(min=given.low), x.clamp(max=given.high)), []
        for limits in (given, made):
            try:
                limits.low = 0
            except dataclasses.FrozenInstanceError as error:
                refused.append(str(error))
        return made, refused, hasattr(made, "__dict__")

    f, seen = compile(f), []
    for given in (Limits(0, 1), Limits(-1, 2)):
        made, *rest = f(given, vector())
        seen.append((made, made.low, made.high, given.low, rest))
    return seen


@case(min_runs=3)
def test_dataclasses_compare_by_their_fields(compile):
    fields = ["major", "minor", ("note", str, dataclasses.field(default="", compare=False))]
    Version = dataclasses.make_dataclass("Version", fields, order=True)

    def f(version, x):
        y = x * 2 if version == Version(1, 2, "ignored") else x + 1
        return y, version < Version(1, 5), version != (1, 2), max(version, Version(1, 3))

    f, version = compile(f), Version(1, 2)
    seen = [f(version, vector()), f(Version(1, 2, "other"), vector())]
    version.minor = 7
    return seen, f(version, vector())


@case(min_runs=2)
def test_dataclass_is_taken_apart_by_fields_and_asdict(compile):
    Size = dataclasses.make_dataclass("Size", ["height", "width"])
    Layer = dataclasses.make_dataclass("Layer", ["size", "gains", ("name", str, "layer")])

    def f(layer, x):
        plain = dataclasses.asdict(layer)
        plain["gains"].append(plain["size"]["width"])
        names = [field.name for field in dataclasses.fields(layer)]
        return x * sum(plain["gains"]), plain, names, dataclasses.astuple(layer.size), dataclasses.is_dataclass(x)

    f, layer = compile(f), Layer(Size(2, 3), [1])
    first = f(layer, vector())
    layer.size.width = 5
    return first, f(layer, vector()), layer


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
    return f(numbered(2)), f(numbered(2) + 1)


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
    return f(numbered(3), True), f(numbered(3), False)


# Model outputs and trees.


@case(min_runs=2)
def test_model_output_leaves_out_what_is_none(compile):
    def f(x, labels):
        out = Prediction(loss=None if labels is None else (x - labels).sum(), logits=x * 2)
        out.states = (x, x + 1)
        return out, out[0] + out["logits"], out.to_tuple(), list(out.keys()), out.loss is None

    f = compile(f)
    return f(vector(), None), f(vector(), vector() + 1)


@case(min_runs=2)
def test_model_output_is_passed_in_and_updated(compile):
    def f(out):
        out["logits"] = out.logits.relu()
        try:
            out.pop("logits")
        except Exception as error:
            return out[-1] + 1, Prediction(**out), str(error)

    f, outs = compile(f), [Prediction(logits=vector()), Prediction(loss=vector().sum(), logits=vector())]
    return [f(out) for out in outs], outs


@case(min_runs=2)
def test_tree_is_flattened_mapped_and_rebuilt(compile):
    def f(tree, x):
        leaves, spec = pytree.tree_flatten(tree)
        doubled = pytree.tree_unflatten([None if leaf is None else leaf * 2 for leaf in leaves], spec)
        return doubled, pytree.tree_map_only(torch.Tensor, lambda leaf: leaf + x, tree), spec.num_leaves

    f = compile(f)
    tree = {"b": [vector(), (2, None)], "a": Span(vector()), "c": collections.OrderedDict(z=vector())}
    first = f(tree, vector())
    tree["b"].append(Prediction(logits=vector()))
    return first, f(tree, vector())


@case(min_runs=2)
def test_class_becomes_a_tree_node_between_calls(compile):
    class Pair:
        def __init__(self, left, right):
            self.left, self.right = left, right

    def f(tree):
        return pytree.tree_map(lambda leaf: leaf * 2 if isinstance(leaf, torch.Tensor) else "opaque", tree)

    f, tree = compile(f), [vector(), Pair(vector(), vector() + 1)]
    first = f(tree)
    pytree.register_pytree_node(Pair, lambda pair: ([pair.left, pair.right], None), lambda parts, _: Pair(*parts))
    return first, f(tree)
