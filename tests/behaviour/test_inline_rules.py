"""Marks, the user's entries and the built-in table of skip rules."""

import binascii
import importlib
import json
import logging
import os
import sys
import time

import pytest
import torch

import vartrack
from harness import CountingBackend

both_marks = pytest.mark.parametrize("marks", [vartrack, torch.compiler], ids=["vartrack", "torch"])


def run(function, *args, **options):
    backend = CountingBackend()
    return vartrack.compile(function, backend=backend, **options)(*args), backend


def traced():
    return torch.compiler.is_compiling()


@both_marks
@pytest.mark.parametrize("recursive", [True, False])
def test_disabled_function_runs_eagerly(marks, recursive):
    helper = marks.disable(lambda: traced(), recursive=recursive)
    (_, inside, outside), backend = run(lambda x: ((x + 1) * helper() + 1, helper(), traced()), torch.ones(1))
    assert (inside, outside, backend.graphs) == (False, True, 2)
    assert vartrack.inline_decision(helper).verdict == "disable"


@both_marks
def test_function_allowed_in_the_graph_is_one_node(marks):
    opaque = marks.allow_in_graph(lambda x: x * json.loads("3") + 1)
    result, backend = run(lambda x: opaque(x), torch.ones(1), fullgraph=True)
    assert (result.item(), backend.nodes) == (4, 1)


@both_marks
def test_result_assumed_constant_is_computed_once_for_each_argument(marks):
    calls = []

    @marks.assume_constant_result
    def setting(name):
        time.sleep(0)
        calls.append(name)
        return {"gain": len(name)}

    f = vartrack.compile(lambda x, name: x * setting(name)["gain"], backend=CountingBackend(), fullgraph=True)
    assert [f(torch.ones(1), name).item() for name in ("a", "a", "bc")] == [1, 1, 2]
    assert calls == ["a", "bc"]


@pytest.mark.runs_once("A mark lasts as long as the process")
@pytest.mark.parametrize(("marks", "original"), [(vartrack, binascii.b2a_uu), (torch.compiler, binascii.b2a_qp)])
def test_substitute_stands_in_for_a_c_function(marks, original):
    known = original(b"a")
    marks.substitute_in_graph(original, skip_signature_check=True)(lambda data: known)
    assert run(lambda x: (x + 1, original(b"a")), torch.ones(1), fullgraph=True)[0][1] == known


def test_substitute_must_take_the_same_parameters():
    with pytest.raises(TypeError, match="cannot stand in"):
        vartrack.substitute_in_graph(lambda a, b: 0)(lambda a: 0)


def test_function_compiled_by_torch_is_traced_through():
    unused = CountingBackend()
    inner = torch.compile(lambda x: x * 2, backend=unused)
    result, backend = run(lambda x: inner(x) + 1, torch.ones(1), fullgraph=True)
    assert (result.item(), backend.nodes, unused.graphs) == (3, 2, 0)


def test_what_dynamo_patches_for_itself_is_no_break():
    torch.compile(lambda x: x * 2, backend="eager")(torch.ones(1))
    weight = torch.nn.Parameter(torch.ones(1))
    weight.grad, optimizer = torch.ones(1), torch.optim.SGD([weight], lr=0.5)

    def f(x):
        optimizer.step()
        return torch.nn.ReLU()(x * weight)

    assert run(f, torch.ones(1), fullgraph=True)[0].item() == 0.5


def test_requested_break_splits_the_graph():
    def f(x):
        x = x + 1
        vartrack.graph_break()
        return x * 2

    assert run(f, torch.ones(1))[1].graphs == 2
    with pytest.raises(vartrack.Unsupported, match="graph_break"):
        run(f, torch.ones(1), fullgraph=True)


def test_new_entry_applies_to_what_is_already_compiled():
    def helper():
        return traced()

    f = vartrack.compile(lambda x: (x + 1, helper()), backend=CountingBackend())
    seen = [f(torch.ones(1))[1]]
    for rule in (vartrack.skip, vartrack.inline):
        rule(helper)
        seen.append(f(torch.ones(1))[1])
    assert seen == [True, False, True]


@pytest.mark.runs_once("It compiles nothing")
def test_module_is_found_without_running_it_and_matched_by_whole_components(tmp_path, monkeypatch):
    for name in ("ruled", "ruled_extras"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("")
        (tmp_path / name / "part.py").write_text("def first(): pass\ndef second(): pass")
    monkeypatch.syspath_prepend(tmp_path)
    vartrack.skip("ruled")
    vartrack.skip("ruled.no_such_module")
    assert vartrack.inline_decision("ruled.part").verdict == "skip"
    assert "ruled" not in sys.modules
    part = importlib.import_module("ruled.part")
    vartrack.inline(part.second)
    subjects = (part.first, part.second, "ruled_extras.part", tmp_path / "ruled" / "part.py")
    assert [vartrack.inline_decision(each).verdict for each in subjects] == ["skip", "inline", "inline", "skip"]


@pytest.mark.parametrize(
    ("subject", "verdict", "reason"),
    [
        (logging.Logger.handle, "skip", "logging writes logs"),
        (importlib.import_module, "skip", "importlib finds or loads modules"),
        ("importlib._bootstrap", "skip", "importlib"),
        (os.getenv, "inline", "no rule"),
        (torch.nn.Linear(1, 1), "inline", "no rule"),
        (torch.save, "skip", "input or output"),
        (len, "skip", "no Python source"),
    ],
)
def test_decision_comes_with_its_reason(subject, verdict, reason):
    decision = vartrack.inline_decision(subject)
    assert decision.verdict == verdict
    assert reason in decision.reason


def test_rule_rejects_what_has_no_code():
    with pytest.raises(TypeError, match="expected a module"):
        vartrack.skip(3)
