"""Makes a failing program small, by removing and simplifying parts of its syntax tree while it still fails."""

import ast
import time
from collections.abc import Callable, Iterator
from typing import Any


def shrink(text: str, fails: Callable[[str], bool], deadline: float) -> str:
    tree = ast.parse(text)
    best, tried = ast.unparse(tree), set()

    def accepts() -> bool:
        nonlocal best
        candidate = ast.unparse(tree)
        if len(candidate) >= len(best) or candidate in tried or time.monotonic() > deadline:
            return False
        tried.add(candidate)
        if not fails(candidate):
            return False
        best = candidate
        return True

    for with_expressions in (False, True):
        before = None
        while before != best and time.monotonic() < deadline:
            before = best
            _simplify(tree, accepts, with_expressions)
    return best


def _simplify(node: ast.AST, accepts: Callable[[], bool], with_expressions: bool) -> None:
    """Tries changes in place, from the end and from the outside in, and takes back those that are not accepted."""
    for name, value in reversed(list(ast.iter_fields(node))):
        if isinstance(value, list):
            for index in reversed(range(len(value))):
                original = value[index]
                if not isinstance(original, ast.stmt | ast.excepthandler | ast.match_case) and not with_expressions:
                    continue
                for items in _replacements(original, removable=_may_shorten(node, name)):
                    value[index : index + 1] = items
                    if accepts():
                        break
                    value[index : index + len(items)] = [original]
        elif with_expressions and isinstance(value, ast.expr):
            for (item,) in _replacements(value, removable=False):
                setattr(node, name, item)
                if accepts():
                    break
                setattr(node, name, value)
    for child in reversed(list(ast.iter_child_nodes(node))):
        _simplify(child, accepts, with_expressions)


def _may_shorten(node: ast.AST, field: str) -> bool:
    """Lists that run beside another must keep their length."""
    return not isinstance(node, ast.Dict | ast.Compare | ast.arguments) and field not in ("patterns", "kwd_patterns")


def _replacements(node: Any, removable: bool) -> Iterator[list[ast.AST]]:
    if removable and isinstance(node, ast.AST):
        yield []
    if isinstance(node, ast.stmt):
        for owner in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
            for part in ("body", "orelse", "finalbody"):
                if inner := getattr(owner, part, None):
                    yield list(inner)
        yield [ast.Pass()]
    elif isinstance(node, ast.expr) and isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
        if isinstance(node, ast.JoinedStr | ast.FormattedValue | ast.Constant):
            return
        yield [ast.Constant(1)]
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                yield [child]
