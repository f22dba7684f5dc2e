"""Random programs, compared with eager over calls between which the heap changes."""

import pytest

import vartrack
from harness import CountingBackend, first_difference
from harness.random_programs import observe, program


@pytest.mark.parametrize("seed", range(120))
def test_random_program_matches_eager(seed):
    text, backend = program(seed), CountingBackend()
    expected = observe(text, lambda main: main, seed)
    actual = observe(text, lambda main: vartrack.compile(main, backend=backend), seed)
    difference = first_difference(expected, actual)
    assert not difference
    assert vartrack.stats().regions > 0
