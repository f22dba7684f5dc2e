"""Nodes carry what backends and quantizers read, as they do under Dynamo."""

import pytest
import torch
from torch import nn
from torch.fx.passes.utils.source_matcher_utils import get_source_partitions
from torch.fx.traceback import annotate, annotate_fn, get_current_meta
from torch.utils.checkpoint import checkpoint

import vartrack

X = torch.ones(2, 4)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.activation = nn.Linear(4, 4), nn.ReLU()

    def residual(self, x):
        return torch.add(x, self.linear(x))

    def forward(self, x):
        return self.activation(self.activation(self.residual(x)))


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([Block(), nn.Sequential(Block(), nn.Tanh())])
        self.heads = nn.ModuleDict({"first": nn.Linear(4, 4)})

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        for _ in range(2):
            x = self.heads["first"](x)
        return x.sin()


def graphs_of(compile, target, *args):
    modules = []
    compile(target, backend=lambda module, inputs: modules.append(module) or module.forward)(*args or [X])
    return modules


def calls_in(module):
    return [node for node in module.graph.nodes if node.op.startswith("call_")]


def stacks(compile, target):
    (module,) = graphs_of(compile, target)
    return [
        (
            [(key.partition("@")[2], *entry) for key, entry in node.meta.get("nn_module_stack", {}).items()],
            [source for _, source in node.meta["source_fn_stack"]],
        )
        for node in calls_in(module)
    ]


def passing(model):
    return lambda x: model(x)


@pytest.mark.parametrize("make", [Model, lambda: Model().forward, lambda: passing(Model())])
def test_stacks_are_dynamos(make):
    target = make()
    assert stacks(vartrack.compile, target) == stacks(torch.compile, target)


def test_source_partitions_find_each_call_of_a_layer():
    (module,) = graphs_of(vartrack.compile, Model())
    found = get_source_partitions(module.graph, [nn.Linear, nn.ReLU, torch.add])
    assert {kind: len(parts) for kind, parts in found.items()} == {nn.Linear: 4, nn.ReLU: 4, torch.add: 2}


def test_sources_in_a_subgraph_start_with_the_call_that_runs_it():
    layer = nn.Linear(4, 4)
    (module,) = graphs_of(vartrack.compile, lambda x: checkpoint(layer, x, use_reentrant=False))
    (body,) = module.children()
    outer, inner = calls_in(body)[0].meta["source_fn_stack"]
    assert outer in [(node.name, node.target) for node in calls_in(module)] and inner[1] is nn.Linear


@annotate_fn({"part": "head"})
def head(x):
    return x.tanh()


def annotated(x, between):
    x = x.sin()
    with annotate({"stage": 1, "part": "body"}):
        x = x.cos()
        between()
        x = head(x.exp()).abs()
    return x.neg()


@pytest.mark.parametrize(("between", "is_whole"), [(lambda: None, True), (vartrack.graph_break, False)])
def test_annotations_are_dynamos_also_across_a_break(between, is_whole):
    def annotations(modules):
        return [node.meta.get("custom") for module in modules for node in calls_in(module)]

    modules = graphs_of(vartrack.compile, annotated, X, between)
    assert annotations(modules) == annotations(graphs_of(torch.compile, annotated, X, lambda: None))
    assert annotations(modules)[3] == {"stage": 1, "part": "head"}
    assert (len(modules) == 1) == is_whole and "custom" not in get_current_meta()


def test_annotations_reach_into_a_checkpoint():
    def f(x):
        with annotate({"stage": 1}):
            return checkpoint(torch.sin, x, use_reentrant=False)

    (module,) = graphs_of(vartrack.compile, f, X.clone().requires_grad_())
    (body,) = module.children()
    assert [node.meta["custom"] for node in calls_in(body)] == [{"stage": 1}]


def test_annotations_are_in_the_disk_caches_key():
    def f(x, stage):
        with annotate({"stage": stage}):
            return x @ x

    blocks = [vartrack.explain(f, backend="inductor")(torch.ones(5, 5), stage).blocks for stage in "aba"]
    assert [block.cache for (block,) in blocks] == ["miss", "miss", "hit"]
