"""`symbolic_trace`: one standalone GraphModule for a whole call, from meta tensors."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import torch
from torch import nn
from torch.fx import GraphModule

from vartrack import _C

if TYPE_CHECKING:
    from vartrack._symbolic.writer import Writer

_Parameter = inspect.Parameter


def _is_torch_leaf(module: nn.Module, name: str) -> bool:
    return type(module).__module__.startswith(("torch.nn.", "torch.ao.nn.")) and not isinstance(module, nn.Sequential)


def _parameters(function: Callable[..., Any], given: Iterable[str]) -> list[_Parameter]:
    """The function's named parameters, and then the given names that its `**kwargs` takes."""
    declared = inspect.signature(function).parameters.values()
    named = {each.name: each for each in declared if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}
    others = [name for name in given if name not in named]
    if others and not any(each.kind is each.VAR_KEYWORD for each in declared):
        raise TypeError(f"{getattr(function, '__qualname__', function)}() has no parameter {others[0]!r}")
    return [*named.values(), *(_Parameter(name, _Parameter.KEYWORD_ONLY) for name in others)]


def _declare_inputs(
    writer: "Writer", parameters: list[_Parameter], meta_args: Mapping[str, Any], concrete_args: Mapping[str, Any]
) -> dict[str, Any]:
    """Writes the placeholders, and gives the arguments to trace with."""
    from vartrack._symbolic import runtime
    from vartrack._symbolic.stand_ins import Unknown
    from vartrack._symbolic.writer import is_literal
    from vartrack._torch.leaves import blank_like, map_tensors

    arguments, checks, optional = {}, [], False
    for parameter in parameters:
        name, has_default = parameter.name, parameter.default is not parameter.empty
        if name in meta_args:
            # Copies, so that one tensor may describe two parameters.
            value = map_tensors(meta_args[name], lambda x: blank_like(x, "meta").requires_grad_(x.requires_grad))
        elif name in concrete_args or has_default:
            value = concrete_args.get(name, parameter.default)
        else:
            value = Unknown(torch.empty((), device="meta"))
        if name in meta_args or name in concrete_args or not has_default:
            arguments[name] = value

        optional |= has_default
        node = writer.graph.placeholder(
            name, default_value=(value if is_literal(value) else None) if optional else parameter.empty
        )
        if is_literal(value):
            checks.append((name, node, value))
        elif isinstance(value, Unknown):
            writer.define_input(value.vartrack_token, lambda node=node: node)  # type: ignore[misc]
        elif name in meta_args:
            writer.define_input(value, lambda node=node: node)  # type: ignore[misc]
    for check in checks:
        writer.call("call_function", runtime.check_fixed, check, {})
    return arguments


def _split(parameters: list[_Parameter], arguments: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """As a caller would pass them, since a decorator may look at how: by position up to the first optional one."""
    args, kwargs = [], dict(arguments)
    for each in parameters:
        if each.kind is each.POSITIONAL_ONLY or (each.kind is not each.KEYWORD_ONLY and each.default is each.empty):
            args.append(kwargs.pop(each.name, each.default))
    return tuple(args), kwargs


def symbolic_trace(
    root: Callable[..., Any],
    meta_args: Mapping[str, Any] | None = None,
    concrete_args: Mapping[str, Any] | None = None,
    *,
    leaf_modules: Iterable[type[nn.Module]] = (),
    is_leaf_module: Callable[[nn.Module, str], bool] = _is_torch_leaf,
    allow_insert_stateless_mods: bool = True,
) -> GraphModule:
    """Trace a module or a function into a `torch.fx.GraphModule`, without running it.

    `meta_args` maps parameter names to meta tensors, whose shapes may steer branches, and `concrete_args` fixes
    parameters to values. A module is one `call_module` node if it is an instance of one of `leaf_modules`, or if
    `is_leaf_module(module, qualified_name)` says so. What cannot be one graph raises `Unsupported`.
    """
    # These import FakeTensor's machinery, which `import vartrack` should not pay for.
    from vartrack._symbolic import stand_ins
    from vartrack._symbolic.recorder import Recorder
    from vartrack._symbolic.writer import Writer
    from vartrack._torch.standalone import graph_module

    meta_args, concrete_args, leaf_types = meta_args or {}, concrete_args or {}, tuple(leaf_modules)
    if not callable(root):
        raise TypeError(f"symbolic_trace() expects a module or a function, not {type(root).__name__}")
    if both := sorted(meta_args.keys() & concrete_args.keys()):
        raise ValueError(f"{both[0]!r} is in both meta_args and concrete_args")
    function = root.forward if isinstance(root, nn.Module) else root
    owner = root if isinstance(root, nn.Module) else getattr(root, "__self__", None)
    name = getattr(None if root is owner else root, "__name__", type(root).__name__)
    code = getattr(inspect.unwrap(function), "__code__", None)
    entry = (code.co_filename, code.co_firstlineno, code.co_name) if code else ("<unknown>", 0, name)

    writer = Writer(owner if isinstance(owner, nn.Module) else None)
    parameters = _parameters(function, [*meta_args, *concrete_args])
    arguments = _declare_inputs(writer, parameters, meta_args, concrete_args)
    recorder = Recorder(
        writer,
        lambda module, path: isinstance(module, leaf_types) or is_leaf_module(module, path),
        allow_insert_stateless_mods,
        entry,
    )
    outer = stand_ins.active.set(recorder)
    try:
        result = _C.trace_standalone(recorder, function, *_split(parameters, arguments))
    finally:
        stand_ins.active.reset(outer)
    writer.graph.output(writer.argument(result))
    for warning in recorder.warnings:
        warnings.warn(warning, stacklevel=2)
    return graph_module(name, writer.graph, writer.attributes, writer.root, {"meta_args": dict(meta_args)})
