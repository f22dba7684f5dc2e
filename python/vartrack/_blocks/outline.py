"""A graph as a sequence of calls, each with a token that is equal for calls that do the same to like operands."""

import functools
import math
import sys
import types
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import GraphModule, Node

from vartrack._torch.forms import Form, LeafForm
from vartrack._torch.fx import Frame, Note, annotations_of

_SHOWN_BY_REPR = frozenset(
    (bool, str, bytes, complex, type(None), type(...), torch.dtype, torch.device, torch.layout, torch.memory_format)
)
_BUILTINS = (types.BuiltinFunctionType, types.MethodDescriptorType, types.WrapperDescriptorType)
_BUILTIN_MODULES = ("torch", "_operator", "builtins", "math")
_PLAIN_NAMESPACES = ("aten", "prims", "prim")
# A kernel under one of these is code of the user's that AOTAutograd traces.
_TRACED_KEYS = (
    "CompositeImplicitAutograd",
    "AutocastCPU",
    "AutocastCUDA",
    "Functionalize",
    "FuncTorchBatched",
    "FuncTorchBatchedDecomposition",
    "FuncTorchVmapMode",
)
# These find a part of their work in a table of the process.
_TABLED_OPERATORS = ("triton_kernel", "invoke_", "call_torchbind")


class Effect(NamedTuple):
    """Of a call that is not pure. capture/backend.cpp gives the fields by position."""

    note: int
    changes_mode: bool
    writes: tuple[int, ...] | None  # Storages; None if it may be any.


class Call(NamedTuple):
    node: Node
    form: Form
    token: int
    operands: list[Node]
    leaves: tuple[Form, ...]  # Those that its form names, in order.


def tensors_in(form: Form) -> list[Form]:
    if form and form[0] == "sequence":
        return [tensor for item in form[2] for tensor in tensors_in(item)]
    return [form] if form and form[0] == "tensor" else []


def storages_in(form: Form) -> list[int]:
    return [tensor[4] for tensor in tensors_in(form)]


def requires_grad(form: Form) -> bool:
    return any(tensor[7] for tensor in tensors_in(form))


def is_helper(target: Any) -> bool:
    """Whether it is a function of vartrack's prelude."""
    return type(target) is types.FunctionType and target.__code__.co_filename.startswith("<vartrack prelude")


class Outline:
    def __init__(self, module: GraphModule, notes: Sequence[Note]) -> None:
        self.module, self.notes = module, notes
        self.texts: list[Any] = []  # By token.
        self.unkeyable = ""  # Why the texts do not tell all, if so.
        self._tokens: dict[Any, int] = {}
        self._shapes: dict[Form, tuple[str, tuple[Form, ...]]] = {}
        self._names: dict[Any, str] = {}
        self.described = {note[0]: self._describe(*note) for note in notes}
        self.static = {node for node, _, _, is_static in notes if is_static}
        self.frames = {node: frame for node, _, frame, _ in notes}
        self.inputs = [node for node in self.described if node.op == "placeholder"]
        self.outputs = self.described[notes[-1][0]].operands
        # Numbers and subgraphs, which every piece makes for itself.
        self.free: set[Node] = set()
        self.calls: list[Call] = []
        for call in self.described.values():
            if call.node.op == "get_attr" or (call.node.op.startswith("call") and self._is_arithmetic(call)):
                self.free.add(call.node)
            elif call.node.op.startswith("call"):
                self.calls.append(call)

    @functools.cached_property
    def last_use(self) -> dict[Node, int]:
        """For each value, the place of the last call that takes it."""
        return {operand: place for place, call in enumerate(self.calls) for operand in call.operands}

    def devices(self) -> set[torch.device]:
        return {part for shape in self._shapes for part in shape if isinstance(part, torch.device)}

    def _is_arithmetic(self, call: Call) -> bool:
        if not call.form or call.form[0] != "number":
            return False
        return all(self.described[each].form[0] in ("number", "scalar") for each in call.operands)

    def _describe(self, node: Node, form: Form, frame: Frame, is_static: bool) -> Call:
        operands: list[Node] = []
        shape, leaves = self.shape_of(form)
        if node.op == "placeholder":
            text: Any = is_static, shape
        elif node.op == "get_attr":
            text = self._subgraph(getattr(self.module, node.target))  # type: ignore[arg-type]
        else:
            args, keywords = node._args, node._kwargs
            name = node.target if node.op != "call_function" else self._name_of(node.target, form)
            text = name, self._encode(args, operands), self._encode(keywords, operands) if keywords else None, shape
            # Inductor reads some, such as a budget of memory.
            if annotations := annotations_of(frame):
                text = *text, self._encode(annotations, operands)
        if (token := self._tokens.setdefault(text, len(self.texts))) == len(self.texts):
            self.texts.append(repr(text))
        return Call(node, form, token, operands, leaves)

    def shape_of(self, form: Form) -> tuple[str, tuple[Form, ...]]:
        """The form as text, less which storages and leaves it names; and those leaves."""
        if form and form[0] == "tensor":
            known = self._shapes.get(key := form[:4] + form[5:])
            if known is None:
                leaves: list[Form] = []
                known = self._shapes[key] = repr(blank(key, leaves)), tuple(leaves)
            return known
        if form and form[0] == "sequence":
            items = [self.shape_of(item) for item in form[2]]
            return repr([text for text, _ in items]), tuple(leaf for _, leaves in items for leaf in leaves)
        found: list[Form] = []
        return repr(blank(form, found)), tuple(found)

    def _encode(self, value: Any, operands: list[Node]) -> Any:
        kind = type(value)
        if kind is int:
            return value
        if isinstance(value, Node):
            operands.append(value)
            return None
        if kind in _SHOWN_BY_REPR:
            return repr(value)
        if isinstance(value, tuple | list):
            return kind.__name__, *[self._encode(item, operands) for item in value]
        if kind is float:
            return "float", value.hex(), math.copysign(1, value)
        if kind is slice:
            return "slice", self._encode((value.start, value.stop, value.step), operands)
        if isinstance(value, dict):
            return "dict", self._encode([*value.items()], operands)
        if value in (int, float, bool, complex):
            return repr(value)
        # Which of the user's steps a node stands for matters only where it runs uncompiled.
        return (
            "step" if kind.__name__ == "StepIndex" else self._unknown(value, f"a {kind.__name__} among its arguments")
        )

    def _unknown(self, value: Any, what: str) -> str:
        self.unkeyable = self.unkeyable or f"the graph has {what}"
        return f"object {id(value)}"

    def _name_of(self, target: Any, form: Form) -> str:
        if isinstance(target, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
            return self._operator(target, form)
        if (known := self._names.get(id(target))) is None:
            name, module = getattr(target, "__qualname__", ""), getattr(target, "__module__", None) or "torch"
            if isinstance(target, torch._ops.HigherOrderOperator):
                name, is_known = target.name(), not target.name().startswith(_TABLED_OPERATORS)
            else:
                is_builtin = isinstance(target, _BUILTINS) and module.partition(".")[0] in _BUILTIN_MODULES
                is_known = is_builtin or is_helper(target) or target in (torch.sym_min, torch.sym_max, torch.sym_not)
            known = f"{module}.{name}" if is_known else self._unknown(target, f"a call of {name or type(target)}")
            self._names[id(target)] = known
        return known

    def _operator(self, target: Any, form: Form) -> str:
        """What a custom operator's fake rule gives is in the call's form."""
        is_packet = isinstance(target, torch._ops.OpOverloadPacket)
        overloads = [getattr(target, name) for name in target.overloads()] if is_packet else [target]
        if overloads[0].namespace in _PLAIN_NAMESPACES:
            return str(target)
        rules = sys.modules["torch._library.simple_registry"].singleton
        if requires_grad(form) or any(
            each.py_kernels
            or each.python_key_table
            or rules.find(each.name()).torch_dispatch_rules._data
            or any(torch._C._dispatch_has_kernel_for_dispatch_key(each.name(), key) for key in _TRACED_KEYS)
            for each in overloads
        ):
            return self._unknown(target, f"the operator {target}, whose derivative or decomposition is Python code")
        return repr([(str(each._schema), sorted(map(str, each.tags))) for each in overloads])

    def _subgraph(self, module: GraphModule) -> str:
        inner = Outline(module, vars(module.graph)["_notes"])
        self.unkeyable = self.unkeyable or inner.unkeyable
        places = {node: place for place, node in enumerate(inner.described)}
        calls = inner.described.values()
        leaves: dict[int, int] = {}
        return repr(
            [
                (
                    inner.texts[call.token],
                    [places[each] for each in call.operands],
                    [leaves.setdefault(leaf[1], len(leaves)) for leaf in call.leaves],
                )
                for call in calls
            ]
        )


def blank(form: Form, leaves: list[Form]) -> Form:
    """The form without the identities and values of its leaves, which are appended to the list."""
    if type(form) is not tuple:
        return form
    if form and form[0] == "leaf":
        leaves.append(form)
        leaf = LeafForm.of(form)
        return tuple(leaf._replace(id=0, value=leaf.value is None))
    return tuple([blank(item, leaves) for item in form])
