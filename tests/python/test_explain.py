"""explain, watch, stats and the log channels answer in terms of the user's source."""

import logging
import operator

import pytest
import torch

import vartrack
from harness.processes import run_python
from vartrack._logs import CHANNELS

X = torch.tensor([1.0, -2.0, 3.0])


def sign_of(x):
    return 1 if x.sum() > 0 else -1


def step(x, history):
    history.append("called")
    y = x + 1
    return y * sign_of(y)


class Config:
    activation = "sin"


def activate(x, config):
    return getattr(x, config.activation)()


def change_the_activation(backend):
    fast, config = vartrack.compile(activate, backend=backend), Config()
    fast(X, config)
    Config.activation = "cos"
    try:
        fast(X, config)
    finally:
        Config.activation = "sin"


def test_explanation_has_the_fields_of_dynamos():
    history = []
    found = vartrack.explain(step)(X, history)
    assert (found.graph_count, found.graph_break_count, found.op_count) == (2, 1, 4)
    assert found.ops_per_graph[1] == [operator.mul]
    assert all(isinstance(graph, torch.fx.GraphModule) for graph in found.graphs)
    assert any("L['x']" in guard for guard in found.out_guards)
    assert any("L['history']" in effect for effect in found.side_effects)
    assert history == ["called"]


def test_break_shows_its_id_stack_line_and_hint():
    found = vartrack.explain(step)(X, [])
    (reason,) = found.break_reasons
    assert reason.id == "data-dependent-branch" and "torch.where" in reason.hint
    assert [(frame.name, frame.line) for frame in reason.user_stack] == [
        ("step", "return y * sign_of(y)"),
        ("sign_of", "return 1 if x.sum() > 0 else -1"),
    ]
    assert "[data-dependent-branch]" in str(found) and "return y * sign_of(y)" in str(found)


def test_stack_leaves_out_the_frames_between_modules():
    class Printer(torch.nn.Module):
        def forward(self, x):
            print(x)

    (reason,) = vartrack.explain(torch.nn.Sequential(Printer()))(X).break_reasons
    assert [frame.name for frame in reason.user_stack] == ["forward", "forward"]


def test_explain_leaves_the_caches_alone(backend):
    fast = vartrack.compile(activate, backend=backend)
    fast(X, Config())
    assert [vartrack.explain(target)(X, Config()).graph_count for target in (fast, activate, activate)] == [1, 1, 1]
    fast(X, Config())
    assert (backend.graphs, backend.runs) == (1, 2)


def test_recompilation_shows_path_expectation_finding_and_line(backend):
    with vartrack.watch() as watched:
        change_the_activation(backend)
    (failure,) = watched.recompile_reasons
    assert "activation" in failure.fact and "'sin'" in failure.fact and "'cos'" in failure.found
    assert failure.frame.line == "return getattr(x, config.activation)()"


@pytest.mark.parametrize(
    ("other", "found"), [(torch.ones(3), "size=(3,), stride=(1,)"), (torch.ones(2).double(), "dtype=torch.float64")]
)
def test_recompilation_names_only_what_differs_in_a_tensor(other, found, backend):
    fast = vartrack.compile(lambda x: x + 1, backend=backend)
    fast(torch.ones(2))
    with vartrack.watch() as watched:
        fast(other)
    assert [failure.found for failure in watched.recompile_reasons] == [found]


def test_guards_leave_out_that_a_guarded_value_exists():
    guards = vartrack.explain(lambda x, unused: x + 1)(X, None).out_guards
    assert "type(L['x']) is Tensor" in guards and "exists(L['x'])" not in guards


def test_stats_count_compilations_and_not_calls(backend):
    fast = vartrack.compile(step, backend=backend)
    fast(X, [])
    first = vartrack.stats()
    assert (first.regions, first.graphs, first.operations, first.recompiles) == (2, 2, 4, 0)
    assert first.graph_breaks == {"data-dependent-branch": 1} and first.capture_seconds > 0
    fast(X, [])
    assert vartrack.stats() == first


@pytest.mark.parametrize(
    ("channel", "said"),
    [
        ("graph_breaks", "return 1 if x.sum() > 0 else -1"),
        ("recompiles", "'cos'"),
        ("guards", "L['x']"),
        ("graph_code", "def forward("),
        ("side_effects", "L['history']"),
    ],
)
def test_channel_logs_its_topic_alone(channel, said, backend, caplog):
    with caplog.at_level(logging.DEBUG, f"vartrack.{channel}"):
        vartrack.compile(step, backend=backend)(X, [])
        change_the_activation(backend)
    assert said in caplog.text
    assert {record.name for record in caplog.records} == {f"vartrack.{channel}"}


def test_unknown_channel_is_refused():
    with pytest.raises(ValueError, match="graph_brakes"):
        vartrack.set_logs(graph_brakes=True)


def test_both_environment_variables_switch_channels_on():
    script = """
import torch, vartrack
vartrack.compile(lambda x: print(x + 1), backend=lambda module, inputs: module.forward)(torch.ones(1))
"""
    logged = run_python("-c", script, VARTRACK_LOGS="graph_breaks,nonsense", TORCH_LOGS="graph_code").stderr
    assert {channel for channel in CHANNELS if f"[vartrack.{channel}]" in logged} == {"graph_breaks", "graph_code"}
    assert "no such channel: nonsense" in logged


def test_guards_say_whose_globals_they_read():
    def f(x):
        return torch.nn.functional.softmax(x, 0)

    guards = vartrack.explain(f)(X).out_guards
    assert "type(G['torch']) is module" in guards
    layer_guards = vartrack.explain(torch.nn.ReLU())(X).out_guards
    assert any(guard.startswith("type(ReLU.forward.__globals__['F'])") for guard in layer_guards)
