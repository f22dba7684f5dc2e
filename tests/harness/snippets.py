"""Compares one-line programs with eager: the same value, or the same error with the same message."""

import torch

import vartrack
from harness.backends import CountingBackend
from harness.observation import describe, first_difference


def _outcome(function):
    try:
        return describe(function(torch.ones(1))[1])
    except vartrack.Unsupported:
        raise
    except Exception as error:
        return "raised", type(error).__name__, str(error)


def snippet_same_as_eager(snippet, namespace, *, whole=True):
    """`snippet` is statements and then an expression, separated by "; ". It runs twice, to use the cache too."""
    __tracebackhide__ = True
    *statements, result = snippet.split("; ")
    lines = ["def program(_x):", "_x = _x + 1", *statements, f"return _x, ({result})"]
    scope = dict(namespace)
    exec("\n    ".join(lines), scope)
    compiled = vartrack.compile(scope["program"], backend=CountingBackend(), fullgraph=whole)
    expected = _outcome(scope["program"])
    for _ in range(2):
        difference = first_difference(expected, _outcome(compiled))
        assert not difference, f"{snippet}: {difference}"
