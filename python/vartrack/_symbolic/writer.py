"""Writes the graph that users get: placeholders by name, attributes by qualified name, and a structured output."""

import enum
import itertools
import operator
import types
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx import Graph, Node

from vartrack._symbolic import runtime
from vartrack._symbolic.stand_ins import Unknown
from vartrack._torch.standalone import MODE_READERS

_LITERALS = (
    *(type(None), type(...), bool, int, float, complex, str),
    *(torch.dtype, torch.device, torch.layout, torch.memory_format, torch.Size),
)
_NEVER_COPIED = (type, enum.Enum, nn.Module, types.FunctionType, types.BuiltinFunctionType, types.ModuleType)


def is_literal(value: Any) -> bool:
    """Whether the value can be written out in a graph's code."""
    return all(map(is_literal, value)) if type(value) in (tuple, list) else type(value) in _LITERALS


def _qualified_names(root: nn.Module) -> dict[int, str]:
    names = {id(module): name for name, module in root.named_modules()}
    for name, tensor in itertools.chain(root.named_parameters(), root.named_buffers()):
        names.setdefault(id(tensor), name)
    for prefix, module in root.named_modules():
        for name, value in vars(module).items():
            if isinstance(value, Tensor):
                names.setdefault(id(value), f"{prefix}.{name}" if prefix else name)
    return names


class Writer:
    """Objects are known by their ids, so whoever names one keeps it alive."""

    def __init__(self, root: nn.Module | None) -> None:
        self.graph = Graph()
        self.root = root
        self.names = _qualified_names(root) if root is not None else {}
        self.attributes: dict[str, Any] = {}
        self._nodes: dict[int, Node] = {}
        self._recipes: dict[int, Callable[[], Node]] = {}
        self._modes: dict[tuple[Any, ...], Node] = {}
        self._copied: dict[int, tuple[Any, Any]] = {}
        self._first_input: Tensor | None = None

    def define(self, value: Any, recipe: Callable[[], Node]) -> None:
        """Say how to write the node for an object, which is done when it is first used."""
        self._recipes[id(value)] = recipe

    def define_input(self, value: Any, recipe: Callable[[], Node]) -> None:
        """The same for an argument, and for the tensors in it."""
        self.define(value, recipe)
        if isinstance(value, Tensor) and self._first_input is None:
            self._first_input = value
        pairs = (
            enumerate(value) if isinstance(value, (tuple, list)) else value.items() if isinstance(value, dict) else ()
        )
        for key, item in pairs:
            if not is_literal(item):
                self.define_input(item, self.later(operator.getitem, value, key))

    def later(self, function: Callable[..., Any], *args: Any) -> Callable[[], Node]:
        return lambda: self.call("call_function", function, args, {})

    def call(self, kind: str, target: Any, args: Any, kwargs: Any) -> Node:
        if kind == "call_function" and target in MODE_READERS:
            args = (*args[:-1], self._mode_value(MODE_READERS[target], tuple(args[:-1]), args[-1]))
        args, kwargs = tuple(map(self.argument, args)), {name: self.argument(each) for name, each in kwargs.items()}
        node = self.graph.create_node(kind, target, args, kwargs)
        # Unpickling traces the code again, and must not look inside these.
        if getattr(target, "__module__", None) == runtime.__name__:
            node.meta["is_wrapped"] = True
        return node

    def _mode_value(self, read: Callable[..., Any], key: tuple[Any, ...], value: Any) -> Any:
        """Going back to the mode in which tracing began means going back to the caller's."""
        if (read, key) not in self._modes:
            self._modes[read, key] = self.graph.call_function(read, key)
        return self._modes[read, key] if value == read(*key) else value

    def attach(self, value: Any, stem: str) -> str:
        """The qualified name of the value in the finished module. If the root has none, it is `stem` and a number."""
        if id(value) not in self.names:
            candidates = (f"{stem}{number}" for number in itertools.count())
            self.names[id(value)] = next(
                name for name in candidates if name not in self.attributes and not hasattr(self.root, name)
            )
        self.attributes[self.names[id(value)]] = value
        return self.names[id(value)]

    def argument(self, value: Any) -> Any:
        """The value as a node takes it."""
        if isinstance(value, Node):
            return value
        if id(value) not in self._nodes and id(value) in self._recipes:
            self._nodes[id(value)] = self._recipes[id(value)]()
        if id(value) in self._nodes:
            return self._nodes[id(value)]
        if isinstance(value, Unknown):
            return self._unknown(value)
        if type(value) is torch.device and value.type == "meta" and self._first_input is not None:
            return self.call("call_function", getattr, (self._first_input, "device"), {})
        if type(value) in _LITERALS:
            return value
        if type(value) is slice:
            return slice(*map(self.argument, (value.start, value.stop, value.step)))
        if type(value) in (tuple, list) or type(value).__name__ == "immutable_list":
            return (tuple if type(value) is tuple else list)(map(self.argument, value))
        if type(value) is dict or type(value).__name__ == "immutable_dict":
            return {self.argument(key): self.argument(item) for key, item in value.items()}
        return self._object(value)

    def _unknown(self, value: Unknown) -> Any:
        state = vars(value)
        if "vartrack_token" in state:
            return self.argument(state["vartrack_token"])
        return self.call("call_function", getattr, (state["vartrack_owner"], state["vartrack_name"]), {})

    def _object(self, value: Any) -> Node:
        if isinstance(value, Tensor) or not self._varies(value, set()):
            stem = "_tensor_constant" if isinstance(value, Tensor) else "_constant"
            node = self.graph.create_node("get_attr", self.attach(value, stem))
        else:
            self.define(value, self._refuse_cycle)
            node = self.call("call_function", runtime.rebuild, self._parts(value), {})
        self._nodes[id(value)] = node
        return node

    def _refuse_cycle(self) -> Node:
        raise ValueError("the result holds an object that refers to itself, which a graph cannot return")

    def _parts(self, value: Any) -> Any:
        """The arguments of `rebuild` for an object; none if it cannot be taken apart."""
        if id(value) not in self._copied:
            try:
                parts = value.__reduce_ex__(4)
            except TypeError:
                parts = None
            if isinstance(parts, tuple):
                make, args, state, items, pairs = (*parts, None, None, None)[:5]
                parts = make, args, state, list(items or ()), list(pairs or ())
            else:
                parts = ()
            self._copied[id(value)] = value, parts
        return self._copied[id(value)][1]

    def _varies(self, value: Any, seen: set[int]) -> bool:
        """Whether the value holds anything that differs between calls."""
        if isinstance(value, (Node, Unknown)) or id(value) in self._recipes:
            return True
        if id(value) in seen or isinstance(value, (Tensor, bytes, *_LITERALS, *_NEVER_COPIED)):
            return False
        seen.add(id(value))
        if type(value) is dict:
            inner = [*value, *value.values()]
        else:
            inner = value if type(value) in (tuple, list) else self._parts(value)
        return any(self._varies(each, seen) for each in inner)
