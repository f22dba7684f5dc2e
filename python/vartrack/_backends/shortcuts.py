"""Spares Inductor's code for the CPU the tensors that nobody sees, and the dispatch of small products.

Kernels need only addresses: see python/shortcut_bindings.cpp.
"""

import ast
import collections
import functools
import math
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import torch

from vartrack._programs.kernels import blas_product

_VIEW, _EMPTY = "reinterpret_tensor", "empty_strided_cpu"
_CHECKS = ("assert_size_stride", "assert_tensor_metadata")
_PRODUCTS = ("extern_kernels.mm", "extern_kernels.bmm", "extern_kernels.addmm")
# In multiplications. Beyond it the dispatch does not show, and torch may know a better kernel.
_MOST_WORK = 1 << 21


def callee_of(node: Any) -> str:
    """Of a call, or of the call that a statement makes."""
    call = node if isinstance(node, ast.expr) else getattr(node, "value", None)
    return ast.unparse(call.func) if isinstance(call, ast.Call) else ""


class _Layout(NamedTuple):
    sizes: list[str]
    strides: list[str]

    @classmethod
    def of(cls, sizes: Any, strides: Any) -> "_Layout | None":
        if not (isinstance(sizes, ast.Tuple) and isinstance(strides, ast.Tuple)):
            return None
        return cls([*map(ast.unparse, sizes.elts)], [*map(ast.unparse, strides.elts)])

    def batched(self) -> "_Layout":
        """With three dimensions, and no stride along those of one element."""
        missing = 3 - len(self.sizes)
        strides = ["0" if size == "1" else stride for size, stride in zip(self.sizes, self.strides, strict=True)]
        return _Layout(["1"] * missing + self.sizes, ["0"] * missing + strides)

    def numbers(self) -> tuple[list[int], list[int]] | None:
        is_static = all(map(str.isdecimal, self.sizes + self.strides))
        return ([*map(int, self.sizes)], [*map(int, self.strides)]) if is_static else None


def _has_channels_last(sizes: list[int], strides: list[int]) -> bool:
    dense = [math.prod(sizes[1:]), 1, sizes[1] * sizes[3], sizes[1]]
    return all(size == 1 or a == b for size, a, b in zip(sizes, strides, dense, strict=True))


class _Dispatch:
    """Follows the layouts of a function's tensors, and replaces the operators that it knows all about."""

    def __init__(self, floats: Collection[str]) -> None:
        self._layouts: dict[str, _Layout | None] = {}
        self._floats = set(floats)  # Of float32, on the CPU.

    def _layout(self, tensor: Any) -> _Layout | None:
        return _Layout.of(*tensor.args[1:3]) if callee_of(tensor) == _VIEW else self._layouts.get(ast.unparse(tensor))

    def _is_float(self, tensor: Any) -> bool:
        return ast.unparse(tensor.args[0] if callee_of(tensor) == _VIEW else tensor) in self._floats

    def rewrite(self, body: list[Any]) -> Iterator[ast.stmt]:
        checks = {ast.unparse(each.value.args[0]): each for each in body if callee_of(each) in _CHECKS}
        self._layouts = {name: _Layout.of(*check.value.args[1:3]) for name, check in checks.items()}
        made: set[str] = set()
        for statement in body:
            callee, value, text = callee_of(statement), getattr(statement, "value", None), None
            target = ast.unparse(statement.targets[0]) if isinstance(statement, ast.Assign) else ""
            if callee in _PRODUCTS:
                text = self._product(value)
            elif callee == "extern_kernels.convolution" and (text := self._convolution(target, value)):
                made.add(target)
                self._floats.add(target)
            elif callee in (*_CHECKS, "assert_alignment") and ast.unparse(statement.value.args[0]) in made:
                text = "pass"
            elif callee == _EMPTY:
                self._layouts[target] = _Layout.of(*statement.value.args[:2])
                self._floats |= {target} if ast.unparse(statement.value.args[2]) == "torch.float32" else set()
            elif target and (callee == _VIEW or isinstance(value, ast.Name)):
                self._layouts[target] = self._layout(value) or self._layouts.get(target)
                self._floats |= {target} if self._is_float(value) else set()
            yield from ast.parse(text).body if text else [statement]

    def _product(self, call: Any) -> str | None:
        options = {each.arg: each.value for each in call.keywords}
        out = options.pop("out", None)
        if out is None or any(name not in ("alpha", "beta") or ast.unparse(v) != "1" for name, v in options.items()):
            return None
        operands = [out, *call.args[-2:], *call.args[:-2]]
        known = [layout.batched() for layout in map(self._layout, operands) if layout]
        if len(known) != len(operands) or not any(map(self._is_float, operands)):
            return None
        sizes = [*known[0].sizes, known[1].sizes[2]]
        if all(map(str.isdecimal, sizes)):
            if math.prod(map(int, sizes)) > _MOST_WORK:
                return None
        elif sizes[0] != "1" or torch.backends.mkldnn.matmul.fp32_precision not in ("none", "ieee"):  # type: ignore[attr-defined]
            return None
        numbers = [*sizes, *(stride for layout in known for stride in layout.strides), "0", "0", "0"][:16]
        return f"product({', '.join([*map(ast.unparse, operands), 'None'][:4])}, ({', '.join(numbers)}))"

    def _convolution(self, target: str, call: Any) -> str | None:
        layouts = [layout and layout.numbers() for layout in (self._layouts.get(target), *map(self._layout, call.args))]
        known = [layout for layout in layouts if layout and len(layout[0]) == 4 and 0 not in layout[0]]
        options: Any = {each.arg: ast.unparse(each.value) for each in call.keywords}
        is_plain = (options.get("transposed"), options.get("groups"), options.get("bias")) == ("False", "1", "None")
        if not (is_plain and len(known) == len(layouts) == 3 and any(map(self._is_float, call.args))):
            return None
        out, given, weight = known
        if not (_has_channels_last(*out) and _has_channels_last(*weight)):
            return None
        steps = [number for name in ("stride", "padding", "dilation") for number in ast.literal_eval(options[name])]
        if len(steps) != 6 or math.prod(out[0]) * math.prod(weight[0][1:]) > _MOST_WORK:
            return None
        numbers = *given[0], *given[1], weight[0][0], *weight[0][2:], *out[0][2:], *steps
        return (
            f"{target} = {_EMPTY}({tuple(out[0])}, {tuple(out[1])}, torch.float32)\n"
            f"convolve({target}, {', '.join(map(ast.unparse, call.args))}, {numbers})"
        )


def skip_dispatch(call: ast.FunctionDef, floats: Collection[str]) -> None:
    """`floats` are the names of the inputs that are tensors of float32 on the CPU."""
    if blas_product() and _assigns_once(call):
        call.body = list(_Dispatch(floats).rewrite(call.body))


def _assigns_once(call: ast.FunctionDef) -> bool:
    names = [node.id for node in ast.walk(call) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
    return len(names) == len(set(names))


class _Addresses(ast.NodeTransformer):
    def __init__(self, call: ast.FunctionDef, kernels: Collection[str]) -> None:
        self._kernels = {*kernels, "product", "convolve"}
        self._parents = {child: parent for parent in ast.walk(call) for child in ast.iter_child_nodes(parent)}
        self._uses = collections.defaultdict(list)
        for node in self._parents:
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                self._uses[node.id].append(node)
        self._is_address, self._is_start = functools.cache(self._find_if_address), functools.cache(self._find_if_start)
        # From the end, so that a long chain of buffers that reuse one another needs no deep recursion.
        places = {node: -place for place, statement in enumerate(call.body) for node in ast.walk(statement)}
        made = sorted((node for node in places if isinstance(node, ast.Call)), key=places.__getitem__)
        self._addresses = {node for node in made if callee_of(node) in (_VIEW, _EMPTY) and self._is_address(node)}
        self._starts = {node for node in made if callee_of(node) == _VIEW and self._is_start(node)}

    def _find_if_start(self, value: ast.AST) -> bool:
        """Whether any tensor that starts at the same place would do."""
        parent = self._parents[value]
        if isinstance(parent, ast.Assign):
            target = parent.targets[0]
            return isinstance(target, ast.Name) and all(map(self._is_start, self._uses[target.id]))
        return isinstance(parent, ast.Call) and (callee_of(parent) in self._kernels or callee_of(parent) == _VIEW)

    def _find_if_address(self, value: ast.AST) -> bool:
        """Whether nothing but kernels gets to see the value."""
        parent = self._parents[value]
        if isinstance(parent, ast.Assign):
            target = parent.targets[0]
            return isinstance(target, ast.Name) and all(map(self._is_address, self._uses[target.id]))
        if not isinstance(parent, ast.Call):
            return False
        is_base = callee_of(parent) == _VIEW and parent.args[0] is value
        return callee_of(parent) in self._kernels or (is_base and self._is_address(parent))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if node not in self._addresses:
            return node.args[0] if node in self._starts and ast.unparse(node.args[3]) == "0" else node
        if callee_of(node) == _EMPTY:
            item_size = getattr(torch, ast.unparse(node.args[2]).removeprefix("torch.")).itemsize
            return ast.Call(ast.Name("scratch", ast.Load()), [*node.args[:2], ast.Constant(item_size)], [])
        base, _, _, offset = node.args
        return base if ast.unparse(offset) == "0" else ast.Tuple([base, offset], ast.Load())


def skip_tensors(call: ast.FunctionDef, kernels: Collection[str]) -> None:
    if _assigns_once(call):
        _Addresses(call, kernels).visit(call)
