"""The call of a module that `fully_shard` has hooked, in three parts: see models/torch/sharding_hooks.cpp."""

import warnings
from typing import Any

import torch
from torch.nn.modules import module as torch_module

from vartrack._rules import disable


def is_sharding_hook(hook: Any) -> bool:
    return str(getattr(hook, "__module__", "")).startswith("torch.distributed.fsdp.")


def is_sharded(module: Any) -> bool:
    """And has no hooks but those that run here."""
    has_others = module._backward_hooks or module._backward_pre_hooks or torch_module._has_any_global_hook()
    return not (has_others or torch._C._get_tracing_state()) and any(
        map(is_sharding_hook, module._forward_pre_hooks.values())
    )


@disable
def run_hooks_before(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    for key, hook in list(module._forward_pre_hooks.items()):
        if key in module._forward_pre_hooks_with_kwargs:
            args, kwargs = hook(module, args, kwargs) or (args, kwargs)
        elif (given := hook(module, args)) is not None:
            args = given if isinstance(given, tuple) else (given,)
    return args, kwargs


def _run_hook_after(module: Any, key: int, args: Any, kwargs: Any, result: Any) -> Any:
    inputs = (args, kwargs) if key in module._forward_hooks_with_kwargs else (args,)
    given = module._forward_hooks[key](module, *inputs, result)
    return result if given is None else given


@disable
def run_hooks_after(module: Any, args: Any, kwargs: Any, result: Any, has_failed: bool) -> Any:
    """Once something has raised, only those with `always_call` run, and their own errors are warnings."""
    waiting = list(module._forward_hooks)
    try:
        while waiting and not has_failed:
            result = _run_hook_after(module, waiting.pop(0), args, kwargs, result)
    finally:
        for key in filter(module._forward_hooks_always_called.__contains__, waiting):
            try:
                result = _run_hook_after(module, key, args, kwargs, result)
            except Exception as error:
                warnings.warn(
                    f"a forward hook with always_call=True raised after an earlier error: {error}", stacklevel=1
                )
    return result


def call_between_hooks(module: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Unlike torch's own, it is traced alike for all modules of a class, whose hooks have different keys."""
    try:
        args, kwargs = run_hooks_before(module, args, kwargs)
        result = module.forward(*args, **kwargs)
    except Exception:
        run_hooks_after(module, args, kwargs, None, True)
        raise
    return run_hooks_after(module, args, kwargs, result, False)
