"""The module that `compile(module)` returns."""

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any

from torch import nn

from vartrack import _C
from vartrack._caches import Settings, cache_for, compile_callable, refuse_aot_compile
from vartrack._torch.sharding_hooks import is_sharding_hook

_PORTABLE_SETTINGS = ("backend", "mode", "options", "fullgraph", "dynamic")


def _on_original(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def delegate(self: "CompiledModule", *args: Any, **kwargs: Any) -> Any:
        return getattr(self._orig_mod, method.__name__)(*args, **kwargs)

    return delegate


def _hook_on_original(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def delegate(self: "CompiledModule", hook: Any, **options: Any) -> Any:
        # It knows the module that it was given by identity.
        given = functools.wraps(hook)(lambda _, *args: hook(self, *args)) if is_sharding_hook(hook) else hook
        return getattr(self._orig_mod, method.__name__)(given, **options)

    return delegate


class CompiledModule(nn.Module):
    """A module whose one child, `_orig_mod`, runs compiled. Attributes, modes and call hooks are the child's."""

    _orig_mod: nn.Module
    _vartrack_settings: Settings

    # No hooks sit on the wrapper, so a call goes straight to the compiled callable, without a Python frame.
    __call__ = property(operator.attrgetter("forward"))

    register_forward_hook = _hook_on_original(nn.Module.register_forward_hook)
    register_forward_pre_hook = _hook_on_original(nn.Module.register_forward_pre_hook)
    register_backward_hook = _on_original(nn.Module.register_backward_hook)
    register_full_backward_hook = _on_original(nn.Module.register_full_backward_hook)
    register_full_backward_pre_hook = _on_original(nn.Module.register_full_backward_pre_hook)
    register_buffer = _on_original(nn.Module.register_buffer)
    register_parameter = _on_original(nn.Module.register_parameter)
    _aot_compile = _save_aot_compiled_module = _load_aot_compiled_module = refuse_aot_compile

    def __init__(self, module: nn.Module, settings: Settings) -> None:
        vars(self).update(vars(nn.Module()), _vartrack_settings=settings)
        del vars(self)["training"]
        self._orig_mod = module

    def _adopt(self, module: nn.Module) -> None:
        forward = _C.CompiledFunction(module, cache_for(module, self._vartrack_settings))
        # Trainers read the signature of `forward` to choose what to pass.
        vars(forward).update(__name__="forward", __wrapped__=module.forward, aot_compile=refuse_aot_compile)
        vars(self)["forward"] = forward
        self._modules["_orig_mod"] = module

    @property
    def training(self) -> bool:
        return self._orig_mod.training

    @training.setter
    def training(self, mode: bool) -> None:
        self._orig_mod.training = mode

    @property
    def dynamo_ctx(self) -> Callable[[Callable[..., Any]], Any]:
        """Compiles any callable with this module's settings, as Lightning's Trainer does with the steps."""
        return functools.partial(compile_with, settings=self._vartrack_settings)

    @functools.cached_property
    def _compile_kwargs(self) -> dict[str, Any]:
        """Lightning's Fabric unwraps the module, and gives these to `torch.compile`."""
        return {name: getattr(self._vartrack_settings, name) for name in _PORTABLE_SETTINGS}

    def add_module(self, name: str, module: nn.Module | None) -> None:
        if name == "_orig_mod" and module is not None:
            self._adopt(module)
        else:
            self._orig_mod.add_module(name, module)

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.forward)

    def __getattr__(self, name: str) -> Any:
        if name == "_modules" or (name.startswith("__") and name.endswith("__")):
            # `__deepcopy__` of the original, for one, would give a copy that is not compiled.
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        original = self._modules["_orig_mod"]
        return original if name == "_orig_mod" else getattr(original, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_orig_mod":
            self._adopt(value)
        elif name in vars(self) or hasattr(type(self), name):
            object.__setattr__(self, name, value)
        else:
            setattr(self._orig_mod, name, value)

    def __delattr__(self, name: str) -> None:
        if name in vars(self):
            object.__delattr__(self, name)
        else:
            delattr(self._orig_mod, name)

    def __dir__(self) -> list[str]:
        return sorted({*dir(self._orig_mod), *nn.Module.__dir__(self)})

    def __bool__(self) -> bool:
        return bool(self._orig_mod)

    def __len__(self) -> int:
        return len(self._orig_mod)  # type: ignore[arg-type]

    def __getitem__(self, key: Any) -> Any:
        return self._orig_mod[key]  # type: ignore[index]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._orig_mod, self._vartrack_settings)


def compile_with(target: Any, settings: Settings) -> Any:
    if isinstance(target, nn.Module):
        return CompiledModule(target, settings)
    if isinstance(target, staticmethod | classmethod):
        return type(target)(compile_with(target.__func__, settings))
    if isinstance(target, type) and issubclass(target, nn.Module):
        # As a class decorator: every instance is called compiled.
        target.__call__ = compile_callable(target.__call__, target, settings)  # type: ignore[method-assign]
        return target
    if not callable(target):
        raise TypeError(f"vartrack.compile needs a function, a method or a module, not {type(target).__name__}")
    return compile_callable(target, target, settings)
