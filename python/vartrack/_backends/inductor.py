"""Inductor, called so that a backward graph, which it compiles at first use, is treated as its forward one was."""

import copy
import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule

from vartrack._backends.call import Request
from vartrack._backends.freezing import compile_frozen
from vartrack._backends.host_scalars import move_host_scalars
from vartrack._backends.progress import Progress
from vartrack._disk import surroundings
from vartrack._torch import answers, controls, names, private, require
from vartrack._torch.interrupts import is_interrupt
from vartrack._torch.releases import has_fault

SPLIT_OPTION = "split_repeats"

# With one of these, what Inductor gives is more than its generated code.
_ORDINARY_SETTINGS = (
    "triton.cudagraphs",
    "cpp_wrapper",
    "fx_wrapper",
    "trace.enabled",
    "wrap_inductor_compiled_regions",
)


class Ineligible(Exception):
    """The graph must take torch's ordinary path."""


def _resolved(mode: str | None, options: dict[str, Any], dynamic: bool | None) -> dict[str, Any]:
    resolved: dict[str, Any] = private("torch", "_TorchCompileInductorWrapper")(mode, options, dynamic).config
    return resolved


class Inductor:
    """Making one raises if Inductor does not know the mode or an option."""

    def __init__(self, mode: str | None, options: dict[str, Any] | None, dynamic: bool | None) -> None:
        answers.remembered = surroundings.remembered
        options = dict(options or {})
        self.splits = options.pop(SPLIT_OPTION, True)
        if not isinstance(self.splits, bool):
            raise TypeError(f"The option {SPLIT_OPTION} is True or False, not {self.splits!r}.")
        self.options: dict[str, Any] = {}
        if mode or options:
            question = "options", mode, options, dynamic
            self.options = surroundings.remembered(question, lambda: _resolved(mode, options, dynamic))
        if self.options.get("triton.cudagraphs"):
            controls.count_generations()  # From the first call, which comes before Inductor loads its CUDA graphs.

    def setting(self, name: str) -> Any:
        return self.options.get(name, private("torch._inductor.config", name))

    def needs_ordinary_path(self) -> str | None:
        freezes = ["freezing"] if not torch.is_grad_enabled() else []
        return next((f"{name} is set" for name in (*_ORDINARY_SETTINGS, *freezes) if self.setting(name)), None)

    def settings_for(self, request: Request) -> dict[str, Any]:
        """The keywords of the call that compiles this graph."""
        frozen: tuple[int, ...] = ()
        if self.setting("freezing") and not torch.is_grad_enabled():
            # What mark_static_address marks, such as a cache, keeps its place and not its values.
            weights = request.weight_inputs
            frozen = tuple(at for at in weights if "_dynamo_static_input_type" not in vars(request.inputs[at][0]))
        return {"frozen": frozen, "overrides": {"triton.cudagraphs": False} if request.borders_on_streams else {}}

    def options_for_inductor(self, overrides: dict[str, Any]) -> dict[str, Any]:
        require(names.FOR_INDUCTOR)
        from vartrack._backends.index_checks import with_index_checks  # It imports Inductor.

        options = _thread_count() | self.options | with_index_checks(self.options) | overrides
        if has_fault("reorders draws") and self.setting("fallback_random"):
            options["reorder_for_locality"] = False
        return options

    @staticmethod
    def compile_with(inner: Callable[..., Any], options: dict[str, Any], module: GraphModule, inputs: list[Any]) -> Any:
        compile_fx = private("torch._inductor.compile_fx", "compile_fx")
        return compile_fx(module, inputs, inner_compile=inner, config_patches=options)

    def __call__(self, module: GraphModule, inputs: list[Any], frozen: Sequence[int], overrides: dict[str, Any]) -> Any:
        compile_graph = functools.partial(self.compile_with, KernelCompiler(), self.options_for_inductor(overrides))
        with Progress().shown() as progress:
            progress.text = "compiling a graph"
            return compile_frozen(compile_graph, module, inputs, frozen) if frozen else compile_graph(module, inputs)


def _thread_count() -> dict[str, int]:
    """Left to itself, a kernel has room for the threads of now, and is run on those of then.

    The count is guarded, but may change between a forward pass and its backward pass.
    """
    cpp = private("torch._inductor.config", "cpp")
    return {} if cpp.threads >= 1 or cpp.dynamic_threads else {"cpp.threads": torch.get_num_threads()}


class KernelCompiler:
    """Compiles the forward and the backward graph that AOTAutograd makes of one graph."""

    def __init__(self) -> None:
        self._key = ""

    def __call__(self, graph: GraphModule, inputs: list[Any], **settings: Any) -> Any:
        compile_graph = private("torch._inductor.compile_fx", "compile_fx_inner")
        config = private("torch.compiler", "config")
        if private("torch._inductor.config", "triton").cudagraphs:
            move_host_scalars(graph)
        if not settings.get("is_backward"):
            self._key = config.cache_key_tag
            return compile_graph(graph, inputs, **settings)
        with private("torch._subclasses.fake_tensor", "unset_fake_temporarily")():
            self._backward = copy.deepcopy(graph)

        def compile_backward() -> Any:
            with config.patch(cache_key_tag=self._key):
                return compile_graph(graph, inputs, **settings)

        return self.or_uncompiled(compile_backward)

    def or_uncompiled(self, compile_backward: Callable[[], Any]) -> Any:
        """No graph break can help once the forward pass has run."""
        try:
            return compile_backward()
        except Exception as error:
            if is_interrupt(error):
                raise
            text = f"Inductor raised {type(error).__name__} on a backward graph, which runs uncompiled: {error}"
            warnings.warn(f"vartrack: {text}", RuntimeWarning, stacklevel=1)
            return private("torch._functorch.aot_autograd", "make_boxed_func")(self._backward.forward)
