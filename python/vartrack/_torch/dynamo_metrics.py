"""What Dynamo reports of its own compilations, for comparisons with it."""

from vartrack._torch import private


def guard_count() -> int:
    """The guards of all frames that Dynamo has compiled in this process."""
    return sum(frame.guard_count or 0 for frame in private("torch._dynamo.utils", "get_compilation_metrics")())
