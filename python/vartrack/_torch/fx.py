"""The Python side of the export to torch.fx: see graph/fx/builder.h."""

import collections
import linecache
import math
import operator
import types
from collections.abc import Callable
from typing import Any, Protocol

import torch
from torch.fx import Graph, GraphModule, Node

from vartrack._torch import private
from vartrack._torch.paths import as_dynamos

NodeBase = private("torch._C", "_NodeBase")
RESERVED_NAMES = frozenset(private("torch.fx.graph", "_illegal_names")) | {"self", "operator", "math"}

_qualified_name = private("torch.fx.node", "_get_qualified_name")
_sources = private("torch.fx.graph_module", "_loader")
_MODULE_CALL: types.CodeType = private("torch.nn", "Module._wrapped_call_impl").__code__
_SOURCE_GLOBALS = {"torch": torch, "_operator": operator, "inf": math.inf, "nan": math.nan, "device": torch.device}
_SHOWN_BY_REPR = (complex, bytes, torch.dtype, torch.device, torch.layout, torch.memory_format, torch.Size)
_SIZE_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "min": torch.sym_min,
    "max": torch.sym_max,
    "not_": torch.sym_not,
    "both": operator.and_,
    "either": operator.or_,
}

# (caller, code, line, path of the module or None, weak reference to its class or None, annotations or None)
Frame = Any
# By a key for each call of a module, outermost first: its path and its class.
Modules = dict[str, tuple[str, type]]
# (node, form of its value, frame, whether it is a parameter or buffer)
Note = tuple[Node, Any, Frame, bool]


class Examples(Protocol):
    """Makes the fake values of a graph's nodes."""

    notes: list[Note]

    def values(self, forms: list[Any], /) -> list[Any]: ...


def function_named(name: str) -> Callable[..., Any]:
    """The function with which a graph applies an operator of graph/scalar.cpp to ints or SymInts."""
    return _SIZE_FUNCTIONS.get(name) or getattr(operator, name)


def base_name_of(target: object) -> str:
    name = getattr(target, "__name__", None)
    return name if isinstance(name, str) else type(target).__name__


def spelling_of(value: Any) -> str:
    """How a function or a constant is written in a module's code."""
    if type(value) in _SHOWN_BY_REPR:
        return repr(value)
    if callable(value):
        try:
            return str(_qualified_name(value))
        except (AttributeError, RuntimeError):
            pass
    return base_name_of(value)


class _Withdrawal:
    """Lies in the globals of a graph's code, and removes its source, which torch would keep for good, when they die."""

    def __init__(self, file: str) -> None:
        self._file, self._tables = file, (_sources.eval_cache, linecache.cache)

    def __del__(self) -> None:
        for table in self._tables:
            table.pop(self._file, None)


def publish_source(source: str, scope: dict[str, Any]) -> str:
    """Makes the source known to tracebacks and to `inspect`, and gives its file name."""
    file = str(_sources.cache(source, {}))
    scope.update(_SOURCE_GLOBALS, __builtins__=__builtins__, __source__=_Withdrawal(file))
    return file


class PendingNode(Node):
    """A node of a graph whose metadata nobody has read. The first read fills it in, and makes every node plain."""

    @property
    def meta(self) -> dict[str, Any]:
        fill_metadata(self.graph)
        object.__setattr__(self, "__class__", Node)
        return self.meta

    @meta.setter
    def meta(self, value: dict[str, Any]) -> None:
        self.meta  # noqa: B018
        self.meta = value

    _dynamo_source = None


def fill_metadata(graph: Graph) -> None:
    pending = vars(graph).pop("_pending_metadata", None)
    if pending is None:
        return
    notes, examples = pending
    for node, *_ in notes:
        object.__setattr__(node, "__class__", Node)
    stacks, enclosing = _Stacks(), vars(graph).pop("_enclosing_calls", [])
    for (node, form, frame, is_static), value in zip(notes, examples.values([note[1] for note in notes]), strict=True):
        if form is not None:
            node.meta["example_value"] = value
        text, modules = stacks.of(frame)
        if frame is not None:
            node.meta["stack_trace"] = text
        if node.op.startswith("call_"):
            node.meta["source_fn_stack"] = [*enclosing, (node.name, _source_of(node, modules))]
            if annotations := annotations_of(frame):
                node.meta["custom"] = dict(annotations)
            if modules:
                node.meta["nn_module_stack"] = dict(modules)
        if node.op == "placeholder":
            # AOTAutograd reads both when it looks for static inputs.
            vars(node)["_dynamo_source"] = None
            node.meta["tensor_dict"] = {"_dynamo_static_input_type": "unguarded"} if is_static else {}


def annotations_of(frame: Frame) -> dict[str, Any] | None:
    return frame[5] if frame else None


def _is_torchs(module_class: type | None) -> bool:
    return module_class is not None and module_class.__module__.startswith(("torch.nn.", "torch.ao."))


def _source_of(node: Node, modules: Modules) -> Any:
    """Quantizers look for the class of torch's layer that an operator is part of, or else for the operator."""
    innermost = next(reversed(modules.values()))[1] if modules else None
    is_layer = innermost and _is_torchs(innermost) and innermost.__module__ != torch.nn.Sequential.__module__
    return innermost if is_layer else node.target


class _Stacks:
    """Each frame's stack as text, and the modules on it."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[str, Modules]] = {id(None): ("", {})}
        self._calls: collections.Counter[str] = collections.Counter()
        self._outermost: types.CodeType | None = None

    def of(self, innermost: Frame) -> tuple[str, Modules]:
        missing, frame = [], innermost
        while id(frame) not in self._known:
            missing.append(frame)
            frame = frame[0]
        for frame in reversed(missing):
            caller, code, line, path, module_class, _ = frame
            text, modules = self._known[id(caller)]
            self._outermost = self._outermost or code
            # As under Dynamo, the compiled module itself only counts if it is one of torch's.
            if path is not None and code is _MODULE_CALL and (caller or _is_torchs(module_class())):
                path = as_dynamos(path, self._outermost)
                earlier = self._calls[path]
                self._calls[path] += 1
                modules = {**modules, f"{path}@{earlier}" if earlier else path: (path, module_class())}
            if not _is_plumbing(code):
                source = linecache.getline(code.co_filename, line).strip()
                text += f'  File "{code.co_filename}", line {line}, in {code.co_name}\n    {source}\n'
            self._known[id(frame)] = text, modules
        return self._known[id(innermost)]


def _is_plumbing(code: types.CodeType) -> bool:
    return code.co_filename == _MODULE_CALL.co_filename


def first_user_line(notes: list[Note]) -> str:
    """Where the outermost function of the user's stands at the graph's first operation."""
    frame = next((frame for node, _, frame, _ in notes if frame and node.op != "placeholder"), None)
    place = "an unknown line"
    while frame is not None:
        frame, code, line, *_ = frame
        if not _is_plumbing(code):
            place = f"{code.co_filename}:{line}"
    return place


def common_user_line(frames: list[Frame]) -> str:
    """The first line of the innermost function of the user's that nearly all these frames lie under."""
    counts: collections.Counter[tuple[int, types.CodeType]] = collections.Counter()
    for innermost in frames:
        codes, frame = [], innermost
        while frame is not None:
            codes.append(frame[1])
            frame = frame[0]
        counts.update(enumerate(reversed(codes)))
    common = [each for each, count in counts.items() if count > 0.9 * len(frames) and not _is_plumbing(each[1])]
    if not common:
        return "an unknown line"
    code = max(common, key=lambda each: each[0])[1]
    return f"{code.co_qualname} ({code.co_filename}:{code.co_firstlineno})"


def put_off_metadata(graph: Graph, notes: list[Note], examples: Examples) -> None:
    """Has the nodes of a graph that torch.fx has built get their metadata when it is first read."""
    for node, *_ in notes:
        object.__setattr__(node, "__class__", PendingNode)
    vars(graph)["_pending_metadata"] = notes, examples
    examples.notes = notes


def _reduce_regenerated(module: GraphModule) -> tuple[Any, ...]:
    """A pickle, and so a backend's cache key, is made of the code, and only torch.fx's own names everything in full."""
    module.recompile()
    return GraphModule.__reduce__(module)


def _tell_subgraphs(graph: Graph, children: dict[str, GraphModule]) -> None:
    """Gives each the calls that it runs under, for its `source_fn_stack`. Inner graphs are finished first."""
    for reader in graph.find_nodes(op="get_attr"):
        calls = [(user.name, user.target) for user in reader.users][:1]
        for inner in children[reader.target].modules():
            vars(inner.graph).setdefault("_enclosing_calls", [])[:0] = calls


def module_from(
    graph: Graph,
    notes: list[Note],
    children: dict[str, GraphModule],
    forward: tuple[str, Callable[..., Any]] | None,
    examples: Examples,
) -> GraphModule:
    """Completes a graph whose nodes are only linked, and wraps it without generating its code again."""
    table, names = graph._find_nodes_lookup_table.table, graph._graph_namespace._obj_to_name
    for node, _, _, _ in notes:
        op = node.op
        table[op, node.target if op == "call_function" else None][node] = None
        names[node] = node.name
    graph._graph_namespace._used_names.update(names.values())
    graph._len = len(notes)
    vars(graph)["_pending_metadata"] = notes, examples
    examples.notes = notes
    if children:
        _tell_subgraphs(graph, children)

    module = GraphModule.__new__(GraphModule)
    own_class: Any = type(module)
    if forward is None:
        module.__init__(children, graph)  # type: ignore[misc]
    else:
        own_class.recompile = lambda self: None
        module.__init__(children, graph)  # type: ignore[misc]
        del own_class.recompile
        own_class.forward, own_class.__reduce__ = forward[1], _reduce_regenerated
        vars(module).update(_code=forward[0], _lineno_map={}, _prologue_start=1)
    vars(graph)["_notes"] = notes
    return module
