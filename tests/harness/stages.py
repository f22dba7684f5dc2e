"""Programs in two stages: a function that makes objects and returns a closure that uses them."""

import pytest
import torch

from harness.stories import same_as_eager


def attempt(function, *args):
    """What a call gives, or the type and text of what it raises."""
    try:
        return function(*args)
    except Exception as error:
        return type(error).__name__, str(error)


def _beside_a_graph(compile, function):
    compiled = compile(lambda x: (x + 1, function()))
    return lambda: compiled(torch.ones(1))[1]


# New objects are tracked differently from real ones, and differently again when they are rebuilt.
_SPLITS = {
    "all_traced": lambda compile, make: _beside_a_graph(compile, lambda: make()()),
    "making_traced": lambda compile, make: (lambda made: lambda: made()())(_beside_a_graph(compile, make)),
    "use_traced": lambda compile, make: _beside_a_graph(compile, make()),
}


def _named_like(test, program):
    for name in ("__module__", "__name__", "__qualname__", "__doc__"):
        setattr(test, name, getattr(program, name))
    test.place_as = program
    return test


def staged(whole=True):
    """Turn a two-stage program into tests that trace both stages, or either, and run them twice."""

    def decorate(make):
        @pytest.mark.parametrize("split", _SPLITS)
        def test(split):
            def story(compile):
                run = _SPLITS[split](compile, make)
                return run(), run()

            same_as_eager(story, whole=whole)

        return _named_like(test, make)

    return decorate


def changing(whole=True):
    """Turn a generator into a test of guards: it yields a function to compile, and then changes what that reads.

    The function is called at every yield.
    """

    def decorate(changes):
        def story(compile):
            steps = changes()
            run = _beside_a_graph(compile, next(steps))
            return [run(), *(run() for _ in steps)]

        return _named_like(lambda: same_as_eager(story, whole=whole), changes)

    return decorate
