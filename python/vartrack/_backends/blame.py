"""What the traceback of a backend's error says: whose fault it is, and at which node."""

import re
import traceback
import types
from collections.abc import Sequence

from torch.fx import Node

from vartrack._torch.forms import has_unknown_leaf
from vartrack._torch.fx import Note

# A user's backend may call one of these. `aot_autograd` with the user's own compilers is not among them.
_BACKEND_MODULES = (
    "torch._inductor.compile_fx",
    "torch._dynamo.backends.debugging",
    "torch._dynamo.backends.cudagraphs",
)
_NO_DERIVATIVE = re.compile(r"derivative for '?(?:aten::)?(\w+).* is not implemented")
_OPERATORS = {"floordiv": "floor_divide", "ifloordiv": "floor_divide"}


def _frames(error: BaseException) -> list[types.FrameType]:
    """Outermost first, and on into the errors that this one wraps."""
    frames: list[types.FrameType] = []
    seen: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in seen:
        seen.append(link)
        frames += [frame for frame, _ in traceback.walk_tb(link.__traceback__)]
        link = link.__cause__ or getattr(link, "inner_exception", None)
    return frames


def is_torchs(error: Exception) -> bool:
    """Whether one of torch's own backends raised it."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return any(frame.f_globals.get("__name__") in _BACKEND_MODULES for frame in frames)


def origin_of(error: Exception) -> tuple[type, str, int]:
    """Equal for errors that have one cause."""
    last = _frames(error)[-1]
    return type(error), last.f_code.co_filename, last.f_lineno


def node_at_fault(error: Exception, nodes: Sequence[Node]) -> int | None:
    """The place of the node that was being traced or lowered."""
    places = {node.name: place for place, node in enumerate(nodes) if node.op.startswith("call_")}
    for frame in _frames(error):
        node = frame.f_locals.get("n") if frame.f_code.co_name == "run_node" else None
        if not isinstance(node, Node):
            continue
        name, sources = node.name if node.graph is nodes[0].graph else None, node.meta.get("from_node")
        while sources:
            name, sources = sources[0].name, sources[0].from_node
        if name in places:
            return places[name]
    return None


def nodes_with_data(notes: Sequence[Note]) -> list[int]:
    """The places of the calls that give or take a number whose value is not known while compiling."""
    unknown = {node for node, form, *_ in notes if has_unknown_leaf(form)}
    calls = ((place, note[0]) for place, note in enumerate(notes) if note[0].op.startswith("call_"))
    return [place for place, node in calls if not unknown.isdisjoint((node, *node.all_input_nodes))]


def node_without_derivative(error: Exception, nodes: Sequence[Node]) -> int | None:
    """AOTAutograd differentiates every result at once, where eager code raises only if a gradient gets there."""
    found = _NO_DERIVATIVE.search(str(error))
    for place, node in enumerate(nodes if found else ()):
        name = getattr(node.target, "__name__", str(node.target)).partition(".")[0].strip("_")
        is_differentiated = getattr(node.meta.get("example_value"), "requires_grad", False)
        if (
            found
            and is_differentiated
            and _OPERATORS.get(name, name).removeprefix("special_") == (found[1].strip("_").removeprefix("special_"))
        ):
            return place
    return None
