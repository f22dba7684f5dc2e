"""Rewrites the module that Inductor generates, so that it needs no part of Inductor and does less on each call."""

import ast
import copy
import marshal
import types
from collections.abc import Collection
from typing import Any, NamedTuple

import torch

from vartrack._backends import shortcuts
from vartrack._backends.shortcuts import callee_of
from vartrack._torch import private

_ROOTS = ("torch", "aten", "inductor_ops", "_quantized", "extern_kernels")

_BUILD, _CHECK = "async_compile.cpp_pybinding", "assert_size_stride"
# These only serve to compile the kernels.
_SET_UP = ("async_compile.wait", "triton_helpers.set_driver_to_gpu")
# Where torch keeps the functions that Inductor calls as they are.
_NAMESPACES = {"torch": torch} | {f"torch.{path}": private("torch", path) for path in ("_C._nn", "_C._linalg")}


class NeedsInductor(Exception):
    pass


class Wrapper(NamedTuple):
    code: bytes
    sources: dict[str, str]  # Of the C++ kernels, by name.
    launched: list[str]  # The names of the Triton kernels, which the code calls as functions.


def _names_in(tree: ast.AST, context: type) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, context)}


def _defined_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    return _names_in(statement, ast.Store) if isinstance(statement, ast.Assign) else set()


def _extern_path(name: str) -> str:
    kernel: Any = private("torch._inductor.select_algorithm", f"extern_kernels.{name}")
    if isinstance(kernel, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return f"torch.ops.{kernel}"
    for space, module in _NAMESPACES.items():
        if isinstance(kernel, types.BuiltinFunctionType) and getattr(module, own := kernel.__name__, None) is kernel:
            return f"{space}.{own}"

    raise NeedsInductor(f"it calls Inductor's {name}")


class _Hoister(ast.NodeTransformer):
    """Gives each dotted name of torch's a global of its own."""

    def __init__(self, scope: dict[str, Any], launched: Collection[str]) -> None:
        self._scope, self._launched, self.names = scope, launched, dict[str, str]()

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        path = ast.unparse(node)
        root, _, rest = path.partition(".")
        if root in self._launched:
            if rest != "run":
                raise NeedsInductor(f"it asks a Triton kernel for its {rest}")
            return ast.Name(root, ast.Load())
        if root not in _ROOTS or not rest.replace(".", "").isidentifier():
            return self.generic_visit(node)
        if root == "extern_kernels":
            path = _extern_path(rest)
        if isinstance(operator := eval(path, dict(self._scope)), torch._ops.OpOverload):
            name = operator.name().removeprefix("aten::")
            # These have one overload, and their bindings parse the arguments faster.
            path = f"torch.{name}" if name.startswith("_scaled_dot_product") and hasattr(torch, name) else f"{path}._op"
        return ast.Name(self.names.setdefault(path, f"_{len(self.names)}"), ast.Load())


def _input_names(call: ast.FunctionDef) -> list[str]:
    first = call.body[0]
    unpacks = isinstance(first, ast.Assign) and ast.unparse(first.value) == "args"
    return [ast.unparse(each) for each in first.targets[0].elts] if unpacks else []  # type: ignore[attr-defined]


def _is_plain_float(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype == torch.float32 and value.device.type == "cpu"


def _take_arguments(call: ast.FunctionDef) -> None:
    """Has call() take its inputs one by one."""
    names = _input_names(call)
    if names or ast.unparse(call.body[0]) == "() = args":
        del call.body[0]
    call.body = [each for each in call.body if callee_of(each) != "args.clear"]
    if "args" in _names_in(call, ast.Load):
        raise NeedsInductor("its arguments are taken in an unknown way")
    call.args.args = [ast.arg(name) for name in names]


class _Ungrouper(ast.NodeTransformer):
    """Later releases check several tensors in one call."""

    def visit_Expr(self, node: Any) -> Any:
        if callee_of(node) != f"{_CHECK}_grouped":
            return node
        groups, rest = node.value.args[:3], node.value.args[3:]
        checks = zip(*(group.elts for group in groups), strict=True)
        return [ast.Expr(ast.Call(ast.Name(_CHECK, ast.Load()), [*check, *rest], [])) for check in checks]


def _drop_checks(call: ast.FunctionDef, guarded: Collection[str]) -> None:
    for block in ast.walk(call):
        if isinstance(block, ast.FunctionDef | ast.With):
            block.body = [
                each
                for each in block.body
                if not (callee_of(each) == _CHECK and ast.unparse(each.value.args[0]) in guarded)  # type: ignore[attr-defined]
            ] or [ast.Pass()]


def rewrite(
    source: str, scope: dict[str, Any], inputs: list[Any], given: Collection[str], unguarded: Collection[int] | None
) -> Wrapper:
    """`scope` is the module's own, and `given` what loading provides. A backward graph has no `unguarded`."""
    module = ast.parse(source)
    call = next(node for node in ast.walk(module) if isinstance(node, ast.FunctionDef) and node.name == "call")
    call.args.args = call.args.args[-1:]
    if "self" in _names_in(call, ast.Load):
        raise NeedsInductor("it runs in partitions")
    _Ungrouper().visit(call)
    # A dispatch mode may be on in the backward pass, and is to see the operators.
    plain = [copy.deepcopy(call)] if unguarded is None else []
    if not any(isinstance(value, torch.Tensor) and value.is_neg() for value in inputs):
        pairs = zip(_input_names(call), inputs, strict=False)
        shortcuts.skip_dispatch(call, [name for name, value in pairs if _is_plain_float(value)])
    if unguarded is None:
        # Only an input of the forward graph can have got another shape since, through its `.data`.
        _drop_checks(call, {name for name in _input_names(call) if not name.startswith("primals")})
    else:
        _drop_checks(call, {name for place, name in enumerate(_input_names(call)) if place not in unguarded})
        _take_arguments(call)
    built = {name for each in module.body if callee_of(each) == _BUILD for name in _defined_by(each)}
    launched = {name for name, value in scope.items() if hasattr(type(value), "autotune_to_one_config")}
    shortcuts.skip_tensors(call, built)
    hoister = _Hoister(scope, launched)
    functions = [hoister.visit(each) for each in (call, *plain)]
    for each in plain:
        each.name = "call_dispatching"
    hoisted = ast.parse("\n".join(f"{name} = {path}" for path, name in hoister.names.items())).body
    local = _names_in(call, ast.Store) | {each.arg for each in call.args.args}
    needed = {name for each in functions for name in _names_in(each, ast.Load)} - local
    needed |= {name for each in hoisted for name in _names_in(each, ast.Load)}
    kept, sources = [], {}
    for statement in reversed(module.body):
        if isinstance(statement, ast.Expr) and callee_of(statement) not in _SET_UP:
            raise NeedsInductor("its module does more than define things")
        defined = _defined_by(statement) & needed - {*given, *launched}
        if defined and callee_of(statement) == _BUILD:
            sources[defined.pop()] = statement.value.args[1].value  # type: ignore[attr-defined]
        elif defined:
            needed |= _names_in(statement, ast.Load)
            kept.append(statement)
    if "async_compile" in needed:
        raise NeedsInductor("it has kernels of a kind that only Inductor can load")
    module.body = [*reversed(kept), *hoisted, *functions]
    code = compile(ast.fix_missing_locations(module), "<vartrack kernels>", "exec")
    return Wrapper(marshal.dumps(code), dict(reversed(sources.items())), sorted(launched & needed))
