"""The path to a value, as Dynamo writes it: it starts from a frame's variables, where ours starts from the callable."""

import re
import types

_FREE_VARIABLE = r"target\.__closure__\[(\d+)\]\.cell_contents"


def as_dynamos(path: str, outermost: types.CodeType | None) -> str:
    if outermost and (found := re.match(_FREE_VARIABLE, path)) and int(found[1]) < len(outermost.co_freevars):
        return f"L[{outermost.co_freevars[int(found[1])]!r}]{path[found.end() :]}"
    return re.sub(r"^target\.__self__\b", "L['self']", path)
