"""Asks the policy of a selective checkpoint, while tracing, what it wants of each operator."""

import contextlib
import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import (
    SAC_IGNORED_OPS,
    SelectiveCheckpointContext,
    _CachedTorchDispatchMode,
    _CachingTorchDispatchMode,
    _policy_from_bool,
)

_SHOWS_OUTPUT = hasattr(SelectiveCheckpointContext(is_recompute=False), "op_output")


class _Listing(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.calls: list[Any] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func not in SAC_IGNORED_OPS:
            self.calls.append((func, func.name(), args, list((kwargs or {}).items()), result))
        return result


def list_operators(body: Any, free: Sequence[Any]) -> Any:
    # As eager code dispatches them, and not taken apart by the decompositions that are written in Python.
    with torch._C._DisablePythonDispatcher(), _Listing() as listing:
        body.forward(*free)
    return listing.calls


def decide(context_fn: Any, calls: Sequence[Any]) -> Any:
    """As torch_backward.Policy, or None if the contexts do nothing."""
    first, again = context_fn()
    if type(first) is type(again) is contextlib.nullcontext:
        return None
    is_selective = type(first) is _CachingTorchDispatchMode and type(again) is _CachedTorchDispatchMode
    if not is_selective or first.storage is not again.storage:
        raise NotImplementedError("contexts other than those of create_selective_checkpoint_contexts")
    decisions: dict[str, list[str]] = {}
    for operator, name, args, keywords, result in calls:
        context = SelectiveCheckpointContext(is_recompute=False, **({"op_output": result} if _SHOWS_OUTPUT else {}))
        decision = first.policy_fn(context, operator, *args, **dict(keywords))
        decision = _policy_from_bool(decision) if isinstance(decision, bool) else decision
        decisions.setdefault(name, []).append(decision.name)
    return decisions, bool(again.allow_cache_entry_mutation)


def may_skip_effects() -> bool:
    """Whether the user has said that a checkpoint's recomputation need not repeat what it does to Python state."""
    config = sys.modules.get("torch._dynamo.config")
    return bool(getattr(config, "skip_fwd_side_effects_in_bwd_under_checkpoint", False))
