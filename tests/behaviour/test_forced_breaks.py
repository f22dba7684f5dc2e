"""A break at every instruction, in turn and all at once, changes nothing. PYTEST_DONT_REWRITE"""

import importlib.util
import itertools
from pathlib import Path

import pytest

import harness.stories
from fuzz.programs.runner import build, observe
from fuzz.programs.writer import program
from harness import first_difference
from harness.backends import compiled
from vartrack import _C, _events

PROGRAMS = Path(__file__).parents[1] / "programs"
TOPICS = [
    "breaks",
    "bytecode",
    "classes",
    "containers",
    "context_managers",
    "effects",
    "exceptions",
    "generators",
    "language",
    "objects",
    "random_numbers",
]
# Longer programs spend the rest of their instructions in loops, and in library code that others cover.
MOST_STEPS = 150


def stories(*topics):
    for topic in topics:
        spec = importlib.util.spec_from_file_location(f"forced_{topic}", PROGRAMS / f"test_{topic}.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        for name, test in vars(module).items():
            if name.startswith("test_"):
                yield pytest.param(test.place_as, id=f"{topic}-{name[5:]}")


@pytest.fixture
def events(monkeypatch):
    seen = []
    monkeypatch.setattr(_events, "on_compile", lambda event: seen.append(event["instructions"]))
    yield seen
    _C.force_break_at(0, False)


def check_every_step(run, events):
    """`run(compile)` must give the same with a break before each instruction of a call's first region."""
    expected = run(lambda target, **options: target)
    assert not first_difference(expected, run(compiled))
    steps = min(max(events), MOST_STEPS)
    assert steps > 1
    for step, everywhere in [*zip(range(1, steps + 1), itertools.repeat(False)), (1, True), (2, True), (3, True)]:
        _C.force_break_at(step, everywhere)
        difference = first_difference(expected, run(compiled))
        assert not difference, f"with a break at step {step} (everywhere={everywhere}): {difference}"


@pytest.mark.parametrize("story", list(stories(*TOPICS)))
def test_story(story, events):
    check_every_step(lambda compile: harness.stories.observe(story, compile), events)


@pytest.mark.parametrize("seed", range(1000, 1008))
def test_random_program(seed, events):
    code = build(program(seed).replace("BREAK_AT", "UNUSED"))
    check_every_step(lambda compile: observe(code, compile), events)
